//! `add`

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{CLEAN, LATE_NOTICE, support::*};

fn add(folder: &Path, log: String, flags: &[&str]) -> (i32, String) {
    run(turnspec()
        .args(["add", "-", "--name", "new", "--cases"])
        .arg(folder)
        .args(flags)
        .write_stdin(log))
}

const MARKER: &str = "SECRET";

/// Puts the marker in every string that is not one of the protocol's words, and adds unknown fields.
fn plant(value: &mut Value, key: &str) {
    let is_word = [
        "type",
        "subtype",
        "role",
        "state",
        "terminal_reason",
        "behavior",
        "result",
        "evaluated_permission",
        "method",
        "from",
        "protocol",
        "claude_code_version",
        "capabilities",
        "reason",
    ]
    .contains(&key);
    match value {
        Value::String(text) if key == "path" => {
            *text = format!("{}?token={MARKER}", text.replace("sesn_1", MARKER))
        }
        Value::String(text) if !is_word && !text.is_empty() => *text += MARKER,
        Value::Array(items) => {
            for item in items.iter_mut() {
                plant(item, key);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut() {
                plant(field, key);
            }
            fields.insert(
                format!("key_{MARKER}"),
                json!({ "type": MARKER, "text": MARKER, "count": 987_654_321, MARKER: [MARKER] }),
            );
        }
        _ => {}
    }
}

#[test]
fn nothing_of_the_logs_own_text_survives() {
    for case in [
        LATE_NOTICE,
        "cases/stream-json/host-bugs/approved-request-denied-later.jsonl",
        "cases/managed-agents/confirm/deny-message-second-in-batch.jsonl",
        "cases/managed-agents/sessions/outcome-with-revision.jsonl",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut records = records(case);
        for record in records.iter_mut() {
            plant(record, "");
        }
        records.extend([
            json!({ "from": "agent", "stderr": MARKER }),
            json!({ "from": "agent", "text": MARKER }),
        ]);
        let (status, text) = add(folder.path(), json_lines(&records), &[]);
        assert_eq!(status, 0, "{text}");
        for written in ["new.jsonl", "new.snap"].map(|name| read(folder.path().join(name))) {
            assert!(!written.contains(MARKER) && !written.contains("987654321"), "{written}");
        }
    }
}

#[test]
fn a_late_notice_in_a_long_log_shrinks_to_a_few_lines() {
    let turn = |n: usize| {
        let state = |state| json!({ "type": "command_lifecycle", "command_uuid": format!("p{n}"), "state": state });
        [
            state("started"),
            json!({ "type": "system", "subtype": "init" }),
            json!({ "type": "result", "user_message_uuid": format!("p{n}") }),
            state("completed"),
        ]
        .map(|frame| json!({ "from": "agent", "frame": frame }))
    };
    let mut log = records(LATE_NOTICE);
    log.splice(log.len() - 2..log.len() - 2, (250..500).flat_map(turn));
    log.splice(3..3, (0..250).flat_map(turn));
    let folder = tempfile::tempdir().unwrap();
    let (status, text) =
        add(folder.path(), json_lines(&log), &["--shrink", "preempt/before-result"]);
    let case = read(folder.path().join("new.jsonl"));
    assert!(
        status == 0 && case.lines().count() <= 8 && case.matches("expect").count() == 1,
        "{text}{case}"
    );
    assert_eq!(run(turnspec().args(["test", "--cases"]).arg(folder.path())).0, 0);
}

#[test]
fn nothing_is_written_over_or_outside_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(add(folder.path(), read(CLEAN), &["--shrink", "preempt/before-result"]).0, 2);
    assert_eq!(
        run(turnspec().args(["add", CLEAN, "--name", "../out", "--cases"]).arg(folder.path())).0,
        2
    );
    fs::write(folder.path().join("new.jsonl"), "mine").unwrap();
    assert_eq!(
        (add(folder.path(), read(CLEAN), &[]).0, read(folder.path().join("new.jsonl"))),
        (2, "mine".to_owned())
    );
    assert_eq!(add(folder.path(), read(CLEAN), &["--force", "--no-scrub"]).0, 0);
    assert!(read(folder.path().join("new.jsonl")).contains("List the files."));
}
