//! Findings are data; only this folder knows about colour, XML or HTML.
//!
//! Whatever comes from a log is text: it passes through [`clip`](crate::findings::clip) or the
//! format's own escaping before it is written.

pub(crate) mod diagnostic;
pub(crate) mod timeline;

#[cfg(feature = "cli")]
pub(crate) mod baseline;
#[cfg(feature = "cli")]
pub(crate) mod github;
#[cfg(feature = "cli")]
pub(crate) mod html;
#[cfg(feature = "cli")]
pub(crate) mod json;
#[cfg(feature = "cli")]
pub(crate) mod junit;
#[cfg(feature = "cli")]
pub(crate) mod reference;
#[cfg(feature = "cli")]
pub(crate) mod run;
#[cfg(feature = "cli")]
pub(crate) mod sarif;
#[cfg(feature = "cli")]
pub(crate) mod text;

/// `1 frame`, `2 frames`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
