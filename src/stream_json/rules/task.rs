//! Tasks: shells and subagents, in the foreground or the background.

use super::Event;
use crate::{
    findings::{Culprit::Agent, Ledger, Needs, Rule},
    stream_json::session::Change,
};

pub(super) const RULES: &[&Rule] = &[&STARTED_FIRST, &ENDS_ONCE];

static STARTED_FIRST: Rule = Rule::warning("task/started-first", Agent, Needs::OUT)
    .on(&["system/task_progress"])
    .states("After the log's first `init`, `task_started` or the set of live tasks announces a task before its `task_progress`.")
    .source("`SDKTaskStartedMessage`.")
    .fix("Write `task_started` first.");

static ENDS_ONCE: Rule = Rule::warning("task/ends-once", Agent, Needs::OUT)
    .on(&["system/task_notification"])
    .states("A run of a task has at most one `task_notification`.")
    .except("A new `run_id` or `task_started` begins a new run. A terminal `task_updated` may accompany or replace it, and a shell may never end.")
    .source("`SDKTaskNotificationMessage`, and the Python SDK.")
    .fix("Notify once for each run.");

#[inline]
pub(super) fn frame(event: &Event<'_>, out: &mut Ledger) {
    let Change::Task(task) = event.change else { return };
    if task.unannounced && event.session.agent.first_init.is_some() {
        out.report(
            STARTED_FIRST
                .at(event.at, "progress of a task that was never started")
                .field("/task_id"),
        );
    }
    if let Some(earlier) = task.notified_before {
        out.report(
            ENDS_ONCE
                .at(event.at, "the task's run ends a second time")
                .field("/task_id")
                .related(earlier, "it first ended here"),
        );
    }
}
