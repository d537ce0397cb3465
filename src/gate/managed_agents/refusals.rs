//! Decides which sends the service would refuse. The checker already knows, so it is asked: with
//! the server's whole log, and in lockstep, since the server does not have to guess its own state.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{Checker, Level, Options, Protocol};

/// The rules whose breach the service is known to refuse. It takes duplicates, and ignores routing.
const REFUSED: [&str; 16] = [
    "http/send-body",
    "event/outgoing-type",
    "event/outgoing-shape",
    "event/unknown-field",
    "event/empty-text",
    "event/system-message-position",
    "status/send-after-end",
    "status/message-at-budget",
    "action/answer-kind",
    "action/message-while-blocked",
    "confirm/known-call",
    "confirm/only-ask",
    "confirm/deny-message",
    "custom-tool/known-call",
    "outcome/limits",
    "outcome/one-at-a-time",
];

pub(super) struct Refusals {
    checker: Checker,
    /// The checker lets a retry pass in silence, so refusals are remembered until the log moves.
    refused: HashMap<String, (&'static str, String)>,
}

impl Default for Refusals {
    fn default() -> Self {
        let mut refusals =
            Self { checker: Checker::new(Options::default()), refused: HashMap::new() };
        refusals.checker.push_line(
            json!({ "capture": 1, "protocol": Protocol::ManagedAgents, "lockstep": true })
                .to_string(),
        );
        refusals.exchange("GET", "", &Value::Null);
        refusals.reply(200, json!({ "async_tools": { "type": "disabled" } }));
        refusals
    }
}

impl Refusals {
    pub(super) fn logged(&mut self, event: &Value) {
        self.refused.clear();
        self.checker.push_line(json!({ "from": "agent", "frame": event }).to_string());
    }

    /// The rule and the reason, if the send is to be refused. Follow it with [`Self::reply`].
    pub(super) fn objection(&mut self, body: &Value) -> Option<(&'static str, String)> {
        let types = body["events"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|event| event["type"].as_str());
        let unknown =
            types.into_iter().find(|name| crate::wire::managed_agents::SENT.get(name).is_none());
        let unknown =
            unknown.map(|name| ("event/outgoing-type", format!("unknown event type `{name}`")));
        let objection = self.exchange("POST", "/events", body).or(unknown);
        self.refused.extend(objection.map(|objection| (body.to_string(), objection)));
        self.refused.get(&body.to_string()).cloned()
    }

    fn exchange(
        &mut self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Option<(&'static str, String)> {
        let request = json!({ "id": 0, "method": method, "path": format!("/v1/sessions/s{path}"), "body": body });
        let findings =
            self.checker.push_line(json!({ "from": "host", "request": request }).to_string());
        let is_tolerated =
            |rule, level| rule == "event/system-message-position" && level == Level::Warning;
        let refusal = findings.iter().find(|finding| {
            REFUSED.contains(&finding.rule) && !is_tolerated(finding.rule, finding.level)
        });
        refusal.map(|finding| (finding.rule, finding.message.clone()))
    }

    pub(super) fn reply(&mut self, status: u16, body: Value) {
        self.checker.push_line(
            json!({ "from": "agent", "response": { "id": 0, "status": status, "body": body } })
                .to_string(),
        );
    }
}
