//! The steps of a Managed Agents log.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Obstacle, Replay, items, text, timeline};
use crate::{Outcome, capture::Feature, wire::json::without};

/// The stand-in gives each of these its live value.
const LIVE: [&str; 1] = ["processed_at"];

struct ReplayedSession<'a> {
    replay: &'a mut Replay,
    /// The labels of the sends that have no ending yet.
    open: Vec<String>,
    subagents: HashSet<&'a Value>,
    /// The calls that an idle has named, and those that have been answered.
    named: HashSet<&'a Value>,
    answered: HashSet<&'a Value>,
    calls: Vec<&'a Value>,
}

pub(super) fn convert(records: &[Value], replay: &mut Replay) -> Result<(), Obstacle> {
    let (positions, events): (Vec<_>, Vec<_>) = history(records)?.into_iter().unzip();
    let header = json!({ "capture": 1, "protocol": "managed-agents" });
    let side = |event: &Value| if event["id"].is_null() { "host" } else { "agent" };
    let as_record = |event: &&Value| json!({ "from": side(event), "frame": event });
    let turns =
        timeline(&[header].into_iter().chain(events.iter().map(as_record)).collect::<Vec<_>>())
            .turns;
    let mut session = ReplayedSession {
        replay,
        open: Vec::new(),
        subagents: HashSet::new(),
        named: HashSet::new(),
        answered: HashSet::new(),
        calls: Vec::new(),
    };
    for turn in turns {
        let first = turn.first_line - 2;
        let last = turn.last_line - 2;
        if turn.outcome == Outcome::Open {
            session.replay.cut_at = positions.get(first).copied();
            break;
        }
        session.turn(events.get(first..=last).unwrap_or_default(), turn.outcome);
    }
    Ok(())
}

/// Each event of the session once, from streams and lists alike, with the position of its record. What
/// the host sent stands where its echo does, if the log has echoes.
fn history(records: &[Value]) -> Result<Vec<(usize, &Value)>, Obstacle> {
    let (mut all, mut ids, mut session) = (Vec::new(), HashSet::new(), None);
    let is_refused = |id: &Value| {
        records
            .iter()
            .any(|record| record["response"]["id"] == *id && record["response"]["status"] != 200)
    };
    let mut sends = HashSet::new();
    for (position, record) in records.iter().enumerate() {
        let (request, response) = (&record["request"], &record["response"]);
        let path = text(&request["path"]);
        if let Some((named, _)) = path
            .split_once("/events")
            .map(|(session, _)| session.split_once("/threads").unwrap_or((session, "")))
            && *session.get_or_insert(named) != named
        {
            return Err((position, "a second session begins; cut the log down to one".to_owned()));
        }
        if request["method"] == "POST" || path.contains("/threads") {
            sends.insert(&request["id"]);
        }
        let events = match record.get("frame") {
            Some(event) => std::slice::from_ref(event),
            None if request.is_object() && !is_refused(&request["id"]) => {
                items(&request["body"]["events"])
            }
            None if sends.contains(&response["id"]) => &[],
            None => items(&response["body"]["data"]),
        };
        let is_news = |event: &&Value| match event["id"].as_str() {
            Some(id) => text(&event["type"]).contains('.') && ids.insert(id.to_owned()),
            None => record["from"] == "host",
        };
        all.extend(events.iter().filter(is_news).map(|event| (position, event)));
    }
    let echoed = all.iter().filter(|(_, event)| event["id"].is_string());
    let echoed: HashSet<_> = echoed.map(|(_, event)| &event["type"]).collect();
    all.retain(|(_, event)| event["id"].is_string() || !echoed.contains(&event["type"]));
    Ok(all)
}

fn opens_turn(event: &Value) -> Option<&'static str> {
    match text(&event["type"]) {
        "user.message" => Some("send"),
        "user.define_outcome" => Some("define_outcome"),
        _ => None,
    }
}

