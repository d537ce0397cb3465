//! The report for a terminal.

use std::{collections::BTreeMap, fmt::Write};

use annotate_snippets::Renderer;
use anstyle::{AnsiColor, Style};

use super::{
    count, diagnostic,
    run::{Item, Run},
};
use crate::{Finding, Level, Verdict, findings::clip};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::BrightRed.on_default().bold();
const NOTE: Style = Style::new().bold();

pub(crate) fn finding(finding: &Finding, path: &str) -> String {
    diagnostic::render(finding, path, &Renderer::styled()) + "\n\n"
}

pub(crate) fn findings(item: &Item) -> String {
    item.report.findings.iter().map(|found| finding(found, &item.name)).collect()
}

/// What there is to say of one log besides its findings.
pub(crate) fn remarks(item: &Item) -> String {
    let name = clip(&item.name, usize::MAX);
    let omitted = diagnostic::omitted(&item.report)
        .map(|note| format!("{NOTE}note{NOTE:#}: {name}: {note}\n\n"));
    let reason = item
        .report
        .reason
        .iter()
        .map(|reason| format!("{BAD}error{BAD:#}: cannot judge {name}: {reason}\n\n"));
    omitted.chain(reason).collect()
}

pub(crate) fn summary(run: &Run) -> String {
    let mut text = String::new();
    for note in notes(run) {
        let _ = writeln!(text, "{NOTE}note{NOTE:#}: {note}");
    }
    let style = if run.verdict() == Verdict::Pass { GOOD } else { BAD };
    let _ = writeln!(text, "{style}{}{style:#}: {}", verdict(run), totals(run));
    text
}

pub(crate) fn verdict(run: &Run) -> &'static str {
    match run.verdict() {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Unreadable => "not judged",
    }
}

pub(crate) fn totals(run: &Run) -> String {
    let judged = run.items.iter().filter(|item| item.report.verdict != Verdict::Unreadable);
    let (logs, frames) = (judged.clone().count(), judged.map(|item| item.report.frames).sum());
    let (errors, warnings) =
        (count(run.count(Level::Error), "error"), count(run.count(Level::Warning), "warning"));
    let omitted: usize = run.items.iter().flat_map(|item| item.report.omitted.values()).sum();
    let mut text = format!("{errors}, {warnings}");
    if omitted > 0 {
        let _ = write!(text, " and {omitted} more");
    }
    let _ = write!(text, " in {} ({})", count(logs, "log"), count(frames, "frame"));
    if logs < run.items.len() {
        let _ = write!(text, "; {} could not be judged", count(run.items.len() - logs, "file"));
    }
    text
}

/// The run's own notes, then the rules that did not run and the kinds that were not known.
pub(crate) fn notes(run: &Run) -> Vec<String> {
    let mut notes: Vec<_> = run.notes.iter().map(|note| clip(note, usize::MAX)).collect();
    let mut unknown: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unchecked: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for report in run.items.iter().map(|item| &item.report).filter(|report| report.reason.is_none())
    {
        report
            .unknown_kinds
            .iter()
            .for_each(|(kind, times)| *unknown.entry(kind).or_default() += times);
        report
            .not_checked
            .iter()
            .for_each(|rule| unchecked.entry(rule.reason).or_default().push(rule.rule));
    }
    let scope = if run.items.len() > 1 { " in some logs" } else { "" };
    for (reason, mut rules) in unchecked {
        rules.sort_unstable();
        rules.dedup();
        notes.push(format!("{} not checked{scope}: {reason}", count(rules.len(), "rule")));
    }
    if !unknown.is_empty() {
        let kinds: Vec<_> =
            unknown.iter().map(|(kind, times)| format!("{kind} ×{times}")).collect();
        notes.push(format!("frames of unknown kinds: {}", clip(&kinds.join(", "), 400)));
    }
    notes
}
