//! `turnspec stand-in`

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{ExitCode, ExitStatus},
    sync::mpsc,
    thread,
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{Failure, launch::Launching, output::print};
use crate::{
    Protocol, Side,
    agent::service::{READY_SESSION, Setup},
    capture::writer,
    cases::read_text,
    script::{
        replies::{Mark, Replies, RepliesFile, TallyInMemory},
        scenario::NO_PREEMPTION,
    },
    stand_in::{
        Settings, TallyOnDisk, api, capture_header, hold::hold, install, set_captures_aside,
    },
    transport::{
        self,
        capture_file::CaptureFile,
        disk,
        environment::Environment,
        other_cli, random,
        wrapped::{Wrapped, end_like},
    },
    wire::text::clip,
};

/// The exit status under `--hold`, if a part of the script was not played.
const UNPLAYED: u8 = 3;
const NOT_PREEMPTED: &str = "no turn was preempted. That takes a host that declares `rapidFollowupPreempt`, and a \
    follow-up with a uuid before any text. If none is meant to be, set `preempt` to \"optional\"";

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
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "required")]
    preempt: Option<Preempt>,
    /// For a test fixture: print how to reach it, as JSON, and end it all when standard input closes
    #[arg(long, requires = "folder", conflicts_with = "command")]
    hold: bool,
    #[command(flatten)]
    launching: Launching,
    /// Run this against the stand-in; its pipes and exit status are its own
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Preempt {
    /// Under --hold, it fails if no turn was preempted
    Required,
    Optional,
}

/// Why a run of the stand-in is over.
enum End {
    Exited(io::Result<ExitStatus>),
    /// The fixture that holds it has done with it.
    Released,
    /// Its captures could not show what the host does, for this reason.
    Stopped(String),
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let text = args.replies.as_deref().map(read_text).transpose()?.unwrap_or_default();
    let path = args.replies.clone().unwrap_or_default();
    let file = RepliesFile::parse(&text, args.protocol)
        .map_err(|error| format!("{}:{error}", path.display()))?;
    let agent = args.launching.agent(args.protocol)?;
    let folder = args.folder.as_deref().map(std::path::absolute).transpose()?;
    match (args.protocol, folder.as_deref()) {
        (Protocol::ManagedAgents, _) if args.preempt.is_some() => {
            Err("--preempt is for stream-json only".into())
        }
        (Protocol::ManagedAgents, folder) => {
            args.launching.cli(args.protocol)?;
            serve(
                args,
                folder,
                Setup { seed: random(), agent, ..Setup::default() },
                Replies::new(file, TallyInMemory::default()),
            )
        }
        _ if args.port.is_some() => Err("--port needs `--protocol managed-agents`".into()),
        (_, Some(folder)) => write_cli(args, folder, text, file),
        (_, None) => Err("name the folder that is to get `claude`: turnspec stand-in DIR".into()),
    }
}

/// Takes the folder for this run, for as long as the file is open. Nothing in it has changed if that fails.
fn claim(folder: &Path) -> Result<std::fs::File, String> {
    let fail = |error| format!("cannot use {}: {error}", folder.display());
    let held = hold(folder).map_err(fail)?;
    if let Some(place) = set_captures_aside(folder).map_err(fail)? {
        let place = clip(&place.to_string_lossy(), usize::MAX);
        let _ = writeln!(io::stderr(), "turnspec: the earlier captures are now in {place}");
    }
    Ok(held)
}

fn capture_in(folder: &Path, protocol: Protocol) -> CaptureFile {
    CaptureFile::when_needed(
        folder.join("captures"),
        &capture_header(protocol),
        transport::secrets(&[]),
    )
}

