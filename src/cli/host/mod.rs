//! `turnspec host`, and its mirror [`agent`].

pub(super) mod agent;
mod args;
mod progress;
mod rerun;
pub(super) mod settings;

use std::{
    ffi::OsString,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::ArgMatches;
use globset::Glob;

pub(super) use self::args::Args;
use self::{args::RunArgs, progress::Meter, rerun::Rerun};
use super::{Failure, Outcome, output::print};
use crate::{
    Policy, Protocol, Report, Verdict,
    cases::files_in,
    check::{
        LATEST_SUITE,
        run::{Item, Run, Trial},
    },
    gate::{Gate, Progress, RESET, Selection, scenarios},
    script::scenario::Scenario,
    transport::environment::Launch,
    wire::text::{clip, count},
};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The scenarios to run, and what else there is.
#[derive(Default)]
struct Choice {
    scenarios: Vec<Scenario>,
    all_names: Vec<String>,
    newer: usize,
    files: Vec<PathBuf>,
}

pub(super) fn run(given: &Args, flags: &ArgMatches) -> Outcome {
    run_host(given, flags).inspect_err(|failure| {
        not_judged(&given.run, "the host", given.protocol(), &given.command, failure)
    })
}

/// A report file from an earlier run must not pass for this one's.
fn not_judged(
    args: &RunArgs,
    name: &str,
    protocol: Protocol,
    command: &[OsString],
    failure: &Failure,
) {
    let run =
        Run::not_judged(name, Report::empty(protocol), failure.to_string(), Some(Trial::default()));
    args.reports.write_not_judged(&run, command.iter().map(Path::new));
}

fn run_host(given: &Args, flags: &ArgMatches) -> Outcome {
    let mut args = given.clone();
    let mut policy = Policy::default();
    let settings = settings::apply(&mut args, &mut policy)?;
    // A command that the settings name starts in their folder.
    let folder = settings.as_deref().and_then(Path::parent).map(Path::to_owned);
    let folder = folder.filter(|folder| given.command.is_empty() && folder != Path::new(""));
    let protocol = args.protocol();
    let gate = || {
        if args.command.is_empty() {
            return Err(
                "no host is named: give `-- COMMAND`, or let `turnspec init` write a turnspec.toml"
                    .into(),
            );
        }
        let mut gate = Gate::new(
            Launch { directory: folder, ..args.launching.launch(&args.command) },
            protocol,
        )?;
        gate.has_adapter = args.adapter;
        gate.required = args.require.clone();
        gate.allowed_flags = args.launching.allow_flag.clone();
        gate.cli = args.launching.cli(protocol)?;
        gate.agent = args.launching.agent(protocol)?;
        Ok(gate)
    };
    let job = Job {
        args: &args.run,
        given: &given.run,
        protocol,
        policy,
        inputs: args.command.iter().map(Path::new).chain(args.launching.agent.as_deref()).collect(),
        note: settings.map(|path| format!("the settings are from {}", path.display())),
        rerun: Rerun { first: rerun::of_host(given), command: &given.command },
    };
    job.run(flags, gate)
}

/// One run of scenarios, whoever is under test.
struct Job<'a> {
    args: &'a RunArgs,
    /// The same without what the settings have added.
    given: &'a RunArgs,
    protocol: Protocol,
    policy: Policy,
    /// Files that no report may replace.
    inputs: Vec<&'a Path>,
    note: Option<String>,
    rerun: Rerun<'a>,
}

