//! SARIF 2.1.0, for code scanning.

use serde_json::{Value, json};

use super::{reference, text};
use crate::{
    Finding, Rule, Verdict,
    check::run::{Item, Run, Status},
};

pub(crate) fn render(run: &Run) -> Value {
    let rules: Vec<_> = crate::rules()
        .filter(|rule| run.findings().any(|(_, finding)| finding.rule == rule.id))
        .collect();
    let results: Vec<_> =
        run.findings().map(|(item, finding)| result(item, finding, &rules)).collect();
    let notice = |level, text: &str| json!({ "level": level, "message": message(text) });
    let unjudged = run.items.iter().filter_map(|item| {
        Some(notice(
            if item.status() == Status::Skip { "note" } else { "error" },
            &format!("{}: {}", item.name, item.report.reason.as_ref()?),
        ))
    });
    let stale = run.stale.iter().map(|known| notice("error", &known.to_string()));
    let notices: Vec<_> = unjudged
        .chain(stale)
        .chain(text::notes(run).iter().map(|note| notice("note", note)))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "turnspec", "version": env!("CARGO_PKG_VERSION"), "rules": rules.iter().copied().map(rule).collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": run.verdict() != Verdict::Unreadable, "toolExecutionNotifications": notices }],
            "results": results,
        }],
    })
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": { "text": reference::headline(rule) },
        "fullDescription": { "text": rule.statement },
        "help": { "text": reference::describe(rule) },
        "defaultConfiguration": { "level": rule.level },
    })
}

fn result(item: &Item, finding: &Finding, rules: &[&Rule]) -> Value {
    let uri = uri(item.file().unwrap_or(&item.name));
    let place =
        |line| json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line } });
    let related = finding.related.iter().enumerate().map(|(id, other)| json!({ "id": id, "physicalLocation": place(other.line), "message": message(other.label) }));
    let mut result = json!({
        "ruleId": finding.rule,
        "ruleIndex": rules.iter().position(|rule| rule.id == finding.rule),
        "level": finding.level,
        "message": message(&finding.message),
        "locations": [{ "physicalLocation": place(finding.line) }],
        "relatedLocations": related.collect::<Vec<_>>(),
        "properties": { "blame": finding.blame },
    });
    if finding.known {
        result["suppressions"] =
            json!([{ "kind": "external", "justification": "It is in the baseline." }]);
    }
    result
}

/// Even plain text in SARIF gives brackets and braces a meaning: links, and placeholders.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}") })
}

fn uri(path: &str) -> String {
    let segment = |name: &str| {
        form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
    };
    let encoded =
        path.trim_start_matches("./").split('/').map(segment).collect::<Vec<_>>().join("/");
    if path.starts_with('/') { format!("file://{encoded}") } else { encoded }
}
