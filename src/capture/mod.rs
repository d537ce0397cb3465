//! From bytes to records.
//!
//! [`source`] undoes compression and encodings, [`split`] cuts the text into JSON values however
//! they were laid out, and [`Reader`] reads each value as a capture record or as a bare frame.
//! A new way of saving logs belongs in one of those three; [`counts`] decides when to give up.

mod counts;
mod extent;
#[cfg(feature = "cli")]
pub(crate) mod http;
mod piece;
mod reader;
mod record;
pub(crate) mod source;
mod split;
mod sse;
#[cfg(feature = "cli")]
pub(crate) mod writer;

pub(crate) use counts::Refusal;
pub(crate) use reader::Reader;
pub(crate) use record::{BadLine, Body, Header, Record, Recorded};
