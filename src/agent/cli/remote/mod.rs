//! An agent that is another program, such as the real CLI. Its pipes pass through here, and its
//! model is our Messages API.
//!
//! Like the other agents this does no I/O: it takes [`Event`]s and gives [`Order`]s. It follows the program's
//! [`input`] and [`output`] to know where it stands, answers its requests in [`model`], and has the calls of a
//! scenario [`staged`].

mod events;
mod input;
mod model;
mod output;
mod staged;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::model::{Call, Thread};
pub(crate) use self::{
    events::{Event, Order},
    staged::{Folders, SLEEP_PREFIX},
};
use super::{
    Agent, Input, Output, PromptId, PromptRoute, Setup, Status,
    flags::{BadFlag, Flags},
};
use crate::agent::Millis;

#[derive(Clone)]
pub(crate) enum Pace {
    /// Time is real, and calls are run as they are written.
    Real,
    /// A timer fires only while the program rests, and calls are staged.
    Lockstep(Folders),
}

pub(super) struct Remote {
    pace: Pace,
    now: Millis,
    seed: u64,
    out: Vec<Output>,
    host: Host,
    life: Life,
    session_id: String,
    tools: Vec<String>,
    queue: Vec<Queued>,
    prompts: usize,
    turn: Option<Vec<PromptId>>,
    /// The prompts that have started since the last `init`.
    starting: Vec<PromptId>,
    /// Its requests that the host has yet to answer.
    requests: Vec<Value>,
    /// What it has been sent and has not acknowledged: ids of requests, and uuids of prompts.
    unacknowledged: Vec<Value>,
    /// The running turn has been told to stop.
    is_stopping: bool,
    /// Background work has ended, and the model has not heard of it yet.
    is_notified: bool,
    main: Thread,
    /// The calls that have no result yet, or that run on in the background.
    calls: Vec<Call>,
    /// The ids of the calls that could not be staged.
    unstaged: Vec<String>,
    /// How many messages and calls have been given a number.
    numbered: usize,
}

/// A prompt that no turn has taken.
struct Queued {
    id: PromptId,
    uuid: Option<String>,
    text: String,
}

/// What the command line and `initialize` say.
#[derive(Default)]
struct Host {
    reads_frames: bool,
    writes_frames: bool,
    prompt_route: PromptRoute,
    declared_preempt: bool,
    has_hooks: bool,
    dialog: Option<String>,
    /// It has denied a call since the model's last step.
    has_denied: bool,
    schema: Option<Value>,
    /// The tools of its own MCP servers, by full name.
    tools: BTreeMap<String, Value>,
    /// A prompt that is no frame, until it is whole. It begins with the argument.
    plain_text: Option<Vec<u8>>,
    unfinished_line: Vec<u8>,
    /// Prompts that are kept from the program until its turn has begun.
    delayed: Vec<Vec<u8>>,
    has_closed_stdin: bool,
    /// Output that is not frames.
    printed: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Serving,
    Leaving,
    Ended,
}

fn parse(line: &[u8]) -> Value {
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    crate::wire::json::parse_value(text).unwrap_or_default()
}

/// The program decides which flags it has.
fn any_flags(argv: &[String]) -> Option<Flags> {
    let mut newer = Vec::new();
    loop {
        match Flags::parse(argv, &newer) {
            Err(BadFlag::Unknown(flag)) if !newer.contains(&flag) => newer.push(flag),
            flags => return flags.ok(),
        }
    }
}

/// Whether the command line asks for something other than a session, such as the version.
pub(crate) fn is_probe(argv: &[String]) -> bool {
    super::launch::is_subcommand(argv)
        || any_flags(argv).is_some_and(|flags| flags.has("--version") || flags.has("--help"))
}

impl Remote {
    pub(super) fn new(setup: &Setup, pace: Pace) -> Self {
        let flags = any_flags(&setup.argv);
        let value = |name| flags.as_ref().and_then(|flags| flags.value(name));
        let reads_frames = value("--input-format") == Some("stream-json");
        let argument = flags.as_ref().and_then(Flags::prompt).unwrap_or_default();
        let host = Host {
            reads_frames,
            writes_frames: value("--output-format") == Some("stream-json"),
            prompt_route: match value("--permission-prompt-tool") {
                _ if value("--permission-mode") == Some("dontAsk") => PromptRoute::Suppressed,
                None => PromptRoute::Nowhere,
                Some("stdio") => PromptRoute::Stdio,
                Some(_) => PromptRoute::OutOfSight,
            },
            schema: value("--json-schema").and_then(|schema| schema.parse().ok()),
            plain_text: (!reads_frames).then(|| argument.into()),
            ..Host::default()
        };
        Self {
            pace,
            now: 0,
            seed: setup.seed,
            out: Vec::new(),
            host,
            life: Life::Serving,
            session_id: String::new(),
            tools: Vec::new(),
            queue: Vec::new(),
            prompts: 0,
            turn: None,
            starting: Vec::new(),
            requests: Vec::new(),
            unacknowledged: Vec::new(),
            is_stopping: false,
            is_notified: false,
            main: Thread::default(),
            calls: Vec::new(),
            unstaged: Vec::new(),
            numbered: 0,
        }
    }

    fn order(&mut self, order: Order) {
        self.out.push(Output::Remote(order));
    }

    fn take(&mut self, input: Input<'_>) {
        match input {
            Input::Stdin(bytes) => self.read(bytes),
            Input::StdinClosed => self.close_stdin(),
            Input::Signal(number) => {
                self.life = Life::Leaving;
                self.order(Order::Signal(number));
            }
            Input::Crash(status) => {
                self.order(Order::Signal(9));
                self.life = Life::Ended;
                self.out.push(Output::Exit(status));
            }
            Input::Model(step) => self.answer(None, step),
            Input::Remote(Event::Stdout(line)) => self.write(line),
            Input::Remote(Event::Stderr(text)) => self.out.push(Output::Stderr(text)),
            Input::Remote(Event::Request { id, agent, body }) => self.ask(id, agent, body),
            Input::Remote(Event::Hangup(id)) => {
                for thread in self.threads() {
                    thread.hang_up(id);
                }
            }
            Input::Remote(Event::Sleeping(number)) => {
                for call in self.calls.iter_mut().filter(|call| call.number == number) {
                    call.has_begun = true;
                }
            }
            Input::Remote(Event::Exited(status)) => self.exit(status),
            Input::Time
            | Input::Literal(_)
            | Input::Hook(..)
            | Input::Server(..)
            | Input::TakeUp(_)
            | Input::Release(_)
            | Input::EndOfScript => {}
        }
    }
}

impl Agent for Remote {
    fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Output> {
        self.now = now;
        let is_tick = matches!(input, Input::Time);
        if self.life != Life::Ended {
            self.take(input);
            match self.pace {
                Pace::Real => while self.fire_timer() {},
                Pace::Lockstep(_) if is_tick => {
                    self.fire_timer();
                }
                Pace::Lockstep(_) => {}
            }
        }
        std::mem::take(&mut self.out)
    }

    fn status(&self) -> &dyn Status {
        self
    }
}
