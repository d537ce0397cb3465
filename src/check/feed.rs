//! Feeds a log to a checker, on one core or on several.
//!
//! Each worker reads a chunk, parses and validates its lines, and then waits for its turn at the
//! checker. So the session model sees the same text in the same order, a chunk stays in the cache of
//! one core, and memory is bounded by the number of workers.

use std::{
    io::{self, ErrorKind, Read},
    sync::{Condvar, Mutex},
    thread,
};

use super::{Checker, Options, Report, recognise};
use crate::{
    Finding,
    capture::{
        ahead::{Chunk, parse_lines},
        source,
    },
    wire::json::Batch,
};

const CHUNK: usize = 1 << 18;
/// A log that is shorter starts no thread.
const WORTH_THREADS: usize = 1 << 20;
/// The session model takes a quarter of the time or more, so further workers would only wait.
const MOST_WORKERS: usize = 8;
/// A helper leaves after this many chunks in a row with no line to parse, as in one long array.
const PATIENCE: usize = 32;

/// Judges a log as it is read, and hands on each finding as soon as it is certain.
pub(crate) fn check_watching(
    log: impl Read + Send,
    options: Options,
    jobs: usize,
    mut found: impl FnMut(&Finding) + Send,
) -> Report {
    let mut checker = Checker::new(options);
    match source::decode(log) {
        Ok(mut text) => {
            let head = if jobs > 1 { WORTH_THREADS } else { usize::MAX };
            if alone(&mut text, &mut checker, head, &mut found) {
                let crew = Crew {
                    source: Mutex::new((Some(text), 0)),
                    desk: Mutex::new(Desk { checker: &mut checker, found: &mut found, due: 0 }),
                    turn: Condvar::new(),
                };
                thread::scope(|scope| {
                    for _ in 1..jobs.min(MOST_WORKERS) {
                        // Without a further thread it is only slower.
                        let _ = thread::Builder::new().spawn_scoped(scope, || crew.work(PATIENCE));
                    }
                    crew.work(usize::MAX);
                });
            }
        }
        Err(error) => checker.refuse(error.into()),
    }
    checker.finish_watching(found)
}

/// Feeds about `most` bytes on this thread. Returns whether there may be more.
pub(super) fn alone(
    text: &mut impl Read,
    checker: &mut Checker,
    most: usize,
    found: &mut impl FnMut(&Finding),
) -> bool {
    let mut chunk = vec![0; 1 << 16];
    let mut fed = 0;
    while fed < most && !checker.has_refused() {
        match read(text, &mut chunk) {
            Ok([]) => return false,
            Ok(bytes) => {
                fed = fed.saturating_add(bytes.len());
                checker.push(bytes).iter().for_each(&mut *found);
            }
            Err(error) => checker.refuse(error.into()),
        }
    }
    !checker.has_refused()
}

/// Takes what has come, so that a pipe which trickles is judged as it arrives.
fn read<'a>(text: &mut impl Read, chunk: &'a mut [u8]) -> io::Result<&'a [u8]> {
    loop {
        match text.read(chunk) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            length => return length.map(|length| &chunk[..length]),
        }
    }
}

struct Crew<'a, R, F> {
    /// The text until it has ended, and the number of the next chunk.
    source: Mutex<(Option<R>, usize)>,
    desk: Mutex<Desk<'a, F>>,
    turn: Condvar,
}

struct Desk<'a, F> {
    checker: &'a mut Checker,
    found: F,
    /// The number of the chunk whose turn it is.
    due: usize,
}

impl<R: Read, F: FnMut(&Finding)> Crew<'_, R, F> {
    fn work(&self, patience: usize) -> Option<()> {
        let mut chunk = vec![0; CHUNK];
        let mut batch = Batch::default();
        let mut in_vain = 0;
        while in_vain < patience {
            let (number, text) = self.next(&mut chunk)?;
            let lines =
                parse_lines(text.as_deref().unwrap_or_default(), &mut batch, recognise::schema_of);
            in_vain = if lines.is_empty() { in_vain + 1 } else { 0 };
            let mut desk =
                self.turn.wait_while(self.desk.lock().ok()?, |desk| desk.due != number).ok()?;
            // The others wake once the desk is free, even if a bug should unwind from here.
            desk.due += 1;
            self.turn.notify_all();
            let Desk { checker, found, .. } = &mut *desk;
            match text {
                _ if checker.has_refused() => {}
                Ok(text) => {
                    checker.push_chunk(Chunk::parsed(text, &lines, &batch)).iter().for_each(found)
                }
                Err(error) => checker.refuse(error.into()),
            }
            if checker.has_refused() {
                return None;
            }
        }
        Some(())
    }

    fn next<'a>(&self, chunk: &'a mut [u8]) -> Option<(usize, io::Result<&'a [u8]>)> {
        let (text, next) = &mut *self.source.lock().ok()?;
        let bytes = read(text.as_mut()?, chunk);
        text.take_if(|_| !matches!(bytes, Ok([_, ..])));
        *next += 1;
        Some((*next - 1, bytes))
    }
}
