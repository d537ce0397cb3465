//! The kinds of resource: where each lives, what it is made with, and what it gives back.

use serde_json::{Value, json};

use super::shapes;
use crate::{
    agent::service::{
        interface::{Answer, invalid},
        limits,
    },
    wire::json::{fill, without_nulls},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Update,
    Archive,
    Delete,
    /// An id that the host did not create stands for one that was made beforehand.
    Assume,
}

pub(crate) struct Kind {
    /// Its collection's path, without the ids.
    pub path: &'static str,
    pub name: &'static str,
    pub prefix: &'static str,
    pub verbs: &'static [Verb],
    required: &'static [&'static str],
    /// Its other fields, with their defaults, in JSON. What a request has beyond these is not kept.
    optional: &'static str,
    /// Turns what was asked for into what is given back.
    shape: fn(&mut Value),
}

use Verb::*;

const fn kind(
    path: &'static str,
    name: &'static str,
    prefix: &'static str,
    verbs: &'static [Verb],
) -> Kind {
    Kind { path, name, prefix, verbs, required: &[], optional: "{}", shape: |_| {} }
}

pub(crate) static AGENT: Kind = Kind {
    required: &["name", "model"],
    optional: r#"{"description":null,"system":null,"tools":[],"mcp_servers":[],"skills":[],"multiagent":null,
        "execution_identity":{"type":"service_account"},"metadata":{}}"#,
    shape: shapes::agent,
    ..kind("agents", "agent", "agent", &[Create, Update, Archive, Assume])
};

pub(crate) static SESSION: Kind = Kind {
    required: &["agent", "environment_id"],
    optional: r#"{"title":null,"metadata":{},"budget":null,"vault_ids":[],"resources":[],"async_tools":{"type":"disabled"}}"#,
    ..kind("sessions", "session", "sesn", &[])
};

pub(crate) static MOUNT: Kind = Kind {
    required: &["type"],
    optional: r#"{"file_id":null,"url":null,"checkout":null,"memory_store_id":null,"access":null,"instructions":null,"mount_path":null}"#,
    shape: shapes::mount,
    ..kind("sessions/resources", "session_resource", "sesrsc", &[Create, Update, Delete])
};

static KINDS: [&Kind; 16] = [
    &AGENT,
    &SESSION,
    &MOUNT,
    &kind("agents/versions", "agent", "agent", &[]),
    &Kind {
        required: &["name"],
        optional: r#"{"description":null,"config":{"type":"cloud"},"scope":"organization","metadata":{}}"#,
        shape: shapes::environment,
        ..kind("environments", "environment", "env", &[Create, Update, Archive, Delete, Assume])
    },
    &Kind {
        optional: r#"{"metadata":{}}"#,
        ..kind("environments/work", "work", "work", &[Update])
    },
    &Kind {
        required: &["display_name"],
        optional: r#"{"metadata":{}}"#,
        ..kind("vaults", "vault", "vlt", &[Create, Update, Archive, Delete, Assume])
    },
    &Kind {
        required: &["auth"],
        optional: r#"{"display_name":null,"metadata":{}}"#,
        shape: shapes::credential,
        ..kind("vaults/credentials", "vault_credential", "vcrd", &[Create, Update, Archive, Delete])
    },
    &Kind {
        required: &["name"],
        optional: r#"{"description":"","metadata":{}}"#,
        ..kind(
            "memory_stores",
            "memory_store",
            "memstore",
            &[Create, Update, Archive, Delete, Assume],
        )
    },
    &Kind {
        required: &["path"],
        optional: r#"{"content":""}"#,
        shape: shapes::memory,
        ..kind("memory_stores/memories", "memory", "mem", &[Create, Update, Delete])
    },
    &kind("memory_stores/memory_versions", "memory_version", "memver", &[]),
    &kind("files", "file", "file", &[Delete]),
    &kind("skills", "skill", "skill", &[Delete]),
    &kind("skills/versions", "skill_version", "skillver", &[Delete]),
    &Kind {
        required: &["name", "agent", "environment_id", "initial_events"],
        optional: r#"{"description":null,"metadata":{},"resources":[],"schedule":null,"vault_ids":[],"budget":null,
            "async_tools":{"type":"disabled"}}"#,
        shape: shapes::deployment,
        ..kind("deployments", "deployment", "depl", &[Create, Update, Archive])
    },
    &kind("deployment_runs", "deployment_run", "drun", &[]),
];

