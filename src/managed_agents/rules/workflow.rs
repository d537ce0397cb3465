//! Workflow runs.

use super::Received;
use crate::{
    findings::{Breach, Culprit::Agent, Ledger, Needs, Rule, Subject},
    wire::{
        json::Digest,
        managed_agents::{Body, RunStep},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[&RUN_ORDER];

static RUN_ORDER: Rule = Rule::error("workflow/run-order", Agent, Needs::OUT.and_start())
    .on(&["workflow_run."])
    .once()
    .states("A run begins with `created` and ends with `status_ended`, and each phase that starts ends before that.")
    .except("An error with no run id; phases that overlap or were not declared; missing status events.")
    .source("The TypeScript SDK's type declarations, and the service's guide to workflow runs.")
    .fix("Report a run's events between its creation and its end.");

#[inline]
pub(super) fn received(received: &Received<'_>, out: &mut Ledger) {
    out.report_all(run_order(received));
}

#[inline]
fn run_order(received: &Received<'_>) -> Option<Breach> {
    let Body::Workflow { run: id, step } = &received.event.body else { return None };
    let breach = |what: &str| {
        RUN_ORDER
            .at(received.at, format!("the run {} {what}", quote(id)))
            .about(Subject::Id(Digest::of(id)))
    };
    match (received.session.workflows.get(id), step) {
        (None, RunStep::Created) => None,
        (None, _) => Some(breach("was never created")),
        (Some(run), _) if run.ended.is_some() => {
            Some(breach("goes on after its end").related(run.ended, "it ended here"))
        }
        (Some(run), RunStep::Created) => {
            Some(breach("is created after it began").related(run.first, "its first event"))
        }
        (Some(run), RunStep::Ended) => Some(
            breach("ends with a phase still open")
                .related(run.open_phase()?, "this phase never ends"),
        ),
        _ => None,
    }
}
