//! The JSON report, version 1. `schemas/report.json` describes it.

use serde_json::{Value, json};

use crate::{
    Report,
    check::run::{Item, Run},
    wire::json::without_nulls,
};

const VERSION: u32 = 1;

pub(crate) fn run(run: &Run) -> Value {
    let items: Vec<_> = run.items.iter().map(item).collect();
    let key = if run.is_of_scenarios() { "scenarios" } else { "files" };
    let mut report = json!({ "version": VERSION, "verdict": run.verdict(), key: items, "stale": run.stale, "notes": run.notes });
    if let Some(exploration) = &run.exploration {
        report["exploration"] = json!(exploration);
    }
    report
}

fn item(item: &Item) -> Value {
    #[derive(serde::Serialize)]
    struct File<'a> {
        path: &'a str,
        #[serde(flatten)]
        report: &'a Report,
    }
    let Report { protocol, reason, frames, findings, omitted, allowed, .. } = &item.report;
    let Some(trial) = &item.trial else {
        return json!(File { path: &item.name, report: &item.report });
    };
    let scenario = json!({
        "name": item.name, "protocol": protocol, "status": item.status(), "reason": reason, "frames": frames,
        "findings": findings, "omitted": omitted, "allowed": allowed, "consequence": trial.consequence, "capture": trial.capture, "rerun": trial.rerun,
        "found": trial.found,
    });
    without_nulls(scenario)
}

pub(crate) fn turns(report: &Report) -> Value {
    json!({ "version": VERSION, "turns": report.turns })
}
