//! One self-contained page: the verdict, then a sequence diagram of each log or scenario.
//!
//! It has no script, and askama escapes every value.

mod diagram;

use askama::Template;

use super::text;
use crate::{
    check::{
        diagnostic,
        run::{Item, Run, Status},
    },
    wire::text::{clip, count},
};

/// Frames drawn on one page, shared among its diagrams.
const MOST_ROWS: usize = 6000;
const MOST_ROWS_EACH: usize = 1200;
const FEWEST_ROWS_EACH: usize = 40;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page {
    verdict: &'static str,
    totals: String,
    notes: Vec<String>,
    stale: Vec<String>,
    sections: Vec<Section>,
}

struct Section {
    name: String,
    status: &'static str,
    is_open: bool,
    facts: String,
    remarks: Vec<String>,
    marks: Vec<diagram::Mark>,
    bands: Vec<diagram::Band>,
}

pub(crate) fn render(run: &Run) -> askama::Result<String> {
    let rank = |item: &&Item| {
        (
            ![Status::Fail, Status::Error].contains(&item.status()),
            item.report.findings.is_empty(),
            item.status() == Status::Skip,
        )
    };
    let mut items: Vec<_> = run.items.iter().collect();
    items.sort_by_key(rank);
    let mut room = MOST_ROWS;
    let section = |(number, item): (usize, &Item)| {
        let has_findings = !item.report.findings.is_empty();
        let most = room.min(MOST_ROWS_EACH).max(if has_findings { FEWEST_ROWS_EACH } else { 0 });
        let (marks, bands) = diagram::draw(&item.report, number, most);
        room = room.saturating_sub(bands.iter().map(|band| band.rows.len()).sum());
        let help = text::trial_help(item);
        let note = item
            .trial
            .iter()
            .filter(|_| help.is_none())
            .map(|trial| trial.note.clone())
            .chain(item.report.reason.clone());
        let protocol = item.report.protocol.filter(|_| item.report.frames > 0);
        Section {
            name: clip(&item.name, 200),
            status: item.status().name(),
            is_open: run.items.len() == 1
                || (item.status() != Status::Skip
                    && (has_findings || item.report.reason.is_some())),
            facts: protocol
                .map(|protocol| format!("{protocol}, {}", count(item.report.frames, "frame")))
                .unwrap_or_default(),
            remarks: note
                .map(|text| clip(&text, 1000))
                .chain(diagnostic::omitted(&item.report))
                .chain(help.clone())
                .collect(),
            marks,
            bands,
        }
    };
    let sections = items.into_iter().enumerate().map(section).collect();
    let stale = run.stale.iter().map(ToString::to_string).collect();
    Page {
        verdict: text::verdict(run),
        totals: text::totals(run),
        notes: text::notes(run),
        stale,
        sections,
    }
    .render()
}
