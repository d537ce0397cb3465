//! Hosts on which a gate is easily wrong, in either direction.

use std::{
    env, fs, io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, ExitCode, Stdio},
};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("a text inside another, or with quotes, is one message", awkward_prompts),
        trial("a short text that is doubled fails", short_text),
        trial("a host that leaves a socket unread fails", unread_socket),
        trial("a canned line does not hold a baseline", canned_line),
        trial("state that outlives a reset fails", leak),
        trial("a flag that is not known is not judged", unknown_flag),
        trial("a wrong id is named, and is no hang", wrong_id),
        trial("a fault hides no later one", plays_on),
        trial("a session that stops early is no pass", stops_early),
    ]
    .into_iter()
}

/// Starts the CLI as Node does, and prints nothing.
pub(crate) fn host_over_a_socket(reads: bool) -> ExitCode {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut command = Command::new("claude");
    command.args(["-p", "Hi"]).stdin(Stdio::null()).stdout(OwnedFd::from(theirs));
    let mut cli = command.spawn().unwrap();
    drop(command);
    if reads {
        io::copy(&mut ours, &mut io::sink()).unwrap();
    }
    if cli.wait().unwrap().success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The exit status, and the rules that the first scenario breaks.
fn verdict(command: &mut assert_cmd::Command) -> (i32, Vec<String>) {
    let (status, report) = report(command);
    (status, rules_in(&scenarios(&report)[0]).into_iter().map(str::to_owned).collect())
}

/// A scenario in which each prompt gets its answer.
fn chat(turns: &[(&str, &str)], mode: &str) -> (i32, Vec<String>) {
    let protocol = if mode.contains("managed") { "managed-agents" } else { "stream-json" };
    let mut script = vec![json!({ "capture": 1, "protocol": protocol, "scenario": {} })];
    for (id, (prompt, answer)) in ["A", "B", "C"].into_iter().zip(turns) {
        script.push(json!({ "from": "user", "op": "send", "id": id, "text": prompt }));
        script.push(json!({ "from": "model", "text": answer }));
        script.push(json!({ "from": "user", "ev": "turn_end", "of": [id] }));
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("chat.jsonl"),
        script.iter().map(|step| format!("{step}\n")).collect::<String>(),
    )
    .unwrap();
    verdict(&mut gate(
        &["--format=json", "--scenario=chat", "--cases", folder.path().to_str().unwrap()],
        mode,
    ))
}

fn shell(flags: &[&str], script: &str) -> assert_cmd::Command {
    let mut command = turnspec();
    command.args(["host", "--format=json", "--scenario=turn/plain"]).args(flags);
    command.args(["--", "sh", "-c", script]).arg(env::current_exe().unwrap());
    command
}

fn awkward_prompts() {
    for mode in ["--adapter", "--adapter --bot", "--managed-agents --adapter"] {
        let turns = [("Go", "Yes."), ("Go on", "Yes."), ("Say \"hi\"", "Yes, hi.")];
        assert_eq!(chat(&turns, mode), (0, vec![]), "{mode}");
    }
}

fn short_text() {
    assert_eq!(
        chat(&[("Go", "Yes.")], "--adapter --fault shows-text-twice"),
        (1, vec!["host/text-repeated".into()])
    );
}

fn unread_socket() {
    assert_eq!(verdict(&mut shell(&[], r#"exec "$0" --over-a-socket=true"#)), (0, vec![]));
    let deaf = verdict(&mut shell(&["--timeout=2"], r#"exec "$0" --over-a-socket=false"#));
    assert_eq!(deaf, (1, vec!["host/unread".into()]));
}

fn canned_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.json");
    let gated = |flag, script| verdict(&mut shell(&[flag, path.to_str().unwrap()], script));
    assert_eq!(gated("--write-baseline", "claude -p Hi").0, 0);
    assert_valid(&validator("baseline.json"), &serde_json::from_str(&read(&path)).unwrap());
    assert_eq!(
        gated("--baseline", "answer=$(claude -p Hi); echo Done."),
        (1, vec!["host/text-lost".into()])
    );
}

fn leak() {
    let host = "--adapter --resets --fault stays-muted-after-a-reset";
    let folder = tempfile::tempdir().unwrap();
    let only = ["--jobs=1", "--scenario=turn/plain"];
    // What the baseline knows to be a race is no leak.
    let known =
        r#"{"baseline":1,"suite":3,"known":[{"name":"turn/plain","rule":"*","flaky":true}]}"#;
    std::fs::write(folder.path().join("known.json"), known).unwrap();
    let mut with_baseline = gate(&[&only[..], &["--baseline=known.json"]].concat(), host);
    assert_eq!(run(with_baseline.current_dir(folder.path())).0, 0);

    // A retry meets the leak again.
    let (status, report) =
        report(&mut gate(&[&only[..], &["--format=json", "--retries=1"]].concat(), host));
    let found: Vec<_> = scenarios(&report)
        .iter()
        .map(|scenario| (scenario["name"].as_str().unwrap(), rules_in(scenario)))
        .collect();
    assert_eq!(
        (status, found),
        (1, vec![("turn/plain", vec![]), ("reset", vec!["host/reset-leaks"])])
    );
}

fn unknown_flag() {
    let (status, report) = report(&mut shell(&[], "claude -p Hi --shout"));
    let reason = scenarios(&report)[0]["reason"].as_str().unwrap();
    assert!(status == 2 && reason.contains("`--shout`"), "{report:#}");
    assert_eq!(verdict(&mut shell(&["--allow-flag=--shout"], "claude -p Hi --shout")), (0, vec![]));
}

fn wrong_id() {
    let host = r#""$0" --as-host --adapter | sed -u 's/\["A"\]/["uuid-1"]/'"#;
    let (status, report) = report(&mut shell(&["--adapter", "--timeout=2"], host));
    let found = &scenarios(&report)[0]["findings"];
    assert_eq!((status, rules_in(&scenarios(&report)[0])), (1, vec!["host/adapter-protocol"]));
    assert!(found[0]["message"].as_str().unwrap().contains("`uuid-1`"), "{found:#}");
}

fn plays_on() {
    for (first, rule, scenario, timeout) in [
        ("always-allows", "host/wrong-answer", "--scenario=control/two-prompts", "--timeout=60"),
        (
            "keeps-cancelled-prompts",
            "host/hang",
            "--scenario=control/cancelled-prompt",
            "--timeout=2",
        ),
    ] {
        let mode = format!("--adapter --fault {first} --fault shows-text-twice");
        let found =
            verdict(&mut gate(&["--format=json", scenario, timeout, "--warn", rule], &mode));
        assert_eq!(found, (1, vec![rule.into(), "host/text-repeated".into()]));
    }
}

fn stops_early() {
    let flags = ["--format=json", "--explore=12", "--warn=host/*", "--warn=session/*"];
    let explored = |mode| -> Value { report(&mut gate(&flags, mode)).1["exploration"].take() };
    let [sound, quitting] =
        ["--adapter", "--adapter --fault takes-results-for-strings --fault quits-after-a-failure"]
            .map(explored);
    assert!(quitting["passed"].as_u64() < sound["passed"].as_u64(), "{quitting} {sound}");
}