impl Kind {
    /// The kind that a collection such as `vaults/ID/credentials` holds.
    pub(crate) fn of(collection: &str) -> Option<&'static Self> {
        let path: Vec<_> = collection.split('/').step_by(2).collect();
        KINDS.into_iter().find(|kind| kind.path == path.join("/"))
    }

    pub(crate) fn can(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb)
    }

    /// The fields of a new one.
    pub(crate) fn made_with(&self, body: &Value) -> Answer {
        if let Some(missing) =
            self.required.iter().find(|key| body[key].is_null() || body[key] == "")
        {
            return invalid(format!("{missing}: Field required"));
        }
        self.changed(&self.defaults(), body)
    }

    /// One that is known only by its id.
    pub(super) fn assumed(&self) -> Value {
        let names: Value = self.required.iter().map(|key| (*key, "Made beforehand")).collect();
        self.made_with(&names).unwrap_or_default()
    }

    fn defaults(&self) -> Value {
        serde_json::from_str(self.optional).unwrap_or_default()
    }

    /// A field that is left out stays, and `null` clears it. Metadata and credentials are patched.
    pub(crate) fn changed(&self, resource: &Value, body: &Value) -> Answer {
        let mut resource = resource.clone();
        let defaults = self.defaults();
        for (key, value) in body.as_object().into_iter().flatten() {
            let usual = match defaults.get(key) {
                Some(default) => default,
                None if self.required.contains(&key.as_str()) && !value.is_null() => &Value::Null,
                None => continue,
            };
            if !value.is_null() && !fits(key, usual, value) {
                return invalid(format!("{key}: The value has the wrong type."));
            }
            let mut value = if value.is_null() { usual.clone() } else { value.clone() };
            if ["metadata", "auth"].contains(&key.as_str()) {
                fill(&mut value, resource[key].take());
                value = without_nulls(value);
            }
            resource[key] = value;
        }
        limits::check(self.name, &resource)?;
        if resource["id"].is_null() || body.get("tools").and(body.get("mcp_servers")).is_some() {
            limits::check_toolsets(&resource)?;
        }
        (self.shape)(&mut resource);
        Ok(resource)
    }
}

fn fits(key: &str, usual: &Value, value: &Value) -> bool {
    let all =
        |is_fit: fn(&Value) -> bool| value.as_array().is_some_and(|all| all.iter().all(is_fit));
    match key {
        "agent" | "model" => value.is_string() || value["id"].is_string(),
        "budget" => value["max_list_cost"]["amount"]
            .as_str()
            .is_some_and(|cents| cents.parse::<u64>().is_ok()),
        "metadata" => value
            .as_object()
            .is_some_and(|all| all.values().all(|value| value.is_string() || value.is_null())),
        "vault_ids" => all(Value::is_string),
        "tools" => all(is_tool),
        "initial_events" => all(Value::is_object),
        "auth" | "multiagent" | "schedule" | "checkout" => value.is_object(),
        _ if usual.is_array() => all(Value::is_object),
        _ if usual.is_object() => value.is_object(),
        _ => value.is_string(),
    }
}

fn is_tool(tool: &Value) -> bool {
    match tool["type"].as_str() {
        Some("custom") => tool["name"].is_string() && tool["input_schema"].is_object(),
        Some("mcp_toolset") => tool["mcp_server_name"].is_string(),
        kind => kind.is_some(),
    }
}

/// The agent behind ids that the host did not create, unless the user describes another.
pub(crate) fn usual_agent() -> Value {
    let by_call = json!({ "type": "auto" });
    let config = json!({ "permission_policy": by_call });
    let schema = json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] });
    json!({
        "name": "stand-in",
        "model": "claude-sonnet-5",
        "tools": [
            { "type": "custom", "name": "lookup", "description": "Looks something up.", "input_schema": schema, "permission_policy": by_call },
            { "type": "agent_toolset_20260401", "default_config": config },
            { "type": "mcp_toolset", "mcp_server_name": "docs", "default_config": config },
        ],
        "mcp_servers": [{ "type": "url", "name": "docs", "url": "https://example.com/mcp" }],
        "multiagent": { "type": "coordinator", "agents": [{ "type": "self" }] },
    })
}
