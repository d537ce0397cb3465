//! The tools that an agent has, and what it takes to call one.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{items, text, values::PermissionPolicy};
use crate::agent::sample;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Custom,
    BuiltIn,
    Mcp,
}

/// The built-in tools, each with the fields that its input needs.
const BUILT_IN: [(&str, &[(&str, &str)]); 8] = [
    ("bash", &[("command", "ls")]),
    ("read", &[("file_path", "notes.txt")]),
    ("glob", &[("pattern", "*.txt")]),
    ("grep", &[("pattern", "rain")]),
    ("write", &[("file_path", "notes.txt"), ("content", "Rain.")]),
    ("edit", &[("file_path", "notes.txt"), ("old_string", "Rain"), ("new_string", "Snow")]),
    ("web_search", &[("query", "weather in Oslo")]),
    ("web_fetch", &[("url", "https://example.com/")]),
];

pub(crate) struct Tool {
    pub family: Family,
    name: String,
    server: Option<String>,
    /// A custom tool may have none.
    pub(super) policy: Option<PermissionPolicy>,
    schema: Value,
}

impl Family {
    pub(super) fn of_call(kind: &str) -> Option<Self> {
        [Self::Custom, Self::BuiltIn, Self::Mcp]
            .into_iter()
            .find(|family| family.call_type() == kind)
    }

    pub(super) fn call_type(self) -> &'static str {
        match self {
            Self::Custom => "agent.custom_tool_use",
            Self::BuiltIn => "agent.tool_use",
            Self::Mcp => "agent.mcp_tool_use",
        }
    }
}

/// An MCP server's tools are not listed in the agent, so it is taken to have `search`.
pub(crate) fn tools_of(agent: &Value) -> Vec<Tool> {
    let of_entry = |entry: &Value| -> Vec<Tool> {
        match text(&entry["type"]) {
            "custom" => Vec::from([Tool::new(
                Family::Custom,
                text(&entry["name"]),
                entry,
                entry["input_schema"].clone(),
            )]),
            "mcp_toolset" => {
                let named = items(&entry["configs"]).iter().map(|config| text(&config["name"]));
                named.chain(["search"]).filter_map(|name| in_toolset(entry, name)).collect()
            }
            _ => BUILT_IN.iter().filter_map(|(name, _)| in_toolset(entry, name)).collect(),
        }
    };
    items(&agent["tools"]).iter().flat_map(of_entry).collect()
}

/// By the names of a replies file: `Bash` is `bash`, and `mcp__docs__search` is on the server `docs`.
pub(super) fn find(agent: &Value, name: &str) -> Option<Tool> {
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let is_named = |tool: &Tool| {
        tool.full_name() == name
            || (tool.family == Family::BuiltIn && plain(&tool.name) == plain(name))
    };
    tools_of(agent).into_iter().find(is_named).or_else(|| {
        let (server, name) = name.strip_prefix("mcp__")?.split_once("__")?;
        in_toolset(
            items(&agent["tools"]).iter().find(|entry| entry["mcp_server_name"] == server)?,
            name,
        )
    })
}

fn in_toolset(toolset: &Value, name: &str) -> Option<Tool> {
    let config = items(&toolset["configs"])
        .iter()
        .find(|config| config["name"] == name)
        .unwrap_or(&toolset["default_config"]);
    let server = toolset["mcp_server_name"].as_str();
    let built_in = BUILT_IN.iter().find(|(built_in, _)| *built_in == name && server.is_none());
    let fields = built_in.map_or(&[("query", "Oslo")][..], |(_, fields)| fields);
    let properties: Value =
        fields.iter().map(|(key, example)| (*key, json!({ "examples": [example] }))).collect();
    let family = if server.is_some() { Family::Mcp } else { Family::BuiltIn };
    let tool =
        Tool::new(family, name, config, json!({ "type": "object", "properties": properties }));
    (config["enabled"] == true).then(|| Tool { server: server.map(str::to_owned), ..tool })
}

impl Tool {
    fn new(family: Family, name: &str, config: &Value, schema: Value) -> Self {
        let policy = PermissionPolicy::deserialize(&config["permission_policy"]).ok();
        Self { family, name: name.to_owned(), server: None, policy, schema }
    }

    pub(crate) fn full_name(&self) -> String {
        self.server
            .as_ref()
            .map_or_else(|| self.name.clone(), |server| format!("mcp__{server}__{}", self.name))
    }

    /// Whether a call waits for a verdict. Only under `auto` does that depend on the call.
    pub(crate) fn asks(&self, is_risky: bool) -> bool {
        match self.policy {
            Some(PermissionPolicy::AlwaysAsk) => true,
            Some(PermissionPolicy::Auto) => is_risky,
            Some(PermissionPolicy::AlwaysAllow) | None => false,
        }
    }

    pub(super) fn takes(&self, input: &Value) -> bool {
        input.is_object()
            && jsonschema::validator_for(&self.schema)
                .map_or(true, |validator| validator.is_valid(input))
    }

    /// An input that its schema allows, if one can be found.
    pub(crate) fn sample(&self) -> Option<Value> {
        [sample::of(&self.schema, "Oslo"), json!({})].into_iter().find(|input| self.takes(input))
    }

    /// The event of a call, without its verdict.
    pub(super) fn call(&self, input: Value) -> Value {
        let mut event =
            json!({ "type": self.family.call_type(), "name": self.name, "input": input });
        if let Some(server) = &self.server {
            event["mcp_server_name"] = server.as_str().into();
        }
        event
    }
}