impl<'a> ReplayedSession<'a> {
    fn turn(&mut self, events: &[&'a Value], outcome: Outcome) {
        // The echo of a turn's first message follows the statuses that it caused.
        let opener = events.iter().position(|event| opens_turn(event).is_some());
        let op = opener.and_then(|index| opens_turn(events[index]));
        self.open.push(self.replay.send(op.unwrap_or("send"), false));
        for (index, event) in events.iter().enumerate().filter(|(index, _)| Some(*index) != opener)
        {
            self.take(event, &events[index + 1..]);
        }
        self.replay.end_turn(&std::mem::take(&mut self.open), outcome);
    }

    fn take(&mut self, event: &'a Value, later: &[&'a Value]) {
        let kind = text(&event["type"]);
        let thread = &event["session_thread_id"];
        let mut step = without(event.clone(), &LIVE);
        match kind {
            _ if let Some(op) = opens_turn(event) => {
                return self.open.push(self.replay.send(op, true));
            }
            "user.interrupt" => return self.replay.write("user", json!({ "op": "interrupt" })),
            "user.tool_confirmation" | "user.custom_tool_result" | "user.tool_result" => {
                return self.answer(event);
            }
            _ if event["id"].is_null() => return,
            "session.thread_created" => {
                self.subagents.insert(thread);
            }
            // The live session's primary thread has another id.
            _ if kind.starts_with("session.thread_status") && !self.subagents.contains(thread) => {
                return;
            }
            "agent.custom_tool_use" => {
                self.replay.needs.insert(Feature::CustomTool);
                // The live host's own tool is called.
                step = without(step, &["name", "input"]);
            }
            "workflow_run.created" => {
                self.replay.needs.insert(Feature::Workflow);
            }
            _ => {}
        }
        if event["evaluated_permission"] == "ask" {
            self.replay.needs.insert(Feature::Ask);
        }
        if kind.ends_with("tool_use") {
            self.calls.push(event);
        }
        let awaited = items(&event["stop_reason"]["event_ids"])
            .iter()
            .filter(|_| kind == "session.status_idle");
        let news: Vec<_> = awaited.clone().filter(|id| self.named.insert(id)).collect();
        // The stand-in repeats an idle by itself.
        if news.is_empty() && awaited.count() > 0 {
            return;
        }
        self.replay.write("agent", json!({ "frame": step }));
        for call in news {
            self.infer_answer(call, later);
        }
    }

    /// Where the turn goes on with no answer in the log, the log lacks it.
    fn infer_answer(&mut self, id: &'a Value, later: &[&'a Value]) {
        let is_shown = later
            .iter()
            .any(|event| call_of(event) == id && text(&event["type"]).starts_with("user."));
        let Some(call) = self.calls.iter().find(|call| call["id"] == *id) else { return };
        if is_shown || self.answered.contains(id) {
            return;
        }
        let sight = if call["evaluated_permission"] == "ask" { "ask" } else { "tool_call" };
        if later.iter().any(|event| event["type"] == "user.interrupt") {
            return self.replay.write("user", json!({ "ev": sight, "id": id }));
        }
        let is_custom = call["type"] == "agent.custom_tool_use";
        let verdict =
            json!({ "type": "user.tool_confirmation", "tool_use_id": id, "result": "allow" });
        let result = json!({ "type": "user.custom_tool_result", "custom_tool_use_id": id });
        let answers = [(sight == "ask").then_some(verdict), is_custom.then_some(result)];
        for answer in answers.iter().flatten() {
            self.write_answer(answer);
        }
    }

    fn answer(&mut self, event: &'a Value) {
        if self.calls.iter().any(|call| call["id"] == *call_of(event)) {
            self.answered.insert(call_of(event));
            self.write_answer(event);
        }
    }

    fn write_answer(&mut self, event: &Value) {
        let kind = text(&event["type"]);
        let id = call_of(event);
        let op = match kind {
            "user.tool_confirmation" => {
                json!({ "op": "decide", "id": id, "allow": event["result"] == "allow" })
            }
            _ => {
                json!({ "op": "tool_result", "id": id, "text": "Done.", "is_error": event["is_error"] == true })
            }
        };
        if kind == "user.tool_result" {
            self.replay.needs.insert(Feature::SelfHosted);
        }
        self.replay.write("user", op);
        let key =
            if kind == "user.custom_tool_result" { "custom_tool_use_id" } else { "tool_use_id" };
        self.replay.write("host", json!({ "frame": { "type": kind, key: id } }));
    }
}

fn call_of(event: &Value) -> &Value {
    event.get("custom_tool_use_id").unwrap_or(&event["tool_use_id"])
}
