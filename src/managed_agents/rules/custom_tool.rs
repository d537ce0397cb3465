//! Results of the host's own tools.

use super::{CONTRACT, Sent, TYPES};
use crate::{
    findings::{Breach, Culprit::Host, Ledger, Needs, Rule},
    wire::{
        managed_agents::{Answer, Body, Permission, Tool},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[&KNOWN_CALL, &PERMITTED, &ONCE];

const ON_RESULT: &[&str] = &["user.custom_tool_result"];
const FIELD: &str = "/custom_tool_use_id";

static KNOWN_CALL: Rule = Rule::error("custom-tool/known-call", Host, Needs::BOTH.and_start())
    .on(ON_RESULT)
    .states("`custom_tool_use_id` names a call of this session.")
    .except("An id from `event_ids`, or from an earlier turn.")
    .source(CONTRACT)
    .fix("Send the `id` of the `agent.custom_tool_use` event, to the session that it came from.");

static PERMITTED: Rule = Rule::error("custom-tool/permitted", Host, Needs::BOTH)
    .on(&["user.custom_tool_result", "user.tool_result"])
    .states("The host, or a self-hosted worker, returns no successful result for a call that is denied, or that needs permission and does not yet have it.")
    .except("An allow that was sent or echoed earlier, even in the same request; error results; a call that gives no permission.")
    .source(TYPES)
    .fix("Read `evaluated_permission` before running a tool.");

static ONCE: Rule = Rule::warning("custom-tool/once", Host, Needs::BOTH)
    .certain_in_a_test()
    .on(ON_RESULT)
    .states("A call gets one result, and none once the host knows that it was closed.")
    .except("A retry after a refusal or a lost reply; a result that crosses the closure.")
    .source("Real captures: the server takes a duplicate, and runs an empty turn.")
    .fix("Remember which ids you have answered, also across a reconnect.");

pub(super) fn sent(sent: &Sent<'_>, out: &mut Ledger) {
    out.report_all(known_call(sent));
    out.report_all(permitted(sent));
    out.report_all(once(sent));
}

fn known_call(sent: &Sent<'_>) -> Option<Breach> {
    let Body::Answer { call: Some(id), answer: Answer::Result { tool: Tool::Custom, .. } } =
        &sent.event.body
    else {
        return None;
    };
    sent.answer().is_none().then(|| {
        KNOWN_CALL
            .at(sent.at, format!("no call of this session has the id {}", quote(id)))
            .field(FIELD)
    })
}

fn permitted(sent: &Sent<'_>) -> Option<Breach> {
    let (Answer::Result { tool, is_error: false }, call) = sent.answer()? else {
        return None;
    };
    let message = match call.permission()? {
        Permission::Deny => "the host runs a tool that the server denied",
        // Another client's allow may lie in a gap.
        Permission::Ask if !call.has_any_allow() && !call.is_tainted && !sent.log.gap => {
            "the host runs a tool that has not been allowed"
        }
        _ => return None,
    };
    let field = if tool == Tool::Custom { FIELD } else { "/tool_use_id" };
    Some(PERMITTED.at(sent.at, message).field(field).related(call.issued?.at, "the call"))
}

fn once(sent: &Sent<'_>) -> Option<Breach> {
    let (Answer::Result { tool: Tool::Custom, .. }, call) =
        sent.answer().filter(|(_, call)| !call.is_tainted)?
    else {
        return None;
    };
    let first = call.sent.result.or(call.echoed.result.filter(|at| sent.host_knew(*at)))?;
    Some(
        ONCE.at(sent.at, "the call gets a second result")
            .field(FIELD)
            .related(first, "its first result"),
    )
}
