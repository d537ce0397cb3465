//! Drives a Managed Agents session, by streaming or with `--poll` by listing alone.

mod calls;
mod events;
mod follow;
mod http;

use std::{
    collections::{HashMap, HashSet},
    sync::mpsc::channel,
    thread,
};

use serde_json::{Value, json};
use turnspec::managed_agents::{OutcomeRubric, OutgoingUserEvent, UserDefineOutcomeEvent};

use self::{calls::Step, follow::follow, http::Session};
use super::{
    Result, fault, flag,
    ui::{Input, Ui},
};

/// One chat.
struct Host<'a> {
    ui: &'a Ui,
    conversation: Value,
    /// It has given way to another, and its events are passed over.
    is_retired: bool,
    /// Of the running turn.
    input_tokens: u64,
    session: Session,
    seen: HashSet<Value>,
    calls: Vec<(Value, Step)>,
    /// Built-in calls that may run. If an idle names one, the environment is ours, and we run it.
    allowed: Vec<Value>,
    /// The echoes of our messages that have yet to come. A turn is ours once it has taken one.
    awaited_echoes: Vec<Value>,
    /// The labels of our sends, which only a fault needs.
    labels: Vec<Value>,
    has_workflow: bool,
    is_in_turn: bool,
    was_interrupted: bool,
    /// Which only faults remember.
    has_met_error: bool,
    has_waited: bool,
    /// How many bytes of each message have been shown as deltas.
    previewed: HashMap<Value, usize>,
}

pub(super) fn run(ui: &Ui) -> Result {
    let start = ui.first_op()?;
    let [base_url, id] =
        ["base_url", "session_id"].map(|key| start[key].as_str().unwrap_or_default().to_owned());
    let ready = Session { base_url, id };
    let mut chats = vec![Host::open(ui, 0, ready.clone(), start["conversation"].clone())?];
    loop {
        match ui.next() {
            (_, Input::Quit) => return Ok(()),
            (_, Input::Op(op)) if op["op"] == "restart" => {
                for number in
                    (0..chats.len()).filter(|number| !chats[*number].is_retired).collect::<Vec<_>>()
                {
                    let old = &mut chats[number];
                    old.is_retired = true;
                    let session = if fault("forgets-at-a-restart") {
                        ready.sibling()?
                    } else {
                        old.session.clone()
                    };
                    let conversation = old.conversation.clone();
                    chats.push(Host::open(ui, chats.len(), session, conversation)?);
                }
            }
            (_, Input::Op(op)) if op["op"] == "interrupt" && fault("stops-every-chat") => {
                for chat in &mut chats {
                    chat.take(Input::Op(op.clone()))?;
                }
            }
            (_, Input::Op(op)) => {
                let is_missed = |chat: &Host<'_>| {
                    fault("misses-a-starting-session")
                        && chats.len() == 1
                        && !chat.labels.is_empty()
                };
                let known = chats
                    .iter()
                    .rposition(|chat| chat.conversation == op["conversation"] && !is_missed(chat));
                let number = known.unwrap_or(chats.len());
                if known.is_none() {
                    let session = if fault("shares-one-session") {
                        ready.clone()
                    } else {
                        ready.sibling()?
                    };
                    chats.push(Host::open(ui, number, session, op["conversation"].clone())?);
                }
                chats[number].take(Input::Op(op))?
            }
            (number, input) => chats[number].take(input)?,
        }
    }
}

impl<'a> Host<'a> {
    /// Returns when it listens, so that no event can be missed.
    fn open(ui: &'a Ui, number: usize, session: Session, conversation: Value) -> Result<Self> {
        let mut host = Self {
            ui,
            conversation,
            is_retired: false,
            input_tokens: 0,
            session: session.clone(),
            seen: HashSet::new(),
            calls: Vec::new(),
            allowed: Vec::new(),
            awaited_echoes: Vec::new(),
            labels: Vec::new(),
            has_workflow: false,
            is_in_turn: false,
            was_interrupted: false,
            has_met_error: false,
            has_waited: false,
            previewed: HashMap::new(),
        };
        if fault("listens-late") || fault("trusts-the-status") {
            host.op(&ui.first_op()?)?;
            host.is_in_turn = true;
        }
        let inbox = ui.inbox(number);
        let (ready, listening) = channel();
        thread::spawn(move || {
            follow(&session, &inbox, &ready)
                .map_err(|error| inbox.send(Input::AgentGone(error.to_string())))
        });
        listening.recv()?;
        Ok(host)
    }

    fn take(&mut self, input: Input) -> Result {
        self.ui.conversation.replace(self.conversation.clone());
        match input {
            _ if self.is_retired => {}
            Input::Op(op) => self.op(&op).inspect_err(|_| self.give_up())?,
            Input::Agent(events) => {
                for event in events.iter() {
                    self.event(event)?;
                }
                // Only after a whole list is it known which of its calls are still open.
                self.dispatch();
            }
            Input::AgentGone(why) if self.is_in_turn || !self.awaited_echoes.is_empty() => {
                return Err(why.into());
            }
            Input::Silence if fault("gives-up-after-a-silence") && self.is_in_turn => {
                self.end("failed")
            }
            Input::Silence => self.has_waited = true,
            Input::AgentGone(_) | Input::Broken(_) | Input::Quit => {}
        }
        Ok(())
    }

    fn send(&self, event: impl serde::Serialize) -> Result<Value> {
        Ok(self.session.call("POST", "/events", &json!({ "events": [event] }).to_string())?["data"]
            [0]["id"]
            .take())
    }

    fn give_up(&self) {
        if flag("--archives") {
            let _ = self.session.call("POST", "/archive", "");
        } else if !fault("leaves-the-session") {
            let _ = self.send(OutgoingUserEvent::interrupt());
        }
    }

    fn op(&mut self, op: &Value) -> Result {
        let text = |key: &str| op[key].as_str().unwrap_or_default();
        match text("op") {
            "send" => {
                self.awaited_echoes.push(self.send(OutgoingUserEvent::message(text("text")))?);
                self.labels.push(op["id"].clone());
            }
            "define_outcome" => {
                let outcome = UserDefineOutcomeEvent::new(
                    text("description"),
                    OutcomeRubric::Text { content: text("rubric").to_owned() },
                );
                self.awaited_echoes.push(self.send(OutgoingUserEvent::DefineOutcome(outcome))?);
            }
            "interrupt" => self.was_interrupted = self.send(OutgoingUserEvent::interrupt()).is_ok(),
            "decide" | "tool_result" => self.answer(op)?,
            other => self.ui.show(json!({ "ev": "unsupported", "op": other })),
        }
        Ok(())
    }
}
