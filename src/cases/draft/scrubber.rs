//! Replaces everything in a record that is not one of the protocol's own words. Equal values stay equal.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::{
    convert::with_half_a_pair,
    scripted,
    vocabulary::{Reading, is_known, reading},
};

use crate::wire::{
    json,
    managed_agents::{
        LONGEST_RUBRIC,
        route::{BETA, names_beta},
    },
};

/// Text that rules recognise, by how it starts or what it holds, and what stands in for it.
const STARTS: [(&str, &str); 2] = [("[Request interrupted", "[Request interrupted] "), ("/", "/")];
const HOLDS: [&str; 7] = [
    "session_crash",
    "waiting on responses",
    r#""type":""#,
    r#""type": ""#,
    "'type': '",
    "[object Object]",
    "TextBlock(",
];
/// Prefixes that rules read in an unknown word or an id.
const PREFIXES: [&str; 4] = ["error_", "user.", "agent.", "srvtoolu_"];

#[derive(Default)]
pub(super) struct Scrubber {
    names: HashMap<String, String>,
    counts: HashMap<String, usize>,
    /// Fields that no rule reads are kept too, scrubbed. A finding may be about one of them.
    keeps_shape: bool,
    /// It is for a live host, which may insist on any field or word that the protocol declares.
    is_for_replay: bool,
    /// Events whose deltas must not match their text, and the previews that have had a delta.
    mismatched: HashSet<Value>,
    previewed: HashSet<[Value; 3]>,
}

impl Scrubber {
    /// `names` are the replacements that are settled beforehand.
    pub(super) fn for_case(names: HashMap<String, String>, mismatched: HashSet<Value>) -> Self {
        Self { names, mismatched, ..Self::default() }
    }

    pub(super) fn for_replay() -> Self {
        Self { is_for_replay: true, ..Self::default() }
    }

    /// A draft's records hold nothing but these members, and its headers nothing from the log.
    pub(super) fn record(&mut self, record: &Value, keeps_shape: bool) -> Value {
        self.keeps_shape = keeps_shape;
        let mut scrubbed = record.clone();
        for (key, member) in scrubbed.as_object_mut().into_iter().flatten() {
            *member = match key.as_str() {
                "frame" => self.frame(member, &record["via"]),
                "request" | "response" => self.exchange(member),
                "text" => self.line(member.as_str().unwrap_or_default()).into(),
                "prompt" => self.value(member, Reading::Plain),
                "user" | "shown" | "observed" => self.aside(member),
                "via" => self.value(member, Reading::Id('i')),
                "refused" => json!({ "reason": "refused", "argv": [] }),
                "stderr" => "Warning: no stdin data".into(),
                "gate" if member["side_calls"].is_array() => {
                    member["side_calls"] = json!([scripted::SIDE_CALL]);
                    continue;
                }
                _ => continue,
            };
        }
        scrubbed
    }

    /// A record of the gate's own. Its words and the script's labels stay, and what a host supplies does not.
    fn aside(&mut self, aside: &Value) -> Value {
        let Some(fields) = aside.as_object() else { return aside.clone() };
        let has_label = ["send", "define_outcome"].iter().any(|op| aside["op"] == *op)
            || ["picked_up", "refused"].iter().any(|ev| aside["ev"] == *ev);
        let scrub = |(key, field): (&String, &Value)| {
            let field = match key.as_str() {
                "id" if has_label => field.clone(),
                "op" | "ev" | "of" | "outcome" | "features" | "style" | "contract" | "need"
                | "send" | "ending" | "pick_up" | "status" | "after_ms" | "agent_quit"
                | "process_left" | "cost_usd" => field.clone(),
                "conversation" if field == crate::screen::FIRST_CONVERSATION => field.clone(),
                "usage" => self.value(field, Reading::Map),
                "answers" => self.answers(field),
                "tool" => self.value(field, Reading::Id('n')),
                "id" | "call" | "prompt" | "dismissal" | "tool_run" => {
                    self.value(field, Reading::Id('i'))
                }
                "session" | "session_left" => self.value(field, Reading::Id('s')),
                "started" | "start" | "rules_out_argv" => self.arguments(field),
                "plans"
                | "expects"
                | "logged"
                | "refused"
                | "bad_request"
                | "timed_out"
                | "awaited"
                | "left"
                | "exited"
                | "skipped"
                | "differs"
                | "order"
                | "prompt_tool_called"
                | "prompt_tool_answered" => self.aside(field),
                _ => self.value(field, Reading::Plain),
            };
            (key.clone(), field)
        };
        fields.iter().map(scrub).collect()
    }

