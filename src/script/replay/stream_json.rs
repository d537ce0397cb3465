//! The steps of a `stream-json` log.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Obstacle, Replay, items, text, timeline};
use crate::{Outcome, Turn, capture::Feature, wire::json::without};

/// The stand-in gives each of these its live value.
const LIVE: [&str; 7] = [
    "uuid",
    "session_id",
    "timestamp",
    "user_message_uuid",
    "user_message_uuids",
    "result_index",
    "queued_turn_count",
];
/// These go only to a host that has asked for them, by its own ids.
const BY_ARRANGEMENT: [&str; 3] = ["hook_callback", "mcp_message", "request_user_dialog"];

struct Send {
    label: String,
    uuid: Option<String>,
    place: Place,
    /// The position of its step.
    step: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Waiting,
    Running,
    Answered,
}

/// A request of the agent's that the host is to answer.
struct Request {
    id: Value,
    /// The call that it asks about, if it asks for permission.
    call: Option<Value>,
}

struct Process<'a> {
    records: &'a [Value],
    turns: Vec<Turn>,
    replay: &'a mut Replay,
    sends: Vec<Send>,
    requests: Vec<Request>,
    /// The uuids of the prompts that some turn has taken and answered.
    answered: HashSet<String>,
    is_in_turn: bool,
    /// The user has done something that stops the running turn.
    is_stopping: bool,
    /// No move in the log stops this turn at a point that a replay can hit, so the user does.
    is_made_an_interrupt: bool,
}

pub(super) fn convert(records: &[Value], replay: &mut Replay) -> Result<(), Obstacle> {
    let mut offset = 0;
    let mut has_crashed = false;
    for of_process in records.chunk_by(|_, next| next.get("capture").is_none()) {
        let steps = replay.steps.len();
        let is_last = offset + of_process.len() == records.len();
        let mut process = Process::new(of_process, replay);
        let crashes =
            process.convert(is_last).map_err(|(position, why)| (offset + position, why))?;
        if has_crashed && replay.steps.len() > steps {
            replay.needs.insert(Feature::Resume);
        }
        if let Some(position) = &mut replay.cut_at {
            *position += offset;
            break;
        }
        offset += of_process.len();
        has_crashed = has_crashed || crashes;
    }
    Ok(())
}

fn from<'a>(side: &str, record: &'a Value) -> &'a Value {
    if record["from"] == side { &record["frame"] } else { &Value::Null }
}

impl<'a> Process<'a> {
    fn new(records: &'a [Value], replay: &'a mut Replay) -> Self {
        let turns = timeline(records).turns;
        let answered = turns.iter().flat_map(|turn| turn.messages.iter().cloned()).collect();
        let (sends, requests) = (Vec::new(), Vec::new());
        Self {
            records,
            turns,
            replay,
            sends,
            requests,
            answered,
            is_in_turn: false,
            is_stopping: false,
            is_made_an_interrupt: false,
        }
    }

    /// Returns whether the agent dies in the middle of a turn.
    fn convert(&mut self, is_last: bool) -> Result<bool, Obstacle> {
        let open = self.turns.last().filter(|turn| turn.outcome == Outcome::Open);
        let mut unfinished = open.map(|turn| turn.first_line - 1);
        let is_signalled = self.records.iter().any(|record| record.get("signal").is_some());
        let exit = self.records.iter().find_map(|record| record["exit"].as_u64());
        let crash = exit.filter(|_| unfinished.is_some() && !is_signalled);
        unfinished.take_if(|_| crash.is_some());
        self.check_is_one_session()?;
        for position in 0..unfinished.unwrap_or(self.records.len()) {
            let record = &self.records[position];
            match (record.get("frame"), record["from"] == "host") {
                (Some(frame), true) => self.take_hosts(frame, position),
                (Some(frame), false) if frame["type"].is_string() => {
                    self.take_agents(frame, position)
                }
                (None, false) if record["text"].is_string() && self.replay.sends > 0 => {
                    self.replay.write("agent", json!({ "text": record["text"] }))
                }
                _ => {}
            }
        }
        if let Some(status) = crash {
            self.replay.write("agent", json!({ "exit": status.min(255) }));
            let lost = self.sends.iter().filter(|send| send.place != Place::Answered);
            let labels: Vec<_> = lost.map(|send| send.label.clone()).collect();
            self.replay.end_turn(&labels, Outcome::Failed);
        } else {
            self.withdraw_unanswered();
            self.replay.cut_at = unfinished.filter(|_| is_last);
        }
        Ok(crash.is_some())
    }

    fn check_is_one_session(&self) -> Result<(), Obstacle> {
        let session =
            |line: usize| self.records.get(line - 1).map(|record| &record["frame"]["session_id"]);
        let overlaps = |pair: &&[Turn]| {
            let [first, second] = [&pair[0], &pair[1]].map(|turn| session(turn.last_line));
            pair[1].first_line < pair[0].last_line && first != second
        };
        match self.turns.windows(2).find(overlaps) {
            Some(pair) => Err((
                pair[1].first_line - 1,
                "a second session runs beside the first; cut the log down to one".to_owned(),
            )),
            None => Ok(()),
        }
    }

