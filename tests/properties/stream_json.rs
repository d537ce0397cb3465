//! Sessions of the CLI, as a run of episodes in the orders that recordings show.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::Session;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Episode {
    Answer,
    Permission,
    Batch,
    Fold,
    Interrupt,
    Now,
    Preemption,
    Background,
}

use Episode::*;

/// Each fault, and the episode that it is made in.
const FAULTS: [(&str, Episode); 15] = [
    ("preempt/before-result", Preemption),
    ("preempt/once-per-burst", Preemption),
    ("preempt/result-aborted", Preemption),
    ("preempt/members-cancelled", Preemption),
    ("preempt/before-output", Preemption),
    ("preempt/no-resend", Preemption),
    ("preempt/follow-up-runs-next", Preemption),
    ("permission/answer-shape", Permission),
    ("control/single-response", Permission),
    ("tool/use-resolved", Permission),
    ("command/one-terminal", Answer),
    ("turn/one-result", Answer),
    ("command/later-not-folded", Fold),
    ("interrupt/receipt", Interrupt),
    ("task/ends-once", Background),
];

#[derive(Default)]
struct Writer {
    records: Vec<Value>,
    ids: usize,
    results: usize,
    partials: bool,
    replays: bool,
    fault: Option<&'static str>,
}

pub(crate) fn sessions(faulty: bool) -> impl Strategy<Value = Session> {
    let episode = (
        select(vec![Answer, Permission, Batch, Fold, Interrupt, Now, Preemption, Background]),
        any::<bool>(),
    );
    (vec(episode, 1..7), any::<[bool; 2]>(), select(FAULTS.to_vec()), any::<prop::sample::Index>())
        .prop_map(move |(mut episodes, [partials, replays], (rule, home), place)| {
            let place = place.index(episodes.len());
            episodes[place].0 = if faulty { home } else { episodes[place].0 };
            let mut writer = Writer {
                records: vec![json!({ "capture": 1, "protocol": "stream-json" })],
                partials,
                replays,
                ..Writer::default()
            };
            writer.request(
                json!({ "subtype": "initialize", "rapidFollowupPreempt": true }),
                json!({}),
            );
            for (position, (episode, variant)) in episodes.into_iter().enumerate() {
                writer.fault = (faulty && position == place).then_some(rule);
                writer.episode(episode, variant);
            }
            writer.records.extend([
                json!({ "from": "host", "eof": true }),
                json!({ "from": "agent", "exit": 0 }),
            ]);
            Session { records: writer.records, broken: faulty.then_some(rule) }
        })
}

impl Writer {
    fn breaks(&self, rule: &str) -> bool {
        self.fault == Some(rule)
    }

    fn id(&mut self) -> String {
        self.ids += 1;
        format!("id-{}", self.ids)
    }

    fn host(&mut self, frame: Value) {
        self.records.push(json!({ "from": "host", "frame": frame }));
    }

    fn agent(&mut self, mut frame: Value) {
        frame["session_id"] = "id-session".into();
        self.records.push(json!({ "from": "agent", "frame": frame }));
    }

    fn request(&mut self, request: Value, response: Value) {
        let id = self.id();
        self.host(json!({ "type": "control_request", "request_id": id, "request": request }));
        self.agent(json!({ "type": "control_response", "response": { "subtype": "success", "request_id": id, "response": response } }));
    }

    fn prompt(&mut self, id: &str, priority: Option<&str>) {
        self.host(json!({ "type": "user", "uuid": id, "priority": priority, "message": { "role": "user", "content": id } }));
    }

    fn send(&mut self, priority: Option<&str>) -> String {
        let id = self.id();
        self.prompt(&id, priority);
        self.states(&[&id], "queued");
        id
    }

    fn states(&mut self, ids: &[&String], state: &str) {
        for id in ids.iter() {
            self.agent(json!({ "type": "command_lifecycle", "command_uuid": id, "state": state }));
        }
    }

    fn begin(&mut self, ids: &[&String]) {
        self.states(ids, "started");
        self.agent(json!({ "type": "system", "subtype": "init", "claude_code_version": "2.1.358", "capabilities": ["interrupt_receipt_v1"] }));
        for id in if self.replays { ids } else { &[] } {
            self.agent(json!({ "type": "user", "uuid": id, "isReplay": true, "message": { "role": "user", "content": id } }));
        }
    }

    fn stream(&mut self, kinds: &[&str]) {
        for kind in if self.partials { kinds } else { &[] } {
            self.agent(json!({ "type": "stream_event", "event": { "type": kind, "index": 0 } }));
        }
    }

    fn block(&mut self, block: Value) {
        let id = self.id();
        self.stream(&["message_start", "content_block_start", "content_block_delta"]);
        self.agent(json!({ "type": "assistant", "message": { "id": id, "content": [block] } }));
        self.stream(&["content_block_stop", "message_delta", "message_stop"]);
    }

    fn say(&mut self) {
        self.block(json!({ "type": "text", "text": "Here it is." }));
    }

    fn call(&mut self) -> String {
        let id = self.id();
        self.block(json!({ "type": "tool_use", "id": id, "name": "Bash", "input": {} }));
        id
    }

    fn tool_result(&mut self, call: &str, is_error: bool) {
        self.agent(json!({ "type": "user", "message": { "content": [{ "type": "tool_result", "tool_use_id": call, "is_error": is_error }] } }));
    }

