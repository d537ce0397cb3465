//! What the CLI finds in the user's config folder and in the project's.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Setup, flags::Flags};

#[derive(Default)]
pub(super) struct Found {
    /// The settings, least binding first, each with the name of its source.
    pub layers: Vec<(&'static str, Value)>,
    pub agents: Map<String, Value>,
    pub commands: Vec<String>,
    pub skills: Vec<String>,
    pub servers: Map<String, Value>,
}

pub(super) fn find(flags: &Flags, setup: &Setup) -> Found {
    let sources = flags.value("--setting-sources").unwrap_or("user,project,local");
    let has = |source: &str| sources.split(',').any(|listed| listed.trim() == source);
    let json = |path: &Path| serde_json::from_str::<Value>(&text(path, setup)?).ok();
    let project = setup.cwd.join(".claude");
    let mut found = Found::default();
    let files = [
        ("user", "userSettings", setup.config.join("settings.json")),
        ("project", "projectSettings", project.join("settings.json")),
        ("local", "localSettings", project.join("settings.local.json")),
    ];
    for (_, name, path) in files.into_iter().filter(|(source, ..)| has(source)) {
        found.layers.extend(json(&path).map(|settings| (name, settings)));
    }
    for (_, folder) in [("user", &setup.config), ("project", &project)]
        .into_iter()
        .filter(|(source, _)| has(source))
    {
        found.look_in(folder, setup);
    }
    if has("project") && !flags.has("--strict-mcp-config") {
        let servers = json(&setup.cwd.join(".mcp.json"))
            .and_then(|config| config["mcpServers"].as_object().cloned());
        found.servers = servers.unwrap_or_default();
    }
    found
}

fn text(path: &Path, setup: &Setup) -> Option<String> {
    let text = String::from_utf8((setup.read_file)(path)?).ok()?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

impl Found {
    fn look_in(&mut self, folder: &Path, setup: &Setup) {
        // Each Markdown file below `part`, with its name there.
        let pages = |part: &str| {
            let root = folder.join(part);
            let files = (setup.list_files)(&root)
                .into_iter()
                .filter(|path| path.extension().is_some_and(|extension| extension == "md"));
            files.filter_map(move |path| {
                Some((path.strip_prefix(&root).ok()?.with_extension("").to_str()?.to_owned(), path))
            })
        };
        for page in pages("agents").filter_map(|(_, path)| text(&path, setup)) {
            if let Some(name) = front_matter(&page, "name") {
                self.agents.insert(
                    name.to_owned(),
                    json!({ "description": front_matter(&page, "description") }),
                );
            }
        }
        self.commands.extend(pages("commands").map(|(name, _)| name.replace('/', ":")));
        self.skills.extend(
            pages("skills").filter_map(|(name, _)| Some(name.strip_suffix("/SKILL")?.to_owned())),
        );
    }
}

fn front_matter<'a>(page: &'a str, key: &str) -> Option<&'a str> {
    let mut lines =
        page.trim_start().strip_prefix("---")?.lines().take_while(|line| line.trim() != "---");
    lines.find_map(|line| {
        Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().trim_matches(['"', '\'']))
    })
}
