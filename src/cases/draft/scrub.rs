//! Scrubs a draft, or the steps of a scenario, and keeps as little as will do.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Draft, scripted, scrubber::Scrubber, vocabulary::Reading};
use crate::Report;

impl Draft {
    /// Keeps as little as still draws the same findings.
    pub(crate) fn scrub(&mut self) -> Result<(), String> {
        let report = self.check();
        let lines = report.findings.iter().flat_map(|finding| {
            finding.related.iter().map(|other| other.line).chain([finding.line])
        });
        let involved: HashSet<_> = lines.collect();
        let prefixes = report.findings.iter().filter(|finding| finding.rule == "delta/prefix");
        let mismatched: HashSet<_> =
            prefixes.map(|finding| self.0[finding.line - 1]["frame"]["id"].clone()).collect();
        let attempts: [&dyn Fn(usize) -> bool; 3] =
            [&|_| false, &|line| involved.contains(&line), &|_| true];
        let scrubbed = attempts.into_iter().map(|keeps_shape| {
            let mut names = self.names_for_quotes(&report);
            let mismatched = mismatched.clone();
            names.extend(scripted::names(&self.0));
            let mut scrubber = Scrubber::for_case(names, mismatched);
            Self(
                self.0
                    .iter()
                    .zip(1..)
                    .map(|(record, line)| scrubber.record(record, keeps_shape(line)))
                    .collect(),
            )
        });
        let same = scrubbed.into_iter().find(|draft| draft.marks() == super::marks(&report));
        *self = same
            .ok_or("scrubbing changes its findings; pass --no-scrub, and edit the case by hand")?;
        Ok(())
    }

    /// A text that was sent again inside another must still lie inside it, and be long enough to count.
    fn names_for_quotes(&self, report: &Report) -> HashMap<String, String> {
        let texts = |line: usize| {
            let content = &self.0[line - 1]["frame"]["message"]["content"];
            let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
            blocks.chain([content]).filter_map(Value::as_str)
        };
        let mut names = HashMap::new();
        for resend in
            report.findings.iter().filter(|finding| finding.rule == "preempt/no-resend-content")
        {
            for first in resend.related.iter().flat_map(|other| texts(other.line)) {
                for again in
                    texts(resend.line).filter(|text| *text != first && text.contains(first.trim()))
                {
                    let count = names.len() + 1;
                    let name =
                        names.entry(first.to_owned()).or_insert(format!("quoted text {count}."));
                    let longer = format!("{name} More text {count}.");
                    names.entry(again.to_owned()).or_insert(longer);
                }
            }
        }
        names
    }
}

/// Fields of these frames that the stand-in fills in better than a scrubbed value would.
const ROUTINE: [(&str, &str); 4] = [
    ("assistant", "message/usage message/role message/type request_id"),
    ("result", "usage modelUsage total_cost_usd duration_ms duration_api_ms permission_denials"),
    ("user", "tool_use_result"),
    ("span.model_request_end", "model_usage"),
];

/// Scrubs the steps of a scenario that was made from a log.
pub(crate) fn scrub_steps(steps: &mut [Value]) {
    let mut scrubber = Scrubber::for_replay();
    for step in steps {
        let is_about_a_send = ["send", "define_outcome"].iter().any(|op| step["op"] == *op);
        if let Some(frame) = step.get_mut("frame") {
            drop_routine(frame);
            *frame = scrubber.value(frame, Reading::Plain);
        } else if let Some(id) = step.get_mut("id").filter(|_| !is_about_a_send) {
            *id = scrubber.value(id, Reading::Id('i'));
        } else if let Some(Value::String(line)) = step.get_mut("text") {
            *line = scrubber.line(line);
        }
    }
}

fn drop_routine(frame: &mut Value) {
    if frame["subtype"] == "init" {
        *frame = json!({ "type": "system", "subtype": "init" });
    }
    let routine =
        ROUTINE.into_iter().find(|(kind, _)| frame["type"] == *kind).unwrap_or_default().1;
    let model = Some("message/model").filter(|_| frame["message"]["model"] != "<synthetic>");
    for path in routine.split_whitespace().chain(model) {
        let (holder, key) = match path.strip_prefix("message/") {
            Some(key) => (frame.get_mut("message"), key),
            None => (Some(&mut *frame), path),
        };
        if let Some(Value::Object(fields)) = holder {
            fields.shift_remove(key);
        }
    }
}
