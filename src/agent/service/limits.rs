//! The limits that the service publishes, in its guides and in the SDKs' types. Where two sources differ,
//! the wider one holds, so that no request is refused here that might pass there.

use crate::wire::json::{items, text};
use std::{collections::HashSet, ops::RangeInclusive};

use serde_json::Value;

use super::interface::{Answer, invalid};

enum Limit {
    Characters(RangeInclusive<usize>),
    Bytes(usize),
    Items(RangeInclusive<usize>),
    /// The items differ in this field.
    UniqueBy(&'static str),
    /// At most this many items have this type.
    OfType(&'static str, usize),
    Metadata,
    Holds(fn(&Value) -> bool, &'static str),
}

use Limit::*;

/// The kind of resource (`*` for any), a field in which `*` stands for each item, and its limit.
const LIMITS: &[(&str, &str, Limit)] = &[
    ("*", "metadata", Metadata),
    (
        "*",
        "budget/max_list_cost/amount",
        Holds(is_amount, "a whole number of cents above 0, with no leading zero"),
    ),
    ("*", "budget/max_list_cost/currency", Holds(|value| value == "USD", "`USD`")),
    ("*", "budget/type", Holds(|value| value == "limit", "`limit`")),
    ("*", "vault_ids", Items(0..=50)),
    ("*", "resources", Items(0..=500)),
    ("*", "resources", OfType("memory_store", 8)),
    ("*", "resources", UniqueBy("mount_path")),
    ("*", "resources", UniqueBy("memory_store_id")),
    ("agent", "name", Characters(1..=256)),
    ("agent", "description", Characters(0..=2048)),
    ("agent", "system", Characters(0..=100_000)),
    ("agent", "skills", Items(0..=20)),
    ("agent", "tools", Items(0..=256)),
    ("agent", "tools", UniqueBy("name")),
    ("agent", "tools", UniqueBy("mcp_server_name")),
    ("agent", "tools/*/name", Characters(1..=128)),
    (
        "agent",
        "tools/*/name",
        Holds(is_tool_name, "letters, digits, `_` and `-`, and not begin with `mcp__`"),
    ),
    ("agent", "tools/*/configs/*/name", Characters(1..=128)),
    ("agent", "tools/*/configs/*/allowed_domains", Items(1..=64)),
    ("agent", "tools/*/configs/*/blocked_domains", Items(1..=64)),
    (
        "agent",
        "tools/*/configs/*",
        Holds(has_one_list_of_domains, "without either `allowed_domains` or `blocked_domains`"),
    ),
    ("agent", "mcp_servers", Items(0..=20)),
    ("agent", "mcp_servers", UniqueBy("name")),
    ("agent", "mcp_servers/*/name", Characters(1..=255)),
    ("agent", "mcp_servers/*/url", Characters(1..=2048)),
    ("agent", "multiagent/agents", Items(1..=20)),
    ("agent", "multiagent/agents", OfType("self", 1)),
    ("agent", "multiagent/agents", UniqueBy("id")),
    ("agent", "multiagent/subagents/predefined_agents", Items(0..=20)),
    ("agent", "multiagent/workflows/predefined_agents", Items(0..=20)),
    ("agent", "execution_identity/role_arn", Characters(1..=2048)),
    ("environment", "scope", Holds(|value| value == "organization", "`organization`")),
    ("session_resource", "url", Holds(is_repository, "the `https://` address of a repository")),
    ("session_resource", "instructions", Characters(0..=4096)),
    (
        "session_resource",
        "access",
        Holds(|value| value == "read_write" || value == "read_only", "`read_write` or `read_only`"),
    ),
    (
        "session_resource",
        "type",
        Holds(is_resource_type, "`file`, `github_repository` or `memory_store`"),
    ),
    ("vault", "display_name", Characters(1..=255)),
    ("vault_credential", "display_name", Characters(0..=255)),
    ("vault_credential", "auth/networking/allowed_hosts", Items(0..=16)),
    (
        "vault_credential",
        "auth/networking/allowed_hosts/*",
        Holds(is_host, "a host name, with no scheme, port or path"),
    ),
    ("memory_store", "name", Characters(1..=255)),
    (
        "memory_store",
        "name",
        Holds(|value| !text(value).contains(char::is_control), "free of control characters"),
    ),
    ("memory_store", "description", Characters(0..=1024)),
    ("memory", "content", Bytes(102_400)),
    ("memory", "path", Bytes(1024)),
    (
        "memory",
        "path",
        Holds(is_memory_path, "`/` and 1 to 20 segments, of which none is empty, `.` or `..`"),
    ),
    ("deployment", "initial_events", Items(1..=MOST_INITIAL_EVENTS)),
    ("deployment", "schedule/expression", Holds(is_cron, "a cron expression of five fields")),
];

pub(super) const MOST_INITIAL_EVENTS: usize = 50;
pub(super) const MOST_CREDENTIALS: usize = 20;

pub(super) fn check(kind: &str, resource: &Value) -> Answer<()> {
    for (_, field, limit) in LIMITS.iter().filter(|(limited, ..)| ["*", kind].contains(limited)) {
        let mut values = vec![resource];
        for key in field.split_terminator('/') {
            values =
                values
                    .into_iter()
                    .flat_map(|value| {
                        if key == "*" { items(value) } else { std::slice::from_ref(&value[key]) }
                    })
                    .collect();
        }
        if let Some(demand) = values
            .into_iter()
            .filter(|value| !value.is_null())
            .find_map(|value| limit.unmet_by(value))
        {
            let name = field.replace("/*", "").replace('/', ".");
            return invalid(format!("{name}: It must {demand}."));
        }
    }
    Ok(())
}

/// For a request that gives both lists. Those of an agent that was made beforehand are only a guess.
pub(super) fn check_toolsets(agent: &Value) -> Answer<()> {
    let names = |list: &str, key: &str| -> HashSet<_> {
        items(&agent[list]).iter().filter_map(|item| item[key].as_str()).collect()
    };
    if names("mcp_servers", "name") == names("tools", "mcp_server_name") {
        Ok(())
    } else {
        invalid("tools: It must have an `mcp_toolset` for each of the `mcp_servers`, and no other.")
    }
}

impl Limit {
    fn unmet_by(&self, value: &Value) -> Option<String> {
        let length = |value: &str| value.chars().count();
        let span = |range: &RangeInclusive<usize>| format!("{} to {}", range.start(), range.end());
        match self {
            Characters(range) => (!range.contains(&length(text(value))))
                .then(|| format!("have {} characters", span(range))),
            Bytes(most) => {
                (text(value).len() > *most).then(|| format!("have at most {most} bytes"))
            }
            Items(range) => (!range.contains(&items(value).len()))
                .then(|| format!("have {} items", span(range))),
            UniqueBy(key) => {
                let mut seen = HashSet::new();
                let mut names =
                    items(value).iter().filter_map(|item| item[key].as_str().or(item.as_str()));
                names
                    .find(|name| !seen.insert(*name))
                    .map(|name| format!("not have the {key} `{name}` twice"))
            }
            OfType(kind, most) => {
                let count = items(value).iter().filter(|item| item["type"] == *kind).count();
                (count > *most).then(|| format!("have at most {most} of the type `{kind}`"))
            }
            Metadata => {
                let pairs = value.as_object()?;
                let fits = pairs.len() <= 16
                    && pairs.iter().all(|(key, item)| {
                        (1..=64).contains(&length(key)) && length(text(item)) <= 512
                    });
                (!fits).then(|| "have at most 16 pairs, with keys of 1 to 64 characters and values of at most 512".to_owned())
            }
            Holds(holds, demand) => (!holds(value)).then(|| format!("be {demand}")),
        }
    }
}

fn is_amount(amount: &Value) -> bool {
    text(amount).starts_with(|first| matches!(first, '1'..='9'))
}

fn is_tool_name(name: &Value) -> bool {
    !text(name).starts_with("mcp__")
        && text(name).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn has_one_list_of_domains(config: &Value) -> bool {
    config["allowed_domains"].is_null() || config["blocked_domains"].is_null()
}

fn is_repository(url: &Value) -> bool {
    text(url).strip_prefix("https://").is_some_and(|rest| rest.split('/').count() >= 3)
}

fn is_resource_type(kind: &Value) -> bool {
    ["file", "github_repository", "memory_store"].contains(&text(kind))
}

fn is_host(host: &Value) -> bool {
    !text(host).is_empty() && !text(host).contains([':', '/'])
}

fn is_memory_path(path: &Value) -> bool {
    let is_plain = |segment: &str| {
        !["", ".", ".."].contains(&segment)
            && !segment.contains(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c))
    };
    text(path)
        .strip_prefix('/')
        .is_some_and(|rest| rest.split('/').count() <= 20 && rest.split('/').all(is_plain))
}

fn is_cron(expression: &Value) -> bool {
    text(expression).split_whitespace().count() == 5 && !text(expression).contains(['#', '?', '@'])
}
