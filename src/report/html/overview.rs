//! The top of the page: what failed, and an index by rule.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{has_failed, section::Section, words::Prose};
use crate::{
    check::run::{Item, Run},
    report::text,
    wire::text::{clip, count},
};

const MOST_FAILURES: usize = 2000;
const MOST_FOR_A_RULE: usize = 100;
const MOST_STALE: usize = 200;

pub(super) struct Overview {
    /// What failed, in a few words.
    pub title: String,
    /// How many failed, of how many.
    pub headline: String,
    pub failures: Listing,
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
    /// `sections` are those of the first `items`.
    pub(super) fn of(run: &Run, items: &[&Item], sections: &[Section]) -> Self {
        let (mut failures, mut rules) = (Listing::default(), BTreeMap::<_, Listing>::new());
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
                .map(|(own, _)| own)
                .collect();
            for finding in &firsts {
                let card =
                    section.and_then(|own| own.cards.iter().find(|card| card.rule == finding.rule));
                let places = rules.entry((text::standing(finding), finding.rule)).or_default();
                places.add(MOST_FOR_A_RULE, || {
                    link(card.map(|card| &card.anchor), format!("line {}", finding.line))
                });
            }
            if has_failed(item) {
                let rules = firsts
                    .iter()
                    .map(|own| own.rule)
                    .chain(item.report.reason.as_ref().map(|_| "not judged"));
                failures.add(MOST_FAILURES, || {
                    link(
                        section.map(|own| &own.anchor),
                        clip(&Vec::from_iter(rules).join(", "), 200),
                    )
                });
            }
        }
        let mut rules: Vec<_> = (rules.into_iter())
            .map(|((standing, rule), places)| RuleEntry { rule, standing, places })
            .collect();
        rules.sort_by_key(|own| {
            (own.standing != "error", own.standing == "known", Reverse(own.places.total()))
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
            rules,
            stale: stale
                .chain((more_stale > 0).then(|| format!("and {more_stale} more")))
                .collect(),
            notes: text::notes(run).iter().map(|note| Prose::of(note)).collect(),
            left_out,
        }
    }
}
