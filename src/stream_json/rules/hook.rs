//! Hooks: the host's callbacks, and the agent's reports on configured ones.

use super::Event;
use crate::{
    Side,
    findings::{
        At, Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Role, Rule, Subject,
    },
    stream_json::session::Change,
    wire::{
        json::{Digest, Json},
        stream_json::{Body, RequestKind},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] =
    &[&CALLBACK_REGISTERED, &ANSWER_SHAPE, &IGNORED_KEY, &BLOCK_NEEDS_SUPPORT, &STARTED_FIRST];

static CALLBACK_REGISTERED: Rule =
    Rule::error("hook/callback-registered", Agent, Needs::BOTH.and_start())
        .on(&["control_request/hook_callback"])
        .states("A hook's `callback_id` comes from some earlier `initialize`.")
        .except("Ids from a set that was since replaced may still be in flight.")
        .source("`SDKHookCallbackMatcher`.")
        .fix("Call only the hooks that this host registered.");

static ANSWER_SHAPE: Rule = Rule::error("hook/answer-shape", Host, Needs::PAIR)
    .on(&["control_request/hook_callback"])
    .states("In a hook's reply, `continue` and `suppressOutput` are booleans; `decision`, `reason`, `stopReason` and `systemMessage` are strings; and `hookSpecificOutput` is an object.")
    .except("Each may be absent or `null`.")
    .source("Recordings: the CLI ignores any other reply, and runs the tool.")
    .fix("Give the field its proper type, or the hook has no effect.");

static IGNORED_KEY: Rule = Rule::warning("hook/ignored-key", Host, Needs::PAIR)
    .on(&["control_request/hook_callback"])
    .since(3)
    .states("A hook's reply has only keys that the CLI reads. It ignores any other without a word, so the hook has no effect.")
    .except("A key whose value is `null`. Inside `hookSpecificOutput`, only the keys for `PreToolUse` are checked.")
    .source("`SyncHookJSONOutput` and `AsyncHookJSONOutput`.")
    .fix("Put a new input or a decision inside `hookSpecificOutput`, as `updatedInput` or `permissionDecision`, beside `hookEventName`.");

const KEYS: [&str; 10] = [
    "continue",
    "suppressOutput",
    "stopReason",
    "decision",
    "systemMessage",
    "terminalSequence",
    "reason",
    "hookSpecificOutput",
    "async",
    "asyncTimeout",
];
const KEYS_BEFORE_A_TOOL: [&str; 5] = [
    "hookEventName",
    "permissionDecision",
    "permissionDecisionReason",
    "updatedInput",
    "additionalContext",
];

static BLOCK_NEEDS_SUPPORT: Rule = Rule::error("hook/block-needs-support", Host, Needs::BOTH)
    .on(&["control_request/initialize"])
    .once()
    .states("A host that asked for `onFailure: \"block\"`, and has read a reply without `hook_on_failure_supported`, sends no prompt.")
    .source("`SDKControlInitializeResponse`.")
    .fix("End the session: this CLI would let a tool run when the hook fails.");

static STARTED_FIRST: Rule = Rule::warning("hook/started-first", Agent, Needs::OUT.and_start())
    .on(&["system/hook_"])
    .once()
    .states("`hook_started` comes before the progress and the response of the same `hook_id`.")
    .source("`SDKHookStartedMessage`.")
    .fix("Write `hook_started` first.");

#[inline]
pub(super) fn frame(event: &Event<'_>, out: &mut Ledger) {
    let Event { at, session, .. } = *event;
    match (&event.view.body, event.change) {
        (Body::Request(request), _)
            if event.from == Side::Agent && request.kind == RequestKind::Hook =>
        {
            if let Some(id) = request
                .body
                .get("callback_id")
                .str()
                .filter(|id| !session.host.hooks.contains(&Digest::of(id)))
            {
                out.report(
                    CALLBACK_REGISTERED
                        .at(at, format!("the host registered no hook {}", quote(&id)))
                        .field("/request/callback_id"),
                );
            }
        }
        (Body::Hook { id, .. }, _) if !session.agent.hooks_started.contains(&Digest::of(id)) => {
            out.report(
                STARTED_FIRST
                    .at(at, "this hook was never started")
                    .field("/hook_id")
                    .about(Subject::Id(Digest::of(id))),
            );
        }
        (_, Change::Prompt { .. }) => {
            if let Some(reply) = session
                .host
                .blocking_hooks_refused
                .filter(|reply| session.host_knew(*reply, &out.coverage))
            {
                let breach = BLOCK_NEEDS_SUPPORT
                    .at(at, "a prompt is sent although the agent cannot block on a failed hook");
                out.report(
                    breach
                        .related(reply, "this reply lacks `hook_on_failure_supported`")
                        .about(Subject::Log),
                );
            }
        }
        _ => {}
    }
    if let Some((request, reply)) = event
        .host_answer()
        .filter(|(request, reply)| request.kind == RequestKind::Hook && reply.success)
    {
        let breach = malformed(at, reply.payload).or_else(|| ignored(at, reply.payload));
        out.report_all(breach.map(|breach| breach.related(request.at, "the request")));
    }
}

fn malformed(at: At, reply: Json<'_>) -> Option<Breach> {
    let (expected, key) =
        reply.members().find_map(|(key, value)| Some((wrong_type(&key, value)?, key)))?;
    let breach = ANSWER_SHAPE.at(at, format!("`{key}` in a hook's reply is not {expected}"));
    Some(breach.field(format!("/response/response/{key}")))
}

fn ignored(at: At, reply: Json<'_>) -> Option<Breach> {
    let stray = |fields: Json<'_>, known: &[&str]| {
        fields
            .members()
            .find(|(key, value)| value.is_set() && !known.contains(&&**key))
            .map(|(key, _)| key.into_owned())
    };
    let specific = reply.get("hookSpecificOutput");
    let key = stray(reply, &KEYS).or_else(|| {
        stray(specific, &KEYS_BEFORE_A_TOOL)
            .filter(|_| specific.get("hookEventName").is("PreToolUse"))
    })?;
    let breach = IGNORED_KEY.at(at, format!("the CLI ignores {} in a hook's reply", quote(&key)));
    Some(breach.field("/response/response").in_role(Role::Harmless))
}

/// The type that a field of a hook's reply should have had.
fn wrong_type(key: &str, value: Json<'_>) -> Option<&'static str> {
    let (fits, expected) = match key {
        "continue" | "suppressOutput" => (value.bool().is_some(), "a boolean"),
        "decision" | "reason" | "stopReason" | "systemMessage" => (value.is_string(), "a string"),
        "hookSpecificOutput" => (value.is_object(), "an object"),
        _ => return None,
    };
    (value.is_set() && !fits).then_some(expected)
}
