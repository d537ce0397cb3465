//! Legal sessions of any length, with frames of the sizes that real ones have.

use serde_json::{Value, json};

/// Stands for the number of the round, which keeps ids and counters fresh.
const ROUND: &str = "@ROUND@";
const COUNT: &str = "\"@COUNT@\"";
const PROSE: &str = "The tests pass, and the build is clean. I changed \"config.toml\" to match.\n";

/// One round of a session, to be repeated.
pub(crate) struct Round(String);

impl Round {
    fn of(frames: impl IntoIterator<Item = Value>) -> Self {
        Self(frames.into_iter().map(|frame| format!("{frame}\n")).collect())
    }

    pub(crate) fn numbered(&self, number: usize) -> String {
        self.0.replace(ROUND, &format!("{number:08x}")).replace(COUNT, &number.to_string())
    }
}

fn id(name: u32) -> String {
    format!("{ROUND}-0000-4000-8000-{name:012}")
}

fn usage() -> Value {
    json!({ "input_tokens": 100, "output_tokens": 12, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "service_tier": "standard" })
}

/// A turn with a tool call and an answer that streams in `deltas` pieces.
pub(crate) fn stream_json(deltas: usize) -> Round {
    let prompt = id(1);
    let call = format!("toolu_{ROUND}");
    let state =
        |state| json!({ "type": "command_lifecycle", "command_uuid": prompt, "state": state });
    let event =
        |event| json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null });
    let message = |content| json!({ "id": format!("msg_{ROUND}"), "type": "message", "role": "assistant", "model": "claude-model", "content": content, "stop_reason": null, "usage": usage() });
    let assistant = |block| json!({ "type": "assistant", "message": message(json!([block])), "parent_tool_use_id": null, "user_message_uuid": prompt, "user_message_uuids": [prompt] });
    let names = |kind: &str, count| (0..count).map(|n| format!("{kind}-{n}")).collect::<Vec<_>>();
    let head = [
        state("queued"),
        state("started"),
        json!({ "type": "system", "subtype": "init", "cwd": "/project", "tools": names("Tool", 25), "mcp_servers": [], "model": "claude-model", "permissionMode": "default", "slash_commands": names("command", 45), "skills": names("skill", 18), "agents": names("agent", 5), "apiKeySource": "none", "output_style": "default", "plugins": [], "claude_code_version": "2.1.358" }),
        assistant(
            json!({ "type": "tool_use", "id": call, "name": "Bash", "input": { "command": "cargo test", "description": "Run the tests" } }),
        ),
        json!({ "type": "user", "message": { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": call, "content": PROSE.repeat(6), "is_error": false }] }, "parent_tool_use_id": null, "tool_use_result": { "stdout": PROSE.repeat(6), "stderr": "", "interrupted": false } }),
        event(json!({ "type": "message_start", "message": message(json!([])) })),
        event(
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        ),
    ];
    let delta = event(
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "The tests pass, " } }),
    );
    let tail = [
        assistant(json!({ "type": "text", "text": PROSE.repeat(2) })),
        event(json!({ "type": "content_block_stop", "index": 0 })),
        event(json!({ "type": "message_stop" })),
        json!({ "type": "result", "subtype": "success", "is_error": false, "duration_ms": 900, "duration_api_ms": 700, "num_turns": 2, "result": PROSE.repeat(2), "stop_reason": "end_turn", "total_cost_usd": "@COUNT@", "usage": usage(), "modelUsage": { "claude-model": { "inputTokens": 200, "outputTokens": 24, "cacheReadInputTokens": 0, "cacheCreationInputTokens": 0, "webSearchRequests": 0, "costUSD": 0.01, "contextWindow": 200_000, "maxOutputTokens": 64_000 } }, "permission_denials": [], "terminal_reason": "completed", "user_message_uuid": prompt, "user_message_uuids": [prompt], "result_index": "@COUNT@" }),
        state("completed"),
    ];
    Round::of(head.into_iter().chain(std::iter::repeat_n(delta, deltas)).chain(tail).zip(2..).map(
        |(mut frame, name)| {
            frame["uuid"] = id(name).into();
            frame["session_id"] = "18d5f57b-3ed8-4275-a60e-699eea3826c8".into();
            frame
        },
    ))
}

pub(crate) fn managed_agents() -> Round {
    let id = |name: usize| format!("sevt_01{ROUND}{name:014}");
    let text = |times| json!([{ "type": "text", "text": PROSE.repeat(times) }]);
    let events = [
        json!({ "type": "session.status_running" }),
        json!({ "type": "user.message", "content": text(1) }),
        json!({ "type": "span.model_request_start" }),
        json!({ "type": "agent.tool_use", "name": "bash", "input": { "command": "cargo test" }, "evaluated_permission": "allow" }),
        json!({ "type": "span.model_request_end", "model_request_start_id": id(2), "is_error": false, "model_usage": usage() }),
        json!({ "type": "agent.tool_result", "tool_use_id": id(3), "content": text(12), "is_error": false }),
        json!({ "type": "agent.message", "content": text(4) }),
        json!({ "type": "session.status_idle", "stop_reason": { "type": "end_turn" } }),
    ];
    Round::of(events.into_iter().enumerate().map(|(name, mut event)| {
        event["id"] = id(name).into();
        event["processed_at"] = "2026-01-05T10:00:00.000Z".into();
        event
    }))
}

/// Rounds that each leave something open, so that a rule which rescans would be quadratic.
pub(crate) fn pileups() -> [(&'static str, Round); 6] {
    let result = json!({ "type": "result" });
    let call = json!({ "type": "agent.custom_tool_use", "id": id(1), "name": "lookup" });
    let thread =
        json!({ "type": "session.thread_status_running", "id": id(2), "session_thread_id": id(3) });
    let idle = json!({ "type": "session.status_idle", "id": id(4), "stop_reason": { "type": "requires_action", "event_ids": [id(1)] } });
    [
        ("queued commands", vec![json!({ "type": "user", "uuid": id(1), "message": { "role": "user", "content": "Hi" } }), json!({ "type": "command_lifecycle", "command_uuid": id(1), "state": "queued" }), result.clone()]),
        ("open requests", vec![json!({ "type": "control_request", "request_id": id(1), "request": { "subtype": "can_use_tool", "tool_name": "Bash", "input": {}, "tool_use_id": id(2) } }), result]),
        ("open tool calls", vec![json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "id": id(1) }] } })]),
        ("findings", vec![json!({ "type": "result", "result_index": 1 })]),
        ("open Managed Agents calls and threads", vec![call, thread, idle, json!({ "type": "user.message", "content": [] })]),
        ("held-back turns", vec![json!({ "type": "system", "subtype": "init" }), json!({ "type": "assistant", "message": { "content": [] } })]),
    ]
    .map(|(name, frames)| (name, Round::of(frames)))
}
