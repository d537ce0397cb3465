//! A subagent: a thread whose model follows the script that came with its call.

use std::vec;

use serde_json::{Value, json};

use super::{
    context::Context,
    hooks::HookRun,
    tasks::{self, Brief},
    thread::{End, Phase, Thread},
};
use crate::agent::{Millis, model::Step, situation::Activity};

/// A model never answers at once, and the main thread would otherwise have no time to go on.
pub(super) const LATENCY: Millis = 20;

pub(super) struct Subagent {
    thread: Thread,
    kind: String,
    script: vec::IntoIter<Step>,
    stage: Stage,
}

enum Stage {
    Briefed {
        prompt: String,
        is_background: bool,
        /// What its transcript says of it.
        about: Value,
    },
    Starting(HookRun),
    Working,
    Reporting(HookRun, tasks::End),
    Stopped {
        is_in_a_call: bool,
    },
    Done,
}

impl Subagent {
    pub(super) fn new(
        Brief { speaker, kind, prompt, is_background, call, description, script }: Brief,
    ) -> Self {
        let about = json!({ "agentType": kind, "description": description, "toolUseId": call });
        Self {
            thread: Thread::of(speaker),
            kind,
            script: script.into_iter(),
            stage: Stage::Briefed { prompt, is_background, about },
        }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        match &self.stage {
            Stage::Starting(hooks) | Stage::Reporting(hooks, _) => hooks.next_timer(),
            _ => self.thread.next_timer(),
        }
    }

    /// Returns whether it moved.
    pub(super) fn step(&mut self, is_turn_moving: bool, cx: &mut Context) -> bool {
        let id = self.thread.speaker.task().unwrap_or_default().to_owned();
        let was_stopped =
            cx.tasks.get(&id).is_none_or(|task| task.end.is_some() || task.is_stopping);
        self.stage = match &mut self.stage {
            // It only finds out after the turn has dealt with its own work.
            Stage::Stopped { .. } if is_turn_moving => return false,
            Stage::Stopped { is_in_a_call } => {
                self.thread.speaker.interrupted(*is_in_a_call, &mut cx.out);
                Stage::Done
            }
            stage if was_stopped => {
                if let Stage::Starting(hooks) | Stage::Reporting(hooks, _) = stage {
                    cx.cancel_hooks(hooks);
                }
                let is_in_a_call = self.thread.activity() == Activity::RunningTool;
                if let Some(task) = cx.tasks.get_mut(&id) {
                    task.ends_late = is_in_a_call;
                }
                self.thread.abandon(cx);
                // In the foreground, the parent's turn says that it was stopped.
                if cx.tasks.get(&id).is_some_and(|task| task.is_background) {
                    Stage::Stopped { is_in_a_call }
                } else {
                    Stage::Done
                }
            }
            Stage::Briefed { prompt, is_background, about } => {
                let file = cx.out.transcript.describe_subagent(&id, about.take());
                cx.out.change(file);
                if *is_background {
                    self.thread.speaker.record(
                        json!({ "type": "user", "message": { "role": "user", "content": prompt } }),
                        &mut cx.out,
                    )
                } else {
                    self.thread.speaker.user_text(prompt, Value::Null, &mut cx.out)
                }
                let fields = json!({ "agent_id": id, "agent_type": self.kind });
                Stage::Starting(cx.start_hooks("SubagentStart", &self.kind, fields))
            }
            Stage::Starting(hooks) => match cx.poll_hooks(hooks) {
                Some(_) => Stage::Working,
                None => return false,
            },
            Stage::Working => return self.work(&id, cx),
            Stage::Reporting(hooks, end) => match cx.poll_hooks(hooks) {
                Some(_) => {
                    cx.tasks.finish(&id, end.clone(), &mut cx.out);
                    Stage::Done
                }
                None => return false,
            },
            Stage::Done => return false,
        };
        true
    }

    fn work(&mut self, id: &str, cx: &mut Context) -> bool {
        match self.thread.phase {
            Phase::Ready => {
                self.thread.ask(cx);
                self.thread.feed(&Step::Wait(LATENCY), cx);
            }
            Phase::Asking => {
                let step = self.script.next().unwrap_or_else(|| Step::text("The job is done."));
                self.thread.feed(&step, cx);
            }
            Phase::Over(end) => {
                let report = self.thread.record.answer.clone().unwrap_or_default();
                let end = match end {
                    End::Answered => tasks::End::Completed(report),
                    End::AbortedStreaming | End::AbortedTools => tasks::End::Stopped,
                    _ => tasks::End::Failed(report),
                };
                let fields = json!({
                    "agent_id": id, "agent_type": self.kind, "stop_hook_active": false,
                    "agent_transcript_path": cx.out.transcript.path(Some(id)).to_string_lossy(),
                });
                self.stage =
                    Stage::Reporting(cx.start_hooks("SubagentStop", &self.kind, fields), end);
            }
            _ => {
                let calls = self.thread.record.calls;
                let moved = self.thread.step(cx);
                let record = &self.thread.record;
                if let Some(task) = cx.tasks.get(id).filter(|_| record.calls > calls) {
                    task.report_progress(record.tokens.total(), record.calls, &mut cx.out);
                }
                return moved;
            }
        }
        true
    }
}
