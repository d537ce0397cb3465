//! From sessions that failed to the small scenarios that show why.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Explorer, FailedSession, complaints};
use crate::{
    check::run::{Found, Item, Status},
    files,
    gate::{driver::play, host_process::Start},
    script::{
        generate::{GeneratedSession, Move, Plan, shrink},
        scenario::Scenario,
    },
    wire::text::count,
};

/// How often a failure is played again before it counts as one that does not repeat.
const REPLAYS: usize = 3;

struct Cause {
    session: GeneratedSession,
    /// Whether it failed again.
    repeats: bool,
    /// The session in which it was met.
    failure: FailedSession,
    /// The numbers of all that failed like that one, and whether each stopped early.
    sessions: BTreeMap<usize, bool>,
}

impl Explorer<'_> {
    /// Takes the failures of each symptom, shortest first. Also returns the sessions that really failed.
    pub(super) fn trace_all(
        &self,
        symptoms: Vec<Vec<FailedSession>>,
    ) -> (Vec<Item>, BTreeMap<usize, bool>) {
        let mut traced: Vec<_> = symptoms
            .into_par_iter()
            .with_max_len(1)
            .filter_map(|failures| self.trace(failures))
            .collect();
        traced.sort_by_key(|cause| (!cause.repeats, cause.session.plan.moves.len()));
        let mut causes: Vec<Cause> = Vec::new();
        for cause in traced {
            match causes.iter_mut().find(|smaller| smaller.explains(&cause)) {
                Some(smaller) => smaller.sessions.extend(cause.sessions),
                None => causes.push(cause),
            }
        }
        let failed = causes.iter().flat_map(|cause| cause.sessions.clone()).collect();
        let mut names: Vec<String> = Vec::new();
        let report = |cause: Cause| {
            let namesakes = names.iter().filter(|name| **name == cause.name()).count();
            names.push(cause.name());
            let suffix = if namesakes == 0 { String::new() } else { format!("-{}", namesakes + 1) };
            self.report(cause.name() + &suffix, cause)
        };
        (causes.into_iter().map(report).collect(), failed)
    }

    fn trace(&self, mut failures: Vec<FailedSession>) -> Option<Cause> {
        let rule = failures.first()?.rule;
        let numbers = |failures: &[FailedSession]| {
            failures.iter().map(|failure| (failure.number, failure.has_stopped_early)).collect()
        };
        let fails = |session: &GeneratedSession, timeout| {
            let item = (!self.gate.is_interrupted()).then(|| self.attempt(session, timeout).item);
            item.is_some_and(|item| complaints(&item).contains_key(rule))
        };
        let fails_again =
            |session: &GeneratedSession| (0..REPLAYS).any(|_| fails(session, self.gate.timeout));
        let whole = |failure: &FailedSession| GeneratedSession::of(&failure.plan, &self.host);
        let repeating = failures
            .iter()
            .take(REPLAYS)
            .position(|failure| (0..REPLAYS).any(|_| fails(&whole(failure), self.timeout())));
        if let Some(index) = repeating {
            let shrunk = shrink(failures[index].plan.clone(), &self.host, |session| {
                fails(session, self.timeout())
            });
            // A short timeout or a race can lead the shrinking astray.
            if let Some(session) = [shrunk, whole(&failures[index])].into_iter().find(fails_again) {
                let sessions = numbers(&failures);
                return Some(Cause {
                    session,
                    repeats: true,
                    failure: failures.swap_remove(index),
                    sessions,
                });
            }
        }
        failures.retain(|failure| !failure.is_doubtful);
        let sessions = numbers(&failures);
        let failure = failures.into_iter().next()?;
        Some(Cause { session: whole(&failure), repeats: false, failure, sessions })
    }

    fn report(&self, name: String, cause: Cause) -> Item {
        let (gate, seed, number) = (self.gate, self.seed, cause.failure.number);
        let note = if cause.repeats {
            format!("Shrunk from session {number} of seed {seed}.")
        } else {
            format!(
                "Session {number} of seed {seed} failed, and did not fail again in {REPLAYS} more runs."
            )
        };
        let mut script = cause.session.text(gate.protocol, &note, |_| None);
        let mut replay = || {
            let scenario = Scenario::parse(&name, &script).ok()?;
            let played = play(gate, &scenario, gate.timeout, Start::Fresh).ok()?;
            script = cause
                .session
                .text(gate.protocol, &note, |label| played.state.screen().outcome_of(label));
            gate.compare(&scenario, gate.timeout, gate.judge(&scenario, played))
                .ok()
                .filter(|judged| complaints(&judged.item).contains_key(cause.failure.rule))
        };
        let replayed = (0..REPLAYS).filter(|_| cause.repeats).find_map(|_| replay());
        let FailedSession { rule, capture, reason, stderr, .. } = cause.failure;
        let mut item =
            match replayed.or_else(|| Some(gate.judge_capture(&name, "", capture?, stderr))) {
                Some(judged) => gate.keep(judged),
                None => {
                    let reason = reason.unwrap_or_else(|| {
                        format!("it broke {rule}, but too many failed to keep its capture")
                    });
                    gate.unplayed(&name, &note, Status::Error, reason)
                }
            };
        if let Some(folder) = &gate.artifacts {
            let path = folder.join("found").join(format!("{}.jsonl", item.name));
            if let Err(error) = files::replace_in_folder(&path, script.as_bytes()) {
                return gate.unplayed(&item.name, &note, Status::Error, error.to_string());
            }
        }
        if let Some(trial) = &mut item.trial {
            let sessions = cause.sessions.len();
            let repeats = cause.repeats;
            trial.note = format!("{note} {} failed in this way.", count(sessions, "session"));
            trial.found = Some(Found { session: number, sessions, repeats, script });
        }
        item
    }
}

/// The moves that a plan is about.
fn notable(plan: &Plan) -> impl Iterator<Item = Move> {
    plan.moves.iter().copied().filter(|step| !matches!(step, Move::Text | Move::Wait))
}

impl Cause {
    /// Whether all that makes this one fail happens in the other too.
    fn explains(&self, other: &Self) -> bool {
        let (plan, others) = (&self.session.plan, &other.session.plan);
        let mut later = notable(others);
        let is_inside = notable(plan).all(|step| later.any(|other| other == step));
        self.repeats && (plan == others || (is_inside && self.failure.rule == other.failure.rule))
    }

    /// Such as `host-outcome-after-preempt-interrupt`. It says nothing of the seed, so that a baseline
    /// can list it.
    fn name(&self) -> String {
        const MOST_WORDS: usize = 4;
        let plan = &self.session.plan;
        let mut words: Vec<_> = plan.preempts.then(|| "preempt".to_owned()).into_iter().collect();
        for step in
            notable(plan).filter(|step| !matches!(step, Move::Send | Move::Allow | Move::Return))
        {
            let word = serde_json::json!(step).as_str().unwrap_or_default().to_owned();
            words.extend(
                Some(word).filter(|word| !words.contains(word) && words.len() < MOST_WORDS),
            );
        }
        let rule = self.failure.rule.replace('/', "-");
        let words = words.join("-");
        if !self.repeats {
            format!("{rule}-once-in-session-{}", self.failure.number)
        } else if words.is_empty() {
            rule
        } else {
            format!("{rule}-after-{words}")
        }
    }
}