    /// An adapter cannot take a message back, so one that no turn answered is never sent.
    fn withdraw_unanswered(&mut self) {
        for send in self.sends.iter().rev().filter(|send| send.place != Place::Answered) {
            self.replay.steps[send.step] = Value::Null;
            let name = format!("${}", send.label);
            let is_about = |step: &&mut Value| step["frame"]["command_uuid"] == *name;
            for step in self.replay.steps.iter_mut().filter(is_about) {
                *step = Value::Null;
            }
        }
        self.replay.steps.retain(|step| !step.is_null());
    }

    /// The turn that the frame at this position is in, or else the next.
    fn turn_at(&self, position: usize) -> Option<&Turn> {
        self.turns.iter().filter(|turn| turn.last_line > position).min_by_key(|turn| turn.last_line)
    }

    fn has_open_send(&self) -> bool {
        self.sends.iter().any(|send| send.place != Place::Answered)
    }

    fn send(&mut self, uuid: Option<&str>) -> usize {
        let step = self.replay.steps.len();
        let label = self.replay.send("send", self.has_open_send());
        self.sends.push(Send { label, uuid: uuid.map(Into::into), place: Place::Waiting, step });
        self.sends.len() - 1
    }

    fn find(&self, uuid: &str) -> Option<usize> {
        self.sends.iter().position(|send| send.uuid.as_deref() == Some(uuid))
    }

    /// A message that the log names and does not show was sent just now.
    fn find_or_infer(&mut self, uuid: &str) -> usize {
        self.find(uuid).unwrap_or_else(|| self.send(Some(uuid)))
    }

    fn take_hosts(&mut self, frame: &Value, position: usize) {
        let uuid = frame["uuid"].as_str();
        match text(&frame["type"]) {
            // The agent drops a second message with one uuid, and the host must not be asked for that.
            "user"
                if uuid.is_some_and(|uuid| {
                    self.find(uuid).is_some() || !self.answered.contains(uuid)
                }) => {}
            "user" => {
                let is_superseding = |turn: &Turn| turn.outcome == Outcome::Superseded;
                let is_urgent = frame["priority"] == "now"
                    && self.has_open_send()
                    && !self.is_stopping
                    && self.turn_at(position).is_some_and(is_superseding);
                let send = self.send(uuid);
                if is_urgent {
                    self.replay.steps[self.sends[send].step]["urgent"] = true.into();
                    self.is_stopping = true;
                }
            }
            "control_request"
                if frame["request"]["subtype"] == "interrupt" && self.replay.sends > 0 =>
            {
                self.interrupt()
            }
            "control_response" => {
                self.answer(&frame["response"]["request_id"], &frame["response"]["response"])
            }
            _ => {}
        }
    }

    fn interrupt(&mut self) {
        if !self.is_stopping {
            self.replay.write("user", json!({ "op": "interrupt" }));
        }
        self.is_stopping = self.has_open_send();
    }

    fn answer(&mut self, id: &Value, answer: &Value) {
        for Request { id, call } in self.requests.extract_if(.., |request| request.id == *id) {
            if let Some(call) = call {
                let allow = answer["behavior"] != "deny";
                self.replay.write("user", json!({ "op": "decide", "id": call, "allow": allow }));
            }
            let response = json!({ "type": "control_response", "response": { "request_id": id } });
            self.replay.write("host", json!({ "frame": response }));
        }
    }

    fn take_agents(&mut self, frame: &Value, position: usize) {
        let mut step = without(frame.clone(), &LIVE);
        match (text(&frame["type"]), text(&frame["subtype"])) {
            // The stand-in writes these as the live host's flags and requests call for them.
            ("control_response" | "stream_event", _) | ("system", "session_state_changed") => {
                return;
            }
            ("system", "status") if frame["status"] == "requesting" => return,
            ("user", _) if frame["isReplay"] == true => return,
            ("control_request", _)
                if BY_ARRANGEMENT.contains(&text(&frame["request"]["subtype"])) =>
            {
                return;
            }
            ("command_lifecycle", _) => {
                return self.lifecycle(text(&frame["command_uuid"]), text(&frame["state"]));
            }
            ("control_cancel_request", _) => return self.cancel(step, position),
            ("system", "turn_preempted") => {
                self.begin_turn(position);
                self.bind_notice(&mut step);
            }
            ("system", "init") | ("result", _) => self.begin_turn(position),
            ("assistant", _) if frame["parent_tool_use_id"].is_null() => self.begin_turn(position),
            _ if self.replay.sends == 0 => return,
            _ => {}
        }
        if self.replay.sends == 0 {
            return;
        }
        let is_marker =
            text(&frame["message"]["content"][0]["text"]).starts_with("[Request interrupted");
        if is_marker || frame["aborted"] == true || frame["type"] == "result" {
            self.explain_stop(position);
        }
        match text(&frame["type"]) {
            "result" => self.result(step, frame, position),
            "control_request" => self.request(step, position),
            _ => self.replay.write("agent", json!({ "frame": step })),
        }
    }

