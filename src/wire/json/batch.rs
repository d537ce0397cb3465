//! Texts that were parsed and validated ahead, on another core.

use std::ops::Range;

use super::{Json, Parsed, Schema, node::Document, tape::Tape};

/// Names the value in a text that will be validated, and its schema. A wrong guess only costs time.
pub(crate) type Guess = for<'a> fn(Json<'a>) -> Option<(Json<'a>, &'static Schema)>;

#[derive(Default)]
pub(crate) struct Batch(Tape);

/// One text of a [`Batch`].
pub(crate) struct Ready<'a> {
    text: &'a str,
    slots: Range<usize>,
    /// The value, as an offset from the first, and the address of the schema that it fits.
    validated: Option<(usize, usize)>,
}

impl Batch {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// `None` unless the text is flawless JSON.
    pub(crate) fn add<'a>(&mut self, text: &'a [u8], guess: Guess) -> Option<Ready<'a>> {
        let text = str::from_utf8(text).ok()?;
        let ready = Ready { text, slots: self.0.add(text)?, validated: None };
        let validated = self.lend(&ready, |parsed| {
            let (value, schema) =
                guess(parsed.json).filter(|(value, schema)| schema.admits(*value))?;
            Some((value.0?.address() - parsed.json.0?.address(), schema.address()))
        });
        Some(Ready { validated, ..ready })
    }

    #[inline]
    pub(crate) fn lend<T>(&self, ready: &Ready<'_>, read: impl FnOnce(Parsed<'_>) -> T) -> T {
        let slots = self.0.slots.get(ready.slots.clone()).unwrap_or_default();
        let validated =
            ready.validated.map(|(offset, schema)| (slots.as_ptr().addr() + offset, schema));
        read(Parsed::of(
            &Document { text: ready.text, slots, keys: &self.0.keys, validated },
            false,
        ))
    }
}
