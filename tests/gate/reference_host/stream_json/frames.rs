//! What the host makes of each frame.

use serde_json::{Value, json};

use super::{
    super::{Result, fault},
    Host, is_about_a_lost_session,
};

fn blocks(frame: &Value) -> impl Iterator<Item = &Value> {
    frame["message"]["content"].as_array().into_iter().flatten()
}

impl Host<'_> {
    pub(super) fn frame(&mut self, frame: &Value) -> Result {
        self.leaks.note_frame(frame);
        let is_main = frame["parent_tool_use_id"].is_null();
        let kind = frame["subtype"]
            .as_str()
            .filter(|_| frame["type"] == "system")
            .or(frame["type"].as_str());
        match kind.unwrap_or_default() {
            "init" => self.init(frame),
            "stream_event" if fault("stays-muted-after-a-reset") && self.ui.resets.get() > 0 => {}
            "stream_event" if is_main && !self.leaks.hides_text() => self.delta(&frame["event"]),
            "assistant"
                if fault("rejects-unknown-blocks")
                    && blocks(frame).any(|block| block["type"] == "hologram") =>
            {
                return Err("unknown block".into());
            }
            "weather_report" | "tool_use_summary" if fault("rejects-unknown-frames") => {
                return Err("unknown frame".into());
            }
            "assistant" => self.assistant(frame, is_main),
            "user" if frame["isReplay"] != true => self.user(frame)?,
            "command_lifecycle" => {
                self.lifecycle(frame["command_uuid"].as_str().unwrap_or_default(), &frame["state"])?
            }
            "turn_preempted" => self.preempted(serde_json::from_value(frame.clone())?)?,
            "result" if is_about_a_lost_session(frame) && !fault("keeps-a-dead-session") => {
                self.session = None;
                self.ui.show(json!({ "ev": "notice", "text": "The conversation is gone." }));
            }
            "result" => self.result(frame)?,
            "session_state_changed" if frame["state"] == "idle" => self.idle(),
            "control_request" => self.serve(frame)?,
            "control_cancel_request" => self.withdraw(&frame["request_id"]),
            "control_response" if frame["response"]["response"]["still_queued"].is_array() => {
                self.receipt()
            }
            "task_notification" if fault("skips-a-result-per-notification") => {
                self.memo.push(frame.clone())
            }
            "api_retry" if fault("fails-at-a-retry") => self.end_all("failed"),
            "rate_limit_event" if fault("fails-at-any-rate-limit") => self.end_all("failed"),
            "keep_alive" | "tool_progress" if fault("rejects-idle-frames") => {
                return Err("unknown frame".into());
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn show_text(&self, text: &Value) {
        self.ui.show(json!({ "ev": "text", "text": text.as_str().unwrap_or_default() }));
    }

    fn init(&mut self, init: &Value) {
        let keeps_old = fault("learns-the-id-from-results")
            || (fault("keeps-the-first-id") && self.session.is_some());
        if !keeps_old {
            self.session = init["session_id"].as_str().map(Into::into);
        }
        for server in init["mcp_servers"].as_array().into_iter().flatten() {
            if server["status"] == "failed" && !fault("hides-a-failed-server") {
                self.ui.show(json!({ "ev": "notice", "text": format!("The server {} has failed.", server["name"]) }));
            }
        }
        if fault("misses-a-failed-start") {
            self.memo.push(init.clone());
        }
    }

    fn delta(&self, event: &Value) {
        let is_missed =
            fault("shows-only-the-result") || (fault("reads-block-zero") && event["index"] != 0);
        if event["delta"]["type"] == "text_delta" && !is_missed {
            self.show_text(&event["delta"]["text"]);
        }
    }

    /// The deltas have shown all that there is to show.
    fn assistant(&mut self, frame: &Value, is_main: bool) {
        for block in blocks(frame) {
            if fault("shows-text-twice") || (fault("shows-subagent-text") && !is_main) {
                self.show_text(&block["text"]);
            } else if block["type"] == "tool_use"
                && (fault("expects-results-in-order") || fault("takes-the-first-attempt"))
            {
                self.memo.push(block.clone());
            }
        }
    }

    /// There is nothing in these that the user has to see.
    fn user(&mut self, frame: &Value) -> Result {
        if fault("takes-content-for-a-list") {
            frame["message"]["content"].as_array().ok_or("the content is no list")?;
        }
        for result in blocks(frame).filter(|block| block["type"] == "tool_result") {
            let mut parts = result["content"].as_array().into_iter().flatten();
            if fault("takes-results-for-strings") {
                result["content"].as_str().ok_or("the result is no string")?;
            } else if fault("takes-results-for-text") && parts.any(|part| !part["text"].is_string())
            {
                return Err("the block has no text".into());
            } else if fault("expects-results-in-order")
                && self.memo.remove(0)["id"] != result["tool_use_id"]
            {
                return Err("the result is for another call".into());
            } else if fault("fails-at-a-tool-error") && result["is_error"] == true {
                self.end_all("failed");
            }
        }
        Ok(())
    }
}
