//! Runs a set of scenarios against a host, in parallel.

use std::{
    error::Error,
    io,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::{
    driver::{Played, play},
    host_process::Start,
    options::Gate,
    preflight::{Lacks, Preflight},
    stream_json,
    verdict::Judged,
};
use crate::{
    Protocol,
    capture::Feature,
    check::run::{Item, Run, SKIPPED_ON_REQUEST, Status},
    script::scenario::Scenario,
    transport::orphans::Orphans,
    wire::text::count,
};

/// The name under which a failure is reported that only comes after a `reset`.
pub(crate) const RESET: &str = "reset";

pub(super) type Failure = Box<dyn Error + Send + Sync>;

impl Gate {
    /// Calls `progress` after each scenario.
    pub(crate) fn run(
        self,
        scenarios: &[Scenario],
        progress: impl Fn(&Item) + Sync,
    ) -> Result<Run, Failure> {
        self.supervise(|gate, preflight| gate.run_all(scenarios, &preflight.lacks, &progress))
    }

    /// Does `work` on the gate's workers, after the preflight. On a signal it cleans up, and then dies
    /// of that signal.
    pub(super) fn supervise(
        mut self,
        work: impl FnOnce(&Self, &Preflight) -> Run + Send,
    ) -> Result<Run, Failure> {
        let orphans = Orphans::adopt();
        let run = self.prepare().and_then(|mut preflight| {
            if let Some(item) = preflight.unjudged.take() {
                return Ok(Run {
                    items: vec![item],
                    prints_answer: self.prints_answer,
                    ..Run::default()
                });
            }
            let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build()?;
            let mut run = pool.install(|| work(&self, &preflight));
            run.prints_answer = self.prints_answer;
            if !self.has_adapter && !self.prints_answer {
                run.notes
                    .push("text was not checked: the command does not print its answer".to_owned());
            }
            Ok(run)
        });
        let signal = Arc::clone(&self.signal);
        self.idle_hosts.clear();
        drop((orphans, self));
        if let number @ 1.. = signal.load(Ordering::Relaxed) {
            signal_hook::low_level::emulate_default_handler(number as i32)?;
        }
        run
    }

    fn prepare(&mut self) -> Result<Preflight, Failure> {
        if self.protocol == Protocol::StreamJson {
            stream_json::copy_binary(self.folder())?;
        }
        Ok(self.preflight()?)
    }

    fn run_all(
        &self,
        scenarios: &[Scenario],
        lacks: &Lacks,
        progress: &(impl Fn(&Item) + Sync),
    ) -> Run {
        let run_one = |scenario| {
            let (item, leak) = self.run_one(scenario, lacks);
            progress(&item);
            (item, leak)
        };
        let (mut items, leaks): (Vec<_>, Vec<_>) =
            scenarios.par_iter().with_max_len(1).map(run_one).unzip();
        for need in Feature::ALL.into_iter().filter(|need| self.requires(*need)) {
            self.insist_on(need, scenarios, &mut items, lacks);
        }
        let is_cli = self.protocol == Protocol::StreamJson && !self.tests_agent;
        let notes = is_cli.then(|| preemption_note(scenarios, &items)).into_iter().collect();
        let leak =
            leaks.into_iter().flatten().min_by_key(|leak| leak.item.status() == Status::Flaky);
        items.extend(leak.map(|leak| self.keep(leak)));
        Run { items, notes, ..Run::default() }
    }

    fn run_one(&self, scenario: &Scenario, lacks: &Lacks) -> (Item, Option<Judged>) {
        let unplayed = |status, reason: &str| {
            self.unplayed(&scenario.name, &scenario.note, status, reason.to_owned())
        };
        let lacking = lacks.iter().filter(|(need, _)| scenario.needs(*need));
        let item = match lacking.max_by_key(|(need, _)| self.requires(*need)) {
            _ if self.is_interrupted() => unplayed(Status::Error, "the gate was interrupted"),
            _ if self.skipped.contains(&scenario.name) => {
                unplayed(Status::Skip, SKIPPED_ON_REQUEST)
            }
            _ if let Some(reason) =
                scenario.needs_the_stand_in().filter(|_| self.cli.is_some()) =>
            {
                unplayed(Status::Skip, reason)
            }
            Some((need, reason)) => self.skip(scenario, *need, reason.clone()),
            None => match self.try_with_retries(scenario) {
                Ok((judged, leak)) => return (self.keep(judged), leak),
                Err(error) => unplayed(Status::Error, &error.to_string()),
            },
        };
        (item, None)
    }

    /// A scenario that passes on a later try is flaky. Its verdict and its capture are those of the failure.
    fn try_with_retries(&self, scenario: &Scenario) -> io::Result<(Judged, Option<Judged>)> {
        let (mut first, mut leak) = self.try_out(scenario, self.timeout, |_| {})?;
        for _ in 0..self.retries {
            let failed = &mut leak.as_mut().unwrap_or(&mut first).item;
            if failed.status_under(&self.known) != Status::Fail || self.is_interrupted() {
                break;
            }
            let (again, leaks_again) = self.try_out(scenario, self.timeout, |_| {})?;
            let status = leaks_again.unwrap_or(again).item.status_under(&self.known);
            if matches!(status, Status::Pass | Status::KnownFailure) {
                failed.mark_as_flaky();
            }
        }
        Ok((first, leak))
    }

    pub(super) fn skip(&self, scenario: &Scenario, need: Feature, reason: String) -> Item {
        let judged = self.judge_skip(scenario, need, reason, true);
        if judged.item.report.findings.is_empty() { judged.item } else { self.keep(judged) }
    }

    /// Plays a scenario, shows it to `look`, and judges it. A failure after a `reset` is played again on a
    /// fresh start. If it then passes, the fault is the reset's, and comes as a second verdict.
    pub(super) fn try_out(
        &self,
        scenario: &Scenario,
        timeout: Duration,
        mut look: impl FnMut(&Played),
    ) -> io::Result<(Judged, Option<Judged>)> {
        let started = Instant::now();
        let mut once = |start| -> io::Result<_> {
            let played = play(self, scenario, timeout, start)?;
            look(&played);
            let was_reused = played.was_reused;
            let mut judged = self.judge(scenario, played);
            judged.item.took = started.elapsed();
            Ok((was_reused, judged))
        };
        match once(Start::Any)? {
            // A failure that the baseline lists has a known cause, such as a race.
            (true, first)
                if matches!(first.item.status_under(&self.known), Status::Fail | Status::Error) =>
            {
                let (_, fresh) = once(Start::Fresh)?;
                let has_leaked = first.item.status() == Status::Fail
                    && matches!(fresh.item.status(), Status::Pass | Status::Skip);
                let leak = has_leaked.then(|| self.judge_leak(RESET, first));
                Ok((fresh, leak.filter(|leak| !leak.item.report.findings.is_empty())))
            }
            (_, judged) => Ok((self.compare(scenario, timeout, judged)?, None)),
        }
    }

    /// A feature that the host claims is not shown if every scenario about it was skipped on the way.
    fn insist_on(&self, need: Feature, scenarios: &[Scenario], items: &mut [Item], lacks: &Lacks) {
        let is_about = |scenario: &Scenario| {
            scenario.needs(need) && !lacks.iter().any(|(other, _)| scenario.needs(*other))
        };
        let about: Vec<_> =
            scenarios.iter().zip(items).filter(|(scenario, _)| is_about(scenario)).collect();
        if about
            .iter()
            .all(|(_, item)| item.status() == Status::Skip && item.report.findings.is_empty())
        {
            for (scenario, item) in about {
                *item = self.keep(self.judge_skip(
                    scenario,
                    need,
                    item.report.reason.take().unwrap_or_default(),
                    false,
                ));
            }
        }
    }
}

fn preemption_note(scenarios: &[Scenario], items: &[Item]) -> String {
    let about =
        scenarios.iter().zip(items).filter(|(scenario, _)| scenario.needs(Feature::Preempt));
    let about: Vec<_> = about.map(|(_, item)| item).collect();
    let was_preempted = |item: &&&Item| {
        item.report.exercised.contains(&"preempt/before-result") && item.status() != Status::Error
    };
    let reason = about.iter().find_map(|item| item.report.reason.as_deref());
    match about.iter().filter(was_preempted).count() {
        0 if about.is_empty() => {
            "preemption was not tested: no such scenario was chosen".to_owned()
        }
        0 => format!(
            "preemption was not tested: {}",
            reason.unwrap_or("no scenario got as far as a notice")
        ),
        tested => format!("preemption was tested in {}", count(tested, "scenario")),
    }
}
