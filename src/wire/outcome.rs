//! How a turn ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a turn ended, as a host should show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It ran to its end.
    Completed,
    /// It was stopped so that a newer message could be answered. This is no failure.
    Superseded,
    /// The user stopped it.
    Interrupted,
    /// It ended in an error.
    Failed,
    /// The log does not show its end.
    Open,
}

impl Outcome {
    /// Whether the turn was stopped, by the user or for a newer message.
    pub(crate) fn is_stop(self) -> bool {
        matches!(self, Self::Interrupted | Self::Superseded)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Completed => "completed",
            Self::Superseded => "superseded",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
            Self::Open => "open",
        })
    }
}
