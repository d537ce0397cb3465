//! Outcomes and their evaluations.

use super::{Received, Sent, TYPES};
use crate::{
    findings::{
        Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule, Subject,
    },
    wire::{
        json::{Digest, fields},
        managed_agents::{Body, Evaluation, Grade, LONGEST_RUBRIC},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[&LIMITS, &ONE_AT_A_TIME, &EVALUATION_ORDER];

const ON_OUTCOME: &[&str] = &["user.define_outcome"];
const MOST_ITERATIONS: i64 = 20;

static LIMITS: Rule = Rule::error("outcome/limits", Host, Needs::IN)
    .on(ON_OUTCOME)
    .states("`max_iterations` is at most 20, and a text rubric has at most 262,144 characters.")
    .except("`null`. No lower bound is stated.")
    .source(TYPES)
    .fix("Stay within the limit, or split the work into several outcomes.");

static ONE_AT_A_TIME: Rule = Rule::error("outcome/one-at-a-time", Host, Needs::BOTH.and_start())
    .on(ON_OUTCOME)
    .states("A new outcome is sent only after the last one's final verdict.")
    .except("After an interrupt, even in the same request; the turn ended without a verdict. Messages may be sent meanwhile.")
    .source("The service's guide to outcomes.")
    .fix("Wait for a result other than `needs_revision`, or interrupt first.");

static EVALUATION_ORDER: Rule = Rule::error("outcome/evaluation-order", Agent, Needs::OUT.and_start())
    .on(&["span.outcome_evaluation_"])
    .once()
    .states("Evaluations name a defined outcome and count up by one from 0, each end matches a start, and none follows a final verdict. A repeated iteration only warns, as it may be a retry.")
    .except("An `interrupted` verdict may have an empty start id.")
    .source("The TypeScript SDK's type declarations, and the service's guide to outcomes.")
    .fix("Number an outcome's evaluations in order, and stop at the final verdict.");

pub(super) fn sent(sent: &Sent<'_>, out: &mut Ledger) {
    out.report_all(limits(sent));
    out.report_all(one_at_a_time(sent));
}

#[inline]
pub(super) fn received(received: &Received<'_>, out: &mut Ledger) {
    out.report_all(evaluation_order(received));
}

fn limits(sent: &Sent<'_>) -> Option<Breach> {
    let Body::Outcome { .. } = sent.event.body else { return None };
    let [iterations, rubric] = fields!(sent.event.json, "max_iterations", "rubric");
    if let Some(asked) = iterations.int().filter(|asked| *asked > MOST_ITERATIONS) {
        return Some(
            LIMITS
                .at(sent.at, format!("{asked} iterations are more than {MOST_ITERATIONS}"))
                .field("/max_iterations"),
        );
    }
    let length = rubric.get("content").str()?.chars().count();
    (length > LONGEST_RUBRIC).then(|| {
        LIMITS
            .at(sent.at, format!("the rubric has {length} characters, more than {LONGEST_RUBRIC}"))
            .field("/rubric/content")
    })
}

fn one_at_a_time(sent: &Sent<'_>) -> Option<Breach> {
    let Body::Outcome { .. } = sent.event.body else { return None };
    let active =
        sent.session.outcomes.active.filter(|active| active.is_own || sent.host_knew(active.at))?;
    Some(
        ONE_AT_A_TIME
            .at(sent.at, "a new outcome is sent before the last has its final verdict")
            .related(active.at, "this one is still being worked on"),
    )
}

#[inline]
fn evaluation_order(received: &Received<'_>) -> Option<Breach> {
    let Body::Evaluation { outcome: id, iteration, phase } = &received.event.body else {
        return None;
    };
    let outcomes = &received.session.outcomes;
    let breach = |message: String| {
        EVALUATION_ORDER.at(received.at, message).about(Subject::Id(Digest::of(id)))
    };
    let outcome = outcomes.get(id);
    if outcome.is_none() && outcomes.unnamed == 0 {
        return Some(breach(format!("no outcome has the id {}", quote(id))).field("/outcome_id"));
    }
    if let Some(verdict) = outcome.and_then(|outcome| outcome.final_verdict) {
        return Some(
            breach("the outcome is evaluated after its final verdict".to_owned())
                .related(verdict, "the final verdict"),
        );
    }
    let latest = outcome.and_then(|outcome| outcome.latest);
    match phase {
        Evaluation::Start => {
            let due = latest.map_or(0, |(latest, _)| latest.saturating_add(1));
            (*iteration != due).then(|| {
                breach(format!("iteration {iteration} starts where {due} is due"))
                    .field("/iteration")
                    .related(latest.map(|(_, at)| at), "the previous start")
                    .warn_if(latest.is_some_and(|(latest, _)| latest == *iteration))
            })
        }
        Evaluation::Ongoing | Evaluation::End { start: None, grade: Grade::Interrupted } => None,
        Evaluation::End { start, .. } => {
            (!outcomes.has_started(start.as_deref().unwrap_or_default(), id, *iteration)).then(
                || {
                    breach(format!("this names no open start of iteration {iteration}"))
                        .field("/outcome_evaluation_start_id")
                },
            )
        }
    }
}
