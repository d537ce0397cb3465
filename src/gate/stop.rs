//! Why a script ends before its last step.

use super::transcript::Mark;
use crate::{Evidence, Rule};

pub(super) enum Stop {
    Fault(Fault),
    Skip(Skip),
    /// The host has rightly closed for good, so the rest of the script is not for it.
    Spent,
    /// The host has given up where it may, and has said so.
    Excused,
    /// The gate's own fault, or the scenario's.
    Broken(String),
    OtherCli(String),
    /// The gate was sent a signal.
    Interrupted,
}

pub(super) type Flow<T = ()> = Result<T, Stop>;

/// What is awaited from the host, in a few words. `None` ends the wait.
pub(super) type Awaited = Option<String>;

/// The host does not do what the scenario is about.
pub(super) struct Skip {
    /// What `--require` can name to make this a failure. It is empty if nothing can.
    pub need: &'static str,
    pub reason: String,
}

/// A breach that no log could show.
pub(super) struct Fault {
    pub rule: &'static Rule,
    pub message: String,
    pub evidence: Evidence,
    pub only_warns: bool,
    /// The record that it is about; by default the last one before the script stopped.
    pub mark: Option<Mark>,
    /// The records that prove it, and the part that each plays.
    pub proofs: Vec<(Proof, &'static str)>,
}

pub(super) enum Proof {
    At(Mark),
    /// The first record that holds this text.
    Holding(String),
}

impl Fault {
    pub(super) fn new(rule: &'static Rule, evidence: Evidence, message: impl Into<String>) -> Self {
        Self {
            rule,
            message: message.into(),
            evidence,
            only_warns: false,
            mark: None,
            proofs: Vec::new(),
        }
    }

    pub(super) fn proved_by<T>(self, proofs: Vec<(Proof, &'static str)>) -> Flow<T> {
        Err(Stop::Fault(Self { proofs, ..self }))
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
    Err(Stop::Skip(Skip { need, reason: reason.to_owned() }))
}
