//! How the service spells out what a request left short, and leaves out its secrets.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::wire::json::{fill, without_nulls};

const SECRETS: [&str; 6] = [
    "token",
    "access_token",
    "refresh_token",
    "client_secret",
    "secret_value",
    "authorization_token",
];

pub(super) fn items<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Like [`fill`], but `null` counts as left out.
fn default_to(value: &mut Value, defaults: Value) {
    *value = without_nulls(value.take());
    fill(value, defaults);
}

pub(super) fn agent(agent: &mut Value) {
    if agent["model"].is_string() {
        agent["model"] = json!({ "id": agent["model"] });
    }
    default_to(&mut agent["model"], json!({ "speed": "standard" }));
    if let Some(effort) = agent["model"].get_mut("effort").filter(|effort| effort.is_string()) {
        *effort = json!({ "type": effort });
    }
    for skill in items(agent, "skills") {
        default_to(skill, json!({ "version": "latest" }));
    }
    items(agent, "tools").for_each(tool);
    let team = &mut agent["multiagent"];
    if team["type"] == "multiagent_20261001" {
        let [off, on] = ["disabled", "enabled"].map(|state| json!({ "type": state }));
        default_to(team, json!({ "advisor": off, "subagents": on, "workflows": on }));
        for part in ["subagents", "workflows"] {
            if team[part]["type"] == "enabled" {
                default_to(
                    &mut team[part],
                    json!({ "inline_agents": on, "predefined_agents": [] }),
                );
            }
        }
    }
}

fn tool(tool: &mut Value) {
    let is_mcp = tool["type"] == "mcp_toolset";
    if tool["type"] == "custom" {
        return default_to(tool, json!({ "description": "" }));
    }
    default_to(tool, json!({ "configs": [], "default_config": {} }));
    let policy = json!({ "type": if is_mcp { "always_ask" } else { "always_allow" } });
    default_to(
        &mut tool["default_config"],
        json!({ "enabled": true, "permission_policy": policy }),
    );
    let usual = tool["default_config"].clone();
    for config in items(tool, "configs") {
        default_to(config, usual.clone());
        match config["name"].clone() {
            _ if is_mcp => {}
            name if name == "web_fetch" => {
                fill(config, json!({ "type": name, "url_sources": null }))
            }
            name => fill(config, json!({ "type": name })),
        }
    }
}

pub(super) fn environment(environment: &mut Value) {
    let config = &mut environment["config"];
    if config["type"] == "self_hosted" {
        return;
    }
    default_to(config, json!({ "networking": { "type": "unrestricted" }, "packages": {} }));
    let none = ["apt", "cargo", "gem", "go", "npm", "pip"].map(|manager| (manager, json!([])));
    default_to(&mut config["packages"], none.into_iter().collect());
    if config["networking"]["type"] == "limited" {
        let closed = json!({ "allow_mcp_servers": false, "allow_package_managers": false, "allowed_hosts": [] });
        default_to(&mut config["networking"], closed);
    }
}

pub(super) fn credential(credential: &mut Value) {
    drop_secrets(&mut credential["auth"]);
}

fn drop_secrets(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|key, _| !SECRETS.contains(&key.as_str()));
        fields.values_mut().for_each(drop_secrets);
    }
}

pub(super) fn mount(mount: &mut Value) {
    let name = |key: &str| mount[key].as_str().and_then(|text| text.rsplit('/').next());
    let path = match (name("file_id"), name("url"), name("memory_store_id")) {
        (Some(file), ..) => format!("/mnt/session/uploads/{file}"),
        (_, Some(repository), _) => format!("/workspace/{}", repository.trim_end_matches(".git")),
        (.., store) => format!("/mnt/memory/{}", store.unwrap_or_default()),
    };
    default_to(mount, json!({ "mount_path": path }));
}

pub(super) fn memory(memory: &mut Value) {
    let content = memory["content"].as_str().unwrap_or_default();
    let sum: String = Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect();
    memory["content_size_bytes"] = content.len().into();
    memory["content_sha256"] = sum.into();
}

pub(super) fn deployment(deployment: &mut Value) {
    items(deployment, "resources").for_each(drop_secrets);
    fill(deployment, json!({ "status": "active", "paused_reason": null }));
}
