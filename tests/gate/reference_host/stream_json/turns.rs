//! Which messages a turn has taken, and how it ended.

use serde_json::{Value, json};
use turnspec::stream_json::TurnPreemptedMessage;

use super::{
    super::{Result, fault},
    Host,
};

impl Host<'_> {
    fn picked_up(&self, uuid: &str) {
        if let Some(send) = self.sends.get(uuid) {
            self.ui.show(json!({ "ev": "picked_up", "id": send["id"] }));
        }
    }

    pub(super) fn lifecycle(&mut self, uuid: &str, state: &Value) -> Result {
        match (state.as_str(), self.sends.get(uuid).cloned()) {
            (Some("started"), _) => self.picked_up(uuid),
            (Some("cancelled"), Some(send)) if fault("resends-by-uuid") => {
                self.prompt(send, Some(uuid))?
            }
            (Some("cancelled"), Some(send)) if fault("resends-by-text") => {
                self.prompt(send, None)?
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn preempted(&mut self, notice: TurnPreemptedMessage) -> Result {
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
            for uuid in &self.unanswered {
                self.picked_up(uuid);
            }
        }
        self.notice = Some(notice);
        Ok(())
    }

    /// The answer to an interrupt ends nothing.
    pub(super) fn receipt(&mut self) {
        if fault("ends-at-the-receipt") {
            self.end_all("interrupted");
        }
    }

    fn outcome(&self, result: &Value) -> &'static str {
        let reason = result["terminal_reason"].as_str().unwrap_or_default();
        let is_aborted = reason == "aborted_streaming"
            || (reason == "aborted_tools" && !fault("knows-one-abort"));
        match is_aborted {
            _ if fault("trusts-the-subtype") && result["subtype"] == "success" => "completed",
            _ if fault("takes-any-result-for-success") => "completed",
            _ if fault("keeps-the-notice")
                && self.last_notice.is_some()
                && result["is_error"] == true =>
            {
                "superseded"
            }
            true if fault("shows-aborts-as-failures") => "failed",
            true if self.notice.is_some() => "superseded",
            true => "interrupted",
            false if result["is_error"] == true => "failed",
            false => "completed",
        }
    }

    pub(super) fn result(&mut self, result: &Value) -> Result {
        if fault("skips-a-result-per-notification") && self.memo.pop().is_some() {
            return Ok(());
        } else if fault("keeps-the-last-result") {
            self.memo = vec![result.clone()];
            return Ok(());
        } else if fault("learns-the-id-from-results") {
            self.session = result["session_id"].as_str().map(Into::into);
        } else if fault("shows-an-empty-result-raw") && result["result"] == "" {
            self.show_text(&result.to_string().into());
        } else if fault("shows-only-the-result") {
            self.show_text(&result["result"]);
        }
        let attempt = self
            .memo
            .first()
            .filter(|_| fault("takes-the-first-attempt"))
            .map(|call| &call["input"]);
        if let Some(structured) = attempt.or(result.get("structured_output")) {
            self.show_text(&structured["answer"]);
        }

        if let Some(text) = self.leaks.stale_text() {
            self.show_text(&text.into());
        }
        let outcome = self.leaks.end_turn(self.outcome(result));
        self.last_notice = self.notice.take().or(self.last_notice.take());
        let mut names = result["user_message_uuids"].as_array().cloned().unwrap_or_default();
        names.truncate(if fault("takes-one-message-for-each-result") { 1 } else { usize::MAX });
        let takes_any = fault("credits-the-next-prompt") || fault("ends-at-the-receipt");
        let bill = self.bill(result);
        self.end(outcome, bill, |uuid| takes_any || names.contains(&uuid.into()));
        if fault("closes-stdin-at-the-result") {
            self.close_input();
        }
        match outcome {
            "failed" if fault("quits-after-a-failure") => Err("the turn failed".into()),
            _ => Ok(()),
        }
    }

    pub(super) fn idle(&mut self) {
        if let Some(result) = self.memo.pop_if(|_| fault("keeps-the-last-result")) {
            self.show_text(&result["structured_output"]["answer"]);
            self.end_all("completed");
        }
        self.ui.idle();
    }

    /// A result's tokens are those of its turn, and its cost is a running total.
    fn bill(&mut self, result: &Value) -> Value {
        let total = result["total_cost_usd"].as_f64().unwrap_or(self.cost);
        let before = std::mem::replace(&mut self.cost, total);
        let cost =
            if total < before || fault("shows-the-running-total") { total } else { total - before };
        let mut bill = json!({ "usage": result["usage"], "cost_usd": cost });
        if fault("adds-up-each-frame") {
            bill["usage"]["input_tokens"] = std::mem::take(&mut self.leaks.input_tokens).into();
        }
        bill
    }

    fn end(&mut self, outcome: &str, mut event: Value, is_meant: impl Fn(&str) -> bool) {
        let ended = self.unanswered.extract_if(.., |uuid| is_meant(uuid));
        event["of"] = ended.map(|uuid| self.sends[&uuid]["id"].clone()).collect();
        event["ev"] = "turn_end".into();
        event["outcome"] = outcome.into();
        self.ui.show(event);
    }

    pub(super) fn end_all(&mut self, outcome: &str) {
        self.end(outcome, json!({}), |_| true);
    }
}
