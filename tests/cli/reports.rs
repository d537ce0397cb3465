//! Each report format, and that text from a log stays text in all of them.

use std::{env, fs, path::Path};

use serde_json::{Value, json};

use crate::{CLEAN, LATE_NOTICE, WARNS, support::*};

/// Every format of one run, by file name.
fn all_formats(directory: &Path, logs: &[&str]) -> Vec<(&'static str, String)> {
    let out = tempfile::tempdir().unwrap();
    let path = |name: &str| out.path().join(name);
    let check = |format| {
        let mut command = turnspec();
        command
            .current_dir(directory)
            .env("GITHUB_STEP_SUMMARY", path("md"))
            .args(["check", "--format", format])
            .args(logs);
        run(command.arg("--junit").arg(path("xml")).arg("--html").arg(path("html"))).1
    };
    let printed = [
        ("report.txt", "text"),
        ("report.json", "json"),
        ("report.sarif", "sarif"),
        ("annotations.txt", "github"),
    ]
    .map(|(name, format)| (name, check(format)));
    let written = [("summary.md", "md"), ("junit.xml", "xml"), ("report.html", "html")]
        .map(|(name, file)| (name, read(path(file))));
    printed.into_iter().chain(written).collect()
}

/// `BLESS=1 cargo test --test cli` rewrites the snapshots.
#[test]
fn each_format_matches_its_snapshot() {
    for (name, text) in all_formats(root(), &[LATE_NOTICE, WARNS, "Cargo.toml"]) {
        let text = text
            .replace(&read("src/report/html/page.css").trim_end().to_owned(), "")
            .replace(env!("CARGO_PKG_VERSION"), "VERSION");
        let path = root().join("tests/cli/snapshots").join(name);
        if env::var_os("BLESS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let before = read(&path);
        assert!(
            before == text,
            "{name}:\n{}",
            similar::TextDiff::from_lines(&before, &text).unified_diff()
        );
    }
}

const HOSTILE: &str = "<script>]]>\n::error::x\r\u{1b}[2J\u{9b}|[a](b)%0A\u{202e}";

#[track_caller]
fn assert_inert(name: &str, text: &str) {
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\r']), "{name} can steer a terminal");
    assert!(
        !text.lines().any(|line| line.trim_start().starts_with("::error::x")),
        "{name} holds a workflow command"
    );
    match name.rsplit('.').next().unwrap() {
        "json" | "sarif" => assert!(serde_json::from_str::<Value>(text).is_ok()),
        "xml" => assert!(
            roxmltree::Document::parse(text)
                .unwrap()
                .descendants()
                .all(|node| node.tag_name().name() != "script")
        ),
        "html" => assert!(!text.contains("<script") && !text.contains('\u{202e}')),
        "md" => {
            assert!(!text.contains("<script>") && !text.contains("[a](b)") && text.contains(r"\|"))
        }
        _ => assert!(!text.contains('\u{202e}')),
    }
    assert!(text.contains("script"), "{name} lost the text");
}

#[test]
fn text_from_a_log_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let name = if cfg!(unix) { HOSTILE } else { "script" };
    let result = json!({ "type": "result", "user_message_uuid": HOSTILE });
    let text = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": HOSTILE }] } });
    fs::write(
        folder.path().join(name),
        json_lines([&text, &result, &result, &json!({ "type": HOSTILE })]),
    )
    .unwrap();
    for (format, text) in all_formats(folder.path(), &[name]) {
        assert_inert(format, &text);
        assert!(format != "annotations.txt" || text.lines().count() == 2, "{text}");
    }
    assert_inert("show.txt", &run(turnspec().current_dir(&folder).args(["show", name])).1);
}

#[test]
fn a_report_that_cannot_be_written_stops_the_run_and_none_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("log.jsonl"), read(LATE_NOTICE)).unwrap();
    for arguments in [
        &["check", "log.jsonl", "--junit", "missing/report.xml"][..],
        &["check", "log.jsonl", "--html", "./log.jsonl"],
        &["check", ".", "--write-baseline", "log.jsonl"],
        &["check", "log.jsonl", "--junit", "same", "--html", "same"],
        &["show", "log.jsonl", "--html", "log.jsonl"],
    ] {
        let (status, text) = run(turnspec().current_dir(&folder).args(arguments));
        assert!(status == 2 && !text.contains("before-result"), "{arguments:?}: {text}");
    }
    assert_eq!(
        (fs::read_dir(&folder).unwrap().count(), read(folder.path().join("log.jsonl"))),
        (1, read(LATE_NOTICE))
    );
}

#[test]
fn the_page_of_a_long_log_keeps_what_surrounds_the_finding() {
    let (folder, mut log) = (tempfile::tempdir().unwrap(), records(LATE_NOTICE));
    log.splice(
        3..3,
        std::iter::repeat_n(json!({ "from": "agent", "frame": { "type": "keep_alive" } }), 5000),
    );
    let page = folder.path().join("page.html");
    run(turnspec().args(["show", "-", "--html"]).arg(&page).write_stdin(json_lines(&log)));
    let page = read(page);
    assert!(
        page.len() < 100_000
            && page.contains("frames left out")
            && page.contains("result aborted_streaming")
    );
}

#[test]
fn junit_shows_a_known_failure_as_such() {
    let folder = tempfile::tempdir().unwrap();
    let [baseline, junit] = ["known.json", "junit.xml"].map(|name| folder.path().join(name));
    run(turnspec()
        .args(["check", LATE_NOTICE, CLEAN, "--write-baseline"])
        .arg(baseline)
        .arg("--junit")
        .arg(&junit));
    assert!(read(junit).contains("<skipped message=\"known failure: preempt/before-result"));
}
