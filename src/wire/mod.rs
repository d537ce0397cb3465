//! Frames and events of both protocols: views, owned types and schemas. Nothing here knows of
//! sessions, so this is all that the checker and the agent share.

pub(crate) mod json;
pub(crate) mod managed_agents;
mod outcome;
mod protocol;
pub(crate) mod secrets;
pub(crate) mod stream_json;
pub(crate) mod text;

pub use outcome::Outcome;
pub use protocol::{Protocol, Side};
