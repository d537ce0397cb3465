//! `turnspec stand-in`

use std::{
    ffi::OsString,
    io,
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::{Value, json};

use super::{Failure, launch::Launching, output::print};
use crate::{
    Protocol,
    agent::service::{READY_SESSION, Setup},
    cases::read_text,
    script::replies::Replies,
    stand_in::{Settings, api, hold::hold, install},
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
    /// For a test fixture: print how to reach it, as JSON, and end it all when standard input closes
    #[arg(long, requires = "folder", conflicts_with = "command")]
    hold: bool,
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
        Settings {
            replies,
            preempt: args.preempt,
            is_held: args.hold,
            allowed_flags,
            ..Settings::default()
        },
    )?;
    let folder = std::path::absolute(folder)?;
    let claude = folder.join("claude");
    let mut environment = environment(args, SocketAddr::from(NO_API), &folder.join("config"))?;
    environment.offer_cli(&folder, !args.launching.no_preload);
    if let Some(program) = args.command.first() {
        let error = environment.command.exec();
        return Err(format!("cannot start `{}`: {error}", program.display()).into());
    } else if args.hold {
        let _held = hold(&folder)?;
        return announce_and_wait(json!({ "path": claude.to_string_lossy() }), &environment);
    }
    print(&format!("{}\n", claude.display()))?;
    Ok(ExitCode::SUCCESS)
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
    if args.command.is_empty() && !args.hold {
        print(&format!("http://{address}\n"))?;
        loop {
            std::thread::park();
        }
    }
    let config = tempfile::tempdir()?;
    let mut environment = environment(args, address, config.path())?;
    environment.command.env("TURNSPEC_SESSION", READY_SESSION);
    if args.hold {
        let place = json!({ "url": format!("http://{address}"), "session": READY_SESSION });
        return announce_and_wait(place, &environment);
    }
    let status = Wrapped::start(&mut environment.command, drop)?.wait()?;
    drop(config);
    Ok(end_like(status)?)
}

/// With no command, it is only there to be read.
fn environment(args: &Args, api: SocketAddr, config: &Path) -> io::Result<Environment> {
    let none = [OsString::new()];
    Environment::new(if args.command.is_empty() { &none } else { &args.command }, api, config)
}

/// In `env`, `null` stands for a variable that is to be removed.
fn announce_and_wait(mut place: Value, environment: &Environment) -> Result<ExitCode, Failure> {
    let changes = environment.command.get_envs();
    place["env"] = changes
        .map(|(name, value)| (name.to_string_lossy(), value.map(|own| own.to_string_lossy())))
        .collect();
    print(&format!("{place}\n"))?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(ExitCode::SUCCESS)
}
