//! One process of the stand-in without its pipes: the agent, a model that follows a replies file, and
//! the capture of what passes.

use std::time::Duration;

use crate::{
    agent::{
        Millis,
        cli::{Conversation, Driver, Effect, Input, Sessions, Setup, remote::Order},
    },
    capture::writer,
    script::replies::Replies,
};

/// No real model answers at once. This lets what a host writes right after its prompt, such as the
/// end of input, come before the answer.
const LATENCY: Millis = 10;

pub(super) struct Session {
    driver: Driver,
    replies: Replies,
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
    /// Records, one to a line.
    pub capture: String,
    pub save: Vec<Conversation>,
    pub orders: Vec<Order>,
    pub exit: Option<u8>,
}

impl Session {
    pub(super) fn start(
        setup: Setup,
        replies: Replies,
        sessions: &dyn Sessions,
        now: Millis,
    ) -> Self {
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
            pending,
        };
        session.on(now, Input::Time);
        session
    }

    pub(super) fn on(&mut self, now: Millis, input: Input<'_>) {
        self.now = now.max(self.now);
        self.feed(input);
        while let Some(wish) = self.driver.status().wish() {
            if self.reads_input() && self.now < *self.answer_due.get_or_insert(self.now + LATENCY) {
                return;
            }
            self.answer_due = None;
            let step = self.replies.answer(&wish);
            self.feed(Input::Model(step));
        }
        self.answer_due = None;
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
        let (time, pending) = (Duration::from_millis(self.now - self.started), &mut self.pending);
        for effect in self.driver.on(self.now, input) {
            self.is_worth_capturing |= effect.is_traffic();
            match effect {
                Effect::Record(from, members) => {
                    pending.capture += &(writer::record(time, from, members) + "\n")
                }
                Effect::Stdout { line, .. } => pending.stdout += &line,
                Effect::Stderr(text) => pending.stderr += &text,
                Effect::Save(conversation) => pending.save.push(conversation),
                Effect::Exit(status) => pending.exit = Some(status),
                Effect::Remote(order) => pending.orders.push(order),
                Effect::Fact(_) => {}
            }
        }
    }
}
