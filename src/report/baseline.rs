//! Known failures, by file or scenario and by rule. Lines are left out, as they move.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    Level,
    cases::read_text,
    check::{
        LATEST_SUITE,
        run::{Known, Run, Status},
    },
    rules,
};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    baseline: u32,
    /// The suite that it was written with.
    #[serde(default = "first_suite")]
    pub suite: u8,
    known: BTreeSet<Known>,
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

    /// The errors of a run. Of `earlier`, it keeps the notes, and what the run did not look at.
    pub(crate) fn of(
        run: &Run,
        suite: u8,
        earlier: Option<Self>,
        exists: impl Fn(&str) -> bool,
    ) -> Self {
        let earlier = earlier.map(|earlier| earlier.known).unwrap_or_default();
        let errors = run.findings().filter(|(_, finding)| finding.level == Level::Error).map(
            |(item, finding)| {
                let note = earlier
                    .iter()
                    .find(|known| known.is(&item.name, finding.rule))
                    .and_then(|known| known.note.clone());
                Known { name: item.name.clone(), rule: finding.rule.to_owned(), note }
            },
        );
        let unjudged =
            earlier.iter().filter(|known| !was_judged(known, run, suite) && exists(&known.name));
        Self { baseline: VERSION, suite, known: errors.chain(unjudged.cloned()).collect() }
    }

    /// Marks the known errors, and lists the stale entries. One that the run did not look at is
    /// stale only if its file or scenario no longer `exists`.
    pub(crate) fn apply(&self, run: &mut Run, suite: u8, exists: impl Fn(&str) -> bool) {
        let mut unmatched: BTreeSet<_> = self.known.iter().collect();
        for item in &mut run.items {
            for finding in
                item.report.findings.iter_mut().filter(|finding| finding.level == Level::Error)
            {
                let entries = self.known.iter().filter(|known| known.is(&item.name, finding.rule));
                finding.known = entries.inspect(|known| _ = unmatched.remove(known)).count() > 0;
            }
            item.report.sum_up();
        }
        run.stale = unmatched
            .into_iter()
            .filter(|known| was_judged(known, run, suite) || !exists(&known.name))
            .cloned()
            .collect();
    }
}

fn was_judged(known: &Known, run: &Run, suite: u8) -> bool {
    let is_newer = rules().any(|rule| rule.id == known.rule && rule.suite > suite);
    !is_newer
        && run
            .items
            .iter()
            .any(|item| known.is(&item.name, &known.rule) && item.status() != Status::Error)
}
