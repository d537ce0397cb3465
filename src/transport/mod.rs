//! Processes, pipes and sockets. Bytes are moved here, and no protocol decision is made.

pub(crate) mod capture_file;
pub(crate) mod client;
pub(crate) mod connection;
pub(crate) mod disk;
pub(crate) mod environment;
pub(crate) mod form;
mod home;
pub(crate) mod host;
pub(crate) mod http;
pub(crate) mod interpreter;
pub(crate) mod listener;
pub(crate) mod mcp;
pub(crate) mod messages;
pub(crate) mod orphans;
pub(crate) mod other_cli;
pub(crate) mod pipe;
mod processes;
pub(crate) mod program;
pub(crate) mod relay;
pub(crate) mod server;
pub(crate) mod stdio;
pub(crate) mod wrapped;

/// Unpredictable bits, for seeds and tokens.
pub(crate) fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(())
}

pub(crate) fn now() -> crate::agent::Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// The secrets of this process's environment, and those of a command line that it runs or is.
pub(crate) fn secrets(argv: &[String]) -> crate::wire::secrets::Secrets {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    let mut secrets = crate::wire::secrets::Secrets::of_variables(variables);
    secrets.learn_command_line(argv, |path| disk::read_text(path.as_ref()));
    secrets
}
