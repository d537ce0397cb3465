//! A real CLI runs what the model calls. So a scenario's call that says how it behaves is replaced by a
//! harmless one that does behave so, inside a scratch folder.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::agent::{messages::Request, model::ToolUse};

/// A `sleep` for this long, with a call's number added, lasts until the call is woken.
pub(crate) const SLEEP_PREFIX: &str = "0.00731";

#[derive(Clone)]
pub(crate) struct Folders {
    /// Where this process's calls are staged.
    pub scratch: PathBuf,
    /// Holds all that the gate has made. Nothing is written outside it.
    pub site: PathBuf,
}

pub(super) struct Stage {
    pub sleeps: bool,
    /// What the call reads.
    pub file: Option<(PathBuf, Vec<u8>)>,
}

/// The CLI may use `folder/open` as its own. For anything in `folder/closed` it has to ask.
pub(super) fn stage(call: &mut ToolUse, number: usize, folder: &Path) -> Stage {
    let place = folder.join(if call.asks.is_scripted() { "closed" } else { "open" });
    let image =
        call.result.as_ref().map(|result| &result[0]["source"]).filter(|source| source.is_object());
    let extension = image.and_then(|source| source["media_type"].as_str()?.strip_prefix("image/"));
    let path = place.join(format!(
        "{number}.{}",
        extension.filter(|extension| extension.chars().all(char::is_alphanumeric)).unwrap_or("txt")
    ));
    let mut stage = Stage { sleeps: call.takes > 0 && !call.asks.is_scripted(), file: None };
    let (name, input) = match call.name.as_str() {
        _ if stage.sleeps => {
            let command = format!(
                "sleep {SLEEP_PREFIX}{number}{}",
                if call.fails { " && false" } else { "" }
            );
            ("Bash", json!({ "command": command, "run_in_background": call.background }))
        }
        _ if !call.asks.is_scripted() && !call.fails && call.result.is_none() => return stage,
        "Bash" if call.asks.is_scripted() && !call.fails => {
            let quoted = path.to_string_lossy().replace('\'', r"'\''");
            ("Bash", json!({ "command": format!("touch '{quoted}'") }))
        }
        "Bash" if !call.asks.is_scripted() && call.fails => ("Bash", json!({ "command": "false" })),
        _ => {
            let content = match image.and_then(|source| source["data"].as_str()) {
                Some(data) => BASE64_STANDARD.decode(data).unwrap_or_default(),
                None => call
                    .result
                    .as_ref()
                    .and_then(|result| result.as_str())
                    .unwrap_or("Rain.")
                    .into(),
            };
            stage.file = (!call.fails).then(|| (path.clone(), content));
            ("Read", json!({ "file_path": path.to_string_lossy() }))
        }
    };
    call.name = name.to_owned();
    call.input = input;
    stage
}

/// The plan file, without which the CLI refuses to leave plan mode. `None` if the host has moved it to a
/// folder of its own.
pub(super) fn plan(
    call: &ToolUse,
    request: &Request,
    folders: &Folders,
) -> Option<(PathBuf, Vec<u8>)> {
    let text = call.input["plan"].as_str().unwrap_or("Answer the user.");
    Some((request.plan_file_in(&folders.site)?, text.into()))
}
