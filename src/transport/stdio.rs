//! What reaches a process that a host has started as `claude`.

use std::{
    env,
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

use super::{
    disk::{list_files, read_file, resolve},
    program::Invocation,
};
use crate::agent::cli::Setup;

/// After SIGTERM, a real CLI saves its session before it exits.
pub(crate) const GRACE_OF_A_REAL_CLI: Duration = Duration::from_secs(5);

/// How it was started.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub stdin_is_terminal: bool,
}

impl Start {
    pub(crate) fn of_this_process() -> Self {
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

    /// `fallback` is the config folder, if the host names none or one of the user's `own_profiles`.
    pub(crate) fn setup(self, own_profiles: &[PathBuf], fallback: &Path) -> Setup {
        let Self { argv, env, cwd, stdin_is_terminal } = self;
        let folder = |wanted: &str| {
            env.iter()
                .find(|(name, path)| name == wanted && !path.is_empty())
                .map(|(_, path)| cwd.join(path))
        };
        let config = folder("CLAUDE_CONFIG_DIR").or_else(|| Some(folder("HOME")?.join(".claude")));
        let config = config
            .filter(|config| !own_profiles.contains(&resolve(config)))
            .unwrap_or_else(|| fallback.to_owned());
        let env = env.into_iter().filter(|(name, _)| Setup::reads(name)).collect();
        Setup {
            env,
            cwd,
            config,
            stdin_is_terminal,
            read_file,
            list_files,
            resolve,
            ..Setup::new(argv, super::random())
        }
    }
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