    fn result(&mut self, ids: &[&String], reason: &str) {
        let origin = ids.is_empty().then(|| json!({ "kind": "task-notification" }));
        self.results += 1;
        self.agent(json!({ "type": "result", "subtype": "success", "terminal_reason": reason, "user_message_uuids": ids, "origin": origin, "result_index": self.results - 1, "total_cost_usd": self.results }));
    }

    fn answer(&mut self, ids: &[&String]) {
        self.say();
        self.result(ids, "completed");
        self.states(ids, "completed");
    }

    fn turn(&mut self, ids: &[&String]) {
        self.begin(ids);
        self.answer(ids);
    }

    fn episode(&mut self, episode: Episode, variant: bool) {
        let first = self.send(None);
        self.begin(&[&first]);
        match episode {
            Answer => self.plain(&first),
            Permission => self.permission(&first, variant),
            Batch => {
                let queued = [self.send(None), self.send(None)];
                self.answer(&[&first]);
                self.turn(&queued.each_ref());
            }
            Fold => self.fold(&first),
            Interrupt => self.interrupt(&first, variant),
            Now => {
                let urgent = self.send(Some("now"));
                self.result(&[&first], "aborted_streaming");
                self.states(&[&first], "cancelled");
                self.turn(&[&urgent]);
            }
            Preemption => self.preemption(&first, variant),
            Background => self.background(&first),
        }
        self.agent(
            json!({ "type": "system", "subtype": "session_state_changed", "state": "idle" }),
        );
    }

    fn plain(&mut self, first: &String) {
        self.answer(&[first]);
        if self.breaks("command/one-terminal") {
            self.states(&[first], "cancelled");
        } else if self.breaks("turn/one-result") {
            self.result(&[first], "completed");
        }
    }

    fn permission(&mut self, first: &String, allows: bool) {
        let call = self.call();
        let id = self.id();
        self.agent(json!({ "type": "control_request", "request_id": id, "request": { "subtype": "can_use_tool", "tool_name": "Bash", "input": {}, "tool_use_id": call } }));
        let behavior = if self.breaks("permission/answer-shape") {
            "maybe"
        } else if allows {
            "allow"
        } else {
            "deny"
        };
        let reply = json!({ "type": "control_response", "response": { "subtype": "success", "request_id": id, "response": { "behavior": behavior, "message": "No." } } });
        for _ in 0..=usize::from(self.breaks("control/single-response")) {
            self.host(reply.clone());
        }
        if self.replays {
            self.records.push(json!({ "from": "agent", "frame": reply }));
        }
        if !self.breaks("tool/use-resolved") {
            self.tool_result(&call, !allows);
        }
        self.answer(&[first]);
    }

    fn fold(&mut self, first: &String) {
        let call = self.call();
        let folded = self.send(self.breaks("command/later-not-folded").then_some("later"));
        self.tool_result(&call, false);
        self.states(&[&folded], "started");
        self.say();
        self.states(&[&folded], "completed");
        self.result(&[first, &folded], "completed");
        self.states(&[first], "completed");
    }

    fn interrupt(&mut self, first: &String, has_queue: bool) {
        let queued = has_queue.then(|| self.send(None));
        let receipt = if self.breaks("interrupt/receipt") {
            json!({})
        } else {
            json!({ "still_queued": Vec::from_iter(&queued) })
        };
        self.request(json!({ "subtype": "interrupt" }), receipt);
        self.agent(json!({ "type": "user", "message": { "content": [{ "type": "text", "text": "[Request interrupted by user]" }] } }));
        self.result(&[first], "aborted_streaming");
        self.states(&[first], "cancelled");
        if let Some(queued) = &queued {
            self.turn(&[queued]);
        }
    }

    fn preemption(&mut self, first: &String, in_tool: bool) {
        if self.breaks("preempt/before-output") {
            self.say();
        }
        let call = in_tool.then(|| self.call());
        let follow_up = self.send(None);
        let notice = json!({ "type": "system", "subtype": "turn_preempted", "reason": "rapid_followup", "uuid": self.id(), "preempted_by_uuid": follow_up, "preempted_message_uuids": [first] });
        let is_late = self.breaks("preempt/before-result");
        let is_repeated = self.breaks("preempt/once-per-burst");
        for _ in 0..usize::from(!is_late) + usize::from(is_repeated) {
            self.agent(notice.clone());
        }
        if let Some(call) = &call {
            self.tool_result(call, false);
        }
        self.result(
            &[first],
            if self.breaks("preempt/result-aborted") {
                "completed"
            } else if in_tool {
                "aborted_tools"
            } else {
                "aborted_streaming"
            },
        );
        if is_late {
            self.agent(notice);
        }
        self.states(
            &[first],
            if self.breaks("preempt/members-cancelled") { "completed" } else { "cancelled" },
        );
        if self.breaks("preempt/no-resend") {
            self.prompt(first, None);
        } else if self.breaks("preempt/follow-up-runs-next") {
            let other = self.send(None);
            self.turn(&[&other]);
        }
        self.turn(&[&follow_up]);
    }

    fn background(&mut self, first: &String) {
        let call = self.call();
        let task = self.id();
        self.agent(json!({ "type": "system", "subtype": "task_started", "task_id": task, "tool_use_id": call, "task_type": "local_bash" }));
        self.tool_result(&call, false);
        self.answer(&[first]);
        for _ in 0..=usize::from(self.breaks("task/ends-once")) {
            self.agent(json!({ "type": "system", "subtype": "task_notification", "task_id": task, "status": "completed" }));
        }
        self.turn(&[]);
    }
}
