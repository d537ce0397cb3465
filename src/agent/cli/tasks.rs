//! Work that takes time: a slow tool, or a subagent. In the foreground its call waits for it. In the
//! background it outlives the turn, and its end is news for the model.

use serde_json::{Value, json};

use super::{outbox::Outbox, speaker::Speaker};
use crate::{
    agent::{
        Millis,
        model::{Step, ToolUse},
    },
    wire::json::fill,
};

/// A shell command in the foreground is announced as a task only when it has run this long.
const SLOW: Millis = 3_000;
const HEARTBEAT: Millis = 30_000;

#[derive(Default)]
pub(super) struct Tasks {
    all: Vec<Task>,
    briefs: Vec<Brief>,
    news: Vec<News>,
    /// News that starts no turn, and is told with the next one.
    pub quiet_news: Vec<News>,
}

pub(super) struct Task {
    pub id: String,
    run: String,
    pub call: String,
    description: String,
    work: Work,
    started: Millis,
    turn: usize,
    pub is_announced: bool,
    pub is_background: bool,
    /// Its call has been stopped.
    pub is_stopping: bool,
    /// A subagent has had to stop a call of its own first, and so ends after its parent's call.
    pub ends_late: bool,
    pub end: Option<End>,
}

enum Work {
    Tool { name: String, until: Millis, fails: bool, heartbeats: u64 },
    Subagent { kind: String, prompt: String },
}

#[derive(Clone)]
pub(super) enum End {
    Completed(String),
    Failed(String),
    Stopped,
}

/// What a subagent starts with.
pub(super) struct Brief {
    pub speaker: Speaker,
    pub kind: String,
    /// Shown to the host if the subagent runs in the foreground.
    pub prompt: String,
    pub is_background: bool,
    pub call: String,
    pub description: String,
    pub script: Vec<Step>,
}

/// Background work has ended.
pub(super) struct News {
    pub run: String,
    pub summary: String,
    /// The number of the turn that started the task.
    pub turn: usize,
}

impl News {
    pub(super) fn prompt(&self) -> String {
        format!("<task-notification>{}</task-notification>", self.summary)
    }

    pub(super) fn replay(&self) -> Value {
        let message = json!({ "role": "user", "content": self.prompt() });
        json!({ "type": "user", "message": message, "isReplay": true, "origin": self.origin() })
    }

    pub(super) fn origin(&self) -> Value {
        json!({ "kind": "task-notification", "producer": "session-task", "runId": self.run })
    }
}

pub(super) fn is_subagent(tool: &ToolUse) -> bool {
    tool.reply.is_some() || tool.name == "Agent" || tool.name == "Task"
}

impl Task {
    pub(super) fn is_subagent(&self) -> bool {
        !matches!(self.work, Work::Tool { .. })
    }

    fn kind(&self) -> &'static str {
        if self.is_subagent() { "local_agent" } else { "local_bash" }
    }

    fn is_shell(&self) -> bool {
        matches!(&self.work, Work::Tool { name, .. } if name == "Bash")
    }

    pub(super) fn can_move(&self) -> bool {
        self.end.is_none() && !self.is_background && (self.is_shell() || self.is_subagent())
    }

    pub(super) fn output_file(&self) -> String {
        format!("/tmp/claude/tasks/{}.output", self.id)
    }

    pub(super) fn report_progress(&self, tokens: u64, calls: usize, out: &mut Outbox) {
        let usage = json!({ "total_tokens": tokens, "tool_uses": calls, "duration_ms": out.now - self.started });
        self.report(
            "task_progress",
            json!({ "tool_use_id": self.call, "description": self.description, "usage": usage }),
            out,
        );
    }

    fn report(&self, subtype: &str, fields: Value, out: &mut Outbox) {
        let mut frame = json!({ "task_id": self.id, "run_id": self.run });
        fill(&mut frame, fields);
        out.system(subtype, frame);
    }

    fn announce(&mut self, out: &mut Outbox) {
        let mut fields = json!({
            "tool_use_id": self.call, "description": self.description, "task_type": self.kind(),
            "is_backgrounded": self.is_background,
        });
        if let Work::Subagent { kind, prompt } = &self.work {
            fill(&mut fields, json!({ "subagent_type": kind, "prompt": prompt }));
        }
        if !std::mem::replace(&mut self.is_announced, true) {
            self.report("task_started", fields, out);
        }
    }

    /// When a shell in the foreground next shows that it is still running.
    fn next_sign(&self) -> Option<Millis> {
        let Work::Tool { heartbeats, .. } = self.work else { return None };
        let age = if self.is_announced { (heartbeats + 1) * HEARTBEAT } else { SLOW };
        (self.is_shell() && !self.is_background).then(|| self.started.saturating_add(age))
    }

    fn next_timer(&self) -> Option<Millis> {
        let (Work::Tool { until, .. }, None) = (&self.work, &self.end) else { return None };
        Some(self.next_sign().map_or(*until, |sign| sign.min(*until)))
    }
}

