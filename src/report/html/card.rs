//! A finding, as the page shows it.

use super::words::{Names, Prose};
use crate::{Blame, Finding, check::run::Item, findings::At, report::text};

/// Of one log or scenario.
pub(super) const MOST_CARDS: usize = 100;

#[derive(Clone)]
pub(super) struct Card {
    pub anchor: String,
    /// Its number in its section.
    pub number: usize,
    pub standing: &'static str,
    pub rule: &'static str,
    pub blame: String,
    pub message: Prose,
    pub fix: Prose,
    pub at: At,
    /// Each related frame, and its part.
    pub related: Vec<(At, &'static str)>,
}

/// `section` is the item's anchor.
pub(super) fn cards(item: &Item, section: &str, names: &Names) -> Vec<Card> {
    let card = |((finding, nth), number): ((&Finding, usize), usize)| Card {
        anchor: match nth {
            1 => format!("{section}:{}", finding.rule),
            _ => format!("{section}:{}:{nth}", finding.rule),
        },
        number,
        standing: text::standing(finding),
        rule: finding.rule,
        blame: match finding.blame {
            Blame::Capture => "neither side; the log has a gap".to_owned(),
            side => format!("the {side}"),
        },
        message: Prose::of(&names.put_in(&finding.message)),
        fix: Prose::of(finding.fix),
        at: finding.at,
        related: finding.related.iter().map(|other| (other.at, other.label)).collect(),
    };
    item.numbered_findings().zip(1..=MOST_CARDS).map(card).collect()
}
