//! Which turn a `turn_end` without `of` is about.
//!
//! It is about the oldest message that has no ending yet, unless it is that of a turn which nobody prompted.
//! A host may show those or leave them out, and may be several turns behind the agent. So the order in which
//! the records came settles nothing: the text that has been shown does, and then the outcome.

use super::{EndedTurn, Screen, Send, rules};
use crate::{
    Outcome::{self, Completed, Failed},
    findings::At,
};

impl Screen {
    /// The sends that the ending is about. There are none if it is put down to an unprompted turn.
    pub(super) fn attribute(&mut self, at: At, conversation: &str, shown: Outcome) -> Vec<usize> {
        let is_due = |send: &Send| {
            send.conversation == conversation
                && send.shown.is_none()
                && (send.has_arrived() || self.may_end_with_host(send))
        };
        let due = self.sends.iter().position(is_due);
        let unprompted = self.unshown_unprompted(conversation, shown);
        match (due, unprompted) {
            (Some(due), Some(other)) if self.is_ending_of(due, shown, &self.turns[other]) => {
                self.sends_with(due)
            }
            (Some(due), None) => self.sends_with(due),
            (_, Some(other)) => {
                self.turns[other].shown_unprompted = Some(at);
                Vec::new()
            }
            (None, None) => Vec::new(),
        }
    }

    /// The oldest unprompted turn whose end has not been shown, and if possible one that ended so.
    fn unshown_unprompted(&self, conversation: &str, shown: Outcome) -> Option<usize> {
        let unshown = self.turns.iter().enumerate().filter(|(_, turn)| {
            turn.last_send.is_none()
                && turn.shown_unprompted.is_none()
                && turn.conversation.as_deref().is_none_or(|name| name == conversation)
        });
        unshown.min_by_key(|(_, turn)| !self.ended_as(turn, shown)).map(|(index, _)| index)
    }

    /// Whether the ending is that of the message, and not that of `unprompted`. Where it suits both, the
    /// message gets it, and a second one like it can still be put down to the other.
    fn is_ending_of(&self, due: usize, shown: Outcome, unprompted: &EndedTurn) -> bool {
        let send = &self.sends[due];
        let suits_unprompted = self.ended_as(unprompted, shown);
        let Some(index) = send.turn else {
            // Only a stop may be shown before its turn has ended.
            let is_stopped_since = send.stopped.is_some_and(|stop| unprompted.end < stop);
            return shown.is_stop() && (is_stopped_since || !suits_unprompted);
        };
        let turn = &self.turns[index];
        let has_answer = self.has_answer(turn);
        if has_answer && self.shows_answer_of(index) {
            return true;
        } else if has_answer && self.owes_text_of(turn) {
            return false;
        }
        let is_fair = |send: usize| rules::is_fair(self, &self.sends[send], turn, shown);
        !suits_unprompted || self.sends_with(due).into_iter().all(is_fair)
    }

    /// Whether a host may rightly show an unprompted turn so.
    fn ended_as(&self, turn: &EndedTurn, shown: Outcome) -> bool {
        match turn.outcome {
            Completed if shown == Failed => !self.has_answer(turn),
            outcome => outcome == shown || (outcome.is_stop() && shown.is_stop()),
        }
    }

    /// The message, and the others that its turn has answered.
    fn sends_with(&self, due: usize) -> Vec<usize> {
        match self.sends[due].turn {
            Some(turn) => self.indices(|send| send.turn == Some(turn)),
            None => vec![due],
        }
    }

    /// The latest ending since the message was sent that was put down to an unprompted turn.
    pub(super) fn ending_taken_from(&self, send: &Send) -> Option<At> {
        self.turns.iter().filter_map(|turn| turn.shown_unprompted).max().filter(|at| send.at < *at)
    }
}