    fn lifecycle(&mut self, uuid: &str, state: &str) {
        if !self.answered.contains(uuid) {
            return;
        }
        let send = self.find_or_infer(uuid);
        if state == "started" {
            self.start(send);
        } else if state != "queued" {
            let uuid = format!("${}", self.sends[send].label);
            let frame =
                json!({ "type": "command_lifecycle", "command_uuid": uuid, "state": state });
            self.replay.write("agent", json!({ "frame": frame }));
        }
    }

    fn start(&mut self, send: usize) {
        let send = &mut self.sends[send];
        if send.place == Place::Waiting {
            send.place = Place::Running;
            let uuid = format!("${}", send.label);
            let frame =
                json!({ "type": "command_lifecycle", "command_uuid": uuid, "state": "started" });
            self.replay.write("agent", json!({ "frame": frame }));
        }
    }

    /// Starts the messages of a turn where no lifecycle frame does.
    fn begin_turn(&mut self, position: usize) {
        let Some(turn) = self.turn_at(position).filter(|_| !self.is_in_turn).cloned() else {
            return;
        };
        self.is_in_turn = true;
        let origin =
            self.records.get(turn.last_line - 1).map(|record| &record["frame"]["origin"]["kind"]);
        if origin.is_some_and(|kind| kind.is_string() && kind != "human") {
            return;
        }
        let is_running =
            |replay: &Self| replay.sends.iter().any(|send| send.place == Place::Running);
        if let Some(first) = turn.messages.first().filter(|_| !is_running(self)) {
            let send = self.find_or_infer(first);
            self.start(send);
        }
        let nameless = (0..self.sends.len()).filter(|send| self.sends[*send].uuid.is_none());
        for send in nameless.collect::<Vec<_>>() {
            self.start(send);
        }
        if !is_running(self) {
            let send = self.send(None);
            self.start(send);
        }
    }

    fn bind_notice(&mut self, notice: &mut Value) {
        self.replay.needs.insert(Feature::Preempt);
        self.is_stopping = true;
        let follow_up = self.find_or_infer(text(&notice["preempted_by_uuid"]));
        let name = |send: usize| format!("${}", self.sends[send].label);
        let members = items(&notice["preempted_message_uuids"]).iter();
        let members: Vec<_> =
            members.filter_map(|member| self.find(text(member))).map(name).collect();
        notice["preempted_by_uuid"] = name(follow_up).into();
        notice["preempted_message_uuids"] = members.into();
    }

    /// A turn that stopped for a signal, or for nothing that the log shows, was stopped by the user.
    fn explain_stop(&mut self, position: usize) {
        let is_running = self.sends.iter().any(|send| send.place == Place::Running);
        let is_stopped = |turn: &Turn| turn.outcome.is_stop();
        if is_running && !self.is_stopping && self.turn_at(position).is_some_and(is_stopped) {
            self.interrupt();
            self.is_made_an_interrupt = true;
        }
    }

    fn request(&mut self, step: Value, position: usize) {
        let id = step["request_id"].clone();
        let request = &step["request"];
        let call = (request["subtype"] == "can_use_tool").then(|| request["tool_use_id"].clone());
        self.replay.write("agent", json!({ "frame": step }));
        let fate = self.records[position..].iter().find(|record| {
            from("host", record)["response"]["request_id"] == id
                || (from("agent", record)["type"] == "control_cancel_request"
                    && record["frame"]["request_id"] == id)
        });
        if call.is_some() {
            self.replay.needs.insert(Feature::Ask);
        }
        if let Some(call) =
            call.as_ref().filter(|_| fate.is_some_and(|record| record["from"] == "agent"))
        {
            self.replay.write("user", json!({ "ev": "ask", "id": call }));
        }
        self.requests.push(Request { id: id.clone(), call });
        // The log lacks the answer, or the host never gave the one that it owed.
        if fate.is_none() {
            self.answer(&id, &Value::Null);
        }
    }

    fn cancel(&mut self, step: Value, position: usize) {
        let Some(index) = self.requests.iter().position(|request| request.id == step["request_id"])
        else {
            return;
        };
        self.explain_stop(position);
        self.replay.write("agent", json!({ "frame": step }));
        if let Some(call) = self.requests.remove(index).call {
            self.replay.write("user", json!({ "ev": "ask_closed", "id": call }));
        }
    }

    fn result(&mut self, step: Value, frame: &Value, position: usize) {
        for uuid in items(&frame["user_message_uuids"]) {
            let send = self.find_or_infer(text(uuid));
            self.start(send);
        }
        self.replay.write("agent", json!({ "frame": step }));
        let running = self.sends.iter_mut().filter(|send| send.place == Place::Running);
        let labels: Vec<_> = running
            .map(|send| {
                send.place = Place::Answered;
                send.label.clone()
            })
            .collect();
        let outcome = match self.turn_at(position) {
            _ if self.is_made_an_interrupt => Outcome::Interrupted,
            turn => turn.map_or(Outcome::Completed, |turn| turn.outcome),
        };
        self.replay.end_turn(&labels, outcome);
        self.is_in_turn = false;
        self.is_stopping = false;
        self.is_made_an_interrupt = false;
    }
}