    fn answers(&mut self, answers: &Value) -> Value {
        let each = answers.as_object().into_iter().flatten();
        each.map(|(question, choice)| (self.text(question), self.value(choice, Reading::Plain)))
            .collect()
    }

    /// The few parts of an opaque object that rules do read.
    fn reveal(&mut self, key: &str, field: &Value, scrubbed: &mut Value) {
        if key == "updatedInput" && field["answers"].is_object() {
            scrubbed["answers"] = self.answers(&field["answers"]);
        } else if key == "updatedInput" && field["response"].is_string() {
            scrubbed["response"] = self.value(&field["response"], Reading::Plain);
        } else if key == "hookSpecificOutput" && field["hookEventName"] == "PreToolUse" {
            *scrubbed = self.value(field, Reading::Map);
            scrubbed["hookEventName"] = "PreToolUse".into();
        }
    }

    /// Rules read only the flags that choose a session.
    fn arguments(&mut self, argv: &Value) -> Value {
        let words = argv.as_array().into_iter().flatten().filter_map(Value::as_str);
        let scrub = |word: &str| match word {
            "--" | "--resume" | "-r" | "--continue" | "-c" | "--fork-session" => word.to_owned(),
            _ => self.string(word, Reading::Id('a')),
        };
        words.flat_map(|word| word.splitn(2, '=')).map(scrub).collect()
    }

    fn frame(&mut self, frame: &Value, via: &Value) -> Value {
        let mut scrubbed = self.value(frame, Reading::Plain);
        // Deltas must stay a prefix of their message, whose text becomes `text N`.
        if let Some(Value::String(text)) =
            scrubbed.pointer_mut("/delta/content/text").filter(|_| frame["type"] == "event_delta")
        {
            let block = [
                via.clone(),
                frame["event_id"].clone(),
                frame["delta"]["index"].as_i64().unwrap_or(0).into(),
            ];
            let is_first = text.starts_with("text") && self.previewed.insert(block);
            *text = if self.mismatched.contains(&frame["event_id"]) {
                "other"
            } else if is_first {
                "text"
            } else {
                ""
            }
            .to_owned();
        }
        scrubbed
    }

    pub(super) fn line(&mut self, text: &str) -> String {
        match json::parse_value(text.as_bytes()) {
            Ok(frame) => with_half_a_pair(&self.value(&frame, Reading::Plain)),
            Err(_) if text.starts_with('{') => r#"{"type":"cut short"#.to_owned(),
            Err(_) => "not a frame".to_owned(),
        }
    }

    fn exchange(&mut self, exchange: &Value) -> Value {
        let mut scrubbed = Map::new();
        for (key, member) in exchange.as_object().into_iter().flatten() {
            let member = match key.as_str() {
                "path" => self.path(member.as_str().unwrap_or_default()).into(),
                "headers" if member.as_object().is_some_and(|headers| !headers.is_empty()) => {
                    let betas = member["anthropic-beta"].to_string().replace(['"', '[', ']'], "");
                    json!({ "anthropic-beta": if names_beta(&betas) { BETA } else { "none" } })
                }
                "status" => self.value(member, Reading::Number),
                "id" | "method" | "body" => {
                    self.value(member, reading(key).unwrap_or(Reading::Plain))
                }
                _ => continue,
            };
            scrubbed.insert(key.clone(), member);
        }
        scrubbed.into()
    }

    fn path(&mut self, path: &str) -> String {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let segments: Vec<_> = path
            .split('/')
            .map(|name| {
                self.string(name, if is_known(name) { Reading::Word } else { Reading::Id('s') })
            })
            .collect();
        let pair = |(key, value): (std::borrow::Cow<'_, str>, std::borrow::Cow<'_, str>)| {
            Some(match key.split('[').next()? {
                name @ ("types" | "event_deltas" | "order") => {
                    format!(
                        "{name}={}",
                        value
                            .split(',')
                            .map(|word| self.string(word, Reading::Word))
                            .collect::<Vec<_>>()
                            .join(",")
                    )
                }
                "page" => format!("page={}", self.string(&value, Reading::Id('r'))),
                "limit" => format!("limit={}", value.parse::<u16>().ok()?),
                "created_at" => "created_at=time".to_owned(),
                _ => return None,
            })
        };
        let query: Vec<_> = form_urlencoded::parse(query.as_bytes()).filter_map(pair).collect();
        segments.join("/") + if query.is_empty() { "" } else { "?" } + &query.join("&")
    }

