//! Known failures, by file or scenario and by rule. Lines are left out, as they move.

use std::{collections::BTreeSet, path::Path};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::{
    Level,
    cases::read_text,
    check::{
        LATEST_SUITE,
        run::{ANY_RULE, Known, Run, Status},
    },
    rules,
};

const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Baseline {
    baseline: u32,
    /// The suite that it was written with.
    #[serde(default = "first_suite")]
    pub suite: u8,
    pub known: BTreeSet<Known>,
    /// The scenarios that passed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed: BTreeSet<String>,
    /// The command, which has no adapter, printed its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prints_answer: bool,
}

fn first_suite() -> u8 {
    1
}

impl Baseline {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let text = read_text(path).map_err(|error| error.to_string())?;
        match serde_json::from_str::<Self>(&text) {
            Ok(Self { suite, .. }) if !(1..=LATEST_SUITE).contains(&suite) => {
                Err(format!("{} is a baseline of suite {suite}; upgrade turnspec", path.display()))
            }
            Ok(baseline) if baseline.baseline == VERSION => Ok(baseline),
            Ok(newer) => Err(format!(
                "{} is a baseline of version {}; upgrade turnspec",
                path.display(),
                newer.baseline
            )),
            Err(error) => Err(format!("{} is not a baseline: {error}", path.display())),
        }
    }

    /// The errors and the passes of a run. Of `earlier`, it keeps the notes, the flaky entries, and what the run did
    /// not look at.
    pub(crate) fn of(
        run: &Run,
        suite: u8,
        earlier: Option<&Self>,
        exists: impl Fn(&str) -> bool,
    ) -> Self {
        let none = Self::default();
        let Self { known: earlier, passed, .. } = earlier.unwrap_or(&none);
        let notes: HashMap<_, _> =
            earlier.iter().filter_map(|known| Some((key(known), known.note.as_ref()?))).collect();
        let flaky: Vec<_> =
            earlier.iter().filter(|known| known.flaky && exists(&known.name)).collect();
        let is_new = |name, rule| !flaky.iter().any(|known| known.covers(name, rule));
        let errors = run
            .findings()
            .filter(|(item, finding)| {
                finding.level == Level::Error && is_new(&item.name, finding.rule)
            })
            .map(|(item, finding)| Known {
                name: item.name.clone(),
                rule: finding.rule.to_owned(),
                flaky: item.status() == Status::Flaky,
                note: notes.get(&(plain(&item.name), finding.rule)).map(|note| (*note).clone()),
            });
        let judged = Judged::of(run, suite);
        let kept = earlier
            .iter()
            .filter(|known| (known.flaky || !judged.has(known)) && exists(&known.name));
        let passes = (run.items.iter())
            .filter(|item| item.trial.is_some() && run.exploration.is_none())
            .filter(|item| item.status() == Status::Pass);
        let earlier_passes =
            passed.iter().filter(|name| !judged.names.contains(name.as_str()) && exists(name));
        Self {
            baseline: VERSION,
            prints_answer: run.prints_answer,
            suite,
            known: errors.chain(kept.cloned()).collect(),
            passed: passes.map(|item| &item.name).chain(earlier_passes).cloned().collect(),
        }
    }

    /// Marks the known errors, and lists the stale entries. One that the run did not look at is
    /// stale only if its file or scenario no longer `exists`.
    pub(crate) fn apply(&self, run: &mut Run, suite: u8, exists: impl Fn(&str) -> bool) {
        let known: HashSet<_> = self.known.iter().map(key).collect();
        for item in &mut run.items {
            let errors =
                item.report.findings.iter_mut().filter(|finding| finding.level == Level::Error);
            for finding in errors {
                finding.known |= [finding.rule, ANY_RULE]
                    .iter()
                    .any(|rule| known.contains(&(plain(&item.name), rule)));
            }
            item.report.sum_up();
        }
        let matched = run.findings().filter(|(_, finding)| finding.known);
        let matched: HashSet<_> = matched
            .flat_map(|(item, finding)| {
                [finding.rule, ANY_RULE].map(|rule| (plain(&item.name), rule))
            })
            .collect();
        let judged = Judged::of(run, suite);
        let unmatched = self.known.iter().filter(|known| !matched.contains(&key(known)));
        run.stale = unmatched
            .filter(|known| (judged.has(known) && !known.flaky) || !exists(&known.name))
            .cloned()
            .collect();
    }
}

fn plain(name: &str) -> &str {
    name.trim_start_matches("./")
}

fn key(known: &Known) -> (&str, &str) {
    (plain(&known.name), &known.rule)
}

/// What a run has looked at.
struct Judged<'a> {
    names: HashSet<&'a str>,
    newer_rules: HashSet<&'static str>,
}

impl<'a> Judged<'a> {
    fn of(run: &'a Run, suite: u8) -> Self {
        let items = (run.items.iter())
            .filter(|item| item.status() != Status::Error && !item.was_skipped_on_request());
        Self {
            names: items.map(|item| plain(&item.name)).collect(),
            newer_rules: rules().filter(|rule| rule.suite > suite).map(|rule| rule.id).collect(),
        }
    }

    fn has(&self, known: &Known) -> bool {
        self.names.contains(plain(&known.name)) && !self.newer_rules.contains(&*known.rule)
    }
}
