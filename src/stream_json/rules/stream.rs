//! Partial messages (`stream_event`).

use super::Event;
use crate::{
    findings::{Culprit::Agent, Ledger, Needs, Rule, Subject},
    stream_json::session::{Change, Misfit},
    wire::stream_json::Version,
};

pub(super) const RULES: &[&Rule] = &[&EVENT_ORDER, &CLOSED];

static EVENT_ORDER: Rule = Rule::error("stream/event-order", Agent, Needs::OUT)
    .on(&["stream_event"])
    .once()
    .states("On each thread, from its first `message_start`, block events lie inside a message, and each index runs start, deltas, stop. It is reported once for a message.")
    .except("`message_start` resets everything, and blocks may stay open.")
    .source("`SDKPartialAssistantMessage`, and recordings.")
    .fix("Forward the API's events in order, and drop none.");

static CLOSED: Rule = Rule::warning("stream/closed", Agent, Needs::OUT)
    .on(&["stream_event"])
    .yields_to(&["preempt/"])
    .states("From CLI 2.1.287, the last streamed message of a turn stops before the result.")
    .except("Aborted and failed turns.")
    .source("The TypeScript SDK's changelog, 0.3.287.")
    .fix("Write `message_stop` before the result.");

#[inline]
pub(super) fn frame(event: &Event<'_>, out: &mut Ledger) {
    let Event { at, session, .. } = *event;
    if let Change::Output { misfit: Some((misfit, start)) }
    | Change::SubagentOutput { misfit: Some((misfit, start)) } = *event.change
    {
        let breach = match misfit {
            Misfit::AfterMessage { stop } => EVENT_ORDER
                .at(at, "a block event comes outside a message")
                .related(stop, "the message stopped here"),
            Misfit::AfterBlock { stop } => EVENT_ORDER
                .at(at, "the block goes on after its stop")
                .related(stop, "it stopped here"),
            Misfit::NotStarted => EVENT_ORDER
                .at(at, "this block was never started")
                .field("/event/index")
                .related(start, "the message began here"),
            Misfit::StartedTwice => EVENT_ORDER
                .at(at, "this block has already started")
                .field("/event/index")
                .related(start, "the message began here"),
        };
        out.report(breach.about(Subject::Frame(start)));
    }
    if let Some((turn, _)) = event
        .closed()
        .filter(|(_, result)| !result.aborted && !result.errored && result.is_in_sequence())
        && let Some(message) = session
            .streams
            .main
            .as_ref()
            .filter(|message| message.stop.is_none() && message.start >= turn.first)
        && session.agent.is_at_least(Version(2, 1, 287))
    {
        out.report(
            CLOSED
                .at(at, "the turn ends with its streamed message still open")
                .related(message.start, "the message began here"),
        );
    }
}
