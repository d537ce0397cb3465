//! Tool calls: which are open, what each waits for, and how it is answered.

use serde_json::{Value, json};
use turnspec::managed_agents::{ConfirmationResult, OutgoingUserEvent, UserContentBlock};

use super::{
    super::{Result, fault},
    Host,
};

#[derive(PartialEq)]
pub(super) enum Step {
    NeedsVerdict,
    Asking,
    NeedsResult,
    Running,
}

impl Host<'_> {
    pub(super) fn track_calls(&mut self, kind: &str, event: &Value) {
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

    pub(super) fn answer(&mut self, op: &Value) -> Result {
        let call = self.calls.iter().find(|(call, _)| call["id"] == op["id"]).map(|(call, _)| call);
        // The call may have been closed while the user or the tool was busy.
        let Some(call) = call.or(fault("answers-closed-calls").then_some(op)) else {
            return Ok(());
        };
        let id = op["id"].as_str().unwrap_or_default().to_owned();
        let text = op["text"].as_str().unwrap_or_default();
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
                    .then(|| UserContentBlock::text(text));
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

    pub(super) fn dispatch(&mut self) {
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
}
