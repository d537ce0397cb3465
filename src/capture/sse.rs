//! Server-sent events, as `curl -N` saves them.

use super::piece::{Piece, Sink};
use crate::wire::json;

/// The event being read.
#[derive(Default)]
pub(super) struct Sse {
    /// `ping` and `error` events belong to the transport, and carry no frame.
    transport: bool,
    /// Data that was not whole on its first line, and that line.
    data: Option<(usize, Vec<u8>)>,
}

impl Sse {
    #[inline]
    pub(super) fn owns(line: &[u8]) -> bool {
        let fields: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
        !matches!(line, [b'{', ..]) && fields.iter().any(|field| line.starts_with(field))
    }

    pub(super) fn buffered(&self) -> usize {
        self.data.as_ref().map_or(0, |(_, data)| data.len())
    }

    pub(super) fn field(&mut self, number: usize, line: &[u8], sink: &mut impl Sink) {
        if let Some(name) = line.strip_prefix(b"event:") {
            self.transport = matches!(name.trim_ascii(), b"ping" | b"error");
        }
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return };
        if let Some((_, earlier)) = &mut self.data {
            earlier.push(b'\n');
            earlier.extend_from_slice(data);
        } else if !self.transport && !data.is_empty() {
            // Whole data goes out at once, since some loggers drop the blank lines.
            if json::parse(data, |value| sink(number, Piece::Data(value))).is_err() {
                self.data = Some((number, data.to_vec()));
            }
        }
    }

    /// Ends the event. Data that the end of the file `cut` short is no fault.
    #[inline]
    pub(super) fn dispatch(&mut self, cut: bool, sink: &mut impl Sink) {
        if self.transport || self.data.is_some() {
            self.dispatch_pending(cut, sink);
        }
    }

    fn dispatch_pending(&mut self, cut: bool, sink: &mut impl Sink) {
        if let Self { transport: false, data: Some((number, text)) } = std::mem::take(self)
            && let Err(error) = json::parse(&text, |value| sink(number, Piece::Data(value)))
            && !cut
        {
            sink(number, Piece::Broken { text: &text, error, prefixed: false });
        }
    }
}
