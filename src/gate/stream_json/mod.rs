//! The gate's `claude`. Each [`process`] that the host starts is a relay to an agent that runs here,
//! on a clock that moves only when the script needs it to. The script goes to the process that got
//! its conversation's latest message. Any other is left to itself, and gives plain answers.

mod approach;
mod output;
mod process;
mod real;
mod saved;
mod script;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    path::Path,
    sync::mpsc::SyncSender,
    time::Duration,
};

use serde_json::{Value, json};

use self::{process::Process, world::World};
use super::{
    host_process::Event,
    stand_in::{Site, StandIn},
    state::{Flow, State, Wait},
};
use crate::agent::cli::is_permission;
use crate::{
    agent::{cli::PromptRoute, situation::Situation},
    capture::Feature,
    capture::observed::{Awaited, Observed},
    screen::FIRST_CONVERSATION,
    script::{placeholder, scenario::Scenario, step::Step},
    transport::{
        self,
        connection::Connection,
        environment::{Environment, prove_that_it_starts},
        interpreter,
        listener::Decoder,
        relay::{ADDRESS_FILE, Address, Report, ReportReader},
    },
};

/// Each scenario links to this copy. A symbolic link would hide which one it was started from.
pub(super) fn copy_binary(folder: &Path) -> io::Result<()> {
    for file in interpreter::files() {
        let path = folder.join(&file.name);
        crate::files::replace_in_folder(&path, &file.content)?;
        fs::set_permissions(path, file.permissions())?;
    }
    fs::copy(env::current_exe()?, folder.join("stand-in"))?;
    prove_that_it_starts(&folder.join("stand-in"))
}

#[derive(Default)]
pub(super) struct Cli {
    token: u64,
    world: World,
    /// By the id of their connection.
    processes: BTreeMap<usize, Process>,
    /// The process that got each conversation's latest message.
    latest: BTreeMap<String, usize>,
    /// The labels of the messages that this has taken account of.
    followed: BTreeSet<String>,
    conversation: String,
}

impl Cli {
    pub(super) fn new(scenario: &Scenario, allowed_flags: &[String], token: u64) -> Self {
        Self {
            token,
            world: World::new(scenario, allowed_flags.to_vec()),
            conversation: FIRST_CONVERSATION.to_owned(),
            ..Self::default()
        }
    }

    /// A prompt can arrive with a read, or when the wait for stdin runs out.
    fn follow_messages(&mut self, state: &State) {
        for (id, process) in &self.processes {
            let new = process.sends.iter().filter(|(label, _)| self.followed.insert(label.clone()));
            let sends = new.filter_map(|(label, _)| state.screen().send(label));
            self.latest.extend(sends.map(|send| (send.conversation.clone(), *id)));
        }
    }

    fn scripted(&self) -> Option<&Process> {
        self.processes.get(self.latest.get(&self.conversation)?)
    }
}

impl StandIn for Cli {
    type Message = Report;

    fn decoder(_: Duration) -> impl Decoder<Message = Report> + Clone + use<> {
        ReportReader::default()
    }

    fn offer(site: &Site<'_>, _: &mut Environment) -> io::Result<()> {
        let bin = site.folder.join("bin");
        fs::create_dir_all(bin.join("preload/shims"))?;
        for file in interpreter::files() {
            fs::hard_link(site.gate.folder().join(&file.name), bin.join(&file.name))?;
        }
        fs::hard_link(site.gate.folder().join("stand-in"), bin.join("claude"))
    }

    fn install(site: &Site<'_>, events: &SyncSender<Event<Report>>) -> io::Result<(Self, Value)> {
        let bin = site.folder.join("bin");
        let token = transport::random();
        let address = serde_json::to_vec(&Address {
            socket: site.address,
            token,
            program: site.cli.cloned(),
        })?;
        fs::write(bin.join(ADDRESS_FILE), address)?;
        let executable = bin.join("claude").to_string_lossy().into_owned();
        let start =
            json!({ "op": "start", "protocol": site.gate.protocol, "executable": executable });
        let mut cli = Self::new(site.scenario, &site.gate.allowed_flags, token);
        let seat = |program| real::Seat::new(program, site.folder, events.clone());
        cli.world.seat = site.cli.cloned().map(seat).transpose()?;
        cli.world.config = Some(site.folder.join("config"));
        cli.world.pace = site.gate.pace;
        cli.world.server_patience = site.gate.timeout / 2;
        // An agent under test may be a fake that has no use for a model.
        cli.world.has_fed_model = site.gate.tests_agent;
        Ok((cli, start))
    }

