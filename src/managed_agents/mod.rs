//! The Managed Agents protocol: session events, sent, listed and streamed over HTTP.

mod event;
mod judge;
mod listing_order;
pub(crate) mod route;
pub(crate) mod rules;
mod session;

pub(crate) use event::RECEIVED;
#[cfg(all(feature = "cli", unix))]
pub(crate) use event::SENT;
pub use event::{
    ConfirmationResult, OutcomeRubric, OutgoingUserEvent, SessionEvent, UserContentBlock,
    UserDefineOutcomeEvent,
};
pub(crate) use judge::Judge;
