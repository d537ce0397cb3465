//! What the files were before each change, so that `rewind_files` can undo what followed a prompt.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{FileChange, outbox::Outbox};

#[derive(Default)]
pub(super) struct Checkpoints {
    pub are_kept: bool,
    /// Each prompt's uuid, and how many changes came before it.
    prompts: Vec<(String, usize)>,
    changes: Vec<(PathBuf, Option<String>)>,
}

impl Checkpoints {
    pub(super) fn begin(&mut self, uuid: Option<&str>) {
        self.prompts.extend(
            uuid.filter(|_| self.are_kept).map(|uuid| (uuid.to_owned(), self.changes.len())),
        );
    }

    pub(super) fn note(&mut self, path: &Path, old: Option<String>) {
        if self.are_kept {
            self.changes.push((path.to_owned(), old));
        }
    }

    pub(super) fn rewind(&self, request: &Value, out: &mut Outbox) -> Result<Value, String> {
        const NO_CHECKPOINT: &str = "No file checkpoint found for this message.";
        let found = self.prompts.iter().find(|(uuid, _)| request["user_message_id"] == *uuid);
        let is_dry = request["dry_run"] == true;
        let Some(undone) = found.and_then(|(_, before)| self.changes.get(*before..)) else {
            return if is_dry {
                Ok(json!({ "canRewind": false, "error": NO_CHECKPOINT }))
            } else {
                Err(NO_CHECKPOINT.into())
            };
        };
        // The earliest content of each file wins.
        let files: BTreeMap<_, _> = undone.iter().rev().cloned().collect();
        let names: Vec<_> = files.keys().map(|path| path.display().to_string()).collect();
        for (path, content) in files.into_iter().filter(|_| !is_dry) {
            out.change(Some(match content {
                Some(content) => FileChange::Replace(path, content),
                None => FileChange::Remove(path),
            }));
        }
        Ok(json!({ "canRewind": true, "filesChanged": names }))
    }
}
