//! Sessions between the Managed Agents service and a correct host.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::pick;
use crate::{
    Protocol,
    agent::{
        Millis,
        service::{READY_SESSION, Setup},
    },
    capture::writer,
    stand_in::api::Api,
    transport::{
        connection::Connection,
        http::{Arrival, Request},
        server::Note,
    },
    wire::managed_agents::route::BETA,
};

fn call(rng: &mut Rng) -> Value {
    json!({
        "tool": pick(rng, &["lookup", "lookup", "Bash", "mcp__docs__search", "no_such_tool"]),
        "asks": rng.bool(), "denied": rng.u8(..8) == 0, "takes": pick(rng, &[0, 300]), "fails": rng.u8(..6) == 0,
    })
}

fn step(rng: &mut Rng, may_delegate: bool) -> Value {
    match rng.u8(..20) {
        0..=2 => {
            json!({ "text": "It rains.", "stall": pick(rng, &[0, 100]), "lingers": pick(rng, &[0, 50]), "grade": pick(rng, &["satisfied", "needs_revision", "failed"]) })
        }
        3 => json!([{ "thinking": "Hm.", "stall": 40 }, { "text": "It snows." }]),
        4 | 5 => (0..rng.u8(2..8)).map(|_| call(rng)).collect(),
        6 => json!({ "wait": 200 }),
        7 => json!({ "retry": 529 }),
        8 if rng.bool() => json!({ "error": 500 }),
        8 => json!({ "compact": "So far, rain." }),
        9 if may_delegate => {
            json!({ "stop": pick(rng, &["refusal", "budget", "budget", "terminated", "deleted"]) })
        }
        10 if may_delegate => {
            json!({ "tool": "Workflow", "input": { "phases": ["one", "two"] }, "takes": 900 })
        }
        11..=13 if may_delegate => (0..rng.u8(1..3))
            .map(|_| json!({ "tool": "Agent", "reply": [step(rng, false), step(rng, false)] }))
            .collect(),
        _ => call(rng),
    }
}

/// It streams one session, and acts on all that it has read.
struct Host {
    rng: Rng,
    api: Api,
    now: Millis,
    capture: String,
    requests: usize,
    is_worker: bool,
    /// Each call that is open, with whether it still needs a verdict.
    calls: Vec<(Value, bool)>,
    /// The type of the latest status event, and its stop reason.
    status: (String, String),
    is_in_turn: bool,
}

impl Host {
    fn start(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let reply: Vec<_> = (0..rng.u8(..6)).map(|_| step(&mut rng, true)).collect();
        let replies = super::replies(
            &json!({ "when": "Hi", "reply": reply }).to_string(),
            crate::Protocol::ManagedAgents,
        );
        let setup = Setup {
            seed,
            is_self_hosted: rng.u8(..4) == 0,
            has_workflows: rng.bool(),
            ..Setup::default()
        };
        let mut header = writer::header(Protocol::ManagedAgents, "", "synthetic");
        header["lockstep"] = true.into();
        header["complete"] = true.into();
        let is_worker = setup.is_self_hosted;
        let api = Api::new(setup, replies, 1);
        let capture = format!("{header}\n");
        Self {
            rng,
            api,
            now: 1,
            capture,
            requests: 0,
            is_worker,
            calls: Vec::new(),
            status: Default::default(),
            is_in_turn: false,
        }
    }

    fn request(&mut self, method: &str, path: &str, body: Value) {
        self.requests += 1;
        let headers =
            [("x-api-key", "k"), ("anthropic-version", "2023-06-01"), ("anthropic-beta", BETA)];
        let request = Request {
            method: method.to_owned(),
            path: format!("/v1/sessions/{READY_SESSION}{path}"),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            body: body.to_string().into(),
        };
        self.feed(Some((Connection::detached(self.requests), Arrival::Request(request))));
    }

    fn send(&mut self, event: Value) {
        self.request("POST", "/events", json!({ "events": [event] }));
    }

    fn feed(&mut self, arrival: Option<(Connection, Arrival)>) {
        for note in self.api.on(self.now, arrival) {
            match note {
                Note::Record(from, members) => {
                    let record = writer::record(Duration::from_millis(self.now), from, members);
                    if record.contains(r#""via":1}"#) {
                        self.read(&serde_json::from_str::<Value>(&record).unwrap()["frame"]);
                    }
                    self.capture += &(record + "\n");
                }
                Note::Refused(_, why) | Note::Gap(why) => panic!("{why}\n{}", self.capture),
                _ => {}
            }
        }
    }

