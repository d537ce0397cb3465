//! Logs as people save them, and what is refused.

use std::io::Write;

use serde_json::{Value, json};
use turnspec::{Options, Verdict, check, check_reader};

use crate::{LATE_NOTICE, support::*};

fn saved_forms(frames: &[Value]) -> Vec<(&'static str, Vec<u8>)> {
    let plain = json_lines(frames);
    let each = |write: &dyn Fn(&Value) -> String| {
        frames.iter().map(write).collect::<String>().into_bytes()
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{plain}").encode_utf16().flat_map(unit).collect()
    };
    vec![
        ("CRLF with a BOM", format!("\u{feff}{}", plain.replace('\n', "\r\n")).into()),
        ("UTF-16 LE", utf16(u16::to_le_bytes)),
        ("UTF-16 BE", utf16(u16::to_be_bytes)),
        ("gzip", gzip.finish().unwrap()),
        (
            "comments and blank lines",
            format!("# nightly\n\n{}", plain.replace('\n', "\n\n// next\n")).into(),
        ),
        ("a Markdown block", format!("```json\n{plain}```\n").into()),
        ("no line ends", plain.replace('\n', "").into()),
        ("pretty", each(&|frame| format!("{frame:#}\n"))),
        ("array", json!(frames).to_string().into()),
        (
            "document",
            format!("{:#}", json!({ "title": "x", "messages": frames, "done": true })).into(),
        ),
        (
            "pages",
            frames
                .chunks(3)
                .map(|page| format!("{}\n", json!({ "data": page, "next_page": "p" })))
                .collect::<String>()
                .into(),
        ),
        ("prefixes", each(&|frame| format!("[10:00:01] {{main}} << {frame}\n"))),
        ("envelopes", each(&|frame| format!("{}\n", json!({ "dir": "in", "msg": frame })))),
        (
            "string envelopes",
            each(&|frame| format!("{}\n", json!({ "log": format!("{frame}\n") }))),
        ),
        ("SSE", each(&|frame| format!(": ping\n\nevent: message\ndata: {frame}\n\n"))),
    ]
}

#[test]
fn every_form_gives_the_same_result() {
    for (case, rule) in [
        (LATE_NOTICE, "preempt/before-result"),
        ("cases/managed-agents/confirm/only-ask-already-allowed.jsonl", "confirm/only-ask"),
    ] {
        let frames = frames(case);
        for (form, bytes) in saved_forms(&frames) {
            let report = check(bytes);
            let rules: Vec<_> = report.findings.iter().map(|finding| finding.rule).collect();
            assert_eq!((report.frames, rules), (frames.len(), vec![rule]), "{form}: {report}");
        }
    }
}

#[test]
fn findings_give_the_files_own_lines() {
    let text = format!("{:#}", json!(frames(LATE_NOTICE)));
    let notice = text.lines().position(|line| line.contains("turn_preempted")).unwrap();
    assert_eq!(check(&text).findings[0].line, notice - 1);
}

#[test]
fn runs_in_a_row_and_interleaved_sessions_draw_no_error() {
    let run = json_lines(&frames(crate::CLEAN));
    let other = run.replace("\"s1\"", "\"s2\"");
    let interleaved: String =
        run.lines().zip(other.lines()).map(|(one, other)| format!("{one}\n{other}\n")).collect();
    let ended = json_lines(&frames(
        "cases/managed-agents/status/ok-closing-events-after-termination.jsonl",
    ));
    for log in [
        run.repeat(2),
        format!("{run}{other}"),
        interleaved,
        read(crate::CLEAN).repeat(2),
        format!("{ended}{}", ended.replace("\"e", "\"f").replace("q1", "q2")),
    ] {
        assert!(check(&log).passed(), "{}", check(&log));
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let result = "{\"type\":\"result\"}\n";
    let mut newest_first = frames("cases/managed-agents/sessions/denials.jsonl");
    newest_first.reverse();
    for (log, cause) in [
        (String::new(), "no frames"),
        ("\0\u{1}\u{2}\n".repeat(9), "binary"),
        (r#"{"parentUuid":null,"sessionId":"s","type":"user"}"#.to_owned(), "saved session"),
        (
            "{\"type\":\"thread.started\"}\n{\"type\":\"item.completed\"}\n".to_owned(),
            "another product",
        ),
        ("- type: result\n  subtype: [success\n".to_owned(), "YAML"),
        ("out: {\"type\":\"assistant\",\"mess\nout: age\":{}}\n".repeat(4), "cut up"),
        ("{\"type\":\"assistant\",\"mess\n".repeat(50) + result, "most of its frames are broken"),
        (
            "{\"type\":\"assistant\",\"data\":{\"text\":\"Hi\"}}\n".repeat(2) + result,
            "a host rewrote",
        ),
        (
            format!("{{\"type\":\"result\",\"x\":{}{}}}\n", "[".repeat(200), "]".repeat(200)),
            "nests",
        ),
        ("{\"capture\":2,\"protocol\":\"stream-json\"}\n".to_owned(), "upgrade"),
        (format!("{{\"capture\":1,}}\n{result}"), "not a capture header"),
        (json!({ "data": newest_first }).to_string(), "newest first"),
    ] {
        let report = check(&log);
        assert!(
            report.verdict == Verdict::Unreadable
                && report.reason.as_ref().unwrap().contains(cause),
            "{cause}: {report}"
        );
    }
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let mut options = Options::default();
    options.max_line = 1 << 20;
    let report = check_reader(
        std::io::Read::chain(&b"{\"type\":\"user\",\"x\":\""[..], std::io::repeat(b'a')),
        options,
    );
    assert!(report.reason.unwrap().contains("--max-line"));
}

#[test]
fn a_broken_line_is_a_finding_and_checking_goes_on() {
    let stream = "data: {\"type\":\"agent.thinking\",\"id\":\"a\"}\n\ndata: oops\n\ndata: {\"type\":\"agent.message\",\"id\":\"b\"}\n\n";
    let lines = "{\"type\":\"result\"}\n{\"type\":\"res\n{\"type\":\"assistant\"}\n";
    for (log, expected) in [
        (stream, [("http/sse-frame", 3), ("event/received-shape", 5)]),
        (lines, [("frame/json-line", 2), ("frame/shape", 3)]),
    ] {
        let report = check(log);
        let errors =
            report.findings.iter().filter(|finding| finding.level == turnspec::Level::Error);
        assert_eq!(
            errors.map(|finding| (finding.rule, finding.line)).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_send_body_is_judged_by_itself() {
    let report = check(
        r#"{"events":[{"type":"user.tool_confirmation","tool_use_id":"a","result":"yes"},{"type":"user.interrupt"}]}"#,
    );
    assert_eq!(
        (report.frames, report.findings.len(), report.findings[0].rule),
        (2, 1, "event/outgoing-shape")
    );
}
