//! What the stand-in tells of the wire, and whether that is what the user did.

use super::{Cause, Place, Request, Send, Turn, User, text::squeeze};
use crate::{
    Evidence::Wire,
    check::gate_rules::{PROMPT_ORDER, PROMPT_RESENT, WRONG_ANSWER},
    gate::stop::{Flow, fail},
    script::step::Op,
    wire::text::quote,
};

impl User {
    /// Takes a prompt, and returns the labels of the sends in it. A host may join those that it queued.
    pub(crate) fn recognise(&mut self, prompt: &str) -> Flow<Vec<String>> {
        let is_quoted = |send: &Send| !self.has_adapter || prompt.contains(&send.text);
        let is_new = |send: &Send| {
            let was_carried_out = send.is_command() && send.shown.is_some();
            !send.has_arrived() && !was_carried_out && is_quoted(send)
        };
        let new: Vec<_> =
            (0..self.sends.len()).filter(|index| is_new(&self.sends[*index])).collect();
        // A host may quote earlier turns with a new message, but not one that went unanswered.
        let is_resent = |send: &&Send| {
            let was_answered = send.turn.is_some_and(|turn| self.turns[turn].is_good);
            self.has_adapter
                && send.has_arrived()
                && is_quoted(send)
                && (new.is_empty() || !was_answered)
        };
        if let Some(old) = self.sends.iter().find(is_resent) {
            return fail(
                &PROMPT_RESENT,
                Wire,
                format!("the host sends message {} again", old.label),
            );
        }
        new.iter().for_each(|index| self.sends[*index].place = Place::WithAgent);
        if let Some(last) = new.last()
            && let Some(passed) =
                self.sends[..*last].iter().find(|send| !send.has_arrived() && send.shown.is_none())
        {
            let (later, earlier) = (&self.sends[*last].label, &passed.label);
            self.breach(
                &PROMPT_ORDER,
                Wire,
                format!(
                    "message {later} reaches the agent, but {earlier}, sent before it, has not"
                ),
            )?;
        }
        Ok(new.into_iter().map(|index| self.sends[index].label.clone()).collect())
    }

    /// Whether bytes that the agent has yet to read hold a send.
    pub(crate) fn spot(&mut self, bytes: &[u8]) -> bool {
        let is_in = |send: &&mut Send| {
            !send.has_arrived() && memchr::memmem::find(bytes, send.text.as_bytes()).is_some()
        };
        self.sends.iter_mut().filter(is_in).map(|send| send.place = Place::InPipe).count() > 0
    }

    pub(crate) fn has_prompted(&self) -> bool {
        self.sends.iter().any(Send::has_arrived)
    }

    /// Whether the agent has a message of the user's that it has not answered.
    pub(crate) fn has_open_turn(&self) -> bool {
        self.sends.iter().any(|send| send.has_arrived() && send.is_open())
    }

    pub(crate) fn is_open(&self, label: &str) -> bool {
        self.send(label).is_some_and(Send::is_open)
    }

    pub(crate) fn is_waiting(&self, label: &str) -> bool {
        self.send(label)
            .is_some_and(|send| send.is_open() && (send.is_waiting || !send.has_arrived()))
    }

    /// Whether the host carried out the last message but one by itself, and that was a `/clear`.
    pub(crate) fn cleared_with_host(&self) -> bool {
        self.sends
            .iter()
            .rev()
            .nth(1)
            .is_some_and(|send| send.text == "/clear" && send.ended_with_host())
    }

    pub(crate) fn lose_session(&mut self) {
        self.session_gone_at = Some(self.all_shown.len());
    }

    /// A notice says that the turn of these sends makes way.
    pub(crate) fn preempted(&mut self, labels: &[String]) {
        let members = self.sends.iter_mut().filter(|send| labels.contains(&send.label));
        members.for_each(|send| send.cause = Some(Cause::Notice));
    }

    pub(crate) fn picked_up(&mut self, label: &str) {
        self.sends
            .iter_mut()
            .filter(|send| send.label == label)
            .for_each(|send| send.is_waiting = false);
    }

    /// Takes text of the agent's, whether or not it must be shown.
    pub(crate) fn said(&mut self, text: &str) {
        self.all_said += &squeeze(text);
    }

    pub(crate) fn said_aside(&mut self, text: &str) {
        self.asides.push(text.to_owned());
    }

    pub(crate) fn answered(&mut self, labels: &[String], mut turn: Turn) {
        turn.structured.iter().for_each(|value| self.all_said += &squeeze(&value.to_string()));
        for (index, send) in
            self.sends.iter_mut().enumerate().filter(|(_, send)| labels.contains(&send.label))
        {
            (send.turn, turn.last_send) = (Some(self.turns.len()), Some(index));
        }
        // A host that has closed stdin to stop a turn need not show what still comes of it.
        turn.is_good &=
            !self.sends.iter().any(|send| labels.contains(&send.label) && self.was_killed(send));
        self.turns.push(turn);
    }

    /// The process that answered `label` has ended, and this was its last answer.
    pub(crate) fn add_epilogue(&mut self, label: &str, text: &str) {
        if let Some(turn) =
            self.send(label).and_then(|send| send.turn).map(|turn| &mut self.turns[turn])
        {
            // Structured output is the answer whatever follows, if the host gets to see it.
            turn.epilogue =
                (turn.structured.is_none() || turn.is_final_only).then(|| text.to_owned());
        }
    }

    pub(crate) fn bar(&mut self, call: &str, is_barred: bool) {
        let _ =
            if is_barred { self.barred.insert(call.to_owned()) } else { self.barred.remove(call) };
    }

    /// Checks a permission answer on the wire against the user's decision.
    pub(crate) fn decided(&mut self, call: &str, allows: bool, reason: &str) -> Flow {
        if !allows {
            self.give_cause(Cause::Denial);
        }
        let Some(Request {
            plan: Some(Op::Decide { allow, message, .. }),
            is_answered,
            is_closed: false,
            is_unscripted: false,
            ..
        }) = self.prompts.get(call)
        else {
            return Ok(());
        };
        let wrong = match message {
            _ if !self.has("ask") => return Ok(()),
            _ if !is_answered => "the host answers without asking the user",
            _ if *allow && !allows => "the user allowed it, but the host denies it",
            _ if !allow && allows => "the user denied it, but the host allows it",
            Some(message) if !reason.contains(message) => "the denial lacks the user's message",
            _ => return Ok(()),
        };
        fail(&WRONG_ANSWER, Wire, format!("for {}, {wrong}", quote(call)))
    }

    /// Checks a custom tool's result on the wire against what the tool returned.
    pub(crate) fn returned(&self, call: &str, content: &str, failed: bool) -> Flow {
        match self.calls.get(call) {
            Some(Request {
                plan: Some(Op::ToolResult { text, is_error, .. }),
                is_answered: true,
                ..
            }) if !content.contains(text) || failed != *is_error => fail(
                &WRONG_ANSWER,
                Wire,
                format!("the result for {} is not what the tool returned", quote(call)),
            ),
            _ => Ok(()),
        }
    }
}
