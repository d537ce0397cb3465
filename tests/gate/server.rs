//! The Managed Agents stand-in's routes and refusals. With `--as-client FILE`, this program is a host
//! that makes each request below, and writes down the replies.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::ExitCode,
};

use serde_json::Value;

use crate::{scenarios, support::*};

const KEY: &str = "x-api-key: secret-key\r\n";
const ALL: &str = "x-api-key: secret-key\r\nanthropic-beta: other,managed-agents-2026-04-01\r\n";
const MESSAGE: &str =
    r#"{"events":[{"type":"user.message","content":[{"type":"text","text":"Hi"}]}]}"#;

/// The request line, headers and body; then the status, and some text of the reply.
const EXCHANGES: &[(&str, &str, &str, u16, &str)] = &[
    ("GET /v1/sessions/s", "", "", 401, "authentication_error"),
    ("GET /v1/sessions/s?key=secret-query", KEY, "", 404, "not_found_error"),
    ("GET /v1/models", ALL, "", 404, "no such route"),
    ("nonsense", "", "", 400, "malformed"),
    ("POST /v1/sessions/s/events", "content-length: 99999999999\r\n", "", 413, "too large"),
    ("POST /v1/environments", ALL, "{}", 200, "env_turnspec"),
    (
        "POST /v1/agents",
        ALL,
        r#"{"tools":[{"type":"custom","name":"weather"}]}"#,
        200,
        "agent_turnspec",
    ),
    (
        "POST /v1/sessions",
        ALL,
        r#"{"resources":[{"authorization_token":"secret-token"}]}"#,
        200,
        r#""status":"idle""#,
    ),
    ("GET /v1/sessions/sesn_turnspec/stream", ALL, "", 200, ": connected"),
    ("POST /v1/sessions/sesn_turnspec/events", ALL, "[]", 400, "`events`"),
    (
        "POST /v1/sessions/sesn_turnspec/events",
        ALL,
        r#"{"events":[{"type":"user.shout"}]}"#,
        400,
        "unknown event type",
    ),
    ("POST /v1/sessions/sesn_turnspec/events", ALL, MESSAGE, 200, r#""id":"sevt_"#),
    ("GET /v1/sessions/sesn_turnspec", ALL, "", 200, r#""type":"session""#),
    (
        "GET /v1/sessions/sesn_turnspec/events?order=desc&limit=2",
        ALL,
        "",
        200,
        r#""name":"weather""#,
    ),
    ("GET /v1/sessions/sesn_turnspec/events?limit=many", ALL, "", 400, "many"),
    ("GET /v1/sessions/sesn_turnspec/threads", ALL, "", 200, "sthr_primary"),
    (
        "POST /v1/sessions/sesn_turnspec/events",
        ALL,
        MESSAGE,
        400,
        "waiting on responses to events [sevt_call]",
    ),
    (
        "POST /v1/sessions/sesn_turnspec/events",
        ALL,
        MESSAGE,
        400,
        "waiting on responses to events [sevt_call]",
    ),
    ("POST /v1/sessions/sesn_turnspec/archive", ALL, "", 200, r#""status":"terminated""#),
    (
        "POST /v1/sessions/sesn_turnspec/events",
        ALL,
        r#"{"events":[{"type":"user.interrupt"}]}"#,
        400,
        "has ended",
    ),
    ("DELETE /v1/sessions/sesn_turnspec", ALL, "", 200, "session_deleted"),
    ("GET /v1/sessions/sesn_turnspec", ALL, "", 404, "not_found_error"),
    ("DELETE /v1/agents/agent_turnspec", ALL, "", 200, "agent_deleted"),
];

pub(crate) fn client() -> ExitCode {
    let exchange = |(line, headers, body, ..): &(&str, &str, &str, u16, &str)| {
        let mut socket = TcpStream::connect(
            env::var("ANTHROPIC_BASE_URL").unwrap().trim_start_matches("http://"),
        )
        .unwrap();
        socket
            .write_all(
                format!("{line} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
                    .as_bytes(),
            )
            .unwrap();
        let (mut socket, mut reply) = (BufReader::new(socket), String::new());
        while !reply.contains(": connected")
            && (&mut socket).take(1 << 20).read_line(&mut reply).unwrap() > 0
        {}
        reply
    };
    let replies: Vec<_> = EXCHANGES.iter().map(exchange).collect();
    fs::write(env::args().next_back().unwrap(), Value::from(replies).to_string()).unwrap();
    ExitCode::SUCCESS
}

pub(crate) fn serves_and_refuses() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = turnspec();
    command
        .args([
            "host",
            "--protocol=managed-agents",
            "--format=json",
            "--scenario=action/idle-is-not-the-end",
            "--artifacts",
        ])
        .arg(folder.path());
    let (status, report) = report(
        command
            .arg("--")
            .arg(env::current_exe().unwrap())
            .arg("--as-client")
            .arg(folder.path().join("replies")),
    );
    let replies: Vec<String> = serde_json::from_str(&read(folder.path().join("replies"))).unwrap();
    for ((line, .., status, text), reply) in EXCHANGES.iter().zip(&replies) {
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status} ")) && reply.contains(text),
            "{line}: {reply}"
        );
    }
    let found = rules_in(&scenarios(&report)[0]);
    for rule in [
        "host/bad-request",
        "http/beta-header",
        "http/stream-path",
        "http/send-body",
        "status/send-after-end",
    ] {
        assert!(status == 1 && found.contains(&rule), "{rule} is not in {found:?}");
    }
    assert!(
        !(report.to_string() + &read(scenarios(&report)[0]["capture"].as_str().unwrap()))
            .contains("secret-")
    );
}
