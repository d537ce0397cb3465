//! `turnspec show`

use std::path::PathBuf;

use indicatif::ProgressBar;

use super::{
    Outcome,
    inputs::{Input, Reading},
    output::{print, print_json, reserve, spare_other_files_from_html},
};
use crate::{
    Options, Verdict,
    check::{
        run::{Item, Run},
        timeline,
    },
    report::{html, json},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec show session.jsonl
  turnspec show session.jsonl --format json")]
pub(super) struct Args {
    /// A log, or - for standard input
    path: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Also write a page with the sequence diagram
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Showing is not judging: a log with errors is shown with exit status 0.
pub(super) fn run(args: &Args) -> Outcome {
    reserve(args.html.as_deref(), [args.path.as_path()])?;
    if let Some(path) = &args.html {
        spare_other_files_from_html(path)?;
    }
    let input = Input::new(&args.path);
    let report = input.check(
        Options { timeline: true, ..args.reading.options() },
        &ProgressBar::hidden(),
        1,
        |_| {},
    );
    if let Some(reason) = &report.reason {
        return Err(format!("cannot read {}: {reason}", input.name()).into());
    }
    match args.format {
        Format::Json => print_json(&json::turns(&report))?,
        Format::Text => print(&timeline::render(&report))?,
    }
    if let Some(path) = &args.html {
        let run = Run { items: vec![Item::new(input.name(), report, None)], ..Run::default() };
        crate::files::replace(path, html::render(&run)?.as_bytes())?;
    }
    Ok(Verdict::Pass)
}
