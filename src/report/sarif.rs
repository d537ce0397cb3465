//! SARIF 2.1.0, for code scanning.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{reference, text};
use crate::{
    Finding, Rule, Verdict,
    capture::source,
    check::run::{Item, Run, Status},
    findings::Excerpt,
};

pub(crate) fn render(run: &Run) -> Value {
    let rules: Vec<_> = crate::rules()
        .filter(|rule| run.findings().any(|(_, finding)| finding.rule == rule.id))
        .collect();
    let results: Vec<_> = run.items.iter().flat_map(|item| results(item, &rules)).collect();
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
            "columnKind": "unicodeCodePoints",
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

/// The text of each line that a finding names. A log that was a stream cannot be read again.
fn quoted_lines(item: &Item) -> BTreeMap<usize, String> {
    let numbers = (item.report.findings.iter())
        .flat_map(|finding| finding.related.iter().map(|other| other.line).chain([finding.line]));
    let mut lines: BTreeMap<_, _> = numbers.map(|number| (number, String::new())).collect();
    let last = lines.keys().copied().max().unwrap_or(0);
    let path = item.file().filter(|path| last > 0 && Path::new(path).is_file());
    let text = path.and_then(|path| File::open(path).and_then(source::decode).ok());
    let all = text.into_iter().flat_map(|text| BufReader::new(text).split(b'\n'));
    for (number, line) in (1..=last).zip(all.map_while(Result::ok)) {
        lines
            .entry(number)
            .and_modify(|quoted| *quoted = String::from_utf8_lossy(line.trim_ascii_end()).into());
    }
    lines
}

/// The columns of what a diagnostic would underline, or else of its key, or else of the whole line.
fn region(number: usize, line: &str, excerpt: Option<&Excerpt>) -> Value {
    let focus = excerpt.and_then(|excerpt| excerpt.text.get(excerpt.focus.clone())).unwrap_or(line);
    let key = focus.split_once(':').map_or(focus, |(key, _)| key);
    let found = [focus, key].into_iter().find_map(|part| Some((line.find(part)?, part)));
    let (start, part) = found.unwrap_or((0, line));
    let column = 1 + line[..start].chars().count();
    let mut region = json!({ "startLine": number, "startColumn": column });
    if !part.is_empty() {
        region["endColumn"] = (column + part.chars().count()).into();
    }
    region
}

fn results(item: &Item, rules: &[&Rule]) -> Vec<Value> {
    let lines = quoted_lines(item);
    let mut alike = HashMap::new();
    let with_fingerprint = |finding: &Finding| {
        // It must outlast a move of the line. A scenario's frames have fresh ids in every run.
        let line = if item.trial.is_some() { "" } else { &lines[&finding.line] };
        let hash = Sha256::digest(
            json!([item.name.trim_start_matches("./"), finding.rule, line]).to_string(),
        );
        let number = *alike.entry(hash).and_modify(|number| *number += 1).or_insert(1);
        let hex: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        let mut result = result(item, finding, rules, &lines);
        result["partialFingerprints"] =
            json!({ "primaryLocationLineHash": format!("{hex}:{number}") });
        result
    };
    // GitHub ignores suppressions, and would show a known error as an open alert.
    let results = item.report.findings.iter().map(with_fingerprint).zip(&item.report.findings);
    results.filter(|(_, finding)| !finding.known).map(|(result, _)| result).collect()
}

fn result(
    item: &Item,
    finding: &Finding,
    rules: &[&Rule],
    lines: &BTreeMap<usize, String>,
) -> Value {
    let uri = uri(item.file().unwrap_or(&item.name));
    let place = |line, excerpt: &Option<Excerpt>| json!({ "artifactLocation": { "uri": uri }, "region": region(line, &lines[&line], excerpt.as_ref()) });
    let related = finding.related.iter().enumerate().map(|(id, other)| {
        json!({ "id": id, "physicalLocation": place(other.line, &other.excerpt), "message": message(other.label) })
    });
    json!({
        "ruleId": finding.rule,
        "ruleIndex": rules.iter().position(|rule| rule.id == finding.rule),
        "level": finding.level,
        "message": message(&finding.message),
        "locations": [{ "physicalLocation": place(finding.line, &finding.excerpt) }],
        "relatedLocations": related.collect::<Vec<_>>(),
        "properties": { "blame": finding.blame },
    })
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
