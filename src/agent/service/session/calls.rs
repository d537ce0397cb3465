//! Tool calls: making one that fits the agent, and seeing it through to its result.

use serde_json::{Value, json};

use super::{
    CallState, PRIMARY, Phase, ServiceSession, text_blocks,
    tools::{self, Family, Tool},
    values::{PermissionPolicy, PublicStatus, StopReason},
};
use crate::{
    agent::{
        model::ToolUse,
        service::{
            context::Context,
            interface::{Fact, Lag},
        },
    },
    wire::managed_agents::Permission,
};

impl ServiceSession {
    /// The tools of the primary thread, or of the subagent that it would start.
    pub(crate) fn tools(&self, of_subagent: bool) -> Vec<Tool> {
        tools::tools_of(&if of_subagent {
            self.subagent(None).unwrap_or_default()
        } else {
            self.fields["agent"].clone()
        })
    }

    /// A call that the agent cannot make is left out, and the model is asked again.
    pub(super) fn make_call(&mut self, thread: usize, mut call: ToolUse, cx: &mut Context) {
        let made = match tools::find(&self.threads[thread].agent, &call.name) {
            Some(tool) => self.event_for(&tool, &call, cx).map(|mut event| {
                call.id =
                    if call.id.is_empty() { cx.id("sevt") } else { std::mem::take(&mut call.id) };
                event["id"] = call.id.clone().into();
                self.post_call(thread, event, tool.family, cx);
                self.threads[thread].uses.push(call.clone());
            }),
            None if thread != PRIMARY => None,
            None if call.name == "Workflow" => self.start_run(&call, cx),
            None if call.reply.is_some() => self.delegate(&call, cx),
            None => None,
        };
        if made.is_none() && !call.name.is_empty() {
            self.tell(
                Fact::Unfit(format!(
                    "the agent cannot call `{}`, so that call is left out",
                    call.name
                )),
                cx,
            );
        }
    }

    fn event_for(&self, tool: &Tool, call: &ToolUse, cx: &mut Context) -> Option<Value> {
        let is_given = call.input != json!({});
        if is_given && !tool.takes(&call.input) {
            self.tell(
                Fact::Unfit(format!(
                    "the input for `{}` does not fit its schema, so another is made up",
                    call.name
                )),
                cx,
            );
        }
        let mut event = tool.call(
            Some(call.input.clone())
                .filter(|input| is_given && tool.takes(input))
                .or_else(|| tool.sample())?,
        );
        let is_plain = tool.family == Family::Custom
            && tool.policy != Some(PermissionPolicy::AlwaysAllow)
            && !self.has_async_tools();
        let permission = if call.denied {
            Permission::Deny
        } else if tool.asks(call.asks.is_scripted()) {
            Permission::Ask
        } else if is_plain {
            return Some(event);
        } else {
            Permission::Allow
        };
        event["evaluated_permission"] = json!(permission);
        Some(event)
    }

    /// A subagent's call is cross-posted if the host must answer it.
    fn post_call(&mut self, thread: usize, mut event: Value, family: Family, cx: &mut Context) {
        let is_the_hosts =
            family == Family::Custom || (family == Family::BuiltIn && self.is_self_hosted);
        if thread != PRIMARY
            && (is_the_hosts || event["evaluated_permission"] == json!(Permission::Ask))
        {
            event["session_thread_id"] = self.threads[thread].id.clone().into();
            if cx.lags(Lag::CrossPost) {
                self.end_request(thread, false, cx);
                self.rest(thread, &StopReason::requires_action(event["id"].as_str()), cx);
            }
        }
        self.emit_in(thread, event, cx);
    }

    /// Returns whether anything moved. A thread that has stopped for answers needs them all to go on.
    pub(super) fn run_calls(&mut self, thread: usize, cx: &mut Context) -> bool {
        let mut uses = std::mem::take(&mut self.threads[thread].uses);
        uses.retain(|call| self.call(&call.id).is_some_and(|call| call.state != CallState::Closed));
        let state = |call: &ToolUse| self.call(&call.id).map(|call| call.state);
        let open: Vec<_> = self
            .calls
            .iter()
            .filter(|call| call.thread == thread && call.awaits_host())
            .map(|call| call.id.clone())
            .collect();
        let is_running = self.threads[thread].status == PublicStatus::Running;
        let next = uses
            .iter()
            .position(|call| matches!(state(call), Some(CallState::Allowed | CallState::Denied)));
        let next = next.filter(|_| is_running || open.is_empty());
        self.threads[thread].uses = uses;
        match next {
            Some(next) => self.run_call(thread, next, cx),
            None if !open.is_empty() && is_running && !self.keeps_running(cx) => {
                self.rest(thread, &StopReason::requires_action(open.iter().map(String::as_str)), cx)
            }
            None if !open.is_empty() => return false,
            None if thread == PRIMARY
                && !self.threads[1..].iter().all(|thread| thread.is_resting()) =>
            {
                return false;
            }
            None => self.threads[thread].phase = Phase::Ready,
        }
        true
    }

    fn run_call(&mut self, thread: usize, index: usize, cx: &mut Context) {
        self.wake(thread, cx);
        let call = self.threads[thread].uses[index].clone();
        if self.has_denied(&call.id) {
            self.threads[thread].was_denied = true;
            self.close(&call.id, true, "Permission was denied.".into(), cx);
        } else if call.takes > 0 {
            self.threads[thread].due = cx.after(call.takes);
            self.threads[thread].uses[index].takes = 0;
        } else {
            if call.acts && !call.fails {
                self.edits.push(call.clone());
            }
            self.close(&call.id, call.fails, call.result.unwrap_or_else(|| "ok".into()), cx);
        }
    }

    /// The service writes a call's result itself, unless it has one.
    pub(super) fn close(&mut self, id: &str, is_error: bool, result: Value, cx: &mut Context) {
        let Some(call) = self.call(id).filter(|call| call.state != CallState::Closed) else {
            return;
        };
        let (kind, key) = match call.family {
            Family::Custom => ("user.custom_tool_result", "custom_tool_use_id"),
            Family::BuiltIn => ("agent.tool_result", "tool_use_id"),
            Family::Mcp => ("agent.mcp_tool_result", "mcp_tool_use_id"),
        };
        let content = match result {
            Value::Array(_) => result,
            Value::String(text) => text_blocks(&text),
            other => text_blocks(&other.to_string()),
        };
        let thread = call.thread;
        let mut event = json!({ "type": kind, key: id, "content": content, "is_error": is_error });
        if thread != PRIMARY && call.family == Family::Custom {
            event["session_thread_id"] = self.threads[thread].id.clone().into();
        }
        self.emit_in(thread, event, cx);
    }
}
