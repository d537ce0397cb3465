//! The lines of a chunk of text, parsed before the splitter comes to them.

use memchr::memchr_iter;

use super::{extent::object_start, sse::Sse};
use crate::wire::json::{Batch, Guess, Parsed, Ready};

/// A chunk of a log's text, cut anywhere. It reads the same with or without its `lines`.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub text: &'a [u8],
    lines: &'a [Line<'a>],
    batch: Option<&'a Batch>,
}

/// A line that ends in one whole object.
pub(crate) struct Line<'a> {
    text: &'a [u8],
    object: Ready<'a>,
}

/// The same, where the splitter stands.
#[derive(Clone, Copy)]
pub(super) struct Known<'a>(&'a Line<'a>, &'a Batch);

/// Parses each line that lies wholly in `text`.
pub(crate) fn parse_lines<'a>(text: &'a [u8], batch: &mut Batch, guess: Guess) -> Vec<Line<'a>> {
    batch.clear();
    let mut ends = memchr_iter(b'\n', text);
    let mut previous = ends.next().unwrap_or(0);
    let parse = |end| {
        let text = &text[std::mem::replace(&mut previous, end) + 1..end];
        let object = text[object_start(text)?..].trim_ascii_end();
        let is_worth_it = matches!(object, [.., b'}']) && !Sse::owns(text);
        Some(Line { text, object: batch.add(is_worth_it.then_some(object)?, guess)? })
    };
    ends.filter_map(parse).collect()
}

impl<'a> From<&'a [u8]> for Chunk<'a> {
    fn from(text: &'a [u8]) -> Self {
        Self { text, lines: &[], batch: None }
    }
}

impl<'a> Chunk<'a> {
    pub(crate) fn parsed(text: &'a [u8], lines: &'a [Line<'a>], batch: &'a Batch) -> Self {
        Self { text, lines, batch: Some(batch) }
    }

    /// The line with which `rest` starts, if that is a part of this text. Ask in order.
    pub(super) fn line_at(&mut self, rest: &[u8]) -> Option<Known<'a>> {
        while self.lines.first()?.text.as_ptr() < rest.as_ptr() {
            self.lines = &self.lines[1..];
        }
        let line = self.lines.first()?;
        let is_here = line.text.as_ptr() == rest.as_ptr() && line.text.len() < rest.len();
        is_here.then_some(Known(line, self.batch?))
    }
}

impl<'a> Known<'a> {
    pub(super) fn text(self) -> &'a [u8] {
        self.0.text
    }

    pub(super) fn lend<T>(self, read: impl FnOnce(Parsed<'_>) -> T) -> T {
        self.1.lend(&self.0.object, read)
    }
}
