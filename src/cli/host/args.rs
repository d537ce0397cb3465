//! The flags of `turnspec host`.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf, time::Duration};

use globset::Glob;

use crate::{
    Protocol,
    capture::Feature,
    cli::{launch::Launching, levels::Levels, reports::Reports, shard::Sharding},
};

#[derive(Clone, clap::Args)]
#[command(after_help = "Examples:
  turnspec host                       as turnspec.toml says; `turnspec init` writes one
  turnspec host -- python bot.py
  turnspec host --adapter --require preempt --baseline known.json -- node adapter.mjs
  turnspec host --adapter --explore 300 --artifacts out -- node adapter.mjs
  turnspec host --protocol managed-agents --scenario 'stream/*' -- ./my-host")]
pub(in crate::cli) struct Args {
    /// The host. It is started once for each scenario
    #[arg(last = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
    /// What the stand-in speaks: stream-json or managed-agents [default: stream-json]
    #[arg(long)]
    pub(super) protocol: Option<Protocol>,
    /// The command speaks the adapter protocol on its stdin and stdout
    #[arg(long, overrides_with = "no_adapter")]
    pub(super) adapter: bool,
    /// It does not, whatever the settings say
    #[arg(long)]
    pub(super) no_adapter: bool,
    /// The settings [default: the nearest turnspec.toml, here or above]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Fail, instead of skipping, where the host lacks this
    #[arg(long, value_name = "FEATURE", value_delimiter = ',')]
    pub(super) require: Vec<Feature>,
    #[command(flatten)]
    pub(super) launching: Launching,
    #[command(flatten)]
    pub(super) run: RunArgs,
}

/// What `turnspec agent` takes too.
#[derive(Clone, clap::Args)]
pub(super) struct RunArgs {
    /// Run only the scenarios that match
    #[arg(long, value_name = "GLOB")]
    pub(super) scenario: Vec<Glob>,
    /// Skip the scenarios that match
    #[arg(long, value_name = "GLOB")]
    pub(super) skip: Vec<Glob>,
    /// Add the scenarios in this folder; one with the name of a built-in replaces it
    #[arg(long, value_name = "DIR")]
    pub(super) cases: Option<PathBuf>,
    /// Print the scenarios, and run none
    #[arg(long)]
    pub(super) list: bool,
    /// Run this many generated sessions in place of the suite, and shrink what fails
    #[arg(long, value_name = "N", conflicts_with_all = ["scenario", "skip", "cases", "list"], value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub(super) explore: Option<u32>,
    /// Chooses the generated sessions
    #[arg(long, value_name = "S", default_value_t = 1, requires = "explore")]
    pub(super) seed: u64,
    /// How many scenarios to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    pub(super) jobs: Option<NonZeroUsize>,
    /// The longest wait for one step; start-up gets three times as long [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(super) timeout: Option<Duration>,
    /// Wait this many milliseconds before each of the agent's frames
    #[arg(long, value_name = "MS")]
    pub(super) pace: Option<u16>,
    /// Play a scenario that fails up to N more times; if it then passes, it is flaky and fails nothing
    #[arg(long, value_name = "N", conflicts_with = "explore")]
    pub(super) retries: Option<u8>,
    /// Keep each scenario's capture and the host's standard error in this folder
    #[arg(long, value_name = "DIR")]
    pub(super) artifacts: Option<PathBuf>,
    #[command(flatten)]
    pub(super) sharding: Sharding,
    #[command(flatten)]
    pub(super) reports: Reports,
    #[command(flatten)]
    pub(super) levels: Levels,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, above 0 and at most a day")
}

impl Args {
    pub(super) fn protocol(&self) -> Protocol {
        self.protocol.unwrap_or(Protocol::StreamJson)
    }
}
