//! Tool calls, and the answers that they wait for.

use foldhash::HashSet;

use super::bounded_map::BoundedMap;
use crate::{
    findings::At,
    managed_agents::ConfirmationResult::{self, Allow, Deny},
    wire::{
        json::Digest,
        managed_agents::{Answer, Permission, Tool},
    },
};

/// All that is known under one call id. An idle or an answer may name it before the call is logged.
#[derive(Default)]
pub(crate) struct Call {
    pub issued: Option<Issued>,
    /// The subagent that made it.
    pub thread: Option<Box<str>>,
    /// The copy on the session's own log that names that thread.
    pub cross_posted: Option<At>,
    /// The first idle that waits on it.
    pub listed: Option<At>,
    /// What this host sent.
    pub sent: Answers,
    /// What the server recorded, from any client or from itself.
    pub echoed: Answers,
    /// The agent's own result.
    pub resolved: Option<At>,
    /// An answer was at fault, so nothing can be concluded from its state.
    pub is_tainted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Issued {
    pub at: At,
    pub tool: Tool,
    pub permission: Option<Permission>,
}

/// The first answer of each kind.
#[derive(Default)]
pub(crate) struct Answers {
    pub verdict: Option<(ConfirmationResult, At)>,
    pub result: Option<At>,
}

impl Answers {
    pub(super) fn add(&mut self, at: At, answer: Answer) {
        match answer {
            Answer::Confirmation(verdict) => {
                self.verdict = self.verdict.or(verdict.map(|verdict| (verdict, at)))
            }
            Answer::Result { .. } => self.result = self.result.or(Some(at)),
        }
    }

    pub(super) fn withdraw(&mut self, at: At) {
        self.verdict.take_if(|(_, place)| *place == at);
        self.result.take_if(|place| *place == at);
    }

    pub(crate) fn first(&self) -> Option<At> {
        self.verdict.map(|(_, at)| at).into_iter().chain(self.result).min()
    }
}

impl Call {
    pub(crate) fn permission(&self) -> Option<Permission> {
        self.issued?.permission
    }

    /// The verdict that counts: the first that the server recorded.
    pub(crate) fn verdict(&self) -> Option<(ConfirmationResult, At)> {
        self.echoed.verdict.or(self.sent.verdict)
    }

    pub(crate) fn has_any_allow(&self) -> bool {
        [&self.sent, &self.echoed].iter().any(|answers| matches!(answers.verdict, Some((Allow, _))))
    }

    /// Whether it still lacks an answer that it needs.
    pub(crate) fn is_waiting(&self) -> bool {
        let is_custom = self.issued.is_some_and(|issued| issued.tool == Tool::Custom);
        let has_result = self.resolved.or(self.sent.result).or(self.echoed.result).is_some();
        match (self.permission(), self.verdict()) {
            _ if has_result || self.is_tainted => false,
            (Some(Permission::Deny), _) | (_, Some((Deny, _))) => false,
            (_, Some((Allow, _))) => is_custom,
            (permission, None) => {
                is_custom || permission == Some(Permission::Ask) || self.listed.is_some()
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Calls {
    pub(super) by_id: BoundedMap<Call, 50_000>,
    /// Those of the running turn.
    current: HashSet<Digest>,
}

impl Calls {
    pub(crate) fn get(&self, id: Digest) -> Option<&Call> {
        self.by_id.get(id)
    }

    /// A call that the log has shown, or that an idle has named.
    pub(crate) fn known(&self, id: &str) -> Option<&Call> {
        self.get(Digest::of(id)).filter(|call| call.issued.is_some() || call.listed.is_some())
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Call> {
        self.current.iter().filter_map(|id| self.get(*id)).filter(|call| call.is_waiting())
    }

    pub(super) fn entry(&mut self, id: Digest) -> &mut Call {
        self.by_id.entry(id, Call::default)
    }

    pub(super) fn join_turn(&mut self, id: Digest) -> &mut Call {
        self.current.insert(id);
        self.entry(id)
    }

    pub(super) fn close_all_but(&mut self, kept: &[Digest]) {
        self.current = kept.iter().copied().collect();
    }

    /// For a faulty answer that could have been meant for any of them.
    pub(super) fn taint_open(&mut self) {
        for id in std::mem::take(&mut self.current) {
            let call = self.entry(id);
            call.is_tainted |= call.is_waiting();
        }
    }
}
