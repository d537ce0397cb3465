//! `check` and `show`: flags, exit statuses, bad input and baselines.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::json;

use crate::{CLEAN, LATE_NOTICE, WARNS, support::*};

fn status(arguments: &[&str]) -> i32 {
    run(turnspec().arg("check").args(arguments)).0
}

#[test]
fn the_exit_status_is_the_worst_verdict_and_other_files_are_still_checked() {
    assert_eq!(
        [status(&[CLEAN]), status(&[WARNS]), status(&[LATE_NOTICE]), status(&[CLEAN, "missing"])],
        [0, 0, 1, 2]
    );
    let (status, report) = report(turnspec().args([
        "check",
        "--format",
        "json",
        "missing",
        "Cargo.toml",
        LATE_NOTICE,
    ]));
    let verdicts: Vec<_> =
        report["files"].as_array().unwrap().iter().map(|file| &file["verdict"]).collect();
    assert_eq!((status, json!(verdicts)), (1, json!(["unreadable", "unreadable", "fail"])));
}

#[test]
fn flags_change_levels_and_the_last_one_wins() {
    assert_eq!(status(&[WARNS, "--deny", "warnings"]), 1);
    assert_eq!(status(&[LATE_NOTICE, "--allow", "preempt/*"]), 0);
    assert_eq!(status(&[LATE_NOTICE, "--warn", "preempt/*", "--deny", "*/before-result"]), 1);
    assert_eq!(status(&[LATE_NOTICE, "--deny", "*/before-result", "--warn", "preempt/*"]), 0);
    assert_eq!(
        [status(&[LATE_NOTICE, "--blame", "host"]), status(&[LATE_NOTICE, "--blame", "agent"])],
        [0, 1]
    );
    assert_eq!(status(&[CLEAN, "--allow", "no/such-rule"]), 2);
}

#[test]
fn complete_turns_a_missing_result_into_an_error() {
    let log = r#"{"type":"system","subtype":"init"}"#;
    let check = |flags: &[&str]| {
        report(turnspec().args(["check", "--format", "json", "-"]).args(flags).write_stdin(log)).1["files"][0].take()
    };
    assert_eq!(rules_in(&check(&[])), ["capture/ends-mid-turn"]);
    assert!(
        check(&[])["not_checked"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["rule"] == "turn/result-arrives")
    );
    assert_eq!(rules_in(&check(&["--complete"])), ["turn/result-arrives"]);
}

#[test]
fn unknown_kinds_are_counted_and_repeats_are_capped() {
    let log = "{\"type\":\"system\",\"subtype\":\"novel\"}\n{\"type\":\"assistant\"}\n".repeat(30);
    let file =
        report(turnspec().args(["check", "--format", "json", "-"]).write_stdin(log)).1["files"][0]
            .take();
    assert_eq!(
        (&file["unknown_kinds"], &file["omitted"]),
        (&json!({ "system/novel": 30 }), &json!({ "frame/shape": 10 }))
    );
}

#[test]
fn a_folder_yields_its_logs_and_says_what_it_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let check = || run(turnspec().arg("check").arg(folder.path()));
    assert_eq!(check().0, 2);
    fs::write(folder.path().join("RUN.JSONL"), read(CLEAN)).unwrap();
    fs::write(folder.path().join("photo.png"), "").unwrap();
    let (status, text) = check();
    assert!(
        status == 0 && text.contains("passed over 1 file") && text.contains("in 1 log"),
        "{text}"
    );
}

#[test]
fn a_finding_on_stdin_is_printed_before_the_input_ends_and_a_closed_pipe_is_no_panic() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    let mut child = command
        .args(["check", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.as_mut().unwrap().write_all(read(LATE_NOTICE).as_bytes()).unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains("preempt/before-result"), "{first}");
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]));
}

#[test]
fn colour_follows_the_environment() {
    let is_coloured = |variables: &[(&str, &str)]| {
        run(turnspec().args(["check", LATE_NOTICE]).env_remove("NO_COLOR").envs(variables.to_vec()))
            .1
            .contains('\x1b')
    };
    assert_eq!(
        [
            is_coloured(&[]),
            is_coloured(&[("CLICOLOR_FORCE", "1")]),
            is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")])
        ],
        [false, true, false]
    );
}

#[test]
fn show_tells_superseded_from_interrupted() {
    let turn = |case: &str| {
        report(turnspec().args(["show", "--format", "json", case])).1["turns"][0].take()
    };
    assert_eq!(
        turn(LATE_NOTICE),
        json!({ "outcome": "superseded", "messages": ["A"], "superseded_by": "B", "first_line": 6, "last_line": 10 })
    );
    assert_eq!(
        turn("cases/stream-json/interrupt/ok-receipt-then-result.jsonl")["outcome"],
        "interrupted"
    );
}

#[test]
fn a_baseline_accepts_known_errors_only_and_goes_stale() {
    let folder = tempfile::tempdir().unwrap();
    let check =
        |flag| run(turnspec().current_dir(&folder).args(["check", ".", flag, "known.json"]));
    let save = |name, case| fs::write(folder.path().join(name), read(case)).unwrap();
    save("a.jsonl", LATE_NOTICE);
    assert_eq!(
        [check("--write-baseline").0, check("--write-baseline").0, check("--baseline").0],
        [0; 3]
    );
    save("b.jsonl", LATE_NOTICE);
    assert_eq!(check("--baseline").0, 1);
    save("a.jsonl", CLEAN);
    save("b.jsonl", CLEAN);
    let (status, text) = check("--baseline");
    assert!(
        status == 1 && text.contains("a.jsonl no longer breaks preempt/before-result"),
        "{text}"
    );
}

/// Frames enough for several chunks, with findings, prose, cut lines and line ends of both kinds among them.
fn long_log() -> String {
    let line = |n: usize| match n % 997 {
        1 => "not a frame\n".to_owned(),
        2 => "{\"type\":\"result\",\n  \"is_error\":7}\r\n".to_owned(),
        3 => format!("{n} INFO {{\"type\":\"assistant\",\"message\":[\"\\ud83d\"]}}\n"),
        _ => format!(
            "{{\"type\":\"result\",\"result_index\":{n},\"result\":\"{}\"}}\n",
            "é".repeat(n % 400)
        ),
    };
    (0..6000).map(line).collect()
}

#[test]
fn the_report_is_the_same_for_any_number_of_jobs() {
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, long_log()).unwrap();
    let [one, two, five] =
        ["1", "2", "5"].map(|jobs| run(turnspec().args(["check", "--jobs", jobs]).arg(log.path())));
    assert!(one.0 == 1 && one.1.contains("frame/shape"), "{}", one.1);
    assert!(one == two && one == five);
}

#[test]
fn a_pipe_that_trickles_after_a_flood_is_still_judged_as_it_arrives() {
    use std::{
        io::{BufRead, BufReader, Write},
        process::{Command, Stdio},
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    let mut check = command
        .args(["check", "--jobs=3", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let log = long_log() + "{\"type\":\"result\",\"result_index\":0}\n";
    let mut input = check.stdin.take().unwrap();
    let writer = std::thread::spawn(move || input.write_all(log.as_bytes()).map(|()| input));
    let mut printed = BufReader::new(check.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(printed.any(|line| line.contains("\"result_index\":0")));
    drop(writer.join());
    assert!(printed.last().unwrap().starts_with("fail") && check.wait().unwrap().code() == Some(1));
}
