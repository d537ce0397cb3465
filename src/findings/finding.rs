//! Findings, as users see them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Excerpt;
use crate::{Side, wire::json::Digest};

/// How serious a finding is. Only errors fail a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Suspect, or tolerated by the other side.
    Warning,
    /// Forbidden by a source, or punished by the other side.
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Error { "error" } else { "warning" })
    }
}

/// Whose fault a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Blame {
    /// The CLI or the service.
    Agent,
    /// The program that drives it.
    Host,
    /// Neither: the log itself is cut or damaged.
    Capture,
}

impl From<Side> for Blame {
    fn from(side: Side) -> Self {
        if side == Side::Host { Self::Host } else { Self::Agent }
    }
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Agent => "agent",
            Self::Host => "host",
            Self::Capture => "capture",
        })
    }
}

/// How the gate knows of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Evidence {
    /// It saw the traffic.
    Wire,
    /// It has the host's own word: an adapter's line, its output or its exit status.
    Reported,
}

/// One breach of one rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id of the [`Rule`](crate::Rule).
    pub rule: &'static str,
    /// The level, after the [`Policy`](crate::Policy).
    pub level: Level,
    /// The side at fault.
    pub blame: Blame,
    /// The file's line, from 1, of the frame that makes the breach certain, or for a duty that was
    /// never met, of the frame that created it.
    pub line: usize,
    /// What went wrong. It may quote the log, so escape it for its destination.
    pub message: String,
    /// Other frames that explain the finding.
    pub related: Vec<Related>,
    /// How it is known, if it comes from the gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// A baseline lists it, so it fails nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub known: bool,
    #[serde(skip)]
    pub(crate) at: At,
    #[serde(skip)]
    pub(crate) excerpt: Option<Excerpt>,
    #[serde(skip)]
    pub(crate) fix: &'static str,
}

/// A frame that explains a [`Finding`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Related {
    /// The file's line, from 1.
    pub line: usize,
    /// The part that this frame plays.
    pub label: &'static str,
    #[serde(skip)]
    pub(crate) at: At,
    #[serde(skip)]
    pub(crate) excerpt: Option<Excerpt>,
}

/// A rule that could not run on a log, or not at full strength.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// The id of the [`Rule`](crate::Rule).
    pub rule: &'static str,
    /// What the log lacks.
    pub reason: &'static str,
}

/// The position of a frame. Lines alone cannot order frames: one line may hold many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct At {
    pub index: usize,
    pub line: usize,
}

/// What a breach is about. Rules yield to one another by subject, so that one fault is one finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Log,
    Frame(At),
    Turn(usize),
    Command(usize),
    Id(Digest),
}
