//! A real program behind one of the host's `claude` processes. Unlike the model it takes its time, so the
//! script has to learn when it has come to rest.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc::SyncSender,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    agent::cli::{Readiness, remote::Folders},
    gate::host_process::Event,
    transport::{
        connection::Connection,
        program::{Program, Running},
        relay::Report,
        stdio::Start,
    },
};

/// A request and the frames before it come by two ways, so rest only counts after a silence.
const SILENCE: Duration = Duration::from_millis(40);
const SILENCE_IF_UNSURE: Duration = Duration::from_millis(800);

/// What the processes of one scenario share.
pub(super) struct Seat {
    program: Program,
    folder: TempDir,
    events: SyncSender<Event<Report>>,
    /// Where sessions have been saved.
    configs: Vec<PathBuf>,
    /// The folder that holds all that the gate has made.
    site: PathBuf,
}

pub(super) struct Real {
    pub running: Running,
    pub last_active: Instant,
}

impl Seat {
    pub(super) fn new(
        program: Program,
        site: &Path,
        events: SyncSender<Event<Report>>,
    ) -> io::Result<Self> {
        Ok(Self {
            program,
            folder: tempfile::tempdir_in(site)?,
            events,
            configs: Vec::new(),
            site: site.to_owned(),
        })
    }

    pub(super) fn folders(&self, connection: &Connection) -> Folders {
        let scratch = self.folder.path().join(connection.id.to_string());
        Folders { scratch, site: self.site.clone() }
    }

    pub(super) fn start(&mut self, mut start: Start, connection: &Connection) -> io::Result<Real> {
        let scratch = self.folders(connection).scratch;
        let events = self.events.clone();
        let connection = connection.clone();
        start.argv.insert(0, format!("--add-dir={}", scratch.join("open").display()));
        let config = start
            .env
            .iter()
            .find(|(name, _)| name == "CLAUDE_CONFIG_DIR")
            .map(|(_, path)| path.into());
        self.configs.extend(config.into_iter().chain([self.folder.path().join("config")]));
        let tell = move |event| {
            events.send(Event::Wire(connection.clone(), Report::Program(event))).is_ok()
        };
        let running =
            self.program.start(&start.invocation(self.folder.path()), Some(&scratch), tell)?;
        Ok(Real { running, last_active: Instant::now() })
    }

    /// Returns whether every saved session is gone. One in a folder of the host's choosing is left alone.
    pub(super) fn forget_sessions(&self) -> bool {
        let is_ours = |config: &&PathBuf| config.starts_with(&self.site);
        for config in self.configs.iter().filter(is_ours) {
            let _ = fs::remove_dir_all(config.join("projects"));
        }
        self.configs.iter().all(|config| is_ours(&config))
    }
}

impl Real {
    /// The CLI writes its transcript a little late, and a crash or a kill before that would lose the session.
    pub(super) fn may_be_saving(&self) -> bool {
        self.last_active.elapsed() < SILENCE_IF_UNSURE
    }

    pub(super) fn is_busy(&self, readiness: Readiness) -> bool {
        match readiness {
            Readiness::Busy => true,
            Readiness::Unsure => self.last_active.elapsed() < SILENCE_IF_UNSURE,
            Readiness::AtRest => self.last_active.elapsed() < SILENCE,
        }
    }
}
