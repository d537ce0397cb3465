//! Model requests.

use super::{Received, TYPES};
use crate::{
    findings::{Breach, Culprit::Agent, Ledger, Needs, Rule},
    wire::{json::Digest, managed_agents::Body, text::quote},
};

pub(super) const RULES: &[&Rule] = &[&END_HAS_START];

static END_HAS_START: Rule = Rule::error("span/end-has-start", Agent, Needs::OUT.and_start())
    .on(&["span.model_request_end"])
    .states("The end of a model request names an earlier start.")
    .except("A span may be empty or stay open, and tool results fall outside it.")
    .source(TYPES)
    .fix("Copy the id of the `span.model_request_start` event.");

#[inline]
pub(super) fn received(received: &Received<'_>, out: &mut Ledger) {
    out.report_all(end_has_start(received));
}

#[inline]
fn end_has_start(received: &Received<'_>) -> Option<Breach> {
    let Body::RequestEnd { start } = &received.event.body else { return None };
    let named = received.session.feed.first_copy(Digest::of(start)).map(|seen| seen.type_name);
    // Ids may be empty, and then they name nothing.
    (!start.is_empty() && named != Some(Digest::of("span.model_request_start"))).then(|| {
        END_HAS_START
            .at(received.at, format!("no model request started as {}", quote(start)))
            .field("/model_request_start_id")
    })
}