fn write_cli(
    args: &Args,
    folder: &Path,
    text: String,
    file: RepliesFile,
) -> Result<ExitCode, Failure> {
    let mut place = json!({ "path": folder.join("claude").to_string_lossy() });
    let mut cli = args.launching.cli(Protocol::StreamJson)?;
    let obstacle = args.preempt.map(|_| NO_PREEMPTION).or(file.needs_the_stand_in());
    if let Some(reason) = obstacle.filter(|_| cli.is_some()) {
        if !args.hold {
            return Err(reason.into());
        }
        // A fixture skips its test, which in some runners then still runs.
        cli = None;
        place["skip"] = reason.into();
    }
    let _held = claim(folder)?;
    let tally = TallyOnDisk::of(folder);
    let settings = Settings {
        replies: text,
        preempt: args.preempt.is_some(),
        is_held: args.hold,
        allowed_flags: args.launching.allow_flag.clone(),
        cli,
        own_profiles: disk::own_profiles(),
        ..Settings::default()
    };
    install(folder, settings)?;
    tally.clear().map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    let claude = folder.join("claude");
    if args.command.is_empty() && !args.hold {
        print(&format!("{}\n", claude.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let ends = mpsc::channel();
    let capture = capture_in(folder, Protocol::StreamJson);
    let stop = ends.0.clone();
    let api = other_cli::watch(move |reason| {
        capture.add(Side::Host, &writer::not_judged(&reason));
        let _ = stop.send(End::Stopped(reason));
    })?;
    let launch = args.launching.launch(&args.command);
    let environment =
        launch.environment(api.address, Some(folder), Some(&folder.join("config")))?;
    let status = attend(args, environment, place, ends)?;
    let replies = Replies::new(file, tally);
    let mut unplayed = replies.unused();
    if args.preempt == Some(Preempt::Required) && replies.tally.count(Mark::Preempted) == 0 {
        unplayed.push(NOT_PREEMPTED.to_owned());
    }
    Ok(if is_unplayed(args, &unplayed) { UNPLAYED.into() } else { status })
}

/// Tells what of the script was not played. That fails a fixture, while a command keeps its own status.
fn is_unplayed(args: &Args, complaints: &[String]) -> bool {
    const MOST_NAMED: usize = 10;
    for complaint in complaints.iter().take(MOST_NAMED) {
        let _ = writeln!(io::stderr(), "turnspec: {complaint}");
    }
    args.hold && !complaints.is_empty()
}

fn serve(
    args: &Args,
    folder: Option<&Path>,
    setup: Setup,
    replies: Replies,
) -> Result<ExitCode, Failure> {
    let _held = folder.map(claim).transpose()?;
    let capture = folder.map(|folder| capture_in(folder, Protocol::ManagedAgents));
    let ends = mpsc::channel();
    let port = args.port.unwrap_or(0);
    let stop = ends.0.clone();
    let address = api::serve(port, setup, replies.clone(), capture.clone(), move |reason| {
        let _ = stop.send(End::Stopped(reason));
    })
    .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    let url = format!("http://{address}");
    if args.command.is_empty() && !args.hold {
        print(&format!("{url}\n"))?;
        return conclude(ends.1.recv()?);
    }
    let mut environment = args.launching.launch(&args.command).environment(address, None, None)?;
    environment.command.env("TURNSPEC_SESSION", READY_SESSION);
    let status = attend(args, environment, json!({ "url": url, "session": READY_SESSION }), ends)?;
    if let Some(capture) = &capture {
        capture.check()?;
    }
    Ok(if is_unplayed(args, &replies.unused()) { UNPLAYED.into() } else { status })
}

/// Runs the command, or tells a fixture of `place`, and waits for the end.
fn attend(
    args: &Args,
    mut environment: Environment,
    mut place: Value,
    (tell, ends): (mpsc::Sender<End>, mpsc::Receiver<End>),
) -> Result<ExitCode, Failure> {
    let end = if args.hold {
        // `null` stands for a variable that is to be removed.
        let changes = environment.command.get_envs();
        place["env"] = changes
            .map(|(name, value)| {
                (name.to_string_lossy(), value.map(|value| value.to_string_lossy()))
            })
            .collect();
        await_release(tell)?;
        print(&format!("{place}\n"))?;
        ends.recv()?
    } else {
        let host = Wrapped::start(&mut environment.command, drop)?;
        let id = host.id();
        let waiter = thread::Builder::new().spawn(move || tell.send(End::Exited(host.wait())))?;
        let end = ends.recv()?;
        if !waiter.is_finished() && matches!(end, End::Stopped(_)) {
            let _ = kill_process(id, Signal::TERM);
            let _ = waiter.join();
        }
        end
    };
    // The host's home goes before a signal can end this process too.
    drop(environment);
    conclude(end)
}

/// A fixture lets go by closing standard input, or by a signal.
fn await_release(tell: mpsc::Sender<End>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let on_signal = tell.clone();
    thread::Builder::new()
        .spawn(move || signals.forever().next().map(|_| on_signal.send(End::Released)))?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        tell.send(End::Released)
    })?;
    Ok(())
}

fn conclude(end: End) -> Result<ExitCode, Failure> {
    match end {
        End::Exited(status) => Ok(end_like(status?)?),
        End::Released => Ok(ExitCode::SUCCESS),
        End::Stopped(reason) => Err(reason.into()),
    }
}
