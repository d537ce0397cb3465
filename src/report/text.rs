//! The report for a terminal.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use annotate_snippets::Renderer;
use anstyle::{AnsiColor, Style};

use super::causes::Causes;
use crate::{
    Finding, Level, Verdict,
    check::{
        diagnostic,
        run::{Exploration, Item, Run, Status},
    },
    wire::text::{clip, count, stderr_tail},
};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::BrightRed.on_default().bold();
const NOTE: Style = Style::new().bold();

pub(crate) fn finding(finding: &Finding, path: &str) -> String {
    diagnostic::render(finding, path, &Renderer::styled()) + "\n\n"
}

/// The whole report, with or without the findings themselves.
pub(crate) fn render(run: &Run, with_findings: bool) -> String {
    let mut text = String::new();
    let causes = Causes::of(run);
    for item in run.items.iter().filter(|item| item.status() != Status::Skip) {
        let fresh = item
            .report
            .findings
            .iter()
            .filter(|found| with_findings && (!found.known || item.status() == Status::Flaky));
        let firsts: Vec<_> = fresh.filter(|found| causes.is_first(item, found)).collect();
        for found in &firsts {
            text += &finding(found, item.file().unwrap_or(&item.name));
            text.extend(
                causes.repeats(item, found).map(|note| format!("{NOTE}note{NOTE:#}: {note}\n\n")),
            );
        }
        let name = clip(&item.name, usize::MAX);
        text.extend(
            diagnostic::omitted(&item.report)
                .map(|note| format!("{NOTE}note{NOTE:#}: {name}: {note}\n\n")),
        );
        text.extend(item.report.reason.iter().map(|reason| {
            format!("{BAD}error{BAD:#}: cannot judge {name}: {}\n\n", clip(reason, usize::MAX))
        }));
        text.extend(
            trial_help(item)
                .filter(|_| !firsts.is_empty() || item.status() == Status::Error)
                .map(|help| help + "\n\n"),
        );
    }
    text.extend(run.items.iter().filter(|item| item.trial.is_some()).map(status_line));
    text.extend(run.stale.iter().map(|known| format!("{BAD}error{BAD:#}: {known}\n")));
    text.extend(notes(run).iter().map(|note| format!("{NOTE}note{NOTE:#}: {note}\n")));
    let style = if run.verdict() == Verdict::Pass { GOOD } else { BAD };
    text + &format!("{style}{}{style:#}: {}\n", verdict(run), totals(run))
}

fn status_line(item: &Item) -> String {
    let style = match item.status() {
        Status::Pass => GOOD,
        Status::Fail | Status::Error => BAD,
        Status::Skip | Status::KnownFailure | Status::Flaky => NOTE,
    };
    let mut details: Vec<_> = item
        .report
        .findings
        .iter()
        .map(|found| found.rule)
        .chain(item.report.reason.as_deref())
        .collect();
    details.dedup();
    let details =
        if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    format!(
        "{style}{:>13}{style:#}  {}\n",
        item.status().name(),
        clip(&(item.name.clone() + &details), usize::MAX)
    )
}

/// For a scenario with something to report: what it was about, and how to see it again.
pub(crate) fn trial_help(item: &Item) -> Option<String> {
    let trial = item
        .trial
        .as_ref()
        .filter(|_| !item.report.findings.is_empty() || item.status() == Status::Error)?;
    let consequence =
        trial.consequence.as_ref().map(|text| format!("\nand then: {text}")).unwrap_or_default();
    let name = clip(&item.name, 200);
    let note = clip(&trial.note, 400);
    let steps = trial
        .found
        .iter()
        .filter(|found| found.repeats)
        .flat_map(|found| found.script.lines().skip(1));
    let script: String =
        steps.chain(trial.diff.lines()).map(|step| format!("\n  {}", clip(step, 160))).collect();
    Some(format!(
        "scenario {name}: {note}{script}{consequence}{}\nrerun: {}",
        stderr_tail(&trial.stderr),
        trial.rerun
    ))
}

/// A finding's level, unless a baseline has taken the sting out of it.
pub(super) fn standing(finding: &Finding) -> &'static str {
    match finding.level {
        _ if finding.known => "known",
        Level::Error => "error",
        Level::Warning => "warning",
    }
}

pub(crate) fn verdict(run: &Run) -> &'static str {
    match run.verdict() {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Unreadable => "not judged",
    }
}

