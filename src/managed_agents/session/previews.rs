//! Previews: the deltas that a connection gets ahead of a full event.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::{
    findings::At,
    wire::{
        json::Digest,
        managed_agents::{Body, View},
    },
};

pub(crate) struct Preview {
    pub start: At,
    pub is_thinking: bool,
    /// The deltas so far, joined for each block.
    pub texts: BTreeMap<i64, String>,
}

#[derive(Default)]
pub(crate) struct Previews {
    /// By connection and event id, until the full event comes.
    open: HashMap<(Digest, Digest), Preview>,
    /// The latest end of a model request on each connection.
    request_ends: HashMap<Digest, At>,
    /// Connections on which a frame was lost, which may have been a start or a delta.
    broken: HashSet<Digest>,
}

impl Previews {
    #[inline]
    pub(crate) fn get(&self, connection: Digest, id: Digest) -> Option<&Preview> {
        self.open.get(&(connection, id))
    }

    /// The end of the model request that the preview belongs to, if it has come.
    pub(crate) fn request_end(&self, connection: Digest, preview: &Preview) -> Option<At> {
        self.request_ends.get(&connection).copied().filter(|end| *end > preview.start)
    }

    pub(super) fn advance(&mut self, at: At, connection: Digest, event: &View<'_>) {
        match (&event.body, event.id_digest) {
            (Body::PreviewStart { of, type_name }, _) => {
                let preview = Preview {
                    start: at,
                    is_thinking: type_name == "agent.thinking",
                    texts: BTreeMap::new(),
                };
                self.open.insert((connection, Digest::of(of)), preview);
            }
            (Body::Delta { of, index, text }, _) => {
                if let Some(preview) = self.open.get_mut(&(connection, Digest::of(of))) {
                    preview.texts.entry(*index).or_default().push_str(text);
                }
            }
            (Body::RequestEnd { .. }, _) => {
                self.request_ends.insert(connection, at);
            }
            (_, Some(id)) if !self.open.is_empty() => drop(self.open.remove(&(connection, id))),
            _ => {}
        }
    }

    pub(crate) fn lose_frame(&mut self, connection: Digest) {
        self.open = HashMap::default();
        self.broken.insert(connection);
    }

    pub(crate) fn may_have_lost_one(&self, connection: Digest) -> bool {
        self.broken.contains(&connection)
    }
}
