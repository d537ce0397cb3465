//! What the CLI makes of its standard input, garbage included.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Fact, Life, Model, Output, PromptId,
    early_exit::EarlyExit,
    queue::{Kind, Priority, Prompt},
    requests::{Answer, RequestId},
    result,
    slash::Command,
};
use crate::{Outcome, agent::Millis, wire::json as wire};

/// With a prompt among its arguments, it waits this long for the first byte of more on stdin.
const PATIENCE: Millis = 3_000;

pub(super) enum Stdin {
    Frames { partial_line: Vec<u8> },
    Text { read: Vec<u8>, deadline: Option<Millis> },
    Closed,
}

impl Stdin {
    pub(super) fn is_closed(&self) -> bool {
        matches!(self, Self::Closed)
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        if let Self::Text { deadline, .. } = self { *deadline } else { None }
    }
}

impl Model {
    pub(super) fn open_stdin(&mut self) {
        let deadline = self.cx.options.prompt.as_ref().map(|_| self.cx.out.after(PATIENCE));
        self.stdin = if self.cx.options.reads_frames {
            Stdin::Frames { partial_line: Vec::new() }
        } else {
            Stdin::Text { read: Vec::new(), deadline }
        };
        if self.cx.setup.stdin_is_terminal && !self.cx.options.reads_frames {
            self.end_of_input();
        }
    }

    pub(super) fn exit_early(&mut self, early_exit: EarlyExit) {
        let status = match early_exit {
            EarlyExit::Answer(text) => {
                self.cx.out.push(Output::Stdout(text));
                0
            }
            EarlyExit::LoggedOut(text) => {
                self.cx.out.push(Output::Stdout(text));
                1
            }
            EarlyExit::Refused(reason) => {
                self.cx.out.push(Output::Stderr(reason.clone()));
                self.cx.out.push(Output::Refused(reason));
                1
            }
            EarlyExit::UnknownFlag(flag) => {
                let advice =
                    format!("if your CLI has this flag, admit it with `--allow-flag={flag}`");
                self.cx.out.push(Output::Stderr(format!(
                    "error: unknown option '{flag}'\nturnspec: {advice}"
                )));
                self.cx.out.push(Output::UnknownFlag(flag));
                1
            }
            EarlyExit::NoSuchSession(reason) => {
                return self.fail_to_start(&reason, "resume_target_not_found");
            }
        };
        self.die(status, Outcome::Failed);
    }

