//! `turnspec rules` and `turnspec explain`

use super::{
    Outcome,
    output::{print, print_json},
};
use crate::{Protocol, Rule, Verdict, check::rules_of, report::reference};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only the rules for logs of this protocol: stream-json or managed-agents
    #[arg(long)]
    protocol: Option<Protocol>,
    /// What to print; markdown is the whole reference
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  turnspec explain preempt/before-result")]
pub(super) struct ExplainArgs {
    /// The rule's id
    rule: String,
}

pub(super) fn list(args: &Args) -> Outcome {
    let rules: Vec<_> = args
        .protocol
        .map_or_else(|| crate::rules().collect(), |protocol| rules_of(protocol).collect());
    match args.format {
        Format::Json => print_json(&reference::json(&rules))?,
        Format::Markdown => print(&reference::markdown())?,
        Format::Text => print(&reference::table(&rules))?,
    }
    Ok(Verdict::Pass)
}

pub(super) fn explain(args: &ExplainArgs) -> Outcome {
    print(&reference::explain(find(&args.rule)?))?;
    Ok(Verdict::Pass)
}

pub(super) fn find(id: &str) -> Result<&'static Rule, String> {
    crate::rules().find(|rule| rule.id == id).ok_or_else(|| {
        let likeness = |known: &str| strsim::sorensen_dice(id, known);
        let close = crate::rules().map(|rule| rule.id).filter(|known| likeness(known) >= 0.6);
        match close.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(close) => format!("there is no rule `{id}`; did you mean `{close}`?"),
            None => format!("there is no rule `{id}`; `turnspec rules` lists them"),
        }
    })
}
