//! The reference reading of a log: its turns, and what each frame says in a few words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{At, clip};
use crate::{capture::Side, json::Json};

/// How a turn ended, as a host should show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// One turn of the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// How it ended.
    pub outcome: Outcome,
    /// The ids of the user's messages that it took up.
    pub messages: Vec<String>,
    /// The id of the message for which it was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    /// The line of its first frame.
    pub first_line: usize,
    /// The line of its last frame.
    pub last_line: usize,
    #[serde(skip)]
    pub(crate) span: (At, At),
}

impl Turn {
    pub(crate) fn new(outcome: Outcome, messages: Vec<String>, first: At, last: At) -> Self {
        let (first_line, last_line) = (first.line, last.line);
        Self { outcome, messages, superseded_by: None, first_line, last_line, span: (first, last) }
    }
}

/// A frame, or a run of frames that say the same, such as deltas.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub at: At,
    pub count: usize,
    /// `None` for what passes between a host and its user.
    pub from: Option<Side>,
    pub gist: String,
    /// The head of the first frame's text.
    pub text: String,
}

/// The tail of a long id, which is where ids of one log differ.
pub(crate) fn short(id: &str) -> String {
    match id.char_indices().rev().nth(7) {
        Some((tail, _)) if id.len() > 16 => format!("…{}", clip(&id[tail..], 8)),
        _ => clip(id, 16),
    }
}

/// A line of the adapter protocol in a few words. The brackets say that it is not on the wire.
pub(crate) fn aside_gist(line: Json<'_>) -> String {
    let [op, ev, id, outcome, of] = line.fields(["op", "ev", "id", "outcome", "of"]);
    let words = [op, ev, id, outcome].into_iter().filter_map(Json::str).chain(of.strings());
    format!(
        "[{} {}]",
        if op.exists() { "user:" } else { "shows" },
        words.collect::<Vec<_>>().join(" ")
    )
}
