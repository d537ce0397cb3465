//! The rules of Managed Agents, one file to a family. Each rule is declared beside its logic.
//!
//! An event is judged against the session as it stood before it, and draws at most one finding:
//! the first error in the order given here, or else the first warning.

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

use super::session::{Call, Session, Source};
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
        let mut unknown_call = confirm::known_call(sent).or_else(|| custom_tool::known_call(sent));
        let mut second_outcome = outcome::one_at_a_time(sent);
        if !sent.log.agent && !sent.log.bare {
            self.too_early_to_tell.extend(unknown_call.take().or(second_outcome.take()));
        }
        let mut breaches = [
            self.event.outgoing_type(sent),
            event::outgoing_shape(sent),
            status::send_after_end(sent),
            status::message_at_budget(sent),
            unknown_call,
            action::answer_kind(sent),
            confirm::only_ask(sent),
            custom_tool::permitted(sent),
            confirm::deny_message(sent),
            thread::route_matches(sent),
            thread::interrupt_target(sent),
            outcome::limits(sent),
            second_outcome,
            self.action.message_while_blocked(sent),
            event::unknown_field(sent),
            event::empty_text(sent),
            confirm::once(sent),
            custom_tool::once(sent),
            thread::route_omitted(sent),
        ];
        // What the service makes of the event does not depend on which rules the user wants to see.
        let is_in_error =
            breaches.iter().flatten().any(|breach| out.level_of(breach) == Some(Level::Error));
        out.report_all(gravest(&mut breaches, out).filter(|_| !is_retry));
        is_in_error
    }

    pub(super) fn received(&mut self, received: &Received<'_>, out: &mut Ledger) {
        if !self.too_early_to_tell.is_empty() {
            out.report_all(self.too_early_to_tell.drain(..));
        }
        if !received.is_next {
            out.happened("(second copy)");
        }
        let malformed = [event::received_shape(received), event::id_stable(received)];
        let is_sound = malformed.iter().all(Option::is_none);
        let [shape, id] = malformed;
        let undeclared = out.is_strict.then(|| event::declared_fields(received)).flatten();
        let mut breach = gravest(
            &mut [shape, undeclared, id, delta::order(received), delta::prefix(received)],
            out,
        );
        if is_sound && received.is_next {
            let mut in_order = [
                self.status.is_final(received),
                breach,
                action::result_has_call(received),
                outcome::evaluation_order(received),
                span::end_has_start(received),
                workflow::run_order(received),
                status::work_while_idle(received),
                thread::idle_aggregate(received),
            ];
            breach = gravest(&mut in_order, out);
            self.action.watch(received);
        }
        if let Some(breach) = breach {
            out.report(breach);
        }
        if is_sound {
            self.confirm.watch(received);
        }
        self.event.accepted(&received.event.type_name);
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
fn gravest(breaches: &mut [Option<Breach>], out: &Ledger) -> Option<Breach> {
    let standing = breaches
        .iter_mut()
        .filter_map(Option::take)
        .filter_map(|breach| Some(((out.level_wanted(&breach)?, out.level_of(&breach)), breach)));
    standing.min_by_key(|(level, _)| std::cmp::Reverse(*level)).map(|(_, breach)| breach)
}
