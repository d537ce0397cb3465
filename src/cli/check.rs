//! `turnspec check`

use std::{
    env,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::{ThreadPoolBuilder, prelude::*};

use super::{
    Outcome,
    inputs::{self, Input, Reading},
    levels::Levels,
    output::print,
    reports::Reports,
    shard::Sharding,
};
use crate::{
    Finding, Report, Side,
    check::run::{Item, Run},
    report::text,
};

/// Less than this is checked before a progress bar could be read.
const LONG_WORK: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec check session.jsonl
  turnspec check logs/ --blame host --deny warnings
  tail -f session.jsonl | turnspec check -")]
pub(super) struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// Fail only on this side's faults; all others at most warn
    #[arg(long, value_name = "SIDE", value_parser = inputs::side())]
    blame: Option<Side>,
    /// The most cores to use, also for one log. The report is the same [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    sharding: Sharding,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    levels: Levels,
}

pub(super) fn run(args: &Args, flags: &ArgMatches) -> Outcome {
    check_all(args, flags).inspect_err(|failure| {
        let run = Run::not_judged("the logs", Report::empty(None), failure.to_string(), None);
        args.reports.write_not_judged(&run, args.paths.iter().map(PathBuf::as_path));
    })
}

fn check_all(args: &Args, flags: &ArgMatches) -> Outcome {
    let mut options = args.reading.options();
    options.policy = args.levels.apply(options.policy, flags)?;
    options.policy.suite = Some(args.reports.suite()?);
    if let Some(side) = args.blame {
        options.policy.blame_only(side);
    }
    options.timeline = args.reports.draws();
    let (mut inputs, passed_over) = inputs::gather(&args.paths);
    inputs
        .retain(|input| !args.reports.is_baseline(&input.path) || args.paths.contains(&input.path));
    let paths: Vec<_> = inputs.iter().map(|input| input.path.clone()).collect();
    let reports = args.reports.prepare(paths.iter().map(PathBuf::as_path))?;
    let inputs = args.sharding.select(inputs)?;
    let is_live = args.reports.is_plain() && matches!(&inputs[..], [only] if only.is_stdin());

    let bytes: u64 = inputs.iter().map(Input::size).sum();
    let progress = progress_bar(bytes);
    let cores = || env::var("RAYON_NUM_THREADS").ok()?.parse().ok();
    let jobs = args.jobs.or_else(cores).map_or(usize::MAX, NonZeroUsize::get).min(most_jobs());
    // A log gets cores of its own for its share of all the bytes.
    let share = |input: &Input| match inputs.len() {
        1 => jobs,
        _ => input.size().saturating_mul(jobs as u64).div_ceil(bytes.max(1)) as usize,
    };
    let check = |input: &Input| {
        let name = input.name();
        let started = Instant::now();
        let found = |finding: &Finding| {
            if is_live {
                let _ = print(&text::finding(finding, &name));
            }
        };
        let report = input.check(options.clone(), &progress, share(input), found);
        Item { took: started.elapsed(), ..Item::new(name, report, None) }
    };
    let items = match &inputs[..] {
        [only] => vec![check(only)],
        several => ThreadPoolBuilder::new()
            .num_threads(jobs.min(several.len()))
            .build()?
            .install(|| several.par_iter().with_max_len(1).map(check).collect()),
    };
    progress.finish_and_clear();

    let newer = reports.newer(0, |rule| !rule.starts_with("host/"));
    let run =
        Run { items, notes: passed_over.into_iter().chain(newer).collect(), ..Run::default() };
    reports.deliver(run, |name| Path::new(name).exists(), is_live)
}

/// More workers than cores gain nothing, and each takes address space, which `ulimit` may ration.
fn most_jobs() -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    #[cfg(unix)]
    let cores = {
        use rustix::process::{Resource, getrlimit};
        const ROOM_FOR_A_WORKER: u64 = 256 << 20;
        let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
        let room = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
        (room / ROOM_FOR_A_WORKER).clamp(1, cores as u64) as usize
    };
    cores
}

/// It draws only on a terminal.
fn progress_bar(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("checking {wide_bar} {bytes}/{total_bytes}");
    match style {
        Ok(style) if bytes >= LONG_WORK => ProgressBar::new(bytes).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
