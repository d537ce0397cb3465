//! The flags that `host` and `stand-in` share: how a host reaches the CLI, and what it may pass.

use std::{ffi::OsString, path::PathBuf};

use serde_json::Value;

use crate::{
    Protocol,
    agent::service::check_agent,
    cases::read_text,
    transport::{environment::Launch, program::Program},
};

#[derive(Clone, clap::Args)]
pub(super) struct Launching {
    /// For managed-agents: the agent that the host expects to exist, as the JSON that creates it
    #[arg(long, value_name = "FILE")]
    pub agent: Option<PathBuf>,
    /// Run this real CLI in place of the stand-in, with turnspec as its model [env: TURNSPEC_CLI]
    #[arg(long, value_name = "PATH")]
    pub cli: Option<PathBuf>,
    /// Admit a flag of the CLI's that is newer than turnspec knows, and pass over it
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, value_parser = dashed)]
    pub allow_flag: Vec<String>,
    /// Do not redirect the official SDKs' bundled CLI through preloads for Python, Node and Bun
    #[arg(long)]
    pub no_preload: bool,
    /// Give the host your own HOME and XDG folders, in place of new ones
    #[arg(long)]
    pub keep_home: bool,
}

pub(super) fn dashed(name: &str) -> Result<String, &'static str> {
    match name {
        _ if name.trim_start_matches('-').is_empty() => Err("expected the name of a flag"),
        _ if name.starts_with('-') => Ok(name.to_owned()),
        _ => Ok(format!("--{name}")),
    }
}

impl Launching {
    pub(super) fn launch(&self, command: &[OsString]) -> Launch {
        let (preloads, keeps_home) = (!self.no_preload, self.keep_home);
        Launch { command: command.to_vec(), directory: None, preloads, keeps_home }
    }

    pub(super) fn cli(&self, protocol: Protocol) -> Result<Option<Program>, String> {
        if protocol != Protocol::StreamJson {
            return self
                .cli
                .as_ref()
                .map_or(Ok(None), |_| Err("--cli is for stream-json only".to_owned()));
        }
        let named =
            self.cli.clone().map(OsString::from).or_else(|| std::env::var_os("TURNSPEC_CLI"));
        let Some(path) = named.filter(|path| !path.is_empty()) else { return Ok(None) };
        let program = Program::find(&[path])?;
        program.prove_that_it_calls().map(|()| Some(program))
    }

    pub(super) fn agent(&self, protocol: Protocol) -> Result<Option<Value>, String> {
        let Some(path) = &self.agent else { return Ok(None) };
        if protocol != Protocol::ManagedAgents {
            return Err("--agent needs `--protocol managed-agents`".to_owned());
        }
        let text = read_text(path).map_err(|error| error.to_string())?;
        let mut agent: Value = serde_json::from_str(&text)
            .map_err(|error| format!("{}:{}: {error}", path.display(), error.line()))?;
        crate::wire::json::fill(
            &mut agent,
            serde_json::json!({ "name": "stand-in", "model": "claude-sonnet-5" }),
        );
        check_agent(&agent)
            .map_err(|reason| format!("{} describes no agent: {reason}", path.display()))?;
        Ok(Some(agent))
    }
}
