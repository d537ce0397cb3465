//! A capture that grows on disk while the traffic passes, from any thread. Secrets are masked on the
//! way in.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Instant, SystemTime},
};

use serde_json::Value;
use signal_hook::consts::SIGXFSZ;

use crate::{Side, capture::writer, files::naming, wire::secrets::Secrets};

/// The last member of the header. A full disk takes no further line, but lets `false` be written over.
const NO_FAILURE: &str = r#","write_failed":false}"#;
const FAILURE: &str = r#","write_failed":true }"#;

#[derive(Clone)]
pub(crate) struct CaptureFile {
    started: Instant,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The folder, until the file has been made.
    path: PathBuf,
    file: Option<File>,
    /// The header, without its closing brace.
    header: String,
    has_header: bool,
    secrets: Secrets,
    /// After a failure the traffic goes on, since it matters more.
    failure: Option<String>,
}

/// A file of its own for this process, in a folder of captures.
pub(crate) fn create_in(folder: &Path) -> io::Result<(PathBuf, File)> {
    fs::create_dir_all(folder)?;
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string().replace(':', "");
    let path = folder.join(format!("{time}-{}.jsonl", std::process::id()));
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).map(|file| (path, file))
}

impl CaptureFile {
    pub(crate) fn begin(
        (path, file): (PathBuf, File),
        header: &Value,
        secrets: Secrets,
    ) -> io::Result<Self> {
        let capture = Self::when_needed(path, header, secrets);
        let mut state = capture.state();
        state.file = Some(file);
        state.write("")?;
        drop(state);
        Ok(capture)
    }

    /// A capture with no record would only make its folder unreadable, so none is left.
    pub(crate) fn when_needed(folder: PathBuf, header: &Value, mut secrets: Secrets) -> Self {
        // Past `ulimit -f`, a write then fails like any other, and does not kill the process.
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
        let mut header = secrets.mask(&header.to_string()).into_owned();
        header.pop();
        let state =
            State { path: folder, file: None, header, has_header: false, secrets, failure: None };
        Self { started: Instant::now(), state: Arc::new(Mutex::new(state)) }
    }

    pub(crate) fn add(&self, from: Side, members: &str) {
        self.add_record(&writer::record(self.started.elapsed(), from, members));
    }

    /// One unbuffered write for each record, so that a killed run leaves whole lines.
    pub(crate) fn add_record(&self, record: &str) {
        let mut state = self.state();
        if state.failure.is_none() {
            let line = format!("{}\n", state.secrets.mask(record));
            if let Err(error) = state.write(&line) {
                state.give_up(&error);
            }
        }
    }

    /// For secrets that pass, and are in no record.
    pub(crate) fn with_secrets<T>(&self, act: impl FnOnce(&mut Secrets) -> T) -> T {
        act(&mut self.state().secrets)
    }

    /// Fails if a record was lost.
    pub(crate) fn check(&self) -> io::Result<()> {
        let failure = self.state().failure.clone();
        failure.map_or(Ok(()), |cause| {
            Err(io::Error::new(
                io::ErrorKind::StorageFull,
                format!("the capture is not whole: {cause}"),
            ))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn write(&mut self, line: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let (path, file) = create_in(&self.path).map_err(naming(&self.path))?;
                self.path = path;
                none.insert(file)
            }
        };
        let written = if std::mem::replace(&mut self.has_header, true) {
            file.write_all(line.as_bytes())
        } else {
            file.write_all(format!("{}{NO_FAILURE}\n{line}", self.header).as_bytes())
        };
        written.map_err(naming(&self.path))
    }

    fn give_up(&mut self, error: &io::Error) {
        let _ = writeln!(io::stderr(), "turnspec: the capture stops here: {error}");
        if let Some(file) = &self.file {
            let _ = file.write_all_at(FAILURE.as_bytes(), self.header.len() as u64);
        }
        self.failure = Some(error.to_string());
    }
}
