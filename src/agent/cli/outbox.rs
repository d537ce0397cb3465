//! Where all output goes, and gets its routine fields.

use std::{
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::{Fact, FileChange, Output, Setup, transcript::Transcript};
use crate::{
    agent::{Millis, ids::Ids},
    wire::json::{fill, without_nulls},
};

/// What stdout carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Frames,
    /// At exit, the text of the last result.
    Text,
    /// At exit, the last result.
    Result,
    /// At exit, all the frames.
    Array,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Idle,
    Running,
    RequiresAction,
}

pub(super) struct Outbox {
    pub now: Millis,
    pub ids: Ids,
    pub session_id: String,
    pub transcript: Transcript,
    pub format: Format,
    /// How many results have been written.
    pub results: usize,
    pub state: State,
    /// The extra fields of state frames, if they are wanted.
    state_fields: Option<Value>,
    outputs: Vec<Output>,
    /// A turn's prompts are replayed only when the model first answers, or the turn ends.
    owed_replays: Vec<Value>,
    last_result: Value,
    array: Vec<Value>,
}

impl Outbox {
    pub(super) fn new(setup: &Setup, now: Millis) -> Self {
        let mut ids = Ids::new(setup.seed);
        let for_all = setup.is_on("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS").then(|| json!({}));
        let for_the_sdk = setup.is_on("CLAUDE_CODE_SDK_READS_SESSION_STATE");
        Self {
            now,
            session_id: ids.uuid(),
            ids,
            transcript: Transcript::default(),
            format: Format::Text,
            results: 0,
            state: State::Idle,
            state_fields: for_all.or(for_the_sdk.then(|| json!({ "sdk_host_only": true }))),
            outputs: Vec::new(),
            owed_replays: Vec::new(),
            last_result: Value::Null,
            array: Vec::new(),
        }
    }

    pub(super) fn take(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    pub(super) fn push(&mut self, output: Output) {
        self.outputs.push(output);
    }

    pub(super) fn tell(&mut self, fact: Fact) {
        self.push(Output::Fact(fact));
    }

    pub(super) fn writes_frames(&self) -> bool {
        self.format == Format::Frames
    }

    pub(super) fn after(&self, delay: Millis) -> Millis {
        self.now.saturating_add(delay)
    }

    fn timestamp(&self) -> String {
        // The format ends with the year 9999.
        let now = Duration::from_millis(self.now.min(253_402_300_799_000));
        humantime::format_rfc3339_millis(UNIX_EPOCH + now).to_string()
    }

    /// Writes a frame as it is.
    pub(super) fn control(&mut self, frame: Value) {
        if self.format == Format::Array {
            self.array.push(frame.clone());
        }
        self.push(if self.writes_frames() {
            Output::Frame(frame)
        } else {
            Output::Unwritten(frame)
        });
    }

    /// Writes a frame of the session.
    pub(super) fn frame(&mut self, mut frame: Value) {
        let is_message = frame["type"] == "assistant" || frame["type"] == "user";
        let is_result = frame["type"] == "result";
        let is_output = is_message || is_result || frame["type"] == "stream_event";
        if is_output && frame["parent_tool_use_id"].is_null() {
            self.write_owed_replays();
        }
        fill(&mut frame, json!({ "session_id": self.session_id, "uuid": self.ids.uuid() }));
        if is_message {
            fill(&mut frame, json!({ "parent_tool_use_id": null, "timestamp": self.timestamp() }));
            if frame["isReplay"] != true {
                self.record(&frame);
            }
        } else if is_result {
            self.write_mirror();
            self.last_result = frame.clone();
            self.results += 1;
        }
        self.control(frame);
    }

    /// Adds a message to the transcript.
    pub(super) fn record(&mut self, frame: &Value) {
        let mut frame = frame.clone();
        if !frame["uuid"].is_string() {
            frame["uuid"] = self.ids.uuid().into();
        }
        fill(&mut frame, json!({ "timestamp": self.timestamp() }));
        let change = self.transcript.add(&frame);
        self.change(change);
    }

    pub(super) fn change(&mut self, file: Option<FileChange>) {
        self.outputs.extend(file.map(Output::File));
    }

    /// A file's content, if it is about to be replaced or removed.
    pub(super) fn pending_content(&self, path: &Path) -> Option<Option<String>> {
        self.outputs.iter().rev().find_map(|output| match output {
            Output::File(FileChange::Replace(changed, content)) if changed == path => {
                Some(Some(content.clone()))
            }
            Output::File(FileChange::Remove(changed)) if changed == path => Some(None),
            _ => None,
        })
    }

    pub(super) fn write_mirror(&mut self) {
        for (path, entries) in
            self.transcript.mirror.as_mut().map(std::mem::take).unwrap_or_default()
        {
            self.control(json!({ "type": "transcript_mirror", "filePath": path.to_string_lossy(), "entries": entries }));
        }
    }

    pub(super) fn system(&mut self, subtype: &str, fields: Value) {
        let mut frame = json!({ "type": "system", "subtype": subtype });
        fill(&mut frame, fields);
        self.frame(frame);
    }

    /// A message without a uuid has no lifecycle.
    pub(super) fn lifecycle(&mut self, uuid: Option<&str>, state: &str) {
        if let Some(uuid) = uuid {
            self.frame(
                json!({ "type": "command_lifecycle", "command_uuid": uuid, "state": state }),
            );
        }
    }

    pub(super) fn owe_replay(&mut self, replay: Value) {
        self.owed_replays.push(replay);
    }

    pub(super) fn write_owed_replays(&mut self) {
        for replay in std::mem::take(&mut self.owed_replays) {
            self.frame(replay);
        }
    }

    pub(super) fn enter(&mut self, state: State) {
        let is_new = std::mem::replace(&mut self.state, state) != state;
        if let Some(mut fields) = self.state_fields.clone().filter(|_| is_new) {
            fields["state"] = json!(state);
            self.system("session_state_changed", fields);
        }
    }

    /// Leaves `idle`, but not `requires_action`.
    pub(super) fn wake(&mut self) {
        if self.state == State::Idle {
            self.enter(State::Running);
        }
    }

    pub(super) fn reply(&mut self, id: &Value, answer: Result<Value, String>) {
        let response = match answer {
            Ok(payload) => json!({ "subtype": "success", "request_id": id, "response": payload }),
            Err(error) => json!({ "subtype": "error", "request_id": id, "error": error }),
        };
        self.control(json!({ "type": "control_response", "response": without_nulls(response) }));
    }

    pub(super) fn last_result_failed(&self) -> bool {
        self.last_result["is_error"] == true
    }

    pub(super) fn print_answer(&mut self) {
        let result = &self.last_result;
        let answer = match self.format {
            _ if result.is_null() => return,
            Format::Frames => return,
            Format::Result => encode(result),
            Format::Array => encode(&std::mem::take(&mut self.array).into()),
            Format::Text => match result["result"].as_str() {
                Some(text) => text.strip_suffix('\n').unwrap_or(text).to_owned(),
                None => format!("Error: {}", result["errors"][0].as_str().unwrap_or_default()),
            },
        };
        self.push(Output::Stdout(answer));
    }
}

/// A frame as the CLI writes it, with the separators escaped that some readers take for line ends.
pub(super) fn encode(frame: &Value) -> String {
    frame.to_string().replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029")
}
