//! What the host shows its user.

use super::{
    Cause, User,
    adapter::{Shown, Style, feature_of},
    text::squeeze,
};
use crate::{
    Evidence::Reported,
    Outcome,
    check::gate_rules::{ADAPTER_PROTOCOL, PICKED_UP_EARLY, TOOL_RUNS},
    gate::{
        stop::{Awaited, Fault, Flow, Proof, fail, skip},
        transcript::Mark,
    },
    script::step::Sight,
    wire::text::quote,
};

impl User {
    pub(crate) fn see(&mut self, shown: Shown, at: Mark) -> Flow {
        match shown {
            Shown::Hello { contract: 1, features, style } => {
                (self.features, self.style) = (Some(features), Style::of(&style))
            }
            Shown::Hello { contract, .. } => {
                return fail(
                    &ADAPTER_PROTOCOL,
                    Reported,
                    format!("the adapter speaks contract {contract}, not 1"),
                );
            }
            _ if self.features.is_none() => {
                return fail(
                    &ADAPTER_PROTOCOL,
                    Reported,
                    "the adapter's first line is not `hello`",
                );
            }
            Shown::Text { text } => self.all_shown += &squeeze(&text),
            Shown::PickedUp { id } => self.pick_up_shown(&id)?,
            Shown::Ask { id } => self.prompts.entry(id).or_default().is_shown = true,
            Shown::AskClosed { id } => self.prompts.entry(id).or_default().is_closed = true,
            Shown::ToolCall { id } => self.call_shown(id)?,
            Shown::TurnEnd { outcome, of } => self.turn_shown(outcome, of, at)?,
            Shown::Closed { error } => {
                let error = error.filter(|error| error != false && error != "");
                self.closing_shown(
                    error.map(|error| {
                        error.as_str().map_or_else(|| error.to_string(), str::to_owned)
                    }),
                );
            }
            Shown::Unsupported { op } => {
                return skip(
                    feature_of(&op),
                    &format!("the adapter does not support {}", quote(&op)),
                );
            }
            Shown::Reset | Shown::Unknown => {}
        }
        self.carry_out_plans();
        Ok(())
    }

    fn pick_up_shown(&mut self, label: &str) -> Flow {
        let Some(send) = self.sends.iter_mut().find(|send| send.label == label) else {
            return Ok(());
        };
        send.is_picked_up = true;
        match send.is_waiting {
            true => Fault::new(
                &PICKED_UP_EARLY,
                Reported,
                format!("message {label} is shown as picked up while it still waits"),
            )
            .proved_by(vec![(Proof::Holding(send.text.clone()), "the message is sent here")]),
            false => Ok(()),
        }
    }

    fn call_shown(&mut self, id: String) -> Flow {
        let name = quote(&id);
        let proofs = vec![(Proof::Holding(id.clone()), "the agent makes the call here")];
        let wrongly = |how| {
            Fault::new(&TOOL_RUNS, Reported, format!("the host runs {name}{how}")).proved_by(proofs)
        };
        if self.barred.contains(&id) {
            wrongly(", which is not allowed or no longer open")
        } else if std::mem::replace(&mut self.calls.entry(id).or_default().is_shown, true) {
            wrongly(" a second time")
        } else {
            Ok(())
        }
    }

    /// For a host that resumes, or that has been told to kill, a process may end and the host go on.
    fn closing_shown(&mut self, error: Option<String>) {
        let (resumes, kills, is_gone) =
            (self.has("resume"), self.style.kills, self.session_gone_at.is_some());
        let was_killed = |cause| kills && cause == Some(Cause::Interrupt);
        if !resumes && !self.sends.iter().any(|send| was_killed(send.cause)) {
            self.closed.get_or_insert(error);
            return;
        }
        self.is_spent = !resumes;
        for send in self.sends.iter_mut().filter(|send| send.shown.is_none()) {
            let has_failed =
                error.is_some() && (send.turn.is_some() || (is_gone && !send.has_arrived()));
            send.shown = match was_killed(send.cause) {
                true => Some(Outcome::Interrupted),
                false => has_failed.then_some(Outcome::Failed),
            };
        }
        self.last_error = error;
    }

    /// A sight that the host has no means to show is not awaited.
    pub(crate) fn awaited_sight(&mut self, sight: &Sight) -> Flow<Awaited> {
        let (feature, has_appeared, awaited) = match sight {
            Sight::TurnEnd { of, outcome } => {
                let each: Flow<Vec<_>> =
                    of.iter().map(|label| self.awaited_ending(label, *outcome)).collect();
                return Ok(each?.into_iter().flatten().next());
            }
            Sight::PickedUp { id } => (
                "picked_up",
                self.send(id).is_some_and(|send| send.is_picked_up),
                format!("message {id} to be shown as picked up"),
            ),
            Sight::Ask { id } => (
                "ask",
                self.prompts.get(id).is_some_and(|own| own.is_shown),
                format!("a permission prompt for {id}"),
            ),
            Sight::AskClosed { id } => (
                "ask",
                // A host that ends the process takes the prompt away with the turn.
                self.prompts.get(id).is_some_and(|own| own.is_closed || own.is_unscripted)
                    || self.has_killed(),
                format!("the prompt for {id} to be dismissed"),
            ),
            Sight::ToolCall { id } => (
                "custom_tool",
                self.calls.get(id).is_some_and(|own| own.is_shown),
                format!("the tool of {id} to be run"),
            ),
        };
        Ok((self.has(feature) && !has_appeared).then_some(awaited))
    }
}