impl Job<'_> {
    fn run(self, flags: &ArgMatches, gate: impl FnOnce() -> Result<Gate, Failure>) -> Outcome {
        let Self { args, given, .. } = self;
        let mut policy = args.levels.apply(self.policy, flags)?;
        let suite = args.reports.suite()?;
        policy.suite = Some(suite);
        let choice = if args.explore.is_some() {
            Choice::default()
        } else {
            choose(args, self.protocol, suite)?
        };
        if args.list {
            return list(&choice.scenarios);
        }
        let reports =
            args.reports.prepare(choice.files.iter().map(PathBuf::as_path).chain(self.inputs))?;
        reserve_artifacts(args)?;
        let mut gate = gate()?;
        gate.policy = policy;
        gate.suite = suite;
        gate.artifacts = args.artifacts.clone();
        gate.timeout = args.timeout.unwrap_or(TIMEOUT);
        gate.jobs = args.jobs.map_or(0, NonZeroUsize::get);
        if let Some(baseline) = reports.held_to() {
            gate.passed_before = baseline.passed.clone();
            gate.prints_answer = baseline.prints_answer;
            gate.known = baseline.known.iter().cloned().collect();
        }
        gate.pace = Duration::from_millis(args.pace.unwrap_or(0).into());
        gate.retries = args.retries.unwrap_or(0).into();
        // A scenario that `--scenario` names outright is wanted, whatever the settings skip.
        let is_named = |name: &str| {
            given.skip.is_empty() && args.scenario.iter().any(|glob| glob.glob() == name)
        };
        let skipped =
            choice.all_names.iter().filter(|name| matches(&args.skip, name) && !is_named(name));
        gate.skipped = skipped.cloned().collect();

        let mut run = play(gate, args, &choice.scenarios)?;
        run.notes.extend(self.note);
        run.notes.extend(reports.newer(choice.newer, |_| true));
        for item in &mut run.items {
            let rerun = self.rerun.command(given, flags, suite, item);
            if let Some(trial) = &mut item.trial {
                trial.rerun = rerun;
            }
        }
        let exists = |name: &str| {
            args.explore.is_some()
                || name == RESET
                || choice.all_names.iter().any(|known| known == name)
        };
        reports.deliver(run, exists, false)
    }
}

fn matches(globs: &[Glob], name: &str) -> bool {
    globs.iter().any(|glob| glob.compile_matcher().is_match(name))
}

fn choose(args: &RunArgs, protocol: Protocol, suite: u8) -> Result<Choice, Failure> {
    let mut scenarios = scenarios::built_in(protocol)?;
    let mut files = Vec::new();
    if let Some(folder) = &args.cases {
        let users = scenarios::in_folder(folder, protocol)?;
        scenarios.retain(|built_in| users.iter().all(|scenario| scenario.name != built_in.name));
        scenarios.extend(users);
        files.extend(files_in(folder)?.into_iter().map(|(_, path)| path));
    }
    let all_names: Vec<_> = scenarios.iter().map(|scenario| scenario.name.clone()).collect();
    for glob in args.scenario.iter().chain(&args.skip) {
        let matcher = glob.compile_matcher();
        if !all_names.iter().any(|name| matcher.is_match(name)) {
            return Err(
                format!("no scenario matches `{glob}`; `turnspec host --list` names them").into()
            );
        }
    }
    scenarios
        .retain(|scenario| args.scenario.is_empty() || matches(&args.scenario, &scenario.name));
    let newer = scenarios.extract_if(.., |scenario| scenario.terms.suite > suite).count();
    if scenarios.is_empty() {
        let advice = format!("pass `--suite {LATEST_SUITE}`");
        return Err(format!("the chosen scenarios are newer than suite {suite}; {advice}").into());
    }
    Ok(Choice { scenarios: args.sharding.select(scenarios)?, all_names, newer, files })
}

fn list(scenarios: &[Scenario]) -> Outcome {
    let width = scenarios.iter().map(|scenario| scenario.name.len()).max().unwrap_or(0);
    let line = |scenario: &Scenario| {
        clip(&format!("{:width$}  {}", scenario.name, scenario.note), usize::MAX) + "\n"
    };
    print(&scenarios.iter().map(line).collect::<String>())?;
    Ok(Verdict::Pass)
}

fn reserve_artifacts(args: &RunArgs) -> Result<(), String> {
    let Some(folder) = &args.artifacts else { return Ok(()) };
    std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    let cases = args.cases.as_ref().and_then(|cases| cases.canonicalize().ok());
    if cases.is_some() && cases == folder.canonicalize().ok() {
        Err("--artifacts would write over the scenarios in --cases; choose another folder".into())
    } else {
        Ok(())
    }
}

fn play(gate: Gate, args: &RunArgs, scenarios: &[Scenario]) -> Result<Run, Failure> {
    let Some(sessions) = args.explore else {
        let meter = Meter::new(scenarios.len())?;
        let known = gate.known.clone();
        let count = |item: &Item| meter.count(item.status_under(&known), &item.name);
        return match &gate.server {
            Some(server) => gate.run_on(server, scenarios, count),
            None => gate.run(scenarios, count),
        };
    };
    let numbers = args.sharding.select((1..=sessions as usize).collect())?;
    let meter = Meter::new(numbers.len())?;
    gate.explore(&Selection { seed: args.seed, numbers }, |progress| match progress {
        Progress::Played(number, status) => meter.count(status, &format!("session {number}")),
        Progress::Shrinking(0) => {}
        Progress::Shrinking(kinds) => meter.say(format!("shrinking {}", count(kinds, "failure"))),
    })
}