    fn read(&mut self, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        let permission = &event["evaluated_permission"];
        let is_worker = self.is_worker;
        let is_ours = |call: &Value| {
            call["type"] == "agent.custom_tool_use"
                || (is_worker && call["type"] == "agent.tool_use")
        };
        if kind.ends_with("tool_use")
            && permission != "deny"
            && (permission == "ask" || is_ours(event))
        {
            self.calls.push((event.clone(), permission == "ask"));
        } else if kind.starts_with("session.status_") || kind == "session.deleted" {
            self.status = (
                kind.to_owned(),
                event["stop_reason"]["type"].as_str().unwrap_or_default().to_owned(),
            );
            self.is_in_turn = kind != "session.status_idle" || self.status.1 == "requires_action";
            self.calls.retain(|_| self.is_in_turn);
        }
        self.calls.retain_mut(|(call, needs_verdict)| {
            let is_answered = ["tool_use_id", "custom_tool_use_id", "mcp_tool_use_id"]
                .iter()
                .any(|key| event[key] == call["id"]);
            *needs_verdict &= !is_answered;
            !is_answered || (event["result"] == "allow" && is_ours(call))
        });
    }

    fn has_ended(&self) -> bool {
        ["session.status_terminated", "session.deleted"].contains(&self.status.0.as_str())
    }

    /// Answers a call, or lets time pass. Returns whether there was either to do.
    fn go_on(&mut self) -> bool {
        match self.api.next_timer() {
            _ if self.has_ended() => return false,
            Some(due) if self.calls.is_empty() || self.rng.bool() => {
                self.now = self.now.max(due);
                self.feed(None);
            }
            _ if self.status.1 == "budget_reached" => {
                self.request("POST", "", json!({ "budget": null }))
            }
            _ if self.calls.is_empty() => return false,
            _ => {
                let (call, needs_verdict) = pick(&mut self.rng, &self.calls);
                let mut answer = match call["type"].as_str() {
                    _ if needs_verdict => {
                        json!({ "type": "user.tool_confirmation", "tool_use_id": call["id"], "result": pick(&mut self.rng, &["allow", "deny"]) })
                    }
                    Some("agent.tool_use") => {
                        json!({ "type": "user.tool_result", "tool_use_id": call["id"] })
                    }
                    _ => {
                        json!({ "type": "user.custom_tool_result", "custom_tool_use_id": call["id"] })
                    }
                };
                answer["session_thread_id"] = call["session_thread_id"].clone();
                self.send(answer);
            }
        }
        true
    }

    fn run(mut self) -> String {
        self.request(
            "GET",
            "/events/stream?event_deltas[]=agent.message&event_deltas[]=agent.thinking",
            Value::Null,
        );
        for _ in 0..self.rng.u8(4..24) {
            let may_speak =
                !["requires_action", "budget_reached"].contains(&self.status.1.as_str());
            match self.rng.u8(..14) {
                _ if self.has_ended() => break,
                0 if may_speak && self.api.next_timer().is_none() && !self.is_in_turn => {
                    self.send(json!({ "type": "user.define_outcome", "description": "Hi", "rubric": { "type": "text", "content": "Short." } }))
                }
                pick if may_speak && (pick == 1 || (pick > 4 && !self.is_in_turn)) => {
                    self.send(json!({ "type": "user.message", "content": [{ "type": "text", "text": "Hi" }] }))
                }
                2 => self.send(json!({ "type": "user.interrupt" })),
                3 => {
let path = pick(&mut self.rng, &["", "/events", "/threads"]);
self.request("GET", path, Value::Null)
}
                _ => { self.go_on(); }
            }
        }
        assert!((0..10_000).any(|_| !self.go_on()), "it never comes to rest:\n{}", self.capture);
        self.capture
    }
}

#[test]
fn seeded_sessions_pass_the_checker() {
    let rules = [
        "confirm/gate-holds",
        "thread/route-matches",
        "outcome/evaluation-order",
        "workflow/run-order",
        "delta/prefix",
    ];
    super::check_sessions(|seed| Host::start(seed).run(), &rules);
}
