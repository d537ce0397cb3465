//! A `Write` or an `Edit` that really changes its file.

use std::path::{Component, PathBuf};

use super::{FileChange, Setup, context::Context, tool_result::ToolResult};
use crate::agent::model::ToolUse;

/// The file that a call is about, if that lies in the working directory or in one of the `others`.
pub(super) fn file_inside(tool: &ToolUse, setup: &Setup, others: &[String]) -> Option<PathBuf> {
    let name = tool.input["file_path"]
        .as_str()
        .or(tool.input["notebook_path"].as_str())
        .unwrap_or_default();
    let path = (setup.resolve)(&setup.cwd.join(name));
    let mut roots =
        others.iter().map(|root| (setup.resolve)(&setup.cwd.join(root))).chain([setup.cwd.clone()]);
    let is_plain = path.components().all(|part| part != Component::ParentDir);
    (is_plain && roots.any(|root| path.starts_with(root))).then_some(path)
}

pub(super) fn act(tool: &ToolUse, cx: &mut Context) -> ToolResult {
    let Some(path) = file_inside(tool, &cx.setup, &[]) else {
        return ToolResult::error(
            "turnspec: the stand-in changes files only inside the working directory.",
        );
    };
    let on_disk = || (cx.setup.read_file)(&path).map(String::from_utf8).transpose();
    let Ok(old) = cx.out.pending_content(&path).map_or_else(on_disk, Ok) else {
        return ToolResult::error("turnspec: the stand-in changes only text files.");
    };
    match tool.new_content(old.as_deref()) {
        Ok(new) => {
            let result = ToolResult::of_edit(tool, old.as_deref(), &new);
            cx.checkpoints.note(&path, old);
            cx.out.change(Some(FileChange::Replace(path, new)));
            result
        }
        Err(reason) => ToolResult::error(&format!("<tool_use_error>{reason}</tool_use_error>")),
    }
}
