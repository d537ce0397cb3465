//! The reference reading of a log: its turns, and what each frame says in a few words.

use serde::Serialize;
use serde_json::Value;

use super::At;
use crate::{
    Outcome, Side,
    wire::{
        json::{self, Json, Parsed, fields},
        text::clip,
    },
};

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

/// One frame of a timeline.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub at: At,
    /// `None` for what passes between a host and its user.
    pub from: Option<Side>,
    pub summary: String,
    /// A long frame is abridged, and is then still JSON if it was.
    pub text: String,
    /// The frame's length in bytes, if `text` is not all of it.
    pub whole_length: Option<usize>,
}

/// How many bytes of a frame an entry keeps.
const ENTRY_TEXT: usize = 4000;

impl Entry {
    pub(crate) fn new(at: At, from: Option<Side>, summary: &str, text: &[u8]) -> Self {
        let whole_length = Some(text.len()).filter(|length| *length > ENTRY_TEXT);
        let head = || String::from_utf8_lossy(&text[..text.len().min(ENTRY_TEXT)]).into_owned();
        let abridged = |frame: Parsed<'_>| {
            // Ever tighter, so that the short members at the end of a frame are the last to go.
            let tries = [(400, 60, 12), (80, 40, 8), (40, 20, 3), (20, 10, 1)].into_iter();
            let mut texts = tries.map(|limits| abridge(frame.json, limits).to_string());
            texts.find(|text| text.len() <= ENTRY_TEXT)
        };
        let abridged = whole_length.and_then(|_| json::parse(text, abridged).ok()?);
        Self {
            at,
            from,
            summary: clip(summary, 80),
            text: abridged.unwrap_or_else(head),
            whole_length,
        }
    }

    /// Whether `next` says the same, as deltas do, so that a timeline may show the two as one.
    pub(crate) fn runs_into(&self, next: &Self) -> bool {
        self.summary.ends_with("delta") && (self.from, &self.summary) == (next.from, &next.summary)
    }
}

/// The value within limits on the characters of a string, the children of a value, and the depth.
fn abridge(value: Json<'_>, (width, most, depth): (usize, usize, usize)) -> Value {
    let child = |child| abridge(child, (width, most, depth.saturating_sub(1)));
    let more = |all: usize| (all > most).then(|| Value::from(format!("… {} more", all - most)));
    match value.str() {
        Some(text) => match text.char_indices().nth(width) {
            Some((end, _)) => format!("{}…", &text[..end]).into(),
            None => text.into(),
        },
        None if !value.is_array() && !value.is_object() => value.to_value(),
        None if depth == 0 => "…".into(),
        None if value.is_array() => {
            value.items().take(most).map(child).chain(more(value.items().count())).collect()
        }
        None => {
            let kept =
                value.members().take(most).map(|(key, member)| (key.into_owned(), child(member)));
            kept.chain(more(value.members().count()).map(|more| ("…".to_owned(), more))).collect()
        }
    }
}

/// A line of the adapter protocol in a few words. The brackets say that it is not on the wire.
pub(crate) fn aside_summary(line: Json<'_>) -> String {
    let [op, ev, id, outcome, of] = fields!(line, "op", "ev", "id", "outcome", "of");
    let words = [op, ev, id, outcome].into_iter().filter_map(Json::str).chain(of.strings());
    format!(
        "[{} {}]",
        if op.exists() { "user:" } else { "shows" },
        words.collect::<Vec<_>>().join(" ")
    )
}
