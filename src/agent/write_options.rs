//! How one line or event is put on the wire, where a script cares about the bytes.

use serde::Deserialize;

#[derive(Clone, Default)]
pub(crate) struct WriteOptions {
    pub split: Option<Split>,
    /// Milliseconds to wait at the split, or else before the line.
    pub stall: Option<u16>,
    /// What follows the split never comes.
    pub cut: bool,
    /// It goes out in one write with the next.
    pub hold: bool,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum Split {
    AtByte(usize),
    /// After the first byte of this text.
    Inside(String),
}

/// Bytes as they go out: a head, perhaps a pause, and the rest.
pub(crate) struct Pieces<'a> {
    pub head: &'a [u8],
    pub pause: Option<u16>,
    pub rest: &'a [u8],
}

impl WriteOptions {
    pub(crate) fn divide<'a>(&self, bytes: &'a [u8]) -> Pieces<'a> {
        const LONG_ENOUGH_TO_BE_READ: u16 = 25;
        let at = match &self.split {
            Some(Split::AtByte(offset)) => *offset,
            Some(Split::Inside(text)) => {
                memchr::memmem::find(bytes, text.as_bytes()).map_or(0, |at| at + 1)
            }
            None => 0,
        };
        let (head, rest) = bytes.split_at(at.min(bytes.len()));
        let pause = self.stall.or((!head.is_empty()).then_some(LONG_ENOUGH_TO_BE_READ));
        Pieces { head, pause, rest: if self.cut { b"" } else { rest } }
    }
}