impl Tasks {
    /// Returns the task's id.
    pub(super) fn start(
        &mut self,
        tool: &ToolUse,
        forwards_text: bool,
        out: &mut Outbox,
    ) -> String {
        let text =
            |key: &str, default: &str| tool.input[key].as_str().unwrap_or(default).to_owned();
        let description = text("description", &text("command", &tool.name));
        let id = out.ids.tagged(if is_subagent(tool) { "a" } else { "b" }, 8).to_lowercase();
        let work = if is_subagent(tool) {
            let kind = text("subagent_type", "general-purpose");
            let prompt = text("prompt", &description);
            let marks = json!({
                "parent_tool_use_id": tool.id, "agent_id": id, "subagent_type": kind, "task_description": description,
            });
            self.briefs.push(Brief {
                speaker: Speaker::Subagent {
                    task: id.clone(),
                    marks,
                    is_heard: tool.background || forwards_text,
                },
                kind: kind.clone(),
                prompt: prompt.clone(),
                is_background: tool.background,
                call: tool.id.clone(),
                description: description.clone(),
                script: tool.reply.clone().unwrap_or_default(),
            });
            Work::Subagent { kind, prompt }
        } else {
            Work::Tool {
                name: tool.name.clone(),
                until: out.after(tool.takes),
                fails: tool.fails,
                heartbeats: 0,
            }
        };
        self.all.push(Task {
            id: id.clone(),
            run: out.ids.tagged("", 16).to_lowercase(),
            call: tool.id.clone(),
            description,
            work,
            started: out.now,
            turn: out.results,
            is_announced: false,
            is_background: tool.background,
            is_stopping: false,
            ends_late: false,
            end: None,
        });
        if tool.background {
            self.list_background(out);
        }
        if (tool.background || is_subagent(tool))
            && let Some(task) = self.all.last_mut()
        {
            task.announce(out);
        }
        id
    }

