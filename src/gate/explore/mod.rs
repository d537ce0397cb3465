//! Runs generated sessions in place of the suite. Those that fail are sorted by symptom, and each
//! symptom is [traced](trace) to a small scenario.

mod trace;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use rayon::prelude::*;

use super::{driver::Played, options::Gate, preflight::Preflight, suite::Failure, verdict::Judged};
use crate::{
    Level,
    agent::situation::Situation,
    check::run::{Exploration, Item, Reached, Run, Status, Trial},
    screen::rules::HANG,
    script::{
        generate::{GeneratedSession, Plan, Profile, Reach, Search, reachable},
        scenario::Scenario,
    },
};

/// How many failed sessions keep their exchange.
const MOST_KEPT: usize = 500;

/// Which sessions to run.
pub(crate) struct Selection {
    pub seed: u64,
    /// Their numbers, from 1 and in order.
    pub numbers: Vec<usize>,
}

pub(crate) enum Progress {
    /// The session of this number has been played.
    Played(usize, Status),
    /// All have been played, and this many kinds of failure are being shrunk.
    Shrinking(usize),
}

struct Explorer<'a> {
    gate: &'a Gate,
    host: Profile,
    seed: u64,
    /// Once the host is known to hang, later waits are cut to this.
    short_timeout: Duration,
    has_hung: AtomicBool,
    kept: AtomicUsize,
    /// The first session that failed only after a reset.
    leak: Mutex<Option<Judged>>,
}

/// One session, played and judged.
struct Attempt {
    item: Item,
    capture: String,
    /// The situation that each step met.
    met: Vec<Situation>,
    outcomes: Vec<crate::Outcome>,
    /// It failed after a reset. The rest tells of the try on a fresh start.
    has_leaked: bool,
}

/// One rule that a session broke.
struct FailedSession {
    rule: &'static str,
    number: usize,
    plan: Plan,
    /// The only evidence of a failure that does not repeat. `None` past [`MOST_KEPT`].
    capture: Option<String>,
    /// It hung under the short timeout, which proves nothing yet.
    is_doubtful: bool,
    has_stopped_early: bool,
    /// Why it could not be judged, if so.
    reason: Option<String>,
    stderr: String,
}

#[derive(Default)]
struct Results {
    passed: usize,
    skipped: Vec<String>,
    warnings: BTreeSet<&'static str>,
    reach: HashSet<Reach>,
    /// Each with its symptom.
    failures: Vec<(String, FailedSession)>,
    /// The numbers of the sessions that failed only after a reset.
    leaked: Vec<usize>,
}

impl Gate {
    pub(crate) fn explore(
        self,
        selection: &Selection,
        progress: impl Fn(Progress) + Sync,
    ) -> Result<Run, Failure> {
        self.supervise(|gate, preflight| {
            let unmet = preflight.lacks.iter().find(|(need, _)| gate.requires(*need));
            if let Some((need, reason)) = unmet {
                let scenario = Scenario::empty("explore", gate.protocol);
                return Run {
                    items: vec![gate.skip(&scenario, *need, reason.clone())],
                    ..Run::default()
                };
            }
            Explorer::new(gate, preflight, selection.seed).run(&selection.numbers, &progress)
        })
    }
}

impl<'a> Explorer<'a> {
    fn new(gate: &'a Gate, preflight: &Preflight, seed: u64) -> Self {
        const SHORTEST: Duration = Duration::from_millis(400);
        let short_timeout = (preflight.took * 2).max(SHORTEST).min(gate.timeout);
        Self {
            gate,
            host: preflight.profile,
            seed,
            short_timeout,
            kept: AtomicUsize::new(0),
            leak: Mutex::default(),
            has_hung: AtomicBool::new(false),
        }
    }

    fn run(&self, numbers: &[usize], progress: &(impl Fn(Progress) + Sync)) -> Run {
        let all = Search::new(&self.host, self.seed).zip(1..=numbers.last().copied().unwrap_or(0));
        let chosen = all.filter(|(_, number)| numbers.binary_search(number).is_ok());
        let play_one = |mut results: Results, (session, number)| {
            let status = self.play_one(&session, number, &mut results);
            progress(Progress::Played(number, status));
            results
        };
        let mut results = (chosen.take_while(|_| !self.gate.is_interrupted()).par_bridge())
            .fold(Results::default, play_one)
            .reduce(Results::default, Results::join);

        let mut symptoms: BTreeMap<_, Vec<_>> = BTreeMap::new();
        results.failures.sort_by_key(|(_, failure)| (failure.plan.moves.len(), failure.number));
        for (symptom, failure) in results.failures.drain(..) {
            symptoms.entry((failure.rule, symptom)).or_default().push(failure);
        }
        progress(Progress::Shrinking(symptoms.len()));
        let (mut items, mut failed) = self.trace_all(symptoms.into_values().collect());
        failed.extend(results.leaked.iter().map(|number| (*number, false)));
        let leak = self.leak.lock().ok().and_then(|mut leak| leak.take());
        items.extend(leak.map(|leak| self.gate.keep(leak)));
        self.sum_up(numbers.len(), &failed, items, results)
    }

