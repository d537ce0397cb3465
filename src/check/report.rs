//! The verdict on one log.

use std::collections::BTreeMap;

use serde::Serialize;

use super::rules_of;
use crate::{
    Finding, Level, NotChecked, Protocol, Turn,
    capture::Refusal,
    findings::{Entry, Ledger},
    screen::{self, rules::Conclusion},
};

/// The sum of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing at error level.
    Pass,
    /// The log could not be judged. This is never a pass.
    Unreadable,
    /// At least one error.
    Fail,
}

/// What was found in one log. It displays as the diagnostics of `turnspec check`, and serialises
/// as one entry of that command's JSON report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The protocol, unless no frame gave it away.
    pub protocol: Option<Protocol>,
    /// Whether it passed.
    pub verdict: Verdict,
    /// Why the log, or the rest of it, could not be judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why a scenario of the gate's was not played to its end, or missed its point.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// How many frames it has, in both directions.
    pub frames: usize,
    /// The findings, by line.
    pub findings: Vec<Finding>,
    /// For each rule, how many further findings were only counted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub omitted: BTreeMap<&'static str, usize>,
    /// For each rule, how many findings the [`Policy`](crate::Policy) has dropped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allowed: BTreeMap<&'static str, usize>,
    /// The rules that the log does not show enough for.
    pub not_checked: Vec<NotChecked>,
    /// How often each kind of frame occurred that has no schema. These never fail a log.
    pub unknown_kinds: BTreeMap<String, usize>,
    /// The paths inside the log's records at which frames were found, unless the records are frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found_at: Vec<String>,
    /// How many lines and records of a bare log hold no frame.
    #[serde(skip_serializing_if = "is_zero")]
    pub passed_over: usize,
    /// The turns, if [`Options::timeline`](crate::Options::timeline) was set.
    #[serde(skip)]
    pub turns: Vec<Turn>,
    #[serde(skip)]
    pub(crate) entries: Vec<Entry>,
    /// The rules that ran and had something to judge.
    #[serde(skip)]
    pub(crate) exercised: Vec<&'static str>,
    #[serde(skip)]
    pub(crate) has_start: bool,
    #[serde(skip)]
    pub(crate) conclusion: Conclusion,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Report {
    pub(super) fn new(
        protocol: Option<Protocol>,
        mut ledger: Ledger,
        refusal: Option<Refusal>,
        conclusion: Option<Conclusion>,
    ) -> Self {
        let of_the_screen = if conclusion.is_some() { screen::rules::RULES } else { &[] };
        let conclusion = conclusion.unwrap_or_default();
        let rules = || protocol.filter(|_| refusal.is_none()).into_iter().flat_map(rules_of);
        ledger.findings.sort_by_key(|finding| finding.at);
        ledger.turns.sort_by_key(|turn| turn.span);
        let mut report = Self {
            protocol,
            verdict: Verdict::Pass,
            not_checked: rules().filter_map(|rule| ledger.not_checked(rule)).collect(),
            exercised: rules()
                .chain(of_the_screen.iter().copied())
                .filter(|rule| ledger.exercised(rule))
                .map(|rule| rule.id)
                .collect(),
            reason: refusal.map(|refusal| refusal.to_string()).or(conclusion.broken.clone()),
            skipped: conclusion.skipped.clone(),
            conclusion,
            frames: ledger.frames,
            has_start: ledger.coverage.start,
            findings: ledger.findings,
            omitted: ledger.omitted,
            allowed: ledger.allowed,
            unknown_kinds: ledger.unknown_kinds,
            found_at: Vec::new(),
            passed_over: 0,
            turns: ledger.turns,
            entries: ledger.entries,
        };
        report.sum_up();
        report
    }

    /// The report on something that was not read or played.
    #[cfg(feature = "cli")]
    pub(crate) fn empty(protocol: impl Into<Option<Protocol>>) -> Self {
        Self { protocol: protocol.into(), ..Self::new(None, Ledger::default(), None, None) }
    }

    /// Sets the verdict from the findings.
    pub(crate) fn sum_up(&mut self) {
        self.verdict = match &self.reason {
            _ if self
                .findings
                .iter()
                .any(|finding| finding.level == Level::Error && !finding.known) =>
            {
                Verdict::Fail
            }
            Some(_) => Verdict::Unreadable,
            None => Verdict::Pass,
        };
    }

    /// Whether the log was judged, and has no error.
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }
}
