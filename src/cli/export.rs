//! `turnspec export` and `turnspec completions`

use std::{fs, path::PathBuf};

use clap::CommandFactory;

use super::{Cli, Outcome, output::print};
use crate::{
    Verdict,
    cases::CASES,
    wire::{json::SCHEMAS, text::count},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  turnspec export vendor/turnspec")]
pub(super) struct Args {
    /// Where to put `schemas/` and `cases/`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Replace files that differ
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  turnspec completions bash > ~/.local/share/bash-completion/completions/turnspec"
)]
pub(super) struct CompletionsArgs {
    shell: clap_complete::Shell,
}

pub(super) fn run(args: &Args) -> Outcome {
    let in_folder = |(name, files): (&str, &'static [(&str, &str)])| {
        let folder = args.folder.join(name);
        files.iter().map(move |(path, text)| (folder.join(path), *text))
    };
    let files: Vec<_> =
        [("schemas", SCHEMAS), ("cases", CASES)].into_iter().flat_map(in_folder).collect();
    if let Some((path, _)) = files
        .iter()
        .find(|(path, text)| !args.force && fs::read(path).is_ok_and(|old| old != text.as_bytes()))
    {
        return Err(format!(
            "{} exists and differs, so nothing was written; pass --force to replace it",
            path.display()
        )
        .into());
    }
    for (path, text) in &files {
        crate::files::replace_in_folder(path, text.as_bytes())?;
    }
    print(&format!("wrote {}\n", count(files.len(), "file")))?;
    Ok(Verdict::Pass)
}

pub(super) fn completions(args: &CompletionsArgs) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "turnspec", &mut script);
    print(&String::from_utf8(script)?)?;
    Ok(Verdict::Pass)
}
