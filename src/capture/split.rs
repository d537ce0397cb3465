//! Cuts text into JSON objects: one to a line, in a row, pretty-printed, behind a prefix, in an
//! array, in a document's list, or as server-sent events.
//!
//! Arrays need no state of their own: between objects, brackets and commas count as spacing.

use memchr::{memchr, memchr_iter};

use super::{
    Refusal,
    ahead::{Chunk, Known},
    extent::{self, End, LIST_KEYS, is_spacing, object_start},
    piece::{Piece, Sink},
    sse::Sse,
};
use crate::wire::json::{self, Json, Parsed, Parser};

/// How much of an unfinished line or value is held before looking for a list to stream.
const LOOKAHEAD: usize = 1 << 20;
/// Up to this size an unfinished value is measured again on every push, so that output is prompt.
const EAGER: usize = 1 << 14;

/// How lines start that people add, the fence of a pasted block included.
const COMMENTS: [&[u8]; 3] = [b"#", b"//", b"```"];

pub(super) struct Splitter {
    pending: Vec<u8>,
    /// The size of `pending` at which it is worth another look, even without a line end.
    retry_at: usize,
    max_line: usize,
    cursor: Cursor,
}

#[derive(Default)]
struct Cursor {
    lines_passed: usize,
    mid_line: bool,
    indent: usize,
    in_document: bool,
    /// The indent of a broken value, whose deeper lines are part of the same fault.
    wreck: Option<usize>,
    awaits_line_end: bool,
    sse: Sse,
    parser: Parser,
}

/// The text not yet cut.
#[derive(Clone, Copy)]
struct Rest<'a> {
    text: &'a [u8],
    /// The file ends with it.
    is_last: bool,
    /// Its first line, if that was parsed ahead.
    known: Option<Known<'a>>,
}

impl Splitter {
    pub(super) fn new(max_line: usize) -> Self {
        Self { pending: Vec::new(), retry_at: 0, max_line, cursor: Cursor::default() }
    }

    pub(super) fn push(
        &mut self,
        mut chunk: Chunk<'_>,
        sink: &mut impl Sink,
    ) -> Result<(), Refusal> {
        // Ending the line that is under way usually leaves nothing pending, and the rest is not copied.
        if let Some(end) = memchr(b'\n', chunk.text).filter(|_| !self.pending.is_empty()) {
            let head;
            (head, chunk.text) = chunk.text.split_at(end + 1);
            self.add_to_pending(head, sink)?;
        }
        if !self.pending.is_empty() {
            return self.add_to_pending(chunk.text, sink);
        }
        let used = self.cut(chunk, false, sink)?;
        self.pending.extend_from_slice(&chunk.text[used..]);
        Ok(())
    }

    fn add_to_pending(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<(), Refusal> {
        self.pending.extend_from_slice(bytes);
        let line_ended = self.cursor.awaits_line_end && memchr(b'\n', bytes).is_some();
        if line_ended || self.pending.len() >= self.retry_at {
            self.drain(false, sink)?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, sink: &mut impl Sink) -> Result<(), Refusal> {
        self.drain(true, sink)?;
        self.cursor.sse.dispatch(true, sink);
        Ok(())
    }

    fn drain(&mut self, is_last: bool, sink: &mut impl Sink) -> Result<(), Refusal> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.drain(..self.cut(pending[..].into(), is_last, sink)?);
        self.pending = pending;
        Ok(())
    }

    /// Cuts as much as it can, and returns how much that was.
    fn cut(
        &mut self,
        mut chunk: Chunk<'_>,
        is_last: bool,
        sink: &mut impl Sink,
    ) -> Result<usize, Refusal> {
        let (all, mut used) = (chunk.text, 0);
        while used < all.len() {
            // Nothing past the limit is looked at, so the outcome does not depend on chunk sizes.
            let end = all.len().min(used.saturating_add(self.max_line).saturating_add(1));
            let text = &all[used..end];
            let is_last = is_last && end == all.len();
            match self.cursor.step(Rest { text, is_last, known: chunk.line_at(text) }, sink) {
                Some(length) if self.cursor.sse.buffered() <= self.max_line => used += length,
                None if text.len() <= self.max_line => break,
                _ => {
                    return Err(Refusal::LongLine {
                        line: self.cursor.line(),
                        limit: self.max_line,
                    });
                }
            }
        }
        // Doubling keeps the work on one huge value linear.
        let held = all.len().saturating_sub(used);
        self.retry_at =
            if held < EAGER { 0 } else { (held * 2).min(self.max_line.saturating_add(1)) };
        Ok(all.len() - held)
    }
}

/// Each step cuts something off the front of the text and returns its length, or `None` if it
/// needs more text.
impl Cursor {
    fn line(&self) -> usize {
        self.lines_passed + 1
    }

    fn step(&mut self, rest: Rest<'_>, sink: &mut impl Sink) -> Option<usize> {
        self.awaits_line_end = true;
        if self.mid_line { self.between_values(rest, sink) } else { self.line_start(rest, sink) }
    }

