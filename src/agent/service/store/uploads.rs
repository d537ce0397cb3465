//! What is made of uploaded files: files, and skills.

use serde_json::{Value, json};

use super::{Call, Store};
use crate::agent::service::{
    context::Context,
    interface::{Answer, invalid, not_found},
};

impl Store {
    pub(super) fn upload_file(&mut self, call: &Call<'_>, cx: &mut Context) -> Answer {
        let Some(upload) = call.request.uploads.first() else {
            return invalid("file: Field required");
        };
        let fields = json!({
            "filename": upload.filename, "size_bytes": upload.content.len(), "downloadable": true, "scope": null,
            "mime_type": upload.media_type.as_deref().unwrap_or("application/octet-stream"),
        });
        let file = self.add("files", fields, cx);
        self.contents
            .insert(file["id"].as_str().unwrap_or_default().to_owned(), upload.content.clone());
        Ok(file)
    }

    /// Makes a skill, or a new version of one.
    pub(super) fn upload_skill(&mut self, call: &Call<'_>, cx: &mut Context) -> Answer {
        let uploads = &call.request.uploads;
        let manifest = uploads.iter().find(|upload| upload.filename.ends_with("SKILL.md"));
        let Some(upload) =
            manifest.or(uploads.iter().find(|upload| upload.filename.ends_with(".zip")))
        else {
            return invalid("files: They must include a SKILL.md, or be a zip archive.");
        };
        let text = String::from_utf8_lossy(&upload.content);
        let field = |key: &str| text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        let name = field("name:").unwrap_or(upload.filename.trim_end_matches(".zip"));
        let id = match call.path.get(1) {
            Some(id) => (*id).to_owned(),
            None => {
                let shown = call.body["display_name"].as_str().unwrap_or(name);
                let skill = self.add(
                    "skills",
                    json!({ "display_name": shown, "source": { "type": "custom" } }),
                    cx,
                );
                skill["id"].as_str().unwrap_or_default().to_owned()
            }
        };
        let fields =
            json!({ "name": name, "description": field("description:").unwrap_or_default() });
        let version = self.add(&format!("skills/{id}/versions"), fields, cx);
        let skill = self.amend("skills", &id, cx, |skill, _| {
            skill["latest_version_id"] = version["id"].clone()
        })?;
        Ok(if call.path.len() > 1 { version } else { skill })
    }

    /// A memory store is mounted by its name.
    pub(super) fn settle_mount(&mut self, mount: &mut Value, cx: &mut Context) -> Answer<()> {
        self.check_mount(mount)?;
        if let Some(id) = mount["memory_store_id"].as_str() {
            let store = self.find_live("memory_stores", id, cx)?;
            let name = store["name"].as_str().unwrap_or_default().to_lowercase();
            let words: Vec<_> = name
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect();
            mount["mount_path"] = format!("/mnt/memory/{}", words.join("-")).into();
            mount["name"] = store["name"].clone();
        }
        Ok(())
    }

    /// A file that is unknown may have been uploaded beforehand. One that was deleted is gone.
    fn check_mount(&self, mount: &Value) -> Answer<()> {
        let key = match mount["type"].as_str() {
            Some("file") => "file_id",
            Some("github_repository") => "url",
            Some("memory_store") => "memory_store_id",
            _ => return Ok(()),
        };
        let mut known = ["files", "memory_stores"]
            .into_iter()
            .filter_map(|all| self.collections.get(all))
            .flatten();
        match mount[key].as_str() {
            None => invalid(format!("{key}: Field required")),
            Some(id) if known.any(|known| known == id) => Err(not_found("resource", id)),
            Some(_) => Ok(()),
        }
    }
}
