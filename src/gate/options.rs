//! What one run of the gate has been asked to do.

use std::{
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

use super::berth::Spares;
use crate::{Policy, Protocol, check::LATEST_SUITE, transport::environment::Launch};

pub(crate) struct Gate {
    pub launch: Launch,
    pub protocol: Protocol,
    pub suite: u8,
    pub has_adapter: bool,
    pub allowed_flags: Vec<String>,
    /// The Managed Agents agent that was made beforehand, if the user describes it.
    pub agent: Option<serde_json::Value>,
    pub required: Vec<String>,
    /// The names of the scenarios that the user skips.
    pub skipped: Vec<String>,
    pub timeout: Duration,
    pub jobs: usize,
    pub policy: Policy,
    pub artifacts: Option<PathBuf>,
    /// Without an adapter: the preflight's answer appeared on standard output.
    pub(super) prints_answer: bool,
    pub(super) spares: Spares,
    folder: TempDir,
    pub(super) signal: Arc<AtomicUsize>,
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
            required: Vec::new(),
            skipped: Vec::new(),
            timeout: Duration::ZERO,
            jobs: 0,
            policy: Policy::default(),
            artifacts: None,
            prints_answer: false,
            spares: Spares::default(),
            folder: tempfile::Builder::new().prefix("turnspec-").tempdir()?,
            signal,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn capture_path(&self, scenario: &str) -> Option<PathBuf> {
        Some(self.artifacts.as_ref()?.join(format!("{scenario}.jsonl")))
    }

    pub(super) fn requires(&self, need: &str) -> bool {
        self.required.iter().any(|required| required == need)
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.signal.load(Ordering::Relaxed) != 0
    }
}
