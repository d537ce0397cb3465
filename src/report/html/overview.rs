//! The top of the page: what failed, and an index by rule.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{section::Section, words::Prose};
use crate::{
    check::run::{Item, Run, Status},
    report::text,
    wire::text::{clip, count},
};

const MOST_IN_A_LIST: usize = 2000;
/// Shared evenly among the rules that have findings.
const MOST_BY_RULE: usize = 20_000;
const MOST_STALE: usize = 200;

pub(super) struct Overview {
    /// What failed, in a few words.
    pub title: String,
    /// How many failed, of how many.
    pub headline: String,
    pub failures: Listing,
    pub unjudged: Listing,
    /// The skipped scenarios, by reason.
    pub skips: BTreeMap<String, Listing>,
    pub rules: Vec<RuleEntry>,
    pub stale: Vec<String>,
    pub notes: Vec<Prose>,
    /// What the page has no room for.
    pub left_out: Option<String>,
}

#[derive(Default)]
pub(super) struct Listing {
    pub links: Vec<Link>,
    pub more: usize,
}

pub(super) struct Link {
    pub name: String,
    /// `None` if its section is not on the page.
    pub anchor: Option<String>,
    pub detail: String,
}

pub(super) struct RuleEntry {
    pub rule: &'static str,
    pub standing: &'static str,
    pub places: Listing,
}

impl Listing {
    fn add(&mut self, most: usize, link: impl FnOnce() -> Link) {
        if self.links.len() < most { self.links.push(link()) } else { self.more += 1 }
    }

    pub(super) fn total(&self) -> usize {
        self.links.len() + self.more
    }
}

impl Overview {
    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
            && self.skips.is_empty()
            && self.failures.total() + self.unjudged.total() == 0
    }

    pub(super) fn skipped(&self) -> usize {
        self.skips.values().map(Listing::total).sum()
    }

    /// `sections` are those of the first `items`.
    pub(super) fn of(run: &Run, items: &[&Item], sections: &[Section]) -> Self {
        let (mut failures, mut rules) = (Listing::default(), BTreeMap::<_, Listing>::new());
        let (mut unjudged, mut skips) = (Listing::default(), BTreeMap::<_, Listing>::new());
        let broken: BTreeSet<_> = run.findings().map(|(_, finding)| finding.rule).collect();
        for (position, item) in items.iter().enumerate() {
            let section = sections.get(position);
            let link = |anchor: Option<&String>, detail| Link {
                name: clip(&item.name, 200),
                anchor: anchor.cloned(),
                detail,
            };
            let firsts: Vec<_> = item
                .numbered_findings()
                .filter(|(_, number)| *number == 1)
                .map(|(finding, _)| finding)
                .collect();
            for finding in &firsts {
                let card = section.and_then(|section| {
                    section.cards.iter().find(|card| card.rule == finding.rule)
                });
                let places = rules.entry((text::standing(finding), finding.rule)).or_default();
                places.add(MOST_BY_RULE / broken.len(), || {
                    link(card.map(|card| &card.anchor), format!("line {}", finding.line))
                });
            }
            let to_section =
                |detail: &str| link(section.map(|section| &section.anchor), clip(detail, 200));
            let reason = item.report.reason.as_deref().unwrap_or_default();
            match item.status() {
                Status::Fail => {
                    let rules: Vec<_> = firsts.iter().map(|finding| finding.rule).collect();
                    failures.add(MOST_IN_A_LIST, || to_section(&rules.join(", ")))
                }
                Status::Error => unjudged.add(MOST_IN_A_LIST, || to_section(reason)),
                Status::Skip => skips
                    .entry(clip(reason, 200))
                    .or_default()
                    .add(MOST_IN_A_LIST, || to_section("")),
                Status::Pass | Status::KnownFailure | Status::Flaky => {}
            }
        }
        let mut rules: Vec<_> = (rules.into_iter())
            .map(|((standing, rule), places)| RuleEntry { rule, standing, places })
            .collect();
        rules.sort_by_key(|entry| {
            (entry.standing != "error", entry.standing == "known", Reverse(entry.places.total()))
        });

        let noun = if run.is_of_scenarios() { "scenario" } else { "log" };
        let headline = format!("{} of {} failed", failures.total(), count(items.len(), noun));
        let title = match &failures.links[..] {
            [] => text::totals(run),
            [only] => format!("{} ({})", only.name, only.detail),
            [first, ..] => format!("{headline}, such as {}", first.name),
        };
        let more_stale = run.stale.len().saturating_sub(MOST_STALE);
        let stale = run.stale.iter().take(MOST_STALE).map(ToString::to_string);
        let left_out = (sections.len() < items.len()).then(|| {
            let left_out = count(items.len() - sections.len(), noun);
            format!("Left out to keep this page small: the diagrams and findings of {left_out}. The JSON report has every finding.")
        });
        Self {
            title,
            headline,
            failures,
            unjudged,
            skips,
            rules,
            stale: stale
                .chain((more_stale > 0).then(|| format!("and {more_stale} more")))
                .collect(),
            notes: text::notes(run).iter().map(|note| Prose::of(note)).collect(),
            left_out,
        }
    }
}
