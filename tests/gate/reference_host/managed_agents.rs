//! Drives a Managed Agents session, by streaming or with `--poll` by listing alone.

use std::{
    collections::{HashMap, HashSet},
    sync::mpsc::{Sender, channel},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use turnspec::managed_agents::{
    ConfirmationResult, OutcomeRubric, OutgoingUserEvent, UserDefineOutcomeEvent,
};

use super::{
    Result, fault, flag,
    http::Session,
    ui::{Inbox, Input, Ui},
};

#[derive(PartialEq)]
enum Step {
    NeedsVerdict,
    Asking,
    NeedsResult,
    Running,
}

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
                chats.iter_mut().try_for_each(|chat| chat.take(Input::Op(op.clone())))?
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

/// Opens the stream, lists every page, and reads on; then again, after every drop.
fn follow(session: &Session, sender: &Inbox, ready: &Sender<()>) -> Result {
    while fault("trusts-the-status") {
        if session.call("GET", "", "")?["status"] == "idle" {
            let mut events =
                session.call("GET", "/events", "")?["data"].as_array().cloned().unwrap_or_default();
            events.push(json!({ "type": "session.status_idle" }));
            ready.send(())?;
            return sender.send(Input::Agent(events));
        }
    }
    loop {
        let stream = if flag("--poll") { None } else { Some(session.stream()?) };
        let mut history = Vec::new();
        let mut path = Some("/events".to_owned())
            .filter(|_| !fault("does-not-catch-up") && !fault("listens-late"));
        while let Some(page) = path.map(|path| session.call("GET", &path, "")).transpose()? {
            history.extend(page["data"].as_array().cloned().unwrap_or_default());
            path = page["next_page"]
                .as_str()
                .filter(|_| !fault("reads-one-page"))
                .map(|cursor| format!("/events?page={cursor}"));
        }
        let _ = ready.send(());
        sender.send(Input::Agent(history))?;
        match stream {
            Some(mut events) => {
                events.try_for_each(|event| sender.send(Input::Agent(vec![event])))?
            }
            None => thread::sleep(Duration::from_millis(20)),
        }
        if fault("does-not-reconnect") {
            return Err("the stream ended".into());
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

    fn answer(&mut self, op: &Value) -> Result {
        let call = self.calls.iter().find(|(call, _)| call["id"] == op["id"]).map(|(call, _)| call);
        // The call may have been closed while the user or the tool was busy.
        let Some(call) = call.or(fault("answers-closed-calls").then_some(op)) else {
            return Ok(());
        };
        let id = op["id"].as_str().unwrap_or_default().to_owned();
        let text = op["text"].as_str().unwrap_or_default();
        let session_thread_id = match call["session_thread_id"].as_str() {
            Some(_) if fault("routes-to-the-session") => Some(self.session.id.clone()),
            thread => thread.map(str::to_owned),
        };
        let event = match op["allow"].as_bool() {
            Some(_) if fault("answers-every-call-alike") => {
                OutgoingUserEvent::custom_tool_result_text(id, "ok")
            }
            Some(allow) => {
                let result =
                    if allow { ConfirmationResult::Allow } else { ConfirmationResult::Deny };
                OutgoingUserEvent::ToolConfirmation {
                    tool_use_id: id,
                    result,
                    deny_message: op["message"].as_str().map(str::to_owned),
                    session_thread_id,
                }
            }
            None => {
                let block = (!text.is_empty() || fault("sends-empty-text"))
                    .then(|| turnspec::managed_agents::UserContentBlock::text(text));
                OutgoingUserEvent::CustomToolResult {
                    custom_tool_use_id: id,
                    content: block.into_iter().collect(),
                    is_error: op["is_error"].as_bool(),
                    session_thread_id,
                }
            }
        };
        let mut event = json!(event);
        if call["type"] == "agent.tool_use" && op["op"] == "tool_result" {
            event = json!({ "type": "user.tool_result", "tool_use_id": op["id"], "content": event["content"] });
        }
        self.send(event)
            .map(drop)
            .or_else(|error| if fault("swallows-refusals") { Ok(()) } else { Err(error) })
    }

    fn dispatch(&mut self) {
        let has_room = |call: &Value| match call["id"].as_str() {
            Some("sevt_2") => !fault("answers-one-call"),
            Some("sevt_6") => !fault("answers-five-calls"),
            _ => true,
        };
        for (call, step) in self.calls.iter_mut().filter(|(call, _)| has_room(call)) {
            let (event, next) = match step {
                Step::NeedsVerdict => ("ask", Step::Asking),
                Step::NeedsResult => ("tool_call", Step::Running),
                Step::Asking | Step::Running => continue,
            };
            self.ui.show(json!({ "ev": event, "id": call["id"] }));
            *step = next;
        }
    }

    fn event(&mut self, event: &Value) -> Result {
        let is_copy = event["id"].is_string() && !self.seen.insert(event["id"].clone());
        if is_copy && !(fault("does-not-dedupe") && event["type"] == "agent.message") {
            return Ok(());
        }
        self.is_in_turn |= self.awaited_echoes.extract_if(.., |id| *id == event["id"]).count() > 0;
        let kind = event["type"].as_str().unwrap_or_default();
        match (kind, event["stop_reason"]["type"].as_str()) {
            _ if !self.is_in_turn && !fault("takes-history-for-news") => {}
            // After a reconnection, the list can be ahead of the stream.
            ("event_delta", _) if self.seen.contains(&event["event_id"]) => {}
            ("event_delta", _) => {
                let text = event["delta"]["content"]["text"].as_str().unwrap_or_default();
                *self.previewed.entry(event["event_id"].clone()).or_default() += text.len();
                self.ui.show(json!({ "ev": "text", "text": text }));
            }
            ("agent.message", _) => {
                let text: String = event["content"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|block| block["text"].as_str())
                    .collect();
                let shown = self
                    .previewed
                    .remove(&event["id"])
                    .filter(|_| !fault("shows-text-twice"))
                    .unwrap_or(0);
                self.ui
                    .show(json!({ "ev": "text", "text": text.get(shown..).unwrap_or_default() }));
            }
            (_, Some("requires_action"))
                if fault("needs-the-call-first")
                    && !self.seen.contains(&event["stop_reason"]["event_ids"][0]) =>
            {
                return Err("the idle names an unknown call".into());
            }
            ("session.status_idle", Some("requires_action"))
                if !fault("stops-at-requires-action") =>
            {
                let is_named = |call: &mut Value| {
                    event["stop_reason"]["event_ids"]
                        .as_array()
                        .is_some_and(|ids| ids.contains(&call["id"]))
                };
                self.calls.extend(
                    self.allowed.extract_if(.., is_named).map(|call| (call, Step::NeedsResult)),
                );
            }
            ("span.outcome_evaluation_end", _) if fault("stops-at-a-grade") => {
                self.end("completed")
            }
            ("session.status_terminated" | "session.deleted", _)
                if fault("takes-any-end-for-success") =>
            {
                self.end("completed")
            }
            ("session.status_idle", Some("end_turn")) if fault("archives-at-once") => {
                self.session.call("POST", "/archive", "")?;
                self.end("completed")
            }
            ("span.model_request_end", _) => {
                self.input_tokens += event["model_usage"]["input_tokens"].as_u64().unwrap_or(0)
            }
            ("workflow_run.created", _) => self.has_workflow = !fault("stops-during-a-workflow"),
            ("workflow_run.status_ended", _) => self.has_workflow = false,
            ("session.status_idle", Some("end_turn")) if self.has_workflow => {}
            ("session.status_idle", Some("retries_exhausted" | "budget_reached" | "refusal"))
                if !fault("takes-any-idle-for-success") =>
            {
                self.end("failed")
            }
            ("session.status_idle", _) => {
                self.end(if self.was_interrupted { "interrupted" } else { "completed" })
            }
            ("session.status_terminated" | "session.deleted", _) => self.end("failed"),
            ("session.thread_status_idle", Some("end_turn"))
                if fault("stops-at-a-subagents-idle") =>
            {
                self.end("completed")
            }
            ("session.error", _) if fault("stops-at-any-error") => self.end("failed"),
            ("billing.notice", _) if fault("rejects-unknown-events") => {
                return Err("unknown event".into());
            }
            _ => self.track_calls(kind, event),
        }
        Ok(())
    }

    fn track_calls(&mut self, kind: &str, event: &Value) {
        let is_custom = kind == "agent.custom_tool_use";
        let answered =
            [&event["tool_use_id"], &event["custom_tool_use_id"], &event["mcp_tool_use_id"]];
        match event["evaluated_permission"].as_str() {
            Some("ask") if !(is_custom && fault("runs-before-the-verdict")) => {
                self.calls.push((event.clone(), Step::NeedsVerdict))
            }
            Some("deny") if !fault("runs-denied-calls") => {}
            Some("deny") => self.calls.push((event.clone(), Step::NeedsResult)),
            Some("allow") if kind == "agent.tool_use" => self.allowed.push(event.clone()),
            _ if is_custom && fault("waits-for-the-idle") => self.allowed.push(event.clone()),
            _ if is_custom => self.calls.push((event.clone(), Step::NeedsResult)),
            _ => self.calls.retain_mut(|(call, step)| {
                let now_runs = answered.contains(&&call["id"])
                    && event["result"] == "allow"
                    && call["type"] == "agent.custom_tool_use";
                if answered.contains(&&call["id"])
                    && event["result"] == "allow"
                    && call["type"] == "agent.tool_use"
                {
                    self.allowed.push(call.clone());
                }
                if now_runs {
                    *step = Step::NeedsResult;
                }
                now_runs || !answered.contains(&&call["id"])
            }),
        }
    }

    fn end(&mut self, outcome: &str) {
        let has_old_error = fault("keeps-an-error") && self.has_met_error;
        let outcome = if has_old_error && self.was_interrupted { "failed" } else { outcome };
        self.has_met_error |= outcome == "failed";
        self.is_in_turn = false;
        self.was_interrupted = false;
        self.calls.clear();
        let outcome =
            if self.has_waited && fault("misses-a-late-error") { "completed" } else { outcome };
        let mut ending = json!({ "ev": "turn_end", "outcome": outcome, "usage": { "input_tokens": self.input_tokens } });
        if !fault("shows-the-running-total") {
            self.input_tokens = 0;
        }
        if fault("ends-every-message-at-an-idle") {
            ending["of"] = std::mem::take(&mut self.labels).into();
        } else if fault("counts-idles") {
            ending["of"] = self.labels.drain(..1).collect();
        }
        self.ui.show(ending);
        self.ui.idle();
    }
}
