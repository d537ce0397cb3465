//! GitHub Actions: an annotation for each finding, and a summary in Markdown.

use std::{cmp::Reverse, collections::HashMap, fmt::Write};

use super::text;
use crate::{
    Finding, Level,
    check::{
        diagnostic,
        run::{Item, Run, Status},
    },
    wire::text::clip,
};

/// GitHub drops a step summary over 1 MiB.
const MOST_ROWS: usize = 500;

/// GitHub shows this many annotations of one level for each step.
const MOST_ANNOTATIONS: usize = 10;

/// Errors, then warnings, then what is known. Within each, every rule comes once before any repeats.
fn gravest_first(run: &Run) -> Vec<(&Item, &Finding)> {
    let mut findings = Vec::from_iter(run.findings());
    let mut repeats = HashMap::new();
    findings.sort_by_cached_key(|(_, finding)| {
        let earlier =
            repeats.entry((finding.known, finding.level, finding.rule)).and_modify(|n| *n += 1);
        (finding.known, Reverse(finding.level), *earlier.or_insert(0))
    });
    findings
}

/// Every line is a command of ours, so nothing from a log can start one. What GitHub would not show
/// is left out, if a job summary has it.
pub(crate) fn annotations(run: &Run, has_summary: bool) -> String {
    let unjudged =
        run.items.iter().filter(|item| item.status() != Status::Skip).filter_map(|item| {
            let file = item.file().map(|file| ("file", file));
            let properties: Vec<_> = file.into_iter().chain([("title", "not judged")]).collect();
            let reason = item.report.reason.as_ref()?;
            Some(command("error", &properties, &format!("{}: {reason}", item.name)))
        });
    let stale = (run.stale.iter())
        .map(|known| command("error", &[("title", "stale baseline entry")], &known.to_string()));
    let omitted = run.items.iter().flat_map(|item| {
        diagnostic::omitted(&item.report)
            .map(|note| command("notice", &[("title", &item.name)], &note))
    });
    let findings = gravest_first(run).into_iter().map(|(item, finding)| annotation(item, finding));
    let all: Vec<_> = findings.chain(unjudged).chain(stale).chain(omitted).collect();

    // The last notice is the verdict.
    let levels = [("::error", 0), ("::warning", 0), ("::notice", 1)];
    let shown = levels.into_iter().flat_map(|(level, kept_free)| {
        let most = if has_summary { MOST_ANNOTATIONS - kept_free } else { usize::MAX };
        all.iter().filter(move |line| line.starts_with(level)).take(most)
    });
    let shown: Vec<_> = shown.map(String::as_str).collect();
    let mut notes = text::notes(run);
    if let more @ 1.. = all.len() - shown.len() {
        notes.push(format!("{more} more in the job summary"));
    }
    notes.push(format!("{}: {}", text::verdict(run), text::totals(run)));
    shown.concat() + &command("notice", &[("title", "turnspec")], &notes.join("\n"))
}

fn annotation(item: &Item, finding: &Finding) -> String {
    let line = finding.line.to_string();
    let title = format!("{} ({})", finding.rule, finding.blame);
    let place = item.file().into_iter().flat_map(|file| [("file", file), ("line", &line)]);
    let scenario = item.trial.as_ref().map(|_| format!("{}: ", item.name)).unwrap_or_default();
    let related =
        finding.related.iter().map(|other| format!("line {}: {}", other.line, other.label));
    let rerun = item.trial.as_ref().map(|trial| format!("Rerun: {}", trial.rerun));
    let lines: Vec<_> = [scenario + &finding.message]
        .into_iter()
        .chain(related)
        .chain([finding.fix.to_owned()])
        .chain(rerun)
        .collect();
    let level = match finding.level {
        _ if finding.known => "notice",
        Level::Error => "error",
        Level::Warning => "warning",
    };
    command(level, &place.chain([("title", &*title)]).collect::<Vec<_>>(), &lines.join("\n"))
}

fn command(name: &str, properties: &[(&str, &str)], message: &str) -> String {
    let data = |text: &str| {
        text.split('\n')
            .map(|line| clip(line, usize::MAX).replace('%', "%25"))
            .collect::<Vec<_>>()
            .join("%0A")
    };
    let property = |(key, value): &(&str, &str)| {
        format!("{key}={}", data(value).replace(':', "%3A").replace(',', "%2C"))
    };
    format!(
        "::{name} {}::{}\n",
        properties.iter().map(property).collect::<Vec<_>>().join(","),
        data(message)
    )
}

pub(crate) fn summary(run: &Run) -> String {
    let row = |item: &Item, result: &str, rule: &str, what: &str| {
        format!("| {result} | {} | {rule} | {} |\n", literal(&item.name), literal(what))
    };
    let findings = gravest_first(run).into_iter().map(|(item, finding)| {
        let what = format!("line {}, {}: {}", finding.line, finding.blame, finding.message);
        row(item, text::standing(finding), &format!("`{}`", finding.rule), &what)
    });
    let reasons = (run.items.iter())
        .filter_map(|item| Some(row(item, item.status().name(), "", item.report.reason.as_ref()?)));
    let mut rows: Vec<_> = findings.chain(reasons).collect();
    rows.extend(run.stale.iter().map(|known| {
        format!("| stale | {} | | {} |\n", literal(&known.name), literal(&known.to_string()))
    }));
    let mut text = format!("## turnspec: {}\n\n{}\n\n", text::verdict(run), text::totals(run));
    if !rows.is_empty() {
        let _ = writeln!(
            text,
            "| Result | Where | Rule | What |\n|---|---|---|---|\n{}",
            rows.iter().take(MOST_ROWS).cloned().collect::<String>()
        );
    }
    let unlisted = rows
        .len()
        .checked_sub(MOST_ROWS + 1)
        .map(|more| format!("{} more rows are not listed", more + 1));
    text.extend(
        unlisted.into_iter().chain(text::notes(run)).map(|note| format!("- {}\n", literal(&note))),
    );
    text
}

/// A backslash makes any ASCII punctuation literal in Markdown.
fn literal(text: &str) -> String {
    clip(text, 400)
        .chars()
        .flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]))
        .collect()
}
