//! `record`, around small shell programs.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

fn untimed(path: &std::path::Path, from: &str) -> Vec<Value> {
    let (capture, schema) = (records(path), validator("capture.json"));
    for record in capture.iter() {
        assert_valid(&schema, record);
    }
    let records = capture.into_iter().filter(|record| record["from"] == from);
    records
        .map(|record| record.as_object().unwrap().clone().into_iter().skip(2).collect())
        .collect()
}

#[test]
fn bytes_pass_untouched_and_are_all_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let input = b"{\"type\": \"keep_alive\"}\n{}\r\n\xff\ncut";
    let mut command = turnspec();
    command.args(["record", "--out"]).arg(folder.path()).args([
        "--",
        "sh",
        "-c",
        "cat; exit 7",
        "--key=secret",
    ]);
    let output = command.write_stdin(input).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &input[..]));

    run(turnspec().args(["record", "--out"]).arg(folder.path()).args(["--", "echo", "2.1.358"]));
    let [capture] = &files(folder.path(), "jsonl")[..] else { panic!("a probe left a capture") };
    let lines = [
        json!({ "frame": { "type": "keep_alive" } }),
        json!({ "text": "{}\r" }),
        json!({ "bytes": "/w==" }),
        json!({ "text": "cut", "newline": false }),
    ];
    assert_eq!(untimed(capture, "host"), [&lines[..], &[json!({ "eof": true })]].concat());
    assert_eq!(untimed(capture, "agent"), [&lines[..], &[json!({ "exit": 7 })]].concat());
    assert!(!read(capture).contains("secret"));
    assert_eq!(run(turnspec().args(["record", "--out"]).arg(capture).args(["--", "true"])).0, 2);
}

#[test]
fn a_signal_is_forwarded_and_a_killed_run_leaves_a_readable_capture() {
    for (signal, last) in [
        (Signal::TERM, json!({ "exit": -15 })),
        (Signal::KILL, json!({ "frame": { "type": "keep_alive" } })),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let capture = folder.path().join("run.jsonl");
        let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
        let mut tap = command
            .args(["record", "--out"])
            .arg(&capture)
            .args(["--", "cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = tap.stdin.take().unwrap();
        stdin.write_all(b"{\"type\":\"keep_alive\"}\n").unwrap();
        BufReader::new(tap.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&tap), signal).unwrap();
        assert_eq!(tap.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(untimed(&capture, "agent").last(), Some(&last));
        assert!(turnspec::check(read(&capture)).passed());
    }
}

#[test]
fn it_ends_with_the_agent_though_a_grandchild_holds_the_pipes() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    // The grandchild lives until `record` has closed its input, by ending.
    command.args(["record", "--out"]).arg(folder.path().join("run.jsonl"));
    command.args(["--", "sh", "-c", "exec 3<&0; cat <&3 & echo last words; exit 3"]);
    let mut tap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _open = tap.stdin.take();
    let output = tap.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"last words\n"[..]));
}
