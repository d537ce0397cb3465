//! A log as two columns of text, with each turn's outcome where it ends.

use std::fmt::Write;

use crate::{Report, Side, Turn, findings::Entry, wire::text::short};

const WIDEST_HOST_COLUMN: usize = 48;

pub(crate) fn render(report: &Report) -> String {
    let runs: Vec<_> = report.entries.chunk_by(Entry::runs_into).collect();
    let hosts = runs.iter().filter(|run| run[0].from != Some(Side::Agent));
    let width =
        hosts.map(|run| label(run).chars().count()).max().unwrap_or(0).clamp(4, WIDEST_HOST_COLUMN);
    let digits = runs.last().map_or(0, |run| run[0].at.line.to_string().len()).max(4);
    let mut turns: Vec<_> = report.turns.iter().zip(1..).collect();
    turns.sort_by_key(|(turn, _)| turn.span.1);
    let mut turns = turns.into_iter().peekable();
    let mut findings = report.findings.iter().peekable();

    let mut text = format!("{:>digits$}  {:width$}     agent\n", "line", "host");
    for (position, run) in runs.iter().enumerate() {
        let entry = &run[0];
        let next = runs.get(position + 1).map(|next| next[0].at);
        let is_due = |at| next.is_none_or(|next| at < next);
        let line = entry.at.line;
        let label = label(run);
        let _ = match entry.from {
            None => write!(text, "{line:>digits$}  {label}"),
            Some(Side::Host) => write!(text, "{line:>digits$}  {label:width$} ->"),
            Some(Side::Agent) => write!(text, "{line:>digits$}  {:width$} <-  {label}", ""),
        };
        while let Some(finding) = findings.next_if(|finding| is_due(finding.at)) {
            let _ = write!(text, "  [{}: {}]", finding.level, finding.rule);
        }
        text.push('\n');
        while let Some((turn, number)) = turns.next_if(|(turn, _)| is_due(turn.span.1)) {
            let _ = writeln!(text, "{:digits$}  == turn {number}: {}", "", describe(turn));
        }
    }
    text
}

pub(crate) fn label(run: &[Entry]) -> String {
    match run {
        [first, _, ..] => format!("{} ×{}", first.summary, run.len()),
        _ => run.iter().map(|only| &*only.summary).collect(),
    }
}

pub(crate) fn describe(turn: &Turn) -> String {
    let by = turn.superseded_by.as_ref().map(|id| format!(" by {}", short(id))).unwrap_or_default();
    let messages: Vec<_> = turn.messages.iter().map(|id| short(id)).collect();
    let messages = if messages.is_empty() {
        String::new()
    } else {
        format!(" (took {})", messages.join(", "))
    };
    format!("{}{by}{messages}", turn.outcome)
}