    fn line_start(&mut self, rest: Rest<'_>, sink: &mut impl Sink) -> Option<usize> {
        let whole = rest.known.map(Known::text).or_else(|| rest.line());
        if whole.is_none() && rest.text.len() < LOOKAHEAD {
            return None;
        }
        let line = whole.unwrap_or(rest.text);
        self.indent = line.len() - line.trim_ascii_start().len();
        let text = line.trim_ascii();
        let closes = matches!(text, [b'}' | b']', ..]);
        let in_wreck = |indent| self.indent > indent || (self.indent == indent && closes);
        let cannot_start_a_value = matches!(text, [b'"', ..]) || closes;
        if self.wreck.is_some_and(|indent| in_wreck(indent) || cannot_start_a_value) {
            return self.end_line(whole?);
        }
        self.wreck = None;

        if Sse::owns(line) {
            self.sse.field(self.line(), whole?, sink);
            return self.end_line(line);
        }
        self.sse.dispatch(false, sink);
        if !matches!(text, [b'{', ..]) && COMMENTS.iter().any(|start| text.starts_with(start)) {
            return self.end_line(whole?);
        }
        if self.in_document && text.starts_with(b"]") {
            return self.between_values(rest, sink);
        }
        let Some(start) = object_start(line) else {
            if rest.text.len() > whole?.len() && !text.iter().all(is_spacing) {
                sink(self.line(), Piece::Prose(text));
            }
            return self.end_line(line);
        };
        if whole.is_some() && matches!(text, [.., b'}']) {
            let number = self.line();
            let take = |object: Parsed<'_>| {
                let piece = match object.json.get("type").is_string() {
                    true => Piece::Typed(object),
                    false if is_document(object.json) => return None,
                    false => Piece::Object(object),
                };
                sink(number, piece);
                Some(())
            };
            let taken = match rest.known {
                Some(known) => known.lend(take),
                None => self.parser.parse(line[start..].trim_ascii_end(), take).unwrap_or(None),
            };
            if taken.is_some() {
                return self.end_line(line);
            }
        }
        self.object(rest, start, sink)
    }

    fn between_values(&mut self, rest: Rest<'_>, sink: &mut impl Sink) -> Option<usize> {
        match rest.text.first()? {
            b'\n' => self.end_line(b""),
            b'{' => self.object(rest, 0, sink),
            _ if self.in_document && rest.text.trim_ascii_start().starts_with(b"]") => {
                self.leave_document(rest)
            }
            byte if is_spacing(byte) => Some(1),
            _ => {
                let line = rest.line()?;
                Some(object_start(line).unwrap_or(line.len()))
            }
        }
    }

    fn object(&mut self, rest: Rest<'_>, start: usize, sink: &mut impl Sink) -> Option<usize> {
        let text = &rest.text[start..];
        let extent = extent::measure(text, 0);
        let unseen = matches!(extent.end, End::Unseen);
        if unseen && !rest.is_last && (extent.list.is_none() || text.len() < LOOKAHEAD) {
            self.awaits_line_end = memchr(b'\n', text).is_none();
            return None;
        }
        if let Some(list) = extent.list.filter(|_| !self.in_document) {
            self.in_document = true;
            return self.advance(&rest.text[..start + list]);
        }
        let number = self.line();
        let error = match extent.end {
            End::After(length) => {
                match json::parse(&text[..length], |object| sink(number, Piece::Object(object))) {
                    Ok(()) => return self.advance(&rest.text[..start + length]),
                    Err(error) => Some(error),
                }
            }
            End::Unseen if !rest.is_last => return None,
            // A value that the end of the file cut short is no fault.
            End::Unseen if memchr(b'\n', text.strip_suffix(b"\n").unwrap_or(text)).is_some() => {
                return self.advance(rest.text);
            }
            _ => None,
        };
        let line = rest.line()?;
        let text = line[start..].trim_ascii_end();
        if line.len() < rest.text.len() || (self.mid_line && !unseen) {
            let prefixed = !self.mid_line && !line[..start].iter().all(is_spacing);
            if let Some(error) = error.or_else(|| json::parse(text, |_| ()).err()) {
                sink(number, Piece::Broken { text, error, prefixed });
            }
        }
        self.wreck = Some(self.indent);
        self.end_line(line)
    }

    /// Skips what a document holds after its list.
    fn leave_document(&mut self, rest: Rest<'_>) -> Option<usize> {
        let length = match extent::measure(rest.text, 2).end {
            End::After(length) => length,
            End::Unseen if !rest.is_last => return None,
            End::Unseen | End::Broken => rest.line()?.len(),
        };
        self.in_document = false;
        self.advance(&rest.text[..length])
    }

    fn advance(&mut self, passed: &[u8]) -> Option<usize> {
        self.lines_passed += memchr_iter(b'\n', passed).count();
        self.mid_line = true;
        Some(passed.len())
    }

    fn end_line(&mut self, line: &[u8]) -> Option<usize> {
        self.lines_passed += 1;
        self.mid_line = false;
        Some(line.len() + 1)
    }
}

impl<'a> Rest<'a> {
    /// The text up to the next line end, once all of it has come.
    fn line(self) -> Option<&'a [u8]> {
        let end = memchr(b'\n', self.text).or(self.is_last.then_some(self.text.len()));
        Some(&self.text[..end?])
    }
}

fn is_document(object: Json<'_>) -> bool {
    let holds_objects = |list: Json<'_>| list.items().next().is_some_and(Json::is_object);
    !object.get("type").exists() && LIST_KEYS.iter().any(|key| holds_objects(object.get(key)))
}
