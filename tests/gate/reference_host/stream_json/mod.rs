//! Drives the `claude` CLI over both its pipes, in one process for as long as that lives.

mod agent;
mod frames;
mod leaks;
mod requests;
mod turns;

use std::{collections::HashMap, process};

use serde_json::{Value, json};
use turnspec::stream_json::TurnPreemptedMessage;

use self::{agent::Agent, leaks::Leaks};
use super::{
    Result, fault,
    ui::{Inbox, Input, Ui},
};

/// One chat.
struct Host<'a> {
    ui: &'a Ui,
    inbox: Inbox,
    conversation: Value,
    executable: String,
    agent: Option<Agent>,
    /// What the next process resumes.
    session: Option<String>,
    /// Of the running process, up to its latest result.
    cost: f64,
    requests: usize,
    /// Every `send`, by the uuid that it was given.
    sends: HashMap<String, Value>,
    /// The uuids of those that have no result yet.
    unanswered: Vec<String>,
    /// Open permission requests, by tool-use id.
    asks: Vec<(Value, Value)>,
    /// The notice of the running turn, and the one before it.
    notice: Option<TurnPreemptedMessage>,
    last_notice: Option<TurnPreemptedMessage>,
    /// What only a fault remembers.
    memo: Vec<Value>,
    leaks: Leaks,
}

fn is_about_a_lost_session(frame: &Value) -> bool {
    frame["errors"][0].as_str().is_some_and(|error| error.starts_with("No conversation found"))
}

pub(super) fn run(ui: &Ui) -> Result {
    let start = ui.first_op()?;
    let executable = start["executable"].as_str().ok_or("no executable")?;
    let (mut chats, mut is_quitting) = (Vec::<Host<'_>>::new(), false);
    while !is_quitting || chats.iter().any(|chat| chat.agent.is_some()) {
        match ui.next() {
            (_, Input::Op(op)) if op["op"] == "restart" => restart(&mut chats, ui)?,
            (_, Input::Op(op)) if op["op"] == "interrupt" && fault("stops-every-chat") => {
                for chat in &mut chats {
                    chat.take(Input::Op(op.clone()))?;
                }
            }
            (_, Input::Op(op)) if op["op"] != "reset" => {
                let is_missed = fault("misses-a-starting-process") && chats.len() == 1;
                let known = chats
                    .iter()
                    .rposition(|chat| chat.conversation == op["conversation"] && !is_missed);
                let number = known.unwrap_or(chats.len());
                if known.is_none() {
                    let session = chats
                        .last()
                        .and_then(|chat| chat.session.clone())
                        .filter(|_| fault("shares-one-session"));
                    chats.push(Host {
                        session,
                        ..Host::new(ui, number, executable, op["conversation"].clone())
                    });
                }
                chats[number].take(Input::Op(op))?
            }
            (_, Input::Op(_) | Input::Quit) => {
                is_quitting = true;
                for chat in &mut chats {
                    chat.take(Input::Quit)?;
                }
            }
            (_, Input::AgentGone(_)) if fault("ends-in-silence") => break,
            (number, input) => {
                if let Some(chat) = chats.get_mut(number) {
                    chat.take(input)?;
                }
            }
        }
    }
    Ok(())
}

/// Each process ends, and only the sessions' ids are kept, as if on disk.
fn restart<'a>(chats: &mut [Host<'a>], ui: &'a Ui) -> Result {
    for (number, chat) in chats.iter_mut().enumerate() {
        if let Some(agent) = chat.agent.take() {
            agent.retire()?;
        }
        let session = chat.session.take().filter(|_| !fault("forgets-at-a-restart"));
        let fresh = Host::new(ui, number, &chat.executable, chat.conversation.take());
        *chat = Host { session, sends: std::mem::take(&mut chat.sends), ..fresh };
    }
    Ok(())
}

