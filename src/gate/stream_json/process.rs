//! One start of `claude`: it feeds its agent, and carries out the effects.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{output::Out, real::Real, world::World};
use crate::{
    Side,
    agent::cli::{Driver, Effect, Fact, Input, PromptId, PromptRoute, Status, kind_of, remote},
    capture::Feature,
    capture::{
        observed::{Awaited, Observed},
        writer,
    },
    gate::state::{Ability, Flow, State, Stop},
    screen::{Place, Send},
    transport::{
        connection::Connection,
        disk::read_text,
        relay::{Hello, Order, Report},
        stdio::Arrival,
    },
    wire::text::clip,
};

/// As long as the CLI waits for more of a prompt on stdin.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);
const MOST_LINES: usize = 100_000;

pub(super) struct Process {
    /// Its number in the capture. A probe such as `--version` has none.
    pub number: Option<usize>,
    pub driver: Driver,
    real: Option<Real>,
    pub out: Out,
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
        let out = Out::new(connection, hello.stdout, !state.screen().has_adapter());
        let (number, sends, asks, unread) = Default::default();
        let mut process = Self {
            number,
            driver,
            real,
            out,
            started: Instant::now(),
            server_deadline: Instant::now(),
            sends,
            asks,
            unread,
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
            (world.processes, state.was_contacted) = (world.processes + 1, true);
            self.record(Side::Host, &writer::observed(&Observed::Started(argv.clone())), state);
            world.starts.push(argv.clone());
        }
        self.carry_out(effects, world, state)?;
        // With the user's message among its arguments, there is no need to wait for more on stdin.
        let has_prompt = self.agent().awaits_plain_text() && self.agent().next_timer().is_some();
        let holds_message = |send: &Send| argv.iter().any(|word| word.contains(&send.text));
        match has_prompt
            && !world.waits_for_stdin
            && (!state.screen().has_adapter() || state.screen().unsent().any(holds_message))
        {
            true => self.feed(Input::StdinClosed, world, state),
            false => Ok(()),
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
                    Some(unread) if state.spot(&bytes) || !unread.is_empty() => unread.push(bytes),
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
                self.real.iter_mut().for_each(|real| real.last_active = Instant::now());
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
        match unread.iter().any(Vec::is_empty) {
            true => self.feed(Input::StdinClosed, world, state),
            false => Ok(()),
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

    pub(super) fn carry_out(
        &mut self,
        effects: Vec<Effect>,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        let mut flow = Ok(());
        for effect in effects {
            match effect {
                Effect::Record(from, members) => {
                    if from == Side::Agent
                        && members.starts_with(r#""frame""#)
                        && self.agent().writes_frames()
                    {
                        self.keep_pace(world, state);
                    }
                    self.record(from, &members, state);
                    flow = flow
                        .and_then(|()| if from == Side::Host { state.spend(0) } else { Ok(()) });
                }
                Effect::Stdout { line, frame, options } => {
                    if let (Some(call), Some(id)) =
                        (frame["request"]["tool_use_id"].as_str(), frame["request_id"].as_str())
                        && frame["request"]["subtype"] == "can_use_tool"
                    {
                        self.asks.insert(call.to_owned(), id.to_owned());
                    }
                    let is_answer = !self.agent().writes_frames();
                    let kind = if is_answer { "the answer".to_owned() } else { kind_of(&frame) };
                    self.out.write_line(line.as_bytes(), kind, &options);
                    if is_answer || (frame["type"] == "result" && self.out.awaits_answer) {
                        self.out.mark_answer();
                    }
                    self.out.awaits_answer = self.has_open_send(state);
                }
                Effect::Stderr(text) => self.out.order(Order::Stderr(text.as_bytes())),
                Effect::File(change) => {
                    flow = flow.and(
                        world
                            .sessions
                            .apply(change)
                            .map_err(|error| Stop::Broken(error.to_string())),
                    )
                }
                Effect::Server(order) => {
                    self.server_deadline = Instant::now() + world.server_patience;
                    self.out.order(Order::Server(order))
                }
                Effect::Fact(Fact::PromptToolCalled { call, tool, input }) => {
                    let request =
                        self.agent().open_prompts().into_iter().find(|(open, _)| *open == call);
                    let id = request.and_then(|(_, id)| id.as_str()).unwrap_or_default().to_owned();
                    self.asks.insert(call.clone(), id);
                    self.record(
                        Side::Host,
                        &writer::observed(&Observed::PromptToolCalled { call, tool, input }),
                        state,
                    )
                }
                Effect::Fact(Fact::PromptToolAnswered { call, verdict }) => self.record(
                    Side::Host,
                    &writer::observed(&Observed::PromptToolAnswered { call, verdict }),
                    state,
                ),
                Effect::Fact(Fact::Fatal) => flow = Err(Stop::Stuck),
                Effect::Fact(Fact::NoSuchTool(name)) => state
                    .miss(None, format!("the host's flags leave out the tool {}", clip(&name, 80))),
                Effect::Fact(Fact::Prompted(prompt, _)) => {
                    flow = flow.and(self.prompted(prompt, world, state))
                }
                Effect::Fact(Fact::TurnEnded { .. } | Fact::RemoteTurnEnded) => {
                    self.note_abilities(state)
                }
                Effect::Remote(order) => {
                    if let Some(real) = &mut self.real {
                        real.last_active = Instant::now();
                        flow = flow.and(
                            real.running
                                .obey(order)
                                .map_err(|error| Stop::Broken(error.to_string())),
                        );
                    }
                }
                Effect::Exit(status) => self.out.order(Order::Exit(status)),
            }
        }
        match self.out.line_count() > MOST_LINES {
            true => Err(Stop::Broken(format!(
                "the scenario has the agent write more than {MOST_LINES} lines"
            ))),
            false => flow,
        }
    }

    fn keep_pace(&mut self, world: &World, state: &mut State) {
        thread::sleep(world.pace);
        state.paused += world.pace;
        self.real.iter_mut().for_each(|real| real.last_active = Instant::now());
    }

    fn record(&self, from: Side, members: &str, state: &mut State) {
        self.number
            .into_iter()
            .for_each(|number| state.recorder.add_of_process(number, from, members));
    }

    /// The prompt is on record by now, so the screen knows which of the user's messages it holds.
    fn prompted(&mut self, prompt: PromptId, world: &mut World, state: &mut State) -> Flow {
        let (screen, place) = (state.screen(), self.number.map(Place::Process));
        let here = screen
            .sends()
            .filter(|send| send.arrival.as_ref().map(|arrival| &arrival.place) == place.as_ref());
        let new: Vec<_> = here.filter(|send| self.prompt_of(&send.label).is_none()).collect();
        let Some(arrival) = new.first().and_then(|send| send.arrival.as_ref()) else {
            self.driver.push(world.now, Input::Release(prompt));
            return Ok(());
        };
        let has_priority = screen
            .heard()
            .next_back()
            .is_some_and(|(_, frame)| frame["priority"] == "now" || frame["priority"] == "later");
        let jumps_the_queue = has_priority && self.has_open_send(state) && !screen.is_making_way();
        let (has_uuid, is_hosts_own) = (
            arrival.id.is_some(),
            world.first_prompt.take().is_some_and(|words| !arrival.text.contains(&words)),
        );
        self.sends.extend(new.iter().map(|send| (send.label.clone(), prompt)));
        self.out.awaits_answer = true;
        if is_hosts_own {
            state.miss(None, "the host sends a prompt of its own, and not $TURNSPEC_PROMPT");
        }
        match () {
            _ if world.preempts && !has_uuid => state.skip(
                Some(Feature::Preempt),
                "the host's messages have no uuid, so no notice can name one",
            ),
            _ if world.is_literal && jumps_the_queue => state.skip(
                Some(Feature::FollowUp),
                "the host gives its follow-ups a priority, and the scenario is about plain ones",
            ),
            _ if world.is_about_frames && !self.agent().writes_frames() => state
                .skip(None, "it is about frames, and the host asks for `text` or `json` output"),
            _ => Ok(()),
        }
    }

    fn note_abilities(&self, state: &mut State) {
        let agent = self.agent();
        let abilities = [
            (
                Ability::Has(Feature::Ask),
                matches!(agent.prompt_route(), PromptRoute::Stdio | PromptRoute::Tool),
            ),
            (Ability::AsksQuestions, agent.has_tool("AskUserQuestion")),
            (Ability::Has(Feature::Preempt), agent.host_declared_preempt()),
            (Ability::Has(Feature::Hooks), agent.host_has_hooks()),
            (Ability::Has(Feature::Mcp), !agent.host_tools().is_empty()),
            (Ability::Has(Feature::Dialog), agent.host_dialog().is_some()),
            (Ability::Has(Feature::Structured), agent.host_schema().is_some()),
            (
                Ability::SendsUuids,
                self.sends.iter().all(|(label, _)| self.live(label, state).flatten().is_some()),
            ),
            (Ability::ReadsFrames, agent.writes_frames()),
            (Ability::BuiltInTool, agent.has_tool("Bash")),
            (Ability::FetchTool, agent.has_tool("WebFetch")),
            (Ability::Subagents, agent.has_tool("Agent")),
            (Ability::HidesReads, self.out.hides_reads),
        ];
        let shown = abilities.into_iter().filter(|(_, has)| *has && !self.sends.is_empty());
        state.abilities.extend(shown.map(|(name, _)| name));
    }

    /// Does what needs no script. While it is scripted, that is only what no message of the user's is in.
    pub(super) fn settle(
        &mut self,
        is_scripted: bool,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        for number in self.real.iter().flat_map(|real| real.running.sleepers()).collect::<Vec<_>>()
        {
            self.feed(Input::Remote(remote::Event::Sleeping(number)), world, state)?;
        }
        if self.is_catching_up(world) && !self.is_busy() {
            self.feed(Input::Time, world, state)?;
        }
        let is_spent =
            !self.agent().reads_input() && !self.has_open_send(state) && !self.sends.is_empty();
        // Until it has a message of the user's, nothing in the script is for it.
        let is_free = |process: &Self| {
            !is_scripted || is_spent || process.sends.is_empty() || process.agent().is_leaving()
        };
        let is_side_call =
            self.number.is_some_and(|number| state.screen().is_process_a_side_call(number));
        if is_free(self) && (is_side_call || !self.sends.is_empty()) {
            self.driver.pauses = false;
            self.resume_reading(world, state)?;
            self.feed(Input::EndOfScript, world, state)?;
        }
        let waits_for_stdin =
            self.agent().awaits_plain_text() && self.started.elapsed() < STDIN_PATIENCE;
        while (is_free(self) || self.runs_hosts_own_prompt())
            && !waits_for_stdin
            && self.push_on(world, state)?
        {}
        if !world.tampering.holds {
            self.out.flush();
        }
        Ok(())
    }

    pub(super) fn runs_hosts_own_prompt(&self) -> bool {
        let is_own = |prompts: Vec<_>| {
            !prompts.is_empty() && self.sends.iter().all(|(_, prompt)| !prompts.contains(prompt))
        };
        self.agent().running().is_some_and(is_own)
    }

    /// Takes one step that needs nothing from the host, and returns whether there was one.
    pub(super) fn push_on(&mut self, world: &mut World, state: &mut State) -> Flow<bool> {
        if self.is_busy() {
            return Ok(false);
        } else if self.driver.is_paused() {
            self.feed(Input::Time, world, state)?;
        } else if let Some(model_request) = self.agent().model_request() {
            let answer = world.plain_answer(&model_request);
            self.feed(Input::Model(answer), world, state)?;
        } else if let Some(due) =
            self.agent().next_timer().filter(|_| self.owed(|_| true).is_none())
        {
            world.now = world.now.max(due);
            self.feed(Input::Time, world, state)?;
        } else {
            return Ok(false);
        }
        Ok(true)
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

    /// For a scenario that needs a permission prompt, where the agent is at rest and has sent none.
    pub(super) fn explain_missing_prompt(&self, state: &mut State) {
        let (agent, no_flag) = (
            self.agent(),
            "the CLI is started without `--permission-prompt-tool`, so it never asks",
        );
        match agent.prompt_route() {
            // It may ask its user from a hook.
            PromptRoute::Nowhere if agent.host_has_hooks() => {
                state.miss(Some(Feature::Ask), no_flag)
            }
            PromptRoute::Nowhere => state.lack(Feature::Ask, no_flag),
            PromptRoute::Suppressed => {
                state.lack(Feature::Ask, "the CLI runs in the mode `dontAsk`, so it never asks")
            }
            PromptRoute::OutOfSight => state.miss(
                Some(Feature::Ask),
                "the gate cannot see the calls of the host's prompt tool",
            ),
            PromptRoute::Stdio if !agent.reads_input() => self.cannot_be_asked(state),
            PromptRoute::Stdio | PromptRoute::Tool => state.miss(
                Some(Feature::Ask),
                "the host's mode, rules or hooks decide without a prompt",
            ),
        }
    }

    /// For a scenario that needs an answer when stdin has been closed.
    pub(super) fn cannot_be_asked(&self, state: &mut State) {
        // A host with a process for each message leaves background work with an earlier one. The turns
        // then take the script's steps in another order, and the call that was to ask is never made.
        if self.missed_a_step && self.number > Some(0) {
            return;
        }
        match self.agent().host_takes_prompts() && !state.screen().is_skipped() {
            true => state.give_up_on(Awaited::Answer("a request of the agent's".to_owned())),
            false => state.miss(
                Some(Feature::Ask),
                "the host closes stdin after its prompt, so it cannot be asked",
            ),
        }
    }
}
