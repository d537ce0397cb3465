//! Lays out one log as rows in bands. A long log keeps its ends, and what surrounds its findings.

use std::{borrow::Cow, collections::BTreeSet, ops::RangeInclusive};

use super::{card::Card, words::Names};
use crate::{
    Report, Side,
    check::timeline,
    findings::{At, Entry},
    wire::text::{clip, count},
};

/// Rows kept on each side of a finding, and at each end of a log that has one.
const CONTEXT: usize = 40;
/// The most deltas that share a row.
const LONGEST_RUN: usize = 200;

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
    pub line: usize,
    /// Its first frame's place in the log. One line may hold many frames.
    pub frame: usize,
    /// It is the first row of its line, and so has that line's anchor.
    pub starts_line: bool,
    pub side: &'static str,
    pub label: String,
    /// What it opens to, if anything: one frame, or each of a run behind the number of its line.
    pub text: String,
    /// Says that `text` is shortened, if it is.
    pub caveat: String,
    pub cards: Vec<Card>,
    /// The findings that this frame explains, with its part in each.
    pub roles: Vec<(Card, &'static str)>,
    /// How the bracket that ties a finding to its related frames passes this row, and its colour.
    pub tie: String,
}

pub(super) struct Diagram<'a> {
    report: &'a Report,
    cards: &'a [Card],
    names: &'a Names,
    entries: Cow<'a, [Entry]>,
    /// The frames that a finding names.
    marked: BTreeSet<At>,
    ties: Vec<(RangeInclusive<At>, &'static str)>,
}

impl<'a> Diagram<'a> {
    pub(super) fn new(report: &'a Report, cards: &'a [Card], names: &'a Names) -> Self {
        let mut entries = Cow::from(&report.entries[..]);
        let mut marked = BTreeSet::new();
        for finding in report.findings.iter().take(cards.len()) {
            let related = finding.related.iter().map(|other| (other.at, &other.excerpt));
            for (at, excerpt) in related.chain([(finding.at, &finding.excerpt)]) {
                marked.insert(at);
                // A finding can be about a line that is no frame, and must not borrow another's row.
                if let Err(place) = entries.binary_search_by_key(&at, |entry| entry.at) {
                    let text = excerpt.as_ref().map_or("", |excerpt| &excerpt.text);
                    let summary = if text.is_empty() { "no frame" } else { text };
                    entries.to_mut().insert(place, Entry::new(at, None, summary, b""));
                }
            }
        }
        let ties = cards.iter().flat_map(|card| {
            card.related.iter().map(|(at, _)| (card.at.min(*at)..=card.at.max(*at), card.standing))
        });
        Self { report, cards, names, entries, marked, ties: ties.collect() }
    }

    /// The bands, and about how many bytes they take: no more than `room`, but for the marked rows.
    pub(super) fn draw(&self, room: usize) -> (Vec<Band>, usize) {
        let is_plain = |entry: &Entry| !self.marked.contains(&entry.at);
        let runs = self.entries.chunk_by(|a, b| a.runs_into(b) && is_plain(a) && is_plain(b));
        let runs: Vec<_> = runs.flat_map(|run| run.chunks(LONGEST_RUN)).collect();
        let (kept, weight) = self.choose(&runs, room);

        let (mut bands, mut next): (Vec<(Option<usize>, Band)>, _) = (Vec::new(), 0);
        let mut last_line = 0;
        for position in kept {
            let run = runs[position];
            let turn = self.turn_of(run[0].at);
            let skipped = (position > next).then(|| gap(&runs[next..position]));
            let at = |position: Option<usize>| Some(runs.get(position?)?[0].at);
            let row = Row {
                starts_line: std::mem::replace(&mut last_line, run[0].at.line) != run[0].at.line,
                tie: self.tie(at(position.checked_sub(1)), run[0].at, at(Some(position + 1))),
                ..self.row(run)
            };
            match bands.last_mut() {
                Some((latest, band)) if *latest == turn => {
                    band.rows.extend(skipped.into_iter().chain([row]))
                }
                _ => {
                    bands.extend(skipped.map(|gap| (None, Band::of(gap))));
                    bands.push((turn, self.band(turn, row)));
                }
            }
            next = position + 1;
        }
        let tail = (next < runs.len()).then(|| Band::of(gap(&runs[next..])));
        (bands.into_iter().map(|(_, band)| band).chain(tail).collect(), weight)
    }

