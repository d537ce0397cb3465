//! `turnspec agent`

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::ArgMatches;

use super::{
    Job,
    args::RunArgs,
    not_judged,
    rerun::{Rerun, push_flag, text},
};
use crate::{
    Policy, Protocol,
    cli::Outcome,
    gate::{Against, Gate},
    transport::{environment::Launch, program::Program},
};

/// The hidden subcommand that is the host of such a run.
pub(in crate::cli) const OWN_HOST: &str = "agent-host";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec agent -- ./my-fake-cli
  turnspec agent --against old/claude -- new/claude
  turnspec agent --against stand-in --explore 300 -- claude")]
pub(in crate::cli) struct Args {
    /// The agent. It gets the CLI's flags after its own, and turnspec's Messages API for its model
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "list")]
    command: Vec<OsString>,
    /// Also report where it differs from this agent: `stand-in`, or the path of a program
    #[arg(long, value_name = "AGENT")]
    against: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

pub(in crate::cli) fn run(args: &Args, flags: &ArgMatches) -> Outcome {
    let protocol = Protocol::StreamJson;
    let gate = || {
        let command = vec![env::current_exe()?.into(), OWN_HOST.into()];
        let mut gate = Gate::new(Launch { command, ..Launch::default() }, protocol)?;
        (gate.has_adapter, gate.tests_agent, gate.cli) = (true, true, Some(Program::find(&args.command)?));
        gate.against = match &args.against {
            Some(other) if other == Path::new("stand-in") => Some(Against::StandIn),
            Some(other) => Some(Against::Program(Program::find(&[other.into()])?)),
            None => None,
        };
        Ok(gate)
    };
    let mut first = vec!["agent".to_owned()];
    push_flag(&mut first, "against", args.against.as_deref().map(text));
    let job = Job {
        args: &args.run,
        given: &args.run,
        protocol,
        policy: Policy::default(),
        inputs: args.command.iter().map(Path::new).chain(args.against.as_deref()).collect(),
        note: None,
        rerun: Rerun { first, command: &args.command },
    };
    job.run(flags, gate).inspect_err(|failure| not_judged(&args.run, "the agent", protocol, &args.command, failure))
}
