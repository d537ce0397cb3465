//! Frames wherever they sit: in envelopes, among prose, in YAML, and in recorded HTTP exchanges.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use turnspec::{Level, Options, Report, Side, Verdict, check, check_reader};

use crate::{LATE_NOTICE, support::*};

fn each(wrap: impl Fn(&Value) -> Value) -> String {
    json_lines(&frames(LATE_NOTICE).iter().map(wrap).collect::<Vec<_>>())
}

fn with(log: &str, set: impl FnOnce(&mut Options)) -> Report {
    let mut options = Options::default();
    set(&mut options);
    check_reader(log.as_bytes(), options)
}

/// Block style, as recorders write it.
fn yaml(value: &Value, indent: usize) -> String {
    let line =
        |head: String, child: &Value| format!("\n{:indent$}{head} {}", "", yaml(child, indent + 2));
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().map(|(key, field)| line(format!("{key}:"), field)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| line("-".to_owned(), item)).collect()
        }
        _ => value.to_string(),
    }
}

#[test]
fn frames_are_found_at_any_depth_and_the_report_says_where() {
    let rpc = |frame: &Value| json!({ "jsonrpc": "2.0", "params": { "message": frame } });
    let noise = "{\"type\":\"heartbeat\"}\n";
    let prose: String = frames(LATE_NOTICE)
        .iter()
        .map(|frame| format!("{}INFO {frame:#}\n", "INFO all is well\n".repeat(40)))
        .collect();
    for (log, sites, passed_over) in [
        (each(rpc), vec!["/params/message"], 0),
        (
            noise.to_owned() + &each(|frame| json!({ "type": "sdk", "payload": frame })) + noise,
            vec!["/payload"],
            2,
        ),
        (
            each(
                |frame| json!({ "type": frame["type"], "subtype": frame["subtype"], "data": frame }),
            ),
            vec!["/data"],
            0,
        ),
        (
            each(|frame| json!({ "text": rpc(frame).to_string(), "parsed": frame })),
            vec!["/text/params/message", "/parsed"],
            0,
        ),
        (
            format!("{:#}", json!({ "run": { "stdout": json_lines(&frames(LATE_NOTICE)) } })),
            vec!["/run/stdout"],
            0,
        ),
        (
            format!("{:#}", json!({ "type": "run", "steps": frames(LATE_NOTICE) })),
            vec!["/steps/*"],
            0,
        ),
        (
            yaml(&json!({ "version": 1, "recorded": frames(LATE_NOTICE) }), 0),
            vec!["/recorded/*"],
            0,
        ),
        (prose, vec![], 40 * frames(LATE_NOTICE).len()),
    ] {
        let report = check(&log);
        assert_eq!(
            (report.frames, rules(&report)),
            (frames(LATE_NOTICE).len(), vec!["preempt/before-result"]),
            "{log}\n{report}"
        );
        assert_eq!(
            (report.found_at.iter().map(String::as_str).collect::<Vec<_>>(), report.passed_over),
            (sites, passed_over)
        );
        let from_there: Vec<_> = log.lines().skip(report.findings[0].line - 1).take(3).collect();
        assert!(from_there.concat().contains("turn_preempted"), "{from_there:?}");
    }
}

#[test]
fn a_frame_that_a_frame_quotes_stays_text() {
    let quoted = json!({ "type": "result", "subtype": "success", "result_index": "no number" });
    let result =
        json!([{ "type": "tool_result", "tool_use_id": "t", "content": quoted.to_string() }]);
    let log = [
        json!({ "type": "newer_kind", "frame": quoted }),
        json!({ "type": "user", "message": { "role": "user", "content": result }, "tool_use_result": quoted }),
        json!({ "type": "result", "subtype": "success", "structured_output": quoted }),
    ];
    let report = check(json_lines(&log));
    assert!(report.passed() && report.frames == 3 && report.found_at.is_empty(), "{report}");
}

