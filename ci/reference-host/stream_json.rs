//! Drives the `claude` CLI.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout, Command, Stdio},
    sync::mpsc::Sender,
    thread,
};

use serde_json::{Value, json};
use turnspec::stream_json::{Frame, TurnPreemptedMessage};

use super::{
    Result, fault,
    ui::{Input, Ui},
};

struct Host<'a> {
    ui: &'a Ui,
    stdin: Option<ChildStdin>,
    /// Every `send`, by the uuid that it was given.
    sends: HashMap<String, Value>,
    /// The uuids of those that have no result yet.
    unanswered: Vec<String>,
    /// Open permission requests, by tool-use id.
    asks: Vec<(Value, Value)>,
    /// The notice of the running turn, and the one before it.
    notice: Option<TurnPreemptedMessage>,
    last_notice: Option<TurnPreemptedMessage>,
}

pub(super) fn run(ui: &Ui) -> Result {
    let mut agent = Command::new(ui.first_op()?["executable"].as_str().ok_or("no executable")?)
        .args([
            "--print",
            "--verbose",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
        ])
        .args([
            "--include-partial-messages",
            "--replay-user-messages",
            "--permission-prompt-tool",
            "stdio",
        ])
        .env("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(if fault("leaves-stderr-unread") { Stdio::piped() } else { Stdio::null() })
        .spawn()?;
    let (stdout, sender) = (agent.stdout.take().ok_or("no stdout")?, ui.sender.clone());
    thread::spawn(move || {
        sender.send(Input::AgentGone(
            read(stdout, &sender)
                .map_or_else(|error| error.to_string(), |()| "the agent exited".to_owned()),
        ))
    });

    let mut host = Host {
        ui,
        stdin: agent.stdin.take(),
        sends: HashMap::new(),
        unanswered: Vec::new(),
        asks: Vec::new(),
        notice: None,
        last_notice: None,
    };
    host.request(
        json!({ "subtype": "initialize", "rapidFollowupPreempt": !fault("does-not-declare") }),
    );
    loop {
        match ui.inputs.recv()? {
            Input::Op(op) => host.op(op),
            Input::Quit => host.quit(),
            Input::Agent(frames) => frames.iter().try_for_each(|frame| host.frame(frame))?,
            Input::AgentGone(_) if host.unanswered.is_empty() || fault("ends-in-silence") => {
                return Ok(agent.wait().map(drop)?);
            }
            Input::AgentGone(why) => return Err(why.into()),
        }
    }
}

fn read(stdout: ChildStdout, sender: &Sender<Input>) -> Result {
    let (mut stdout, mut pending) = (BufReader::with_capacity(1 << 16, stdout), Vec::new());
    while let bytes @ [_, ..] = stdout.fill_buf()? {
        let length =
            bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
        match fault("decodes-each-read") {
            true => pending.extend(String::from_utf8_lossy(&bytes[..length]).bytes()),
            false => pending.extend(&bytes[..length]),
        }
        stdout.consume(length);
        if fault("limits-lines") && pending.len() > 1 << 20 {
            return Err("a line is too long".into());
        }
        if pending.ends_with(b"\n") {
            let line = String::from_utf8(std::mem::take(&mut pending))?;
            let lines = line.split(if fault("splits-at-separators") { '\u{2028}' } else { '\n' });
            let frames = lines.filter_map(|line| line.parse::<Frame>().ok());
            sender
                .send(Input::Agent(frames.map(|frame| frame.fields().clone().into()).collect()))?;
        }
    }
    Ok(())
}

impl Host<'_> {
    /// If the agent has gone, the reader says so.
    fn write(&mut self, frame: Value) {
        let _ = self.stdin.as_mut().map(|stdin| stdin.write_all(format!("{frame}\n").as_bytes()));
    }

    fn request(&mut self, request: Value) {
        let id =
            format!("{}-{}", request["subtype"].as_str().unwrap_or_default(), self.sends.len());
        self.write(json!({ "type": "control_request", "request_id": id, "request": request }));
    }

    fn prompt(&mut self, send: Value, uuid: Option<&str>) {
        let uuid = uuid.map_or_else(
            || format!("00000000-0000-4000-8000-{:012}", self.sends.len()),
            str::to_owned,
        );
        self.write(json!({ "type": "user", "uuid": uuid, "message": { "role": "user", "content": send["text"] }, "origin": { "kind": "human" } }));
        self.unanswered.push(uuid.clone());
        self.sends.insert(uuid, send);
    }

    fn op(&mut self, op: Value) {
        match op["op"].as_str() {
            Some("send") => self.prompt(op, None),
            Some("interrupt") => self.request(json!({ "subtype": "interrupt" })),
            Some("decide") => self.decide(&op),
            _ => self.ui.show(json!({ "ev": "unsupported", "op": op["op"] })),
        }
    }

    fn quit(&mut self) {
        if let Some(notice) = self.last_notice.take().filter(|_| fault("resends-at-shutdown")) {
            notice
                .preempted_message_uuids
                .iter()
                .for_each(|uuid| self.prompt(self.sends[uuid].clone(), None));
        }
        self.stdin = None;
    }

    fn decide(&mut self, decision: &Value) {
        let Some(index) = self.asks.iter().position(|(call, _)| *call == decision["id"]) else {
            return;
        };
        let (call, ask) = self.asks.remove(index);
        let answer = match (
            decision["allow"] == true || fault("always-allows"),
            decision["message"].as_str(),
        ) {
            (true, _) => json!({ "behavior": "allow", "updatedInput": ask["request"]["input"] }),
            (false, None) if fault("denies-without-message") => json!({ "behavior": "deny" }),
            (false, message) => {
                json!({ "behavior": "deny", "message": message.unwrap_or("The user denied this.") })
            }
        };
        let id = if fault("answers-by-call-id") { &call } else { &ask["request_id"] };
        for _ in 0..if fault("answers-twice") { 2 } else { 1 } {
            self.write(json!({ "type": "control_response", "response": { "subtype": "success", "request_id": id, "response": answer } }));
        }
    }

    fn frame(&mut self, frame: &Value) -> Result {
        let is_main = frame["parent_tool_use_id"].is_null();
        let kind = frame["subtype"]
            .as_str()
            .filter(|_| frame["type"] == "system")
            .or(frame["type"].as_str());
        match kind.unwrap_or_default() {
            "stream_event" if is_main && frame["event"]["delta"]["type"] == "text_delta" => self.ui.show(json!({ "ev": "text", "text": frame["event"]["delta"]["text"] })),
            "assistant" if fault("shows-text-twice") => self.ui.show(json!({ "ev": "text", "text": frame["message"]["content"][0]["text"].as_str().unwrap_or_default() })),
            "command_lifecycle" => self.lifecycle(frame["command_uuid"].as_str().unwrap_or_default(), &frame["state"]),
            "turn_preempted" => self.preempted(serde_json::from_value(frame.clone())?)?,
            "result" => self.result(frame),
            "session_state_changed" if frame["state"] == "idle" => self.ui.idle(),
            "control_request" if frame["request"]["subtype"] == "can_use_tool" => {
                self.asks.push((frame["request"]["tool_use_id"].clone(), frame.clone()));
                self.ui.show(json!({ "ev": "ask", "id": frame["request"]["tool_use_id"] }));
            }
            "control_request" if !fault("ignores-unknown-requests") => {
                self.write(json!({ "type": "control_response", "response": { "subtype": "error", "request_id": frame["request_id"], "error": "Unsupported." } }));
            }
            "control_cancel_request" if !fault("keeps-cancelled-prompts") => {
                for (call, _) in self.asks.extract_if(.., |(_, ask)| ask["request_id"] == frame["request_id"]) {
                    self.ui.show(json!({ "ev": "ask_closed", "id": call }));
                }
            }
            "keep_alive" if fault("rejects-keep-alive") => return Err("unknown frame".into()),
            _ => {}
        }
        Ok(())
    }

    fn picked_up(&self, uuid: &str) {
        self.sends
            .get(uuid)
            .into_iter()
            .for_each(|send| self.ui.show(json!({ "ev": "picked_up", "id": send["id"] })));
    }

    fn lifecycle(&mut self, uuid: &str, state: &Value) {
        match (state.as_str(), self.sends.get(uuid).cloned()) {
            (Some("started"), _) => self.picked_up(uuid),
            (Some("cancelled"), Some(send)) if fault("resends-by-uuid") => {
                self.prompt(send, Some(uuid))
            }
            (Some("cancelled"), Some(send)) if fault("resends-by-text") => self.prompt(send, None),
            _ => {}
        }
    }

    fn preempted(&mut self, notice: TurnPreemptedMessage) -> Result {
        if fault("needs-a-member") {
            notice.preempted_message_uuids.first().ok_or("the notice has no member")?;
        }
        if (fault("knows-one-reason") && notice.reason != "rapid_followup")
            || (fault("handles-one-burst") && self.last_notice.is_some())
        {
            return Ok(());
        }
        self.picked_up(&notice.preempted_by_uuid);
        if fault("picks-up-the-queue") {
            self.unanswered.iter().for_each(|uuid| self.picked_up(uuid));
        }
        self.notice = Some(notice);
        Ok(())
    }

    fn result(&mut self, result: &Value) {
        let reason = result["terminal_reason"].as_str().unwrap_or_default();
        let is_aborted = reason == "aborted_streaming"
            || (reason == "aborted_tools" && !fault("knows-one-abort"));
        let outcome = match is_aborted {
            _ if fault("trusts-the-subtype") && result["subtype"] == "success" => "completed",
            true if fault("shows-aborts-as-failures") => "failed",
            true if self.notice.is_some() => "superseded",
            true => "interrupted",
            false if result["is_error"] == true => "failed",
            false => "completed",
        };
        self.last_notice = self.notice.take().or(self.last_notice.take());
        let is_named = |uuid: &mut String| {
            result["user_message_uuids"]
                .as_array()
                .is_some_and(|names| names.contains(&uuid.as_str().into()))
        };
        let of: Vec<_> = self
            .unanswered
            .extract_if(.., is_named)
            .map(|uuid| self.sends[&uuid]["id"].clone())
            .collect();
        if of.is_empty() && fault("credits-the-next-prompt") {
            return self.credit_next_prompt(outcome);
        }
        self.ui.show(json!({ "ev": "turn_end", "outcome": outcome, "of": of }));
        if fault("closes-stdin-at-the-result") {
            self.stdin = None;
        }
    }

    /// The fault of a host that reads to the next result after each send.
    fn credit_next_prompt(&mut self, outcome: &str) {
        while self.unanswered.is_empty()
            && let Ok(input) = self.ui.inputs.recv()
        {
            if let Input::Op(op) = input {
                self.op(op);
            }
        }
        let of: Vec<_> = self.unanswered.iter().map(|uuid| &self.sends[uuid]["id"]).collect();
        self.ui.show(json!({ "ev": "turn_end", "outcome": outcome, "of": of }));
    }
}
