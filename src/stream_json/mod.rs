//! The `stream-json` protocol: JSON Lines on the pipes of the `claude` CLI.

mod judge;
mod routing;
pub(crate) mod rules;
mod session;
mod story;

pub use crate::wire::stream_json::{Frame, TurnPreemptedMessage};
pub(crate) use judge::Judge;
pub(crate) use story::Story;
