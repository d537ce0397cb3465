//! `turnspec stand-in`

use std::{
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use super::{Failure, launch::Launching, output::print};
use crate::{
    Protocol,
    agent::service::{READY_SESSION, Setup},
    cases::read_text,
    script::replies::Replies,
    stand_in::{Settings, api, install},
    transport::{
        environment::Environment,
        random,
        wrapped::{Wrapped, end_like},
    },
};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  turnspec stand-in agent && agent/claude -p Hi
  turnspec stand-in agent --replies replies.jsonl --preempt -- pytest
  turnspec stand-in agent --protocol managed-agents -- python app.py
  turnspec check agent/captures

A line of a replies file:
  {"when": "weather", "reply": [{"tool": "Bash", "asks": true}, {"text": "Rain."}]}"#)]
pub(super) struct Args {
    /// Gets `claude`, and a capture of each process in `captures/`. A server needs it only for that
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// What it speaks: stream-json or managed-agents
    #[arg(long, default_value_t = Protocol::StreamJson)]
    protocol: Protocol,
    /// For managed-agents: the port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// What the model does. Without this, it gives a short plain answer
    #[arg(long, value_name = "FILE")]
    replies: Option<PathBuf>,
    /// Preempt a silent turn for a follow-up, if the host declares `rapidFollowupPreempt`
    #[arg(long)]
    preempt: bool,
    #[command(flatten)]
    launching: Launching,
    /// Run this against the stand-in; its pipes and exit status are its own
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// The discard port. A host that calls the API itself reaches nothing.
const NO_API: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 9);

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let text = args.replies.as_deref().map(read_text).transpose()?.unwrap_or_default();
    let path = args.replies.clone().unwrap_or_default();
    let replies = Replies::parse(&text).map_err(|error| format!("{}:{error}", path.display()))?;
    let agent = args.launching.agent(args.protocol)?;
    match (args.protocol, &args.folder) {
        (Protocol::ManagedAgents, _) if args.preempt => {
            Err("--preempt is for stream-json only".into())
        }
        (Protocol::ManagedAgents, _) => {
            serve(args, Setup { seed: random(), agent, ..Setup::default() }, replies)
        }
        _ if args.port.is_some() => Err("--port needs `--protocol managed-agents`".into()),
        (_, Some(folder)) => write_cli(args, folder, text),
        (_, None) => Err("name the folder that is to get `claude`: turnspec stand-in DIR".into()),
    }
}

fn write_cli(args: &Args, folder: &Path, replies: String) -> Result<ExitCode, Failure> {
    let allowed_flags = args.launching.allow_flag.clone();
    install(
        folder,
        Settings { replies, preempt: args.preempt, allowed_flags, ..Settings::default() },
    )?;
    let folder = std::path::absolute(folder)?;
    let Some(program) = args.command.first() else {
        print(&format!("{}\n", folder.join("claude").display()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let mut environment =
        Environment::new(&args.command, SocketAddr::from(NO_API), &folder.join("config"))?;
    environment.offer_cli(&folder, !args.launching.no_preload);
    let error = environment.command.exec();
    Err(format!("cannot start `{}`: {error}", program.display()).into())
}

fn serve(args: &Args, setup: Setup, replies: Replies) -> Result<ExitCode, Failure> {
    let captures = args.folder.as_ref().map(|folder| folder.join("captures"));
    if let Some(folder) = &captures {
        std::fs::create_dir_all(folder)
            .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    }
    let port = args.port.unwrap_or(0);
    let address = api::serve(port, setup, replies, captures)
        .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    if args.command.is_empty() {
        print(&format!("http://{address}\n"))?;
        loop {
            std::thread::park();
        }
    }
    let config = tempfile::tempdir()?;
    let mut environment = Environment::new(&args.command, address, config.path())?;
    let status =
        Wrapped::start(environment.command.env("TURNSPEC_SESSION", READY_SESSION), drop)?.wait()?;
    drop(config);
    Ok(end_like(status)?)
}