    fn handle(&mut self, connection: &Connection, report: Report, state: &mut State) -> Flow {
        let (world, id) = (&mut self.world, connection.id);
        let flow = match (report, self.processes.get_mut(&id)) {
            (Report::Hello(hello), None) if hello.token == self.token => {
                let (process, flow) = Process::start(connection.clone(), hello, world, state);
                self.processes.insert(id, process);
                flow
            }
            (report, Some(process)) => process.take(report, world, state),
            (_, None) => {
                connection.close();
                Ok(())
            }
        };
        self.follow_messages(state);
        self.processes.retain(|id, process| {
            !process.is_over() || self.latest.values().any(|latest| latest == id)
        });
        flow
    }

    fn switch_to(&mut self, conversation: &str) {
        conversation.clone_into(&mut self.conversation);
    }

    fn approach(&mut self, step: &Step, state: &mut State) -> Wait {
        let process = self.latest.get(&self.conversation).and_then(|id| self.processes.get_mut(id));
        approach::approach(step, process, &mut self.world, state)
    }

    fn perform(&mut self, step: &Step, state: &mut State) -> Flow {
        let process = self.latest.get(&self.conversation).and_then(|id| self.processes.get_mut(id));
        script::perform(step, process, &mut self.world, state)
    }

    fn settle(&mut self, is_script_over: bool, state: &mut State) -> Flow {
        self.world.tampering.holds &= self.scripted().is_some_and(Process::is_busy);
        let mut all = self.processes.iter_mut();
        all.try_for_each(|(id, process)| {
            let is_scripted = !is_script_over
                && (process.sends.is_empty() || self.latest.values().any(|latest| latest == id));
            process.settle(is_scripted, &mut self.world, state)
        })?;
        self.follow_messages(state);
        Ok(())
    }

    fn bind(&self, pattern: &Value, state: &State) -> Value {
        placeholder::bind(pattern, &|name| self.scripted()?.live(name, state)).unwrap_or_default()
    }

    fn situation(&self) -> Situation {
        self.scripted().map(|process| process.agent().situation()).unwrap_or_default()
    }

    fn open_calls(&self) -> Vec<String> {
        let reading = self.scripted().filter(|process| !process.has_unread());
        let requests = reading.into_iter().flat_map(|process| process.driver.awaited_requests());
        let prompts = requests.filter(|frame| is_permission(frame));
        prompts
            .filter_map(|frame| Some(frame["request"]["tool_use_id"].as_str()?.to_owned()))
            .collect()
    }

    fn is_heard(&self) -> bool {
        true
    }

    fn is_owed(&self, pattern: &Value, state: &mut State) -> Flow<bool> {
        let Some(process) = self.scripted() else { return Ok(true) };
        if *pattern != Self::interrupt() {
            let asks =
                process.asks.iter().filter(|(_, id)| pattern["response"]["request_id"] == **id);
            for (call, _) in asks {
                state.allow_by_default(call);
            }
            if process.agent().prompt_route() == PromptRoute::Tool
                && process.asks.values().any(|id| pattern["response"]["request_id"] == *id)
            {
                return Ok(process
                    .agent()
                    .open_prompts()
                    .iter()
                    .any(|(_, id)| pattern["response"]["request_id"] == **id));
            } else if !process.agent().reads_input() {
                process.cannot_be_asked(state);
            }
            return Ok(process.agent().reads_input());
        }
        let agent = process.agent();
        match agent.has_ended()
            || agent.is_leaving()
            || (process.read_at_interrupt && !agent.reads_input())
        {
            false => Ok(true),
            true if !state.screen().style.kills => {
                state.give_up_on(Awaited::Interrupt);
                Ok(false)
            }
            true if self.world.is_literal => {
                state.skip(Some(Feature::Interrupt), "the host interrupts by ending the process")
            }
            true => Ok(false),
        }
    }

    fn runs_on_without_input(&self) -> bool {
        let agent = self.scripted().map(Process::agent);
        agent.is_some_and(|agent| {
            agent.running().is_some()
                && !agent.reads_input()
                && !agent.is_leaving()
                && !agent.has_ended()
        })
    }

    fn leftovers(&self) -> Vec<Observed> {
        let alive = self.processes.values().filter(|process| !process.agent().has_ended());
        alive.filter_map(|process| process.number).map(Observed::ProcessLeft).collect()
    }

    /// A host can exit before the process that it started has made contact.
    fn is_drained(&self) -> bool {
        !self.latest.is_empty() && self.processes.values().all(Process::is_over)
    }

    fn interrupt() -> Value {
        json!({ "type": "control_request", "request": { "subtype": "interrupt" } })
    }

    fn standing(&self) -> Vec<String> {
        let Some(process) = self.scripted().or(self.processes.values().last()) else {
            return Vec::new();
        };
        let owed = process.owed(|_| true).map(|owed| format!("it owed {owed}"));
        [process.out.progress(), owed.unwrap_or("it owed no answer".to_owned())].into()
    }

    fn unread_answer(&self) -> Option<String> {
        self.scripted()
            .filter(|process| process.out.left_answer_unread())
            .map(|process| process.out.progress())
    }
}
