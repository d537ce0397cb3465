//! Requests and replies. Only the first answer to a request is judged for its content.

use super::Event;
use crate::{
    Side,
    findings::{
        At,
        Culprit::{Host, Receiver, Sender},
        Ledger, Needs, Role, Rule, Tester,
    },
    stream_json::session::{Answer, Change, Request, Session},
    wire::{
        stream_json::{Body, Reply, RequestKind},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[
    &ID_UNIQUE,
    &RESPONSE_MATCHES,
    &SINGLE_RESPONSE,
    &ANSWERED,
    &LEFT_WAITING,
    &CANCEL_OWN,
    &DIALOG_UNDECLARED,
    &MCP_REPLY,
];

static ID_UNIQUE: Rule = Rule::error("control/id-unique", Sender, Needs::EITHER)
    .on(&["control_request"])
    .states("A request id is not used again while its request is in flight. A host only warns, and is owed both replies.")
    .except("The agent may deliver the same request again. Each side has its own ids.")
    .source("`SDKControlRequest`, and recordings.")
    .fix("Give every request a new id.");

static RESPONSE_MATCHES: Rule = Rule::warning("control/response-matches", Sender, Needs::BOTH.and_start())
    .certain_in_a_test()
    .on(&["control_response"])
    .states("A reply names a request of the other side's. Naming the `tool_use_id` of an open permission request is an error, even if the log starts late.")
    .except("Requests listed as pending in an `initialize` reply; cancelled requests; a reply from the agent with no id.")
    .source("`ControlResponse`, and recordings.")
    .fix("Copy the request's own `request_id` into the reply.");

static SINGLE_RESPONSE: Rule = Rule::error("control/single-response", Sender, Needs::PAIR)
    .certain_in_a_test()
    .on(&["control_response"])
    .states("A request is answered at most once. A host only warns, since the first answer wins.")
    .except("Once more for each redelivery; the agent's echo of the host's reply.")
    .source("`SDKControlResponse`, and recordings.")
    .fix("Answer each request once. If you have a timeout for it, cancel that when you answer.");

static ANSWERED: Rule = Rule::error("control/answered", Receiver, Needs::BOTH.and_end_of_session_or_test())
    .on(&["control_request"])
    .states("Every request is answered, if only with an error.")
    .except("Cancelled requests; dialogs of an undeclared kind; `non_blocking` permission requests; a failed start; requests after `end_session`; a host that closed stdin or ended the session.")
    .source("`SDKControlRequest`.")
    .fix("Reply to every request; answer one that you do not know with `subtype: \"error\"`.");

static LEFT_WAITING: Rule = Rule::warning("control/left-waiting", Host, Needs::BOTH)
    .certain_in_a_test()
    .since(2)
    .on(&["control_request/can_use_tool", "control_request/hook_callback", "control_request/mcp_message", "control_request/elicitation"])
    .once()
    .states("The host does not kill the agent while it owes it an answer. In a log this only warns, since a user who quits looks the same.")
    .except("A cancelled request; an interrupt, SIGINT, `end_session` or the end of input since the request.")
    .source("`SDKControlRequest`, and public bug reports of watchdogs that kill a waiting agent.")
    .fix("Answer the request, and stop any idle timer while one is open.");

static CANCEL_OWN: Rule = Rule::error("control/cancel-own", Sender, Needs::EITHER.and_start())
    .on(&["control_cancel_request"])
    .states("A cancel names a request of the sender's own. A host only warns.")
    .except("It may cross the reply, or repeat; prompts inherited from an earlier worker; bare logs, where the sender is a guess.")
    .source("`SDKControlCancelRequest`.")
    .fix("To turn down the other side's request, answer it with an error.");

static DIALOG_UNDECLARED: Rule = Rule::error("control/dialog-undeclared", Host, Needs::BOTH.and_start())
    .on(&["control_request/request_user_dialog"])
    .states("The host never settles a dialog of a kind that it did not list in `supportedDialogKinds`. An error reply is discarded, and only warns.")
    .source("`SDKControlRequestUserDialogRequest`.")
    .fix("Leave such a dialog unanswered: another client may show it.");

static MCP_REPLY: Rule = Rule::error("control/mcp-reply", Host, Needs::PAIR)
    .on(&["control_request/mcp_message"])
    .states("A successful reply to a JSON-RPC request carries `mcp_response`, with that request's id. In a bare log, where the asker is a guess, it only warns.")
    .except("JSON-RPC notifications.")
    .source("`SDKControlMcpMessageRequest`.")
    .fix("Wrap the server's answer as `{\"mcp_response\": …}`.");

#[inline]
pub(super) fn frame(event: &Event<'_>, out: &mut Ledger) {
    let Event { at, from, session, .. } = *event;
    let is_host = from == Side::Host;
    match (event.change, &event.view.body) {
        (Change::Request { reuses: Some(earlier) }, _) => {
            let breach =
                ID_UNIQUE.at(at, "the request id is already in flight").field("/request_id");
            // Without the other side's frames, the earlier request may well have been answered.
            out.report(
                breach
                    .related(*earlier, "still unanswered")
                    .by(from)
                    .warn_if(is_host || !out.coverage.both()),
            );
        }
        (Change::Reply(answer) | Change::Receipt { answer, .. }, Body::Reply(reply)) => {
            reply_matches(answer, reply, event, out)
        }
        (Change::Cancel { known: false }, Body::Cancel(id))
            if !out.coverage.bare && (is_host || !session.agent.inherited_prompts) =>
        {
            let breach = CANCEL_OWN.at(at, format!("the {from} has made no request {}", quote(id)));
            out.report(breach.field("/request_id").by(from).warn_if(is_host));
        }
        _ => {}
    }
    if let Some((request, reply)) = event.host_answer() {
        content(request, reply, event, out);
    }
}

fn reply_matches(answer: &Answer, reply: &Reply<'_>, event: &Event<'_>, out: &mut Ledger) {
    let Event { at, from, .. } = *event;
    let Some(id) = reply.id.as_deref() else { return };
    let breach = match answer {
        Answer::Surplus(request) => SINGLE_RESPONSE
            .at(at, format!("the request {} is answered again", quote(id)))
            .related(request.first_answer, "first answered here")
            .warn_if(from == Side::Host)
            .in_role(Role::Harmless),
        Answer::ByCallId(request) => RESPONSE_MATCHES
            .at(at, "the reply names the tool call instead of the request")
            .related(request.at, "this request stays open")
            .proven(),
        Answer::Unmatched if !(from == Side::Host && event.session.agent.inherited_prompts) => {
            RESPONSE_MATCHES
                .at(at, format!("the {} has made no request {}", from.other(), quote(id)))
        }
        _ => return,
    };
    out.report(breach.by(from));
}

fn content(request: &Request, reply: &Reply<'_>, event: &Event<'_>, out: &mut Ledger) {
    let breach = match &request.kind {
        RequestKind::Dialog(kind) if !event.session.host.shows_dialog(kind) => DIALOG_UNDECLARED
            .at(
                event.at,
                format!("the host answers a dialog of the undeclared kind {}", quote(kind)),
            )
            .warn_if(!reply.success),
        RequestKind::Mcp(Some(id))
            if reply.success && reply.payload.get("mcp_response").get("id").digest() != *id =>
        {
            MCP_REPLY
                .at(event.at, "the reply has no `mcp_response` with the JSON-RPC request's id")
                .field("/response/response")
                .warn_if(out.coverage.bare)
        }
        _ => return,
    };
    out.report(breach.related(request.at, "the request"));
}

pub(crate) fn signalled(at: At, signal: i64, session: &Session, out: &mut Ledger) {
    const FATAL: [i64; 4] = [1, 3, 9, 15];
    let host = &session.host;
    if FATAL.contains(&signal) && !host.signalled && host.closed_stdin.is_none() {
        let owed =
            session.awaited_by_agent().filter(|request| host.last_interrupt < Some(request.at));
        out.report_all(owed.map(|request| {
            LEFT_WAITING
                .at(request.at, "the host kills the agent instead of answering this request")
                .related(at, "the signal")
                .in_role(Role::Leaving)
        }));
    }
}

pub(super) fn end(session: &Session, out: &mut Ledger) {
    // A test that ends on a live agent shows that the host left a request open, and nothing of the agent.
    let is_cut = !out.coverage.has_end() && out.coverage.tester == Some(Tester::StandIn);
    let host = &session.host;
    let is_owed = |request: &&Request| match request.asker {
        Side::Agent
            if is_cut
                && (host.signalled
                    || session.agent.exit.is_some()
                    || host.last_interrupt > Some(request.at)) =>
        {
            false
        }
        Side::Agent => session.needs_answer(&request.kind) && !host.has_left(),
        Side::Host => !is_cut && host.ended_session.is_none_or(|end| request.at <= end),
    };
    out.report_all(session.requests.open().filter(is_owed).map(|request| {
        let receiver = request.asker.other();
        ANSWERED.at(request.at, format!("the {receiver} never answers this request")).by(receiver)
    }));
}
