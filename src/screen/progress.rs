//! How far a scenario has got. The gate steers by these, and so by the same capture that is judged.

use serde_json::Value;

use super::{Cause, Permission, RESTATED, Screen, Send};
use crate::{Outcome, capture::Feature, capture::observed::Awaited, findings::At};

impl Screen {
    pub(crate) fn has_adapter(&self) -> bool {
        self.terms.adapter
    }

    pub(crate) fn has_said_hello(&self) -> bool {
        self.features.is_some()
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains(feature.name()))
    }

    /// Whether the adapter can begin afresh, so that its process serves the next scenario too.
    pub(crate) fn resets(&self) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains("reset"))
    }

    pub(crate) fn sends(&self) -> impl DoubleEndedIterator<Item = &Send> {
        self.sends.iter()
    }

    pub(crate) fn send(&self, label: &str) -> Option<&Send> {
        self.sends.iter().find(|send| send.label == label)
    }

    pub(crate) fn has_prompted(&self) -> bool {
        self.sends.iter().any(Send::has_arrived)
    }

    /// Whether some message of the user's has no answer yet.
    pub(crate) fn awaits_answer(&self) -> bool {
        self.sends.iter().any(Send::is_open)
    }

    pub(crate) fn awaits_answer_in(&self, conversation: &str) -> bool {
        self.sends.iter().any(|send| send.conversation == conversation && send.is_open())
    }

    /// The user has restarted the host, and no message has reached the agent since.
    pub(crate) fn is_restarting(&self) -> bool {
        let mut arrivals = self.sends.iter().filter_map(|send| send.arrival.as_ref());
        self.host.restarted.is_some_and(|restart| arrivals.all(|arrival| arrival.at < restart))
    }

    pub(crate) fn is_open(&self, label: &str) -> bool {
        self.send(label).is_some_and(Send::is_open)
    }

    /// Whether the message is still to be taken up by a turn.
    pub(crate) fn is_waiting(&self, label: &str) -> bool {
        self.send(label)
            .is_some_and(|send| send.is_open() && (send.is_waiting || !send.has_arrived()))
    }

    pub(crate) fn is_making_way(&self) -> bool {
        self.sends.iter().any(|send| send.is_open() && send.makes_way)
    }

    /// The messages that the host has yet to pass on, oldest first.
    pub(crate) fn unsent(&self) -> impl Iterator<Item = &Send> {
        self.sends
            .iter()
            .filter(|send| !send.has_arrived() && send.shown.is_none() && !self.host.is_spent)
    }

    /// The host's frames that the agent has accepted, each with its place in the capture.
    pub(crate) fn heard(&self) -> impl DoubleEndedIterator<Item = (At, &Value)> {
        self.host.heard.iter().map(|(at, frame)| (*at, frame))
    }

    /// The conversation in which the host has shown that it runs this call.
    pub(crate) fn shown_call(&self, call: &str) -> Option<&str> {
        self.calls.get(call)?.conversation.as_deref()
    }

    /// Whether the script has said how the user answers all that there is to answer about a call.
    pub(crate) fn has_plan_for(&self, call: &str) -> bool {
        let prompt =
            self.prompts.get(call).filter(|prompt| prompt.shown.is_some() || prompt.plan.is_some());
        let plans =
            [prompt.map(|prompt| &prompt.plan), self.calls.get(call).map(|call| &call.plan)];
        plans.iter().any(Option::is_some) && plans.into_iter().flatten().all(Option::is_some)
    }

    /// Whether there is no more need to wait for it. What the host has no means to show is not awaited.
    pub(crate) fn has_seen(&self, awaited: &Awaited) -> bool {
        let lacks = |feature| !self.has(feature);
        match awaited {
            Awaited::Send(label) => self.send(label).is_none_or(|send| {
                send.has_arrived() || send.shown.is_some() && self.may_end_with_host(send)
            }),
            Awaited::Ending(label) => self.send(label).is_none_or(|send| {
                let failed = self.outcome_of(label).or(send.expected) == Some(Outcome::Failed);
                !self.terms.adapter
                    || send.shown.is_some()
                    || (failed && self.host.closed.is_some())
            }),
            Awaited::PickUp(label) => {
                lacks(Feature::PickedUp)
                    || self
                        .send(label)
                        .is_none_or(|send| send.is_shown_picked_up || send.is_refused)
            }
            Awaited::Prompt(call) => {
                let is_dealt_with = |prompt: &Permission| {
                    prompt.shown.is_some() || (prompt.is_decided && self.may_deny_unasked(prompt))
                };
                lacks(Feature::Ask) || self.prompts.get(call).is_some_and(is_dealt_with)
            }
            Awaited::Dismissal(call) => {
                let is_gone = |prompt: &Permission| {
                    prompt.is_closed
                        || (prompt.is_answered && prompt.plan.is_none())
                        || (prompt.is_decided && prompt.shown.is_none())
                };
                // A host that ends the process takes the prompt away with the turn.
                lacks(Feature::Ask)
                    || self.prompts.get(call).is_some_and(is_gone)
                    || self.has_killed()
            }
            Awaited::ToolRun(call) => lacks(Feature::CustomTool) || self.shown_call(call).is_some(),
            _ => false,
        }
    }

    pub(crate) fn outcome_of(&self, label: &str) -> Option<Outcome> {
        Some(self.turns[self.send(label)?.turn?].outcome)
    }

    /// Of the turns that answered the user.
    pub(crate) fn outcomes(&self) -> Vec<Outcome> {
        self.turns.iter().filter(|turn| turn.last_send.is_some()).map(|turn| turn.outcome).collect()
    }

    pub(crate) fn has_refused_a_message(&self) -> bool {
        self.sends.iter().any(|send| send.is_refused)
    }

    pub(crate) fn has_closed(&self) -> bool {
        self.host.closed.is_some()
    }

    pub(crate) fn has_exited_badly(&self) -> bool {
        self.host.exit.as_ref().is_some_and(|exit| exit.status != 0)
    }

    /// The host has rightly closed for good, so the rest of the script is not for it.
    pub(crate) fn is_spent(&self) -> bool {
        self.host.is_spent
    }

    /// Whether the host has given up where it may, and has said so.
    pub(crate) fn has_given_up_rightly(&self) -> bool {
        let shows_failure = self.sends.last().and_then(Send::shown_as) == Some(Outcome::Failed);
        self.host.may_give_up
            && (shows_failure
                || self.has_exited_badly()
                || matches!(self.host.closed, Some((_, Some(_)))))
    }

    /// Whether the host shows a turn as over on which the agent still waits for it.
    pub(crate) fn has_abandoned_a_turn(&self) -> bool {
        self.sends.iter().any(|send| {
            let is_over = |outcome| matches!(outcome, Outcome::Completed | Outcome::Failed);
            let is_excused = !send.has_arrived() && self.may_end_with_host(send);
            send.turn.is_none()
                && !is_excused
                && send.shown.is_some_and(|shown| is_over(shown.outcome) && !shown.hands_over)
        })
    }

    /// Whether the scenario is known to have missed its point.
    pub(crate) fn is_skipped(&self) -> bool {
        self.script.skip.is_some() || super::rules::surprise(self).is_some()
    }

    /// The adapter has declined an operation, so the script cannot go on.
    pub(crate) fn is_declined(&self) -> bool {
        self.script.is_declined
    }

    pub(crate) fn prints_answer(&self) -> bool {
        let turn = self
            .turns
            .iter()
            .rfind(|turn| self.owes_text_of(turn) && self.essence_of(turn).is_some());
        turn.zip(self.host.exit.as_ref())
            .is_some_and(|(turn, exit)| self.has_printed(turn, &exit.stdout))
    }

    pub(crate) fn shows_structured_output(&self) -> bool {
        self.texts.shows_anywhere(RESTATED)
            || self.host.exit.as_ref().is_some_and(|exit| exit.stdout.contains(RESTATED))
    }

    pub(super) fn was_killed(&self, send: &Send) -> bool {
        self.style.kills && send.cause == Some(Cause::Interrupt)
    }

    pub(super) fn has_killed(&self) -> bool {
        self.sends.iter().any(|send| self.was_killed(send))
    }

    /// Whether the host may show the message as over though the agent never got it.
    pub(super) fn may_end_with_host(&self, send: &Send) -> bool {
        send.is_command()
            || send.is_refused
            || self.script.forgot_at.is_some()
            || send.cause == Some(Cause::Interrupt)
    }
}
