//! A workflow run. The session may be idle meanwhile, and its end wakes the primary thread.

use serde_json::{Value, json};

use super::{PRIMARY, Phase, Run, ServiceSession, items, text, values::RunResult};
use crate::agent::{model::ToolUse, service::context::Context};

impl ServiceSession {
    pub(crate) fn has_workflows(&self) -> bool {
        self.fields["agent"]["multiagent"]["workflows"]["type"] == "enabled"
    }

    pub(super) fn start_run(&mut self, call: &ToolUse, cx: &mut Context) -> Option<()> {
        (self.has_workflows() && self.run.is_none()).then_some(())?;
        let phase =
            |name: &Value| json!({ "id": cx.id("wrph"), "name": text(name), "description": null });
        let phases: Vec<_> = items(&call.input["phases"]).iter().map(phase).collect();
        self.run = Some(Run {
            id: cx.id("wrun"),
            phases: phases.iter().map(|phase| text(&phase["id"]).to_owned()).collect(),
            current: None,
            each_takes: (call.takes / (phases.len() as u64 + 1)).max(1),
            due: None,
        });
        let name = call.input["name"].as_str().unwrap_or("workflow");
        self.run_event(
            "created",
            json!({ "name": name, "description": null, "phases": phases }),
            cx,
        );
        self.run_event("status_running", json!({}), cx);
        if let Some(run) = &mut self.run {
            run.due = cx.after(run.each_takes);
        }
        Some(())
    }

    fn run_event(&mut self, kind: &str, mut event: Value, cx: &mut Context) -> String {
        event["type"] = format!("workflow_run.{kind}").into();
        event["workflow_run_id"] = self.run.as_ref().map(|run| run.id.clone()).into();
        self.emit(event, cx)
    }

    /// Returns whether it moved.
    pub(super) fn move_run(&mut self, cx: &mut Context) -> bool {
        let Some(run) = self.run.as_mut().filter(|run| run.due <= Some(cx.now)) else {
            return false;
        };
        run.due = cx.after(run.each_takes);
        let Some(phase) = run.phases.pop_front() else {
            self.end_run(RunResult::Completed, cx);
            self.prompts.push("<task-notification>".to_owned());
            if self.threads[PRIMARY].is_resting() {
                self.threads[PRIMARY].phase = Phase::Ready;
            }
            return true;
        };
        self.end_phase(cx);
        let start = self.run_event("phase_started", json!({ "workflow_run_phase_id": phase }), cx);
        if let Some(run) = &mut self.run {
            run.current = Some((phase, start));
        }
        true
    }

    fn end_phase(&mut self, cx: &mut Context) {
        if let Some((phase, start)) = self.run.as_mut().and_then(|run| run.current.take()) {
            self.run_event(
                "phase_ended",
                json!({ "workflow_run_phase_id": phase, "phase_started_id": start }),
                cx,
            );
        }
    }

    pub(super) fn end_run(&mut self, result: RunResult, cx: &mut Context) {
        if self.run.is_some() {
            self.end_phase(cx);
            self.run_event("status_ended", json!({ "result": result }), cx);
            self.run = None;
        }
    }
}
