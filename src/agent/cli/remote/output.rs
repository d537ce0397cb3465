//! Passes on what the program writes, and notes what it says.

use serde_json::{Value, json};

use super::{Life, Queued, Remote, parse};
use crate::{
    agent::cli::{Fact, Output, PromptId},
    wire::json,
};

impl Remote {
    pub(super) fn write(&mut self, line: Vec<u8>) {
        self.take_plain_text();
        if !self.host.writes_frames {
            return self.host.printed.extend(line);
        }
        let frame = parse(&line);
        self.out.push(Output::Line(line));
        self.note(frame);
    }

    fn note(&mut self, frame: Value) {
        let kind = frame["subtype"]
            .as_str()
            .filter(|_| frame["type"] == "system")
            .or(frame["type"].as_str());
        match kind.unwrap_or_default() {
            "init" => self.begin_turn(&frame),
            "result" => self.end_turn(),
            "command_lifecycle" => {
                let uuid = &frame["command_uuid"];
                self.unacknowledged.retain(|id| id != uuid);
                let left = self.queue.extract_if(.., |queued| {
                    queued.uuid.as_deref() == uuid.as_str() && frame["state"] != "queued"
                });
                let started: Vec<_> =
                    left.filter(|_| frame["state"] == "started").map(|queued| queued.id).collect();
                self.turn.as_mut().unwrap_or(&mut self.starting).extend(started);
            }
            "control_request" if !self.host.has_closed_stdin => {
                self.requests.push(frame);
            }
            "control_cancel_request" => {
                self.requests.retain(|open| open["request_id"] != frame["request_id"])
            }
            "control_response" => {
                self.unacknowledged.retain(|id| *id != frame["response"]["request_id"])
            }
            "task_notification" => {
                let ended = self
                    .calls
                    .extract_if(.., |call| call.is_background && frame["tool_use_id"] == call.id);
                self.is_notified |= ended.count() > 0 && frame["status"] != "stopped";
            }
            "user" => {
                for block in frame["message"]["content"].as_array().into_iter().flatten() {
                    let runs_on = |is_background| is_background && block["is_error"] != true;
                    self.calls.retain(|call| {
                        block["tool_use_id"] != call.id || runs_on(call.is_background)
                    });
                }
            }
            _ => {}
        }
    }

    pub(super) fn begin_turn(&mut self, init: &Value) {
        if let Some(id) = init["session_id"].as_str() {
            id.clone_into(&mut self.session_id);
        }
        self.tools = json::strings(&init["tools"]).into_iter().map(str::to_owned).collect();
        let mut prompts = std::mem::take(&mut self.starting);
        // Without lifecycle frames, a turn is taken for that of all that waits.
        if prompts.is_empty() {
            prompts = self.take_unannounced(|_| true);
        }
        self.turn = Some(prompts);
        self.pass_on_delayed();
    }

    /// Takes from the queue the chosen prompts of which no lifecycle frame has told, such as those that
    /// have no uuid.
    pub(super) fn take_unannounced(&mut self, is_chosen: impl Fn(&str) -> bool) -> Vec<PromptId> {
        let is_taken = |queued: &mut Queued| {
            queued.uuid.as_ref().is_none_or(|uuid| self.unacknowledged.contains(&json!(uuid)))
                && is_chosen(&queued.text)
        };
        let taken: Vec<_> = self.queue.extract_if(.., is_taken).collect();
        self.unacknowledged
            .retain(|id| taken.iter().all(|queued| queued.uuid.as_deref() != id.as_str()));
        taken.into_iter().map(|queued| queued.id).collect()
    }

    fn end_turn(&mut self) {
        self.turn = None;
        self.calls.retain(|call| call.is_background || call.parent.is_some());
        self.is_stopping = false;
        self.main.last_word = None;
        self.main.hang_up_all();
        self.out.push(Output::Fact(Fact::RemoteTurnEnded));
        self.pass_on_delayed();
    }

    pub(super) fn exit(&mut self, status: u8) {
        self.take_plain_text();
        if !self.host.printed.is_empty() {
            self.print(status);
        }
        self.life = Life::Ended;
        self.out.push(Output::Exit(status));
    }

    /// `text` and `json` output has no frames to judge, so the turn that it implies is put on record.
    fn print(&mut self, status: u8) {
        let printed = String::from_utf8_lossy(&self.host.printed).into_owned();
        let frames = match parse(printed.as_bytes()) {
            Value::Array(frames) if frames.last().is_some_and(|last| last["type"] == "result") => {
                frames
            }
            parsed => {
                let implied = || json!({ "type": "result", "subtype": "success", "is_error": status != 0, "result": printed.trim_end() });
                let result = if parsed["type"] == "result" { parsed } else { implied() };
                let session = result["session_id"].as_str().unwrap_or("unknown");
                let init = json!({ "type": "system", "subtype": "init", "session_id": session });
                let message = json!({ "id": "implied", "content": [{ "type": "text", "text": result["result"] }] });
                let answer =
                    json!({ "type": "assistant", "message": message, "session_id": session });
                let has_answer = result["is_error"] == false && result["result"].is_string();
                [Some(init), has_answer.then_some(answer), Some(result)]
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };
        self.out.extend(frames.into_iter().map(Output::Unwritten));
        self.end_turn();
        self.out.push(Output::Stdout(printed.strip_suffix('\n').unwrap_or(&printed).to_owned()));
    }
}
