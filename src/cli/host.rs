//! `turnspec host`

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::ArgMatches;
use globset::Glob;
use indicatif::ProgressBar;

use super::{
    Outcome, launch::Launching, levels::Levels, output::print, reports::Reports, shard::Sharding,
};
use crate::{
    Protocol, Verdict,
    cases::files_in,
    check::LATEST_SUITE,
    gate::{Gate, scenarios, strict_policy},
    script::scenario::NEEDS,
    wire::text::clip,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec host -- python bot.py
  turnspec host --adapter --require preempt --baseline known.json -- node adapter.mjs
  turnspec host --protocol managed-agents --scenario 'stream/*' -- ./my-host")]
pub(super) struct Args {
    /// The host. It is started once for each scenario
    #[arg(last = true, required_unless_present = "list", value_name = "COMMAND")]
    command: Vec<OsString>,
    /// What the stand-in speaks: stream-json or managed-agents
    #[arg(long, default_value_t = Protocol::StreamJson)]
    protocol: Protocol,
    /// The command speaks the adapter protocol on its stdin and stdout
    #[arg(long)]
    adapter: bool,
    /// Run only the scenarios that match
    #[arg(long, value_name = "GLOB")]
    scenario: Vec<Glob>,
    /// Add the scenarios in this folder; one with the name of a built-in replaces it
    #[arg(long, value_name = "DIR")]
    cases: Option<PathBuf>,
    /// Print the scenarios, and run none
    #[arg(long)]
    list: bool,
    /// Fail, instead of skipping, where the host lacks this
    #[arg(long, value_name = "FEATURE", value_parser = NEEDS, value_delimiter = ',')]
    require: Vec<String>,
    /// How many scenarios to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The longest wait for one step; start-up gets three times as long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    /// Keep each scenario's capture and the host's standard error in this folder
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,
    #[command(flatten)]
    launching: Launching,
    #[command(flatten)]
    sharding: Sharding,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    levels: Levels,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, above 0 and at most a day")
}

pub(super) fn run(args: &Args, flags: &ArgMatches) -> Outcome {
    let (mut policy, suite) = (args.levels.apply(strict_policy()?, flags)?, args.reports.suite()?);
    policy.keep_to(suite)?;
    let mut scenarios = scenarios::built_in(args.protocol)?;
    let mut files = Vec::new();
    if let Some(folder) = &args.cases {
        let own = scenarios::in_folder(folder, args.protocol)?;
        scenarios.retain(|built_in| own.iter().all(|own| own.name != built_in.name));
        scenarios.extend(own);
        files = files_in(folder)?;
    }
    let names: Vec<_> = scenarios.iter().map(|scenario| scenario.name.clone()).collect();
    let globs: Vec<_> = args.scenario.iter().map(Glob::compile_matcher).collect();
    if let Some(idle) = globs.iter().find(|glob| !names.iter().any(|name| glob.is_match(name))) {
        return Err(format!(
            "no scenario matches `{}`; `turnspec host --list` names them",
            idle.glob()
        )
        .into());
    }
    scenarios.retain(|scenario| {
        globs.is_empty() || globs.iter().any(|glob| glob.is_match(&scenario.name))
    });
    let newer = scenarios.extract_if(.., |scenario| scenario.terms.suite > suite).count();
    if scenarios.is_empty() {
        return Err(format!(
            "the chosen scenarios are newer than suite {suite}; pass `--suite {LATEST_SUITE}`"
        )
        .into());
    }
    let scenarios = args.sharding.select(scenarios)?;
    if args.list {
        let width = scenarios.iter().map(|scenario| scenario.name.len()).max().unwrap_or(0);
        print(
            &scenarios
                .iter()
                .map(|scenario| {
                    clip(&format!("{:width$}  {}", scenario.name, scenario.note), usize::MAX) + "\n"
                })
                .collect::<String>(),
        )?;
        return Ok(Verdict::Pass);
    }

    let arguments =
        args.command.iter().map(std::path::Path::new).chain(args.launching.agent.as_deref());
    let reports =
        args.reports.prepare(files.iter().map(|(_, path)| path.as_path()).chain(arguments))?;
    if let Some(folder) = &args.artifacts {
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
        let cases = args.cases.as_ref().and_then(|cases| cases.canonicalize().ok());
        if cases.is_some() && cases == folder.canonicalize().ok() {
            return Err(
                "--artifacts would write over the scenarios in --cases; choose another folder"
                    .into(),
            );
        }
    }
    let mut gate = Gate::new(args.command.clone(), args.protocol)?;
    (gate.has_adapter, gate.preloads, gate.policy) =
        (args.adapter, !args.launching.no_preload, policy);
    (gate.suite, gate.allowed_flags) = (suite, args.launching.allow_flag.clone());
    gate.agent = args.launching.agent(args.protocol)?;
    (gate.timeout, gate.jobs) = (args.timeout, args.jobs.map_or(0, NonZeroUsize::get));
    (gate.required, gate.artifacts) = (args.require.clone(), args.artifacts.clone());
    let progress = ProgressBar::new(scenarios.len() as u64);
    let run = gate.run(&scenarios, || progress.inc(1));
    progress.finish_and_clear();

    let mut run = run?;
    run.notes.extend(reports.newer(newer, |_| true));
    for item in &mut run.items {
        if let Some(trial) = &mut item.trial {
            let capture =
                args.artifacts.as_ref().map(|folder| folder.join(format!("{}.jsonl", item.name)));
            trial.capture =
                capture.filter(|_| item.report.frames > 0).map(|path| path.display().to_string());
            trial.rerun = args.rerun(&item.name, suite);
        }
    }
    reports.deliver(run, |name| names.iter().any(|known| known == name), false)
}

impl Args {
    fn rerun(&self, scenario: &str, suite: u8) -> String {
        let mut words = vec!["turnspec".to_owned(), "host".to_owned()];
        let mut flag = |is_given: bool, parts: &[&str]| {
            words.extend(parts.iter().filter(|_| is_given).map(|part| (*part).to_owned()))
        };
        flag(self.protocol != Protocol::StreamJson, &["--protocol", self.protocol.name()]);
        flag(self.adapter, &["--adapter"]);
        flag(self.launching.no_preload, &["--no-preload"]);
        self.launching.allow_flag.iter().for_each(|name| flag(true, &["--allow-flag", name]));
        self.launching
            .agent
            .iter()
            .for_each(|path| flag(true, &["--agent", &path.to_string_lossy()]));
        flag(suite != LATEST_SUITE, &["--suite", &suite.to_string()]);
        flag(!self.require.is_empty(), &["--require", &self.require.join(",")]);
        flag(
            self.cases.is_some(),
            &["--cases", &self.cases.clone().unwrap_or_default().to_string_lossy()],
        );
        flag(true, &["--scenario", &globset::escape(scenario), "--"]);
        words.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
        clip(
            &words
                .iter()
                .map(|word| shlex::try_quote(word).unwrap_or_default())
                .collect::<Vec<_>>()
                .join(" "),
            usize::MAX,
        )
    }
}
