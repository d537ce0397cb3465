//! One start of `claude`: its agent, and the input that the host gives it.

mod abilities;
mod effects;
mod unscripted;

use std::{collections::HashMap, time::Instant};

use serde_json::Value;

use super::{output::Output, real::Real, world::World};
use crate::{
    Side,
    agent::cli::{Driver, Effect, Input, PromptId, Status, kind_of, remote},
    capture::{
        observed::{Awaited, Observed},
        writer,
    },
    gate::state::{Flow, State, Stop},
    screen::Send,
    transport::{
        connection::Connection,
        disk::read_text,
        relay::{Hello, Order, Report},
        stdio::Arrival,
    },
    wire::text::clip,
};

pub(super) struct Process {
    /// Its number in the capture. A probe such as `--version` has none.
    pub number: Option<usize>,
    pub driver: Driver,
    real: Option<Real>,
    pub out: Output,
    started: Instant,
    /// Until when an MCP server may take for its answer.
    server_deadline: Instant,
    /// The user's messages that it has got, by their labels.
    pub sends: Vec<(String, PromptId)>,
    /// The id of the permission request for each call.
    pub asks: HashMap<String, String>,
    /// While it does not read: what has come, from the first prompt on.
    pub unread: Option<Vec<Vec<u8>>>,
    /// Its stdin was open when the user pressed stop.
    pub read_at_interrupt: bool,
    /// The model was not being asked when the script had its latest answer for it.
    pub missed_a_step: bool,
}

impl Process {
    pub(super) fn start(
        connection: Connection,
        hello: Hello,
        world: &mut World,
        state: &mut State,
    ) -> (Self, Flow) {
        let argv = hello.start.argv.clone();
        let read = |path: &str| read_text(&hello.start.cwd.join(path));
        state.recorder.secrets.learn_command_line(&argv, read);
        let (mut driver, real) = world.start(hello.start, &connection);
        let (real, started) = match real.transpose() {
            Ok(real) => (real, Ok(())),
            Err(error) => (None, Err(Stop::Broken(error.to_string()))),
        };
        driver.known_prompts = state.screen().unsent().map(|send| send.text.clone()).collect();
        let out = Output::new(connection, hello.stdout, !state.screen().has_adapter());
        let mut process = Self {
            number: None,
            driver,
            real,
            out,
            started: Instant::now(),
            server_deadline: Instant::now(),
            sends: Vec::new(),
            asks: HashMap::new(),
            unread: None,
            read_at_interrupt: false,
            missed_a_step: false,
        };
        let flow = started.and_then(|()| process.begin(argv, world, state));
        (process, flow)
    }

    fn begin(&mut self, argv: Vec<String>, world: &mut World, state: &mut State) -> Flow {
        state.spend(argv.iter().map(String::len).sum::<usize>() + 4096)?;
        let effects = self.driver.on(world.now, Input::Time);
        if self.agent().reads_input() {
            self.out.order(Order::Read);
        }
        if !self.agent().has_ended() || effects.iter().any(Effect::is_traffic) {
            self.number = Some(world.processes);
            world.processes += 1;
            state.was_contacted = true;
            self.record(Side::Host, &writer::observed(&Observed::Started(argv.clone())), state);
            world.starts.push(argv.clone());
        }
        self.carry_out(effects, world, state)?;
        // With the user's message among its arguments, there is no need to wait for more on stdin.
        let has_prompt = self.agent().awaits_plain_text() && self.agent().next_timer().is_some();
        let holds_message = |send: &Send| argv.iter().any(|word| word.contains(&send.text));
        if has_prompt
            && !world.waits_for_stdin
            && (!state.screen().has_adapter() || state.screen().unsent().any(holds_message))
        {
            self.feed(Input::StdinClosed, world, state)
        } else {
            Ok(())
        }
    }

    pub(super) fn agent(&self) -> &dyn Status {
        self.driver.status()
    }

    /// Whether a real program, or an MCP server, is still at work on what it has been given.
    pub(super) fn is_busy(&self) -> bool {
        let agent = self.agent();
        let awaits_server = agent.awaits_server() && Instant::now() < self.server_deadline;
        !agent.has_ended()
            && (awaits_server
                || self.real.as_ref().is_some_and(|real| real.is_busy(agent.readiness())))
    }

    /// The same, or it has a timer whose time has come.
    pub(super) fn is_catching_up(&self, world: &World) -> bool {
        self.is_busy()
            || (self.real.is_some()
                && self.agent().next_timer().is_some_and(|due| due <= world.now))
    }

