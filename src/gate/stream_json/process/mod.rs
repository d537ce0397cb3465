//! One start of `claude`. It feeds its agent, carries out the agent's [`effects`], and passes its
//! [`truth`] on to the user.

mod effects;
mod truth;

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    dictation::Dictation,
    output::{Out, kind_of},
    world::{World, has_words},
};
use crate::{
    Evidence::Wire,
    Side,
    agent::cli::{Agent, Input, Output, PromptId},
    check::gate_rules::UNWANTED_FRAME,
    gate::{
        state::State,
        stop::{Flow, fail},
    },
    script::placeholder::HALF,
    stream_json::rules::STDIN_CLOSED_EARLY,
    transport::{
        connection::Connection,
        relay::{Hello, Order, Report},
        stdio::{Arrival, read_text},
    },
    wire::text::clip,
};

/// As long as the CLI waits for more of a prompt on stdin.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Process {
    pub number: usize,
    pub agent: Agent,
    pub out: Out,
    argv: Vec<String>,
    started: Instant,
    /// A probe such as `--version` has no capture.
    is_probe: bool,
    /// The user's messages that it has got.
    sends: Vec<Send>,
    /// The id of the permission request for each call.
    pub asks: HashMap<String, String>,
    pub dictation: Dictation,
    /// While it does not read: what has come, from the first prompt on.
    pub unread: Option<Vec<Vec<u8>>>,
    /// It stops before its next turn, and keeps back what follows.
    pub pauses: bool,
    kept_back: VecDeque<Output>,
    /// Its stdin was open when the user pressed stop.
    pub read_at_interrupt: bool,
    /// The last answer of a turn that nobody prompted.
    epilogue: Option<String>,
}

struct Send {
    prompt: PromptId,
    label: String,
    uuid: Option<String>,
    is_clear: bool,
}

