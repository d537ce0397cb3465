//! One log or scenario on the page.

use std::collections::BTreeMap;

use super::{
    card::{Card, cards},
    diagram::{Band, Diagram},
    words::{Names, Prose, anchor},
};
use crate::{
    check::{diagnostic, run::Item},
    wire::text::{clip, count, stderr_tail},
};

pub(super) struct Section {
    pub name: String,
    pub anchor: String,
    pub status: &'static str,
    pub is_open: bool,
    pub facts: String,
    pub remarks: Vec<Prose>,
    /// Text to be shown as it is, each with its heading.
    pub blocks: Vec<(&'static str, String)>,
    pub rerun: Option<String>,
    /// The rules that were not checked, by the reason.
    pub unchecked: BTreeMap<&'static str, Vec<&'static str>>,
    pub cards: Vec<Card>,
    pub bands: Vec<Band>,
    /// About how many bytes of the page it takes.
    pub weight: usize,
}

impl Section {
    /// Its diagram takes about `room` bytes at most.
    pub(super) fn of(item: &Item, room: usize, is_alone: bool) -> Self {
        let report = &item.report;
        let trial = item.trial.as_ref();
        let anchor = anchor(&item.name);
        let names = Names::of(item);
        let cards = cards(item, &anchor, &names);
        let (bands, weight) = Diagram::new(report, &cards, &names).draw(room);

        let uncarded = (cards.len() < report.findings.len()).then(|| {
            format!("{} not shown", count(report.findings.len() - cards.len(), "more finding"))
        });
        let consequence = trial
            .and_then(|trial| trial.consequence.as_ref())
            .map(|consequence| format!("And then: {consequence}"));
        let remarks = (trial.map(|trial| trial.note.clone()).into_iter())
            .chain(report.reason.clone())
            .chain(consequence)
            .chain(diagnostic::omitted(report))
            .chain(uncarded);
        let troubled = trial.filter(|_| !cards.is_empty() || super::has_failed(item));
        let script = troubled
            .and_then(|trial| trial.found.as_ref())
            .filter(|found| found.repeats)
            .map(|found| {
                let steps: Vec<_> =
                    found.script.lines().skip(1).take(200).map(|step| clip(step, 300)).collect();
                ("The session, shrunk", steps.join("\n"))
            });
        let stderr = troubled.map(|trial| {
            ("The host's standard error", stderr_tail(&trial.stderr).trim_start().to_owned())
        });
        let mut unchecked = BTreeMap::<_, Vec<_>>::new();
        for rule in &report.not_checked {
            unchecked.entry(rule.reason).or_default().push(rule.rule);
        }
        let protocol = report.protocol.filter(|_| report.frames > 0);
        Self {
            name: clip(&item.name, 200),
            anchor,
            status: item.status().name(),
            is_open: is_alone || !cards.is_empty(),
            facts: protocol
                .map(|protocol| format!("{protocol}, {}", count(report.frames, "frame")))
                .unwrap_or_default(),
            remarks: remarks.filter(|text| !text.is_empty()).map(|text| Prose::of(&text)).collect(),
            blocks: script.into_iter().chain(stderr).filter(|(_, text)| !text.is_empty()).collect(),
            rerun: troubled.map(|trial| trial.rerun.clone()),
            weight: weight + 1000 + 1500 * cards.len() + 40 * report.not_checked.len(),
            unchecked,
            cards,
            bands,
        }
    }
}
