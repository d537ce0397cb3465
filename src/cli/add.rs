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
    cases::{Case, Draft},
    wire::text::clip,
};

/// A longer case is shown by its findings alone.
const LONGEST_SHOWN: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec add bug.log --name late-notice --cases tests/transcripts --shrink preempt/before-result
  turnspec add good.jsonl --name two-bursts --cases tests/transcripts --passes preempt/once-per-burst")]
pub(super) struct Args {
    /// A log in any form that `check` reads, or - for standard input
    log: PathBuf,
    /// The name of the case, after its behaviour; it may have folders in it
    #[arg(long)]
    name: String,
    /// The folder of cases
    #[arg(long, value_name = "DIR")]
    cases: PathBuf,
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
    args.shrink.iter().chain(&args.passes).try_for_each(|rule| find(rule).map(drop))?;
    let paths = ["jsonl", "snap"].map(|extension| args.cases.join(format!("{name}.{extension}")));
    if let Some(path) = paths.iter().find(|path| !args.force && path.exists()) {
        return Err(
            format!("{} exists; choose another name, or pass --force", path.display()).into()
        );
    }
    let input = Input::new(&args.log);
    let text = args
        .draft(&input)
        .map_err(|cause| format!("cannot make a case of {}: {cause}", input.name()))?
        .text();
    let case = Case::new(name.to_owned(), text.clone(), None);
    case.run(false)?;

    let folder = paths[0].parent().unwrap_or(&args.cases);
    fs::create_dir_all(folder)
        .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    reserve(paths.iter().map(PathBuf::as_path), [args.log.as_path()])?;
    for (path, text) in paths.iter().zip([text, case.snapshot()]) {
        fs::write(path, text)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    print(&if case.lines() <= LONGEST_SHOWN { case.snapshot() } else { case.check().to_string() })?;
    let scrubbed = if args.no_scrub { "not scrubbed" } else { "scrubbed" };
    let path = clip(&paths[0].to_string_lossy(), usize::MAX);
    print(&format!(
        "\nwrote {path} ({} lines, {scrubbed}) and its snapshot\nThe case expects exactly the findings above. Is that what you mean it to show?\n",
        case.lines()
    ))?;
    Ok(Verdict::Pass)
}

impl Args {
    fn draft(&self, input: &Input) -> Result<Draft, String> {
        let mut log = Vec::new();
        input
            .open()
            .and_then(|mut file| file.read_to_end(&mut log))
            .map_err(|error| error.to_string())?;
        let mut draft = Draft::of(&log, &self.reading.options())?;
        self.shrink.iter().try_for_each(|rule| draft.shrink(rule))?;
        if !self.no_scrub {
            draft.scrub()?;
        }
        draft.expect_findings();
        if let Some(header) = draft.header() {
            header["note"] =
                self.note.as_deref().unwrap_or("Made from a log by `turnspec add`.").into();
            if !self.passes.is_empty() {
                header["passes"] = self.passes.clone().into();
            }
        }
        Ok(draft)
    }
}