#[test]
fn what_is_unclear_names_the_flag_that_settles_it() {
    let twice = json!({ "wire": frames(LATE_NOTICE), "shown": frames(LATE_NOTICE) }).to_string();
    assert_eq!(
        check(&twice).reason.unwrap(),
        "it holds the same frames at `/wire/*` and at `/shown/*`; choose one with --frames-at"
    );
    assert_eq!(
        with(&twice, |options| options.frames_at = Some("/shown/*".to_owned())).frames,
        frames(LATE_NOTICE).len()
    );

    let prompt = json!({ "type": "user", "message": { "role": "person", "content": "Hi" }, "session_id": "s1" }).to_string();
    assert!(check(&prompt).reason.unwrap().contains("--user-frames"));
    assert_eq!(
        rules(&with(&prompt, |options| options.user_frames = Some(Side::Host))),
        ["frame/user-role"]
    );
    assert!(with(&prompt, |options| options.user_frames = Some(Side::Agent)).passed());
}

#[test]
fn a_prompt_with_the_real_session_id_is_still_the_hosts() {
    let mut frames = frames("cases/stream-json/preempt/no-resend/after-answer.jsonl");
    for frame in frames.iter_mut().filter(|frame| frame["type"] == "user") {
        frame["session_id"] = "s1".into();
    }
    assert_eq!(rules(&check(json_lines(&frames))), ["preempt/no-resend"]);
}

#[test]
fn yaml_aliases_are_followed_but_cannot_blow_up() {
    let shared = "first: &ok {type: result, subtype: success}\nsecond:\n- *ok\n";
    assert_eq!(with(shared, |options| options.frames_at = Some("/second/*".to_owned())).frames, 1);
    let levels = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let report = check(levels.fold("a0: &a0 [lol]\n".to_owned(), |all, more| all + &more));
    assert!(report.reason.unwrap().contains("aliases make it too large"));
}

/// Method, path, what was sent, and what came back. The stream is kept where it was opened.
fn exchanges(answered: &str) -> Vec<(&'static str, String, String, String)> {
    let message = json!({ "type": "user.message", "content": [{ "type": "text", "text": "Hi" }] });
    let result = json!({ "type": "user.custom_tool_result", "custom_tool_use_id": answered });
    let echo = |event: &Value, id: &str| {
        event
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .chain([("id".into(), id.into())])
            .collect::<Value>()
    };
    let idle =
        |id, reason| json!({ "type": "session.status_idle", "id": id, "stop_reason": reason });
    let events = [
        json!({ "type": "session.status_running", "id": "e1" }),
        echo(&message, "e2"),
        json!({ "type": "agent.tool_use", "id": "bash", "name": "bash" }),
        json!({ "type": "agent.custom_tool_use", "id": "call", "name": "lookup" }),
        idle("e3", json!({ "type": "requires_action", "event_ids": ["call"] })),
        echo(&result, "e4"),
        idle("e5", json!({ "type": "end_turn" })),
    ];
    let url = |path| format!("https://api.example.com/v1/{path}?beta=true");
    let send = |event, id| {
        (
            "POST",
            url("sessions/s/events"),
            json!({ "events": [event] }).to_string(),
            json!({ "data": [echo(event, id)] }).to_string(),
        )
    };
    vec![
        ("GET", url("models"), String::new(), "{}".to_owned()),
        (
            "GET",
            url("sessions/s/events/stream"),
            String::new(),
            events.iter().map(|event| format!("event: message\ndata: {event}\n\n")).collect(),
        ),
        send(&message, "e2"),
        send(&result, "e4"),
        ("POST", url("sessions/s/archive"), String::new(), "{}".to_owned()),
    ]
}

#[test]
fn har_files_and_vcr_cassettes_are_read_as_the_exchanges_that_they_hold() {
    for (answered, expected) in [("call", vec![]), ("bash", vec!["action/answer-kind"])] {
        let entries = exchanges(answered).into_iter().map(|(method, url, sent, reply)| {
            let content = json!({ "text": BASE64_STANDARD.encode(reply), "encoding": "base64" });
            json!({ "request": { "method": method, "url": url, "postData": { "text": sent } }, "response": { "status": 200, "content": content } })
        });
        let interactions = exchanges(answered).into_iter().map(|(method, url, sent, reply)| {
            json!({ "request": { "body": sent, "method": method, "uri": url }, "response": { "body": { "string": reply }, "status": { "code": 200 } } })
        });
        let har = format!("{:#}", json!({ "log": { "entries": entries.collect::<Value>() } }));
        for log in [har, yaml(&json!({ "interactions": interactions.collect::<Value>() }), 0)] {
            let report = check(&log);
            assert_eq!((report.frames, rules(&report)), (11, expected.clone()), "{log}\n{report}");
        }
    }
}

