//! Scenarios that users write.

use std::fs;

use libtest_mimic::Trial;

use crate::{gate, support::*, trial};

const SEND: &str = r#"{"from":"user","op":"send","id":"A"}"#;
const ANSWER: &str = r#"{"from":"model","text":"It is raining in Oslo."}"#;
const END: &str = r#"{"from":"user","ev":"turn_end","of":["A"],"outcome":"completed"}"#;

/// What it shows, the scenario's terms and steps, the host's mode, and the exit status and some of the text.
type Row = (&'static str, &'static str, &'static [&'static str], &'static str, i32, &'static str);

const ROWS: &[Row] = &[
    (
        "needs no written expectation",
        "",
        &[SEND, ANSWER],
        "--adapter --fault shows-text-twice",
        1,
        "host/text-repeated",
    ),
    (
        "is refused with its line",
        "",
        &[r#"{"from":"user","op":"shout"}"#],
        "--adapter",
        2,
        "mine.jsonl:2: unknown variant `shout`",
    ),
    (
        "that breaks the protocol is the gate's fault",
        "",
        &[SEND, r#"{"from":"agent","next":{"type":"result"},"with":{"result_index":"x"}}"#, ANSWER],
        "--adapter",
        2,
        "the agent broke frame/shape",
    ),
    (
        "may leave out lifecycle frames",
        "",
        &[
            SEND,
            r#"{"from":"agent","frame":{"type":"system","subtype":"init"}}"#,
            r#"{"from":"agent","frame":{"type":"result"}}"#,
            END,
        ],
        "--adapter",
        0,
        "1 passed",
    ),
    (
        "can rule out any field of a prompt",
        "",
        &[r#"{"from":"host","never":{"origin":{"kind":"human"}}}"#, SEND, ANSWER],
        "--adapter",
        1,
        "host/unwanted-frame",
    ),
    (
        "can await any field of a prompt",
        "",
        &[SEND, r#"{"from":"host","frame":{"type":"user","message":{"role":"user"}}}"#, ANSWER],
        "--adapter",
        0,
        "1 passed",
    ),
    (
        "can await arguments",
        "",
        &[
            SEND,
            ANSWER,
            END,
            r#"{"from":"user","op":"send","id":"B"}"#,
            r#"{"from":"host","argv":["--resume","$SESSION"]}"#,
        ],
        "--adapter --bot",
        0,
        "1 passed",
    ),
    (
        "can rule out arguments",
        "",
        &[r#"{"from":"host","never_argv":["--output-format","json"]}"#, SEND, ANSWER],
        "--adapter --bot --json",
        1,
        "host/unwanted-frame",
    ),
    (
        "about robustness only warns",
        r#""robustness":true"#,
        &[SEND, r#"{"from":"model","tool":"Bash","asks":true}"#, ANSWER],
        "--adapter --fault answers-twice",
        0,
        "warning[control/single-response]",
    ),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let each = ROWS.iter().map(|(name, terms, steps, mode, status, words)| {
        trial(format!("a scenario {name}"), move || {
            let header =
                format!(r#"{{"capture":1,"protocol":"stream-json","scenario":{{{terms}}}}}"#);
            let (found, text) = gated(&format!("{header}\n{}\n", steps.join("\n")), mode);
            assert!(found == *status && text.contains(words), "{text}");
        })
    });
    each.chain([trial("a scenario may store a send and lose its reply", lost_reply)])
}

fn gated(scenario: &str, mode: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.jsonl"), scenario).unwrap();
    run(&mut gate(&["--scenario=mine", "--cases", folder.path().to_str().unwrap()], mode))
}

fn lost_reply() {
    let retry = read("cases/hosts/managed-agents/action/send-retry.jsonl");
    let stored = retry.replace(r#"{"status":503}"#, r#"{"stored":true}"#);
    let (status, text) = gated(&stored, "--managed-agents --adapter");
    assert!(stored != retry && status == 0 && !text.contains("warning"), "{text}");
}
