//! The command line. Each command has a file, with its flags and its `run`.

mod check;
mod inputs;
mod levels;
mod output;
mod rules;
mod show;
mod test;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{Verdict, findings::clip};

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
    /// List the rules
    Rules(rules::Args),
    /// Explain one rule, with its source, an example and the fix
    Explain(rules::ExplainArgs),
}

/// Why a command could not do its job: exit status 2.
type Failure = Box<dyn std::error::Error + Send + Sync>;
type Outcome = Result<Verdict, Failure>;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    let outcome = match cli.command {
        Command::Check(args) => check::run(&args, flags),
        Command::Show(args) => show::run(&args),
        Command::Test(args) => test::run(args),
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
