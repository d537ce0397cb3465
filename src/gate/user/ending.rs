//! Whether each turn is shown as over when it is, and with the outcome that it had.

use super::{Cause, Send, User};
use crate::{
    Evidence::{Reported, Wire},
    Outcome::{self, Completed, Failed, Interrupted, Open, Superseded},
    check::gate_rules::{ENDS_EARLY, OUTCOME, QUITS_EARLY},
    gate::stop::{Awaited, Fault, Flow, Skip},
    gate::transcript::Mark,
    script::step::Sight,
    wire::text::{clip, quote},
};

fn was(outcome: Outcome) -> String {
    format!("{}{outcome}", if matches!(outcome, Failed | Completed) { "" } else { "was " })
}

impl User {
    pub(super) fn was_killed(&self, send: &Send) -> bool {
        self.style.kills && send.cause == Some(Cause::Interrupt)
    }

    pub(crate) fn has_killed(&self) -> bool {
        self.sends.iter().any(|send| self.was_killed(send))
    }

    fn truth(&self, send: &Send) -> Option<Outcome> {
        self.turns[send.turn?].outcome
    }

    pub(crate) fn outcome_of(&self, label: &str) -> Option<Outcome> {
        self.truth(self.send(label)?)
    }

    /// Of the turns that answered the user.
    pub(crate) fn outcomes(&self) -> Vec<Outcome> {
        self.turns.iter().filter_map(|turn| turn.last_send.and(turn.outcome)).collect()
    }

    pub(super) fn turn_shown(
        &mut self,
        outcome: Outcome,
        of: Option<Vec<String>>,
        at: Mark,
    ) -> Flow {
        let meant = match of {
            Some(of) => self.indices(|send| of.contains(&send.label)),
            None => self.guess_sends(),
        };
        for index in meant {
            let is_first = self.sends[index].shown.is_none();
            self.sends[index].shown.get_or_insert(outcome);
            self.sends[index].shown_at.get_or_insert(at);
            // A stop may be shown as soon as it is asked for, or announced.
            if is_first && !matches!(outcome, Superseded | Interrupted) && !self.has_given_up() {
                self.check_is_over(index, outcome)?;
            }
        }
        Ok(())
    }

    fn indices(&self, chosen: impl Fn(&Send) -> bool) -> Vec<usize> {
        (0..self.sends.len()).filter(|index| chosen(&self.sends[*index])).collect()
    }

    fn unprompted_turns(&self) -> usize {
        self.turns.iter().filter(|turn| turn.last_send.is_none()).count()
    }

    /// The sends that an ending without `of` is about. One that precedes the answer's text is that of
    /// an unprompted turn, if there is one.
    fn guess_sends(&mut self) -> Vec<usize> {
        let may_be_unprompted = self.unprompted_shown < self.unprompted_turns();
        let is_due = |send: &Send| {
            send.shown.is_none() && (send.has_arrived() || self.may_end_with_host(send))
        };
        match self.sends.iter().position(is_due).map(|oldest| (oldest, self.sends[oldest].turn)) {
            Some((_, Some(turn)))
                if !may_be_unprompted || self.missing_text(&self.turns[turn]).is_none() =>
            {
                self.indices(|send| send.turn == Some(turn))
            }
            Some((oldest, None)) if !may_be_unprompted => vec![oldest],
            _ => {
                self.unprompted_shown += 1;
                Vec::new()
            }
        }
    }

    /// Whether the running turn has taken up a later message, under which a host may show the rest of it.
    fn is_handing_over(&self, index: usize) -> bool {
        let is_running = |send: &Send| send.has_arrived() && send.is_open() && !send.is_waiting;
        let is_heir = |send: &Send| is_running(send) && send.shown.is_none();
        self.knows_pick_ups
            && !self.style.queues
            && self.sends[index].cause != Some(Cause::Notice)
            && self.sends[index + 1..].iter().any(is_heir)
    }

    fn has_handed_over(&self, send: &Send) -> bool {
        let last = send.turn.and_then(|turn| self.turns[turn].last_send);
        self.knows_pick_ups && last.is_some_and(|last| self.sends[last].label != send.label)
    }

