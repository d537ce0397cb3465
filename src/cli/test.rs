//! `turnspec test`

use std::{
    num::NonZeroUsize,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
};

use libtest_mimic::Arguments;

use super::{Outcome, output::print, shard::Sharding};
use crate::{Verdict, cases::Case};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec test preempt
  turnspec test --cases tests/transcripts --bless")]
pub(super) struct Args {
    /// Run only the cases whose name contains this
    filter: Option<String>,
    /// Run the cases in this folder, not the built-in ones
    #[arg(long, value_name = "DIR")]
    cases: Option<PathBuf>,
    /// Print the names of the cases, and run none
    #[arg(long)]
    list: bool,
    /// Match FILTER and --skip against whole names
    #[arg(long)]
    exact: bool,
    /// Leave out the cases whose name contains this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// How many cases to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write the snapshots of cases whose findings are as expected
    #[arg(long, requires = "cases")]
    bless: bool,
    #[command(flatten)]
    sharding: Sharding,
}

pub(super) fn run(args: Args) -> Outcome {
    let cases = args.cases.as_deref().map_or_else(|| Ok(Case::built_in()), Case::in_folder)?;
    let test_threads = args.jobs.map(NonZeroUsize::get);
    let runner = Arguments { test_threads, ..Arguments::default() };
    let is_named = |case: &Case, pattern: &String| {
        if args.exact { case.name() == pattern } else { case.name().contains(pattern) }
    };
    let is_chosen = |case: &Case| {
        args.filter.iter().all(|filter| is_named(case, filter))
            && !args.skip.iter().any(|skip| is_named(case, skip))
    };
    let trials: Vec<_> =
        cases.into_iter().filter(is_chosen).map(|case| case.into_trial(args.bless)).collect();
    if trials.is_empty() {
        return Err("no case matches; `turnspec test --list` names them".into());
    }
    let trials = args.sharding.select(trials)?;
    if args.list {
        print(&trials.iter().map(|trial| format!("{}\n", trial.name())).collect::<String>())?;
        return Ok(Verdict::Pass);
    }
    // libtest-mimic panics when it cannot write. A closed pipe ends us quietly, as it does other tools.
    sigpipe::reset();
    panic::set_hook(Box::new(|_| {}));
    let conclusion = panic::catch_unwind(AssertUnwindSafe(|| libtest_mimic::run(&runner, trials)))
        .map_err(|_| "cannot write to standard output")?;
    Ok(if conclusion.has_failed() { Verdict::Fail } else { Verdict::Pass })
}
