//! Rules, cases, schemas and docs must stay in step.

mod support;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use support::*;
use turnspec::{managed_agents::SessionEvent, stream_json::Frame};

fn cases() -> impl Iterator<Item = (PathBuf, Vec<Value>)> {
    ["cases/stream-json", "cases/managed-agents"]
        .into_iter()
        .flat_map(|folder| files(folder, "jsonl"))
        .map(|path| (path.clone(), records(path)))
}

fn marked(key: &str) -> BTreeSet<String> {
    let lists = cases()
        .flat_map(|(_, records)| records)
        .filter_map(|record| record[key].as_array().cloned());
    lists.flatten().map(|rule| rule.as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_rule_has_a_breach_and_a_near_miss() {
    let rules: BTreeSet<_> = turnspec::rules().map(|rule| rule.id.to_owned()).collect();
    for key in ["expect", "passes"] {
        let unmatched: Vec<_> = rules.symmetric_difference(&marked(key)).cloned().collect();
        assert!(unmatched.is_empty(), "rules and `{key}` marks differ in {unmatched:?}");
    }
}

#[test]
fn every_rule_says_what_it_means_and_what_to_do() {
    for rule in turnspec::rules() {
        assert!(rule.statement.ends_with('.') && rule.fix.ends_with('.'), "{}", rule.id);
        assert!(
            !rule.source.is_empty()
                || rule.id.starts_with("host/")
                || rule.id.starts_with("agent/"),
            "{} has no source",
            rule.id
        );
    }
}

/// A layer names the rules of another by their ids, which the compiler cannot check.
#[test]
fn every_rule_that_the_source_names_exists() {
    let ids: Vec<_> = turnspec::rules().map(|rule| rule.id).collect();
    let families: BTreeSet<_> = ids.iter().filter_map(|id| id.split('/').next()).collect();
    let families = Vec::from_iter(families).join("|");
    let pattern = regex::Regex::new(&format!(r#"["`]((?:{families})/[a-z-]*)["`]"#)).unwrap();
    let is_scenario = |name| Path::new(&format!("cases/hosts/stream-json/{name}.jsonl")).exists();
    let mut named = BTreeSet::new();
    for path in files("src", "rs") {
        named.extend(pattern.captures_iter(&read(path)).map(|found| found[1].to_owned()));
    }
    assert!(named.len() >= ids.len());
    // `yields_to` takes the start of an id.
    named.retain(|name| !ids.iter().any(|id| id.starts_with(name)) && !is_scenario(name.clone()));
    assert!(named.is_empty(), "there is no such rule: {named:?}");
}

#[test]
fn the_rule_reference_is_current() {
    let (_, generated) = run(turnspec().args(["rules", "--format", "markdown"]));
    assert!(
        generated == read("docs/rules.md"),
        "run `cargo run -- rules --format markdown > docs/rules.md`"
    );
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    headings
        .map(|line| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-"))
        .map(|heading| heading.replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
        .collect()
}

#[test]
fn links_in_the_docs_lead_somewhere() {
    for page in files("docs", "md").into_iter().chain([root().join("README.md")]) {
        let text = read(&page);
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.starts_with("http"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let found = match anchor {
                "" => target.exists(),
                _ => anchors(&read(&target)).iter().any(|heading| heading == anchor),
            };
            assert!(found, "{} links to {link}", page.display());
        }
    }
}

#[test]
fn every_case_is_a_labelled_capture_with_a_snapshot() {
    let capture = validator("capture.json");
    for (path, records) in cases() {
        for record in records.iter() {
            assert_valid(&capture, record);
        }
        assert!(
            records[0]["note"].is_string() && records[0]["origin"].is_string(),
            "{}",
            path.display()
        );
        assert!(path.with_extension("snap").exists(), "{} has no snapshot", path.display());
    }
    assert_eq!(files("cases", "snap").len(), cases().count(), "a snapshot has lost its case");
}

#[test]
fn every_schema_compiles() {
    for path in files("schemas", "json") {
        let name =
            path.strip_prefix(root().join("schemas")).unwrap().to_str().unwrap().replace('\\', "/");
        assert!(!validator(&name).is_valid(&json!(7)), "{name} accepts anything");
    }
}

/// The schemas are published as draft 2020-12, and the checker compiles them as draft 7.
#[test]
fn the_schemas_of_frames_mean_the_same_in_both_drafts() {
    const READ_ALIKE: &str = "$comment $defs $id $ref $schema additionalProperties allOf anyOf const \
        description else enum examples if items maximum maxItems maxLength minimum minItems minLength \
        not oneOf properties readOnly required then title type writeOnly";

    fn check(schema: &Value, path: &Path) {
        assert!(!schema["items"].is_array(), "{path:?}");
        let Some(keywords) = schema.as_object() else { return };
        assert!(!keywords.contains_key("$ref") || keywords.len() == 1, "{path:?}: beside `$ref`");
        for (keyword, value) in keywords {
            assert!(READ_ALIKE.split(' ').any(|known| known == keyword), "{path:?}: {keyword}");
            match (keyword.as_str(), value) {
                ("const" | "enum" | "examples", _) => {}
                ("properties" | "$defs", Value::Object(named)) => {
                    for schema in named.values() {
                        check(schema, path);
                    }
                }
                (_, Value::Array(list)) => {
                    for schema in list.iter() {
                        check(schema, path);
                    }
                }
                _ => check(value, path),
            }
        }
    }
    for path in ["schemas/stream-json", "schemas/managed-agents"]
        .map(|folder| files(folder, "json"))
        .concat()
    {
        check(&serde_json::from_str(&read(&path)).unwrap(), &path);
    }
}

/// Each frame is also held to the root schema, which must agree with the one that turnspec picks.
#[test]
fn every_frame_survives_decoding_and_encoding() {
    let [frame_schema, received] =
        ["stream-json/frame.json", "managed-agents/received.json"].map(validator);
    let mut malformed = 0;
    for (path, records) in cases() {
        for (from, value) in records
            .iter()
            .map(|record| (&record["from"], &record["frame"]))
            .filter(|(_, frame)| frame["type"].is_string())
        {
            let (encoded, violation, schema) = if records[0]["protocol"] == "stream-json" {
                let frame: Frame = value.to_string().parse().unwrap();
                let typed = frame.turn_preempted().and_then(Result::ok).map(Frame::from);
                (json!(typed.unwrap_or(frame.clone())), frame.violation(), &frame_schema)
            } else if from == "agent" {
                let event: SessionEvent = value.to_string().parse().unwrap();
                (json!(event), event.violation(), &received)
            } else {
                continue;
            };
            let mut value = value.clone();
            if value["subtype"] == "turn_preempted"
                && encoded["preempted_message_uuids"] == json!([])
            {
                value["preempted_message_uuids"] = json!([]);
            }
            assert_eq!(encoded, value, "in {}", path.display());
            assert_eq!(schema.is_valid(&value), violation.is_none(), "{value}");
            malformed += usize::from(violation.is_some());
        }
    }
    assert!(malformed > 0);
}
