//! The rules of `stream-json`, one file to a family. Each rule is declared beside its logic.
//!
//! Families run in a fixed order, so that a rule can yield to those that ran before it.

mod command;
pub(super) mod control;
pub(super) mod frame;
mod hook;
mod interrupt;
mod permission;
mod preempt;
pub(super) mod session;
mod stream;
mod task;
mod tool;
mod turn;

pub(super) use preempt::host::NO_RESEND_CONTENT;

use super::session::{Answer, Change, Closing, Request, Session, Turn};
use crate::{
    Side,
    findings::{At, Ledger, Rule},
    wire::stream_json::{Body, Reply, TurnResult, View},
};

pub(crate) static FAMILIES: &[&[&Rule]] = &[
    preempt::notice::RULES,
    preempt::members::RULES,
    preempt::follow_up::RULES,
    preempt::host::RULES,
    frame::RULES,
    session::RULES,
    turn::RULES,
    command::RULES,
    interrupt::RULES,
    control::RULES,
    permission::RULES,
    tool::RULES,
    stream::RULES,
    task::RULES,
    hook::RULES,
];

/// A frame, what it changed, and the session after it.
pub(super) struct Event<'a> {
    pub at: At,
    pub from: Side,
    pub view: &'a View<'a>,
    pub change: &'a Change,
    pub session: &'a Session,
}

impl<'a> Event<'a> {
    fn result(&self) -> Option<&'a TurnResult<'a>> {
        if let Body::Result(result) = &self.view.body { Some(result) } else { None }
    }

    /// The turn that this frame closes, if it is a result.
    fn closed(&self) -> Option<(&'a Turn, &'a Closing)> {
        let Change::Result { closed: true, .. } = self.change else { return None };
        let turn = self.session.turns.last.as_ref()?;
        Some((turn, turn.result.as_ref()?))
    }

    /// The request that this frame is the host's first answer to, and that answer.
    fn host_answer(&self) -> Option<(&'a Request, &'a Reply<'a>)> {
        match (self.from, self.change, &self.view.body) {
            (Side::Host, Change::Reply(Answer::First(request)), Body::Reply(reply)) => {
                Some((request, reply))
            }
            _ => None,
        }
    }
}

/// What rules must remember beyond the session model: mostly verdicts that are not yet certain.
#[derive(Default)]
pub(super) struct Rules {
    preempt: preempt::Preempt,
    session: session::SessionRules,
    turn: turn::TurnRules,
    command: command::CommandRules,
    interrupt: interrupt::InterruptRules,
    tool: tool::ToolRules,
}

impl Rules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        self.preempt.frame(event, out);
        self.session.frame(event, out);
        self.turn.frame(event, out);
        self.interrupt.frame(event, out);
        self.command.frame(event, out);
        control::frame(event, out);
        permission::frame(event, out);
        self.tool.frame(event, out);
        stream::frame(event, out);
        task::frame(event, out);
        hook::frame(event, out);
    }

    pub(super) fn stdin_closed(&mut self, at: At, session: &Session, out: &mut Ledger) {
        self.session.stdin_closed(at, session, out);
    }

    pub(super) fn end(&mut self, session: &Session, out: &mut Ledger) {
        self.preempt.end(session, out);
        self.session.end(out);
        control::end(session, out);
        turn::end(session, out);
        self.interrupt.end(session, out);
        command::end(session, out);
        self.tool.settle(session, out);
    }
}