    /// All the runs if they fit, or else those nearest to a mark or an end.
    fn choose(&self, runs: &[&[Entry]], room: usize) -> (BTreeSet<usize>, usize) {
        // Escaping and indenting about triple a frame.
        let weigh =
            |run: &[Entry]| 300 + run.iter().map(|entry| 3 * entry.text.len()).sum::<usize>();
        let whole = runs.iter().map(|run| weigh(run)).sum();
        if whole <= room {
            return ((0..runs.len()).collect(), whole);
        }
        let marks: Vec<_> = (0..runs.len())
            .filter(|position| self.marked.contains(&runs[*position][0].at))
            .collect();
        let centres: Vec<_> = marks.iter().copied().chain([0, runs.len() - 1]).collect();
        let (mut kept, mut weight) = (BTreeSet::new(), 0);
        for distance in 0..=if marks.is_empty() { 4 * CONTEXT } else { CONTEXT } {
            let around = centres
                .iter()
                .flat_map(|centre| [centre.saturating_sub(distance), centre + distance]);
            for position in around.filter(|position| *position < runs.len()) {
                if (distance == 0 || weight < room) && kept.insert(position) {
                    weight += weigh(runs[position]);
                }
            }
        }
        (kept, weight)
    }

    fn turn_of(&self, at: At) -> Option<usize> {
        let turns = &self.report.turns;
        let begun = turns.partition_point(|turn| turn.span.0 <= at);
        begun.checked_sub(1).filter(|turn| at <= turns[*turn].span.1)
    }

    fn band(&self, turn: Option<usize>, first: Row) -> Band {
        let Some(number) = turn else { return Band::of(first) };
        let turn = &self.report.turns[number];
        let title =
            format!("Turn {}: {}", number + 1, self.names.put_in(&timeline::describe(turn)));
        Band { outcome: turn.outcome.to_string(), title: clip(&title, 110), rows: vec![first] }
    }

    fn tie(&self, before: Option<At>, at: At, after: Option<At>) -> String {
        let reaching = |other: Option<At>| {
            self.ties.iter().find(|(tie, _)| {
                tie.contains(&at) && other.is_some_and(|other| tie.contains(&other))
            })
        };
        match (reaching(before), reaching(after)) {
            (Some((_, standing)), Some(_)) => format!("through {standing}"),
            (Some((_, standing)), None) => format!("last {standing}"),
            (None, Some((_, standing))) => format!("first {standing}"),
            (None, None) => String::new(),
        }
    }

    fn row(&self, run: &[Entry]) -> Row {
        let first = &run[0];
        let numbered =
            |entry: &Entry| format!("{}  {}\n", entry.at.line, clip(&entry.text, usize::MAX));
        let roles = self.cards.iter().flat_map(|card| {
            let parts = card.related.iter().filter(|(at, _)| *at == first.at);
            parts.map(|(_, part)| (card.clone(), *part))
        });
        let shortened = run.iter().find_map(|entry| Some((entry.at.line, entry.whole_length?)));
        Row {
            line: first.at.line,
            frame: first.at.index,
            side: match first.from {
                Some(Side::Host) => "host",
                Some(Side::Agent) => "agent",
                None => "user",
            },
            label: self.names.put_in(&timeline::label(run)),
            text: if run.len() > 1 {
                run.iter().map(numbered).collect()
            } else {
                pretty(&first.text)
            },
            caveat: shortened
                .map(|(line, bytes)| {
                    format!("Shortened at each …: the frame on line {line} has {bytes} bytes.")
                })
                .unwrap_or_default(),
            cards: self.cards.iter().filter(|card| card.at == first.at).cloned().collect(),
            roles: roles.collect(),
            ..Row::default()
        }
    }
}

impl Band {
    fn of(row: Row) -> Self {
        Self { rows: vec![row], ..Self::default() }
    }
}

fn gap(skipped: &[&[Entry]]) -> Row {
    let mut lines = skipped.iter().copied().flatten().map(|entry| entry.at.line);
    let first = lines.next().unwrap_or(0);
    let frames = skipped.iter().map(|run| run.len()).sum();
    let last = lines.next_back().unwrap_or(first);
    Row {
        gap: format!("{} left out, from line {first} to {last}", count(frames, "frame")),
        ..Row::default()
    }
}

fn pretty(text: &str) -> String {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(value) => {
            format!("{value:#}").lines().map(|line| clip(line, usize::MAX) + "\n").collect()
        }
        Err(_) => clip(text.trim(), usize::MAX),
    }
}
