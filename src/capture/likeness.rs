//! How much an object looks like a frame, by itself.

use crate::wire::{
    json::{Json, fields},
    managed_agents, stream_json,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Frame,
    /// It has a frame's `type`, and nothing that goes with it.
    Hollow,
    Unknown,
    Untyped,
}

pub(super) fn of(object: Json<'_>) -> Likeness {
    let Some(name) = object.get("type").str() else { return Likeness::Untyped };
    let has_any = |keys: &[&str]| keys.iter().any(|key| object.get(key).is_set());
    let is_filled = match &*name {
        "assistant" | "user" => object.get("message").get("content").is_set(),
        "system" => object.get("subtype").is_string(),
        "result" => has_any(&["subtype", "is_error"]),
        "stream_event" => object.get("event").is_object(),
        "control_request" => object.get("request").is_object(),
        "control_response" => object.get("response").is_object(),
        name if stream_json::KINDS.get(name).or(managed_agents::RECEIVED.get(name)).is_some() => {
            true
        }
        _ => return Likeness::Unknown,
    };
    // An envelope may repeat the `type`, and even the `subtype`, of the frame that it holds.
    let wraps_its_like =
        || object.members().any(|(key, member)| key != "event" && member.get("type").is(&name));
    if is_filled && !wraps_its_like() { Likeness::Frame } else { Likeness::Hollow }
}

/// Whether it has the ids that the agent gives its frames, and an envelope seldom has both of.
pub(super) fn is_stamped(object: Json<'_>) -> bool {
    let has_all = |keys: [&str; 2]| keys.iter().all(|key| object.get(key).is_string());
    has_all(["uuid", "session_id"]) || has_all(["id", "processed_at"])
}

/// A message whose content is somewhere else than where the agent puts it.
pub(super) fn is_rewritten(frame: Json<'_>) -> bool {
    let is_foreign =
        |key: &str| !["type", "uuid", "session_id", "parent_tool_use_id"].contains(&key);
    let has_other_content = frame
        .members()
        .any(|(key, value)| is_foreign(&key) && (key != "message" || !value.is_object()));
    of(frame) == Likeness::Hollow && has_other_content
}

/// A saved session from the CLI's `projects` folder has these.
pub(super) fn is_saved(object: Json<'_>) -> bool {
    fields!(object, "parentUuid", "sessionId").iter().all(|key| key.exists())
}
