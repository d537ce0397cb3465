//! What the HTML report says. `ci/checks/browser` tests how it looks.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{LATE_NOTICE, support::*};

fn page_of(logs: &[impl AsRef<Path>]) -> (String, Value) {
    let page = tempfile::NamedTempFile::new().unwrap();
    let mut command = turnspec();
    command.args(["check", "--format=json", "--html"]).arg(page.path());
    let (_, report) = report(command.args(logs.iter().map(AsRef::as_ref)));
    (read(page.path()), report)
}

fn page_of_records(records: &[Value]) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    fs::write(&log, json_lines(records)).unwrap();
    page_of(&[log]).0
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

#[test]
fn each_finding_of_each_case_is_on_the_row_of_its_own_line() {
    let cases =
        [files("cases/stream-json", "jsonl"), files("cases/managed-agents", "jsonl")].concat();
    for some in cases.chunks(100) {
        let (page, report) = page_of(some);
        let mut seen = 0;
        for row in page.split("<div class=\"row ").skip(1) {
            let row = row.split("</section>").next().unwrap();
            for card in row.split("<span class=\"where\">").skip(1) {
                let (file, line) = card.split_once('<').unwrap().0.rsplit_once(", line ").unwrap();
                assert_eq!(
                    between(row, "<span class=\"line\"", "<")
                        .and_then(|rest| rest.rsplit('>').next()),
                    Some(line),
                    "{file}"
                );
                let shown = between(row, "<pre>", "</pre>").unwrap_or_default();
                let shown = [
                    ("&#34;", "\""),
                    ("&#39;", "'"),
                    ("&#60;", "<"),
                    ("&#62;", ">"),
                    ("&#38;", "&"),
                ]
                .iter()
                .fold(shown.to_owned(), |text, (entity, plain)| text.replace(entity, plain));
                let source = read(file);
                let source = source.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap();
                if let Ok(record @ Value::Object(_)) = serde_json::from_str(source)
                    && record.get("frame").is_some_and(Value::is_object)
                    && !row.contains("Shortened")
                {
                    assert_eq!(
                        serde_json::from_str::<Value>(&shown).unwrap()["frame"],
                        record["frame"],
                        "{file}"
                    );
                }
                seen += 1;
            }
        }
        let found = report["files"].as_array().unwrap().iter().map(|file| rules_in(file).len());
        assert_eq!(seen, found.sum::<usize>());
        assert!(!page.contains("<pre></pre>"));
    }
}

#[test]
fn every_delta_can_be_reached_and_a_long_frame_says_that_it_is_shortened() {
    let delta = |text: &str| {
        let event = json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } });
        json!({ "type": "stream_event", "event": event })
    };
    let result =
        json!({ "type": "result", "result": "x".repeat(9000), "terminal_reason": "completed" });
    let page = page_of_records(&[delta("first"), delta("second"), delta("third"), result]);
    assert!(page.contains("delta ×3") && page.contains("second") && page.contains("third"));
    assert!(page.contains("Shortened") && page.contains("\n  &#34;terminal_reason&#34;: "));
    assert!(page.contains("not checked: "));
}

#[test]
fn a_long_log_keeps_what_surrounds_the_finding() {
    let mut log = records(LATE_NOTICE);
    let filler = json!({ "from": "agent", "frame": { "type": "keep_alive" } });
    log.splice(3..3, std::iter::repeat_n(filler, 9000));
    let page = page_of_records(&log);
    assert!(page.len() < 100_000);
    assert!(page.contains("frames left out") && page.contains("result aborted_streaming"));
}

#[test]
fn a_large_run_is_bounded_and_says_what_it_left_out() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..2100 {
        let log = "{\"type\":\"result\",\"result_index\":4}\n".repeat(2);
        fs::write(folder.path().join(format!("{number}.jsonl")), log).unwrap();
    }
    let (page, _) = page_of(&[folder.path()]);
    assert!(page.len() < 8 << 20 && page.contains("<title>fail: 2100 of 2100 logs failed"));
    assert!(page.contains("findings of 1600 logs") && page.contains("and 100 more, left out"));
}

#[test]
fn the_overview_tells_failures_from_what_was_not_judged_and_lists_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let log = read(root().join("cases/stream-json/preempt/late-notice.jsonl"));
    let mut logs: Vec<_> =
        (0..120).map(|number| folder.path().join(format!("{number}.jsonl"))).collect();
    for path in logs.iter() {
        std::fs::write(path, &log).unwrap();
    }
    logs.push(root().join("Cargo.toml"));
    let (page, _) = page_of(&logs);
    assert!(page.contains("120 of 121 logs failed") && page.contains("<h2>1 not judged</h2>"));
    assert_eq!(between(&page, "<h2>By rule</h2>", "</nav>").unwrap().matches("<li>").count(), 120);
}

#[test]
fn a_link_to_a_related_frame_finds_it_among_others_on_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let case = records(root().join("cases/stream-json/preempt/late-notice.jsonl"));
    let frames: serde_json::Value =
        case.iter().filter_map(|record| record.get("frame").cloned()).collect();
    let path = folder.path().join("one-line.json");
    std::fs::write(&path, frames.to_string()).unwrap();
    let (page, _) = page_of(&[path]);
    let target = between(&page, "<dt><a href=\"#", "\">Line 1<").unwrap();
    let row = between(&page, &format!("id=\"{target}\""), "</summary>").unwrap();
    assert!(row.contains("result aborted_streaming"), "{row}");
}
