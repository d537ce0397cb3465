//! A scenario: a capture whose records are a script. `docs/scenarios.md` describes the notation.

mod lifecycle;
mod parse;

use serde::Deserialize;

use super::{
    model_step,
    step::{Op, Step},
};
use crate::{Protocol, capture::Feature};

pub(crate) const NO_PREEMPTION: &str =
    "a real CLI cannot be made to preempt: that is behind its maker's rollout flag";

pub(crate) struct Scenario {
    pub name: String,
    pub note: String,
    /// The script as it was written.
    pub text: String,
    pub protocol: Protocol,
    pub terms: Terms,
    /// Rules that the stand-in breaks on purpose.
    pub breaks: Vec<String>,
    pub steps: Vec<Step>,
    /// It spells out the frames of its turns, so a playback stands in for the model of the agent.
    pub is_literal: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Terms {
    pub needs: Vec<Feature>,
    /// It asks for more than the protocol does, so its findings only warn.
    pub robustness: bool,
    /// The first suite that has it. Without one, it is in all.
    pub suite: u8,
    /// The vendor's rollout flag for `turn_preempted` is on.
    pub preempt: bool,
    /// Added to the host's command line, as if they came from the settings.
    pub flags: Vec<String>,
    /// With a prompt among its arguments, the CLI waits for stdin in real time.
    pub waits_for_stdin: bool,
    /// Its frames are from a log, so the stand-in is not held to the agent's rules.
    pub replay: bool,
}

impl Scenario {
    pub(crate) fn empty(name: &str, protocol: Protocol) -> Self {
        Self {
            name: name.to_owned(),
            note: String::new(),
            text: String::new(),
            protocol,
            terms: Terms::default(),
            breaks: Vec::new(),
            steps: Vec::new(),
            is_literal: false,
        }
    }

    pub(crate) fn needs(&self, need: Feature) -> bool {
        self.terms.needs.contains(&need)
    }

    pub(crate) fn is_about_frames(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Agent(step) if step.is_about_frames()))
    }

    /// Why only the stand-in can play it.
    pub(crate) fn needs_the_stand_in(&self) -> Option<&'static str> {
        let of_step = |step: &Step| match step {
            Step::Agent(step)
                if step.frame.is_some()
                    || step.text.is_some()
                    || step.next.is_some()
                    || step.hook.is_some()
                    || step.raw_separators =>
            {
                Some("a real CLI cannot be made to write literal frames")
            }
            Step::Model(step) => {
                let step = model_step::parse(step).ok()?;
                let own_results = "a real CLI's tools give their own results";
                model_step::beyond_a_real_cli(&step)
                    .or(model_step::gives_a_result(&step).then_some(own_results))
            }
            _ => None,
        };
        self.terms.preempt.then_some(NO_PREEMPTION).or_else(|| self.steps.iter().find_map(of_step))
    }

    /// The words of the first send, if the scenario gives them.
    pub(crate) fn first_prompt(&self) -> Option<&str> {
        let first = self.steps.iter().find(|step| step.send().is_some());
        if let Some(Step::Op(Op::Send { text, .. })) = first { text.as_deref() } else { None }
    }
}
