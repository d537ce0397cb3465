//! `turnspec add`

use std::{
    fs,
    io::Read,
    path::{Component, Path, PathBuf},
};

use super::{
    Outcome,
    inputs::{Input, Reading},
    output::{print, reserve},
    rules::find,
};
use crate::{
    Verdict,
    cases::{Draft, Lines},
    files,
    wire::text::clip,
};

/// A longer case is shown by its findings alone.
const LONGEST_SHOWN: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec add bug.log --name late-notice --cases tests/transcripts --shrink preempt/before-result
  turnspec add good.jsonl --name two-bursts --cases tests/transcripts --passes preempt/once-per-burst
  turnspec add bug.log --scenario --name shown-as-failed --cases tests/scenarios")]
pub(super) struct Args {
    /// A log in any form that `check` reads, or - for standard input
    log: PathBuf,
    /// The name of the case, after its behaviour; it may have folders in it
    #[arg(long)]
    name: String,
    /// The folder of cases
    #[arg(long, value_name = "DIR")]
    cases: PathBuf,
    /// Make a scenario that replays the log against a live host, in place of a case
    #[arg(long, conflicts_with_all = ["shrink", "passes"])]
    scenario: bool,
    /// One sentence on what the case shows
    #[arg(long)]
    note: Option<String>,
    /// Remove every record that is not needed to show this rule's finding
    #[arg(long, value_name = "RULE")]
    shrink: Option<String>,
    /// Mark the case as a near miss of this rule
    #[arg(long, value_name = "RULE")]
    passes: Vec<String>,
    /// Keep prompts, output, paths and ids as they are
    #[arg(long)]
    no_scrub: bool,
    /// Replace a case of the same name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn run(args: &Args) -> Outcome {
    let name = args.name.trim_end_matches(".jsonl");
    if name.is_empty()
        || name.ends_with('/')
        || !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(format!("`{name}` is not a name inside the folder of cases").into());
    }
    for rule in args.shrink.iter().chain(&args.passes) {
        find(rule).map(drop)?;
    }
    let extensions: &[_] = if args.scenario { &["jsonl"] } else { &["jsonl", "snap"] };
    let paths: Vec<_> =
        extensions.iter().map(|extension| args.cases.join(format!("{name}.{extension}"))).collect();
    if let Some(path) = paths.iter().find(|path| !args.force && path.exists()) {
        return Err(
            format!("{} exists; choose another name, or pass --force", path.display()).into()
        );
    }
    let input = Input::new(&args.log);
    let kind = if args.scenario { "scenario" } else { "case" };
    let Made { files, shown, advice } = (args.read(&input))
        .and_then(|(draft, lines)| {
            if args.scenario {
                args.make_scenario(name, &draft, &lines)
            } else {
                args.make_case(name, draft)
            }
        })
        .map_err(|cause| format!("cannot make a {kind} of {}: {cause}", input.name()))?;

    let folder = paths[0].parent().unwrap_or(&args.cases);
    fs::create_dir_all(folder)
        .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    reserve(paths.iter().map(PathBuf::as_path), [args.log.as_path()])?;
    for (path, text) in paths.iter().zip(&files) {
        files::replace(path, text.as_bytes())?;
    }
    let scrubbed = if args.no_scrub { "not scrubbed" } else { "scrubbed" };
    let path = clip(&paths[0].to_string_lossy(), usize::MAX);
    let lines = files[0].lines().count();
    print(&format!("{shown}\nwrote {path} ({lines} lines, {scrubbed}){advice}\n"))?;
    Ok(Verdict::Pass)
}

/// The text of each file, and what is printed before and after the line that names the first.
struct Made {
    files: Vec<String>,
    shown: String,
    advice: String,
}

impl Args {
    fn read(&self, input: &Input) -> Result<(Draft, Vec<usize>), String> {
        let mut log = Vec::new();
        input
            .open()
            .and_then(|mut file| file.read_to_end(&mut log))
            .map_err(|error| error.to_string())?;
        let (mut lines, numbers) = Lines::of(&log, &self.reading.options())?;
        drop(log);
        if let Some(rule) = &self.shrink {
            lines = lines.shrink(rule)?;
        }
        Ok((lines.parse()?, numbers))
    }

    fn note(&self) -> &str {
        self.note.as_deref().unwrap_or("Made from a log by `turnspec add`.")
    }

    fn make_case(&self, name: &str, mut draft: Draft) -> Result<Made, String> {
        if !self.no_scrub {
            draft.scrub()?;
        }
        if let Some(header) = draft.header() {
            header["note"] = self.note().into();
            if !self.passes.is_empty() {
                header["passes"] = self.passes.clone().into();
            }
        }
        let case = draft.case(name)?;
        Ok(Made {
            files: vec![draft.text(), case.snapshot()],
            shown: if case.lines() <= LONGEST_SHOWN { case.snapshot() } else { case.check().to_string() },
            advice: " and its snapshot\nThe case expects exactly the findings above. Is that what you mean it to show?".to_owned(),
        })
    }

    #[cfg(not(unix))]
    fn make_scenario(&self, _: &str, _: &Draft, _: &[usize]) -> Result<Made, String> {
        Err("scenarios are for the gate, which needs Unix".to_owned())
    }

    #[cfg(unix)]
    fn make_scenario(&self, name: &str, draft: &Draft, lines: &[usize]) -> Result<Made, String> {
        use crate::{
            Protocol,
            cases::scrub_steps,
            script::{replay::Replay, scenario::Scenario},
        };
        let header = draft.records().first().and_then(|header| header["protocol"].as_str());
        let protocol: Protocol = header.unwrap_or_default().parse()?;
        let (records, lines) = draft.traffic(lines);
        let line = |position: usize| lines.get(position).map_or(1, |line| 1.max(*line));
        let mut replay = Replay::of(&records, protocol)
            .map_err(|(position, reason)| format!("line {}: {reason}", line(position)))?;
        if !self.no_scrub {
            scrub_steps(&mut replay.steps);
        }
        let text = replay.text(protocol, self.note());
        Scenario::parse(name, &text).map_err(|error| format!("its line {error}"))?;

        let moves = replay.steps.iter().filter(|step| step["from"] == "user").take(LONGEST_SHOWN);
        let mut shown: String = moves.map(|step| clip(&step.to_string(), 160) + "\n").collect();
        if let Some(position) = replay.cut_at {
            shown += &format!(
                "note: the turn that begins on line {} never ends, and is left out\n",
                line(position)
            );
        }
        if replay.only_warns() {
            shown += "note: the agent breaks a rule in this log, so the scenario only warns\n";
        }
        let cases = self.cases.to_string_lossy();
        let words = [
            "--protocol",
            protocol.name(),
            "--cases",
            &cases,
            "--scenario",
            &globset::escape(name),
        ];
        let flags = clip(&shlex::try_join(words).unwrap_or_default(), usize::MAX);
        Ok(Made {
            files: vec![text],
            shown,
            advice: format!("\nrun it: turnspec host --adapter {flags} -- COMMAND"),
        })
    }
}
