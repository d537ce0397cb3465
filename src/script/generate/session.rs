//! A generated session: its plan, its text as a scenario, and what it reaches.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::moves::Move;

use crate::{
    Outcome, Protocol, agent::situation::Situation, capture::Feature, script::scenario::Scenario,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// The rollout flag for `turn_preempted` is on.
    pub preempts: bool,
    pub moves: Vec<Move>,
}

/// What a session can reach, and another one not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Input(Situation, Move),
    /// Two turns in a row.
    Outcomes(Outcome, Outcome),
}

/// A plan, as far as it could be played.
#[derive(Clone, Default)]
pub(crate) struct GeneratedSession {
    pub plan: Plan,
    pub(super) needs: BTreeSet<Feature>,
    pub(super) steps: Vec<Value>,
    /// For each move, the position of its step, if it has one, and the situation that it met.
    pub(super) marks: Vec<(Option<usize>, Situation)>,
    pub(super) outcomes: Vec<Outcome>,
}

impl GeneratedSession {
    /// `truth` gives the outcome of a send's turn, where that is known.
    pub(crate) fn text(
        &self,
        protocol: Protocol,
        note: &str,
        truth: impl Fn(&str) -> Option<Outcome>,
    ) -> String {
        let mut terms = json!({ "needs": self.needs });
        if self.plan.preempts {
            terms["preempt"] = true.into();
        }
        let header = json!({ "capture": 1, "protocol": protocol, "scenario": terms, "note": note, "origin": "synthetic" });
        let steps = self.steps.iter().cloned().map(|mut step| {
            let labels = step["of"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let outcomes: Vec<_> = labels.map(&truth).collect();
            if let [Some(first), rest @ ..] = &outcomes[..]
                && rest.iter().all(|other| *other == Some(*first))
            {
                step["outcome"] = json!(first);
            }
            step
        });
        [header].into_iter().chain(steps).map(|record| format!("{record}\n")).collect()
    }

    pub(crate) fn scenario(&self, name: &str, protocol: Protocol) -> Result<Scenario, String> {
        Scenario::parse(name, &self.text(protocol, "", |_| None))
    }

    /// What the dry run reached.
    pub(super) fn reach(&self) -> impl Iterator<Item = Reach> {
        self.pairs(|_, planned| Some(planned), &self.outcomes)
    }

    /// What a live run reached, given the situation that each of its steps met.
    pub(crate) fn reach_with(&self, met: &[Situation], outcomes: &[Outcome]) -> Vec<Reach> {
        self.pairs(|step, _| met.get(step).copied(), outcomes).collect()
    }

    fn pairs(
        &self,
        met: impl Fn(usize, Situation) -> Option<Situation>,
        outcomes: &[Outcome],
    ) -> impl Iterator<Item = Reach> {
        let inputs =
            self.marks.iter().zip(&self.plan.moves).filter_map(move |((step, planned), made)| {
                Some(Reach::Input(met((*step)?, *planned)?, *made))
            });
        inputs.chain(outcomes.windows(2).map(|pair| Reach::Outcomes(pair[0], pair[1])))
    }
}
