//! The memories in a memory store: one to a path, with a version for each change.

use serde_json::{Value, json};

use super::Store;
use crate::agent::service::{
    context::Context,
    interface::{Answer, Refusal},
};

impl Store {
    pub(super) fn check_path(&self, collection: &str, memory: &Value) -> Answer<()> {
        let is_in_the_way =
            |other: &Value| other["path"] == memory["path"] && other["id"] != memory["id"];
        if self.all(collection).any(|(_, other)| is_in_the_way(other)) {
            Err(Refusal::new(409, "path: Another memory has it.")
                .of_kind("memory_path_conflict_error"))
        } else {
            Ok(())
        }
    }

    pub(super) fn add_memory_version(
        &mut self,
        store: &str,
        memory: &mut Value,
        operation: &str,
        cx: &mut Context,
    ) {
        let mut version =
            json!({ "memory_id": memory["id"], "operation": operation, "path": memory["path"] });
        for key in ["content", "content_sha256", "content_size_bytes"] {
            version[key] = if operation == "deleted" { Value::Null } else { memory[key].clone() };
        }
        memory["memory_version_id"] =
            self.add(&format!("{store}/memory_versions"), version, cx)["id"].take();
    }
}
