//! Where the model of the CLI stands, in the terms that a script asks about.

use serde_json::Value;

use super::{
    Life, Model, PromptId, PromptRoute, Status, permissions::Mode, stdin::Stdin,
    subagent::Subagent, turn::CliTurn,
};
use crate::agent::{
    Millis,
    model::ModelRequest,
    situation::{Activity, Situation},
};

impl Status for Model {
    fn model_request(&self) -> Option<ModelRequest<'_>> {
        self.turn.as_ref()?.model_request(&self.cx)
    }

    fn next_timer(&self) -> Option<Millis> {
        let timers = [self.turn.as_ref().and_then(CliTurn::next_timer), self.stdin.deadline()];
        let parts =
            [self.cx.tasks.next_timer(), self.cx.servers.next_timer(), self.cx.next_timer()];
        let subagents = self.subagents.iter().map(Subagent::next_timer);
        timers
            .into_iter()
            .chain(parts)
            .chain(subagents)
            .flatten()
            .min()
            .filter(|_| !self.has_ended())
    }

    fn open_requests(&self) -> Vec<&Value> {
        self.cx
            .requests
            .open()
            .chain(self.cx.requests.open_at_prompt_tool())
            .filter(|_| !self.has_ended())
            .collect()
    }

    fn situation(&self) -> Situation {
        let activity = match self.turn.as_ref().map(|turn| turn.thread.activity()) {
            _ if !self.open_prompts().is_empty() => Activity::AwaitingVerdict,
            activity => activity.unwrap_or_default(),
        };
        Situation {
            activity,
            is_unprompted: self.running().is_some_and(|prompts| prompts.is_empty()),
            has_queue: self.queue.prompts().next().is_some(),
            has_background: self.cx.tasks.running().any(|task| task.is_background),
        }
    }

    fn has_tool(&self, name: &str) -> bool {
        self.cx.permissions.has_tool(name)
    }

    fn has_ended(&self) -> bool {
        self.life == Life::Ended
    }

    fn reads_input(&self) -> bool {
        !self.stdin.is_closed() && self.life == Life::Serving
    }

    fn awaits_plain_text(&self) -> bool {
        matches!(self.stdin, Stdin::Text { .. }) && !self.has_ended()
    }

    fn running(&self) -> Option<Vec<PromptId>> {
        self.turn.as_ref().map(CliTurn::prompts)
    }

    fn is_leaving(&self) -> bool {
        matches!(self.life, Life::Leaving(_))
    }

    fn session_id(&self) -> &str {
        &self.cx.out.session_id
    }

    fn writes_partials(&self) -> bool {
        self.cx.options.partials
    }

    fn writes_frames(&self) -> bool {
        self.cx.out.writes_frames()
    }

    fn prompt_route(&self) -> PromptRoute {
        match self.cx.permissions.prompt_tool.as_deref() {
            _ if self.cx.permissions.mode == Mode::DontAsk => PromptRoute::Suppressed,
            None => PromptRoute::Nowhere,
            Some("stdio") => PromptRoute::Stdio,
            Some(tool) if self.cx.servers.is_out_of_reach(tool) => PromptRoute::OutOfSight,
            Some(_) => PromptRoute::Tool,
        }
    }

    fn awaits_server(&self) -> bool {
        self.cx.servers.awaited().any(|id| !self.cx.requests.is_for_prompt_tool(&id))
    }

    fn host_declared_preempt(&self) -> bool {
        self.cx.options.declared_preempt
    }

    fn host_has_hooks(&self) -> bool {
        self.cx.hooks.has_callbacks()
    }

    fn host_dialog(&self) -> Option<&str> {
        self.cx.options.dialog.as_deref()
    }

    fn host_schema(&self) -> Option<&Value> {
        self.cx.options.schema.as_ref()
    }

    fn host_tools(&self) -> Vec<(String, &Value)> {
        self.cx.servers.tools_in_host().collect()
    }
}
