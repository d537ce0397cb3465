//! How the host's events move the session. They take effect at once, and a refusal undoes that.

use super::{Session, State};
use crate::{
    findings::At,
    wire::{
        json::Digest,
        managed_agents::{Body, View},
    },
};

/// What a sent event changed.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    None,
    Message,
    Outcome,
    Interrupt,
    Answer(Digest),
}

impl Session {
    /// Notes what the ids in an event prove that the host has read.
    pub(crate) fn note_knowledge(&mut self, event: &View<'_>) {
        let call = match &event.body {
            Body::Answer { call: Some(id), .. } => self.calls.known(id),
            _ => None,
        };
        let call = call.and_then(|call| {
            call.issued.map(|issued| issued.at).into_iter().chain(call.listed).min()
        });
        let thread = event.thread.as_ref().and_then(|id| self.threads.get(id));
        self.host_read = self.host_read.max(call).max(thread.map(|thread| thread.first_seen));
    }

    pub(crate) fn send(&mut self, at: At, event: &View<'_>, is_faulty: bool) -> Effect {
        match &event.body {
            Body::Answer { call, answer } => {
                match call.as_ref().filter(|id| !is_faulty || self.calls.known(id).is_some()) {
                    Some(id) => {
                        let call = self.calls.entry(Digest::of(id));
                        call.sent.add(at, *answer);
                        call.is_tainted |= is_faulty;
                        return Effect::Answer(Digest::of(id));
                    }
                    None => self.calls.taint_open(),
                }
            }
            _ if is_faulty => {}
            Body::Message => {
                self.open_turn(at);
                return Effect::Message;
            }
            Body::Outcome { .. } => {
                self.open_turn(at);
                self.outcomes.send(at);
                return Effect::Outcome;
            }
            Body::Interrupt if self.interrupt(at, event) => return Effect::Interrupt,
            _ => {}
        }
        Effect::None
    }

    /// Returns whether it stops the whole turn, and not one subagent.
    pub(super) fn interrupt(&mut self, at: At, event: &View<'_>) -> bool {
        if let Some(subagent) = event.thread.as_ref().filter(|id| !self.threads.may_be_primary(id))
        {
            self.threads.interrupt(at, subagent);
            return false;
        }
        if event.from == crate::Side::Host
            || self.outcomes.active.is_some_and(|active| !active.is_own)
        {
            self.outcomes.active = None;
        }
        let Some(turn) = &mut self.turn else { return false };
        turn.interrupts += 1;
        true
    }

    pub(crate) fn undo(&mut self, at: At, effect: Effect) {
        match effect {
            Effect::Answer(call) => self.calls.entry(call).sent.withdraw(at),
            Effect::Interrupt => {
                if let Some(turn) = &mut self.turn {
                    turn.interrupts = turn.interrupts.saturating_sub(1);
                }
            }
            Effect::Outcome => self.outcomes.withdraw(at),
            Effect::Message | Effect::None => {}
        }
        self.turn.take_if(|turn| turn.first == at && !turn.is_confirmed);
    }

    pub(crate) fn lift_budget(&mut self) {
        if self.state.0 == State::OutOfBudget {
            self.state.0 = State::Idle;
        }
    }
}
