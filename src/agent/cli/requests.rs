//! The agent's requests to the host, from being sent until their answer is taken.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::outbox::{Outbox, State};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct RequestId(pub String);

pub(super) enum Answer {
    Success(Value),
    Error(String),
    /// Stdin ended, before the request or after it.
    Closed,
}

#[derive(Default)]
pub(super) struct Requests {
    open: Vec<Value>,
    answers: HashMap<RequestId, Answer>,
    is_closed: bool,
    /// Each call of the prompt tool. While it is open, it has the frame that it would be on stdio.
    at_prompt_tool: Vec<(RequestId, Option<Value>)>,
    /// The calls that the host has not allowed.
    denied: HashSet<String>,
}

/// Whether the frame is a request for permission.
pub(crate) fn is_permission(frame: &Value) -> bool {
    frame["request"]["subtype"] == "can_use_tool"
}

impl Requests {
    pub(super) fn open(&self) -> impl Iterator<Item = &Value> {
        self.open.iter()
    }

    pub(super) fn open_permissions(&self) -> impl Iterator<Item = &Value> {
        self.open().filter(|frame| is_permission(frame))
    }

    pub(super) fn send(&mut self, request: Value, out: &mut Outbox) -> RequestId {
        let id = RequestId(out.ids.uuid());
        if self.is_closed {
            self.answers.insert(id.clone(), Answer::Closed);
        } else {
            self.write(
                json!({ "type": "control_request", "request_id": id.0, "request": request }),
                out,
            );
        }
        id
    }

    pub(super) fn write(&mut self, frame: Value, out: &mut Outbox) {
        if is_permission(&frame) {
            out.enter(State::RequiresAction);
        }
        out.control(frame.clone());
        self.open.push(frame);
    }

    pub(super) fn note_prompt_tool_call(&mut self, id: RequestId, call: &str) {
        let frame = json!({ "type": "control_request", "request_id": id.0, "request": { "subtype": "can_use_tool", "tool_use_id": call } });
        self.at_prompt_tool.push((id, Some(frame)));
    }

    pub(super) fn open_at_prompt_tool(&self) -> impl Iterator<Item = &Value> {
        self.at_prompt_tool.iter().filter_map(|(_, frame)| frame.as_ref())
    }

    pub(super) fn is_for_prompt_tool(&self, id: &RequestId) -> bool {
        self.at_prompt_tool.iter().any(|(other, _)| other == id)
    }

    /// Takes an answer that has not come from the host.
    pub(super) fn deliver(&mut self, id: RequestId, answer: Answer) {
        self.answers.insert(id, answer);
    }

    pub(super) fn was_denied(&self, call: &str) -> bool {
        self.denied.contains(call)
    }

    pub(super) fn take(&mut self, id: &RequestId) -> Option<Answer> {
        let answer = self.answers.remove(id)?;
        for (_, frame) in self.at_prompt_tool.iter_mut().filter(|(other, _)| other == id) {
            *frame = None;
        }
        Some(answer)
    }

    pub(super) fn find(&self, id: &RequestId) -> Option<&Value> {
        self.open.iter().find(|frame| frame["request_id"] == *id.0)
    }

    /// Withdraws a request if it is open, and forgets it.
    pub(super) fn cancel(&mut self, id: &RequestId, out: &mut Outbox) {
        if self.find(id).is_some() {
            out.control(json!({ "type": "control_cancel_request", "request_id": id.0 }));
        }
        self.settle(id, Answer::Closed, out);
        self.deliver(id.clone(), Answer::Closed);
        self.take(id);
    }

    /// The first answer wins, and one to no open request is dropped.
    pub(super) fn settle(&mut self, id: &RequestId, answer: Answer, out: &mut Outbox) {
        if let Some(frame) = self.open.extract_if(.., |frame| frame["request_id"] == *id.0).last() {
            let call = frame["request"]["tool_use_id"].as_str().filter(|_| is_permission(&frame));
            let denies = match &answer {
                Answer::Success(verdict) => verdict["behavior"] != "allow",
                Answer::Error(_) => true,
                Answer::Closed => false,
            };
            self.denied.extend(call.filter(|_| denies).map(str::to_owned));
            self.answers.insert(id.clone(), answer);
        }
        if out.state == State::RequiresAction && self.open_permissions().next().is_none() {
            out.enter(State::Running);
        }
    }

    pub(super) fn close(&mut self, out: &mut Outbox) {
        self.is_closed = true;
        let id = |frame: &Value| RequestId(frame["request_id"].as_str().unwrap_or_default().into());
        for id in self.open.iter().map(id).collect::<Vec<_>>() {
            self.settle(&id, Answer::Closed, out);
        }
    }
}