    fn check_is_over(&self, index: usize, shown: Outcome) -> Flow {
        let (send, label) = (&self.sends[index], &self.sends[index].label);
        let early =
            |message| Fault::new(&ENDS_EARLY, Reported, message).proved_by(self.story_of(send));
        let Some(turn) = send.turn.map(|turn| &self.turns[turn]) else {
            return match send.has_arrived() {
                false if send.is_command() || (shown == Failed && self.may_end_with_host(send)) => {
                    Ok(())
                }
                false => early(format!(
                    "message {label} is shown as {shown}, but it has not reached the agent"
                )),
                true if shown == Completed && self.is_handing_over(index) => Ok(()),
                true => early(format!(
                    "the turn of message {label} is shown as {shown} while it is still running"
                )),
            };
        };
        match self
            .missing_text(turn)
            .filter(|_| turn.is_good && shown == Completed && turn.last_send == Some(index))
        {
            Some(text) if self.unprompted_turns() > 0 => early(format!(
                "message {label} is shown as answered before its answer, {}",
                quote(text)
            )),
            Some(text) => self.lost(turn, text),
            None => Ok(()),
        }
    }

    /// `written` is the script's word, which counts only where the agent does not know.
    pub(super) fn awaited_ending(&mut self, label: &str, written: Outcome) -> Flow<Awaited> {
        self.sends
            .iter_mut()
            .filter(|send| send.label == label)
            .for_each(|send| send.is_judged = true);
        let Some(send) = self.send(label) else { return Ok(None) };
        let wanted = self.truth(send).unwrap_or(written);
        if self.truth(send) == Some(Interrupted) && send.cause.is_none() {
            let message =
                format!("the host stops the turn of message {label}, which nobody asked of it");
            return Fault::new(&QUITS_EARLY, Wire, message).proved_by(self.story_of(send));
        }
        let shown = match (send.shown, &self.closed) {
            _ if !self.has_adapter || (send.ended_with_host() && self.may_end_with_host(send)) => {
                return Ok(None);
            }
            (Some(shown), _) if self.is_fair(send, wanted, shown) => return Ok(None),
            (None, Some(Some(_))) if wanted == Failed => return Ok(None),
            (Some(Failed), _) if let Some(error) = &self.last_error => {
                format!("closed with \"{}\"", clip(error, 160))
            }
            (Some(shown), _) => format!("shows it as {shown}"),
            (None, Some(None)) if wanted == Failed => "closes without a word".to_owned(),
            (None, _) => {
                return Ok(Some(format!("the turn of message {label} to be shown as {wanted}")));
            }
        };
        let message = format!("the turn of message {label} {}, but the host {shown}", was(wanted));
        Fault { mark: send.shown_at, ..Fault::new(&OUTCOME, Reported, message) }
            .proved_by(self.story_of(send))
    }

    /// Where a host has stopped a turn by its own choice, it may also choose the word for that.
    fn is_fair(&self, send: &Send, wanted: Outcome, shown: Outcome) -> bool {
        match (self.truth(send), send.cause) {
            _ if shown == wanted || (shown == Completed && self.has_handed_over(send)) => true,
            (Some(Interrupted | Superseded), Some(Cause::FollowUp)) => {
                matches!(shown, Interrupted | Superseded)
            }
            (Some(Interrupted), Some(Cause::Denial)) => true,
            _ if send.makes_way && wanted == Superseded => shown == Interrupted,
            _ => self.was_killed(send) && shown == Interrupted,
        }
    }

    /// Why the scenario has missed its point, if a turn did not end as it meant.
    pub(crate) fn surprise(&self, label: &str, written: Outcome) -> Option<Skip> {
        let send = self.send(label)?;
        let truth = self.truth(send).filter(|truth| *truth != written && written != Open)?;
        let need = match send.cause {
            _ if written == Superseded => "preempt",
            Some(Cause::Denial) => return None,
            Some(Cause::Interrupt) if self.style.kills || self.style.queues => return None,
            Some(Cause::FollowUp) if matches!(truth, Interrupted | Superseded) => "follow_up",
            _ => "",
        };
        let reason = format!(
            "with this host the turn of message {label} {}, and the scenario is about one that {}",
            was(truth),
            was(written)
        );
        Some(Skip { need, reason })
    }

    /// An ending that no step has awaited.
    pub(crate) fn next_ending(&self) -> Option<Sight> {
        let send = self
            .sends
            .iter()
            .find(|send| !send.is_judged && (send.has_arrived() || !self.is_spent))?;
        Some(Sight::TurnEnd { of: vec![send.label.clone()], outcome: Open })
    }
}