pub(crate) fn totals(run: &Run) -> String {
    let stale = if run.stale.is_empty() {
        String::new()
    } else {
        format!("; {} stale in the baseline", run.stale.len())
    };
    (if run.is_of_scenarios() { scenario_totals(run) } else { log_totals(run) }) + &stale
}

fn scenario_totals(run: &Run) -> String {
    if let Some(Exploration { seed, sessions, passed, failed, skipped, stopped, .. }) =
        run.exploration
    {
        let stopped =
            if stopped > 0 { format!(" ({stopped} stopped early)") } else { String::new() };
        let causes = format!(", {failed} failed from {}{stopped}", count(run.items.len(), "cause"));
        let causes = if failed > 0 { &causes } else { "" };
        let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        return format!(
            "{} of seed {seed}: {passed} passed{causes}{skipped}",
            count(sessions, "session")
        );
    }
    let parts = [
        (Status::Pass, "passed"),
        (Status::Fail, "failed"),
        (Status::KnownFailure, "known to fail"),
        (Status::Flaky, "flaky"),
        (Status::Skip, "skipped"),
        (Status::Error, "not judged"),
    ];
    let parts = parts
        .into_iter()
        .map(|(status, word)| (run.with_status(status), word))
        .filter(|(number, _)| *number > 0);
    let warnings = Some(run.count(Level::Warning))
        .filter(|number| *number > 0)
        .map(|number| count(number, "warning"));
    let parts: Vec<_> =
        parts.map(|(number, word)| format!("{number} {word}")).chain(warnings).collect();
    format!("{}: {}", count(run.items.len(), "scenario"), parts.join(", "))
}

fn log_totals(run: &Run) -> String {
    let judged = run.items.iter().filter(|item| item.report.verdict != Verdict::Unreadable);
    let logs = judged.clone().count();
    let frames = judged.map(|item| item.report.frames).sum();
    let errors = count(run.count(Level::Error), "error");
    let warnings = count(run.count(Level::Warning), "warning");
    let omitted: usize = run.items.iter().flat_map(|item| item.report.omitted.values()).sum();
    let mut text = format!("{errors}, {warnings}");
    if omitted > 0 {
        let _ = write!(text, " and {omitted} more");
    }
    let _ = write!(text, " in {} ({})", count(logs, "log"), count(frames, "frame"));
    let known = run.findings().filter(|(_, finding)| finding.known).count();
    if known > 0 {
        let _ = write!(text, "; {}", count(known, "known error"));
    }
    if logs < run.items.len() {
        let _ = write!(text, "; {} could not be judged", count(run.items.len() - logs, "file"));
    }
    text
}

/// The run's own notes, then the rules that did not run and the kinds that were not known.
pub(crate) fn notes(run: &Run) -> Vec<String> {
    let mut notes: Vec<_> = run.notes.iter().map(|note| clip(note, usize::MAX)).collect();
    if let Some(Exploration { inputs, outcomes, .. }) = &run.exploration {
        notes.push(format!(
            "reached {} of {} pairs of agent state and input, and {} of {} pairs of turn outcomes",
            inputs.reached, inputs.of, outcomes.reached, outcomes.of
        ));
    }
    let mut unknown: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unchecked: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for report in run.items.iter().map(|item| &item.report).filter(|report| report.reason.is_none())
    {
        for (kind, times) in &report.unknown_kinds {
            *unknown.entry(kind).or_default() += times;
        }
        for rule in &report.not_checked {
            unchecked.entry(rule.reason).or_default().insert(rule.rule);
        }
    }
    let sites: BTreeSet<_> =
        run.items.iter().flat_map(|item| &item.report.found_at).map(String::as_str).collect();
    if !sites.is_empty() {
        notes
            .push(format!("frames were found at {}", clip(&Vec::from_iter(sites).join(", "), 400)));
    }
    if let lines @ 1.. = run.items.iter().map(|item| item.report.passed_over).sum() {
        notes.push(format!("passed over {} with no frame", count(lines, "line")));
    }
    let scope = if run.items.len() > 1 { " in some logs" } else { "" };
    for (reason, rules) in unchecked {
        notes.push(format!("{} not checked{scope}: {reason}", count(rules.len(), "rule")));
    }
    if !unknown.is_empty() {
        let kinds: Vec<_> =
            unknown.iter().map(|(kind, times)| format!("{kind} ×{times}")).collect();
        notes.push(format!("frames of unknown kinds: {}", clip(&kinds.join(", "), 400)));
    }
    notes
}
