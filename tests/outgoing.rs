//! `OutgoingUserEvent` against what the `claude-api` crate, 0.6.0, serialises for each builder.

mod support;

use serde_json::json;
use turnspec::managed_agents::{
    ConfirmationResult, OutgoingUserEvent as Event, SessionEvent, UserContentBlock,
};

/// Builds the event that a vector's `call` describes.
fn build(call: &str) -> Event {
    if let Some((inner, thread)) = call.rsplit_once(".with_session_thread_id(") {
        return build(inner).with_session_thread_id(thread.trim_matches(['"', ')']));
    }
    let text = UserContentBlock::text;
    let result = |content, is_error, thread: Option<&str>| Event::CustomToolResult {
        custom_tool_use_id: "sevt_2".into(),
        content,
        is_error: Some(is_error),
        session_thread_id: thread.map(Into::into),
    };
    match call.split_once(" { ") {
        Some(("Message", "content: vec![] }")) => return Event::Message { content: Vec::new() },
        Some(("Message", _)) => return Event::Message { content: vec![text("One"), text("Two")] },
        Some(("ToolConfirmation", _)) => {
            return Event::ToolConfirmation {
                tool_use_id: "sevt_1".into(),
                result: ConfirmationResult::Deny,
                deny_message: None,
                session_thread_id: None,
            };
        }
        Some((_, fields)) if fields.contains("Some(true)") => {
            return result(vec![text("No such city")], true, None);
        }
        Some(_) => return result(Vec::new(), false, Some("sthr_1")),
        None => {}
    }
    let (name, arguments) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
    let strings = || serde_json::from_str::<Vec<String>>(&format!("[{arguments}]")).unwrap();
    match name {
        "message" => Event::message(&strings()[0]),
        "interrupt" => Event::interrupt(),
        "allow_tool" => Event::allow_tool(&strings()[0]),
        "deny_tool" => Event::deny_tool(&strings()[0], &strings()[1]),
        "custom_tool_result_text" => Event::custom_tool_result_text(&strings()[0], &strings()[1]),
        _ => Event::DefineOutcome(serde_json::from_str(arguments).unwrap()),
    }
}

#[test]
fn every_vector_is_reproduced_and_read_back() {
    let vectors = support::records("tests/data/outgoing-vectors.jsonl");
    let body = support::validator("managed-agents/send-body.json");
    assert_eq!(vectors.len(), 25);
    for vector in vectors {
        let event = build(vector["call"].as_str().unwrap());
        // As text, so that the order of the fields counts too.
        assert_eq!(serde_json::to_string(&event).unwrap(), vector["json"].to_string());
        assert_eq!(serde_json::from_value::<Event>(vector["json"].clone()).unwrap(), event);
        support::assert_valid(&body, &json!({ "events": [event] }));
    }
}

#[test]
fn an_echo_gives_back_the_event_with_its_unknown_blocks() {
    let content = json!([{ "type": "image", "source": { "type": "file", "file_id": "f" } }]);
    let echo: SessionEvent = json!({ "type": "user.message", "id": "sevt_1", "content": content })
        .to_string()
        .parse()
        .unwrap();
    assert_eq!(
        json!(echo.echoed().unwrap()),
        json!({ "type": "user.message", "content": content })
    );
}

/// A case of this size would not read as a story.
#[test]
fn a_rubric_is_limited_by_its_characters() {
    let broken_rules = |characters| {
        let rubric = json!({ "type": "text", "content": "é".repeat(characters) });
        let event = json!({ "type": "user.define_outcome", "description": "d", "rubric": rubric });
        let report = turnspec::check(format!("{event}\n"));
        report.findings.iter().map(|finding| finding.rule).collect::<Vec<_>>()
    };
    assert_eq!(broken_rules(262_144), [""; 0]);
    assert_eq!(broken_rules(262_145), ["outcome/limits"]);
    assert_eq!(broken_rules(300_000), ["outcome/limits"]);
}
