//! The event log: what goes into it, what each event changes, and how it is streamed.

use serde_json::{Value, json};

use super::{Service, Status, TOOL, now};
use crate::{
    Side,
    gate::{state::State, stop::Flow},
    script::{agent_step::AgentStep, placeholder::bind},
    transport::http,
    wire::json::fill,
};

/// A whole turn, for a message that the script does not know.
pub(super) fn plain_turn() -> [Value; 3] {
    [
        json!({ "type": "session.status_running" }),
        json!({ "type": "agent.message", "content": [{ "type": "text", "text": "OK." }] }),
        json!({ "type": "session.status_idle", "stop_reason": { "type": "end_turn" } }),
    ]
}

/// The fields that the service writes and a scenario leaves out.
fn defaults(kind: &str, tool: &str) -> Value {
    let usage = json!({ "input_tokens": 100, "output_tokens": 12, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0 });
    match kind {
        "agent.custom_tool_use" => json!({ "name": tool, "input": { "query": "Oslo" } }),
        "agent.tool_use" => json!({ "name": "bash", "input": { "command": "ls" } }),
        "agent.mcp_tool_use" => {
            json!({ "name": "search", "mcp_server_name": "docs", "input": { "query": "Oslo" } })
        }
        "agent.tool_result" | "agent.mcp_tool_result" => {
            json!({ "content": [{ "type": "text", "text": "ok" }], "is_error": false })
        }
        "session.status_idle" => json!({ "stop_details": null }),
        "span.model_request_end" => json!({ "is_error": false, "model_usage": usage }),
        "span.outcome_evaluation_end" => {
            json!({ "explanation": "See the rubric.", "usage": usage })
        }
        _ if kind.starts_with("session.thread_") => json!({ "agent_name": "helper" }),
        _ => json!({}),
    }
}

