//! What a tool returns. Unless it really runs, that is what the script says, or something plausible.

use serde_json::{Value, json};
use similar::DiffableStr;

use super::{
    catalogue::TOOLS,
    requests::Answer,
    tasks::{End, Task},
};
use crate::{agent::model::ToolUse, wire::text::unified_diff};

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

/// What the SDK's types declare for a built-in tool whose output is this text.
fn detail_of(tool: &ToolUse, output: &str) -> Value {
    let input = &tool.input;
    let lines = output.lines().count();
    let given = |key: &str| input[key].as_str().unwrap_or_default();
    let files: Vec<_> = output.lines().filter(|_| tool.result.is_some()).collect();
    match &*tool.name {
        "Bash" => json!({ "stdout": output, "stderr": "", "interrupted": false, "isImage": false }),
        "AskUserQuestion" | "ExitPlanMode" => input.clone(),
        "Read" => {
            let file = json!({ "filePath": given("file_path"), "content": output, "numLines": lines, "startLine": 1, "totalLines": lines });
            json!({ "type": "text", "file": file })
        }
        "Write" => json!({
            "type": "create", "filePath": given("file_path"), "content": given("content"), "structuredPatch": [],
            "originalFile": null, "userModified": false,
        }),
        "Edit" => json!({
            "filePath": given("file_path"), "oldString": given("old_string"), "newString": given("new_string"),
            "originalFile": given("old_string"), "structuredPatch": patch(given("old_string"), given("new_string")),
            "userModified": false, "replaceAll": input["replace_all"] == true,
        }),
        "NotebookEdit" => json!({
            "new_source": given("new_source"), "cell_type": "code", "language": "python", "edit_mode": "replace",
            "notebook_path": given("notebook_path"), "original_file": "", "updated_file": "",
        }),
        "Glob" => {
            json!({ "durationMs": 0, "numFiles": files.len(), "filenames": files, "truncated": false })
        }
        "Grep" => {
            json!({ "mode": "content", "numFiles": 0, "filenames": [], "content": output, "numLines": lines })
        }
        "WebFetch" => {
            json!({ "bytes": output.len(), "code": 200, "codeText": "OK", "result": output, "durationMs": 0, "url": given("url") })
        }
        "WebSearch" => {
            json!({ "query": given("query"), "results": [output], "durationSeconds": 0 })
        }
        "EnterPlanMode" => json!({ "message": output }),
        "TaskStop" => {
            json!({ "message": output, "task_id": given("task_id"), "task_type": "local_bash" })
        }
        "Monitor" => json!({ "taskId": tool.id, "timeoutMs": 0 }),
        "Skill" => json!({ "success": true, "commandName": given("skill") }),
        "ToolSearch" => {
            json!({ "matches": [], "query": given("query"), "total_deferred_tools": 0 })
        }
        _ => output.into(),
    }
}

/// The hunks of a unified diff, as the CLI's `structuredPatch` has them.
fn patch(old: &str, new: &str) -> Value {
    // `-7,2`. A length of 1 is left out, and an empty range names the line before it.
    let range = |text: &str| {
        let (start, length) = text.get(1..)?.split_once(',').unwrap_or((text.get(1..)?, "1"));
        let start = start.parse::<usize>().ok()?;
        let length = length.parse::<usize>().ok()?;
        Some((start + usize::from(length == 0), length))
    };
    let hunk = |lines: &[&str]| {
        let (head, body) = lines.split_first()?;
        let mut ranges = head.split(' ').skip(1).map(range);
        let old = ranges.next()??;
        let new = ranges.next()??;
        let body = body.iter().filter(|line| !line.starts_with('\\'));
        let lines = Vec::from_iter(body.map(|line| line.trim_end_matches('\n')));
        Some(
            json!({ "oldStart": old.0, "oldLines": old.1, "newStart": new.0, "newLines": new.1, "lines": lines }),
        )
    };
    // The diff also ends a line at a lone carriage return, so it must be cut as it cuts.
    let diff = unified_diff(old, new, None);
    diff.tokenize_lines().chunk_by(|_, next| !next.starts_with("@@")).filter_map(hunk).collect()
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
            "Read" if content[0]["type"] == "image" => {
                let source = &content[0]["source"];
                json!({ "type": "image", "file": { "base64": source["data"], "type": source["media_type"], "originalSize": 0 } })
            }
            name if content.is_array() && !TOOLS.contains(&name) => content.clone(),
            _ => detail_of(tool, &head),
        };
        Self { content, is_error: tool.fails, detail }
    }

    pub(super) fn of_edit(tool: &ToolUse, old: Option<&str>, new: &str) -> Self {
        let path = tool.input["file_path"].as_str().unwrap_or_default();
        let mut detail = detail_of(tool, "");
        let Some(old) = old else {
            return Self::ok(format!("File created successfully at: {path}"), detail);
        };
        detail["originalFile"] = old.into();
        detail["structuredPatch"] = patch(old, new);
        if let Some(kind) = detail.get_mut("type") {
            *kind = "update".into();
        }
        Self::ok(format!("The file {path} has been updated successfully."), detail)
    }

    /// `None` while the call has to wait for its task.
    pub(super) fn of_task(tool: &ToolUse, task: &Task) -> Option<Self> {
        let id = &task.id;
        let file = task.output_file();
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

    /// From a server's answer to `tools/call`.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_has_a_hunk_for_each_place() {
        let middle = "same\n".repeat(7);
        let same = [" same"; 3];
        assert_eq!(
            patch(&format!("@@ a @@\n{middle}z"), &format!("{middle}y\n")),
            json!([
                { "oldStart": 1, "oldLines": 4, "newStart": 1, "newLines": 3, "lines": ([&["-@@ a @@"][..], &same].concat()) },
                { "oldStart": 6, "oldLines": 4, "newStart": 5, "newLines": 4, "lines": ([&same[..], &["-z", "+y"]].concat()) },
            ])
        );
        assert_eq!(patch("a\rb", "a\rc")[0]["lines"], json!([" a\r", "-b", "+c"]));
        assert_eq!(
            patch("", "a\n"),
            json!([{ "oldStart": 1, "oldLines": 0, "newStart": 1, "newLines": 1, "lines": ["+a"] }])
        );
    }
}
