//! How the gate fits Managed Agents scenarios to the host's agent.

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("an agent with no tools is never made to call one", no_tools),
        trial("a call fits the schema of the agent's own tool", own_tool),
        trial("a route that the stand-in lacks is its own error", newer_route),
    ]
    .into_iter()
}

/// The report, and the capture of each scenario that has one.
fn with_agent(agent: Value, flags: &[&str]) -> (i32, Value, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agent.json");
    fs::write(&path, agent.to_string()).unwrap();
    let usual = [
        "--format=json",
        "--timeout=60",
        "--agent",
        path.to_str().unwrap(),
        "--artifacts",
        folder.path().to_str().unwrap(),
    ];
    let (status, report) =
        report(&mut gate(&[&usual, flags].concat(), "--managed-agents --adapter"));
    let captures = files(folder.path(), "jsonl")
        .into_iter()
        .filter(|path| !path.ends_with("stream/overlap.jsonl"));
    (status, report, captures.map(read).collect())
}

fn no_tools() {
    let (status, report, captures) =
        with_agent(json!({ "tools": [] }), &["--allow=host/feature-missing", "--skip=slow/*"]);
    assert_eq!(status, 0, "{report:#}");
    assert!(captures.iter().all(|capture| !capture.contains("tool_use")));
    for scenario in scenarios(&report) {
        match scenario["name"].as_str().unwrap().split_once('/').unwrap() {
            ("stream" | "ending", _) | (_, "transient-error") => {
                assert_eq!(scenario["status"], "pass")
            }
            ("action", name) if name != "self-hosted" => assert_eq!(scenario["status"], "skip"),
            _ => {}
        }
    }
}

fn own_tool() {
    let schema = json!({ "type": "object", "required": ["order"], "properties": { "order": { "type": "string", "pattern": "^O-[0-9]{3}$" } } });
    let agent =
        json!({ "tools": [{ "type": "custom", "name": "get_order", "input_schema": schema }] });
    let (status, report, captures) = with_agent(agent, &["--scenario=action/mixed"]);
    assert_eq!((status, &scenarios(&report)[0]["status"]), (0, &json!("pass")));
    assert!(
        captures[0].contains(r#""name":"get_order","input":{"order":"O-111"}"#),
        "{}",
        captures[0]
    );
    assert!(!captures[0].contains("agent.tool_use"));
}

fn newer_route() {
    let flags = ["--format=json", "--scenario=turn/plain"];
    let (status, report) =
        report(&mut gate(&flags, "--managed-agents --fault takes-a-newer-route"));
    let scenario = &scenarios(&report)[0];
    assert!(status == 2 && scenario["status"] == "error", "{report:#}");
    assert_eq!(
        scenario["reason"],
        "the stand-in does not serve GET /v1/sessions/sesn_turnspec/dreams"
    );
}
