//! Faults in which something is kept from one turn and misread in a later one. Only exploring finds
//! them. A correct host needs none of this file.

use serde_json::Value;

use super::super::fault;

#[derive(Default)]
pub(super) struct Leaks {
    pressed_stop: bool,
    pressed_stop_when_idle: bool,
    has_failed: bool,
    has_retried: bool,
    turns_with_retries: usize,
    turns_since_notice: Option<usize>,
    has_denied: bool,
    /// In an earlier turn.
    had_denied: bool,
    subagent: Option<Value>,
    pub has_withdrawn_prompt: bool,
    pub has_waited: bool,
    /// Over all frames.
    pub input_tokens: u64,
    streamed: String,
    cut_text: String,
}

impl Leaks {
    pub(super) fn note_op(&mut self, op: &Value, is_idle: bool) {
        self.pressed_stop |= op["op"] == "interrupt" && !is_idle;
        self.pressed_stop_when_idle |= op["op"] == "interrupt" && is_idle;
        self.has_denied |= op["allow"] == false;
    }

    pub(super) fn note_frame(&mut self, frame: &Value) {
        let block = &frame["message"]["content"][0];
        self.input_tokens += frame["message"]["usage"]["input_tokens"].as_u64().unwrap_or(0);
        self.has_retried |= frame["subtype"] == "api_retry";
        self.has_withdrawn_prompt |= frame["type"] == "control_cancel_request";
        self.streamed += frame["event"]["delta"]["text"].as_str().unwrap_or_default();
        if frame["subtype"] == "turn_preempted" {
            self.turns_since_notice = Some(0);
        } else if block["name"] == "Agent" {
            self.subagent = Some(block["id"].clone());
        }
        self.subagent.take_if(|id| block["tool_use_id"] == *id && block["is_error"] != true);
    }

    pub(super) fn hides_text(&self) -> bool {
        fault("stays-inside-a-subagent") && self.subagent.is_some()
    }

    pub(super) fn denies_unasked(&self) -> bool {
        fault("remembers-a-denial") && self.had_denied
    }

    /// What an earlier turn had streamed when it was stopped.
    pub(super) fn stale_text(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.cut_text)).filter(|_| fault("keeps-cut-text"))
    }

    /// Takes the outcome that is right, and returns the one that is shown.
    pub(super) fn end_turn(&mut self, outcome: &'static str) -> &'static str {
        self.turns_with_retries += usize::from(std::mem::take(&mut self.has_retried));
        let shown = match outcome {
            "failed" if fault("misses-a-late-error") && self.has_waited => "completed",
            "failed" if fault("keeps-a-late-stop") && self.pressed_stop => "interrupted",
            "completed" if fault("keeps-an-idle-stop") && self.pressed_stop_when_idle => {
                "interrupted"
            }
            "superseded" if fault("keeps-a-failure") && self.has_failed => "failed",
            "completed" if fault("adds-up-retries") && self.turns_with_retries >= 3 => "failed",
            "interrupted" if fault("reads-an-old-notice") && self.turns_since_notice == Some(3) => {
                "superseded"
            }
            _ => outcome,
        };
        let was_stopped = outcome == "interrupted";
        let streamed = std::mem::take(&mut self.streamed);
        self.cut_text = if was_stopped { streamed } else { String::new() };
        self.pressed_stop &= !was_stopped;
        self.has_failed |= outcome == "failed";
        self.had_denied = self.has_denied;
        self.turns_since_notice = self.turns_since_notice.map(|turns| turns + 1);
        shown
    }
}
