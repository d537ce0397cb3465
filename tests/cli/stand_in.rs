//! `stand-in`, and the `claude` that it writes.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{self, Stdio},
};

use assert_cmd::Command;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const STREAMS: [&str; 4] =
    ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];

fn stand_in(folder: &Path) -> Command {
    let mut command = turnspec();
    command.arg("stand-in").arg(folder);
    command
}

fn installed(replies: &str, flags: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("replies.jsonl");
    fs::write(&file, replies).unwrap();
    let (status, text) = run(stand_in(folder.path()).arg("--replies").arg(file).args(flags));
    assert_eq!((status, text.trim()), (0, folder.path().join("claude").to_str().unwrap()));
    folder
}

fn claude(folder: &TempDir, arguments: &[&str]) -> (i32, String) {
    run(Command::new(folder.path().join("claude")).env_clear().args(arguments))
}

fn check(folder: &TempDir) -> (i32, String) {
    run(turnspec().arg("check").arg(folder.path().join("captures")))
}

/// Starts a session and writes these frames, then returns the process and the frames that it writes.
fn session(
    folder: &TempDir,
    frames: &[Value],
) -> (process::Child, impl Iterator<Item = Value> + use<>) {
    let mut command = process::Command::new(folder.path().join("claude"));
    let mut child =
        command.args(STREAMS).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(json_lines(frames).as_bytes()).unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
}

fn prompt(number: u8, text: &str) -> Value {
    let uuid = format!("00000000-0000-4000-8000-{number:012}");
    json!({ "type": "user", "uuid": uuid, "origin": { "kind": "human" }, "message": { "role": "user", "content": text } })
}

#[test]
fn it_answers_from_a_replies_file_as_people_save_it() {
    let folder = installed(
        "\u{feff}{\"when\":\"weather\",\r\n \"reply\":[{\"text\":\"Rain.\"}]}\r\n\r\n",
        &[],
    );
    assert_eq!(claude(&folder, &["-p", "The weather?"]), (0, "Rain.\n".to_owned()));
    assert_eq!(claude(&folder, &["-p", "Hi"]), (0, "OK.\n".to_owned()));
    let (status, text) = check(&folder);
    assert!(status == 0 && text.contains("2 logs"), "{text}");
    let schema = validator("capture.json");
    let captures = files(folder.path().join("captures"), "jsonl");
    for record in captures.iter().flat_map(records) {
        assert_valid(&schema, &record);
    }
}

#[test]
fn a_follow_up_preempts_only_with_the_flag() {
    let initialize = json!({ "type": "control_request", "request_id": "i", "request": { "subtype": "initialize", "rapidFollowupPreempt": true } });
    for flags in [&["--preempt"][..], &[]] {
        let folder = installed(r#"{"when":"slow","reply":[{"wait":600000}]} {"reply":[]}"#, flags);
        let (mut child, mut frames) = session(&folder, &[initialize.clone(), prompt(1, "slow")]);
        frames.find(|frame| frame["subtype"] == "init").unwrap();
        let stop = json!({ "type": "control_request", "request_id": "s", "request": { "subtype": "interrupt" } });
        let rest = [Some(prompt(2, "quick")), flags.is_empty().then_some(stop)];
        child
            .stdin
            .take()
            .unwrap()
            .write_all(json_lines(rest.iter().flatten()).as_bytes())
            .unwrap();
        let notices = frames.filter(|frame| frame["subtype"] == "turn_preempted").count();
        assert!(notices == flags.len() && child.wait().unwrap().success());
        assert_eq!(check(&folder).0, 0);
    }
}

#[test]
fn sigint_ends_the_turn_with_a_result() {
    let folder = installed(r#"{"reply":[{"wait":600000}]}"#, &[]);
    let (mut child, mut frames) = session(&folder, &[prompt(1, "Hi")]);
    frames.find(|frame| frame["subtype"] == "init").unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let result = frames.find(|frame| frame["type"] == "result").unwrap();
    assert_eq!(result["terminal_reason"], "aborted_streaming");
    assert!(child.wait().unwrap().code().is_some());
}

#[test]
fn sessions_last_across_processes() {
    let folder = installed("", &[]);
    let id = |flags: &[&str]| {
        let (_, text) = claude(&folder, &[&["-p", "Hi", "--output-format=json"], flags].concat());
        serde_json::from_str::<Value>(&text).unwrap()["session_id"].as_str().unwrap().to_owned()
    };
    let first = id(&[]);
    assert_eq!([id(&["--resume", &first]), id(&["--continue"])], [&*first; 2]);
    assert_ne!(id(&["--resume", &first, "--fork-session"]), first);
    let (status, text) =
        claude(&folder, &["-p", "Hi", "--resume", "00000000-0000-4000-8000-000000000001"]);
    assert!(status == 1 && text.contains("No conversation found"), "{text}");
}

#[test]
fn a_refused_command_line_is_on_record() {
    let folder = installed("", &["--allow-flag=--newer"]);
    assert_eq!(claude(&folder, &["-p", "Hi", "--newer"]).0, 0);
    let (status, text) = claude(&folder, &["-p", "Hi", "--newest", "secret-word"]);
    assert!(status == 1 && text.lines().nth(1).unwrap().contains("--allow-flag"), "{text}");
    let (status, text) = check(&folder);
    assert!(status == 2 && text.contains("`--newest`"), "{text}");
    assert_eq!(claude(&folder, &["-p", "secret-word", "--output-format=stream-json"]).0, 1);
    let (status, text) = check(&folder);
    assert!(status == 1 && text.contains("session/command-line"), "{text}");

    let capture = files(folder.path().join("captures"), "jsonl").pop().unwrap();
    run(turnspec().arg("add").arg(capture).args(["--name=refused", "--cases"]).arg(folder.path()));
    assert!(!read(folder.path().join("refused.jsonl")).contains("secret-"));
}

#[test]
fn a_wrapped_command_keeps_its_pipes_and_its_status() {
    let folder = tempfile::tempdir().unwrap();
    let host = r#"cat; claude -p Hi; echo "$ANTHROPIC_API_KEY"; exit 7"#;
    let mut command = stand_in(folder.path());
    command.args(["--", "sh", "-c", host]).env("ANTHROPIC_API_KEY", "real").write_stdin("in\n");
    assert_eq!(run(&mut command), (7, "in\nOK.\nturnspec-dummy-key\n".to_owned()));
}

#[test]
fn a_bad_replies_file_is_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("replies.jsonl");
    let agent = folder.path().join("agent");
    fs::write(&file, "{\"reply\":[]}\n{\"reply\":[{\"txet\":\"Hi\"}]}\n").unwrap();
    let (status, text) = run(stand_in(&agent).arg("--replies").arg(file));
    assert!(status == 2 && text.contains("replies.jsonl:2: step 1") && !agent.exists(), "{text}");
}

#[test]
fn only_its_own_files_are_replaced() {
    let folder = installed("", &[]);
    assert_eq!(run(&mut stand_in(folder.path())).0, 0);
    fs::write(folder.path().join("claude"), "mine").unwrap();
    let (status, text) = run(&mut stand_in(folder.path()));
    assert!(status == 2 && read(folder.path().join("claude")) == "mine", "{text}");
}
