//! Text as the page shows it: anchors, code spans, and one name for each message.

use sha2::{Digest, Sha256};

use crate::{
    check::run::Item,
    wire::text::{clip, short},
};

/// Made from the name alone, so that it survives a rerun. It has no `:`, which starts its parts.
pub(super) fn anchor(name: &str) -> String {
    let name = name.trim_start_matches("./");
    let plain = |c: char| if c.is_ascii_alphanumeric() || "./-_".contains(c) { c } else { '-' };
    let slug: String = name.chars().take(150).map(plain).collect();
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(name).into();
    if slug == name { slug } else { format!("{slug}~{:08x}", u32::from_be_bytes([a, b, c, d])) }
}

/// Text whose every second piece is code.
#[derive(Clone)]
pub(super) struct Prose(pub Vec<String>);

impl Prose {
    pub(super) fn of(text: &str) -> Self {
        let text = clip(text, 1000);
        let pieces: Vec<_> = text.split('`').map(str::to_owned).collect();
        Self(if pieces.len() % 2 == 1 { pieces } else { vec![text] })
    }
}

/// Each spelling of a message's id, and the name that takes its place: the script's, or else the
/// short form that the rows have.
pub(super) struct Names(Vec<(String, String)>);

/// A shorter id is a fine name already, and could be part of any word.
const SHORTEST_ID: usize = 17;

impl Names {
    pub(super) fn of(item: &Item) -> Self {
        let labelled = item.trial.iter().flat_map(|trial| &trial.names);
        let labelled = labelled.flat_map(|(id, label)| {
            [(id.clone(), label.clone()), (short(id), label.clone())]
                .into_iter()
                .filter(|_| id.len() >= SHORTEST_ID)
        });
        let is_quoted = |id: &&String| {
            id.len() >= SHORTEST_ID
                && item.report.findings.iter().any(|finding| finding.message.contains(*id))
        };
        let ids = item
            .report
            .turns
            .iter()
            .flat_map(|turn| turn.messages.iter().chain(&turn.superseded_by));
        Self(labelled.chain(ids.filter(is_quoted).map(|id| (id.clone(), short(id)))).collect())
    }

    pub(super) fn put_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (id, name)| text.replace(id, name))
    }
}
