//! The rules of Managed Agents, one file to a family. Each rule is declared beside its logic.
//!
//! As in `stream-json`, a family is given each event and the ledger, and reports to it. Here an event
//! is judged against the session as it stood before it, and draws at most one finding: the first
//! error in the order given here, or else the first warning.

mod action;
mod confirm;
mod custom_tool;
mod delta;
pub(super) mod event;
pub(super) mod http;
mod outcome;
mod span;
mod status;
mod thread;
mod workflow;

#[cfg(feature = "cli")]
pub(crate) use http::is_lost_event;

use super::session::{Call, Seen, Session, Source};
use crate::{
    Level,
    findings::{At, Breach, Coverage, ENDS_MID_TURN, Ledger, Rule},
    wire::{
        json::Json,
        managed_agents::{Answer, Body, View},
    },
};

pub(crate) static FAMILIES: &[&[&Rule]] = &[
    http::RULES,
    event::RULES,
    status::RULES,
    action::RULES,
    confirm::RULES,
    custom_tool::RULES,
    thread::RULES,
    outcome::RULES,
    span::RULES,
    delta::RULES,
    workflow::RULES,
    &[&ENDS_MID_TURN],
];

const TYPES: &str = "The TypeScript SDK's type declarations.";
const CONTRACT: &str =
    "The published contract of `OutgoingUserEvent`, and the TypeScript SDK's type declarations.";

/// An event from the host.
pub(super) struct Sent<'a> {
    pub at: At,
    pub event: &'a View<'a>,
    /// All the events of its request, if the log shows that.
    pub batch: Json<'a>,
    pub session: &'a Session,
    pub log: Coverage,
}

impl<'a> Sent<'a> {
    /// If this is an answer to a call that the log knows: both of them.
    fn answer(&self) -> Option<(Answer, &'a Call)> {
        let Body::Answer { call, answer } = &self.event.body else { return None };
        Some((*answer, self.session.calls.known(call.as_ref()?)?))
    }

    fn host_knew(&self, at: At) -> bool {
        self.session.host_knew(at, &self.log)
    }
}

/// One copy of an event from the server.
pub(super) struct Received<'a> {
    pub at: At,
    pub event: &'a View<'a>,
    pub source: Source<'a>,
    /// Set if the log has had this id before.
    pub first_copy: Option<Seen>,
    /// It is the next event of the session's own log, so rules of order apply.
    pub is_next: bool,
    pub session: &'a Session,
    pub log: Coverage,
}

/// Verdicts that are not yet certain.
#[derive(Default)]
pub(super) struct Rules {
    pub http: http::HttpRules,
    pub event: event::EventRules,
    pub status: status::StatusRules,
    pub action: action::ActionRules,
    confirm: confirm::ConfirmRules,
    /// Breaches from before the log showed that it has the server's side at all.
    too_early_to_tell: Vec<Breach>,
}

impl Rules {
    /// Judges an event of the host's, and returns whether it is in error. A retry draws nothing new.
    pub(super) fn sent(&mut self, sent: &Sent<'_>, is_retry: bool, out: &mut Ledger) -> bool {
        out.happened("(sent event)");
        if sent.event.content.is_array() {
            out.happened("(sent content)");
        }
        let mut breaches = out.gather(|out| {
            self.event.sent(sent, out);
            status::sent(sent, out);
            outcome::sent(sent, out);
            self.action.sent(sent, out);
            confirm::sent(sent, out);
            custom_tool::sent(sent, out);
            thread::sent(sent, out);
        });
        if !sent.log.agent && !sent.log.bare {
            self.too_early_to_tell.extend(breaches.extract_if(.., |breach| breach.needs_start));
        }
        // What the service makes of the event does not depend on which rules the user wants to see.
        let is_in_error = breaches.iter().any(|breach| out.level_of(breach) == Some(Level::Error));
        out.report_all(gravest(breaches, out).filter(|_| !is_retry));
        is_in_error
    }

    #[inline]
    pub(super) fn received(&mut self, received: &Received<'_>, out: &mut Ledger) {
        if !self.too_early_to_tell.is_empty() {
            out.report_all(self.too_early_to_tell.drain(..));
        }
        if !received.is_next {
            out.happened("(second copy)");
        }
        let breaches = out.gather(|out| {
            let is_sound = self.event.received(received, out);
            let is_in_order = is_sound && received.is_next;
            if is_in_order {
                self.status.received(received, out);
            }
            delta::received(received, out);
            if is_in_order {
                self.action.received(received, out);
                outcome::received(received, out);
                span::received(received, out);
                workflow::received(received, out);
                thread::received(received, out);
            }
            if is_sound {
                self.confirm.received(received);
            }
        });
        if !breaches.is_empty() {
            out.report_all(gravest(breaches, out));
        }
    }

    pub(super) fn end(&mut self, session: &Session, out: &mut Ledger) {
        self.http.end(session, out);
        self.event.end(out);
        self.status.end(out);
        self.confirm.end(session, out);
        let left_calls_open = self.action.end(session, out);
        if let Some(turn) = session.turn.as_ref().filter(|_| out.coverage.agent && !left_calls_open)
        {
            out.report(ENDS_MID_TURN.at(turn.first, "the log stops before this turn has ended"));
        }
    }
}

/// The first that would be reported as an error, or else the first warning. Of a rule that the user
/// has raised and one that is an error by itself, it is the latter.
fn gravest(breaches: Vec<Breach>, out: &Ledger) -> Option<Breach> {
    let weigh = |breach: Breach| {
        Some(((out.level_wanted(&breach)?, out.level_of(&breach), breach.rule.level), breach))
    };
    let standing = breaches.into_iter().filter_map(weigh);
    standing.min_by_key(|(levels, _)| std::cmp::Reverse(*levels)).map(|(_, breach)| breach)
}