impl<'a> Host<'a> {
    fn new(ui: &'a Ui, number: usize, executable: &str, conversation: Value) -> Self {
        Self {
            ui,
            inbox: ui.inbox(number),
            conversation,
            executable: executable.to_owned(),
            agent: None,
            session: None,
            cost: 0.0,
            requests: 0,
            sends: HashMap::new(),
            unanswered: Vec::new(),
            asks: Vec::new(),
            notice: None,
            last_notice: None,
            memo: Vec::new(),
            leaks: Leaks::default(),
        }
    }

    fn take(&mut self, input: Input) -> Result {
        self.ui.conversation.replace(self.conversation.clone());
        match input {
            Input::Op(op) => self.op(op),
            Input::Quit => self.quit(),
            Input::Agent(frames) => frames.iter().try_for_each(|frame| self.frame(frame)),
            Input::AgentGone(why) => self.agent_gone(&why),
            Input::Broken(why) => Err(why.into()),
            Input::Silence => {
                self.leaks.has_waited = true;
                if fault("gives-up-after-a-silence") {
                    self.end_all("failed");
                } else if fault("closes-stdin-after-a-silence") {
                    self.close_input();
                }
                Ok(())
            }
        }
    }

    fn close_input(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.close_input();
        }
    }

    fn write(&mut self, frame: Value) {
        if let Some(agent) = &mut self.agent {
            agent.write(&frame);
        }
    }

    fn request(&mut self, request: Value) {
        self.requests += 1;
        let id = format!("{}-{}", request["subtype"].as_str().unwrap_or_default(), self.requests);
        self.write(json!({ "type": "control_request", "request_id": id, "request": request }));
    }

    fn prompt(&mut self, send: Value, uuid: Option<&str>) -> Result {
        if self.agent.is_none() {
            self.cost = 0.0;
            let session = self.session.as_deref().filter(|_| !fault("starts-afresh"));
            self.agent = Some(Agent::start(&self.executable, session, self.inbox.clone())?);
            self.request(requests::initialize());
        }
        if fault("assumes-preemption") {
            self.end_all("superseded");
        }
        let uuid = uuid.map_or_else(
            || format!("00000000-0000-4000-8{:03}-{:012}", self.inbox.chat, self.sends.len()),
            str::to_owned,
        );
        let message = json!({ "role": "user", "content": send["text"] });
        self.write(json!({ "type": "user", "uuid": uuid, "message": message, "origin": { "kind": "human" } }));
        self.unanswered.push(uuid.clone());
        self.sends.insert(uuid, send);
        Ok(())
    }

    fn op(&mut self, op: Value) -> Result {
        self.leaks.note_op(&op, self.unanswered.is_empty());
        match op["op"].as_str() {
            Some("send") => self.prompt(op, None)?,
            Some("interrupt") if fault("stops-by-closing-stdin") => {
                if let Some(agent) = self.agent.take() {
                    std::thread::spawn(|| agent.retire());
                }
                self.end_all("interrupted");
            }
            Some("interrupt") => self.request(json!({ "subtype": "interrupt" })),
            Some("decide") => self.decide(&op),
            _ => self.ui.show(json!({ "ev": "unsupported", "op": op["op"] })),
        }
        Ok(())
    }

    fn quit(&mut self) -> Result {
        if let Some(notice) = self.last_notice.take().filter(|_| fault("resends-at-shutdown")) {
            for uuid in &notice.preempted_message_uuids {
                self.prompt(self.sends[uuid].clone(), None)?;
            }
        }
        if fault("exits-at-once") {
            process::exit(0);
        } else if !self.unanswered.is_empty() && !fault("resends-at-shutdown") {
            // With stdin closed, a turn would still run to its end.
            self.request(json!({ "subtype": "interrupt" }));
        }
        self.close_input();
        Ok(())
    }

    /// Whatever has no result has failed. The next message starts another process.
    fn agent_gone(&mut self, why: &str) -> Result {
        if let Some(agent) = self.agent.take() {
            agent.wait()?;
        }
        if !self.unanswered.is_empty() {
            eprintln!("error: {why}");
            let never_ran = self.memo.is_empty() && fault("misses-a-failed-start");
            self.end_all(if never_ran { "completed" } else { "failed" });
        }
        self.memo.clear();
        self.ui.idle();
        Ok(())
    }
}
