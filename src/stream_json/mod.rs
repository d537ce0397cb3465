//! The `stream-json` protocol: JSON Lines on the pipes of the `claude` CLI.

mod judge;
mod routing;
pub(crate) mod rules;
mod session;

pub use crate::wire::stream_json::{Frame, TurnPreemptedMessage};
pub(crate) use judge::Judge;
