//! Reads a scenario, line by line, and refuses one that could not be played.

use std::{collections::HashSet, error::Error};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Scenario, Terms, lifecycle};
use crate::{
    Protocol,
    capture::Feature,
    screen::FIRST_CONVERSATION,
    script::{
        model_step,
        step::{HostStep, Op, Sight, Step},
    },
    wire::json::text,
};

#[derive(Deserialize)]
struct Header {
    protocol: Protocol,
    #[serde(default)]
    note: String,
    scenario: Terms,
}

/// A scenario so far, with what the next line is checked against.
struct Parser {
    scenario: Scenario,
    conversation: String,
    labels: HashSet<String>,
    has_model: bool,
    /// A step spells out a frame that the agent writes by itself when it has a model.
    spells_out_turns: bool,
}

impl Scenario {
    /// An error begins with its line number.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut lines = text.split('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let (header, first) = lines.next().unwrap_or(("", 1));
        let Header { protocol, note, scenario: terms } =
            serde_json::from_str(header).map_err(|error| format!("{first}: {error}"))?;
        let mut parser = Parser {
            scenario: Self { note, text: text.to_owned(), terms, ..Self::empty(name, protocol) },
            conversation: FIRST_CONVERSATION.to_owned(),
            labels: HashSet::new(),
            has_model: false,
            spells_out_turns: false,
        };
        for (line, number) in lines {
            parser.add(line).map_err(|error| format!("{number}: {error}"))?;
        }
        parser.finish().map_err(|error| format!("{first}: {error}"))
    }
}

impl Parser {
    fn add(&mut self, line: &str) -> Result<(), Box<dyn Error>> {
        let mut record: Map<String, Value> = serde_json::from_str(line)?;
        record.retain(|key, _| key != "note" && key != "t");
        let conversation =
            record.shift_remove("conversation").map(serde_json::from_value).transpose()?;
        self.enter(conversation.unwrap_or(FIRST_CONVERSATION.to_owned()));
        if matches!(self.scenario.steps.last(), Some(Step::Op(Op::Shutdown {}))) {
            return Err("no step can follow `shutdown`".into());
        }
        let step = self.read(record)?;
        self.check(&step)?;
        self.note(&step);
        self.scenario.steps.push(step);
        match self.scenario.protocol {
            _ if !(self.has_model && self.spells_out_turns) => Ok(()),
            Protocol::StreamJson => Err("with `model` steps the agent writes `init`, lifecycle frames and results; change one with `next`".into()),
            Protocol::ManagedAgents => Err("with `model` steps the service writes the statuses that follow the first send".into()),
        }
    }

    fn enter(&mut self, conversation: String) {
        if self.conversation != conversation {
            self.conversation.clone_from(&conversation);
            self.scenario.terms.needs.push(Feature::Conversations);
            self.scenario.steps.push(Step::Conversation(conversation));
        }
    }

    fn read(&mut self, mut record: Map<String, Value>) -> Result<Step, Box<dyn Error>> {
        let from = record.shift_remove("from").unwrap_or_default();
        Ok(match text(&from) {
            "user" if record.contains_key("op") => Step::Op(serde_json::from_value(record.into())?),
            "user" => Step::Sees(serde_json::from_value(record.into())?),
            "host" => Step::Host(serde_json::from_value(record.into())?),
            "agent" => Step::Agent(serde_json::from_value(record.into())?),
            "model" => {
                if let Some(rules) = record.shift_remove("expect") {
                    self.scenario.breaks.extend(serde_json::from_value::<Vec<_>>(rules)?);
                }
                Step::Model(record.into())
            }
            _ => return Err("`from` is not `user`, `model`, `host` or `agent`".into()),
        })
    }

    fn check(&self, step: &Step) -> Result<(), String> {
        let protocol = self.scenario.protocol;
        let no_such_step = || Err(format!("{protocol} has no such step"));
        match step {
            Step::Agent(step) if !step.suits(protocol) => no_such_step(),
            Step::Host(HostStep::Argv(_) | HostStep::NeverArgv(_))
                if protocol != Protocol::StreamJson =>
            {
                no_such_step()
            }
            _ if step.frame().is_some_and(|frame| !frame["type"].is_string()) => {
                Err("a `frame` needs a string `type`; use `text` for anything else".into())
            }
            Step::Model(step) => model_step::check(&model_step::parse(step)?, protocol),
            Step::Op(Op::Send { text: Some(text), .. }) if text.trim().is_empty() => {
                Err("the `text` of a send is blank".into())
            }
            Step::Sees(Sight::TurnEnd { of, .. })
                if let Some(unknown) = of.iter().find(|id| !self.labels.contains(*id)) =>
            {
                Err(format!("the user has not sent `{unknown}`"))
            }
            _ => Ok(()),
        }
    }

    fn note(&mut self, step: &Step) {
        let needs = &mut self.scenario.terms.needs;
        match step {
            Step::Agent(step) => self.scenario.breaks.extend(step.expect.iter().cloned()),
            Step::Model(_) => self.has_model = true,
            Step::Op(Op::Interrupt {}) => needs.push(Feature::Interrupt),
            Step::Op(Op::Restart {}) => needs.push(Feature::Restart),
            Step::Op(Op::Shutdown {}) => needs.push(Feature::Adapter),
            Step::Op(Op::DefineOutcome { .. }) => needs.push(Feature::Outcome),
            _ => {}
        }
        if let Some(label) = step.send() {
            self.labels.insert(label.clone());
        }
        if let Some(frame) = step.frame() {
            let kind = text(&frame["type"]);
            self.spells_out_turns |= match self.scenario.protocol {
                Protocol::StreamJson => {
                    matches!(kind, "result" | "command_lifecycle") || frame["subtype"] == "init"
                }
                // What comes before the first send is the session's history.
                Protocol::ManagedAgents => {
                    kind.starts_with("session.status_") && !self.labels.is_empty()
                }
            };
        }
    }

    fn finish(self) -> Result<Scenario, &'static str> {
        let Self { mut scenario, has_model, .. } = self;
        match scenario.steps.iter().filter_map(Step::send).count() {
            0 => return Err("the user never sends, so the host would not be tested"),
            1 => {}
            _ => scenario.terms.needs.push(Feature::Adapter),
        }
        scenario.is_literal =
            !has_model && scenario.steps.iter().any(|step| step.frame().is_some());
        if scenario.protocol == Protocol::StreamJson && !has_model {
            scenario.steps = lifecycle::supply(scenario.steps);
        }
        Ok(scenario)
    }
}
