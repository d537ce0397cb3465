//! What the host shows its user.

use super::{
    Bill, COST, Cause, Screen, Send, ShownEnding, Skip, Style,
    adapter::{Shown, feature_of},
    figures,
};
use crate::{Outcome, capture::Feature, findings::At, wire::text::quote};

impl Screen {
    pub(super) fn see(&mut self, at: At, conversation: &str, shown: Shown) {
        match shown {
            Shown::Hello { features, style, .. } => {
                self.features = Some(features);
                self.style = Style::of(&style);
            }
            Shown::Text { text, id } => self.texts.show(at, conversation, &id, &text),
            Shown::Notice => self.host.notices += 1,
            Shown::Refused { id } => {
                for index in self.named(at, &[id]) {
                    self.sends[index].is_refused = true;
                    self.show_ending(at, index, Outcome::Failed);
                }
            }
            Shown::PickedUp { id } => {
                for index in self.named(at, &[id]) {
                    self.sends[index].is_shown_picked_up = true;
                }
            }
            Shown::Ask { id, tool } => self.show_prompt(at, conversation, id, &tool),
            Shown::AskClosed { id } => {
                self.prompts.entry(self.call_behind(&id)).or_default().is_closed = true
            }
            Shown::ToolCall { id } => {
                let call = self.calls.entry(id).or_default();
                call.shown.get_or_insert(at);
                call.conversation = Some(conversation.to_owned());
            }
            Shown::TurnEnd { outcome, of, usage, cost_usd } => {
                let sends = match of {
                    Some(of) => self.named(at, &of),
                    None => self.attribute(at, conversation, outcome),
                };
                for index in sends.iter() {
                    self.show_ending(at, *index, outcome);
                }
                self.texts.end_turn(conversation);
                let mut figures = figures(&usage);
                figures.extend(cost_usd.as_f64().map(|cost| (COST.to_owned(), cost)));
                if !figures.is_empty() {
                    self.host.bills.push(Bill { at, sends, figures });
                }
            }
            Shown::Closed { error } => {
                let error = error.filter(|error| error != false && error != "");
                self.close(
                    at,
                    error.map(|error| {
                        error.as_str().map_or_else(|| error.to_string(), str::to_owned)
                    }),
                );
            }
            Shown::Unsupported { op } => {
                self.script.is_declined = true;
                let reason = format!("the adapter does not support {}", quote(&op));
                self.script.skip.get_or_insert(Skip {
                    at,
                    need: Some(feature_of(&op)),
                    reason,
                    is_missing: false,
                });
            }
            Shown::Reset | Shown::Unknown => {}
        }
    }

    /// The sends with these labels. Any other label is noted, in case the script then waits in vain.
    fn named(&mut self, at: At, labels: &[String]) -> Vec<usize> {
        let strays = labels.iter().filter(|label| self.send(label).is_none());
        self.host.strays.extend(strays.map(|label| (at, label.clone())).collect::<Vec<_>>());
        self.indices(|send| labels.contains(&send.label))
    }

    pub(super) fn indices(&self, chosen: impl Fn(&Send) -> bool) -> Vec<usize> {
        (0..self.sends.len()).filter(|index| chosen(&self.sends[*index])).collect()
    }

    fn show_ending(&mut self, at: At, index: usize, outcome: Outcome) {
        let is_heir = |send: &Send| {
            send.conversation == self.sends[index].conversation
                && send.has_arrived()
                && send.is_open()
                && !send.is_waiting
                && send.shown.is_none()
        };
        let hands_over = self.knows_pick_ups
            && !self.style.queues
            && self.sends[index].cause != Some(Cause::Notice)
            && self.sends[index + 1..].iter().any(is_heir);
        let text = self.texts.now();
        self.sends[index].shown.get_or_insert(ShownEnding { at, outcome, text, hands_over });
    }

    /// For a host that resumes, or that has been told to kill, a process may end and the host go on.
    fn close(&mut self, at: At, error: Option<String>) {
        let resumes = self.has(Feature::Resume);
        if self.script.closing.is_some() || self.is_restarting() {
            return;
        } else if !resumes && !self.has_killed() {
            self.host.closed.get_or_insert((at, error));
            return;
        }
        self.host.is_spent = !resumes;
        for index in 0..self.sends.len() {
            let send = &self.sends[index];
            let is_lost =
                send.turn.is_some() || (!send.has_arrived() && self.script.forgot_at.is_some());
            if self.was_killed(send) {
                self.show_ending(at, index, Outcome::Interrupted);
            } else if error.is_some() && is_lost {
                self.show_ending(at, index, Outcome::Failed);
            }
        }
        self.host.last_error = error.map(|error| (at, error));
    }
}
