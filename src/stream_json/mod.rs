//! The `stream-json` protocol: JSON Lines on the pipes of the `claude` CLI.

mod frame;
mod judge;
mod routing;
pub(crate) mod rules;
mod session;

pub(crate) use frame::KINDS;
pub use frame::{Frame, TurnPreemptedMessage};
pub(crate) use judge::Judge;