fn texts(event: &Value) -> impl Iterator<Item = &str> {
    event["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str().filter(|_| block["type"] == "text"))
}

impl Service {
    pub(super) fn scripted_event(&mut self, script: &Value, step: &AgentStep, state: &mut State) {
        let mut event =
            bind(script, &|name| (name == "SESSION").then(|| Some(super::SESSION.to_owned())))
                .unwrap_or_default();
        let kind = event["type"].as_str().unwrap_or_default().to_owned();
        fill(&mut event, defaults(&kind, self.tool.as_deref().unwrap_or(TOOL)));
        let call = event["tool_use_id"].as_str().or(event["mcp_tool_use_id"].as_str());
        if kind.starts_with("agent.") && call.is_some_and(|call| self.denied.contains(call)) {
            (event["is_error"], event["content"]) =
                (true.into(), json!([{ "type": "text", "text": "Permission was denied." }]));
        }
        self.emit(event, step, state);
    }

    /// Gives an event its id and its time.
    pub(super) fn stamp(&mut self, event: &mut Value) {
        self.ids += 1;
        fill(event, json!({ "id": format!("sevt_{:06}", self.ids), "processed_at": now() }));
    }

    pub(super) fn emit(&mut self, mut event: Value, how: &AgentStep, state: &mut State) {
        let is_preview = event["type"] == "event_start" || event["type"] == "event_delta";
        if !is_preview {
            self.stamp(&mut event);
            self.note(&event, state);
            self.refusals.logged(&event);
        }
        self.broadcast(&format!("event: message\ndata: {event}\n\n"), Some(&event), how, state);
        self.log.extend((!is_preview).then_some(event));
    }

    fn note(&mut self, event: &Value, state: &mut State) {
        let text = |key: &str| event[key].as_str().unwrap_or_default();
        let ending = match (text("type"), event["stop_reason"]["type"].as_str()) {
            ("session.status_idle", Some("requires_action")) => {
                (self.status, self.blocked_on) = (
                    Status::Idle,
                    event["stop_reason"]["event_ids"].as_array().cloned().unwrap_or_default(),
                );
                return;
            }
            ("session.status_idle", reason) => (Status::Idle, reason == Some("end_turn")),
            ("session.status_terminated", _) => (Status::Terminated, false),
            ("session.deleted", _) => (Status::Deleted, false),
            (kind, _) => {
                match kind {
                    "session.status_running" => {
                        (self.status, self.blocked_on) = (Status::Running, Vec::new())
                    }
                    "session.status_rescheduled" => self.status = Status::Rescheduling,
                    "agent.message" => texts(event).for_each(|said| state.user.said(said, true)),
                    "agent.custom_tool_use" => state
                        .user
                        .bar(text("id"), matches!(text("evaluated_permission"), "ask" | "deny")),
                    // Only the server's own history is barred: a tool that is still running began in good faith.
                    "user.custom_tool_result" if !state.user.has_prompted() => {
                        state.user.bar(text("custom_tool_use_id"), true)
                    }
                    "user.tool_confirmation" if text("result") == "allow" => {
                        state.user.bar(text("tool_use_id"), false)
                    }
                    "user.tool_confirmation" => {
                        self.denied.extend([text("tool_use_id").to_owned()])
                    }
                    _ => {}
                }
                return;
            }
        };
        (self.status, self.blocked_on) = (ending.0, Vec::new());
        state.user.turn_ended(&std::mem::take(&mut self.turn), ending.1);
        if !state.user.has_prompted() {
            state.user.forget_history();
        }
    }

    /// Writes a frame to each stream that should get it.
    pub(super) fn broadcast(
        &mut self,
        frame: &str,
        event: Option<&Value>,
        how: &AgentStep,
        state: &mut State,
    ) {
        let frame = if self.settings.crlf == Some(true) {
            frame.replace('\n', "\r\n")
        } else {
            frame.to_owned()
        };
        let (head, rest) = how.divide(frame.as_bytes());
        let is_lost = how.cut && how.split.is_some();
        for (id, stream) in &mut self.streams {
            let is_wanted = event.is_none_or(|event| {
                let previews =
                    |kind: &str| stream.target.values("event_deltas").any(|name| name == kind);
                match (event["type"].as_str(), &stream.target.thread) {
                    (_, Some(thread)) => event["session_thread_id"] == **thread,
                    (Some("event_start"), _) => {
                        previews(event["event"]["type"].as_str().unwrap_or_default())
                    }
                    (Some("event_delta"), _) => previews("agent.message"),
                    _ => true,
                }
            });
            if !is_wanted {
                continue;
            }
            match event {
                _ if is_lost => {}
                Some(event) => state.transcript.add(
                    0,
                    Side::Agent,
                    format_args!(r#""frame":{event},"via":{id}"#),
                ),
                None => state.transcript.add(
                    0,
                    Side::Agent,
                    format_args!(r#""text":{},"via":{id}"#, Value::from(frame.trim_end())),
                ),
            }
            stream.held.extend_from_slice(head);
            if let Some(time) = how.pause() {
                stream.flush();
                stream.connection.pause(time);
            }
            stream.held.extend_from_slice(if is_lost { b"" } else { rest });
            if !how.hold {
                stream.flush();
            }
        }
    }

    pub(super) fn drop_streams(&mut self, cleanly: bool, state: &mut State) {
        self.is_polling = false;
        for (id, mut stream) in std::mem::take(&mut self.streams) {
            stream.flush();
            stream.connection.write(if cleanly { http::chunk(b"") } else { Vec::new() });
            stream.connection.close();
            state.transcript.add(0, Side::Agent, format_args!(r#""eof":true,"via":{id}"#));
        }
    }

    /// The echo of an event that is accepted.
    pub(super) fn echo(&mut self, event: &Value) -> Value {
        let mut echo = event.clone();
        self.stamp(&mut echo);
        let call =
            Self::call_of(event).and_then(|id| self.log.iter().find(|logged| logged["id"] == *id));
        if let Some(thread) =
            call.map(|call| &call["session_thread_id"]).filter(|thread| thread.is_string())
        {
            echo["session_thread_id"] = thread.clone();
        }
        if event["type"] == "user.define_outcome" {
            let earlier =
                self.log.iter().filter(|logged| logged["type"] == "user.define_outcome").count();
            fill(
                &mut echo,
                json!({ "outcome_id": format!("outc_{}", earlier + 1), "max_iterations": 3 }),
            );
        }
        echo
    }

    fn call_of(event: &Value) -> Option<&Value> {
        event.get("tool_use_id").or(event.get("custom_tool_use_id"))
    }

    /// Logs an accepted event, and holds it against what the user did.
    pub(super) fn accept(&mut self, event: &Value, echo: Value, state: &mut State) -> Flow {
        let text = |key: &str| event[key].as_str().unwrap_or_default();
        let is_retry = self.stored.contains(event);
        match text("type") {
            _ if is_retry => {}
            "user.message" | "user.define_outcome" => {
                match state.user.recognise(&event.to_string())?.pop() {
                    Some(label) => self.turn.push(label),
                    None => self.unscripted += 1,
                }
                self.is_polling = false;
                self.status =
                    if self.status == Status::Idle { Status::Running } else { self.status };
            }
            "user.tool_confirmation" => state.user.decided(
                text("tool_use_id"),
                text("result") == "allow",
                text("deny_message"),
            )?,
            "user.custom_tool_result" => state.user.returned(
                text("custom_tool_use_id"),
                &texts(event).collect::<String>(),
                event["is_error"] == true,
            )?,
            _ => {}
        }
        self.emit(echo, &AgentStep::default(), state);
        state.hear(event.clone())
    }

    /// After some of the awaited calls have been answered, the idle is repeated with the rest.
    pub(super) fn repeat_idle(&mut self, answers: &[Value], state: &mut State) {
        let is_custom = |id: &Value| {
            self.log.iter().any(|call| call["id"] == *id && call["type"] == "agent.custom_tool_use")
        };
        let settles = |answer: &Value, id: &Value| {
            Self::call_of(answer) == Some(id) && !(answer["result"] == "allow" && is_custom(id))
        };
        let rest: Vec<_> = self
            .blocked_on
            .iter()
            .filter(|id| !answers.iter().any(|answer| settles(answer, id)))
            .cloned()
            .collect();
        if rest.is_empty() {
            self.blocked_on.clear();
        } else if answers.iter().any(|answer| Self::call_of(answer).is_some()) {
            let idle = json!({ "type": "session.status_idle", "stop_reason": { "type": "requires_action", "event_ids": rest } });
            self.scripted_event(&idle, &AgentStep::default(), state);
        }
    }
}
