//! Runs a set of scenarios against a host: one preflight, then all of them in parallel.

use std::{
    collections::BTreeSet,
    error::Error,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use rayon::prelude::*;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

use super::{
    managed_agents::Service,
    play::{Played, play},
    process::Orphanage,
    scenario::{NEEDS, Scenario},
    stage::Stop,
    stream_json::{self, Cli},
};
use crate::{
    Policy, Protocol,
    check::run::{Item, Run, Status},
    report::text::last_lines,
};

/// The built-in scenario that shows whether the host reaches the stand-in, and what it can do.
const PREFLIGHT: &str = "turn/plain";

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Gate {
    pub command: Vec<OsString>,
    pub protocol: Protocol,
    pub has_adapter: bool,
    pub preloads: bool,
    pub required: Vec<String>,
    pub timeout: Duration,
    pub jobs: usize,
    pub policy: Policy,
    pub artifacts: Option<PathBuf>,
    /// Without an adapter: the preflight's answer appeared on standard output.
    pub(super) prints_answer: bool,
    folder: TempDir,
    signal: Arc<AtomicUsize>,
}

impl Gate {
    pub(crate) fn new(command: Vec<OsString>, protocol: Protocol) -> io::Result<Self> {
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
        }
        Ok(Self {
            command,
            protocol,
            has_adapter: false,
            preloads: true,
            required: Vec::new(),
            timeout: Duration::ZERO,
            jobs: 0,
            policy: Policy::default(),
            artifacts: None,
            prints_answer: false,
            folder: tempfile::Builder::new().prefix("turnspec-").tempdir()?,
            signal,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.signal.load(Ordering::Relaxed) != 0
    }

    /// Calls `progress` after each scenario. On a signal it cleans up, and then dies of that signal.
    pub(crate) fn run(
        mut self,
        scenarios: &[Scenario],
        progress: impl Fn() + Sync,
    ) -> Result<Run, Failure> {
        let orphanage = Orphanage::open();
        let run = self.run_all(scenarios, progress);
        let signal = Arc::clone(&self.signal);
        drop((orphanage, self));
        if let number @ 1.. = signal.load(Ordering::Relaxed) {
            signal_hook::low_level::emulate_default_handler(number as i32)?;
        }
        run
    }

    fn run_all(
        &mut self,
        scenarios: &[Scenario],
        progress: impl Fn() + Sync,
    ) -> Result<Run, Failure> {
        if self.protocol == Protocol::StreamJson {
            stream_json::copy_binary(self.folder())?;
        }
        let abilities = self.preflight()?;
        let run_one = |scenario: &Scenario| {
            let lacking = NEEDS.into_iter().filter(|need| {
                scenario.needs.iter().any(|own| own == need) && !abilities.contains(need)
            });
            let item = match lacking
                .max_by_key(|need| self.required.iter().any(|required| required == need))
            {
                _ if self.is_interrupted() => self.unplayed(scenario, Stop::Interrupted),
                Some(need) => self.unplayed(scenario, Stop::Skip { need, reason: self.lack(need) }),
                None => match self.play(scenario) {
                    Ok(played) => self.judge(scenario, played),
                    Err(error) => self.unplayed(scenario, Stop::Broken(error.to_string())),
                },
            };
            progress();
            item
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build()?;
        let items: Vec<_> =
            pool.install(|| scenarios.par_iter().with_max_len(1).map(run_one).collect());
        let mut notes = Vec::new();
        if self.protocol == Protocol::StreamJson {
            notes.push(self.preemption_note(scenarios, &items));
        }
        if !self.has_adapter && !self.prints_answer {
            notes.push("text was not checked: the command does not print its answer".to_owned());
        }
        Ok(Run { items, notes, ..Run::default() })
    }

    fn play(&self, scenario: &Scenario) -> io::Result<Played> {
        let played = match self.protocol {
            Protocol::StreamJson => play::<Cli>(self, scenario),
            Protocol::ManagedAgents => play::<Service>(self, scenario),
        };
        let program =
            self.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        let played = played
            .map_err(|error| io::Error::other(format!("cannot start `{program}`: {error}")))?;
        if let Some(folder) = &self.artifacts {
            let path = |extension| folder.join(format!("{}.{extension}", scenario.name));
            fs::create_dir_all(path("").parent().unwrap_or(folder))?;
            fs::write(path("jsonl"), played.stage.transcript.capture())?;
            fs::write(path("stderr"), &played.stderr)?;
        }
        Ok(played)
    }

    /// Returns what the host can do, or advice if it never gets as far as a prompt.
    fn preflight(&mut self) -> Result<BTreeSet<&'static str>, Failure> {
        let plain = Scenario::built_in(self.protocol)?
            .into_iter()
            .find(|scenario| scenario.name == PREFLIGHT);
        let plain = Scenario {
            name: "preflight".to_owned(),
            ..plain.ok_or("the preflight scenario is missing")?
        };
        let played = self.play(&plain)?;
        let (stage, user) = (&played.stage, &played.stage.user);
        self.prints_answer = !self.has_adapter
            && user.ended_well()
            && user.check_printed_text(&played.stdout).is_ok();
        let is_able = |need: &&str| match (*need, self.has_adapter, self.protocol) {
            ("adapter", has_adapter, _) => has_adapter,
            ("preempt", ..) | ("ask", false, Protocol::StreamJson) => stage.declared.contains(need),
            ("async_tools", ..) if self.required.iter().any(|required| required == need) => true,
            ("ask" | "custom_tool", false, Protocol::ManagedAgents) => true,
            _ => user.has(need),
        };
        let abilities = NEEDS.into_iter().filter(is_able).collect();
        if user.has_prompted() || self.is_interrupted() {
            return Ok(abilities);
        }
        let advice = self.advice(&played);
        let report = self.judge(&plain, played).report;
        // A host whose very prompt is malformed has been reached, and can be judged.
        match report
            .findings
            .iter()
            .any(|finding| !finding.rule.starts_with("host/") || finding.rule == "host/bad-request")
        {
            true => Ok(abilities),
            false => Err(advice.into()),
        }
    }

    fn advice(&self, played: &Played) -> String {
        let stage = &played.stage;
        let hint = match (&stage.turned_away, self.protocol) {
            (Some(reason), _) => reason,
            _ if self.has_adapter && stage.user.features.is_none() => {
                "with --adapter, the command's first line of output must be `hello`"
            }
            _ if stage.was_contacted => {
                "it made contact, but sent no prompt; without --adapter the command must send one by itself, such as $TURNSPEC_PROMPT"
            }
            (None, Protocol::StreamJson) => {
                "have it run `claude` from PATH, or the file that $TURNSPEC_CLAUDE names"
            }
            (None, Protocol::ManagedAgents) => {
                "have it use the server at $ANTHROPIC_BASE_URL, and the session in $TURNSPEC_SESSION"
            }
        };
        let what = if let Err(Stop::Fault(fault)) = &played.ending {
            &fault.message
        } else {
            "no prompt came"
        };
        format!(
            "the host did not reach the stand-in: {what}\nhelp: {hint}{}",
            last_lines(&played.stderr)
        )
    }

    fn lack(&self, need: &str) -> String {
        match need {
            "preempt" => "the host did not declare `rapidFollowupPreempt`".to_owned(),
            "async_tools" => "it is opt-in, with `--require async_tools`".to_owned(),
            "ask" if !self.has_adapter => {
                "the host did not pass `--permission-prompt-tool stdio`".to_owned()
            }
            _ if !self.has_adapter => "it needs --adapter".to_owned(),
            _ => format!("the adapter lacks the feature `{need}`"),
        }
    }

    fn preemption_note(&self, scenarios: &[Scenario], items: &[Item]) -> String {
        let about = scenarios
            .iter()
            .zip(items)
            .filter(|(scenario, _)| scenario.needs.iter().any(|need| need == "preempt"));
        let was_preempted = |item: &Item| {
            item.report.exercised.contains(&"preempt/before-result")
                && item.status() != Status::Error
        };
        match (about.clone().filter(|(_, item)| was_preempted(item)).count(), about.clone().next())
        {
            (0, None) => "preemption was not tested: no such scenario was chosen".to_owned(),
            (0, Some(_)) => {
                let reason = about.filter_map(|(_, item)| item.report.reason.as_deref()).next();
                format!(
                    "preemption was not tested: {}",
                    reason.unwrap_or("no scenario got as far as a notice")
                )
            }
            (tested, _) => {
                format!("preemption was tested in {}", crate::wire::text::count(tested, "scenario"))
            }
        }
    }
}
