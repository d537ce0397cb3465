//! The session's threads: the primary, and one for each subagent.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{
    findings::At,
    wire::{json::Digest, managed_agents::Status},
};

pub(crate) struct Thread {
    pub first_seen: At,
    /// The primary thread reports its status too, but is never announced.
    is_announced: bool,
    pub terminated: Option<At>,
    pub interrupted: Option<At>,
}

#[derive(Default)]
pub(crate) struct Threads {
    by_id: HashMap<Digest, Thread>,
    running: HashMap<Digest, At>,
    running_since: BTreeSet<At>,
    pub has_subagents: bool,
}

impl Threads {
    pub(crate) fn get(&self, id: &str) -> Option<&Thread> {
        self.by_id.get(&Digest::of(id))
    }

    pub(crate) fn may_be_primary(&self, id: &str) -> bool {
        self.get(id).is_some_and(|thread| !thread.is_announced)
    }

    /// The status event of the thread that has been running longest.
    pub(crate) fn running(&self) -> Option<At> {
        self.running_since.first().copied()
    }

    pub(super) fn mention(&mut self, at: At, id: &str) -> &mut Thread {
        let new =
            Thread { first_seen: at, is_announced: false, terminated: None, interrupted: None };
        self.has_subagents |= self.by_id.len() > usize::from(self.get(id).is_some());
        self.by_id.entry(Digest::of(id)).or_insert(new)
    }

    pub(super) fn announce(&mut self, at: At, id: &str) {
        self.mention(at, id).is_announced = true;
        self.has_subagents = true;
    }

    pub(super) fn interrupt(&mut self, at: At, id: &str) {
        if let Some(thread) = self.by_id.get_mut(&Digest::of(id)) {
            thread.interrupted = Some(at);
        }
    }

    pub(super) fn advance(&mut self, at: At, id: &str, status: Status<'_>) {
        if let Some(since) = self.running.remove(&Digest::of(id)) {
            self.running_since.remove(&since);
        }
        if matches!(status, Status::Running) {
            self.running.insert(Digest::of(id), at);
            self.running_since.insert(at);
        }
    }

    pub(super) fn forget_statuses(&mut self) {
        self.running = HashMap::default();
        self.running_since.clear();
    }
}
