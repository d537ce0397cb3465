//! Previews. Each connection has its own, and the full event is the authority.

use super::Received;
use crate::{
    findings::{Breach, Culprit::Agent, Ledger, Needs, Rule, Subject},
    managed_agents::session::Source,
    wire::{json::Digest, managed_agents::Body, text::quote},
};

pub(super) const RULES: &[&Rule] = &[&ORDER, &PREFIX];

const SOURCE: &str = "The service's guide to events and streaming.";

static ORDER: Rule = Rule::error("delta/order", Agent, Needs::OUT)
    .on(&["event_start", "event_delta"])
    .once()
    .states("On one connection, a preview has one `event_start` of a type that was asked for, then deltas, and nothing after the full event or the end of its model request. Thinking has no deltas, and lists have no previews.")
    .except("There may be no preview, or no full event. If the log starts late, a missing or repeated start only warns.")
    .source(SOURCE)
    .fix("Send a preview only between its `event_start` and the full event.");

static PREFIX: Rule = Rule::error("delta/prefix", Agent, Needs::OUT)
    .on(&["event_delta"])
    .yields_to(&["delta/order"])
    .states("The deltas of each block, joined, are a prefix of the full event's text.")
    .except("Deltas may stop early. No index means 0. Redacted blocks are not compared, nor deltas of different connections.")
    .source(SOURCE)
    .fix("Once a delta has been dropped, send no more for that event.");

#[inline]
pub(super) fn received(received: &Received<'_>, out: &mut Ledger) {
    out.report_all(order(received));
    out.report_all(prefix(received));
}

#[inline]
fn order(received: &Received<'_>) -> Option<Breach> {
    let Received { at, event, session, source, log, .. } = *received;
    let (Body::PreviewStart { of, .. } | Body::Delta { of, .. }) = &event.body else { return None };
    let of = Digest::of(of);
    let breach = |message: &str| ORDER.at(at, message).about(Subject::Id(of));
    let Source::Stream { connection, target } = source else {
        return Some(breach("a preview comes outside a stream"));
    };
    if let Some(full) =
        session.feed.first_copy(of).filter(|full| full.streamed_on == Some(connection))
    {
        return Some(
            breach("the preview goes on after its full event").related(full.at, "the full event"),
        );
    }
    let may_have_missed = !log.start && target.is_none();
    match (&event.body, session.previews.get(connection, of)) {
        (Body::PreviewStart { .. }, Some(first)) => Some(
            breach("the preview starts a second time")
                .related(first.start, "its first start")
                .warn_if(may_have_missed),
        ),
        (Body::PreviewStart { type_name, .. }, None) => {
            let was_asked_for = target?.query.values("event_deltas").any(|name| name == type_name);
            (!was_asked_for).then(|| {
                breach(&format!("the stream did not ask for previews of {}", quote(type_name)))
            })
        }
        (_, None) if session.previews.may_have_lost_one(connection) => None,
        (_, None) => {
            Some(breach("a delta comes without an `event_start`").warn_if(may_have_missed))
        }
        (_, Some(preview)) if preview.is_thinking => {
            Some(breach("thinking has no deltas").related(preview.start, "a preview of thinking"))
        }
        (_, Some(preview)) => {
            let end = session.previews.request_end(connection, preview)?;
            Some(
                breach("the preview goes on after its model request has ended")
                    .related(end, "it ended here"),
            )
        }
    }
}

#[inline]
fn prefix(received: &Received<'_>) -> Option<Breach> {
    let event = received.event;
    let id = received.event.id_digest?;
    let preview = received.session.previews.get(received.source.connection()?, id)?;
    let blocks: Vec<_> = event.content.items().map(|block| block.get("text").str()).collect();
    let differs = |index: i64, joined: &str| match usize::try_from(index)
        .ok()
        .and_then(|index| blocks.get(index))
    {
        Some(text) => text.as_ref().is_some_and(|text| !text.starts_with(joined)),
        None => !joined.is_empty() && blocks.iter().all(Option::is_some),
    };
    let (index, joined) = preview.texts.iter().find(|(index, joined)| differs(**index, joined))?;
    let breach = PREFIX
        .at(received.at, format!("the text does not begin with its deltas, {}", quote(joined)));
    Some(
        breach
            .field(format!("/content/{index}/text"))
            .related(preview.start, "the preview began here")
            .about(Subject::Id(id)),
    )
}
