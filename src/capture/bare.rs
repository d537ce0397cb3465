//! Reads a log that has no header: its records are frames, or hold them, or are none of our business.

use serde_json::{Value, json};

use super::{
    Refusal,
    exchange::Replay,
    likeness::{self, Likeness},
    log::{Log, Out},
    search::{Found, Sites},
    streams::Streams,
};
use crate::{
    Protocol,
    wire::json::{self, Parsed},
};

/// So many typed records may wait, and so many bytes, until it shows whether they are frames.
const MOST_WAITING: (usize, usize) = (200, 4 << 20);

#[derive(Default)]
pub(super) struct Bare {
    pub sites: Sites,
    streams: Streams,
    /// Once the log has shown an HTTP exchange, it is read as a capture of those.
    replay: Option<Replay>,
    typed: Typed,
    waiting: Vec<(usize, Vec<u8>)>,
}

/// What the log's records with a `type` are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Typed {
    #[default]
    Unknown,
    Frames,
    /// Envelopes, and the application's own records among them.
    Envelopes,
}

impl Bare {
    pub(super) fn read(
        &mut self,
        line: usize,
        record: Parsed<'_>,
        log: &mut Log,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        let is_at_the_top = self.sites.only.as_ref().map(String::is_empty);
        // A saved session announces itself early, and so does a host that rewrites its frames.
        if self.typed == Typed::Frames
            && !log.counts.is_young()
            && record.json.get("type").is_string()
        {
            log.frame(line, record, out);
            return Ok(());
        } else if likeness::is_saved(record.json) {
            return Err(Refusal::SavedSession(line));
        }
        match (likeness::of(record.json), self.typed) {
            _ if is_at_the_top == Some(false) => self.search(line, record, log, out),
            (Likeness::Untyped, _) => self.search(line, record, log, out),
            (Likeness::Frame, _) | (_, Typed::Frames) => self
                .settle(Typed::Frames, log, out)
                .and_then(|()| read_frame(&mut self.streams, line, "", record, log, out)),
            (_, Typed::Envelopes) => self.search(line, record, log, out),
            (_, Typed::Unknown) => {
                self.waiting.push((line, record.text.to_vec()));
                let size: usize = self.waiting.iter().map(|(_, text)| text.len()).sum();
                if self.waiting.len() < MOST_WAITING.0
                    && size < MOST_WAITING.1
                    && !self.is_plainly_a_frame(record)
                {
                    Ok(())
                } else {
                    self.decide(log, out)
                }
            }
        }
    }

    /// The data of a server-sent event is meant as a frame, unless it holds one.
    pub(super) fn read_event(
        &mut self,
        line: usize,
        data: Parsed<'_>,
        log: &mut Log,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        if data.json.get("type").is_string() || !self.sites.found.is_empty() || holds_frames(data) {
            return self.read(line, data, log, out);
        }
        self.decide(log, out).map(|()| log.frame(line, data, out))
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// A hollow frame that holds no other is judged at once, so that a live log gets its findings.
    fn is_plainly_a_frame(&self, record: Parsed<'_>) -> bool {
        self.sites.found.is_empty()
            && likeness::of(record.json) == Likeness::Hollow
            && self.waiting.len() == 1
            && !holds_frames(record)
            && !record.json.members().any(|(_, member)| member.is_object())
    }

    /// With no plain frame among them, typed records are envelopes if the log has frames elsewhere.
    pub(super) fn decide(&mut self, log: &mut Log, out: Out<'_>) -> Result<(), Refusal> {
        let mut waiting = self.waiting.iter();
        let has_others = !self.sites.found.is_empty()
            || waiting.any(|(_, text)| json::parse(text, holds_frames).unwrap_or(false));
        if self.waiting.is_empty() {
            Ok(())
        } else {
            self.settle(if has_others { Typed::Envelopes } else { Typed::Frames }, log, out)
        }
    }

    fn settle(&mut self, typed: Typed, log: &mut Log, out: Out<'_>) -> Result<(), Refusal> {
        self.typed = typed;
        std::mem::take(&mut self.waiting).into_iter().try_for_each(|(line, text)| {
            json::parse(&text, |record| self.read(line, record, log, out)).unwrap_or(Ok(()))
        })
    }

    fn search(
        &mut self,
        line: usize,
        record: Parsed<'_>,
        log: &mut Log,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        if !self.waiting.is_empty() && holds_frames(record) {
            self.settle(Typed::Envelopes, log, out)?;
        }
        let Self { sites, streams, replay, .. } = self;
        let mut outcome = Ok(());
        let mut exchanges_at = None;
        streams.begin_record();
        let holds_any = sites.search(line, record, &mut |line, found| {
            let read = match found {
                _ if outcome.is_err() => return,
                Found::Frame { site, frame } => read_frame(streams, line, site, frame, log, out),
                Found::Broken { text, error } => log.broken(line, text, &error, true, out),
                Found::Exchange { exchange, .. } if exchange.hides_its_reply() => {
                    Err(Refusal::UnreadReply(line))
                }
                Found::Exchange { site, exchange } => {
                    exchanges_at.get_or_insert_with(|| site.to_owned());
                    let header = replay.is_none().then(|| (line, json!({ "capture": 1, "protocol": Protocol::ManagedAgents, "partial": true })));
                    let records = replay.get_or_insert_default().take(line, exchange);
                    read_records(header.into_iter().chain(records), log, out)
                }
            };
            outcome = read;
        });
        if let Some(site) = exchanges_at {
            sites.add(&site);
        }
        if !holds_any {
            log.counts.skip(line, record.text);
        }
        outcome
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    pub(super) fn finish(&mut self, log: &mut Log, out: Out<'_>) -> Result<(), Refusal> {
        self.decide(log, out)?;
        read_records(self.replay.as_mut().map(Replay::finish).unwrap_or_default(), log, out)
    }
}

fn holds_frames(record: Parsed<'_>) -> bool {
    Sites::default().search(0, record, &mut |_, _| {})
}

fn read_frame(
    streams: &mut Streams,
    line: usize,
    site: &str,
    frame: Parsed<'_>,
    log: &mut Log,
    out: Out<'_>,
) -> Result<(), Refusal> {
    if likeness::is_saved(frame.json) {
        return Err(Refusal::SavedSession(line));
    }
    if site.is_empty() {
        streams.begin_record();
    }
    if streams.admit(site, frame.json)? {
        if ["assistant", "user"].iter().any(|name| frame.json.get("type").is(name)) {
            log.counts.message(line, frame.text, likeness::is_rewritten(frame.json));
        }
        log.frame(line, frame, out);
    }
    Ok(())
}

fn read_records(
    records: impl IntoIterator<Item = (usize, Value)>,
    log: &mut Log,
    out: Out<'_>,
) -> Result<(), Refusal> {
    records.into_iter().try_for_each(|(line, record)| {
        json::parse(record.to_string().as_bytes(), |record| log.record(line, record, out))
            .unwrap_or(Err(Refusal::TooDeep(line)))
    })
}