    pub(super) fn value(&mut self, value: &Value, how: Reading) -> Value {
        match (value, how) {
            (Value::Object(fields), Reading::Opaque) if !fields.is_empty() => {
                let mut sorted = value.clone();
                sorted.sort_all_objects();
                json!({ "value": self.name(&sorted.to_string(), "value ") })
            }
            (Value::Object(fields), _) => {
                fields.iter().filter_map(|(key, field)| self.field(key, field, how)).collect()
            }
            (Value::Array(items), _) => items.iter().map(|item| self.value(item, how)).collect(),
            (Value::String(text), _) => self.string(text, how).into(),
            (Value::Number(_), Reading::Number) | (Value::Null | Value::Bool(_), _) => {
                value.clone()
            }
            (Value::Number(number), Reading::Id(_)) => {
                self.name(&format!("#{number}"), "#")[1..].parse::<u64>().unwrap_or(0).into()
            }
            (Value::Number(number), _) => {
                if number.is_f64() {
                    json!(0.5)
                } else {
                    json!(0)
                }
            }
        }
    }

    fn field(&mut self, key: &str, field: &Value, container: Reading) -> Option<(String, Value)> {
        if key == "claude_code_version"
            && let Some(version) = field.as_str()
        {
            let numbers = version
                .split(|c: char| !c.is_ascii_digit())
                .take(3)
                .map(|part| part.parse::<u16>().map_or(String::new(), |number| number.to_string()));
            return Some((key.to_owned(), numbers.collect::<Vec<_>>().join(".").into()));
        }
        let is_kept =
            self.keeps_shape || container == Reading::Map || (self.is_for_replay && is_known(key));
        let how = reading(key).or(is_kept.then_some(Reading::Plain))?;
        // The labels of sends are the scenario's own.
        if self.is_for_replay
            && ["command_uuid", "preempted_by_uuid", "preempted_message_uuids"].contains(&key)
        {
            return Some((key.to_owned(), field.clone()));
        }
        let mut scrubbed = self.value(field, how);
        self.reveal(key, field, &mut scrubbed);
        Some((
            if is_known(key) { key.to_owned() } else { self.name(&format!("key {key}"), "field_") },
            scrubbed,
        ))
    }

    fn string(&mut self, text: &str, how: Reading) -> String {
        let prefix =
            PREFIXES.into_iter().find(|prefix| text.starts_with(prefix)).unwrap_or_default();
        match how {
            _ if text.trim().is_empty() => if text.is_empty() { "" } else { " " }.to_owned(),
            Reading::Word if is_known(text) => text.to_owned(),
            Reading::Plain if self.is_for_replay && is_known(text) => text.to_owned(),
            Reading::Id('n') if text == "AskUserQuestion" => text.to_owned(),
            Reading::Id('s') if text == "default" => text.to_owned(),
            Reading::Word if !text.contains(' ') => self.name(text, &format!("{prefix}word_")),
            Reading::Id(letter) => self.name(text, &format!("{prefix}{letter}")),
            _ => self.text(text),
        }
    }

    fn text(&mut self, text: &str) -> String {
        if text == "Stream closed"
            || (text.starts_with("Tool permission request failed:")
                && text.to_lowercase().contains("stream closed"))
        {
            return "Stream closed".to_owned();
        }
        let start = STARTS
            .into_iter()
            .find(|(start, _)| text.starts_with(start))
            .map_or("", |(_, kept)| kept);
        let held: String = HOLDS
            .into_iter()
            .filter(|words| text.contains(words))
            .flat_map(|words| [words, " "])
            .collect();
        self.name(text, &format!("{start}{held}text "))
    }

    fn name(&mut self, original: &str, prefix: &str) -> String {
        let fresh = || {
            let count = self.counts.entry(prefix.to_owned()).or_default();
            *count += 1;
            let is_too_long = self.keeps_shape && original.chars().count() > LONGEST_RUBRIC;
            format!(
                "{prefix}{count}{}",
                if is_too_long { ".".repeat(LONGEST_RUBRIC) } else { String::new() }
            )
        };
        self.names.entry(original.to_owned()).or_insert_with(fresh).clone()
    }
}
