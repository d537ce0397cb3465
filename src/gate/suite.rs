//! Runs a set of scenarios against a host, in parallel.

use std::{
    error::Error,
    io,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::{
    berth::Start,
    driver::{Played, play},
    options::Gate,
    preflight::{Lacks, Preflight},
    stop::{Skip, Stop},
    stream_json,
};
use crate::{
    Protocol,
    check::run::{Item, Run, SKIPPED_ON_REQUEST, Status},
    script::scenario::{NEEDS, Scenario},
    transport::orphans::Orphans,
    wire::text::count,
};

pub(super) type Failure = Box<dyn Error + Send + Sync>;

impl Gate {
    /// Calls `progress` after each scenario.
    pub(crate) fn run(
        self,
        scenarios: &[Scenario],
        progress: impl Fn() + Sync,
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
        let run = self.prepare().and_then(|preflight| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build()?;
            let mut run = pool.install(|| work(&self, &preflight));
            if !self.has_adapter && !self.prints_answer {
                run.notes
                    .push("text was not checked: the command does not print its answer".to_owned());
            }
            Ok(run)
        });
        let signal = Arc::clone(&self.signal);
        self.spares.clear();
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

    fn run_all(&self, scenarios: &[Scenario], lacks: &Lacks, progress: &(impl Fn() + Sync)) -> Run {
        let run_one = |scenario| (self.run_one(scenario, lacks), progress()).0;
        let mut items: Vec<_> = scenarios.par_iter().with_max_len(1).map(run_one).collect();
        for need in NEEDS.into_iter().filter(|need| self.requires(need) && self.suite > 1) {
            self.insist_on(need, scenarios, &mut items, lacks);
        }
        let is_cli = self.protocol == Protocol::StreamJson;
        let notes = is_cli.then(|| preemption_note(scenarios, &items)).into_iter().collect();
        Run { items, notes, ..Run::default() }
    }

    fn run_one(&self, scenario: &Scenario, lacks: &Lacks) -> Item {
        let lacking = lacks.iter().filter(|(need, _)| scenario.needs(need));
        let stop = match lacking.max_by_key(|(need, _)| self.requires(need)) {
            _ if self.is_interrupted() => Stop::Interrupted,
            _ if self.skipped.contains(&scenario.name) => {
                Stop::Skip(Skip { need: "", reason: SKIPPED_ON_REQUEST.to_owned() })
            }
            Some((need, reason)) => Stop::Skip(Skip { need, reason: reason.clone() }),
            None => match self
                .try_out(scenario, self.timeout, |played| self.keep(&scenario.name, played))
            {
                Ok(item) => return item,
                Err(error) => Stop::Broken(error.to_string()),
            },
        };
        self.unplayed(&scenario.name, &scenario.note, stop)
    }

    /// Plays a scenario, shows it to `look`, and judges it. What a host has kept from an earlier one
    /// must decide no verdict, so a failure after a `reset` is played again on a fresh start.
    pub(super) fn try_out(
        &self,
        scenario: &Scenario,
        timeout: Duration,
        mut look: impl FnMut(&Played) -> io::Result<()>,
    ) -> io::Result<Item> {
        let mut once = |start| {
            let played = play(self, scenario, timeout, start)?;
            look(&played).map(|()| (played.was_reused, self.judge(scenario, played)))
        };
        let started = Instant::now();
        let item = match once(Start::Any)? {
            (true, item) if matches!(item.status(), Status::Fail | Status::Error) => {
                once(Start::Fresh)?.1
            }
            (_, item) => item,
        };
        Ok(Item { took: started.elapsed(), ..item })
    }

    /// A feature that the host claims is not shown if every scenario about it was skipped on the way.
    fn insist_on(
        &self,
        need: &'static str,
        scenarios: &[Scenario],
        items: &mut [Item],
        lacks: &Lacks,
    ) {
        let is_about = |scenario: &Scenario| {
            scenario.needs(need) && !lacks.iter().any(|(other, _)| scenario.needs(other))
        };
        let about: Vec<_> =
            scenarios.iter().zip(items).filter(|(scenario, _)| is_about(scenario)).collect();
        if about.iter().all(|(_, item)| item.status() == Status::Skip) {
            for (scenario, item) in about {
                let reason = item.report.reason.take().unwrap_or_default();
                *item = self.unplayed(
                    &scenario.name,
                    &scenario.note,
                    Stop::Skip(Skip { need, reason }),
                );
            }
        }
    }
}

fn preemption_note(scenarios: &[Scenario], items: &[Item]) -> String {
    let about = scenarios.iter().zip(items).filter(|(scenario, _)| scenario.needs("preempt"));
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
