//! `turnspec stand-in`: the agent on its own, as a `claude` that any program can run.
//!
//! [`folder`] writes a copy of this program, with its settings beside it. Started under that name, the
//! [`process`] joins a [`session`] to real pipes, a clock, the disk and MCP servers.
//! For Managed Agents it is a server instead: [`api`].

pub(crate) mod api;
mod folder;
#[cfg(any(test, fuzzing))]
#[cfg_attr(test, allow(unreachable_pub))]
pub(crate) mod fuzz;
pub(crate) mod hold;
mod process;
mod session;
mod tally;
#[cfg(test)]
mod tests;

use std::{env, process::ExitCode};

use serde_json::Value;

pub(crate) use folder::{Settings, install, set_captures_aside};
pub(crate) use tally::TallyOnDisk;

use crate::{
    Protocol,
    capture::writer,
    transport::{interpreter, relay},
};

/// `None` unless this program was started as the `claude` of a gate or of a stand-in's folder.
pub(crate) fn run_if_claude() -> Option<ExitCode> {
    let program = env::current_exe().ok()?;
    // Elsewhere than on Linux, this is the path as it was given, which from a shim has `..` in it.
    let program = program.canonicalize().unwrap_or(program);
    // Linux adds this to the name of a program that has been replaced since it was started.
    let name = program.file_name()?.to_str()?.trim_end_matches(" (deleted)");
    let folder = program.parent().filter(|_| name == "claude")?;
    Some(
        interpreter::run_if_shim(folder)
            .or_else(|| relay::run_in(folder))
            .unwrap_or_else(|| process::run(folder)),
    )
}

pub(crate) fn capture_header(protocol: Protocol) -> Value {
    let mut header = writer::header(protocol, "A host against `turnspec stand-in`.", "synthetic");
    header["stand_in"] = true.into();
    header
}
