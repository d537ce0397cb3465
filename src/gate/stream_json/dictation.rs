//! What the gate keeps in mind about frames that a script spells out.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    gate::stop::{Flow, skip},
    script::agent_step::{AgentStep, Split},
};

#[derive(Default)]
pub(super) struct Dictation {
    /// The step whose frame is being written, and that frame's type.
    step: Option<(AgentStep, Value)>,
    requests: Vec<Value>,
    denied: HashSet<String>,
    /// The host's last frame has a priority that changes when it runs.
    has_priority: bool,
}

impl Dictation {
    /// Makes the frame true to what the host has decided.
    pub(super) fn begin(&mut self, step: &AgentStep, frame: &mut Value) {
        self.step = Some((AgentStep { frame: None, ..step.clone() }, frame["type"].clone()));
        self.requests.extend(frame.get("request_id").cloned());
        let blocks = frame
            .pointer_mut("/message/content")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for block in blocks.filter(|block| {
            block["tool_use_id"].as_str().is_some_and(|call| self.denied.contains(call))
        }) {
            (block["is_error"], block["content"]) = (true.into(), "Permission was denied.".into());
        }
    }

    pub(super) fn end(&mut self) {
        self.step = None;
    }

    /// A step's way of writing applies to its partial messages too, where it can.
    pub(super) fn how_to_write(&self, frame: &Value) -> AgentStep {
        match &self.step {
            Some((step, kind)) if frame["type"] == *kind && frame["isReplay"] != true => {
                step.clone()
            }
            Some((step, _)) => {
                let split = step.split.clone().filter(|split| matches!(split, Split::Inside(_)));
                AgentStep { split, hold: step.hold, ..AgentStep::default() }
            }
            None => AgentStep::default(),
        }
    }

    pub(super) fn has_sent(&self, request: &Value) -> bool {
        self.requests.contains(&request["request_id"])
    }

    pub(super) fn note(&mut self, frame: &Value) {
        self.has_priority = frame["priority"] == "now" || frame["priority"] == "later";
    }

    pub(super) fn note_decision(&mut self, call: &str, allows: bool) {
        self.denied.extend((!allows).then(|| call.to_owned()));
    }

    pub(super) fn check_follow_up(&self) -> Flow {
        match self.has_priority {
            true => skip(
                "follow_up",
                "the host gives its follow-ups a priority, and the scenario is about plain ones",
            ),
            false => Ok(()),
        }
    }
}
