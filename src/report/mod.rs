//! Findings are data; only this folder knows about colour, XML or HTML.
//!
//! Whatever comes from a log is text: it passes through [`clip`](crate::wire::text::clip) or the
//! format's own escaping before it is written.

pub(crate) mod baseline;
mod causes;
pub(crate) mod github;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod junit;
pub(crate) mod reference;
pub(crate) mod sarif;
pub(crate) mod text;
