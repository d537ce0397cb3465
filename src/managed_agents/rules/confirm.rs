//! Confirmations: the user's verdicts on calls that need permission.

use super::{CONTRACT, Received, Sent, action::ON_CALL};
use crate::{
    findings::{
        At, Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule, Subject,
    },
    managed_agents::{
        ConfirmationResult::{Allow, Deny},
        session::{Call, Session},
    },
    wire::{
        json::Digest,
        managed_agents::{Answer, Body, Permission, Tool},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[&KNOWN_CALL, &ONLY_ASK, &DENY_MESSAGE, &ONCE, &GATE_HOLDS];

const ON_CONFIRMATION: &[&str] = &["user.tool_confirmation"];
const GUIDE: &str = "The service's guide to permission policies.";

static KNOWN_CALL: Rule = Rule::error("confirm/known-call", Host, Needs::BOTH.and_start())
    .on(&["user.tool_confirmation", "user.tool_result"])
    .states("The `tool_use_id` of a confirmation or a `user.tool_result` is the event id of a tool call.")
    .except("An id that the host learned only from `event_ids`.")
    .source(CONTRACT)
    .fix("Send the `id` of the call's own event.");

static ONLY_ASK: Rule = Rule::error("confirm/only-ask", Host, Needs::BOTH)
    .on(ON_CONFIRMATION)
    .states("Only calls whose `evaluated_permission` is `ask` are confirmed.")
    .except("A call that gives no permission. A confirmation need not wait for the idle.")
    .source(GUIDE)
    .fix("Confirm a call only if its `evaluated_permission` is `ask`.");

static DENY_MESSAGE: Rule = Rule::error("confirm/deny-message", Host, Needs::IN)
    .on(ON_CONFIRMATION)
    .states("`deny_message` accompanies only `deny`.")
    .except("It may be `null`, and a denial needs none.")
    .source(CONTRACT)
    .fix("Leave `deny_message` out of an allow.");

static ONCE: Rule = Rule::warning("confirm/once", Host, Needs::BOTH)
    .certain_in_a_test()
    .on(ON_CONFIRMATION)
    .states("A call gets one verdict; the first counts.")
    .except("A retry after a refusal or a lost reply; a verdict that crosses another client's.")
    .source("The TypeScript SDK's session tool runner.")
    .fix("Remember which ids you have answered: an idle lists a call again until its answer arrives.");

static GATE_HOLDS: Rule = Rule::error("confirm/gate-holds", Agent, Needs::OUT.and_start().and_end())
    .on(ON_CALL)
    .states("A call that needs permission gets a successful result only if it was allowed, and a denied call never does.")
    .except("Error results. The echo of the allow may come late, or on another thread.")
    .source(GUIDE)
    .fix("Do not run a tool until it is allowed.");

pub(super) fn sent(sent: &Sent<'_>, out: &mut Ledger) {
    out.report_all(known_call(sent));
    out.report_all(only_ask(sent));
    out.report_all(deny_message(sent));
    out.report_all(once(sent));
}

fn known_call(sent: &Sent<'_>) -> Option<Breach> {
    let Body::Answer { call: Some(id), answer } = &sent.event.body else { return None };
    let is_custom = matches!(answer, Answer::Result { tool: Tool::Custom, .. });
    (!is_custom && sent.answer().is_none()).then(|| {
        KNOWN_CALL
            .at(sent.at, format!("no tool call has the id {}", quote(id)))
            .field("/tool_use_id")
    })
}

fn only_ask(sent: &Sent<'_>) -> Option<Breach> {
    let (Answer::Confirmation(_), call) = sent.answer()? else { return None };
    let settled = match call.permission()? {
        Permission::Ask => return None,
        Permission::Allow => "allowed",
        Permission::Deny => "denied",
    };
    let breach = ONLY_ASK
        .at(sent.at, format!("the host confirms a call that the server had already {settled}"));
    Some(breach.field("/tool_use_id").related(call.issued?.at, "the call"))
}

fn deny_message(sent: &Sent<'_>) -> Option<Breach> {
    let allows =
        matches!(sent.event.body, Body::Answer { answer: Answer::Confirmation(Some(Allow)), .. });
    (allows && sent.event.json.get("deny_message").is_set())
        .then(|| DENY_MESSAGE.at(sent.at, "an allow has a `deny_message`").field("/deny_message"))
}

fn once(sent: &Sent<'_>) -> Option<Breach> {
    let (Answer::Confirmation(_), call) = sent.answer().filter(|(_, call)| !call.is_tainted)?
    else {
        return None;
    };
    let (_, first) =
        call.sent.verdict.or(call.echoed.verdict.filter(|(_, at)| sent.host_knew(*at)))?;
    Some(
        ONCE.at(sent.at, "the call gets a second verdict")
            .field("/tool_use_id")
            .related(first, "the first, which counts"),
    )
}

#[derive(Default)]
pub(super) struct ConfirmRules {
    /// Successful results of calls that were not allowed at the time.
    unpermitted: Vec<(Digest, At)>,
}

impl ConfirmRules {
    #[inline]
    pub(super) fn received(&mut self, received: &Received<'_>) {
        if let Body::AgentResult { call: id, is_error: false, tool } = &received.event.body
            && let Some(call) =
                received.session.calls.known(id).filter(|call| call.resolved.is_none())
            && call.issued.is_some_and(|issued| issued.tool == *tool)
            && objection(call, received.at).is_some()
        {
            self.unpermitted.push((Digest::of(id), received.at));
        }
    }

    pub(super) fn end(&self, session: &Session, out: &mut Ledger) {
        for &(id, result) in &self.unpermitted {
            let Some(call) = session.calls.get(id).filter(|call| !call.is_tainted) else {
                continue;
            };
            let echo_may_be_elsewhere =
                call.thread.is_some() && call.verdict().is_none() && !out.coverage.host;
            if let Some((message, cause)) =
                objection(call, result).filter(|_| !echo_may_be_elsewhere)
            {
                out.report(
                    GATE_HOLDS
                        .at(result, message)
                        .related(cause, "this stands against it")
                        .about(Subject::Id(id)),
                );
            }
        }
    }
}

/// Why the call should not have succeeded at `result`.
fn objection(call: &Call, result: At) -> Option<(&'static str, At)> {
    let issued = call.issued?;
    let allowed_too_late = call
        .sent
        .verdict
        .is_some_and(|(_, at)| at > result && call.verdict().is_some_and(|(_, first)| first >= at));
    match (issued.permission?, call.verdict()) {
        (Permission::Deny, _) => {
            Some(("a call that the server denied has a successful result", issued.at))
        }
        (Permission::Ask, Some((Deny, denial))) => {
            Some(("a call that was denied has a successful result", denial))
        }
        (Permission::Ask, verdict) if verdict.is_none() || allowed_too_late => {
            Some(("a call succeeds without having been allowed", issued.at))
        }
        _ => None,
    }
}
