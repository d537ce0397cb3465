//! The host's requests that change nothing in the model. Replies have the fields that the SDK's types
//! declare.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    catalogue::{self, CONTEXT_WINDOW},
    context::Context,
};

/// A payload, which may be `null` for none, or an error.
pub(super) type Reply = Result<Value, String>;

pub(super) fn field<'a, T>(
    request: &'a Value,
    key: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<T, String> {
    read(&request[key]).ok_or_else(|| {
        format!("Invalid {} request: `{key}` is missing or of the wrong type", request["subtype"])
    })
}

pub(super) fn text<'a>(request: &'a Value, key: &str) -> Result<&'a str, String> {
    field(request, key, Value::as_str)
}

pub(super) fn agents(cx: &Context) -> Value {
    cx.agents().map(|(name, about)| json!({ "name": name, "description": about })).collect()
}

pub(super) fn answer(subtype: &str, request: &Value, cx: &Context) -> Reply {
    let cwd = cx.setup.cwd.to_string_lossy();
    Ok(match subtype {
        "set_max_thinking_tokens" => field(request, "max_thinking_tokens", |tokens| {
            (tokens.is_null() || tokens.is_u64()).then_some(Value::Null)
        })?,
        "set_has_subscribers" | "seed_read_state" | "mcp_message" => Value::Null,
        "get_binary_version" => {
            json!({ "version": cx.setup.version, "buildTime": "2026-12-24T00:00:00Z" })
        }
        "get_context_usage" => context_usage(cx),
        "get_session_cost" => json!({ "text": cx.usage.summary() }),
        "get_usage" => json!({
            "session": {
                "total_cost_usd": cx.usage.cost(), "total_api_duration_ms": 0, "total_duration_ms": 0,
                "total_lines_added": 0, "total_lines_removed": 0, "model_usage": cx.usage.by_model(),
            },
            "subscription_type": null, "rate_limits_available": false, "rate_limits": null, "behaviors": null,
        }),
        "get_settings" => json!({
            "effective": cx.options.settings,
            "sources": [{ "source": "flagSettings", "settings": cx.options.settings }],
            "applied": { "model": cx.options.model, "effort": null },
        }),
        "get_hooks_listing" => json!({
            "events": [], "hooks": [], "eventCatalog": [],
            "policy": {
                "disabledByPolicy": false, "managedOnly": false, "pluginOnly": false, "allDisabled": false,
                "policyHookCount": 0,
            },
        }),
        "list_models" => json!({ "models": catalogue::models() }),
        "list_permission_rules" => {
            let folder = |path: &String| json!({ "path": path, "source": "cliArg" });
            let folders: Value = cx.options.directories.iter().map(folder).collect();
            json!({ "state": {
                "rules": cx.permissions.listing(), "workspaceDirectories": folders, "originalCwd": cwd, "managedOnly": false,
            } })
        }
        "reload_plugins" => json!({
            "commands": cx.commands(), "agents": agents(cx), "plugins": [], "mcpServers": cx.servers.details(),
            "error_count": 0,
        }),
        "reload_skills" => {
            json!({ "skills": cx.options.skills.iter().map(|name| catalogue::command(name, "")).collect::<Value>() })
        }
        "reload_output_styles" => json!({ "available_output_styles": catalogue::OUTPUT_STYLES }),
        "mcp_status" => json!({ "mcpServers": cx.servers.details() }),
        "mcp_read_resource" => {
            cx.servers.reach(|server, _| Ok(server) == text(request, "serverName"))?;
            json!({ "contents": [{ "uri": text(request, "uri")?, "text": "" }] })
        }
        "mcp_call" => {
            let tool = text(request, "tool")?;
            cx.servers.reach(|_, prefix| tool.starts_with(prefix))?;
            json!({ "content": [{ "type": "text", "text": "Done." }] })
        }
        "file_suggestions" => json!({ "suggestions": [], "cwd": cwd }),
        "read_file" => read_file(request, cx)?,
        "get_task_output" => {
            let id = text(request, "task_id")?;
            cx.tasks.get(id).ok_or_else(|| format!("No task found with ID: {id}"))?;
            json!({ "output": "", "total_bytes": 0, "truncated": false, "task_id": id })
        }
        "rewind_conversation" => json!({ "rewound": false }),
        "side_question" => json!({ "response": "Here is a short answer.", "synthetic": false }),
        "generate_session_title" => json!({ "title": "A conversation with the stand-in" }),
        _ => return Err(format!("Unsupported control request subtype: {subtype}")),
    })
}

fn context_usage(cx: &Context) -> Value {
    let used = cx.usage.context();
    let free = CONTEXT_WINDOW.saturating_sub(cx.usage.context());
    let square = json!({
        "color": "promptBorder", "isFilled": true, "categoryName": "Free space", "tokens": free,
        "percentage": 100 * free / CONTEXT_WINDOW, "squareFullness": 1,
    });
    json!({
        "categories": [
            { "id": "messages", "name": "Messages", "tokens": used, "color": "inactive", "kind": "used" },
            { "id": "free_space", "name": "Free space", "tokens": free, "color": "promptBorder", "kind": "free" },
        ],
        "totalTokens": used, "maxTokens": CONTEXT_WINDOW, "rawMaxTokens": CONTEXT_WINDOW,
        "percentage": 100 * used / CONTEXT_WINDOW, "gridRows": [[square]], "model": cx.options.model,
        "memoryFiles": [], "mcpTools": [], "mcpInstructions": [], "agents": [],
        "slashCommands": { "totalCommands": 0, "includedCommands": 0, "tokens": 0 },
        "skills": { "totalSkills": 0, "includedSkills": 0, "tokens": 0, "skillFrontmatter": [] },
        "autoCompactThreshold": CONTEXT_WINDOW - 33_000, "isAutoCompactEnabled": true,
        "messageBreakdown": {
            "toolCallTokens": 0, "toolResultTokens": 0, "attachmentTokens": 0, "assistantMessageTokens": 0,
            "userMessageTokens": 0, "redirectedContextTokens": 0, "unattributedTokens": used,
            "toolCallsByType": [], "attachmentsByType": [],
        },
        "apiUsage": null,
    })
}

fn read_file(request: &Value, cx: &Context) -> Reply {
    const LONGEST: u64 = 1_000_000;
    let name = text(request, "path")?;
    let path = cx.setup.cwd.join(name);
    let mut roots = cx
        .options
        .directories
        .iter()
        .map(|root| cx.setup.cwd.join(root))
        .chain([cx.setup.cwd.clone()]);
    let is_inside =
        roots.any(|root| path.starts_with(root)) && !path.iter().any(|part| part == "..");
    let bytes = is_inside.then(|| cx.setup.read(name)).flatten();
    let bytes = bytes.ok_or_else(|| format!("Cannot read {}", path.display()))?;
    let kept =
        &bytes[..request["max_bytes"].as_u64().unwrap_or(LONGEST).min(bytes.len() as u64) as usize];
    let mut reply =
        json!({ "contents": String::from_utf8_lossy(kept), "absPath": path.to_string_lossy() });
    if request["encoding"] == "base64" {
        reply["contents"] = BASE64_STANDARD.encode(kept).into();
        reply["encoding"] = "base64".into();
    }
    if kept.len() < bytes.len() {
        reply["truncated"] = true.into();
    }
    Ok(reply)
}