/// Spells out the stand-in for half a surrogate pair.
fn with_half(text: &str, half: &str) -> String {
    text.replace(HALF, half)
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
        state.transcript.secrets.learn_command_line(&argv, read);
        world.now += 1;
        let (agent, outputs) = Agent::start(world.setup(hello.start), &world.sessions, world.now);
        let is_probe =
            agent.has_ended() && !outputs.iter().any(|output| matches!(output, Output::Fact(_)));
        let mut process = Self {
            number: world.captures,
            agent,
            out: Out::new(connection, hello.stdout, !state.user.has_adapter),
            argv,
            started: Instant::now(),
            is_probe,
            sends: Vec::new(),
            asks: HashMap::new(),
            dictation: Dictation::default(),
            unread: None,
            pauses: false,
            kept_back: VecDeque::new(),
            read_at_interrupt: false,
            epilogue: None,
        };
        let flow = process.begin(outputs, world, state);
        (process, flow)
    }

    fn begin(&mut self, outputs: Vec<Output>, world: &mut World, state: &mut State) -> Flow {
        state.spend(self.argv.iter().map(String::len).sum::<usize>() + 4096)?;
        if self.agent.reads_input() {
            self.out.order(Order::Read);
        }
        if self.is_probe {
            return self.carry_out(outputs, world, state);
        }
        state.transcript.begin(self.number, &self.argv);
        (world.captures, state.was_contacted) = (world.captures + 1, true);
        self.carry_out(outputs, world, state)?;
        if let Some(words) = world.unwanted_starts.iter().find(|words| has_words(&self.argv, words))
        {
            return fail(
                &UNWANTED_FRAME,
                Wire,
                format!("the scenario rules out the arguments {}", clip(&words.join(" "), 160)),
            );
        }
        world.starts.push(self.argv.clone());
        // With the user's message among its arguments, there is no need to wait for more on stdin.
        let has_prompt = self.agent.awaits_plain_text() && self.agent.next_timer().is_some();
        if has_prompt
            && (!state.user.has_adapter || state.user.spot(self.argv.join(" ").as_bytes()))
        {
            self.feed(Input::StdinClosed, world, state)?;
        }
        Ok(())
    }

    pub(super) fn take(&mut self, report: Report, world: &mut World, state: &mut State) -> Flow {
        self.out.note(&report);
        match report {
            Report::Arrival(Arrival::Stdin(bytes)) => {
                state.spend(bytes.len())?;
                match &mut self.unread {
                    Some(unread) if state.user.spot(&bytes) || !unread.is_empty() => {
                        unread.push(bytes)
                    }
                    _ => self.read(&bytes, world, state)?,
                }
                Ok(())
            }
            Report::Arrival(Arrival::Signal(number)) => self.signal(number, world, state),
            Report::Gone => self.signal(9, world, state),
            _ => Ok(()),
        }
    }

    fn read(&mut self, bytes: &[u8], world: &mut World, state: &mut State) -> Flow {
        self.feed(
            if bytes.is_empty() { Input::StdinClosed } else { Input::Stdin(bytes) },
            world,
            state,
        )
    }

    /// Reads all that has waited, at once.
    pub(super) fn resume_reading(&mut self, world: &mut World, state: &mut State) -> Flow {
        let unread = self.unread.take().unwrap_or_default();
        self.feed(Input::Stdin(&unread.concat()), world, state)?;
        unread
            .iter()
            .filter(|bytes| bytes.is_empty())
            .try_for_each(|end| self.read(end, world, state))
    }

    fn signal(&mut self, number: u8, world: &mut World, state: &mut State) -> Flow {
        if !self.agent.has_ended() {
            self.record(Side::Host, format_args!(r#""signal":{number}"#), state);
        }
        self.feed(Input::Signal(number), world, state)
    }

    pub(super) fn feed(&mut self, input: Input<'_>, world: &mut World, state: &mut State) -> Flow {
        let outputs = self.agent.on(world.now, input);
        self.carry_out(outputs, world, state)
    }

    /// Does what needs no script. While it is scripted, that is only what no message of the user's is in.
    pub(super) fn settle(
        &mut self,
        is_scripted: bool,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        let is_spent =
            |own: &Self, state: &State| !own.agent.reads_input() && !own.has_open_send(state);
        let is_free = !is_scripted || is_spent(self, state);
        if is_free && !self.sends.is_empty() {
            self.pauses = false;
            self.resume_reading(world, state)?;
            self.feed(Input::EndOfDictation, world, state)?;
        }
        let waits_for_stdin =
            self.agent.awaits_plain_text() && self.started.elapsed() < STDIN_PATIENCE;
        while (is_free || self.runs_hosts_own_prompt(world))
            && !waits_for_stdin
            && self.push_on(world, state)?
        {}
        self.out.flush();
        Ok(())
    }

    pub(super) fn runs_hosts_own_prompt(&self, world: &World) -> bool {
        let is_own = |prompts: Vec<_>| {
            (world.is_dictated || !prompts.is_empty()) && self.labels_of(&prompts).is_empty()
        };
        self.agent.is_running_by_itself() && self.agent.running().is_some_and(is_own)
    }

    /// Takes one step that needs nothing from the host, and returns whether there was one.
    pub(super) fn push_on(&mut self, world: &mut World, state: &mut State) -> Flow<bool> {
        if self.is_paused() {
            self.feed(Input::Time, world, state)?;
        } else if let Some(wish) = self.agent.wish() {
            let answer = world.plain_answer(&wish);
            self.feed(Input::Model(answer), world, state)?;
        } else if let Some(due) =
            self.agent.next_timer().filter(|_| self.owed_unscripted().is_none())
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

    pub(super) fn is_paused(&self) -> bool {
        !self.kept_back.is_empty()
    }

    pub(super) fn labels(&self) -> usize {
        self.sends.len()
    }

    pub(super) fn labels_of(&self, prompts: &[PromptId]) -> Vec<String> {
        self.sends
            .iter()
            .filter(|send| prompts.contains(&send.prompt))
            .map(|send| send.label.clone())
            .collect()
    }

    pub(super) fn prompt_of(&self, label: &str) -> Option<PromptId> {
        self.sends.iter().find(|send| send.label == label).map(|send| send.prompt)
    }

    fn has_open_send(&self, state: &State) -> bool {
        self.sends.iter().any(|send| state.user.is_open(&send.label))
    }

    /// What a placeholder stands for. A message without a uuid has a name, and no value.
    pub(super) fn live(&self, name: &str) -> Option<Option<String>> {
        let session = (name == "SESSION").then(|| self.agent.session_id().to_owned());
        let uuid = self.sends.iter().find(|send| send.label == name).map(|send| send.uuid.clone());
        uuid.or(session.or(self.asks.get(name).cloned()).map(Some))
    }

    /// The first of the chosen requests that the host has yet to answer.
    pub(super) fn owed(&self, chosen: impl Fn(&Value) -> bool) -> Option<String> {
        let request = self.agent.open_requests().find(|frame| chosen(frame))?;
        let id = clip(request["request_id"].as_str().unwrap_or_default(), 48);
        Some(format!("an answer to {} {id}", kind_of(request)))
    }

    /// A script may leave its own requests open, but the agent waits for the rest.
    pub(super) fn owed_unscripted(&self) -> Option<String> {
        self.owed(|frame| !self.dictation.has_sent(frame))
    }

    /// For a scenario that needs an answer when stdin has been closed.
    pub(super) fn cannot_be_asked(&self, state: &mut State) -> Flow {
        if self.agent.host_takes_prompts() && state.missed.is_none() {
            return fail(
                &STDIN_CLOSED_EARLY,
                Wire,
                "the agent has a request, but the host has closed its input",
            );
        }
        state.miss("ask", "the host closes stdin after its prompt, so it cannot be asked");
        Ok(())
    }

    pub(super) fn record(&self, from: Side, members: impl std::fmt::Display, state: &mut State) {
        if !self.is_probe {
            state.transcript.add(self.number, from, members);
        }
    }
}
