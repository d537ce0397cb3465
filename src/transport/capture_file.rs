//! A capture that grows on disk while the traffic passes, from any thread.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Instant, SystemTime},
};

use serde_json::Value;

use crate::{Side, capture::writer, files::naming};

#[derive(Clone)]
pub(crate) struct CaptureFile {
    started: Instant,
    state: Arc<Mutex<State>>,
}

enum State {
    /// The folder and the header of a file that is made with the first record.
    Due(PathBuf, Value),
    Open(PathBuf, File),
    /// A write has failed. The traffic matters more, and goes on.
    Stopped,
}

/// A file of its own for this process, in a folder of captures.
pub(crate) fn create_in(folder: &Path) -> io::Result<(PathBuf, File)> {
    fs::create_dir_all(folder)?;
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string().replace(':', "");
    let path = folder.join(format!("{time}-{}.jsonl", std::process::id()));
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).map(|file| (path, file))
}

impl CaptureFile {
    pub(crate) fn begin((path, mut file): (PathBuf, File), header: &Value) -> io::Result<Self> {
        file.write_all(format!("{header}\n").as_bytes()).map_err(naming(&path))?;
        Ok(Self::with(State::Open(path, file)))
    }

    /// A capture with no record would only make its folder unreadable, so none is left.
    pub(crate) fn when_needed(folder: PathBuf, header: Value) -> Self {
        Self::with(State::Due(folder, header))
    }

    fn with(state: State) -> Self {
        Self { started: Instant::now(), state: Arc::new(Mutex::new(state)) }
    }

    /// One unbuffered write for each record, so that a killed run leaves whole lines.
    pub(crate) fn add(&self, from: Side, members: &str) {
        let Ok(mut state) = self.state.lock() else { return };
        let record = writer::record(self.started.elapsed(), from, members) + "\n";
        let written = match &mut *state {
            State::Due(folder, header) => {
                let text = format!("{header}\n{record}");
                create_in(folder).map_err(naming(folder)).and_then(|(path, mut file)| {
                    file.write_all(text.as_bytes()).map_err(naming(&path))?;
                    *state = State::Open(path, file);
                    Ok(())
                })
            }
            State::Open(path, file) => file.write_all(record.as_bytes()).map_err(naming(path)),
            State::Stopped => Ok(()),
        };
        if let Err(error) = written {
            let _ = writeln!(io::stderr(), "turnspec: the capture stops here: {error}");
            *state = State::Stopped;
        }
    }
}