    fn fail_to_start(&mut self, error: &str, reason: &str) {
        self.cx.out.push(Output::Stderr(error.to_owned()));
        let mut frame = result::failure("error_during_execution", error);
        frame["startup_failure_reason"] = reason.into();
        result::write(frame, &mut self.cx);
        self.die(1, Outcome::Failed);
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            match &mut self.stdin {
                _ if self.life != Life::Serving => return,
                Stdin::Frames { partial_line } => {
                    partial_line.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        let line = std::mem::take(partial_line);
                        self.line(line);
                    }
                }
                Stdin::Text { read, deadline } => {
                    read.extend_from_slice(piece);
                    *deadline = None;
                }
                Stdin::Closed => return,
            }
        }
    }

    pub(super) fn stop_waiting_for_stdin(&mut self) -> bool {
        let is_due = self.stdin.deadline().is_some_and(|deadline| self.cx.out.now >= deadline);
        if is_due {
            let warning = "Warning: no stdin data received in 3s, proceeding without it.";
            self.cx.out.push(Output::Stderr(warning.to_owned()));
            self.end_of_input();
        }
        is_due
    }

    pub(super) fn end_of_input(&mut self) {
        match std::mem::replace(&mut self.stdin, Stdin::Closed) {
            Stdin::Frames { partial_line } if !partial_line.is_empty() => self.line(partial_line),
            Stdin::Frames { .. } => {}
            Stdin::Text { read, .. } => self.plain_prompt(&String::from_utf8_lossy(&read)),
            Stdin::Closed => return,
        }
        self.cx.servers.host_is_there = true;
        if self.life != Life::Ended {
            self.cx.out.push(Output::ReadToEnd);
            self.cx.requests.close(&mut self.cx.out);
        }
    }

    fn plain_prompt(&mut self, piped: &str) {
        let parts = [self.cx.options.prompt.as_deref().unwrap_or_default(), piped];
        let text = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        let ways = "through stdin or as a prompt argument when using --print";
        if text.is_empty() {
            self.exit_early(format!("Error: Input must be provided either {ways}").into());
        } else if text.trim().is_empty() {
            self.exit_early(
                format!(
                    "Error: Input contained only whitespace. Provide a prompt with text {ways}"
                )
                .into(),
            );
        } else {
            self.cx.out.push(Output::PlainPrompt(text.clone()));
            self.prompt(json!({ "message": { "role": "user", "content": text } }));
        }
    }

    fn line(&mut self, line: Vec<u8>) {
        let text = String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned();
        self.cx.out.push(Output::Read(line));
        if text.is_empty() {
            return;
        }
        let frame = wire::parse_value(text.as_bytes()).unwrap_or_default();
        if self.cx.options.awaited_fields.is_some() && frame["request"]["subtype"] != "initialize" {
            let error = "Error: --await-initialize needs the initialize request as the first line of stdin.";
            return self.fail_to_start(error, "initialize_not_first");
        }
        self.cx.servers.host_is_there = true;
        let fault = match frame["type"].as_str() {
            Some("user") if frame["message"]["role"] == "user" => return self.prompt(frame),
            Some("user") => {
                format!("Expected message role 'user', got {}", frame["message"]["role"])
            }
            Some("control_request") if frame["request"].is_object() => {
                return self.request(&frame["request_id"], &frame["request"]);
            }
            Some("control_request") => "Missing request on control_request".to_owned(),
            Some("control_response") => return self.response(frame),
            _ if frame.is_null() => format!(
                "Error parsing streaming input line: {}",
                crate::wire::text::clip(&text, 200)
            ),
            _ => return,
        };
        self.cx.out.push(Output::Stderr(format!("Error: {fault}")));
        self.cx.out.tell(Fact::Fatal);
        self.die(1, Outcome::Failed);
    }

    fn response(&mut self, frame: Value) {
        let (cx, response) = (&mut self.cx, &frame["response"]);
        let id = RequestId(response["request_id"].as_str().unwrap_or_default().to_owned());
        if cx.requests.find(&id).is_none() {
            return;
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if cx.options.replays && response["subtype"].is_string() {
            cx.out.control(frame.clone());
        }
        let answer = if response["subtype"] == "error" {
            Answer::Error(text(&response["error"]))
        } else {
            Answer::Success(response["response"].clone())
        };
        cx.requests.settle(&id, answer, &mut cx.out);
    }

    fn prompt(&mut self, mut frame: Value) {
        let message = frame["message"].take();
        let cx = &mut self.cx;
        let content = &message["content"];
        let blocks =
            content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        let text = blocks.chain(content.as_str()).collect::<Vec<_>>().join("\n");
        let is_readable = content.is_string() || content.is_array() || content.is_null();
        let command = Command::parse(&text).filter(|_| cx.options.has_slash_commands);
        let mut prompt = Prompt {
            id: PromptId(self.queue.received),
            uuid: frame["uuid"].as_str().filter(|uuid| !uuid.is_empty()).map(Into::into),
            priority: match frame["priority"].as_str() {
                Some("now") => Priority::Now,
                Some("later") => Priority::Later,
                _ => Priority::Next,
            },
            origin: frame.get("origin").filter(|origin| origin.is_object()).cloned(),
            kind: match command {
                _ if frame["shouldQuery"] == false => Kind::Context,
                Some(command) => Kind::Local(command),
                None => Kind::Query,
            },
            is_reserved: self.queue.reserves,
            message,
            text,
        };
        self.queue.received += 1;
        cx.out.tell(Fact::Prompted(prompt.id, prompt.text.clone()));

        let is_in = |uuids: &BTreeSet<String>| {
            prompt.uuid.as_ref().is_some_and(|uuid| uuids.contains(uuid))
        };
        let is_repeat = is_in(&self.queue.uuids);
        let was_answered_earlier = is_in(&cx.out.transcript.earlier);
        self.queue.uuids.extend(prompt.uuid.clone());
        if is_repeat {
            if cx.options.replays {
                cx.out.frame(prompt.replay());
            }
            return;
        } else if was_answered_earlier || !is_readable {
            return prompt.report("completed", &mut cx.out);
        }
        cx.out.wake();
        prompt.report("queued", &mut cx.out);
        cx.is_in_burst &= prompt.priority != Priority::Now;
        if let Some(turn) = &mut self.turn {
            turn.meet(&mut prompt, cx);
        }
        self.queue.push(prompt);
        // An idle agent takes it at once, so a prompt in the same write is already a follow-up.
        // One that waits for background work only looks at its queue from time to time.
        if !(self.awaits_background && self.cx.tasks.any_runs()) {
            self.begin_turn();
        }
    }
}
