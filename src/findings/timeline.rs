//! The reference reading of a log: its turns, and what each frame says in a few words.

use serde::Serialize;

use super::At;
use crate::{Outcome, Side, wire::json::Json};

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
    pub summary: String,
    /// The head of the first frame's text.
    pub text: String,
}

/// A line of the adapter protocol in a few words. The brackets say that it is not on the wire.
pub(crate) fn aside_summary(line: Json<'_>) -> String {
    let [op, ev, id, outcome, of] = line.fields(["op", "ev", "id", "outcome", "of"]);
    let words = [op, ev, id, outcome].into_iter().filter_map(Json::str).chain(of.strings());
    format!(
        "[{} {}]",
        if op.exists() { "user:" } else { "shows" },
        words.collect::<Vec<_>>().join(" ")
    )
}
