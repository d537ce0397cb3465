//! The Managed Agents protocol: session events, sent, listed and streamed over HTTP.

mod judge;
mod listing_order;
pub(crate) mod rules;
mod session;
mod session_judge;
mod story;

pub use crate::wire::managed_agents::{
    ConfirmationResult, OutcomeRubric, OutgoingUserEvent, SessionEvent, UserContentBlock,
    UserDefineOutcomeEvent,
};
pub(crate) use judge::Judge;
pub(crate) use story::Story;