    pub(super) fn may_be_saving(&self) -> bool {
        self.real.as_ref().is_some_and(Real::may_be_saving)
    }

    pub(super) fn is_over(&self) -> bool {
        self.out.is_gone() && self.agent().has_ended()
    }

    pub(super) fn take(&mut self, report: Report, world: &mut World, state: &mut State) -> Flow {
        self.out.note(&report);
        match report {
            Report::Arrival(Arrival::Stdin(bytes)) => {
                state.spend(bytes.len())?;
                match &mut self.unread {
                    Some(unread) if state.note_sends_in(&bytes) || !unread.is_empty() => {
                        unread.push(bytes)
                    }
                    _ if bytes.is_empty() => self.feed(Input::StdinClosed, world, state)?,
                    _ => self.feed(Input::Stdin(&bytes), world, state)?,
                }
                Ok(())
            }
            Report::Arrival(Arrival::Signal(number)) => {
                self.feed(Input::Signal(number), world, state)
            }
            Report::Server(number, line) => {
                state.spend(line.as_ref().map_or(0, Vec::len))?;
                self.feed(Input::Server(number, line.as_deref()), world, state)
            }
            Report::Gone => self.feed(Input::Signal(9), world, state),
            Report::Program(event) => {
                if let Some(real) = &mut self.real {
                    real.last_active = Instant::now();
                }
                match &event {
                    remote::Event::Stdout(line) => state.spend_of_agent(line.len())?,
                    remote::Event::Exited(status)
                        if self.has_open_send(state)
                            && self.agent().reads_input()
                            && !self.out.ends_with_a_result() =>
                    {
                        state.observe(Observed::AgentQuit(*status))
                    }
                    _ => state.spend_of_agent(0)?,
                }
                self.feed(Input::Remote(event), world, state)
            }
            _ => Ok(()),
        }
    }

    /// Reads all that has waited, at once.
    pub(super) fn resume_reading(&mut self, world: &mut World, state: &mut State) -> Flow {
        let unread = self.unread.take().unwrap_or_default();
        self.feed(Input::Stdin(&unread.concat()), world, state)?;
        if unread.iter().any(Vec::is_empty) {
            self.feed(Input::StdinClosed, world, state)
        } else {
            Ok(())
        }
    }

    /// All that comes of it is carried out, so that the capture is whole even where something stops the script.
    pub(super) fn feed(&mut self, input: Input<'_>, world: &mut World, state: &mut State) -> Flow {
        if let (Some(real), Input::Time) = (&mut self.real, &input) {
            real.last_active = Instant::now();
        }
        self.driver.push(world.now, input);
        let mut flow = Ok(());
        while let Some(effects) =
            world.tampering_if(!self.sends.is_empty(), |tampering| self.driver.pull(tampering))
        {
            flow = flow.and(self.carry_out(effects, world, state));
        }
        flow
    }

    fn record(&self, from: Side, members: &str, state: &mut State) {
        if let Some(number) = self.number {
            state.recorder.add_of_process(number, from, members);
        }
    }

    pub(super) fn has_unread(&self) -> bool {
        self.unread.as_ref().is_some_and(|unread| !unread.is_empty())
    }

    pub(super) fn prompt_of(&self, label: &str) -> Option<PromptId> {
        self.sends.iter().find(|(sent, _)| sent == label).map(|(_, prompt)| *prompt)
    }

    fn has_open_send(&self, state: &State) -> bool {
        self.sends.iter().any(|(label, _)| state.screen().is_open(label))
    }

    /// What a placeholder stands for. A message without a uuid has a name, and no value.
    pub(super) fn live(&self, name: &str, state: &State) -> Option<Option<String>> {
        let session = match name {
            "SESSION" => Some(self.agent().session_id().to_owned()),
            "DIALOG" => self.agent().host_dialog().map(str::to_owned),
            _ => None,
        };
        let arrival =
            self.prompt_of(name).and_then(|_| state.screen().send(name)?.arrival.as_ref());
        arrival
            .map(|arrival| arrival.id.clone())
            .or(session.or(self.asks.get(name).cloned()).map(Some))
    }

    /// The first of the chosen requests that the agent waits on. A script may leave its own open.
    pub(super) fn owed(&self, chosen: impl Fn(&Value) -> bool) -> Option<Awaited> {
        let request = self.driver.awaited_requests().find(|frame| chosen(frame))?;
        let id = clip(request["request_id"].as_str().unwrap_or_default(), 48);
        Some(Awaited::Answer(format!("{} {id}", kind_of(request))))
    }
}
