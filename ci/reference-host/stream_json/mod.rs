//! Drives the `claude` CLI over both its pipes, in one process for as long as that lives.

mod agent;
mod frames;
mod leaks;
mod requests;
mod turns;

use std::collections::HashMap;

use serde_json::{Value, json};
use turnspec::stream_json::TurnPreemptedMessage;

use self::{agent::Agent, leaks::Leaks};
use super::{
    Result, fault,
    ui::{Input, Ui},
};

struct Host<'a> {
    ui: &'a Ui,
    executable: String,
    agent: Option<Agent>,
    /// What the next process resumes.
    session: Option<String>,
    is_quitting: bool,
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

pub(super) fn run(ui: &Ui) -> Result {
    let mut host = Host {
        ui,
        executable: ui.first_op()?["executable"].as_str().ok_or("no executable")?.to_owned(),
        agent: None,
        session: None,
        is_quitting: false,
        requests: 0,
        sends: HashMap::new(),
        unanswered: Vec::new(),
        asks: Vec::new(),
        notice: None,
        last_notice: None,
        memo: Vec::new(),
        leaks: Leaks::default(),
    };
    while !host.is_quitting || host.agent.is_some() {
        match ui.inputs.recv()? {
            Input::Op(op) => host.op(op)?,
            Input::Quit => host.quit()?,
            Input::Agent(frames) => frames.iter().try_for_each(|frame| host.frame(frame))?,
            Input::AgentGone(_) if fault("ends-in-silence") => break,
            Input::AgentGone(why) => host.agent_gone(&why)?,
            Input::Broken(why) => return Err(why.into()),
        }
    }
    Ok(())
}

impl Host<'_> {
    fn write(&mut self, frame: Value) {
        self.agent.iter_mut().for_each(|agent| agent.write(&frame));
    }

    fn request(&mut self, request: Value) {
        self.requests += 1;
        let id = format!("{}-{}", request["subtype"].as_str().unwrap_or_default(), self.requests);
        self.write(json!({ "type": "control_request", "request_id": id, "request": request }));
    }

    fn prompt(&mut self, send: Value, uuid: Option<&str>) -> Result {
        if self.agent.is_none() {
            let session = self.session.as_deref().filter(|_| !fault("starts-afresh"));
            self.agent = Some(Agent::start(&self.executable, session, self.ui.sender.clone())?);
            self.request(requests::initialize());
        }
        if fault("assumes-preemption") {
            self.end_all("superseded");
        }
        let uuid = uuid.map_or_else(
            || format!("00000000-0000-4000-8000-{:012}", self.sends.len()),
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
            Some("reset") => self.quit()?,
            Some("send") => self.prompt(op, None)?,
            Some("interrupt") => self.request(json!({ "subtype": "interrupt" })),
            Some("decide") => self.decide(&op),
            _ => self.ui.show(json!({ "ev": "unsupported", "op": op["op"] })),
        }
        Ok(())
    }

    fn quit(&mut self) -> Result {
        if let Some(notice) = self.last_notice.take().filter(|_| fault("resends-at-shutdown")) {
            notice
                .preempted_message_uuids
                .iter()
                .try_for_each(|uuid| self.prompt(self.sends[uuid].clone(), None))?;
        }
        self.is_quitting = true;
        self.agent.iter_mut().for_each(Agent::close_input);
        Ok(())
    }

    /// Whatever has no result has failed. The next message starts another process.
    fn agent_gone(&mut self, why: &str) -> Result {
        self.agent.take().map_or(Ok(()), Agent::wait)?;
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
