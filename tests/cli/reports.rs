//! Each report format, and that text from a log stays text in all of them.

use std::{collections::BTreeMap, env, fs, io::Write, path::Path};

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
        let mut parts = text.split(" time=\"");
        let head = parts.next().unwrap().to_owned();
        let text =
            parts.fold(head, |text, part| text + " time=\"T\"" + part.split_once('"').unwrap().1);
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

const HOSTILE: &str = "<script>##[error]]]>\n::error::x\r\u{1b}[2J\u{9b}|[a](b)%0A\u{202e}";

#[track_caller]
fn assert_inert(name: &str, text: &str) {
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\r']), "{name} can steer a terminal");
    assert!(
        !text.lines().any(|line| line.trim_start().starts_with("::error::x")),
        "{name} holds a workflow command"
    );
    assert!(!text.contains("##["), "{name} holds a runner's command");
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

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let json = r#"{"baseline":1,"known":[]}"#;
    for (flag, old) in
        [("--write-baseline", json), ("--junit", "<?xml"), ("--html", "<!doctype html>")]
    {
        let path = folder.path().join("old");
        fs::write(&path, old).unwrap();
        let script =
            format!(r#"trap "" XFSZ; ulimit -f 0; exec "$0" check {LATE_NOTICE} {flag} "$1""#);
        let mut shell = assert_cmd::Command::new("sh");
        let (status, text) =
            run(shell.args(["-c", &script, env!("CARGO_BIN_EXE_turnspec")]).arg(&path));
        assert!(
            status == 2 && text.contains(&format!("cannot write {}", path.display())),
            "{text}"
        );
        assert_eq!((read(&path).as_str(), fs::read_dir(&folder).unwrap().count()), (old, 1));
    }
    assert!(
        run(turnspec().args(["check", CLEAN, "--junit", "/dev/stdout"])).1.contains("<testsuites")
    );
}

#[test]
fn github_gets_ten_of_a_level_with_each_rule_first_and_the_rest_in_the_summary() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("a.jsonl"),
        "{\"type\":\"result\",\"result_index\":4}\n".repeat(16),
    )
    .unwrap();
    fs::write(folder.path().join("b.jsonl"), read(LATE_NOTICE)).unwrap();
    let reports = BTreeMap::from_iter(all_formats(folder.path(), &["."]));
    let errors: Vec<_> =
        reports["annotations.txt"].lines().filter(|line| line.starts_with("::error")).collect();
    assert!(errors.len() == 10 && errors[1].contains("preempt/before-result"), "{errors:#?}");
    assert!(reports["annotations.txt"].contains("6 more in the job summary"));
    assert_eq!(reports["summary.md"].matches("| error |").count(), 16);
}

#[test]
fn a_sarif_fingerprint_outlasts_a_move_of_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["", "\n\n"].map(|padding| {
        fs::write(
            folder.path().join("log"),
            read(LATE_NOTICE).replacen('\n', &format!("\n{padding}"), 1),
        )
        .unwrap();
        let (_, text) =
            run(turnspec().current_dir(&folder).args(["check", "log", "--format=sarif"]));
        serde_json::from_str::<Value>(&text).unwrap()["runs"][0]["results"][0].take()
    });
    assert_ne!(before["locations"], after["locations"]);
    assert!(before["partialFingerprints"].is_object());
    assert_eq!(before["partialFingerprints"], after["partialFingerprints"]);
}

#[test]
fn a_gzip_of_endless_lines_is_refused() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&[b'\n'; 1 << 20]).unwrap();
    let (status, text) =
        run(turnspec().args(["check", "-"]).write_stdin(member.finish().unwrap().repeat(900)));
    assert!(status == 2 && text.contains("50 lines for each of its bytes"), "{text}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_is_an_error_and_no_panic() {
    for (command, cause) in [
        ("test preempt >/dev/full", "standard output"),
        ("record --force --out /dev/full -- true", "cannot write /dev/full"),
    ] {
        let mut shell = assert_cmd::Command::new("sh");
        let (status, text) =
            run(shell.args(["-c", &format!("\"$0\" {command}"), env!("CARGO_BIN_EXE_turnspec")]));
        assert!(status == 2 && text.contains(cause) && !text.contains("panic"), "{text}");
    }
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

#[test]
fn a_report_replaces_only_an_earlier_report() {
    let folder = tempfile::tempdir().unwrap();
    let [log, report] = ["first.jsonl", "report"].map(|name| folder.path().join(name));
    for (command, flag) in [("check", "--junit"), ("check", "--html"), ("show", "--html")] {
        std::fs::write(&log, read(CLEAN)).unwrap();
        let (status, text) = run(turnspec().args([command, flag]).arg(&log).arg(CLEAN));
        assert!(status == 2 && read(&log) == read(CLEAN), "{text}");
        for _ in 0..2 {
            assert_eq!(run(turnspec().args([command, flag]).arg(&report).arg(CLEAN)).0, 0);
        }
        std::fs::remove_file(&report).unwrap();
    }
}

#[test]
fn a_run_that_cannot_start_replaces_the_last_runs_reports() {
    let folder = tempfile::tempdir().unwrap();
    let [page, junit] = ["report.html", "junit.xml"].map(|name| folder.path().join(name));
    let mut failing = vec![("check", vec![CLEAN, "--baseline=missing.json"])];
    if cfg!(unix) {
        failing.push(("host", vec!["--", "./no-such-host"]));
    }
    for (command, arguments) in failing {
        let with_reports = |command: &str, arguments: &[&str]| {
            run(turnspec()
                .args([command, "--html"])
                .arg(&page)
                .arg("--junit")
                .arg(&junit)
                .args(arguments))
        };
        assert_eq!(with_reports("check", &[CLEAN]).0, 0);
        assert_eq!(with_reports(command, &arguments).0, 2);
        assert!(read(&page).contains("not judged") && read(&junit).contains("<error"));
    }
}

#[test]
fn every_summary_counts_the_findings_that_a_level_has_dropped() {
    for format in ["text", "json", "github", "sarif"] {
        let flags = ["check", LATE_NOTICE, "--allow=preempt/*", "--format", format];
        let (status, text) = run(turnspec().args(flags));
        assert!(status == 0 && text.contains("dropped 1 finding: preempt/before-result"), "{text}");
    }
}
