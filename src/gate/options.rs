//! What one run of the gate has been asked to do.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tempfile::TempDir;

use super::{host_process::IdleHosts, recorder::Recorder};
use crate::{
    Policy, Protocol,
    capture::Feature,
    capture::{observed::Terms, writer},
    check::{LATEST_SUITE, run::Known},
    script::scenario::Scenario,
    transport::{client::Client, environment::Launch, program::Program},
};

pub(crate) struct Gate {
    pub launch: Launch,
    pub protocol: Protocol,
    pub suite: u8,
    pub has_adapter: bool,
    pub allowed_flags: Vec<String>,
    /// The program in the agent's seat, if that is not the stand-in.
    pub cli: Option<Program>,
    /// The host is turnspec's own, and `cli` is under test.
    pub tests_agent: bool,
    pub against: Option<Against>,
    /// Set if the agent under test is a Managed Agents server.
    pub server: Option<Server>,
    /// The Managed Agents agent that was made beforehand, if the user describes it.
    pub agent: Option<serde_json::Value>,
    pub required: Vec<Feature>,
    /// The names of the scenarios that the user skips.
    pub skipped: Vec<String>,
    pub timeout: Duration,
    /// The pause before each of the agent's frames.
    pub pace: Duration,
    pub jobs: usize,
    /// How often a scenario is played again when it fails with an error that is not `known`.
    pub retries: usize,
    pub known: Vec<Known>,
    pub policy: Policy,
    pub artifacts: Option<PathBuf>,
    /// The scenarios that the baseline has as passed.
    pub passed_before: BTreeSet<String>,
    /// Without an adapter: the command prints its answer, as the preflight or the baseline shows.
    pub prints_answer: bool,
    /// Without an adapter: what shows that the command reads none of the agent's output.
    pub(super) reads_nothing: Option<String>,
    /// From the preflight: the adapter's `hello`, and the words that mark a side call.
    pub(super) hello: Option<serde_json::Value>,
    pub(super) side_calls: Vec<String>,
    pub(super) idle_hosts: IdleHosts,
    folder: TempDir,
    pub(super) signal: Arc<AtomicUsize>,
}

/// The agent that the one under test is compared with.
pub(crate) enum Against {
    StandIn,
    Program(Program),
}

pub(crate) struct Server {
    pub client: Client,
    /// Where the server has been told to find the Messages API.
    pub model_port: u16,
}

impl Gate {
    pub(crate) fn new(launch: Launch, protocol: Protocol) -> io::Result<Self> {
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
        }
        Ok(Self {
            launch,
            protocol,
            suite: LATEST_SUITE,
            has_adapter: false,
            allowed_flags: Vec::new(),
            agent: None,
            cli: None,
            tests_agent: false,
            against: None,
            server: None,
            required: Vec::new(),
            skipped: Vec::new(),
            timeout: Duration::ZERO,
            pace: Duration::ZERO,
            jobs: 0,
            retries: 0,
            known: Vec::new(),
            policy: Policy::default(),
            artifacts: None,
            passed_before: BTreeSet::new(),
            prints_answer: false,
            reads_nothing: None,
            hello: None,
            side_calls: Vec::new(),
            idle_hosts: IdleHosts::default(),
            folder: tempfile::Builder::new().prefix("turnspec-").tempdir()?,
            signal,
        })
    }

    pub(super) fn recorder(&self, scenario: &Scenario) -> Recorder {
        let terms = Terms {
            adapter: self.has_adapter,
            tests_agent: self.tests_agent,
            suite: Some(self.suite),
            robustness: scenario.terms.robustness,
            replay: scenario.terms.replay,
            breaks: scenario.breaks.clone(),
            prints_answer: self.prints_answer,
            side_calls: self.side_calls.clone(),
            requires: self.required.clone(),
            passed_before: self.passed_before.contains(&scenario.name),
        };
        let origin =
            if self.cli.is_some() || self.server.is_some() { "recorded" } else { "synthetic" };
        Recorder::new(writer::header(self.protocol, &scenario.note, origin), &terms, &self.policy)
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn capture_path(&self, scenario: &str) -> Option<PathBuf> {
        Some(self.artifacts.as_ref()?.join(format!("{scenario}.jsonl")))
    }

    pub(super) fn requires(&self, need: Feature) -> bool {
        self.required.contains(&need)
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.signal.load(Ordering::Relaxed) != 0
    }
}
