//! Entry points for `ci/fuzz`. Each drives a stand-in with no host, and returns the capture.

use serde_json::json;

use super::{
    link::Link,
    managed_agents::{self, Service, http},
    scenario::{Op, Scenario, Step},
    stage::{Stage, StandIn},
    stream_json::{self, Cli, relay::Hello},
    transcript::Transcript,
    user::User,
};
use crate::Protocol;

/// Requests, with a NUL byte after each.
pub fn http(bytes: &[u8]) -> String {
    let (mut service, mut stage) = (
        Service::default(),
        Stage::new(Transcript::new(Protocol::ManagedAgents, ""), User::new(false)),
    );
    let _ = bytes.split(|byte| *byte == 0).enumerate().try_for_each(|(id, bytes)| {
        service.handle(&Link::detached(id), request(bytes), &mut stage)?;
        service.settle(true, &mut stage)
    });
    stage.transcript.capture()
}

fn request(bytes: &[u8]) -> managed_agents::Message {
    http::read_request(bytes)
        .map_or_else(managed_agents::Message::Bad, managed_agents::Message::Request)
}

/// The text of a scenario.
pub fn scenario(text: &str) -> String {
    let Ok(scenario) = Scenario::parse("", &text.replace("$FILL", "")) else {
        return String::new();
    };
    if scenario.protocol == Protocol::ManagedAgents {
        let head = "HTTP/1.1\r\nx-api-key: k\r\nanthropic-beta: managed-agents-2026-04-01\r\ncontent-length:";
        let body = json!({ "events": [{ "type": "user.message", "content": [] }] }).to_string();
        let stream =
            request(format!("GET /v1/sessions/s/events/stream {head} 0\r\n\r\n").as_bytes());
        return drive::<Service>(&scenario, stream, |_| {
            request(
                format!("POST /v1/sessions/s/events {head} {}\r\n\r\n{body}", body.len())
                    .as_bytes(),
            )
        });
    }
    let flags = "--input-format=stream-json --output-format=stream-json --include-partial-messages --permission-prompt-tool=stdio";
    let hello = Hello {
        token: 0,
        arguments: flags.split(' ').map(str::to_owned).collect(),
        switches: Vec::new(),
    };
    let initialize = json!({ "type": "control_request", "request_id": "i", "request": { "subtype": "initialize", "rapidFollowupPreempt": true } });
    drive::<Cli>(&scenario, stream_json::Message::Hello(hello), |id| {
        stream_json::Message::Stdin(
            format!(
                "{initialize}\n{}\n",
                json!({ "type": "user", "uuid": id, "message": { "role": "user", "content": id } })
            )
            .into(),
        )
    })
}

fn drive<S: StandIn + Default>(
    scenario: &Scenario,
    first: S::Message,
    prompt: impl Fn(&str) -> S::Message,
) -> String {
    let (mut agent, link) = (S::default(), Link::detached(0));
    let mut stage = Stage::new(Transcript::new(scenario.protocol, ""), User::new(false));
    let _ = agent.handle(&link, first, &mut stage);
    let _ = scenario.steps.iter().try_for_each(|step| match step {
        Step::Agent(step) => agent.perform(step, &mut stage),
        Step::Op(op @ Op::Send { id }) => {
            stage.user.act(op);
            agent.handle(&link, prompt(id), &mut stage)
        }
        _ => agent.settle(false, &mut stage),
    });
    stage.transcript.capture()
}
