//! What the script, the user and the stand-in share during one run.

use std::{
    collections::BTreeSet,
    io,
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use serde_json::Value;

use super::{
    link::Link,
    sandbox::Sandbox,
    scenario::{AgentStep, matches},
    suite::Gate,
    transcript::{Mark, Transcript},
    user::User,
};
use crate::{
    Evidence, Rule,
    check::gate_rules::{FLOOD, UNWANTED_FRAME},
    wire::text::clip,
};

const MOST_FRAMES: usize = 100_000;
const MOST_BYTES: usize = 128 << 20;

/// Why a script ends before its last step.
pub(super) enum Stop {
    Fault(Fault),
    /// The host does not do what the scenario is about. `--require` can name the need.
    Skip {
        need: &'static str,
        reason: String,
    },
    /// The gate's own fault, or the scenario's.
    Broken(String),
    /// The gate was sent a signal.
    Interrupted,
}

pub(super) type Flow<T = ()> = Result<T, Stop>;

/// A breach of one of the gate's own rules.
pub(super) struct Fault {
    pub rule: &'static Rule,
    pub message: String,
    pub evidence: Evidence,
    pub only_warns: bool,
    /// The record that it is about; by default the last one before the script stopped.
    pub mark: Option<Mark>,
}

impl Fault {
    pub(super) fn new(rule: &'static Rule, evidence: Evidence, message: impl Into<String>) -> Self {
        Self { rule, message: message.into(), evidence, only_warns: false, mark: None }
    }
}

pub(super) fn fail<T>(
    rule: &'static Rule,
    evidence: Evidence,
    message: impl Into<String>,
) -> Flow<T> {
    Err(Stop::Fault(Fault::new(rule, evidence, message)))
}

pub(super) fn skip<T>(need: &'static str, reason: &str) -> Flow<T> {
    Err(Stop::Skip { need, reason: reason.to_owned() })
}

pub(super) struct Stage {
    pub transcript: Transcript,
    pub user: User,
    /// Faults after which the script goes on.
    pub faults: Vec<Fault>,
    /// What the host has shown on the wire that it can do.
    pub declared: BTreeSet<&'static str>,
    /// Why a host that made contact could not be served.
    pub turned_away: Option<String>,
    pub was_contacted: bool,
    /// The host's frames that no step has claimed yet.
    pub heard: Vec<Value>,
    pub unwanted: Vec<Value>,
    /// The last thing that came from the host, in a few words.
    pub last_heard: Option<String>,
    spent: (usize, usize),
}

impl Stage {
    pub(super) fn new(transcript: Transcript, user: User) -> Self {
        Self {
            transcript,
            user,
            faults: Vec::new(),
            declared: BTreeSet::new(),
            turned_away: None,
            was_contacted: false,
            heard: Vec::new(),
            unwanted: Vec::new(),
            last_heard: None,
            spent: (0, 0),
        }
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

    /// Takes a frame that the agent has accepted. Only answers and interrupts are kept for steps.
    pub(super) fn hear(&mut self, frame: Value) -> Flow {
        let summary = clip(&frame.to_string(), 160);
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

/// The agent of one protocol, as far as a script needs it.
pub(super) trait StandIn: Sized {
    /// What a connection's thread makes of the bytes that it reads.
    type Message: Send + 'static;

    /// Reads one connection to its end. `tell` returns whether anyone is still listening.
    fn read(stream: &TcpStream, timeout: Duration, tell: &dyn Fn(Self::Message) -> bool);

    /// Sets things up so that the host finds it. Also returns the adapter's `start` line.
    fn install(
        gate: &Gate,
        sandbox: &mut Sandbox,
        address: SocketAddr,
    ) -> io::Result<(Self, Value)>;

    fn handle(&mut self, link: &Link, message: Self::Message, stage: &mut Stage) -> Flow;

    fn perform(&mut self, step: &AgentStep, stage: &mut Stage) -> Flow;

    /// Does what the agent would do unscripted. It is called before every wait.
    fn settle(&mut self, is_script_over: bool, stage: &mut Stage) -> Flow;

    /// Whether the host would get what is written now.
    fn is_heard(&self) -> bool;

    /// Whether a frame that is still to come could match `pattern`. `Ok(false)` means that none is
    /// owed any more.
    fn is_owed(&self, pattern: &Value) -> Flow<bool>;

    /// The request or call that a frame of the host's answers, and how.
    fn answered(frame: &Value) -> Option<(&Value, &Value)>;

    /// Whether all that the host wrote before it exited has come in.
    fn is_drained(&self) -> bool;

    /// How the host interrupts.
    fn interrupt() -> Value;
}
