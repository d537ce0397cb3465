//! Where the program stands, as far as its pipes and its requests show.

use serde_json::Value;

use super::{Life, Remote, model::Call};
use crate::agent::{
    Millis,
    cli::{PromptId, PromptRoute, Readiness, Status},
    model::{ModelRequest, STRUCTURED_OUTPUT},
    situation::{Activity, Situation},
};

impl Remote {
    /// Whether the call waits for the host, or for a timer.
    fn is_parked(&self, call: &Call) -> bool {
        match &call.subagent {
            Some(subagent) => {
                subagent.thread.is_waiting() || self.has_parked_call(Some(call.number))
            }
            None => {
                (call.has_begun && call.wakes_at.is_some())
                    || self.open_prompts().iter().any(|(id, _)| *id == call.id)
            }
        }
    }

    /// Whether a thread is held up by one of its calls.
    fn has_parked_call(&self, parent: Option<usize>) -> bool {
        self.calls
            .iter()
            .any(|call| call.parent == parent && !call.is_background && self.is_parked(call))
    }

    /// With stdin closed, the CLI writes no result while a subagent works in the background.
    fn holds_its_result(&self) -> bool {
        self.main.has_answered
            && self.host.has_closed_stdin
            && self.calls.iter().any(|call| call.is_background && call.subagent.is_some())
    }
}

impl Status for Remote {
    fn model_request(&self) -> Option<ModelRequest<'_>> {
        let is_asked =
            self.main.silent_until.is_none() && self.life == Life::Serving && !self.is_stopping;
        let pending = self.main.pending.as_ref().filter(|_| is_asked)?;
        let is_told_to =
            pending.prompts.last().is_some_and(|last| last.contains(STRUCTURED_OUTPUT));
        let answer = pending.request.unanswered_text().filter(|_| is_told_to);
        Some(ModelRequest {
            prompts: &pending.prompts,
            cleared: 0,
            was_denied: self.host.has_denied || pending.request.reports_a_denial(),
            restate: answer.zip(self.host.schema.as_ref()),
        })
    }

    fn next_timer(&self) -> Option<Millis> {
        self.timers().map(|(due, _)| due).min().filter(|_| !self.has_ended())
    }

    fn readiness(&self) -> Readiness {
        let has_work = match &self.turn {
            Some(_) => {
                self.is_stopping
                    || !(self.main.is_waiting()
                        || self.has_parked_call(None)
                        || self.holds_its_result())
            }
            None => !self.queue.is_empty() || !self.starting.is_empty(),
        };
        let has_unparked = |is_background| {
            self.calls
                .iter()
                .any(|call| call.is_background == is_background && !self.is_parked(call))
        };
        match self.life {
            Life::Ended => Readiness::AtRest,
            Life::Leaving => Readiness::Busy,
            // It may be waiting for the host's answer to a hook.
            _ if self.requests.len() > self.open_prompts().len() => Readiness::AtRest,
            _ if has_work
                || (has_unparked(true)
                    && self.host.writes_frames
                    && self.main.stalled.is_empty()) =>
            {
                Readiness::Busy
            }
            _ if !self.unacknowledged.is_empty() || (self.is_notified && self.turn.is_none()) => {
                Readiness::Unsure
            }
            _ if has_unparked(false) && self.main.stalled.is_empty() => Readiness::Unsure,
            _ => Readiness::AtRest,
        }
    }

    fn open_requests(&self) -> Vec<&Value> {
        self.requests.iter().filter(|_| !self.has_ended()).collect()
    }

    fn situation(&self) -> Situation {
        let foreground =
            self.calls.iter().find(|call| call.parent.is_none() && !call.is_background);
        let activity = match foreground {
            _ if !self.open_prompts().is_empty() => Activity::AwaitingVerdict,
            _ if self.turn.is_none() => Activity::Idle,
            _ if self.is_stopping => Activity::Stopping,
            _ if self.main.pending.is_some() => Activity::Asking,
            _ if !self.main.stalled.is_empty() => Activity::Writing,
            Some(call) if call.subagent.is_some() => Activity::Delegating,
            Some(_) => Activity::RunningTool,
            None => Activity::Finishing,
        };
        Situation {
            activity,
            is_unprompted: self.turn.as_ref().is_some_and(Vec::is_empty),
            has_queue: !self.queue.is_empty(),
            has_background: self.calls.iter().any(|call| call.is_background),
        }
    }

    fn has_tool(&self, name: &str) -> bool {
        // `init` lists the tool for subagents under its older name.
        self.tools.iter().any(|tool| tool == name || (tool == "Task" && name == "Agent"))
    }

    fn could_not_stage(&self, call: &str) -> bool {
        self.unstaged.iter().any(|id| id == call)
    }

    fn has_ended(&self) -> bool {
        self.life == Life::Ended
    }

    fn reads_input(&self) -> bool {
        !self.host.has_closed_stdin && self.life == Life::Serving
    }

    /// The program has its own patience with stdin.
    fn awaits_plain_text(&self) -> bool {
        false
    }

    fn running(&self) -> Option<Vec<PromptId>> {
        self.turn.clone()
    }

    fn is_leaving(&self) -> bool {
        self.life == Life::Leaving
    }

    fn session_id(&self) -> &str {
        &self.session_id
    }

    fn writes_frames(&self) -> bool {
        self.host.writes_frames
    }

    fn prompt_route(&self) -> PromptRoute {
        self.host.prompt_route
    }

    fn host_declared_preempt(&self) -> bool {
        self.host.declared_preempt
    }

    fn host_has_hooks(&self) -> bool {
        self.host.has_hooks
    }

    fn host_dialog(&self) -> Option<&str> {
        self.host.dialog.as_deref()
    }

    fn host_schema(&self) -> Option<&Value> {
        self.host.schema.as_ref()
    }

    fn host_tools(&self) -> Vec<(String, &Value)> {
        self.host.tools.iter().map(|(name, tool)| (name.clone(), tool)).collect()
    }
}
