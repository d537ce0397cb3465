//! The gate's capture: the traffic of any number of processes, and what passed between the host and its user.

use std::collections::BTreeMap;

use crate::{
    Protocol, Side,
    capture::{
        Aside, Body, Record, Refusal,
        observed::{Observed, Terms},
    },
    findings::{Coverage, Ledger, aside_summary},
    managed_agents,
    screen::{
        Screen,
        rules::{Conclusion, conclude},
    },
    stream_json,
    wire::json::{Parsed, fields},
};

pub(super) struct Judge {
    pub screen: Screen,
    agent: Agent,
}

enum Agent {
    /// Each process, with what the capture shows of it.
    Cli(BTreeMap<usize, (stream_json::Judge, Coverage)>, Coverage),
    Service(Box<managed_agents::Judge>, Box<managed_agents::Story>),
}

impl Judge {
    pub(super) fn new(terms: Terms, protocol: Protocol, ledger: &mut Ledger) -> Self {
        ledger.keep_to(terms.suite);
        let agent = match protocol {
            Protocol::StreamJson => Agent::Cli(BTreeMap::new(), ledger.coverage),
            Protocol::ManagedAgents => {
                Agent::Service(managed_agents::Judge::new(false, ledger).into(), Default::default())
            }
        };
        Self { screen: Screen::new(terms, protocol), agent }
    }

    pub(super) fn record(&mut self, record: Record<'_>, ledger: &mut Ledger) {
        let process = record.process;
        match (&record.body, &mut self.agent) {
            (Body::Aside(kind, aside), _) => {
                self.aside(record.line, process, *kind, *aside, ledger)
            }
            (_, Agent::Cli(processes, fresh)) => {
                let new = || {
                    (
                        stream_json::Judge::telling(stream_json::Story::new(
                            process,
                            Vec::new(),
                            Vec::new(),
                        )),
                        *fresh,
                    )
                };
                let (judge, coverage) = processes.entry(process).or_insert_with(new);
                ledger.session = process;
                ledger.coverage = *coverage;
                judge.record(record, ledger);
                *coverage = ledger.coverage;
            }
            (_, Agent::Service(judge, story)) => {
                story.record(ledger.next(record.line), &record);
                judge.record(record, ledger);
            }
        }
        let in_process = matches!(self.agent, Agent::Cli(..)).then_some(process);
        let told = match &mut self.agent {
            Agent::Cli(processes, _) => processes
                .get_mut(&process)
                .and_then(|(judge, _)| judge.story.as_mut())
                .map(|story| &mut story.told),
            Agent::Service(_, story) => Some(&mut story.told),
        };
        for (at, happening) in told.map(std::mem::take).unwrap_or_default() {
            self.screen.happened(at, in_process, happening, ledger);
        }
    }

    fn aside(
        &mut self,
        line: usize,
        process: usize,
        kind: Aside,
        aside: Parsed<'_>,
        ledger: &mut Ledger,
    ) {
        if kind != Aside::Observed {
            let at = ledger.mark(line, aside.text, aside.member);
            ledger.narrate(at, None, aside.text, || aside_summary(aside.json));
            return if kind == Aside::User {
                self.screen.user(at, aside.json)
            } else {
                self.screen.shown(at, aside.json, ledger)
            };
        }
        if let (Agent::Service(_, story), true) =
            (&mut self.agent, aside.json.get("logged").is_object())
        {
            let [session, event] = fields!(aside.json.get("logged"), "session", "event");
            let at = ledger.mark(line, event.to_value().to_string().as_bytes(), None);
            return story.logged(at, &session.str().unwrap_or_default(), event);
        }
        // A later release may observe more.
        let Ok(observed) = serde_json::from_value::<Observed>(aside.json.to_value()) else {
            return;
        };
        let at = ledger.mark(line, aside.text, aside.member);
        if let Some(summary) = observed.summary() {
            ledger.narrate(at, None::<Side>, aside.text, || summary);
        }
        if let (Observed::Started(argv), Agent::Cli(processes, fresh)) =
            (&observed, &mut self.agent)
        {
            let stories = processes.values().filter_map(|(judge, _)| judge.story.as_ref());
            let mut earlier: Vec<String> = Vec::new();
            for id in stories.flat_map(|story| story.sessions()) {
                earlier.retain(|session| session != id);
                earlier.push(id.clone());
            }
            let story = stream_json::Story::new(process, argv.clone(), earlier);
            processes.insert(process, (stream_json::Judge::telling(story), *fresh));
        }
        self.screen.observed(at, process, observed, ledger);
    }

    pub(super) fn finish(self, ledger: &mut Ledger) -> Result<Conclusion, Refusal> {
        match self.agent {
            Agent::Cli(processes, _) => {
                processes.into_values().try_for_each(|(judge, coverage)| {
                    ledger.coverage = coverage;
                    judge.finish(ledger)
                })?
            }
            Agent::Service(judge, _) => judge.finish(ledger)?,
        }
        Ok(conclude(&self.screen, ledger))
    }
}
