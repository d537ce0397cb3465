//! Everything that one command judged. Every output format is a view of this.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    process::ExitCode,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    Finding, Level, Report, Verdict,
    wire::text::{clip, count},
};

pub(crate) const ANY_RULE: &str = "*";
pub(crate) const SKIPPED_ON_REQUEST: &str = "`--skip` or the settings name it";

#[derive(Default)]
pub(crate) struct Run {
    pub items: Vec<Item>,
    /// What the reader should know about the run as a whole.
    pub notes: Vec<String>,
    /// Entries of the baseline that no longer fail.
    pub stale: Vec<Known>,
    /// Set if its scenarios were generated. Its items are then one for each cause of failure.
    pub exploration: Option<Exploration>,
    /// The host has no adapter, and is held to printing its answers.
    pub prints_answer: bool,
}

#[derive(Serialize)]
pub(crate) struct Exploration {
    pub seed: u64,
    pub sessions: usize,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Of those that failed, how many could not be played to their end.
    pub stopped: usize,
    /// Pairs of the agent's situation and an input.
    pub inputs: Reached,
    /// Pairs of outcomes of two turns in a row.
    pub outcomes: Reached,
}

#[derive(Serialize)]
pub(crate) struct Reached {
    pub reached: usize,
    pub of: usize,
}

/// How a generated scenario came about.
#[derive(Serialize)]
pub(crate) struct Found {
    /// The number of the session that it was shrunk from.
    pub session: usize,
    /// How many sessions failed like that one.
    pub sessions: usize,
    pub repeats: bool,
    pub script: String,
}

/// One log, or one scenario.
pub(crate) struct Item {
    pub name: String,
    pub report: Report,
    pub trial: Option<Trial>,
    pub took: Duration,
}

/// What a scenario has besides its report.
#[derive(Default)]
pub(crate) struct Trial {
    /// What it is about.
    pub note: String,
    /// Set if it was not played to a verdict.
    pub status: Option<Status>,
    /// How the script ended, if a finding on the wire explains that.
    pub consequence: Option<String>,
    /// How the agent's order differs from another's.
    pub diff: String,
    pub timed_out: bool,
    pub stderr: String,
    /// The command that runs it alone.
    pub rerun: String,
    /// Where its capture was kept.
    pub capture: Option<String>,
    pub found: Option<Found>,
    /// The id that each of the user's messages had on the wire, and the script's name for it.
    pub names: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Pass,
    Fail,
    Skip,
    KnownFailure,
    /// It failed, and passed on a later try.
    Flaky,
    /// It could not be judged. For a scenario, that is the gate's own fault.
    Error,
}

/// An error that a baseline accepts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Known {
    pub name: String,
    /// `*` stands for any rule.
    pub rule: String,
    /// It fails in some runs only, so the entry is never stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// The user's own words on why it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Known {
    pub(crate) fn covers(&self, name: &str, rule: &str) -> bool {
        self.name == name && (self.rule == rule || self.rule == ANY_RULE)
    }
}

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} no longer breaks {}; remove it from the baseline",
            clip(&self.name, 200),
            clip(&self.rule, 80)
        )
    }
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skip => "skip",
            Self::KnownFailure => "known-failure",
            Self::Flaky => "flaky",
            Self::Error => "error",
        }
    }
}

impl Item {
    pub(crate) fn new(name: String, report: Report, trial: Option<Trial>) -> Self {
        Self { name, report, trial, took: Duration::ZERO }
    }

    pub(crate) fn was_skipped_on_request(&self) -> bool {
        self.report.reason.as_deref() == Some(SKIPPED_ON_REQUEST)
    }

    /// Each finding with its number, from 1, among those of its rule. That outlasts its line.
    pub(crate) fn numbered_findings(&self) -> impl Iterator<Item = (&Finding, usize)> {
        let mut counts = HashMap::new();
        self.report.findings.iter().map(move |finding| {
            (finding, *counts.entry(finding.rule).and_modify(|count| *count += 1).or_insert(1))
        })
    }

    pub(crate) fn status(&self) -> Status {
        let by_verdict = match self.report.verdict {
            Verdict::Fail => Status::Fail,
            Verdict::Unreadable => Status::Error,
            Verdict::Pass if self.report.findings.iter().any(|finding| finding.known) => {
                Status::KnownFailure
            }
            Verdict::Pass => Status::Pass,
        };
        self.trial.as_ref().and_then(|trial| trial.status).unwrap_or(by_verdict)
    }

    /// The status that it will have once a baseline has been applied.
    pub(crate) fn status_under(&self, known: &[Known]) -> Status {
        let mut errors =
            self.report.findings.iter().filter(|finding| finding.level == Level::Error);
        let is_known =
            errors.all(|error| known.iter().any(|entry| entry.covers(&self.name, error.rule)));
        match self.status() {
            Status::Fail if is_known => Status::KnownFailure,
            status => status,
        }
    }

    /// Its errors are still shown, and fail nothing.
    pub(crate) fn mark_as_flaky(&mut self) {
        self.trial.get_or_insert_default().status = Some(Status::Flaky);
        for finding in &mut self.report.findings {
            finding.known = finding.level == Level::Error;
        }
        self.report.sum_up();
    }

    /// The file whose lines its findings give, if there is one.
    pub(crate) fn file(&self) -> Option<&str> {
        self.trial.as_ref().map_or(Some(&self.name), |trial| trial.capture.as_deref())
    }
}

impl Run {
    /// A run that ended before anything could be judged. For the gate, give a `trial`.
    pub(crate) fn not_judged(
        name: &str,
        mut report: Report,
        reason: String,
        trial: Option<Trial>,
    ) -> Self {
        report.reason = Some(reason);
        report.sum_up();
        Self { items: vec![Item::new(name.to_owned(), report, trial)], ..Self::default() }
    }

    /// Says which findings a level has dropped, so that a pass is not taken for more than it is.
    pub(crate) fn allowed_note(&self) -> Option<String> {
        let mut allowed = BTreeMap::<_, usize>::new();
        for (rule, times) in self.items.iter().flat_map(|item| &item.report.allowed) {
            *allowed.entry(rule).or_default() += times;
        }
        let rules: Vec<_> =
            allowed.iter().map(|(rule, times)| format!("{rule} ×{times}")).collect();
        let total = count(allowed.values().sum(), "finding");
        (!rules.is_empty())
            .then(|| format!("the level `allow` dropped {total}: {}", rules.join(", ")))
    }

    pub(crate) fn is_of_scenarios(&self) -> bool {
        self.items.iter().any(|item| item.trial.is_some())
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = (&Item, &Finding)> {
        self.items
            .iter()
            .flat_map(|item| item.report.findings.iter().map(move |finding| (item, finding)))
    }

    pub(crate) fn count(&self, level: Level) -> usize {
        self.findings().filter(|(_, finding)| finding.level == level && !finding.known).count()
    }

    pub(crate) fn with_status(&self, status: Status) -> usize {
        self.items.iter().filter(|item| item.status() == status).count()
    }

    /// Nothing checked is never a pass.
    pub(crate) fn verdict(&self) -> Verdict {
        if self.with_status(Status::Fail) > 0 || !self.stale.is_empty() {
            Verdict::Fail
        } else if self.with_status(Status::Error) > 0
            || self.with_status(Status::Skip) == self.items.len()
        {
            Verdict::Unreadable
        } else {
            Verdict::Pass
        }
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(match verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Unreadable => 2,
        })
    }
}
