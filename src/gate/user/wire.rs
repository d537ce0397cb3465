//! What the stand-in tells of the wire, and whether that is what the user did.

use super::{Request, Send, Turn, User, text::squeeze};
use crate::{
    Evidence::Wire,
    check::gate_rules::{PROMPT_RESENT, WRONG_ANSWER},
    gate::{
        scenario::Op,
        stage::{Flow, fail},
    },
    wire::text::quote,
};

impl User {
    /// Takes a prompt, and returns the label of the send that it is, if it is one.
    pub(crate) fn recognise(&mut self, prompt: &str, mid_turn: bool) -> Flow<Option<String>> {
        let is_quoted = |send: &Send| !self.has_adapter || prompt.contains(&send.text);
        let new = self.sends.iter().position(|send| !send.has_arrived && is_quoted(send));
        // A host may quote earlier turns with a new message, but not one that went unanswered.
        let is_resent = |send: &&Send| {
            send.has_arrived
                && (new.is_none() || !send.turn.is_some_and(|turn| self.turns[turn].is_good))
        };
        if let Some(old) =
            self.sends.iter().filter(is_resent).find(|send| self.has_adapter && is_quoted(send))
        {
            return fail(
                &PROMPT_RESENT,
                Wire,
                format!("the host sends message {} again", old.label),
            );
        }
        Ok(new.map(|new| {
            let send = &mut self.sends[new];
            (send.has_arrived, send.is_waiting) = (true, mid_turn);
            send.label.clone()
        }))
    }

    /// Takes a prompt that the stand-in cannot read, since it is not a frame.
    pub(crate) fn recognise_any(&mut self) -> Option<String> {
        let send = self.sends.iter_mut().find(|send| !send.has_arrived)?;
        send.has_arrived = true;
        Some(send.label.clone())
    }

    pub(crate) fn has_prompted(&self) -> bool {
        self.sends.iter().any(|send| send.has_arrived)
    }

    pub(crate) fn picked_up(&mut self, label: &str) {
        self.sends
            .iter_mut()
            .filter(|send| send.label == label)
            .for_each(|send| send.is_waiting = false);
    }

    /// Takes text of the agent's. Only that of the main thread must be shown.
    pub(crate) fn said(&mut self, text: &str, is_main: bool) {
        self.all_said += &squeeze(text);
        self.running.texts.extend(is_main.then(|| text.to_owned()));
    }

    pub(crate) fn turn_ended(&mut self, labels: &[String], is_good: bool) {
        let mut turn = Turn { is_good, ..std::mem::take(&mut self.running) };
        for (index, send) in
            self.sends.iter_mut().enumerate().filter(|(_, send)| labels.contains(&send.label))
        {
            (send.turn, turn.last_send) = (Some(self.turns.len()), Some(index));
        }
        self.turns.push(turn);
    }

    /// Drops the turns of a session's earlier history, which the host need not show.
    pub(crate) fn forget_history(&mut self) {
        self.turns.retain(|turn| turn.last_send.is_some());
    }

    pub(crate) fn bar(&mut self, call: &str, is_barred: bool) {
        let _ =
            if is_barred { self.barred.insert(call.to_owned()) } else { self.barred.remove(call) };
    }

    /// Checks a permission answer on the wire against the user's decision.
    pub(crate) fn decided(&self, call: &str, allows: bool, reason: &str) -> Flow {
        let Some(Request {
            plan: Some(Op::Decide { allow, message, .. }),
            is_answered,
            is_closed: false,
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