    fn play_one(&self, session: &GeneratedSession, number: usize, results: &mut Results) -> Status {
        let timeout = self.timeout();
        let Attempt { item, capture, met, outcomes, has_leaked } = self.attempt(session, timeout);
        results.reach.extend(session.reach_with(&met, &outcomes));
        if has_leaked {
            results.leaked.push(number);
            return Status::Fail;
        }
        let status = item.status();
        match status {
            Status::Skip => results.skipped.extend(item.report.reason),
            Status::Fail | Status::Error => {
                let has_hung = item.trial.as_ref().is_some_and(|trial| trial.timed_out);
                self.has_hung.fetch_or(has_hung, Ordering::Relaxed);
                // Thousands may fail, and only a few of them are shown.
                let is_kept = self.kept.fetch_add(1, Ordering::Relaxed) < MOST_KEPT;
                let failure = |rule| FailedSession {
                    rule,
                    number,
                    plan: session.plan.clone(),
                    capture: Some(capture.clone()).filter(|capture| is_kept && !capture.is_empty()),
                    is_doubtful: rule == HANG.id && timeout < self.gate.timeout,
                    has_stopped_early: item.report.skipped.is_some(),
                    reason: item.report.reason.clone(),
                    stderr: item
                        .trial
                        .iter()
                        .filter(|_| is_kept)
                        .map(|trial| &*trial.stderr)
                        .collect(),
                };
                results.failures.extend(
                    complaints(&item)
                        .into_iter()
                        .map(|(rule, how)| (symptom(rule, how), failure(rule))),
                );
            }
            Status::Pass | Status::KnownFailure | Status::Flaky => {
                results.passed += 1;
                results.warnings.extend(item.report.findings.iter().map(|found| found.rule));
            }
        }
        status
    }

    fn timeout(&self) -> Duration {
        if self.has_hung.load(Ordering::Relaxed) { self.short_timeout } else { self.gate.timeout }
    }

    fn attempt(&self, session: &GeneratedSession, timeout: Duration) -> Attempt {
        let (gate, name) = (self.gate, "explore");
        let (mut met, mut outcomes) = (Vec::new(), Vec::new());
        let look = |played: &Played| {
            met = played.state.met.clone();
            outcomes = played.state.screen().outcomes();
        };
        let tried = (session.scenario(name, gate.protocol)).and_then(|scenario| {
            gate.try_out(&scenario, timeout, look).map_err(|error| error.to_string())
        });
        let (Judged { item, capture }, leak) = tried.unwrap_or_else(|error| {
            (
                Judged {
                    item: gate.unplayed(name, "", Status::Error, error),
                    capture: String::new(),
                },
                None,
            )
        });
        // Under the short timeout, a first try may just have been slow.
        let leak = leak.filter(|_| timeout == gate.timeout);
        let has_leaked = leak.is_some();
        if let (Some(leak), Ok(mut first)) = (leak, self.leak.lock()) {
            first.get_or_insert(leak);
        }
        Attempt { item, capture, met, outcomes, has_leaked }
    }

    /// `failed` tells of each session that failed whether it stopped early.
    fn sum_up(
        &self,
        sessions: usize,
        failed: &BTreeMap<usize, bool>,
        mut items: Vec<Item>,
        mut results: Results,
    ) -> Run {
        let all = reachable(&self.host);
        results.reach.retain(|reach| all.contains(reach));
        let reached = |is_input: bool| {
            let count = |reached: &HashSet<Reach>| {
                reached.iter().filter(|reach| matches!(reach, Reach::Input(..)) == is_input).count()
            };
            Reached { reached: count(&results.reach), of: count(&all) }
        };
        let exploration = Exploration {
            seed: self.seed,
            sessions,
            passed: results.passed,
            failed: failed.len(),
            // Also those that ran out of the short timeout, for no cause that repeats.
            skipped: sessions.saturating_sub(results.passed + failed.len()),
            stopped: failed.values().filter(|has_stopped| **has_stopped).count(),
            inputs: reached(true),
            outcomes: reached(false),
        };
        results.skipped.sort();
        let commonest = results.skipped.chunk_by(String::eq).max_by_key(|alike| alike.len());
        let mut notes: Vec<_> = commonest
            .map(|reasons| format!("most skips are because {}", reasons[0]))
            .into_iter()
            .collect();
        if !results.warnings.is_empty() {
            let rules = Vec::from_iter(results.warnings).join(", ");
            notes.push(format!(
                "sessions that passed drew warnings, which `--deny` would trace: {rules}"
            ));
        }
        if items.is_empty() {
            let status = if results.passed > 0 { Status::Pass } else { Status::Skip };
            let trial = Trial { status: Some(status), ..Trial::default() };
            let report = crate::Report::empty(self.gate.protocol);
            items.push(Item::new("explore".to_owned(), report, Some(trial)));
        }
        Run { items, notes, exploration: Some(exploration), ..Run::default() }
    }
}

impl Results {
    fn join(mut self, other: Self) -> Self {
        self.passed += other.passed;
        self.skipped.extend(other.skipped);
        self.warnings.extend(other.warnings);
        self.reach.extend(other.reach);
        self.failures.extend(other.failures);
        self.leaked.extend(other.leaked);
        self
    }
}

/// Each rule that a session broke and how, or else why the gate could not judge it.
fn complaints(item: &Item) -> BTreeMap<&'static str, &str> {
    let errors = item.report.findings.iter().filter(|found| found.level == Level::Error);
    match (item.status(), &item.report.reason) {
        (Status::Error, Some(reason)) => [("error", &**reason)].into(),
        _ => errors.rev().map(|error| (error.rule, &*error.message)).collect(),
    }
}

/// A complaint without its labels, ids and quotations.
fn symptom(rule: &str, message: &str) -> String {
    if rule == "agent/order-differs" {
        let is_label = |word: &&str| word.chars().all(|c| !c.is_lowercase());
        return message
            .split([' ', '`'])
            .filter(|word| !is_label(word))
            .collect::<Vec<_>>()
            .join(" ");
    }
    let words = message.split([';', '"', '`', '{']).next().unwrap_or_default().split([' ', ',']);
    let is_general = |word: &&str| word.len() > 1 && !word.contains(|c: char| c.is_ascii_digit());
    words.filter(is_general).collect::<Vec<_>>().join(" ")
}
