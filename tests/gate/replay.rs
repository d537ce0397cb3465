//! `add --scenario`: a log becomes a scenario that a correct host passes and a faulty one fails.

use std::{fs, path::Path};

use libtest_mimic::Trial;
use serde_json::Value;

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("the gate's captures replay: stream-json", || {
            captures_replay(
                "--adapter",
                &[
                    "preempt/superseded",
                    "control/deny-with-message",
                    "framing/lone-surrogate",
                    "turn/interrupt",
                ],
            )
        }),
        trial("the gate's captures replay: managed-agents", || {
            captures_replay(
                "--managed-agents --adapter",
                &["turn/plain", "action/mixed", "turn/interrupt"],
            )
        }),
        trial("a log of the agent's frames alone catches a host's fault", bare_log_catches_a_fault),
        trial("a log that cannot be replayed is refused", is_refused),
    ]
    .into_iter()
}

fn add(log: &Path, cases: &Path) -> (i32, String) {
    run(turnspec()
        .arg("add")
        .arg(log)
        .args(["--scenario", "--name", "replayed", "--cases"])
        .arg(cases))
}

fn replay(log: &Path, mode: &str) -> Value {
    let cases = tempfile::tempdir().unwrap();
    let (status, text) = add(log, cases.path());
    assert_eq!(status, 0, "{text}");
    assert!(
        !read(&files(cases.path(), "jsonl")[0]).contains("This is message"),
        "it is not scrubbed"
    );
    let flags = [
        "--format=json",
        "--timeout=60",
        "--scenario=replayed",
        "--cases",
        cases.path().to_str().unwrap(),
    ];
    scenarios(&report(&mut gate(&flags, mode)).1)[0].clone()
}

fn capture_of(name: &str, mode: &str, folder: &Path) -> String {
    let flags = [
        "--format=json",
        "--timeout=60",
        "--scenario",
        name,
        "--artifacts",
        folder.to_str().unwrap(),
    ];
    scenarios(&report(&mut gate(&flags, mode)).1)[0]["capture"].as_str().unwrap().to_owned()
}

fn captures_replay(mode: &str, names: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    for name in names {
        let played = replay(capture_of(name, mode, folder.path()).as_ref(), mode);
        assert_eq!(played["status"], "pass", "{name}: {played:#}");
    }
}

fn bare_log_catches_a_fault() {
    let folder = tempfile::tempdir().unwrap();
    let capture = records(capture_of("preempt/superseded", "--adapter", folder.path()));
    let agents = capture.iter().filter(|record| record["from"] == "agent");
    let log = folder.path().join("bare.log");
    fs::write(&log, json_lines(agents.filter_map(|record| record.get("frame")))).unwrap();
    assert_eq!(replay(&log, "--adapter")["status"], "pass");
    assert_eq!(
        rules_in(&replay(&log, "--adapter --fault shows-aborts-as-failures")),
        ["host/outcome"]
    );
}

fn is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("idle.log");
    fs::write(&log, "{\"type\":\"keep_alive\"}\n").unwrap();
    let (status, text) = add(&log, &folder.path().join("cases"));
    assert!(status == 2 && text.contains("idle.log: line 1: no turn"), "{text}");
    assert!(!folder.path().join("cases").exists());
}
