//! The fields that the CLI writes and a scenario leaves out.

use serde_json::{Value, json};

pub(super) const VERSION: &str = "2.1.358";
const MODEL: &str = "claude-stand-in";

pub(super) fn uuid() -> String {
    let digits = format!("{:016x}{:016x}", crate::gate::random(), crate::gate::random());
    format!(
        "{}-{}-4{}-8{}-{}",
        &digits[..8],
        &digits[8..12],
        &digits[13..16],
        &digits[17..20],
        &digits[20..]
    )
}

fn usage() -> Value {
    json!({ "input_tokens": 100, "output_tokens": 12, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0 })
}

pub(super) fn init(permission_mode: &str) -> Value {
    json!({
        "cwd": "/", "tools": ["Bash", "Read", "Task"], "mcp_servers": [], "model": MODEL, "permissionMode": permission_mode,
        "slash_commands": [], "apiKeySource": "ANTHROPIC_API_KEY", "claude_code_version": VERSION, "output_style": "default",
        "agents": [], "skills": [], "plugins": [],
        "capabilities": ["interrupt_receipt_v1", "interrupt_cancel_queued_v1", "msg_lifecycle_v1"],
    })
}

pub(super) fn assistant() -> Value {
    let message = json!({
        "id": format!("msg_{:016x}", crate::gate::random()), "type": "message", "role": "assistant", "model": MODEL,
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage(),
    });
    json!({ "message": message, "parent_tool_use_id": null })
}

pub(super) fn result(subtype: &str, index: u32, text: &str) -> Value {
    let cost = 0.000_64 * f64::from(index + 1);
    let mut result = json!({
        "subtype": subtype, "is_error": subtype != "success", "duration_ms": 20, "duration_api_ms": 10, "num_turns": 1,
        "stop_reason": "end_turn", "total_cost_usd": cost, "usage": usage(), "modelUsage": {}, "permission_denials": [],
        "terminal_reason": "completed", "queued_turn_count": 0, "result_index": index,
    });
    match subtype {
        "success" => result["result"] = text.into(),
        _ => {
            (result["errors"], result["stop_reason"]) =
                (json!(["The turn did not finish."]), Value::Null)
        }
    }
    result
}

/// The stream events before an assistant frame, and those after it.
pub(super) fn partials(message: &Value) -> (Vec<Value>, Vec<Value>) {
    let mut head = message.clone();
    head["content"] = json!([]);
    let (mut before, mut after) =
        (vec![json!({ "type": "message_start", "message": head })], Vec::new());
    for (index, block) in message["content"].as_array().into_iter().flatten().enumerate() {
        before.append(&mut after);
        let mut empty = block.clone();
        let deltas = match (block["type"].as_str(), block["text"].as_str()) {
            (Some("text"), Some(text)) => {
                empty["text"] = "".into();
                text.split_inclusive(", ")
                    .map(|piece| json!({ "type": "text_delta", "text": piece }))
                    .collect()
            }
            (Some("tool_use"), _) => {
                empty["input"] = json!({});
                vec![
                    json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() }),
                ]
            }
            _ => Vec::new(),
        };
        before
            .push(json!({ "type": "content_block_start", "index": index, "content_block": empty }));
        before.extend(
            deltas.into_iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        after.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let calls = message["content"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|block| block["type"] == "tool_use");
    let delta = json!({ "stop_reason": if calls { "tool_use" } else { "end_turn" }, "stop_sequence": null });
    after.extend([
        json!({ "type": "message_delta", "delta": delta, "usage": usage() }),
        json!({ "type": "message_stop" }),
    ]);
    (before, after)
}

/// The payload of the reply to a routine request, or `None` if it gets an error.
pub(super) fn reply(request: &Value) -> Option<Value> {
    let models = json!([{ "value": "default", "resolvedModel": MODEL, "displayName": "Default", "description": "A scripted stand-in" }]);
    Some(match request["subtype"].as_str()? {
        "initialize" => json!({
            "commands": [], "agents": [], "output_style": "default", "available_output_styles": ["default"], "models": models,
            "account": { "apiKeySource": "ANTHROPIC_API_KEY", "apiProvider": "firstParty" },
            "settings_applied": !request["settings"].is_null(), "hook_on_failure_supported": true,
        }),
        "list_models" => json!({ "models": models }),
        "mcp_status" => json!({ "mcpServers": [] }),
        "mcp_set_servers" => json!({ "added": [], "removed": [], "errors": {} }),
        "get_binary_version" => json!({ "version": VERSION }),
        "get_settings" => json!({ "effective": {}, "sources": [] }),
        "cancel_async_message" => json!({ "cancelled": false }),
        "set_permission_mode" => json!({ "mode": request["mode"] }),
        "end_session"
        | "stop_task"
        | "rename_session"
        | "apply_flag_settings"
        | "update_settings"
        | "seed_read_state" => json!({}),
        subtype if subtype.starts_with("set_") => json!({}),
        _ => return None,
    })
}

/// A whole turn, for a prompt that the script does not know.
pub(super) fn plain_turn() -> [Value; 3] {
    [
        json!({ "type": "system", "subtype": "init" }),
        json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": "OK." }] } }),
        json!({ "type": "result" }),
    ]
}
