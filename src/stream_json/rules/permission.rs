//! Permission requests (`can_use_tool`) and what follows from their answers.

use super::Event;
use crate::{
    findings::{
        Culprit::{Agent, Host},
        Ledger, Needs, Role, Rule,
    },
    stream_json::session::Change,
    wire::{
        json::{Digest, Json, fields},
        stream_json::{Body, RequestKind, Version},
    },
};

pub(super) const RULES: &[&Rule] =
    &[&ANSWER_SHAPE, &QUESTION_ANSWERED, &ID_MATCHES, &DENY_HONOURED, &NO_STANDING_GRANT];

const ON_ASK: &[&str] = &["control_request/can_use_tool"];

static ANSWER_SHAPE: Rule = Rule::error("permission/answer-shape", Host, Needs::PAIR)
    .on(ON_ASK)
    .states("A successful reply is `allow`, or `deny` with a string `message`. Before CLI 2.1.207, `allow` needs `updatedInput`.")
    .source("`PermissionResult`, and recordings: the tool fails on any other reply.")
    .fix("Reply `{\"behavior\":\"allow\",\"updatedInput\":…}` or `{\"behavior\":\"deny\",\"message\":…}`.");

static QUESTION_ANSWERED: Rule = Rule::warning("permission/question-answered", Host, Needs::PAIR)
    .certain_in_a_test()
    .since(3)
    .on(ON_ASK)
    .states("A reply that allows `AskUserQuestion` has the user's `answers`, or a free `response`, in its `updatedInput`. Otherwise the model is told that the user answered nothing.")
    .source("`AskUserQuestionInput`, and the SDK's guide to user input.")
    .fix("Show the questions, and reply with `updatedInput.answers`: each question's text, and the label that the user chose. If nobody can answer, deny the call.");

static ID_MATCHES: Rule = Rule::warning("permission/id-matches", Host, Needs::PAIR)
    .certain_in_a_test()
    .on(ON_ASK)
    .states("A reply's `toolUseID`, if given, is the request's `tool_use_id`.")
    .source("`PermissionResult`.")
    .fix("Keep each open prompt's ids together, or leave `toolUseID` out.");

static DENY_HONOURED: Rule = Rule::warning("permission/deny-honoured", Agent, Needs::PAIR)
    .on(ON_ASK)
    .states("The result of a denied call has `is_error`.")
    .except("The request was cancelled, `non_blocking` or made again; side prompts such as those for network access.")
    .source("`PermissionResult`.")
    .fix("Do not run a tool that the host denied.");

static NO_STANDING_GRANT: Rule = Rule::warning("permission/no-standing-grant", Host, Needs::PAIR)
    .on(ON_ASK)
    .states("The reply to a request with `suppress_always_allow_rule` adds no allow rule.")
    .source("`SDKControlPermissionRequest`.")
    .fix("Hide the \"always allow\" choice for such a request.");

#[inline]
pub(super) fn frame(event: &Event<'_>, out: &mut Ledger) {
    if let (Change::ToolResults(_), Body::User(user)) = (event.change, &event.view.body) {
        for result in user.tool_results().filter(|result| !result.is_error) {
            deny_honoured(Digest::of(result.call), event, out);
        }
    }
    let Some((request, reply)) = event.host_answer().filter(|(_, reply)| reply.success) else {
        return;
    };
    let RequestKind::Permission(ask) = request.kind else { return };
    let [behavior, message, input, call, updates] = fields!(
        reply.payload,
        "behavior",
        "message",
        "updatedInput",
        "toolUseID",
        "updatedPermissions"
    );
    let needs_input = event.session.agent.is_before(Version(2, 1, 207));
    let malformed = match behavior.str().as_deref() {
        Some("allow") => (needs_input && !input.is_object())
            .then_some("this CLI needs `updatedInput` with `allow`"),
        Some("deny") => (!message.is_string()).then_some("`deny` has no string `message`"),
        _ => Some("`behavior` is neither `allow` nor `deny`"),
    };
    let breach = if let Some(message) = malformed {
        ANSWER_SHAPE.at(event.at, message).field("/response/response")
    } else if ask.is_question
        && behavior.is("allow")
        && input.get("answers").members().next().is_none()
        && !input.get("response").is_string()
    {
        QUESTION_ANSWERED
            .at(event.at, "the model's question is allowed like a tool, with no answers")
            .field("/response/response")
            .in_role(Role::Harmless)
    } else if ask.forbids_standing_grant && updates.items().any(adds_allow_rule) {
        NO_STANDING_GRANT
            .at(event.at, "the reply adds an allow rule that the request ruled out")
            .field("/response/response/updatedPermissions")
    } else if call.is_set() && ask.call.is_some_and(|asked| asked != call.digest()) {
        ID_MATCHES
            .at(event.at, "`toolUseID` names another call than the request")
            .field("/response/response/toolUseID")
    } else {
        return;
    };
    out.report(breach.related(request.at, "the request"));
}

fn adds_allow_rule(update: Json<'_>) -> bool {
    let [kind, behavior] = fields!(update, "type", "behavior");
    behavior.is("allow") && (kind.is("addRules") || kind.is("replaceRules"))
}

fn deny_honoured(call: Digest, event: &Event<'_>, out: &mut Ledger) {
    let session = event.session;
    if let Some(request) =
        session.requests.ask_for(call).filter(|request| request.denied && !request.cancelled)
        && let RequestKind::Permission(ask) = request.kind
        && !ask.non_blocking
        && session.calls.get(call).is_none_or(|call| call.tool == ask.tool)
    {
        let breach =
            DENY_HONOURED.at(event.at, "a call that the host denied has a successful result");
        out.report(breach.field("/message/content").related(request.first_answer, "denied here"));
    }
}
