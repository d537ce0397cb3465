//! Runs a set of scenarios against a host, in parallel.

use std::{
    error::Error,
    sync::{Arc, atomic::Ordering},
};

use rayon::prelude::*;

use super::{
    driver::play,
    options::Gate,
    preflight::Lacks,
    stop::{Skip, Stop},
    stream_json,
};
use crate::{
    Protocol,
    check::run::{Item, Run, Status},
    script::scenario::{NEEDS, Scenario},
    transport::orphans::Orphans,
    wire::text::count,
};

type Failure = Box<dyn Error + Send + Sync>;

impl Gate {
    /// Calls `progress` after each scenario. On a signal it cleans up, and then dies of that signal.
    pub(crate) fn run(
        mut self,
        scenarios: &[Scenario],
        progress: impl Fn() + Sync,
    ) -> Result<Run, Failure> {
        let orphans = Orphans::adopt();
        let run = self.run_all(scenarios, progress);
        let signal = Arc::clone(&self.signal);
        drop((orphans, self));
        if let number @ 1.. = signal.load(Ordering::Relaxed) {
            signal_hook::low_level::emulate_default_handler(number as i32)?;
        }
        run
    }

    fn run_all(
        &mut self,
        scenarios: &[Scenario],
        progress: impl Fn() + Sync,
    ) -> Result<Run, Failure> {
        if self.protocol == Protocol::StreamJson {
            stream_json::copy_binary(self.folder())?;
        }
        let lacks = self.preflight()?;
        let run_one = |scenario| (self.run_one(scenario, &lacks), progress()).0;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build()?;
        let mut items: Vec<_> =
            pool.install(|| scenarios.par_iter().with_max_len(1).map(run_one).collect());
        for need in NEEDS.into_iter().filter(|need| self.requires(need) && self.suite > 1) {
            self.insist_on(need, scenarios, &mut items, &lacks);
        }
        let mut notes = Vec::new();
        if self.protocol == Protocol::StreamJson {
            notes.push(preemption_note(scenarios, &items));
        }
        if !self.has_adapter && !self.prints_answer {
            notes.push("text was not checked: the command does not print its answer".to_owned());
        }
        Ok(Run { items, notes, ..Run::default() })
    }

    fn run_one(&self, scenario: &Scenario, lacks: &Lacks) -> Item {
        let lacking = lacks.iter().filter(|(need, _)| scenario.needs(need));
        match lacking.max_by_key(|(need, _)| self.requires(need)) {
            _ if self.is_interrupted() => self.unplayed(scenario, Stop::Interrupted),
            Some((need, reason)) => {
                self.unplayed(scenario, Stop::Skip(Skip { need, reason: reason.clone() }))
            }
            None => match play(self, scenario) {
                Ok(played) => self.judge(scenario, played),
                Err(error) => self.unplayed(scenario, Stop::Broken(error.to_string())),
            },
        }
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
                *item = self.unplayed(scenario, Stop::Skip(Skip { need, reason }));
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
