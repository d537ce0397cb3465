//! One process of the stand-in without its pipes: the agent, a model that follows a replies file, and
//! the capture of what passes.

use std::time::Duration;

use serde_json::Value;

use crate::{
    Protocol, Side,
    agent::{
        Millis,
        cli::{Agent, Conversation, Fact, Input, Output, Sessions, Setup, encode},
    },
    capture::writer,
    script::replies::Replies,
};

/// No real model answers at once. This lets what a host writes right after its prompt, such as the
/// end of input, come before the answer.
const LATENCY: Millis = 10;

pub(super) struct Session {
    agent: Agent,
    replies: Replies,
    argv: Vec<String>,
    started: Millis,
    now: Millis,
    /// When the model gives the answer that is awaited.
    answer_due: Option<Millis>,
    /// There is something to judge. A probe such as `--version` would only make a folder unreadable.
    is_worth_capturing: bool,
    pending: Effects,
}

/// What is to be done in the world.
#[derive(Default)]
pub(super) struct Effects {
    pub stdout: String,
    pub stderr: String,
    pub capture: String,
    pub save: Vec<Conversation>,
    pub exit: Option<u8>,
}

impl Session {
    pub(super) fn start(
        setup: Setup,
        replies: Replies,
        sessions: &dyn Sessions,
        now: Millis,
    ) -> Self {
        let argv = setup.argv.clone();
        let mut header = super::capture_header(Protocol::StreamJson);
        header["argv"] = argv.clone().into();
        let (agent, outputs) = Agent::start(setup, sessions, now);
        let pending = Effects { capture: format!("{header}\n"), ..Effects::default() };
        let mut session = Self {
            agent,
            replies,
            argv,
            started: now,
            now,
            answer_due: None,
            is_worth_capturing: false,
            pending,
        };
        session.carry_out(outputs);
        session.on(now, Input::Time);
        session
    }

    pub(super) fn on(&mut self, now: Millis, input: Input<'_>) {
        self.now = now.max(self.now);
        if let Input::Signal(number) = input {
            self.record(Side::Host, &format!(r#""signal":{number}"#));
        }
        let outputs = self.agent.on(now, input);
        self.carry_out(outputs);
        while let Some(wish) = self.agent.wish() {
            if self.agent.reads_input()
                && self.now < *self.answer_due.get_or_insert(self.now + LATENCY)
            {
                return;
            }
            self.answer_due = None;
            let step = self.replies.answer(&wish);
            let outputs = self.agent.on(now, Input::Model(step));
            self.carry_out(outputs);
        }
        self.answer_due = None;
    }

    pub(super) fn reads_input(&self) -> bool {
        self.agent.reads_input()
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        self.agent.next_timer().into_iter().chain(self.answer_due).min()
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        let mut effects = std::mem::take(&mut self.pending);
        if !self.is_worth_capturing {
            self.pending.capture = std::mem::take(&mut effects.capture);
        }
        effects
    }

    fn record(&mut self, from: Side, members: &str) {
        self.pending.capture +=
            &(writer::record(Duration::from_millis(self.now - self.started), from, members) + "\n");
    }

    fn record_traffic(&mut self, from: Side, members: &str) {
        self.is_worth_capturing = true;
        self.record(from, members);
    }

    fn carry_out(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            match output {
                Output::Frame(frame) => {
                    let line = encode(&frame);
                    self.record_traffic(Side::Agent, &format!(r#""frame":{line}"#));
                    self.pending.stdout += &(line + "\n");
                }
                Output::Unwritten(frame) => {
                    self.record_traffic(Side::Agent, &writer::unwritten(&frame))
                }
                Output::Stdout(text) => self.pending.stdout += &(text + "\n"),
                Output::Stderr(text) => {
                    self.record(Side::Agent, &writer::stderr_line(&text));
                    self.pending.stderr += &(text + "\n");
                }
                Output::Read(line) if line.trim_ascii().is_empty() => {}
                Output::Read(line) => self.record_traffic(Side::Host, &writer::wire_line(&line)),
                Output::ReadToEnd => self.record(Side::Host, r#""eof":true"#),
                Output::Save(conversation) => self.pending.save.push(conversation),
                Output::Fact(Fact::Refused(reason)) => {
                    self.record_traffic(Side::Host, &writer::refused(&reason, &self.argv))
                }
                Output::Fact(Fact::Prompted { text, is_frame: false, .. }) => {
                    self.record(Side::Host, &format!(r#""prompt":{}"#, Value::from(text)));
                }
                Output::Fact(_) => {}
                Output::Exit(status) => {
                    self.record(Side::Agent, &format!(r#""exit":{status}"#));
                    self.pending.exit = Some(status);
                }
            }
        }
    }
}
