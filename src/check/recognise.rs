//! Tells a bare log's protocol from its frames, and either protocol from a lookalike.

use crate::{
    Protocol,
    capture::Refusal,
    findings::Ledger,
    wire::{
        json::{Json, Schema},
        managed_agents, stream_json,
        text::quote,
    },
};

/// Types that other agents' CLIs and the Messages API use, and Claude's CLI never does.
const FOREIGN_TYPES: [&str; 7] = [
    "message",
    "tool_call",
    "tool_use",
    "tool_result",
    "init",
    "message_start",
    "content_block_delta",
];

pub(super) fn protocol_of(frame: Json<'_>) -> Option<Protocol> {
    let name = frame.get("type").str()?;
    let stream_json = stream_json::KINDS.get(&name).map(|_| Protocol::StreamJson);
    stream_json.or_else(|| managed_agents::RECEIVED.get(&name).map(|_| Protocol::ManagedAgents))
}

/// The frame of a record and its likely schema, from the record alone.
pub(super) fn schema_of(record: Json<'_>) -> Option<(Json<'_>, &'static Schema)> {
    let (frame, name) = match record.get("type").str() {
        Some(name) => (record, name),
        None => (record.get("frame"), record.get("frame").get("type").str()?),
    };
    let kind = if name.contains('.') {
        managed_agents::RECEIVED.get(&name)
    } else {
        stream_json::kind_of(&name, stream_json::subtype_of(&name, frame).as_deref())
    };
    Some((frame, &kind?.schema))
}

/// Unknown kinds never fail a log, but one that is made of them has not been checked.
pub(super) fn refuse_lookalike(ledger: &Ledger) -> Result<(), Refusal> {
    // An unknown subtype of a known type is plain drift.
    let unknown_types = ledger.unknown_kinds.iter().filter(|(name, _)| !name.contains('/'));
    let unknown: usize = unknown_types.clone().map(|(_, count)| count).sum();
    let foreign = unknown_types.clone().filter(|(name, _)| FOREIGN_TYPES.contains(&name.as_str()));
    let foreign: usize = foreign.map(|(_, count)| count).sum();
    if unknown * 5 > ledger.frames * 4 || foreign * 5 > ledger.frames {
        let names: Vec<_> = unknown_types.take(3).map(|(name, _)| quote(name)).collect();
        return Err(Refusal::Lookalike(names.join(", ")));
    }
    Ok(())
}
