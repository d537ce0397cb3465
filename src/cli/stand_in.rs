//! `turnspec stand-in`

use std::{
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    path::PathBuf,
};

use super::{Outcome, launch::Launching, output::print};
use crate::{
    Verdict,
    cases::read_text,
    script::replies::Replies,
    stand_in::{Settings, install},
    transport::environment::Environment,
};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  turnspec stand-in agent && agent/claude -p Hi
  turnspec stand-in agent --replies replies.jsonl --preempt -- pytest
  turnspec check agent/captures

A line of a replies file:
  {"when": "weather", "reply": [{"tool": "Bash", "asks": true}, {"text": "Rain."}]}"#)]
pub(super) struct Args {
    /// Gets `claude`, and a capture of each of its processes in `captures/`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// What the model does. Without this, it gives a short plain answer
    #[arg(long, value_name = "FILE")]
    replies: Option<PathBuf>,
    /// Preempt a silent turn for a follow-up, if the host declares `rapidFollowupPreempt`
    #[arg(long)]
    preempt: bool,
    #[command(flatten)]
    launching: Launching,
    /// Run this with the stand-in as its `claude`; its pipes and exit status are its own
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// The discard port. A host that calls the API itself reaches nothing.
const NO_API: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 9);

pub(super) fn run(args: &Args) -> Outcome {
    let mut settings = Settings {
        preempt: args.preempt,
        allowed_flags: args.launching.allow_flag.clone(),
        ..Settings::default()
    };
    if let Some(path) = &args.replies {
        settings.replies = read_text(path)?;
        Replies::parse(&settings.replies).map_err(|error| format!("{}:{error}", path.display()))?;
    }
    install(&args.folder, settings)?;
    let folder = std::path::absolute(&args.folder)?;
    let Some(program) = args.command.first() else {
        print(&format!("{}\n", folder.join("claude").display()))?;
        return Ok(Verdict::Pass);
    };
    let mut environment =
        Environment::new(&args.command, SocketAddr::from(NO_API), &folder.join("config"))?;
    environment.offer_cli(&folder, !args.launching.no_preload);
    let error = environment.command.exec();
    Err(format!("cannot start `{}`: {error}", program.display()).into())
}
