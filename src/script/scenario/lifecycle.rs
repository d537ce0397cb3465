//! Supplies the lifecycle frames that a scenario of literal frames leaves out. Without them no turn
//! would take up its prompt, and the host would be blamed for showing an answer.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    script::{agent_step::AgentStep, step::Step},
    wire::json::text,
};

fn lifecycle(uuid: &str, state: &str) -> Step {
    let frame = json!({ "type": "command_lifecycle", "command_uuid": uuid, "state": state });
    Step::Agent(AgentStep { frame: Some(frame), ..AgentStep::default() }.into())
}

fn is_sign_of_a_turn(frame: &Value) -> bool {
    let is_output = frame["type"] == "assistant" && frame["parent_tool_use_id"].is_null();
    is_output || frame["type"] == "result" || frame["subtype"] == "init"
}

/// A waiting prompt starts with the next turn that is not the agent's own, or with the running one
/// if that one's result names it.
pub(super) fn supply(steps: Vec<Step>) -> Vec<Step> {
    let frames: Vec<_> =
        steps.iter().map(|step| step.frame().cloned().unwrap_or_default()).collect();
    let reported: HashSet<_> =
        frames.iter().map(|frame| (text(&frame["command_uuid"]), text(&frame["state"]))).collect();
    let is_reported =
        |uuid: &str, states: &[&str]| states.iter().any(|state| reported.contains(&(uuid, *state)));
    // The first of these is always the result of the turn at hand.
    let mut results = frames.iter().filter(|frame| frame["type"] == "result").peekable();
    let (mut waiting, mut running) = (Vec::<String>::new(), Vec::<String>::new());
    let (mut supplied, mut is_in_turn) = (Vec::new(), false);
    for (step, frame) in steps.into_iter().zip(&frames) {
        waiting.extend(
            step.send().map(|id| format!("${id}")).filter(|uuid| !is_reported(uuid, &["started"])),
        );
        match (frame["command_uuid"].as_str(), frame["state"].as_str()) {
            (Some(uuid), Some("started")) => running.push(uuid.to_owned()),
            (Some(uuid), Some(state)) if state != "queued" => waiting.retain(|other| other != uuid),
            _ => {}
        }
        if is_sign_of_a_turn(frame) {
            let result = results.peek().copied().unwrap_or(&Value::Null);
            let is_unprompted =
                result["origin"]["kind"].as_str().is_some_and(|kind| kind != "human");
            let joins = |uuid: &mut String| match result["user_message_uuids"].as_array() {
                Some(named) => named.iter().any(|name| name == uuid),
                None => !is_in_turn && !is_unprompted,
            };
            for uuid in waiting.extract_if(.., joins) {
                supplied.push(lifecycle(&uuid, "started"));
                running.push(uuid);
            }
            is_in_turn = frame["type"] != "result";
        }
        supplied.push(step);
        if frame["type"] == "result" {
            results.next();
            let was_stopped = frame["terminal_reason"]
                .as_str()
                .is_some_and(|reason| reason.starts_with("aborted"));
            let state = if was_stopped { "cancelled" } else { "completed" };
            let ends = ["completed", "cancelled", "discarded", "refused"];
            supplied.extend(
                running
                    .drain(..)
                    .filter(|uuid| !is_reported(uuid, &ends))
                    .map(|uuid| lifecycle(&uuid, state)),
            );
        }
    }
    supplied
}
