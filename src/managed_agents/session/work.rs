//! Outcomes and workflow runs. Their facts may be learned in any order.

use foldhash::{HashMap, HashSet};

use crate::{
    findings::At,
    wire::{
        json::Digest,
        managed_agents::{Evaluation, Grade, RunStep},
    },
};

#[derive(Default)]
pub(crate) struct Outcome {
    /// The highest iteration that has started, and where.
    pub latest: Option<(i64, At)>,
    pub final_verdict: Option<At>,
}

/// The outcome that the agent is working on.
#[derive(Clone, Copy)]
pub(crate) struct Active {
    pub at: At,
    /// This host sent it. Otherwise the log has only an echo.
    pub is_own: bool,
    id: Option<Digest>,
}

#[derive(Default)]
pub(crate) struct Outcomes {
    pub active: Option<Active>,
    by_id: HashMap<Digest, Outcome>,
    /// The outcome and iteration of each evaluation that has not ended, by its start's id.
    started: HashMap<Digest, (Digest, i64)>,
    /// Outcomes that were sent, and whose id the log has not shown. An echo is never required.
    pub unnamed: u32,
}

impl Outcomes {
    pub(crate) fn get(&self, id: &str) -> Option<&Outcome> {
        self.by_id.get(&Digest::of(id))
    }

    pub(crate) fn has_started(&self, start: &str, outcome: &str, iteration: i64) -> bool {
        self.started.get(&Digest::of(start)) == Some(&(Digest::of(outcome), iteration))
    }

    pub(super) fn send(&mut self, at: At) {
        self.unnamed += 1;
        self.active = Some(Active { at, is_own: true, id: None });
    }

    pub(super) fn withdraw(&mut self, at: At) {
        self.unnamed = self.unnamed.saturating_sub(1);
        self.active.take_if(|active| active.at == at);
    }

    /// Takes an outcome's id. A new one that this host did not send comes from another client.
    pub(super) fn name(&mut self, id: &str, echoed_in_order: Option<At>) -> &mut Outcome {
        let id = Digest::of(id);
        if !self.by_id.contains_key(&id) {
            match (self.unnamed, &mut self.active, echoed_in_order) {
                (0, active, Some(at)) => *active = Some(Active { at, is_own: false, id: Some(id) }),
                (1, Some(active), _) => active.id = Some(id),
                _ => {}
            }
            self.unnamed = self.unnamed.saturating_sub(1);
        }
        self.by_id.entry(id).or_default()
    }

    pub(super) fn evaluate(
        &mut self,
        at: At,
        event: Option<&str>,
        id: &str,
        iteration: i64,
        phase: &Evaluation<'_>,
    ) {
        let outcome = self.name(id, None);
        match phase {
            Evaluation::Start => {
                outcome.latest = outcome.latest.max(Some((iteration, at)));
                self.started
                    .extend(event.map(|start| (Digest::of(start), (Digest::of(id), iteration))));
            }
            Evaluation::Ongoing => {}
            Evaluation::End { start, grade } => {
                if matches!(grade, Grade::Final | Grade::Interrupted) {
                    outcome.final_verdict.get_or_insert(at);
                }
                if let Some(start) = start {
                    self.started.remove(&Digest::of(start));
                }
                self.active.take_if(|active| {
                    *grade != Grade::NeedsRevision && active.id == Some(Digest::of(id))
                });
            }
        }
    }
}

pub(crate) struct Run {
    pub first: At,
    pub ended: Option<At>,
    phases: HashMap<Digest, At>,
    ended_phases: HashSet<Digest>,
}

impl Run {
    pub(crate) fn open_phase(&self) -> Option<At> {
        self.phases
            .iter()
            .filter(|(id, _)| !self.ended_phases.contains(id))
            .map(|(_, at)| *at)
            .min()
    }
}

#[derive(Default)]
pub(crate) struct Workflows {
    runs: HashMap<Digest, Run>,
    running: HashSet<Digest>,
}

impl Workflows {
    pub(crate) fn get(&self, id: &str) -> Option<&Run> {
        self.runs.get(&Digest::of(id))
    }

    pub(crate) fn exist(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(crate) fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn advance(&mut self, at: At, event: Option<&str>, id: &str, step: &RunStep<'_>) {
        let id = Digest::of(id);
        let new = || Run {
            first: at,
            ended: None,
            phases: HashMap::default(),
            ended_phases: HashSet::default(),
        };
        let run = self.runs.entry(id).or_insert_with(new);
        match step {
            RunStep::Running if run.ended.is_none() => {
                self.running.insert(id);
            }
            RunStep::Idle | RunStep::Ended => {
                self.running.remove(&id);
                run.ended = run.ended.or(matches!(step, RunStep::Ended).then_some(at));
            }
            RunStep::PhaseStarted => run.phases.extend(event.map(|start| (Digest::of(start), at))),
            RunStep::PhaseEnded { start } => {
                run.ended_phases.insert(Digest::of(start));
            }
            _ => {}
        }
    }
}