#[test]
fn events_that_went_through_the_claude_api_crate_are_read() {
    let log = "{\"type\":\"agent.mcp_tool_result\",\"id\":\"e1\",\"content\":null}\n{\"type\":\"span.outcome_evaluation_end\",\"id\":\"e2\"}\n";
    assert!(check(log).passed(), "{}", check(log));
    assert_eq!(
        check(log.replace("\"e2\"", "\"e2\",\"result\":\"satisfied\"")).verdict,
        Verdict::Fail
    );
}

#[test]
fn allowing_one_rule_hides_no_other() {
    let event = json!({ "type": "user.tool_confirmation", "tool_use_id": "c", "result": "allow", "deny_message": "No.", "loudly": true });
    assert_eq!(rules(&check(event.to_string())), ["confirm/deny-message"]);
    let report = with(&event.to_string(), |options| options.policy.set("confirm/*", None).unwrap());
    assert_eq!(
        (rules(&report), report.findings[0].level),
        (vec!["event/unknown-field"], Level::Warning)
    );
}

#[test]
fn a_whole_session_does_not_vouch_for_a_partial_one_beside_it() {
    let partial = json_lines(&[
        json!({ "capture": 1, "protocol": "stream-json", "partial": true }),
        json!({ "from": "agent", "frame": { "type": "result" } }),
    ]);
    let is_checked = |log: String| {
        check(log).not_checked.iter().all(|unchecked| unchecked.rule != "preempt/declared")
    };
    assert!(is_checked(read(LATE_NOTICE)) && !is_checked(partial + &read(LATE_NOTICE)));
}

#[test]
fn strict_requires_every_declared_field_of_the_agents() {
    for (frame, rule) in [
        (json!({ "type": "result", "subtype": "success" }), "frame/shape"),
        (json!({ "type": "agent.thinking", "id": "e1" }), "event/received-shape"),
    ] {
        assert!(check(frame.to_string()).passed());
        let (status, text) =
            run(turnspec().args(["check", "--strict", "-"]).write_stdin(frame.to_string()));
        assert!(status == 1 && text.contains(rule) && text.contains("is missing"), "{text}");
    }
}

fn nock_cassette(pack: fn(&str) -> Value) -> String {
    let calls = exchanges("bash").into_iter().map(|(method, url, sent, reply)| {
        let body = serde_json::from_str(&sent).unwrap_or(Value::from(""));
        json!({ "scope": "https://api.example.com", "method": method, "path": url, "body": body, "status": 200, "response": pack(&reply) })
    });
    format!("{:#}", calls.collect::<Value>())
}

fn go_vcr_cassette(status: &Value) -> String {
    let interactions = exchanges("bash").into_iter().map(|(method, url, sent, reply)| {
        json!({ "request": { "body": sent, "method": method, "url": url }, "response": { "body": reply, "status": status } })
    });
    yaml(&json!({ "interactions": interactions.collect::<Value>() }), 0)
}

#[test]
fn nock_and_go_vcr_cassettes_keep_their_requests_and_replies() {
    let gzipped_chunks = |reply: &str| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut gzip, reply.as_bytes()).unwrap();
        let hex = |chunk: &[u8]| chunk.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        gzip.finish().unwrap().chunks(40).map(hex).collect()
    };
    for log in [
        nock_cassette(|reply| serde_json::from_str(reply).unwrap_or(reply.into())),
        nock_cassette(gzipped_chunks),
        go_vcr_cassette(&json!("200 OK")),
    ] {
        let report = check(&log);
        assert_eq!((report.frames, rules(&report)), (11, vec!["action/answer-kind"]), "{log}");
    }
}

#[test]
fn a_cassette_whose_replies_cannot_be_read_is_refused() {
    for log in [go_vcr_cassette(&json!("fine")), nock_cassette(|_| Value::Null)] {
        assert!(check(&log).reason.is_some_and(|why| why.contains("no status or body")), "{log}");
    }
}

#[test]
fn a_clean_log_does_not_hide_the_cassette_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let cassette = go_vcr_cassette(&json!(200));
    for (name, text) in
        [("a.jsonl", &*read(crate::CLEAN)), ("b.yaml", &cassette), ("ci.yml", "on: push\n")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let (status, text) = run(turnspec().arg("check").arg(folder.path()));
    assert!(status == 1 && text.contains("in 2 logs") && text.contains("ci.yml"), "{text}");
}
