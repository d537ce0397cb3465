//! Tells a bare log that was listed newest first, which would otherwise read as a run of faults.

use foldhash::HashSet;

use crate::wire::{
    json::Digest,
    managed_agents::{Body, View},
};

/// The head of a log is enough to tell.
const SAMPLE: usize = 200;

/// Counts the signs of each order. No single one decides, as real timestamps do not always rise.
#[derive(Default)]
pub(super) struct ListingOrder {
    events: usize,
    forward: usize,
    backward: usize,
    timestamp: Option<String>,
    seen: HashSet<Digest>,
    named_early: HashSet<Digest>,
}

impl ListingOrder {
    pub(super) fn observe(&mut self, event: &View<'_>) {
        self.events += 1;
        if self.events > SAMPLE
            || event.id.as_ref().is_some_and(|id| !self.seen.insert(Digest::of(id)))
        {
            return;
        }
        if let Some(now) = event.json.get("processed_at").id()
            && let Some(before) = self.timestamp.replace(now.to_string())
        {
            self.forward += usize::from(*before < *now);
            self.backward += usize::from(*before > *now);
        }
        if let Body::RequestEnd { start: earlier } | Body::AgentResult { call: earlier, .. } =
            &event.body
        {
            if self.seen.contains(&Digest::of(earlier)) {
                self.forward += 1
            } else {
                self.named_early.extend([Digest::of(earlier)])
            }
        }
        self.backward += usize::from(
            event.id.as_ref().is_some_and(|id| self.named_early.contains(&Digest::of(id))),
        );
    }

    /// One sign is enough if the log would otherwise fail for going on after its end.
    pub(super) fn is_newest_first(&self, outlives_its_end: bool) -> bool {
        self.backward > 2 * self.forward && (self.backward > 1 || outlives_its_end)
    }
}
