//! A scenario: a capture whose records are a script. `docs/scenarios.md` describes the notation.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    lifecycle, model_step,
    step::{HostStep, Op, Sight, Step},
};
use crate::{Protocol, capture::Feature, screen::FIRST_CONVERSATION};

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

#[derive(Deserialize)]
struct Header {
    protocol: Protocol,
    #[serde(default)]
    note: String,
    scenario: Terms,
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

    /// An error begins with its line number.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut lines = text.split('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let (header, first) = lines.next().unwrap_or(("", 1));
        let Header { protocol, note, scenario: terms } =
            serde_json::from_str(header).map_err(|error| format!("{first}: {error}"))?;
        let mut scenario =
            Self { note, text: text.to_owned(), terms, ..Self::empty(name, protocol) };
        for (line, number) in lines {
            scenario.add(line).map_err(|error| format!("{number}: {error}"))?;
        }
        match scenario.sends().count() {
            0 => {
                return Err(format!(
                    "{first}: the user never sends, so the host would not be tested"
                ));
            }
            1 => {}
            _ => scenario.terms.needs.push(Feature::Adapter),
        }
        scenario.is_literal =
            !scenario.has_model() && scenario.steps.iter().any(|step| step.frame().is_some());
        if protocol == Protocol::StreamJson && !scenario.has_model() {
            scenario.steps = lifecycle::supply(scenario.steps);
        }
        Ok(scenario)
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

    fn sends(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter_map(Step::send)
    }

    fn has_model(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Model(_)))
    }

    fn enter(&mut self, conversation: String) {
        let current = self.steps.iter().rev().find_map(|step| {
            if let Step::Conversation(name) = step { Some(&**name) } else { None }
        });
        if current.unwrap_or(FIRST_CONVERSATION) != conversation {
            self.terms.needs.push(Feature::Conversations);
            self.steps.push(Step::Conversation(conversation));
        }
    }

    fn add(&mut self, line: &str) -> Result<(), Box<dyn std::error::Error>> {
        let mut record: Map<String, Value> = serde_json::from_str(line)?;
        let from = record.shift_remove("from").unwrap_or_default();
        record.retain(|key, _| key != "note" && key != "t");
        let conversation =
            record.shift_remove("conversation").map(serde_json::from_value).transpose()?;
        self.enter(conversation.unwrap_or(FIRST_CONVERSATION.to_owned()));
        if matches!(self.steps.last(), Some(Step::Op(Op::Shutdown {}))) {
            return Err("no step can follow `shutdown`".into());
        }
        let step = match from.as_str() {
            Some("user") if record.contains_key("op") => {
                Step::Op(serde_json::from_value(record.into())?)
            }
            Some("user") => Step::Sees(serde_json::from_value(record.into())?),
            Some("host") => Step::Host(serde_json::from_value(record.into())?),
            Some("agent") => Step::Agent(serde_json::from_value(record.into())?),
            Some("model") => {
                let breaks = record.shift_remove("expect").map(serde_json::from_value::<Vec<_>>);
                self.breaks.extend(breaks.transpose()?.unwrap_or_default());
                Step::Model(record.into())
            }
            _ => return Err("`from` is not `user`, `model`, `host` or `agent`".into()),
        };
        let no_such_step = format!("{} has no such step", self.protocol);
        match &step {
            Step::Agent(step) if !step.suits(self.protocol) => return Err(no_such_step.into()),
            Step::Host(HostStep::Argv(_) | HostStep::NeverArgv(_))
                if self.protocol != Protocol::StreamJson =>
            {
                return Err(no_such_step.into());
            }
            Step::Agent(step)
                if step.frame.as_ref().is_some_and(|frame| !frame["type"].is_string()) =>
            {
                return Err("a `frame` needs a string `type`; use `text` for anything else".into());
            }
            Step::Agent(step) => self.breaks.extend(step.expect.iter().cloned()),
            Step::Model(step) => model_step::check(&model_step::parse(step)?, self.protocol)?,
            Step::Op(Op::Send { text: Some(text), .. }) if text.trim().is_empty() => {
                return Err("the `text` of a send is blank".into());
            }
            Step::Op(Op::Interrupt {}) => self.terms.needs.push(Feature::Interrupt),
            Step::Op(Op::Restart {}) => self.terms.needs.push(Feature::Restart),
            Step::Op(Op::Shutdown {}) => self.terms.needs.push(Feature::Adapter),
            Step::Op(Op::DefineOutcome { .. }) => self.terms.needs.push(Feature::Outcome),
            Step::Sees(Sight::TurnEnd { of, .. }) => {
                if let Some(unknown) = of.iter().find(|id| !self.sends().any(|sent| sent == *id)) {
                    return Err(format!("the user has not sent `{unknown}`").into());
                }
            }
            _ => {}
        }
        self.steps.push(step);
        let bounds_a_turn = |frame: &Value| {
            frame["type"] == "result"
                || frame["type"] == "command_lifecycle"
                || frame["subtype"] == "init"
        };
        let is_a_status = |frame: &Value| {
            frame["type"].as_str().is_some_and(|kind| kind.starts_with("session.status_"))
        };
        let mut after_history =
            self.steps.iter().skip_while(|step| step.send().is_none()).filter_map(Step::frame);
        match self.protocol {
            _ if !self.has_model() => Ok(()),
            Protocol::StreamJson if self.steps.iter().filter_map(Step::frame).any(bounds_a_turn) => Err("with `model` steps the agent writes `init`, lifecycle frames and results; change one with `next`".into()),
            Protocol::ManagedAgents if after_history.any(is_a_status) => Err("with `model` steps the service writes the statuses that follow the first send".into()),
            _ => Ok(()),
        }
    }
}