    pub(super) fn get(&self, id: &str) -> Option<&Task> {
        self.all.iter().find(|task| task.id == id)
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Task> {
        self.all.iter_mut().find(|task| task.id == id)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Task> {
        self.all.iter().filter(|task| task.end.is_none())
    }

    pub(super) fn any_runs(&self) -> bool {
        self.running().next().is_some()
    }

    pub(super) fn has_background_agent(&self) -> bool {
        self.running().any(|task| task.is_background && task.is_subagent())
    }

    pub(super) fn list_background(&self, out: &mut Outbox) {
        let entry = |task: &Task| {
            json!({
                "task_id": task.id, "run_id": task.run, "task_type": task.kind(),
                "description": task.description, "start_time": task.started,
            })
        };
        let tasks: Value = self.running().filter(|task| task.is_background).map(entry).collect();
        out.system("background_tasks_changed", json!({ "tasks": tasks }));
    }

    pub(super) fn move_to_background(&mut self, id: &str, out: &mut Outbox) {
        let Some(task) = self.all.iter_mut().find(|task| task.id == id && task.can_move()) else {
            return;
        };
        task.announce(out);
        task.is_background = true;
        self.list_background(out);
        let patch = json!({ "patch": { "is_backgrounded": true } });
        if let Some(task) = self.get(id) {
            task.report("task_updated", patch, out);
        }
    }

    /// Has no effect on a task that has ended.
    pub(super) fn finish(&mut self, id: &str, end: End, out: &mut Outbox) {
        let Some(task) = self.all.iter_mut().find(|task| task.id == id && task.end.is_none())
        else {
            return;
        };
        let (state, status, summary) = match &end {
            End::Completed(summary) => ("completed", "completed", summary.clone()),
            End::Failed(summary) => ("failed", "failed", summary.clone()),
            End::Stopped => ("killed", "stopped", task.description.clone()),
        };
        if task.is_background || task.is_subagent() {
            task.report(
                "task_updated",
                json!({ "patch": { "status": state, "end_time": out.now } }),
                out,
            );
        }
        if task.is_announced {
            let fields = json!({
                "tool_use_id": task.call, "status": status, "output_file": task.output_file(), "summary": summary,
            });
            task.report("task_notification", fields, out);
        }
        let news = News { run: task.run.clone(), summary, turn: task.turn };
        if task.is_background {
            let noted = out.transcript.note_end_of_task(&task.id);
            out.change(noted);
        }
        match end {
            _ if !task.is_background => {}
            // Whoever stopped it knows.
            End::Stopped => {
                if task.is_subagent() {
                    self.quiet_news.push(news);
                }
            }
            _ => self.news.push(news),
        }
        task.end = Some(end);
        if task.is_background {
            self.list_background(out);
        }
    }

    /// Returns whether there was one to stop.
    pub(super) fn stop(&mut self, chosen: impl Fn(&Task) -> bool, out: &mut Outbox) -> bool {
        let ids: Vec<_> =
            self.running().filter(|task| chosen(task)).map(|task| task.id.clone()).collect();
        for id in ids.iter() {
            self.finish(id, End::Stopped, out);
        }
        !ids.is_empty()
    }

    pub(super) fn stop_all(&mut self, out: &mut Outbox) -> bool {
        self.stop(|_| true, out)
    }

    /// Does all that is due at the earliest time, so that tasks which end together are one piece of news.
    pub(super) fn step(&mut self, out: &mut Outbox) -> bool {
        let Some(due) = self.next_timer().filter(|due| *due <= out.now) else { return false };
        while let Some(task) = self.all.iter_mut().find(|task| task.next_timer() == Some(due)) {
            let id = task.id.clone();
            let description = &task.description;
            match &mut task.work {
                &mut Work::Tool { until, fails, .. } if until == due => {
                    let end = if fails {
                        End::Failed(format!("\"{description}\" failed (exit code 1)"))
                    } else {
                        End::Completed(format!("\"{description}\" completed (exit code 0)"))
                    };
                    self.finish(&id, end, out);
                }
                Work::Tool { name, heartbeats, .. } if task.is_announced => {
                    out.frame(json!({
                        "type": "tool_progress", "tool_use_id": format!("{}-heartbeat-{heartbeats}", task.call),
                        "tool_name": name, "parent_tool_use_id": task.call, "heartbeat": true,
                        "elapsed_time_seconds": (due - task.started) / 1000,
                    }));
                    *heartbeats += 1;
                }
                _ => task.announce(out),
            }
        }
        true
    }

    /// Forgets a task that the host never heard of.
    pub(super) fn release(&mut self, id: &str) {
        self.all.retain(|task| task.id != id || task.is_announced);
    }

    pub(super) fn take_briefs(&mut self) -> Vec<Brief> {
        std::mem::take(&mut self.briefs)
    }

    pub(super) fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        self.all.iter().filter_map(Task::next_timer).min()
    }
}
