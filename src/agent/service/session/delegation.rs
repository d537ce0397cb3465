//! Subagents: each has a thread and a log of its own, and reports to the primary thread.

use serde_json::{Value, json};

use super::{PRIMARY, Phase, ServiceSession, Thread, items, text_blocks, values::StopReason};
use crate::agent::{model::ToolUse, service::context::Context};

impl ServiceSession {
    /// The member of the agent's team with this name, or else the first.
    pub(crate) fn subagent(&self, name: Option<&str>) -> Option<Value> {
        let team = &self.fields["agent"]["multiagent"];
        let members =
            items(&team["agents"]).iter().chain(items(&team["subagents"]["predefined_agents"]));
        let members = members.filter(|member| member["name"].is_string());
        let coordinator = Some(&self.fields["agent"])
            .filter(|_| team["subagents"]["inline_agents"]["type"] == "enabled");
        members.chain(coordinator).min_by_key(|member| member["name"].as_str() != name).cloned()
    }

    pub(super) fn delegate(&mut self, call: &ToolUse, cx: &mut Context) -> Option<()> {
        let mut subagent =
            Thread::new(cx.id("sthr"), self.subagent(call.input["subagent_type"].as_str())?, cx);
        subagent.script = call.reply.clone()?.into();
        subagent.phase = Phase::Ready;
        let thread = self.threads.len();
        self.threads.push(subagent);
        let mut created = self.thread_event(thread, "created");
        created["workflow_run_id"] = Value::Null;
        self.emit_in(thread, created, cx);
        self.pass_message(
            PRIMARY,
            thread,
            call.input["prompt"].as_str().unwrap_or("Look into it."),
            cx,
        );
        Some(())
    }

    pub(super) fn report(&mut self, thread: usize, text: String, cx: &mut Context) {
        self.pass_message(thread, PRIMARY, &text, cx);
        self.threads[thread].phase = Phase::Resting;
        self.rest(thread, &StopReason::EndTurn, cx);
    }

    fn pass_message(&mut self, from: usize, to: usize, text: &str, cx: &mut Context) {
        for (log, kind, side, other) in [(from, "sent", "to", to), (to, "received", "from", from)] {
            let other = &self.threads[other];
            let event = json!({
                "type": format!("agent.thread_message_{kind}"), "content": text_blocks(text),
                format!("{side}_session_thread_id"): other.id, format!("{side}_agent_name"): other.agent["name"],
            });
            self.emit_in(log, event, cx);
        }
    }
}
