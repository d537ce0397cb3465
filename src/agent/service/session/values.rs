//! The fields of events and resources that have a fixed set of values.

use serde::{Deserialize, Serialize};

/// The status of a session or a thread, as a request finds it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PublicStatus {
    Idle,
    Running,
    Rescheduling,
    Terminated,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StopReason {
    EndTurn,
    RequiresAction { event_ids: Vec<String> },
    BudgetReached,
    RetriesExhausted,
    Refusal,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum RetryStatus {
    Retrying,
    Exhausted,
    Terminal,
}

/// How a workflow has ended.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum RunResult {
    Completed,
    Stopped,
}

/// When a tool's calls wait for the user's verdict.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum PermissionPolicy {
    AlwaysAllow,
    AlwaysAsk,
    Auto,
}

impl PublicStatus {
    /// The status that a thread has after an event of this type.
    pub(super) fn after_thread_event(kind: &str) -> Option<Self> {
        match kind.strip_prefix("session.thread_status_")? {
            "idle" => Some(Self::Idle),
            "running" => Some(Self::Running),
            "rescheduled" => Some(Self::Rescheduling),
            "terminated" => Some(Self::Terminated),
            _ => None,
        }
    }
}

impl StopReason {
    pub(super) fn requires_action<'a>(ids: impl IntoIterator<Item = &'a str>) -> Self {
        Self::RequiresAction { event_ids: ids.into_iter().map(str::to_owned).collect() }
    }
}
