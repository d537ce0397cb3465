//! What text is cut into, before anything is read as a record.

use crate::wire::json::Parsed;

pub(super) enum Piece<'a> {
    Object(Parsed<'a>),
    /// An object that is already known to have a string `type`.
    Typed(Parsed<'a>),
    /// The data of a server-sent event, which may be any JSON value.
    Data(Parsed<'a>),
    Broken {
        text: &'a [u8],
        error: serde_json::Error,
        prefixed: bool,
    },
    Prose(&'a [u8]),
}

/// Takes each piece with the line on which it starts.
pub(super) trait Sink: FnMut(usize, Piece<'_>) {}
impl<F: FnMut(usize, Piece<'_>)> Sink for F {}
