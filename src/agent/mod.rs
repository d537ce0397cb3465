//! Agents as pure models: no file, socket, thread or clock, and nothing of the checker's.
//!
//! A script says what the [`model`] does, and the agent works out the frames. The same inputs and
//! the same seed give the same outputs.

pub(crate) mod cli;
mod ids;
pub(crate) mod messages;
pub(crate) mod model;
pub(crate) mod sample;
pub(crate) mod service;
pub(crate) mod situation;
pub(crate) mod write_options;

/// A duration, or a time since 1970, in milliseconds.
pub(crate) type Millis = u64;
