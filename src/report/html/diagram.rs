//! Lays out one log as rows in bands. A long log keeps the stretches around its findings.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Report, Side,
    check::timeline,
    findings::{At, Entry},
    wire::text::{clip, count},
};

/// Frames kept at each end of a long log.
const EDGE: usize = 10;
const WIDEST_CONTEXT: usize = 40;

/// A finding.
#[derive(Clone)]
pub(super) struct Mark {
    pub number: usize,
    pub level: String,
    pub rule: &'static str,
    pub blame: String,
    pub message: String,
    pub fix: &'static str,
    pub line: usize,
    /// The row that it is on.
    pub anchor: String,
    /// The label, line and row of each related frame.
    pub related: Vec<(&'static str, usize, String)>,
}

/// A turn, or a stretch between turns.
#[derive(Default)]
pub(super) struct Band {
    pub outcome: String,
    pub title: String,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub(super) struct Row {
    /// Says what was left out here. Such a row has nothing else.
    pub gap: String,
    pub anchor: String,
    pub line: usize,
    pub side: &'static str,
    pub label: String,
    pub json: String,
    pub marks: Vec<Mark>,
    /// The findings that this frame explains, with its part in each.
    pub roles: Vec<(Mark, &'static str)>,
    /// How the bracket that ties a finding to its related frames passes this row.
    pub tie: &'static str,
}

pub(super) fn draw(report: &Report, section: usize, most_rows: usize) -> (Vec<Mark>, Vec<Band>) {
    let entries = &report.entries;
    let row_of = |at: At| entries.partition_point(|entry| entry.at <= at).saturating_sub(1);
    let anchor = |row: usize| format!("s{section}r{row}");
    let mut rows: BTreeMap<usize, Row> = BTreeMap::new();
    let (mut marks, mut ties) = (Vec::new(), Vec::new());
    for (finding, number) in report.findings.iter().zip(1..) {
        let own = row_of(finding.at);
        let mark = Mark {
            number,
            level: if finding.known { "known".to_owned() } else { finding.level.to_string() },
            rule: finding.rule,
            blame: finding.blame.to_string(),
            message: finding.message.clone(),
            fix: finding.fix,
            line: finding.line,
            anchor: anchor(own),
            related: finding
                .related
                .iter()
                .map(|other| (other.label, other.line, anchor(row_of(other.at))))
                .collect(),
        };
        for other in &finding.related {
            rows.entry(row_of(other.at)).or_default().roles.push((mark.clone(), other.label));
            ties.push(own.min(row_of(other.at))..=own.max(row_of(other.at)));
        }
        rows.entry(own).or_default().marks.push(mark.clone());
        marks.push(mark);
    }

    let (mut bands, mut next): (Vec<(Option<usize>, Band)>, _) = (Vec::new(), 0);
    for position in kept(entries.len(), rows.keys().copied(), most_rows) {
        let entry = &entries[position];
        let turn = report
            .turns
            .partition_point(|turn| turn.span.0 <= entry.at)
            .checked_sub(1)
            .filter(|turn| entry.at <= report.turns[*turn].span.1);
        let skipped = (position > next).then(|| gap(&entries[next..position]));
        match bands.last_mut() {
            Some((own, band)) if *own == turn => band.rows.extend(skipped),
            _ => {
                bands
                    .extend(skipped.map(|gap| (None, Band { rows: vec![gap], ..Band::default() })));
                let title = |turn: usize| {
                    format!(
                        "Turn {}: {}",
                        turn + 1,
                        clip(&timeline::describe(&report.turns[turn]), 100)
                    )
                };
                let outcome =
                    turn.map(|turn| report.turns[turn].outcome.to_string()).unwrap_or_default();
                bands.push((
                    turn,
                    Band { outcome, title: turn.map(title).unwrap_or_default(), rows: Vec::new() },
                ));
            }
        }
        let reaches = |other: Option<usize>| {
            ties.iter().any(|tie| {
                tie.contains(&position) && other.is_some_and(|other| tie.contains(&other))
            })
        };
        let row = Row {
            anchor: anchor(position),
            line: entry.at.line,
            side: match entry.from {
                Some(Side::Host) => "host",
                Some(Side::Agent) => "agent",
                None => "user",
            },
            label: timeline::label(entry),
            json: pretty(&entry.text),
            tie: match (reaches(position.checked_sub(1)), reaches(Some(position + 1))) {
                (true, true) => "through",
                (true, false) => "last",
                (false, true) => "first",
                (false, false) => "",
            },
            ..rows.remove(&position).unwrap_or_default()
        };
        bands.last_mut().into_iter().zip([row]).for_each(|((_, band), row)| band.rows.push(row));
        next = position + 1;
    }
    let tail = (next < entries.len())
        .then(|| Band { rows: vec![gap(&entries[next..])], ..Band::default() });
    (marks, bands.into_iter().map(|(_, band)| band).chain(tail).collect())
}

/// The positions to draw: all of them if they fit, or else both ends and what surrounds each mark.
fn kept(
    length: usize,
    marked: impl ExactSizeIterator<Item = usize>,
    most: usize,
) -> BTreeSet<usize> {
    if length <= most {
        return (0..length).collect();
    }
    let (edge, reach) = (
        if marked.len() == 0 { most / 8 } else { EDGE },
        (most / (2 * marked.len() + 1)).min(WIDEST_CONTEXT),
    );
    let around = marked.flat_map(|position| position.saturating_sub(reach)..=position + reach);
    (0..edge)
        .chain(length.saturating_sub(edge)..length)
        .chain(around)
        .filter(|position| *position < length)
        .collect()
}

fn gap(skipped: &[Entry]) -> Row {
    let line = |entry: Option<&Entry>| entry.map_or(0, |entry| entry.at.line);
    let frames = count(skipped.iter().map(|entry| entry.count).sum(), "frame");
    Row {
        gap: format!(
            "{frames} left out, from line {} to {}",
            line(skipped.first()),
            line(skipped.last())
        ),
        ..Row::default()
    }
}

/// Of a long frame only the head was kept, and that is shown as it is.
fn pretty(text: &str) -> String {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(value) => {
            format!("{value:#}").lines().map(|line| clip(line, usize::MAX) + "\n").collect()
        }
        Err(_) => clip(text, usize::MAX),
    }
}
