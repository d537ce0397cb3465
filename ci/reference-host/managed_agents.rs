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
    ui::{Input, Ui},
};

#[derive(PartialEq)]
enum Step {
    NeedsVerdict,
    Asking,
    NeedsResult,
    Running,
}

struct Host<'a> {
    ui: &'a Ui,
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
    /// Which only a fault remembers.
    has_met_error: bool,
    /// How many bytes of each message have been shown as deltas.
    previewed: HashMap<Value, usize>,
}

pub(super) fn run(ui: &Ui) -> Result {
    let start = ui.first_op()?;
    let [base_url, id] =
        ["base_url", "session_id"].map(|key| start[key].as_str().unwrap_or_default().to_owned());
    let (session, sender, (ready, listening)) =
        (Session { base_url, id }, ui.sender.clone(), channel());
    let mut host = Host {
        ui,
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
        previewed: HashMap::new(),
    };
    if fault("listens-late") || fault("trusts-the-status") {
        host.op(&ui.first_op()?)?;
        host.is_in_turn = true;
    }
    thread::spawn(move || {
        follow(&session, &sender, &ready)
            .map_err(|error| sender.send(Input::AgentGone(error.to_string())))
    });
    listening.recv()?;
    loop {
        match ui.inputs.recv()? {
            Input::Op(op) => host.op(&op).inspect_err(|_| host.give_up())?,
            Input::Quit => return Ok(()),
            Input::Agent(events) => {
                events.iter().try_for_each(|event| host.event(event))?;
                // Only after a whole list is it known which of its calls are still open.
                host.dispatch();
            }
            Input::AgentGone(why) if host.is_in_turn || !host.awaited_echoes.is_empty() => {
                return Err(why.into());
            }
            Input::AgentGone(_) | Input::Broken(_) => {}
        }
    }
}

/// Opens the stream, lists every page, and reads on; then again, after every drop.
fn follow(session: &Session, sender: &Sender<Input>, ready: &Sender<()>) -> Result {
    while fault("trusts-the-status") {
        if session.call("GET", "", "")?["status"] == "idle" {
            let mut events =
                session.call("GET", "/events", "")?["data"].as_array().cloned().unwrap_or_default();
            events.push(json!({ "type": "session.status_idle" }));
            ready.send(())?;
            return Ok(sender.send(Input::Agent(events))?);
        }
    }
    loop {
        let stream = if flag("--poll") { None } else { Some(session.stream()?) };
        let (mut history, mut path) = (
            Vec::new(),
            Some("/events".to_owned())
                .filter(|_| !fault("does-not-catch-up") && !fault("listens-late")),
        );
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

impl Host<'_> {
    fn send(&self, event: impl serde::Serialize) -> Result<Value> {
        Ok(self.session.call("POST", "/events", &json!({ "events": [event] }).to_string())?["data"]
            [0]["id"]
            .take())
    }

    fn give_up(&self) {
        if flag("--archives") {
            let _ = self.session.call("POST", "/archive", "");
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
        let (id, text) = (
            op["id"].as_str().unwrap_or_default().to_owned(),
            op["text"].as_str().unwrap_or_default(),
        );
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
        (self.is_in_turn, self.was_interrupted) = (false, false);
        self.calls.clear();
        let mut ending = json!({ "ev": "turn_end", "outcome": outcome });
        if fault("ends-every-message-at-an-idle") {
            ending["of"] = std::mem::take(&mut self.labels).into();
        } else if fault("counts-idles") {
            ending["of"] = self.labels.drain(..1).collect();
        }
        self.ui.show(ending);
        self.ui.idle();
    }
}
