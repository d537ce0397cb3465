//! From bytes to records.
//!
//! [`source`] undoes compression and encodings, [`split`] cuts the text into JSON values however
//! they were laid out, and [`Reader`] reads each value as a capture's record, or has [`bare`]
//! [`search`] it for frames. A new way of saving logs belongs in one of those; [`counts`] decides
//! when to give up.

pub(crate) mod ahead;
mod bare;
mod counts;
mod exchange;
mod extent;
mod feature;
#[cfg(feature = "cli")]
pub(crate) mod http;
mod likeness;
mod log;
pub(crate) mod observed;
mod piece;
mod reader;
mod record;
mod search;
pub(crate) mod source;
mod split;
mod sse;
mod streams;
#[cfg(feature = "cli")]
pub(crate) mod writer;
mod yaml;

pub(crate) use counts::Refusal;
pub(crate) use feature::Feature;
pub(crate) use reader::{Reader, Reading};
pub(crate) use record::{Aside, BadLine, Body, Header, Record, Recorded};
