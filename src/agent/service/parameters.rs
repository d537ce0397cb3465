//! The query parameters that each route takes, as the SDKs declare them. Any other is refused.

use super::{
    interface::{Answer, invalid},
    store::Call,
};

/// Every route takes these. The SDKs add `beta`, and the rest are for lists.
const COMMON: &str = "beta limit page";

/// By the path without its ids.
const PARAMETERS: [(&str, &str); 20] = [
    ("agents", "version created_at include_archived"),
    ("deployment_runs", "created_at deployment_id has_error trigger_type"),
    ("deployments", "agent_id created_at include_archived status"),
    ("environments", "include_archived"),
    (
        "environments/work",
        "block_ms reclaim_older_than_ms desired_ttl_seconds expected_last_heartbeat",
    ),
    ("files", "ids scope_id after_id before_id"),
    ("memory_stores", "created_at include_archived"),
    ("memory_stores/memories", "depth path_prefix view expected_content_sha256 order order_by"),
    (
        "memory_stores/memory_versions",
        "api_key_id created_at memory_id operation service_account_id session_id view",
    ),
    (
        "sessions",
        "agent_id agent_version created_at deployment_id include_archived memory_store_id order statuses",
    ),
    ("sessions/events", "created_at order types event_deltas"),
    ("sessions/resources", ""),
    ("sessions/stream", "event_deltas"),
    ("sessions/threads", "statuses"),
    ("sessions/threads/events", "created_at order types event_deltas"),
    ("sessions/threads/stream", "event_deltas"),
    ("skills", "source"),
    ("skills/versions", ""),
    ("vaults", "include_archived"),
    ("vaults/credentials", "include_archived"),
];

pub(super) fn check(call: &Call<'_>) -> Answer<()> {
    let route = call.path.iter().step_by(2).copied().collect::<Vec<_>>().join("/");
    let is_above = |path: &str| {
        route.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let Some((_, known)) = PARAMETERS.into_iter().rfind(|(path, _)| is_above(path)) else {
        return Ok(());
    };
    let is_known =
        |name: &&str| known.split(' ').chain(COMMON.split(' ')).any(|known| known == *name);
    match call.query.names().find(|name| !is_known(name)) {
        Some(name) => invalid(format!("{name}: Unknown query parameter.")),
        None => Ok(()),
    }
}
