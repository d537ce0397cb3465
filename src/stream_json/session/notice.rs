//! A preemption notice, as it is attached to the turn that it stopped.

use super::CommandId;
use crate::findings::At;

#[derive(Clone)]
pub(crate) struct Notice {
    pub at: At,
    pub follow_up: Option<CommandId>,
    pub members: Vec<CommandId>,
    pub standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Timely,
    /// In a log with no lifecycle frames, it follows an unexplained abort. The next result tells.
    Doubtful,
    Late {
        result: At,
    },
    /// It shares a turn, a follow-up or a burst with an earlier notice.
    Repeat {
        first: At,
    },
}
