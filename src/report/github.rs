//! GitHub Actions: an annotation for each finding, and a summary in Markdown.

use std::fmt::Write;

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

/// Every line is a command of ours, so nothing from a log can start one.
pub(crate) fn annotations(run: &Run) -> String {
    let mut text = String::new();
    for item in &run.items {
        text.extend(item.report.findings.iter().map(|finding| annotation(item, finding)));
        text.extend(
            diagnostic::omitted(&item.report)
                .map(|note| command("notice", &[("title", &item.name)], &note)),
        );
        if let Some(reason) = item.report.reason.as_ref().filter(|_| item.status() != Status::Skip)
        {
            let properties: Vec<_> = item
                .file()
                .map(|file| ("file", file))
                .into_iter()
                .chain([("title", "not judged")])
                .collect();
            text += &command("error", &properties, &format!("{}: {reason}", item.name));
        }
    }
    text.extend(
        run.stale.iter().map(|known| {
            command("error", &[("title", "stale baseline entry")], &known.to_string())
        }),
    );
    let summary = text::notes(run).into_iter().chain([format!(
        "{}: {}",
        text::verdict(run),
        text::totals(run)
    )]);
    text + &command("notice", &[("title", "turnspec")], &summary.collect::<Vec<_>>().join("\n"))
}

fn annotation(item: &Item, finding: &Finding) -> String {
    let (line, title) = (finding.line.to_string(), format!("{} ({})", finding.rule, finding.blame));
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
    let mut rows = Vec::new();
    for item in &run.items {
        let row = |result: &str, rule: &str, what: &str| {
            format!("| {result} | {} | {rule} | {} |\n", literal(&item.name), literal(what))
        };
        rows.extend(item.report.findings.iter().map(|finding| {
            let level = if finding.known { "known".to_owned() } else { finding.level.to_string() };
            row(
                &level,
                &format!("`{}`", finding.rule),
                &format!("line {}, {}: {}", finding.line, finding.blame, finding.message),
            )
        }));
        rows.extend(item.report.reason.iter().map(|reason| row(item.status().name(), "", reason)));
    }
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
