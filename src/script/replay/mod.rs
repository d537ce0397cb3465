//! Turns a log into a literal scenario. The agent's frames are replayed, the host's become the user's
//! moves, and the log's own timeline says what the host must show.

mod managed_agents;
mod stream_json;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::step::label;
use crate::wire::json::{items, text};
use crate::{Blame, Level, Options, Outcome, Protocol, Report, capture::Feature, wire::json::fill};

/// Why a log cannot be replayed, and the position of the record that shows it.
pub(crate) type Obstacle = (usize, String);

#[derive(Default)]
pub(crate) struct Replay {
    needs: BTreeSet<Feature>,
    /// The agent broke a rule, so nobody can say what the host should have made of it.
    is_doubtful: bool,
    pub steps: Vec<Value>,
    /// The position of the first record that is left out, because its turn never ends.
    pub cut_at: Option<usize>,
    sends: usize,
}

impl Replay {
    /// Takes the headers and records of a capture.
    pub(crate) fn of(records: &[Value], protocol: Protocol) -> Result<Self, Obstacle> {
        let errors = timeline(records).findings;
        let records: &Vec<_> = &records.iter().map(with_frame).collect();
        let is_doubtful = errors
            .iter()
            .any(|finding| finding.blame == Blame::Agent && finding.level == Level::Error);
        let mut replay = Self { is_doubtful, ..Self::default() };
        match protocol {
            Protocol::StreamJson => stream_json::convert(records, &mut replay)?,
            Protocol::ManagedAgents => managed_agents::convert(records, &mut replay)?,
        }
        let Some(last) = replay.steps.iter().rposition(|step| step["ev"] == "turn_end") else {
            let position = replay.cut_at.unwrap_or(records.len().saturating_sub(1));
            return Err((position, "no turn that the user began comes to its end".to_owned()));
        };
        // A send that nothing answers would leave the host waiting.
        let unanswered = replay.steps[last..].iter().position(|step| step["op"] == "send");
        replay.steps.truncate(unanswered.map_or(usize::MAX, |offset| last + offset));
        Ok(replay)
    }

    pub(crate) fn text(&self, protocol: Protocol, note: &str) -> String {
        let mut terms = json!({ "needs": self.needs, "replay": true });
        if self.is_doubtful {
            terms["robustness"] = true.into();
        }
        let header = json!({ "capture": 1, "protocol": protocol, "scenario": terms, "note": note, "origin": "derived" });
        [&header].into_iter().chain(&self.steps).map(|record| format!("{record}\n")).collect()
    }

    pub(crate) fn only_warns(&self) -> bool {
        self.is_doubtful
    }

    fn write(&mut self, from: &str, step: Value) {
        let mut record = json!({ "from": from });
        fill(&mut record, step);
        self.steps.push(record);
    }

    /// Returns the label of the send.
    fn send(&mut self, op: &str, is_follow_up: bool) -> String {
        let label = label(self.sends);
        self.sends += 1;
        if is_follow_up {
            self.needs.insert(Feature::FollowUp);
        }
        self.write("user", json!({ "op": op, "id": label }));
        label
    }

    fn end_turn(&mut self, labels: &[String], outcome: Outcome) {
        if !labels.is_empty() {
            self.write("user", json!({ "ev": "turn_end", "of": labels, "outcome": outcome }));
        }
    }
}

/// Its lines are the positions of the records, counting from 1.
fn timeline(records: &[Value]) -> Report {
    let text: String = records.iter().map(|record| format!("{record}\n")).collect();
    crate::check_reader(text.as_bytes(), Options { timeline: true, ..Options::default() })
}

/// A frame that was kept as text, as one with half a surrogate pair is, counts like any other.
fn with_frame(record: &Value) -> Value {
    let frame = crate::wire::json::parse_value(text(&record["text"]).as_bytes());
    match frame.ok().filter(|frame| frame["type"].is_string()) {
        Some(frame) => json!({ "from": record["from"], "frame": frame }),
        None => record.clone(),
    }
}
