//! Entry points for `ci/tools/fuzz`. Each drives a stand-in with no host, and returns the capture.

use serde_json::json;

use super::{
    managed_agents::Api, recorder::Recorder, stand_in::StandIn, state::State, stream_json::Cli,
};
use crate::{
    Protocol,
    agent::service::Setup,
    script::{
        scenario::Scenario,
        step::{Op, Step},
    },
    transport::{
        connection::Connection,
        http,
        relay::{Hello, Report},
        stdio::{Arrival, Start},
    },
};

const HEADERS: &str =
    "x-api-key: k\r\nanthropic-version: 2023-06-01\r\nanthropic-beta: managed-agents-2026-04-01";

fn new_state(protocol: Protocol) -> State {
    State::new(Recorder::new(
        crate::capture::writer::header(protocol, "", "synthetic"),
        &Default::default(),
        &Default::default(),
    ))
}

fn new_api(scenario: &Scenario) -> Api {
    Api::new(scenario, Setup::default(), &[])
}

fn read(bytes: &[u8]) -> http::Arrival {
    http::read_request([bytes]).map_or_else(http::Arrival::Bad, http::Arrival::Request)
}

/// Requests, with a NUL byte after each.
pub fn http(bytes: &[u8]) -> String {
    let script = r#"{"protocol":"managed-agents","scenario":{}}
        {"from":"user","op":"send","id":"A"}"#;
    let mut state = new_state(Protocol::ManagedAgents);
    if let Ok(mut api) = Scenario::parse("", script).as_ref().map(new_api) {
        for (id, bytes) in bytes.split(|byte| *byte == 0).enumerate() {
            let _ = (
                api.handle(&Connection::detached(id), read(bytes), &mut state),
                api.settle(true, &mut state),
            );
        }
    }
    state.recorder.finish().0
}

/// The text of a scenario.
pub fn scenario(text: &str) -> String {
    let Ok(scenario) = Scenario::parse("", &text.replace("$FILL", "")) else {
        return String::new();
    };
    if scenario.protocol == Protocol::ManagedAgents {
        let request = |line: &str, body: &str| {
            read(
                format!(
                    "{line} HTTP/1.1\r\n{HEADERS}\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
                .as_bytes(),
            )
        };
        let body = json!({ "events": [{ "type": "user.message", "content": [{ "type": "text", "text": "Hi" }] }] });
        let stream = request("GET /v1/sessions/sesn_turnspec/events/stream", "");
        return drive(new_api(&scenario), &scenario, stream, |_| {
            request("POST /v1/sessions/sesn_turnspec/events", &body.to_string())
        });
    }
    let flags = "--input-format=stream-json --output-format=stream-json --verbose --include-partial-messages --permission-prompt-tool=stdio";
    let start = Start { argv: flags.split(' ').map(str::to_owned).collect(), ..Start::default() };
    let initialize = json!({ "type": "control_request", "request_id": "i", "request": { "subtype": "initialize", "rapidFollowupPreempt": true } });
    drive(
        Cli::new(&scenario, &[], 0),
        &scenario,
        Report::Hello(Hello { start, ..Hello::default() }),
        |id| {
            let prompt =
                json!({ "type": "user", "uuid": id, "message": { "role": "user", "content": id } });
            Report::Arrival(Arrival::Stdin(format!("{initialize}\n{prompt}\n").into()))
        },
    )
}

fn drive<S: StandIn>(
    mut agent: S,
    scenario: &Scenario,
    first: S::Message,
    prompt: impl Fn(&str) -> S::Message,
) -> String {
    let connection = Connection::detached(0);
    let mut state = new_state(scenario.protocol);
    let _ = agent.handle(&connection, first, &mut state);
    let _ = scenario.steps.iter().try_for_each(|step| {
        agent.approach(step, &mut state)?;
        match step {
            Step::Agent(_) | Step::Model(_) => agent.perform(step, &mut state),
            Step::Op(op @ Op::Send { id, .. }) => {
                state.act(op);
                agent.handle(&connection, prompt(id), &mut state)
            }
            _ => agent.settle(false, &mut state),
        }
    });
    state.recorder.finish().0
}

#[test]
fn the_entry_points_reach_the_agents() {
    for protocol in ["stream-json", "managed-agents"] {
        let name = format!("hosts/{protocol}/turn/plain.jsonl");
        let (_, text) = crate::cases::CASES.iter().find(|(path, _)| *path == name).unwrap();
        assert!(scenario(text).contains("raining in Oslo"), "{}", scenario(text));
    }
    assert!(
        http(format!("GET /v1/sessions/sesn_turnspec HTTP/1.1\r\n{HEADERS}\r\n\r\n").as_bytes())
            .contains(r#""status":"idle""#)
    );
}
