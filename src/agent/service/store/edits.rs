//! What a session's `write` or `edit` leaves behind: an output file, or a memory.

use serde_json::{Value, json};

use super::{Kind, Store};
use crate::agent::{
    model::ToolUse,
    service::{
        context::Context,
        interface::{Answer, Fact, Output, invalid},
    },
};

const OUTPUTS: &str = "/mnt/session/outputs/";

impl Store {
    pub(crate) fn edit(&mut self, session: &str, call: &ToolUse, cx: &mut Context) {
        let path = call.input["file_path"].as_str().unwrap_or_default();
        let done = match path.strip_prefix(OUTPUTS) {
            Some(name) => self.edit_output(session, name, call, cx),
            None => self.edit_memory(session, path, call, cx),
        };
        if let Err(refusal) = done {
            cx.out.push(Output::Fact(Fact::Unfit(format!(
                "`{path}` is not written: {}",
                refusal.message
            ))));
        }
    }

    fn edit_output(
        &mut self,
        session: &str,
        name: &str,
        call: &ToolUse,
        cx: &mut Context,
    ) -> Answer {
        let is_it = |file: &&Value| file["scope"]["id"] == session && file["filename"] == name;
        let known = self
            .all("files")
            .map(|(_, file)| file)
            .find(is_it)
            .and_then(|file| file["id"].as_str())
            .map(str::to_owned);
        let old = known
            .as_ref()
            .and_then(|id| self.contents.get(id))
            .map(|bytes| String::from_utf8_lossy(bytes));
        let content = call.new_content(old.as_deref()).or_else(invalid)?;
        let id = known.unwrap_or_else(|| {
            let file = json!({ "filename": name, "mime_type": "text/plain", "downloadable": true, "scope": { "type": "session", "id": session } });
            self.add("files", file, cx)["id"].as_str().unwrap_or_default().to_owned()
        });
        let file =
            self.amend("files", &id, cx, |file, _| file["size_bytes"] = content.len().into());
        self.contents.insert(id, content.into());
        file
    }

    fn edit_memory(
        &mut self,
        session: &str,
        path: &str,
        call: &ToolUse,
        cx: &mut Context,
    ) -> Answer {
        let place = self.all(&format!("sessions/{session}/resources")).find_map(|(_, mount)| {
            let inside = path
                .strip_prefix(mount["mount_path"].as_str()?)
                .filter(|rest| rest.starts_with('/'))?;
            let store =
                mount["memory_store_id"].as_str().filter(|_| mount["access"] != "read_only")?;
            Some((format!("memory_stores/{store}/memories"), inside))
        });
        let Some((memories, inside, kind)) = place.and_then(|(memories, inside)| {
            Kind::of(&memories).map(|kind| (memories, inside, kind))
        }) else {
            return invalid(format!(
                "It is neither under {OUTPUTS} nor in a memory store that the session may change."
            ));
        };
        let old = self
            .all(&memories)
            .map(|(_, memory)| memory)
            .find(|memory| memory["path"] == inside)
            .cloned()
            .unwrap_or_default();
        let body = json!({ "path": inside, "content": call.new_content(old["content"].as_str()).or_else(invalid)? });
        match old["id"].as_str() {
            Some(id) => self.update(&memories, kind, id, &body, cx),
            None => self.create(&memories, kind, &body, cx),
        }
    }
}
