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
    gate::{Against, Gate, Server},
    transport::{client::Client, environment::Launch, program::Program},
};

/// The hidden subcommand that is the host of such a run.
pub(in crate::cli) const OWN_HOST: &str = "agent-host";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec agent -- ./my-fake-cli
  turnspec agent --against old/claude -- new/claude
  turnspec agent --against stand-in --explore 300 -- claude
  turnspec agent --protocol managed-agents --url http://127.0.0.1:8080 --model-port 4010")]
pub(in crate::cli) struct Args {
    /// The agent. It gets the CLI's flags after its own, and turnspec's Messages API for its model
    #[arg(last = true, value_name = "COMMAND", required_unless_present_any = ["list", "url"], conflicts_with = "url")]
    command: Vec<OsString>,
    /// Also report where it differs from this agent: `stand-in`, or the path of a program
    #[arg(long, value_name = "AGENT")]
    against: Option<PathBuf>,
    /// What it speaks: stream-json or managed-agents
    #[arg(long, default_value_t = Protocol::StreamJson)]
    protocol: Protocol,
    /// For managed-agents: the server under test
    #[arg(long, conflicts_with_all = ["against", "explore"])]
    url: Option<String>,
    /// The port on 127.0.0.1 at which that server looks for the Messages API
    #[arg(
        long,
        value_name = "PORT",
        default_value_t = 0,
        hide_default_value = true,
        requires = "url"
    )]
    model_port: u16,
    /// Let --url name another machine
    #[arg(long, requires = "url")]
    allow_remote: bool,
    #[command(flatten)]
    run: RunArgs,
}

pub(in crate::cli) fn run(args: &Args, flags: &ArgMatches) -> Outcome {
    let protocol = args.protocol;
    let gate = || {
        if args.url.is_some() != (protocol == Protocol::ManagedAgents) {
            return Err("--url and `--protocol managed-agents` go together".into());
        } else if let Some(url) = &args.url {
            let mut gate = Gate::new(Launch::default(), protocol)?;
            let server = Server {
                client: Client::new(url, args.allow_remote)?,
                model_port: args.model_port,
            };
            gate.tests_agent = true;
            gate.server = Some(server);
            return Ok(gate);
        }
        let command = vec![env::current_exe()?.into(), OWN_HOST.into()];
        let mut gate = Gate::new(Launch { command, ..Launch::default() }, protocol)?;
        gate.has_adapter = true;
        gate.tests_agent = true;
        gate.cli = Some(Program::find(&args.command)?);
        gate.against = match &args.against {
            Some(other) if other == Path::new("stand-in") => Some(Against::StandIn),
            Some(other) => Some(Against::Program(Program::find(&[other.into()])?)),
            None => None,
        };
        Ok(gate)
    };
    let mut first = vec!["agent".to_owned()];
    push_flag(&mut first, "against", args.against.as_deref().map(text));
    push_flag(&mut first, "protocol", args.url.as_ref().map(|_| protocol.to_string()));
    push_flag(&mut first, "url", args.url.clone());
    push_flag(&mut first, "model-port", (args.model_port > 0).then(|| args.model_port.to_string()));
    if args.allow_remote {
        first.push("--allow-remote".to_owned());
    }
    let job = Job {
        args: &args.run,
        given: &args.run,
        protocol,
        policy: Policy::default(),
        inputs: args.command.iter().map(Path::new).chain(args.against.as_deref()).collect(),
        note: None,
        rerun: Rerun { first, command: &args.command },
    };
    job.run(flags, gate)
        .inspect_err(|failure| not_judged(&args.run, "the agent", protocol, &args.command, failure))
}
