//! A frame in one short line, without what is routine or empty.

use serde_json::Value;

/// Keys that are left out. `show` prints them.
const ROUTINE: &str = "
    uuid session_id timestamp role usage modelUsage model_usage total_cost_usd duration_ms duration_api_ms
    result_index fast_mode_state user_message_uuid signature run_id runId output_file task_description
    display_name permission_suggestions tool_use_result transcript_path agent_transcript_path cwd jsonrpc
    permission_mode clientInfo tools commands slash_commands agents models account capabilities apiKeySource
    claude_code_version output_style available_output_styles hook_on_failure_supported producer
    processed_at created_at updated_at model_request_start_id agent_name agent stats budget async_tools
    execution_identity";

/// Keys whose value speaks for itself.
const BARE: &str = "
    type subtype state text content message request response mcp_response event delta content_block
    stop_reason command_uuid";

fn is_in(list: &str, key: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == key)
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null() || other == false,
    }
}

fn is_routine(parent: &Value, key: &str) -> bool {
    let kind = parent["type"].as_str().unwrap_or_default();
    let is_event = kind.contains('.');
    match key {
        "type" => ["text", "message", "system", "stream_event"].contains(&kind),
        "id" => kind == "message" || (is_event && !kind.ends_with("tool_use")),
        "model" => kind == "message" || parent["subtype"] == "init",
        "permissionMode" | "current_permission_mode" => parent[key] == "default",
        "request_id" => kind == "error" || parent[key] == "r",
        "queued_turn_count" => parent[key] == 0,
        _ => is_in(ROUTINE, key),
    }
}

pub(super) fn of(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let telling =
                fields.iter().filter(|(key, field)| !is_blank(field) && !is_routine(value, key));
            let words = telling.map(|(key, field)| match field {
                _ if is_in(BARE, key) => of(field),
                Value::Array(_) => format!("{key}=[{}]", of(field)),
                Value::Object(_) => format!("{key}={{{}}}", of(field)),
                _ => format!("{key}={}", of(field)),
            });
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
        }
        Value::Array(items) => items.iter().map(of).collect::<Vec<_>>().join(", "),
        Value::String(word) if !word.is_empty() && !word.contains([' ', '\n']) => word.clone(),
        other => other.to_string(),
    }
}
