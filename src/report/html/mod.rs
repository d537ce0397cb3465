//! One self-contained page: an overview, then a sequence diagram of each log or scenario.
//!
//! It has no script, and askama escapes every value.

mod card;
mod diagram;
mod overview;
mod section;
mod words;

use askama::Template;

use self::{overview::Overview, section::Section};
use super::text;
use crate::check::run::{Item, Run, Status};

/// About how many bytes the sections of one page may take. The gravest are served first.
const ROOM: usize = 8 << 20;
/// What one diagram may take: of a run with few, and of one with many.
const MOST_EACH: usize = 2 << 20;
const LEAST_EACH: usize = 24 << 10;
const MOST_SECTIONS: usize = 500;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page {
    verdict: &'static str,
    totals: String,
    overview: Overview,
    sections: Vec<Section>,
}

fn has_failed(item: &Item) -> bool {
    matches!(item.status(), Status::Fail | Status::Error)
}

pub(crate) fn render(run: &Run) -> askama::Result<String> {
    let mut items: Vec<_> = run.items.iter().collect();
    items.sort_by_key(|item| {
        (!has_failed(item), item.report.findings.is_empty(), item.status() == Status::Skip)
    });
    let with_findings = items.iter().filter(|item| !item.report.findings.is_empty()).count();
    let (mut room, mut sections) = (ROOM, Vec::new());
    for (position, item) in items.iter().enumerate().take(MOST_SECTIONS) {
        let rivals = if position < with_findings { with_findings } else { items.len() } - position;
        let section =
            Section::of(item, (room / rivals).clamp(LEAST_EACH, MOST_EACH), items.len() == 1);
        room = room.saturating_sub(section.weight);
        sections.push(section);
        if room == 0 {
            break;
        }
    }
    let overview = Overview::of(run, &items, &sections);
    Page { verdict: text::verdict(run), totals: text::totals(run), overview, sections }.render()
}
