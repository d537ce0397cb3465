//! What the host makes of each event, and how a turn ends.

use serde_json::{Value, json};

use super::{
    super::{Result, fault},
    Host,
    calls::Step,
};

impl Host<'_> {
    pub(super) fn event(&mut self, event: &Value) -> Result {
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

    pub(super) fn end(&mut self, outcome: &str) {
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
