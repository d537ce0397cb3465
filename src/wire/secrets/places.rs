//! Where frames, events and command lines keep secrets.

/// What a string is, going by its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Secret,
    /// The address of an MCP server, whose query and password are secret.
    Url,
    /// It says what a frame is, or ties it to another. Rules read it, so it is never changed.
    Structure,
    Text,
}

/// These hold a credential wherever they stand.
const CREDENTIALS: [&str; 14] = [
    "access_token",
    "accessToken",
    "api_key",
    "apiKey",
    "authorization_token",
    "authorizationCode",
    "callbackUrl",
    "client_secret",
    "clientSecret",
    "refresh_token",
    "refreshToken",
    "resumeToken",
    "secret_value",
    "session_ingress_token",
];
const OF_A_SERVER: [&str; 5] = ["env", "headers", "args", "oauth", "headersHelper"];
const STRUCTURE: [&str; 16] = [
    "type",
    "subtype",
    "role",
    "name",
    "tool_name",
    "model",
    "kind",
    "state",
    "status",
    "behavior",
    "priority",
    "op",
    "ev",
    "of",
    "outcome",
    "id",
];
const ENDINGS_OF_STRUCTURE: [&str; 6] = ["_id", "_ids", "uuid", "uuids", "_reason", "Mode"];

pub(super) fn of(path: &[&str], value: &str) -> Place {
    let key = path.iter().rfind(|key| **key != "[]").copied().unwrap_or_default();
    let after = |keys: &[&str]| {
        let found = path.windows(keys.len()).position(|window| window == keys)?;
        Some(&path[found + keys.len()..])
    };
    let is_under = |keys: &[&str]| after(keys).is_some();
    // The first step below a list of servers is a server's name.
    let in_server = |keys: &[&str]| after(keys)?.get(1..);
    let server = in_server(&["mcpServers"]).or(in_server(&["request", "servers"]));
    let is_secret = CREDENTIALS.contains(&key)
        || server.is_some_and(|inner| {
            !inner.contains(&"tools") && inner.iter().any(|word| OF_A_SERVER.contains(word))
        })
        || (key == "url" && is_under(&["mcp_servers"]))
        || ["settings", "managedSettings"].iter().any(|name| is_under(&["request", name]))
        || is_under(&["response", "effective"])
        || is_under(&["sources", "[]", "settings"])
        || matches!(path, [.., "account", "email" | "organization"])
        || matches!(path, ["variables", _] | ["frame", "variables", _] | ["auth", "token"]);
    let is_structure = STRUCTURE.contains(&key)
        || ENDINGS_OF_STRUCTURE.iter().any(|ending| key.ends_with(ending))
        || matches!(path, ["from" | "protocol"] | ["request", "method" | "path"]);
    if is_secret {
        Place::Secret
    } else if key == "url" && server.is_some() {
        Place::Url
    } else if is_structure && !value.contains(char::is_whitespace) {
        Place::Structure
    } else {
        Place::Text
    }
}

/// The place in a control request that takes the same JSON as this flag.
pub(super) fn of_flag(flag: &str) -> Option<&'static [&'static str]> {
    match flag {
        "--settings" | "--managed-settings" => Some(&["request", "settings"]),
        "--mcp-config" | "--agents" => Some(&[]),
        _ => None,
    }
}

/// Whether a flag or a variable is named like a credential.
pub(super) fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['-', '_']).next().unwrap_or_default();
    ["token", "key", "secret", "password", "credentials"].iter().any(|word| last.ends_with(word))
}
