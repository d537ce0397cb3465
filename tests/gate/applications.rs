//! What an application's maintainer needs: retries, flaky entries, a pace, progress, and MCP servers.

use std::{env, fs, path::Path};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("a scenario that passes on a retry is flaky, and keeps its failure", retries),
        trial("the pace spaces the frames, and is not held against the host", pace),
        trial("a rerun survives a line feed in an argument", rerun_with_a_line_feed),
        trial("the host's prompt tool is asked", prompt_tool),
        trial("exploring uses the moves of suite 3", new_moves),
    ]
    .into_iter()
}

/// The host has its fault in the scenario's first run only. The run before that is the preflight.
fn flaky_host(folder: &Path, flags: &[&str]) -> assert_cmd::Command {
    let script = r#"echo >>starts; [ $(wc -l <starts) = 2 ] && set -- --fault shows-text-twice; exec "$0" --as-host --adapter "$@""#;
    let mut command = turnspec();
    command.current_dir(folder).args([
        "host",
        "--adapter",
        "--timeout=60",
        "--scenario=turn/plain",
    ]);
    command.args(flags).args(["--", "sh", "-c", script]).arg(env::current_exe().unwrap());
    command
}

fn retries() {
    let folder = tempfile::tempdir().unwrap();
    let start_over = || fs::remove_file(folder.path().join("starts")).unwrap();
    assert_eq!(run(&mut flaky_host(folder.path(), &[])).0, 1);
    start_over();

    let flags = ["--retries=2", "--artifacts=out", "--format=json", "--write-baseline=known.json"];
    let output = flaky_host(folder.path(), &flags).output().unwrap();
    let flaky: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_valid(&validator("report.json"), &flaky);
    assert_eq!((output.status.code(), &scenarios(&flaky)[0]["status"]), (Some(0), &json!("flaky")));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "[1/1] flaky turn/plain\n");
    assert_eq!(read(folder.path().join("starts")).len(), 3);
    assert!(!turnspec::check(read(folder.path().join("out/turn/plain.jsonl"))).passed());

    // The entry holds whether the scenario fails or passes, and outlives a rewrite.
    start_over();
    for flag in ["--baseline=known.json", "--baseline=known.json", "--write-baseline=known.json"] {
        assert_eq!(run(&mut flaky_host(folder.path(), &[flag])).0, 0, "{flag}");
    }
    let baseline: Value = serde_json::from_str(&read(folder.path().join("known.json"))).unwrap();
    assert_valid(&validator("baseline.json"), &baseline);
    assert_eq!(
        baseline["known"],
        json!([{ "name": "turn/plain", "rule": "host/text-repeated", "flaky": true }])
    );
}

fn pace() {
    for mode in ["--adapter", "--adapter --managed-agents"] {
        let folder = tempfile::tempdir().unwrap();
        let flags = [
            "--pace=30",
            "--timeout=60",
            "--scenario=turn/plain",
            "--artifacts",
            folder.path().to_str().unwrap(),
        ];
        assert_eq!(run(&mut gate(&flags, mode)).0, 0);
        let capture = records(folder.path().join("turn/plain.jsonl"));
        let frames = capture
            .iter()
            .filter(|record| record["from"] == "agent" && record["frame"].is_object());
        let times: Vec<_> = frames.map(|record| record["t"].as_f64().unwrap()).collect();
        // The service's records are written together, after the pauses.
        assert!(
            times.len() > 4 && times[times.len() - 1] >= 30.0 * times.len() as f64,
            "{times:?}"
        );
    }
}

fn rerun_with_a_line_feed() {
    let script = "# it's ##[two] lines\nexec \"$0\" --as-host --adapter --fault shows-text-twice";
    let mut command = turnspec();
    command.args([
        "host",
        "--adapter",
        "--format=json",
        "--timeout=60",
        "--scenario=turn/plain",
        "--",
        "sh",
        "-c",
        script,
    ]);
    let (_, failed) = report(command.arg(env::current_exe().unwrap()));
    let rerun = format!(
        r#"turnspec() {{ "$0" "$@"; }}; {}"#,
        scenarios(&failed)[0]["rerun"].as_str().unwrap()
    );
    let (status, text) =
        run(assert_cmd::Command::new("bash").args(["-c", &rerun, env!("CARGO_BIN_EXE_turnspec")]));
    assert!(status == 1 && text.contains("host/text-repeated"), "{rerun}: {text}");
}

fn prompt_tool() {
    let server = r#"while read -r line; do
        case $line in
          *'"initialize"'*) echo '{"id":0,"result":{"capabilities":{"tools":{}}}}' ;;
          *tools/list*) echo '{"id":1,"result":{"tools":[{"name":"approve"}]}}' ;;
          *tools/call*) echo '{"id":2,"result":{"content":[{"text":"{\"behavior\":\"allow\"}"}]}}' ;;
        esac
    done"#;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("server.sh"), server).unwrap();
    let config = json!({ "mcpServers": { "bot": { "command": "sh", "args": ["server.sh"] } } });
    let mut command = turnspec();
    command.current_dir(&folder).args([
        "host",
        "--timeout=60",
        "--require=ask",
        "--scenario=control/allow",
        "--artifacts=out",
    ]);
    command.args([
        "--",
        "claude",
        "-p",
        "Hi",
        "--permission-prompt-tool=mcp__bot__approve",
        &format!("--mcp-config={config}"),
    ]);
    let (status, text) = run(&mut command);
    let capture = records(folder.path().join("out/control/allow.jsonl"));
    let verdict = capture.iter().find_map(|record| record["observed"].get("prompt_tool_answered"));
    assert_eq!(
        (status, verdict),
        (0, Some(&json!({ "call": "t1", "verdict": { "behavior": "allow" } }))),
        "{text}"
    );
}

fn new_moves() {
    let explore = |suite| {
        let flags = ["--explore=12", "--format=json", suite];
        report(&mut gate(&flags, "--adapter --fault shares-one-session"))
    };
    let (status, found) = explore("--suite=3");
    assert_eq!((status, rules_in(&scenarios(&found)[0])), (1, vec!["host/conversations-mixed"]));
    assert_eq!(explore("--suite=2").0, 0);
}
