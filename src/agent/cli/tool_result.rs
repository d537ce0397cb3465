//! What a tool returns. Nothing is ever run, so it is what the script says, or something plausible.

use serde_json::{Value, json};

use super::{
    requests::Answer,
    tasks::{End, Task},
};
use crate::agent::model::ToolUse;

#[derive(Default)]
pub(super) struct ToolResult {
    /// For the model: a string, or a list of blocks.
    content: Value,
    pub is_error: bool,
    /// For the host: `tool_use_result`.
    pub detail: Value,
}

fn blocks(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

impl ToolResult {
    fn ok(content: impl Into<Value>, detail: Value) -> Self {
        Self { content: content.into(), is_error: false, detail }
    }

    pub(super) fn error(text: &str) -> Self {
        Self { content: text.into(), is_error: true, detail: format!("Error: {text}").into() }
    }

    pub(super) fn text(&self) -> String {
        self.content.as_str().map_or_else(|| self.content.to_string(), Into::into)
    }

    pub(super) fn scripted(tool: &ToolUse) -> Self {
        // The CLI keeps only the head of a long output in the detail.
        const LONGEST_DETAIL: usize = 30_000;
        let content = match (&tool.result, &*tool.name) {
            (Some(given @ (Value::String(_) | Value::Array(_))), _) => given.clone(),
            (Some(other), _) => other.to_string().into(),
            (None, _) if tool.fails => "Exit code 1".into(),
            (None, "AskUserQuestion") => {
                format!("The user answered: {}", tool.input["answers"]).into()
            }
            (None, "ExitPlanMode") => "The user has approved the plan.".into(),
            (None, name) if name.starts_with("mcp__") => blocks("Done."),
            (None, name) => format!("({name} completed with no output)").into(),
        };
        let head: String =
            content.as_str().unwrap_or_default().chars().take(LONGEST_DETAIL).collect();
        let detail = match &*tool.name {
            _ if tool.fails => format!("Error: {head}").into(),
            _ if content.is_array() => content.clone(),
            "Bash" => {
                json!({ "stdout": head, "stderr": "", "interrupted": false, "isImage": false })
            }
            "AskUserQuestion" | "ExitPlanMode" => tool.input.clone(),
            _ => head.into(),
        };
        Self { content, is_error: tool.fails, detail }
    }

    /// `None` while the call has to wait for its task.
    pub(super) fn of_task(tool: &ToolUse, task: &Task) -> Option<Self> {
        let (id, file) = (&task.id, task.output_file());
        Some(match &task.end {
            _ if task.is_background && task.is_subagent() => Self::ok(
                blocks(&format!("The agent is working in the background.\nagentId: {id}")),
                json!({ "isAsync": true, "status": "async_launched", "agentId": id, "outputFile": file }),
            ),
            _ if task.is_background => Self::ok(
                format!(
                    "Command running in background with ID: {id}. Output is being written to: {file}"
                ),
                json!({ "stdout": "", "stderr": "", "interrupted": false, "backgroundTaskId": id }),
            ),
            None => return None,
            Some(End::Stopped) => Self::error("The task was stopped."),
            Some(_) if !task.is_subagent() || tool.fails || tool.result.is_some() => {
                Self::scripted(tool)
            }
            Some(End::Failed(reason)) => Self::error(reason),
            Some(End::Completed(report)) => Self::ok(
                blocks(report),
                json!({ "status": "completed", "agentId": id, "prompt": tool.input["prompt"], "content": blocks(report) }),
            ),
        })
    }

    /// From the host's answer to `tools/call`.
    pub(super) fn of_server(answer: Answer) -> Self {
        let answer = match answer {
            Answer::Success(answer) => answer,
            Answer::Error(error) => return Self::error(&error),
            Answer::Closed => return Self::error("Stream closed"),
        };
        let (reply, result) = (&answer["mcp_response"], &answer["mcp_response"]["result"]);
        match result.get("content").filter(|content| content.is_array()) {
            Some(content) => Self {
                is_error: result["isError"] == true,
                ..Self::ok(content.clone(), content.clone())
            },
            None => Self::error(
                reply["error"]["message"].as_str().unwrap_or("The MCP server gave no result."),
            ),
        }
    }

    /// A schema that does not compile constrains nothing.
    pub(super) fn of_structured(value: &Value, schema: &Value) -> Self {
        let validator = jsonschema::validator_for(schema).ok();
        match validator.as_ref().and_then(|validator| validator.validate(value).err()) {
            Some(error) => Self::error(&format!("Output does not match required schema: {error}")),
            None => {
                let text = "Structured output provided successfully";
                Self::ok(text, text.into())
            }
        }
    }

    pub(super) fn into_frame(self, call: &str) -> Value {
        let mut block =
            json!({ "tool_use_id": call, "type": "tool_result", "is_error": self.is_error });
        block["content"] = self.content;
        let mut frame = json!({ "type": "user", "message": { "role": "user" }, "tool_use_result": self.detail });
        frame["message"]["content"] = vec![block].into();
        frame
    }
}
