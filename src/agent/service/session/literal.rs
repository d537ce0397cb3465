//! Events that a script spells out. It writes what matters, and the routine fields are added here.

use serde_json::{Value, json};

use super::{
    PRIMARY, ServiceSession, Thread, call_of, text, text_blocks, thread::model_usage, tools::Family,
};
use crate::{agent::service::context::Context, wire::json::fill};

impl ServiceSession {
    pub(crate) fn write_literal(&mut self, mut event: Value, cx: &mut Context) {
        let kind = text(&event["type"]).to_owned();
        if kind == "event_start" || kind == "event_delta" {
            return self.preview(PRIMARY, event, cx);
        }
        let defaults = self.defaults(&kind, &event);
        fill(&mut event, defaults);
        if kind.starts_with("agent.") && call_of(&event).is_some_and(|call| self.has_denied(call)) {
            event["is_error"] = true.into();
            event["content"] = text_blocks("Permission was denied.");
        }
        let thread = match event["session_thread_id"].as_str().filter(|id| !id.is_empty()) {
            None => PRIMARY,
            Some(id) => self.thread_named(id).unwrap_or_else(|_| {
                self.threads.push(Thread::new(id.to_owned(), self.fields["agent"].clone(), cx));
                self.threads.len() - 1
            }),
        };
        self.emit_in(thread, event, cx);
    }

    fn defaults(&self, kind: &str, event: &Value) -> Value {
        match kind {
            "agent.tool_result" | "agent.mcp_tool_result" => {
                json!({ "content": text_blocks("ok"), "is_error": false })
            }
            "session.status_idle" => json!({ "stop_details": null }),
            "session.thread_status_idle" => json!({ "agent_name": "helper", "stop_details": null }),
            "session.thread_created" => json!({ "agent_name": "helper", "workflow_run_id": null }),
            "span.model_request_end" => json!({ "is_error": false, "model_usage": model_usage() }),
            "span.outcome_evaluation_end" => {
                json!({ "explanation": "See the rubric.", "usage": model_usage() })
            }
            _ if kind.starts_with("session.thread_") => json!({ "agent_name": "helper" }),
            _ if let Some(family) = Family::of_call(kind) => {
                let tool = self.tools(false).into_iter().find(|tool| tool.family == family);
                let input = |tool: &super::tools::Tool| {
                    tool.sample().filter(|_| event["input"].is_null()).unwrap_or(json!({}))
                };
                let mut call = tool.map_or(json!({}), |tool| tool.call(input(&tool)));
                fill(&mut call, json!({ "name": "search", "input": {} }));
                fill(
                    &mut call,
                    if family == Family::Mcp {
                        json!({ "mcp_server_name": "docs" })
                    } else {
                        json!({})
                    },
                );
                call
            }
            _ => json!({}),
        }
    }
}
