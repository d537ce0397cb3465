//! The command line. Each command has a file, with its flags and its `run`.

mod add;
mod check;
mod export;
#[cfg(unix)]
mod host;
#[cfg(unix)]
mod init;
mod inputs;
#[cfg(unix)]
mod launch;
mod levels;
mod output;
#[cfg(unix)]
mod record;
mod reports;
mod rules;
mod shard;
mod show;
#[cfg(unix)]
mod stand_in;
mod test;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{Verdict, wire::text::clip};

/// Conformance tests for hosts that drive a Claude agent over stream-json or Managed Agents events.
#[derive(Parser)]
#[command(name = "turnspec", version, max_term_width = 100, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS: &str =
    "Exit status: 0 no error; 1 an error, or a failed case or scenario; 2 could not judge.";

#[derive(Subcommand)]
enum Command {
    /// Judge logs, and name the rule, the line and the side at fault
    Check(check::Args),
    /// Print a log as a timeline, with each turn's outcome
    Show(show::Args),
    /// Run transcript cases
    Test(test::Args),
    /// Turn a log into a small, scrubbed case, or into a scenario
    Add(add::Args),
    /// Run a host against a stand-in agent, and judge how it behaves
    #[cfg(unix)]
    Host(Box<host::Args>),
    /// Run an agent against a correct host and a scripted model, and judge how it behaves
    #[cfg(unix)]
    Agent(Box<host::agent::Args>),
    #[cfg(unix)]
    #[command(name = host::agent::OWN_HOST, hide = true)]
    OwnHost,
    /// Set a project up for the gate: an adapter, a turnspec.toml and a workflow
    #[cfg(unix)]
    Init(init::Args),
    /// Stand in for the CLI or the Managed Agents service, with a scripted model and no network
    #[cfg(unix)]
    StandIn(stand_in::Args),
    /// Pass real traffic through untouched, and write a capture
    #[cfg(unix)]
    Record(record::Args),
    /// List the rules
    Rules(rules::Args),
    /// Explain one rule, with its source, an example and the fix
    Explain(rules::ExplainArgs),
    /// Write out the built-in schemas and cases, for tests in other languages
    Export(export::Args),
    /// Print a shell's completion script
    Completions(export::CompletionsArgs),
}

/// Why a command could not do its job: exit status 2.
type Failure = Box<dyn std::error::Error + Send + Sync>;
type Outcome = Result<Verdict, Failure>;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    if let Some(status) = crate::stand_in::run_if_claude() {
        return status;
    }
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    let outcome = match cli.command {
        Command::Check(args) => check::run(&args, flags),
        Command::Show(args) => show::run(&args),
        Command::Add(args) => add::run(&args),
        Command::Test(args) => test::run(args),
        #[cfg(unix)]
        Command::Host(args) => host::run(&args, flags),
        #[cfg(unix)]
        Command::Agent(args) => host::agent::run(&args, flags),
        #[cfg(unix)]
        Command::OwnHost => {
            crate::gate::own_host::run().map(|()| Verdict::Pass).map_err(Into::into)
        }
        #[cfg(unix)]
        Command::Record(args) => match record::run(&args) {
            Ok(agents_own) => return agents_own,
            Err(failure) => Err(failure),
        },
        #[cfg(unix)]
        Command::StandIn(args) => match stand_in::run(&args) {
            Ok(commands_own) => return commands_own,
            Err(failure) => Err(failure),
        },
        #[cfg(unix)]
        Command::Init(args) => init::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Completions(args) => export::completions(&args),
        Command::Rules(args) => rules::list(&args),
        Command::Explain(args) => rules::explain(&args),
    };
    let verdict = outcome.unwrap_or_else(|failure| {
        let lines: Vec<_> =
            failure.to_string().lines().map(|line| clip(line, usize::MAX)).collect();
        let _ = writeln!(anstream::stderr(), "error: {}", lines.join("\n"));
        Verdict::Unreadable
    });
    verdict.into()
}
