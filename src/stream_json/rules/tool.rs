//! Tool calls and their results.

use super::Event;
use crate::{
    findings::{At, Culprit::Agent, Ledger, Needs, Rule},
    stream_json::session::{CallResult, Change, Session},
    wire::json::Digest,
};

pub(super) const RULES: &[&Rule] = &[&RESULT_HAS_USE, &SINGLE_RESULT, &USE_RESOLVED];

static RESULT_HAS_USE: Rule = Rule::warning("tool/result-has-use", Agent, Needs::OUT)
    .on(&["user"])
    .states("A main-thread `tool_result` names an earlier `tool_use`.")
    .except("Before the log's first `init` or the turn's output, where a resumed call may end; replays.")
    .source("`SDKUserMessage`.")
    .fix("Write the assistant frame with the call before its result.");

static SINGLE_RESULT: Rule = Rule::warning("tool/single-result", Agent, Needs::OUT)
    .on(&["user"])
    .states("A call has one result, even if its work moves to the background.")
    .except("Replays; messages that were superseded or retracted.")
    .source("The Agent SDK's documentation.")
    .fix("Report the end of background work with `task_notification`.");

static USE_RESOLVED: Rule = Rule::warning("tool/use-resolved", Agent, Needs::OUT)
    .on(&["result"])
    .yields_to(&["preempt/", "tool/result-has-use"])
    .states("In a turn that ends as `completed`, every main-thread call has a result first.")
    .except("Server tools; messages that were superseded, retracted or aborted.")
    .source("`SDKResultMessage`.")
    .fix("Give every call a result, an error if need be.");

#[derive(Default)]
pub(super) struct ToolRules {
    /// Second results, which a retraction at the end of the turn can still excuse.
    doubles: Vec<(Digest, CallResult, At)>,
}

impl ToolRules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let Event { at, session, .. } = *event;
        if let Change::ToolResults(results) = event.change {
            self.doubles.extend(
                results.iter().filter_map(|(call, earlier)| Some((*call, (*earlier)?, at))),
            );
            if let Some(turn) =
                session.turns.open.as_ref().filter(|turn| turn.first_output.is_some())
                && event.view.thread.is_none()
                && session.agent.first_init.is_some()
                && results.iter().any(|(call, _)| session.calls.get(*call).is_none())
            {
                out.report(
                    RESULT_HAS_USE
                        .at(at, "the tool result names no earlier call")
                        .field("/message/content")
                        .about(turn.id),
                );
            }
        }
        if let Some((turn, _)) = event.closed() {
            self.settle(session, out);
            let mut calls = turn.calls.iter().filter_map(|id| session.calls.get(*id));
            if event.result().is_some_and(|result| result.completed())
                && let Some(call) =
                    calls.find(|call| call.result.is_none() && !session.calls.is_void(call))
            {
                out.report(
                    USE_RESOLVED
                        .at(at, "the turn completes with a call that has no result")
                        .related(call.at, "the call")
                        .about(turn.id),
                );
            }
        }
    }

    pub(super) fn settle(&mut self, session: &Session, out: &mut Ledger) {
        for (call, first, second) in self.doubles.drain(..) {
            if !session.calls.is_retracted(first)
                && session.calls.get(call).is_some_and(|call| !session.calls.is_void(call))
            {
                out.report(
                    SINGLE_RESULT
                        .at(second, "the call gets a second result")
                        .field("/message/content")
                        .related(first.at, "its first result"),
                );
            }
        }
    }
}
