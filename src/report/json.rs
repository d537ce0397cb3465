//! The JSON report, version 1.

use serde_json::{Value, json};

use super::run::{Item, Run};
use crate::Report;

const VERSION: u32 = 1;

pub(crate) fn run(run: &Run) -> Value {
    let files: Vec<_> = run.items.iter().map(file).collect();
    json!({ "version": VERSION, "verdict": run.verdict(), "files": files, "notes": run.notes })
}

fn file(item: &Item) -> Value {
    #[derive(serde::Serialize)]
    struct File<'a> {
        path: &'a str,
        #[serde(flatten)]
        report: &'a Report,
    }
    json!(File { path: &item.name, report: &item.report })
}

pub(crate) fn turns(report: &Report) -> Value {
    json!({ "version": VERSION, "turns": report.turns })
}
