//! Managed Agents sessions, as a run of turns in the orders that the service's guides give.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::Session;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Episode {
    Preview,
    CustomTool,
    Confirmation,
    Subagent,
    Interrupt,
    Outcome,
    Retry,
}

use Episode::*;

/// Each fault, and the episode that it is made in.
const FAULTS: [(&str, Episode); 14] = [
    ("delta/prefix", Preview),
    ("delta/order", Preview),
    ("span/end-has-start", Preview),
    ("custom-tool/known-call", CustomTool),
    ("custom-tool/once", CustomTool),
    ("action/answer-kind", CustomTool),
    ("confirm/only-ask", Confirmation),
    ("confirm/gate-holds", Confirmation),
    ("event/outgoing-shape", Confirmation),
    ("thread/route-matches", Subagent),
    ("thread/route-omitted", Subagent),
    ("outcome/one-at-a-time", Outcome),
    ("outcome/evaluation-order", Outcome),
    ("status/work-while-idle", Retry),
];

#[derive(Default)]
struct Writer {
    records: Vec<Value>,
    ids: usize,
    fault: Option<&'static str>,
}

pub(crate) fn sessions(faulty: bool) -> impl Strategy<Value = Session> {
    let episode = (
        select(vec![Preview, CustomTool, Confirmation, Subagent, Interrupt, Outcome, Retry]),
        any::<bool>(),
    );
    (vec(episode, 1..6), any::<bool>(), select(FAULTS.to_vec()), any::<prop::sample::Index>()).prop_map(move |(mut episodes, lockstep, (rule, home), place)| {
        let place = place.index(episodes.len());
        episodes[place].0 = if faulty { home } else { episodes[place].0 };
        let header = json!({ "capture": 1, "protocol": "managed-agents", "complete": true, "lockstep": lockstep });
        let mut writer = Writer { records: vec![header], ..Writer::default() };
        for (position, (episode, variant)) in episodes.into_iter().enumerate() {
            writer.fault = (faulty && position == place).then_some(rule);
            writer.turn(episode, variant);
        }
        Session { records: writer.records, broken: faulty.then_some(rule) }
    })
}

