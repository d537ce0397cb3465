//! What the script, the user and the stand-in share during one run.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    stop::{Fault, Flow, Skip, fail},
    transcript::{Mark, Transcript},
    user::User,
};
use crate::{
    Evidence,
    agent::situation::Situation,
    check::gate_rules::{FLOOD, UNWANTED_FRAME},
    wire::{json::matches, text::clip},
};

const MOST_FRAMES: usize = 100_000;
const MOST_BYTES: usize = 128 << 20;

pub(super) struct State {
    pub transcript: Transcript,
    pub user: User,
    /// Faults after which the script goes on.
    pub faults: Vec<Fault>,
    /// The scenario has missed its point. It is still played out, so that no crash passes for a skip.
    pub missed: Option<Skip>,
    /// What the host has shown on the wire that it can do.
    pub declared: BTreeSet<&'static str>,
    /// Why the agent would not start, or the service's latest refusal.
    pub refusal: Option<String>,
    /// Where the service refused, if that was the host's own doing.
    pub refused_at: Option<Mark>,
    pub was_contacted: bool,
    /// The host's frames that no step has claimed yet.
    pub heard: Vec<Value>,
    pub unwanted: Vec<Value>,
    /// The last thing that came from the host, in a few words.
    pub last_heard: Option<String>,
    /// The situation that each step has met.
    pub met: Vec<Situation>,
    spent: (usize, usize),
}

impl State {
    pub(super) fn new(transcript: Transcript, user: User) -> Self {
        Self {
            transcript,
            user,
            faults: Vec::new(),
            missed: None,
            declared: BTreeSet::new(),
            refusal: None,
            refused_at: None,
            was_contacted: false,
            heard: Vec::new(),
            unwanted: Vec::new(),
            last_heard: None,
            met: Vec::new(),
            spent: (0, 0),
        }
    }

    pub(super) fn miss(&mut self, need: &'static str, reason: impl Into<String>) {
        self.missed.get_or_insert(Skip { need, reason: reason.into() });
    }

    /// Counts a message from the host against the scenario's allowance.
    pub(super) fn spend(&mut self, bytes: usize) -> Flow {
        self.spent = (self.spent.0 + 1, self.spent.1 + bytes);
        match self.spent {
            (frames, bytes) if frames > MOST_FRAMES || bytes > MOST_BYTES => {
                fail(&FLOOD, Evidence::Wire, "the host does not stop writing")
            }
            _ => Ok(()),
        }
    }

    /// Takes a frame that the agent has read, and keeps it for a step to claim.
    pub(super) fn hear(&mut self, frame: Value) -> Flow {
        let summary = clip(&self.transcript.secrets.mask(&frame.to_string()), 160);
        if self.unwanted.iter().any(|pattern| matches(pattern, &frame)) {
            return fail(
                &UNWANTED_FRAME,
                Evidence::Wire,
                format!("the scenario rules out {summary}"),
            );
        }
        self.last_heard = Some(summary);
        // A frame's tree is many times its text, so a flood must not pile up here.
        const MOST_UNCLAIMED: usize = 256;
        self.heard.drain(..self.heard.len().saturating_sub(MOST_UNCLAIMED));
        self.heard.push(frame);
        Ok(())
    }
}
