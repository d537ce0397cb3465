//! The session model. Rules judge each event against it first; then it takes the event in.
//!
//! One event can arrive several times: streamed, listed, in a send's reply, or on a thread's own
//! log. Its *facts* (a call, an answer, a verdict) are learned from the first copy, in any order.
//! It moves the *status* only when it comes in the order of the session's own log.

mod bounded_map;
mod calls;
mod feed;
mod previews;
mod received;
mod sent;
mod threads;
mod work;

pub(super) use calls::Call;
pub(super) use feed::{Feed, Page, Seen, Source};
pub(super) use sent::Effect;

use crate::{
    Outcome,
    findings::{self, At, Coverage},
    wire::json::Digest,
};

#[derive(Default)]
pub(super) struct Session {
    pub feed: feed::Feed,
    pub calls: calls::Calls,
    pub threads: threads::Threads,
    pub outcomes: work::Outcomes,
    pub workflows: work::Workflows,
    pub previews: previews::Previews,
    /// The status, and the event that set it.
    pub state: (State, Option<At>),
    pub end: Option<End>,
    /// `None` until the session's description or a refusal shows whether they are on.
    pub async_tools: Option<bool>,
    pub turn: Option<OpenTurn>,
    /// Turns that have ended, until the timeline collects them.
    pub finished: Vec<findings::Turn>,
    /// The host has asked to archive or delete the session.
    pub is_leaving: bool,
    has_left: bool,
    /// The latest event whose id the host has sent: it has read everything up to there.
    host_read: Option<At>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum State {
    /// A new session is idle without saying so.
    #[default]
    Idle,
    /// Idle until these calls are answered.
    Blocked(Vec<Digest>),
    OutOfBudget,
    Running,
    Rescheduled,
    /// Events that would tell were missed.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    pub at: At,
    pub sign: EndSign,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EndSign {
    Terminated,
    Deleted,
    /// The reply to the host's own request to archive or delete.
    Accepted,
    /// A description of the session.
    Described,
}

pub(super) struct OpenTurn {
    pub first: At,
    pub last: At,
    messages: Vec<String>,
    /// Interrupts that name no subagent.
    pub interrupts: u32,
    /// Anything but a send of the host's has shown that it began.
    is_confirmed: bool,
}

impl Session {
    /// Whether the host is proven to have read the event at `at`. Being logged earlier is no
    /// proof, since events cross.
    pub(super) fn host_knew(&self, at: At, log: &Coverage) -> bool {
        log.lockstep || self.host_read >= Some(at)
    }

    /// Whether the host has itself ended the session, which it therefore knows.
    pub(super) fn has_left(&self) -> bool {
        self.has_left
    }

    /// A log so long that its beginning has been forgotten is judged like one that starts late.
    pub(super) fn has_forgotten(&self) -> bool {
        self.feed.seen.has_forgotten || self.calls.by_id.has_forgotten
    }

    pub(super) fn was_interrupted(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.interrupts > 0)
    }

    fn open_turn(&mut self, at: At) -> Option<&mut OpenTurn> {
        let new = || OpenTurn {
            first: at,
            last: at,
            messages: Vec::new(),
            interrupts: 0,
            is_confirmed: false,
        };
        self.end.is_none().then(|| self.turn.get_or_insert_with(new))
    }

    pub(super) fn close_turn(&mut self, outcome: Outcome, at: Option<At>) {
        if let Some(OpenTurn { first, last, messages, .. }) = self.turn.take() {
            self.finished.push(findings::Turn::new(outcome, messages, first, at.unwrap_or(last)));
        }
        self.calls.close_all_but(&[]);
        self.outcomes.active = None;
    }

    pub(super) fn finish(&mut self, at: At, sign: EndSign) {
        self.close_turn(
            if self.is_leaving { Outcome::Interrupted } else { Outcome::Failed },
            Some(at),
        );
        self.has_left |= sign == EndSign::Accepted;
        // A later sign replaces an earlier one only if it forbids more.
        let is_event = |sign| matches!(sign, EndSign::Terminated | EndSign::Deleted);
        if self
            .end
            .is_none_or(|end| sign == EndSign::Deleted || (is_event(sign) && !is_event(end.sign)))
        {
            self.end = Some(End { at, sign });
        }
    }
}
