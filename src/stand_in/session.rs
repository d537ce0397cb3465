//! One process of the stand-in without its pipes: the agent, a model that follows a replies file, and
//! the capture of what passes.

use std::time::Duration;

use crate::{
    agent::{
        Millis,
        cli::{
            Driver, Effect, Fact, FileChange, Input, ServerOrder, Sessions, Setup, Tampering,
            remote::Order,
        },
        situation::Activity,
    },
    capture::writer,
    script::{
        agent_step::AgentStep,
        replies::{Mark, Next, Replies},
    },
    wire::json::fill,
};

/// No real model answers at once. This lets what a host writes right after its prompt, such as the
/// end of input, come before the answer.
const LATENCY: Millis = 10;

pub(super) struct ScriptedCli {
    driver: Driver,
    replies: Replies,
    started: Millis,
    now: Millis,
    /// When the model gives the answer that is awaited.
    answer_due: Option<Millis>,
    /// There is something to judge. A probe such as `--version` would only make a folder unreadable.
    is_worth_capturing: bool,
    literal_requests: usize,
    pending: Effects,
}

/// What is to be done in the world.
#[derive(Default)]
pub(super) struct Effects {
    pub stdout: String,
    pub stderr: String,
    /// Records, one to a line.
    pub capture: String,
    pub files: Vec<FileChange>,
    pub servers: Vec<ServerOrder>,
    pub orders: Vec<Order>,
    pub exit: Option<u8>,
}

impl ScriptedCli {
    pub(super) fn start(
        setup: Setup,
        replies: Replies,
        sessions: &dyn Sessions,
        now: Millis,
    ) -> Self {
        let version = replies.file.version.clone().unwrap_or(setup.version);
        let setup = Setup { version, is_logged_out: replies.file.is_logged_out, ..setup };
        Self::of(Driver::of_model(setup, sessions, now), replies, now)
    }

    pub(super) fn of(driver: Driver, replies: Replies, now: Millis) -> Self {
        let pending = Effects::default();
        let mut session = Self {
            driver,
            replies,
            started: now,
            now,
            answer_due: None,
            is_worth_capturing: false,
            literal_requests: 0,
            pending,
        };
        session.on(now, Input::Time);
        session
    }

    pub(super) fn on(&mut self, now: Millis, input: Input<'_>) {
        self.now = now.max(self.now);
        self.feed(input);
        loop {
            let is_finishing = self.driver.status().situation().activity == Activity::Finishing;
            if let Some(step) = is_finishing.then(|| self.replies.before_the_end()).flatten() {
                self.act(*step);
                continue;
            }
            let model_request = self
                .driver
                .status()
                .model_request()
                .filter(|_| !self.driver.has_open_literal_request());
            let Some(model_request) = model_request else { return self.answer_due = None };
            // The next call may be about a file that is yet to be written.
            let changes_a_file =
                self.pending.files.iter().any(|change| matches!(change, FileChange::Replace(..)));
            let latency = if self.reads_input() { LATENCY } else { 0 };
            if self.now < *self.answer_due.get_or_insert(self.now + latency) || changes_a_file {
                return;
            }
            self.answer_due = None;
            match self.replies.next(&model_request) {
                Next::Model(step) => self.feed(Input::Model(step)),
                Next::Agent(step) => self.act(*step),
            }
        }
    }

    fn act(&mut self, AgentStep { stderr, frame, hook, input, exit, .. }: AgentStep) {
        if let Some(text) = &stderr {
            self.carry_out(Driver::write_stderr(text));
        }
        if let Some(mut frame) = frame {
            if frame["type"] == "control_request" {
                self.literal_requests += 1;
                fill(
                    &mut frame,
                    serde_json::json!({ "request_id": format!("scripted-{}", self.literal_requests) }),
                );
            }
            let effects = self.driver.write_frame(
                self.now,
                frame,
                &Default::default(),
                &mut Tampering::default(),
            );
            self.carry_out(effects);
        }
        if let Some(event) = hook {
            self.feed(Input::Hook(&event, input.into()));
        }
        if let Some(status) = exit {
            self.feed(Input::Crash(status));
        }
    }

    pub(super) fn reads_input(&self) -> bool {
        self.driver.status().reads_input()
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        self.driver.status().next_timer().into_iter().chain(self.answer_due).min()
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        let mut effects = std::mem::take(&mut self.pending);
        if !self.is_worth_capturing {
            self.pending.capture = std::mem::take(&mut effects.capture);
        }
        effects
    }

    fn feed(&mut self, input: Input<'_>) {
        let effects = self.driver.on(self.now, input);
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        let time = Duration::from_millis(self.now - self.started);
        let pending = &mut self.pending;
        for effect in effects {
            self.is_worth_capturing |= effect.is_traffic();
            match effect {
                Effect::Record(from, members) => {
                    pending.capture += &(writer::record(time, from, members) + "\n")
                }
                Effect::Stdout { line, frame, .. } => {
                    if frame["subtype"] == "turn_preempted" {
                        self.replies.tally.add(Mark::Preempted, 1);
                    }
                    pending.stdout += &line
                }
                Effect::Stderr(text) => pending.stderr += &text,
                Effect::File(change) => pending.files.push(change),
                Effect::Server(order) => pending.servers.push(order),
                Effect::Exit(status) => pending.exit = Some(status),
                Effect::Remote(order) => pending.orders.push(order),
                Effect::Fact(Fact::Prompted(_, text)) => {
                    self.replies.meet(&text);
                }
                Effect::Fact(_) => {}
            }
        }
    }
}
