//! The gate's capture as a draft. Its rules compare the host's text with the script's, which is no secret.

use std::collections::HashMap;

use serde_json::Value;

use super::Draft;
use crate::wire::json::{strings, without};

/// Takes the place of the words that mark a side call, and of each prompt that has them.
pub(super) const SIDE_CALL: &str = "a side call";

/// What stands in for each string that is, or holds, text of the script's.
pub(super) fn names(records: &[Value]) -> HashMap<String, String> {
    let is_scenario = records.first().is_some_and(|header| header["gate"].is_object());
    let scripted: Vec<_> = records.iter().filter(|_| is_scenario).flat_map(texts).collect();
    let marks =
        records.first().map(|header| strings(&header["gate"]["side_calls"])).unwrap_or_default();
    let mut names = HashMap::new();
    for text in records.iter().flat_map(strings) {
        let mut held: Vec<_> =
            scripted.iter().copied().filter(|part| text.contains(part)).collect();
        let rest = held.iter().fold(text.to_owned(), |rest, part| rest.replace(part, ""));
        // A side call is known by the host's own words around a message.
        let other_words = format!("other words {}", names.len());
        let name = if marks.iter().any(|mark| text.contains(mark)) {
            SIDE_CALL.to_owned()
        } else if scripted.iter().any(|part| part.contains(text.trim())) {
            text.to_owned()
        } else if held.is_empty() {
            continue;
        } else {
            if rest.contains(char::is_alphabetic) {
                held.push(&*other_words);
            }
            held.join("\n")
        };
        names.entry(text.to_owned()).or_insert(name);
    }
    names
}

/// What the script has the user or the model say in one record.
fn texts(record: &Value) -> impl Iterator<Item = &str> {
    let (frame, event) = (&record["frame"], &record["observed"]["logged"]["event"]);
    let content = if frame["type"] == "assistant" {
        frame["message"]["content"].as_array()
    } else if event["type"] == "agent.message" {
        event["content"].as_array()
    } else {
        None
    };
    let said = content.into_iter().flatten().map(|block| &block["text"]);
    let typed = ["text", "description", "message"].map(|key| &record["user"][key]);
    said.chain(typed).filter_map(Value::as_str).filter(|text| !text.trim().is_empty())
}

impl Draft {
    /// The traffic alone, with a header for each process. `lines` goes with the records.
    pub(crate) fn traffic(&self, lines: &[usize]) -> (Vec<Value>, Vec<usize>) {
        let mut records: Vec<_> = self.0.iter().cloned().zip(lines.iter().copied()).collect();
        if let Some(mut header) =
            self.0.first().filter(|header| header["gate"].is_object()).cloned()
        {
            header = without(header, &["gate"]);
            records[0].0 = header.clone();
            for (record, _) in records.iter_mut().filter(|(record, _)| {
                record["observed"]["started"].is_array() && record["process"].is_u64()
            }) {
                header["process"] = record["process"].take();
                *record = header.clone();
            }
            records.retain(|(record, _)| {
                ["user", "shown", "observed", "prompt"].iter().all(|key| record.get(key).is_none())
            });
            records.sort_by_key(|(record, _)| record["process"].as_u64());
        }
        records.into_iter().unzip()
    }
}
