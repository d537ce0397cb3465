//! What reaches a process that a host has started as `claude`.

use std::{
    env, fs,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::program::Invocation;
use crate::agent::cli::Setup;

/// How it was started.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub stdin_is_terminal: bool,
}

impl Start {
    pub(crate) fn own() -> Self {
        let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
        let variables = env::vars_os().map(|(name, value)| (text(name), text(value)));
        Self {
            argv: env::args_os().skip(1).map(text).collect(),
            env: variables.collect(),
            cwd: text(env::current_dir().unwrap_or_default().into()).into(),
            stdin_is_terminal: io::stdin().is_terminal(),
        }
    }

    pub(crate) fn invocation<'a>(&'a self, home: &'a Path) -> Invocation<'a> {
        Invocation { argv: &self.argv, env: &self.env, cwd: &self.cwd, home }
    }

    pub(crate) fn setup(self) -> Setup {
        let Self { argv, env, cwd, stdin_is_terminal } = self;
        let env = env.into_iter().filter(|(name, _)| Setup::reads(name)).collect();
        Setup { env, cwd, stdin_is_terminal, read_file, ..Setup::new(argv, super::random()) }
    }
}

/// Reading a pipe, as in `<(…)`, might never end, so it counts as a file that sets nothing.
fn read_file(path: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 64 << 20;
    let (file, mut bytes) = (fs::metadata(path).ok().filter(|file| !file.is_dir())?, Vec::new());
    if file.is_file() {
        fs::File::open(path).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    } else {
        bytes.extend(b"{\"mcpServers\":{}}");
    }
    Some(bytes)
}

pub(crate) fn read_text(path: &Path) -> Option<String> {
    String::from_utf8(read_file(path)?).ok()
}

pub(crate) enum Arrival {
    /// Empty at the end of input.
    Stdin(Vec<u8>),
    Signal(u8),
}

/// Passes on signals from now on. SIGINT is for the agent to deal with. Any other ends the process
/// after `grace`, even if it is stuck in a write.
pub(crate) fn watch_signals(
    grace: Duration,
    tell: impl Fn(Arrival) + Send + 'static,
) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let watch = move || {
        for number in &mut signals {
            tell(Arrival::Signal(number as u8));
            if number != SIGINT {
                thread::sleep(grace);
                std::process::exit(128 + number);
            }
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

pub(crate) fn watch_stdin(tell: impl Fn(Arrival) + Send + 'static) -> io::Result<()> {
    let watch = move || {
        let mut chunk = vec![0; 1 << 16];
        loop {
            let length = match io::stdin().read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                length => length.unwrap_or(0),
            };
            tell(Arrival::Stdin(chunk[..length].to_vec()));
            if length == 0 {
                return;
            }
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}
