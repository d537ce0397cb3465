//! The gate as the host's user. What the user does goes on record, and to the adapter if there is one.

use serde_json::{Value, json};

use super::state::{State, Stop, Wait};
use crate::{
    Side,
    capture::observed::{Awaited, Observed},
    script::step::Op,
    transport::random,
};

impl State {
    pub(super) fn act(&mut self, op: &Op) {
        let unique = |id: &str| format!("This is message {id}, number {:08x}.", random() as u32);
        match op {
            Op::Send { id, text, urgent, hurried } => {
                if *hurried {
                    self.user.hurried.push(id.clone());
                }
                if *urgent {
                    self.observe(Observed::Urgent);
                }
                self.tell(json!({ "op": "send", "id": id, "text": text.clone().unwrap_or_else(|| unique(id)) }));
            }
            Op::DefineOutcome { id } => {
                let rubric = "It is under 100 words.";
                self.tell(json!({ "op": "define_outcome", "id": id, "description": unique(id), "rubric": rubric }));
            }
            Op::Interrupt {} => self.tell(json!({ "op": "interrupt" })),
            Op::Restart {} => self.tell(json!({ "op": "restart" })),
            // The driver sees to this, as at the end of any scenario.
            Op::Shutdown {} => {}
            Op::Decide { id, allow, message, answers } => {
                let mut answer = json!({ "op": "decide", "id": id, "allow": allow });
                if let Some(message) = &message {
                    answer["message"] = json!(message);
                }
                if !answers.is_empty() {
                    answer["answers"] = json!(answers);
                }
                self.user.decided.push(id.clone());
                self.plan(answer);
            }
            Op::ToolResult { id, text, is_error } => self
                .plan(json!({ "op": "tool_result", "id": id, "text": text, "is_error": is_error })),
        }
    }

    pub(super) fn tell(&mut self, mut op: Value) {
        if self.screen().has_adapter() && op["conversation"].is_null() {
            op["conversation"] = json!(self.conversation);
        }
        self.recorder.add(Side::Host, format_args!(r#""user":{op}"#));
        self.user.outbox.push(op);
    }

    fn plan(&mut self, answer: Value) {
        self.observe(Observed::Plans(answer.clone()));
        self.user.plans.push(answer);
        self.carry_out_plans();
    }

    pub(super) fn carry_out_plans(&mut self) {
        for plan in std::mem::take(&mut self.user.plans) {
            match self.as_shown(&plan) {
                Some(answer) => self.tell(answer),
                None => self.user.plans.push(plan),
            }
        }
    }

    /// An answer about a call, in the terms in which the host has shown that call. `None` until it has.
    fn as_shown(&self, plan: &Value) -> Option<Value> {
        let screen = self.screen();
        let call = plan["id"].as_str()?;
        let mut answer = plan.clone();
        if plan["op"] == "tool_result" {
            answer["conversation"] = screen.shown_call(call)?.into();
            return Some(answer);
        }
        let prompt = screen.prompt_for(call)?;
        let choices = screen.usual_answers(call);
        answer["id"] = json!(prompt.id);
        answer["conversation"] = json!(prompt.conversation);
        if plan["allow"] == true && plan["answers"].is_null() && !choices.is_empty() {
            answer["answers"] = json!(choices);
        }
        Some(answer)
    }

    /// Allows a call that the script did not expect to be asked about, so that the turn can go on.
    pub(super) fn allow_by_default(&mut self, call: &str) {
        for call in self.screen().with_lookalikes(call) {
            let answer = self.as_shown(&json!({ "op": "decide", "id": call, "allow": true }));
            if let Some(answer) = answer.filter(|_| !self.user.decided.contains(&call)) {
                self.user.decided.push(call);
                self.tell(answer);
            }
        }
    }

    /// Notes the user's messages in bytes that the agent has yet to read. Returns whether there is one.
    pub(super) fn note_sends_in(&mut self, bytes: &[u8]) -> bool {
        let holds = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let unsent = self.recorder.screen().unsent();
        let found = unsent.filter(|send| {
            holds(&send.text) || holds(json!(send.text).to_string().trim_matches('"'))
        });
        let known = self.user.in_pipe.len();
        self.user.in_pipe.extend(found.map(|send| send.label.clone()));
        self.user.in_pipe.len() > known
    }

    pub(super) fn awaited_send(&self, label: &String) -> Wait {
        let awaited = Awaited::Send(label.clone());
        match self.screen() {
            screen if screen.has_seen(&awaited) || self.user.in_pipe.contains(label) => Ok(None),
            screen if screen.is_spent() => Err(Stop::Spent),
            _ => Ok(Some(awaited)),
        }
    }

    /// The oldest message that the host has yet to pass on.
    pub(super) fn awaited_sends(&self) -> Option<Awaited> {
        let due = self.screen().unsent().find(|send| !self.user.in_pipe.contains(&send.label));
        due.map(|send| Awaited::Send(send.label.clone()))
    }
}