fn text(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

impl Writer {
    fn breaks(&self, rule: &str) -> bool {
        self.fault == Some(rule)
    }

    fn id(&mut self) -> String {
        self.ids += 1;
        format!("id-{}", self.ids)
    }

    fn preview(&mut self, event: Value) {
        self.records.push(json!({ "from": "agent", "frame": event }));
    }

    fn agent(&mut self, kind: &str, mut event: Value) -> String {
        let id = event["id"].as_str().map_or_else(|| self.id(), str::to_owned);
        event["type"] = kind.into();
        event["id"] = id.clone().into();
        self.preview(event);
        id
    }

    fn host(&mut self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        self.records.push(json!({ "from": "host", "frame": event }));
    }

    fn send(&mut self, kind: &str, event: Value) {
        self.host(kind, event.clone());
        self.agent(kind, event);
    }

    fn status(&mut self, status: &str) {
        self.agent(&format!("session.status_{status}"), json!({}));
    }

    fn idle(&mut self, reason: &str, ids: &[&String]) {
        self.agent(
            "session.status_idle",
            json!({ "stop_reason": { "type": reason, "event_ids": ids } }),
        );
    }

    /// One event inside a model request.
    fn model(&mut self, kind: &str, event: Value) -> String {
        let start = self.agent("span.model_request_start", json!({}));
        let id = self.agent(kind, event);
        self.agent("span.model_request_end", json!({ "model_request_start_id": start }));
        id
    }

    fn turn(&mut self, episode: Episode, variant: bool) {
        let outcome = json!({ "description": "Summarise.", "rubric": { "type": "text", "content": "Short." } });
        let (kind, mut event) = if episode == Outcome {
            ("user.define_outcome", outcome.clone())
        } else {
            ("user.message", json!({ "content": text("Hello") }))
        };
        self.host(kind, event.clone());
        self.status("running");
        let outcome_id = self.id();
        event["outcome_id"] = outcome_id.clone().into();
        self.agent(kind, event);
        match episode {
            Preview => self.previewed(),
            CustomTool => self.custom_tools(variant),
            Confirmation => self.confirmation(variant),
            Subagent => self.subagent(variant),
            Interrupt => {
                let call = self.model("agent.custom_tool_use", json!({ "name": "lookup" }));
                self.idle("requires_action", &[&call]);
                self.send("user.interrupt", json!({}));
                self.agent(
                    "user.custom_tool_result",
                    json!({ "custom_tool_use_id": call, "is_error": true }),
                );
                return self.idle("end_turn", &[]);
            }
            Outcome => self.evaluations(&outcome_id, outcome),
            Retry => {
                self.agent(
                    "session.error",
                    json!({ "error": { "type": "model_overloaded_error" } }),
                );
                self.status("rescheduled");
                if !self.breaks("status/work-while-idle") {
                    self.status("running");
                }
            }
        }
        self.model("agent.message", json!({ "content": text("Done.") }));
        self.idle(if episode == Retry && variant { "retries_exhausted" } else { "end_turn" }, &[]);
    }

    fn previewed(&mut self) {
        let start = self.agent("span.model_request_start", json!({}));
        let id = self.id();
        let delta = |piece| json!({ "type": "event_delta", "event_id": id, "delta": { "type": "content_delta", "content": text(piece)[0] } });
        self.preview(
            json!({ "type": "event_start", "event": { "type": "agent.message", "id": id } }),
        );
        self.preview(delta("Good "));
        self.preview(delta(if self.breaks("delta/prefix") { "night" } else { "morn" }));
        self.agent("agent.message", json!({ "id": id, "content": text("Good morning.") }));
        if self.breaks("delta/order") {
            self.preview(delta("ing."));
        }
        self.agent("span.model_request_end", json!({ "model_request_start_id": if self.breaks("span/end-has-start") { id } else { start } }));
    }

    fn custom_tools(&mut self, repeats_idle: bool) {
        let calls =
            [(); 2].map(|()| self.model("agent.custom_tool_use", json!({ "name": "lookup" })));
        self.idle("requires_action", &calls.each_ref());
        self.send("user.custom_tool_result", json!({ "custom_tool_use_id": calls[1] }));
        if repeats_idle {
            self.idle("requires_action", &[&calls[0]]);
        }
        match self.fault {
            Some("custom-tool/known-call") => {
                self.host("user.custom_tool_result", json!({ "custom_tool_use_id": "id-none" }))
            }
            Some("custom-tool/once") => {
                self.host("user.custom_tool_result", json!({ "custom_tool_use_id": calls[1] }))
            }
            Some("action/answer-kind") => {
                self.host("user.tool_result", json!({ "tool_use_id": calls[0] }))
            }
            _ => {}
        }
        self.send(
            "user.custom_tool_result",
            json!({ "custom_tool_use_id": calls[0], "content": text("18") }),
        );
        self.status("running");
    }

    fn confirmation(&mut self, allows: bool) {
        let permission = if self.breaks("confirm/only-ask") { "allow" } else { "ask" };
        let call = self
            .model("agent.tool_use", json!({ "name": "bash", "evaluated_permission": permission }));
        self.idle("requires_action", &[&call]);
        if self.breaks("event/outgoing-shape") {
            self.host("user.tool_confirmation", json!({ "tool_use_id": call, "result": true }));
        }
        let allows = allows && !self.breaks("confirm/gate-holds");
        self.send(
            "user.tool_confirmation",
            json!({ "tool_use_id": call, "result": if allows { "allow" } else { "deny" } }),
        );
        self.status("running");
        self.agent("agent.tool_result", json!({ "tool_use_id": call, "is_error": !allows && !self.breaks("confirm/gate-holds") }));
    }

    fn subagent(&mut self, idles_first: bool) {
        let thread = self.id();
        let call = self.id();
        let idle = |reason| json!({ "session_thread_id": thread, "stop_reason": { "type": reason, "event_ids": [call] } });
        self.agent("session.thread_created", json!({ "session_thread_id": thread }));
        self.agent("session.thread_status_running", json!({ "session_thread_id": thread }));
        let mut events = [
            (
                "agent.custom_tool_use",
                json!({ "id": call, "name": "lookup", "session_thread_id": thread }),
            ),
            ("session.thread_status_idle", idle("requires_action")),
        ];
        events.rotate_left(usize::from(idles_first));
        for (kind, event) in events {
            self.agent(kind, event);
        }
        self.idle("requires_action", &[&call]);
        let route = if self.breaks("thread/route-matches") {
            Some("id-none")
        } else {
            Some(&*thread).filter(|_| !self.breaks("thread/route-omitted"))
        };
        self.send(
            "user.custom_tool_result",
            json!({ "custom_tool_use_id": call, "session_thread_id": route }),
        );
        self.status("running");
        self.agent("session.thread_status_idle", idle("end_turn"));
    }

    fn evaluations(&mut self, id: &str, outcome: Value) {
        for (iteration, result) in [
            (0, "needs_revision"),
            (1 + usize::from(self.breaks("outcome/evaluation-order")), "satisfied"),
        ] {
            let start = self.agent(
                "span.outcome_evaluation_start",
                json!({ "outcome_id": id, "iteration": iteration }),
            );
            self.agent("span.outcome_evaluation_end", json!({ "outcome_id": id, "iteration": iteration, "outcome_evaluation_start_id": start, "result": result }));
            if iteration == 0 && self.breaks("outcome/one-at-a-time") {
                self.host("user.define_outcome", outcome.clone());
            }
        }
    }
}
