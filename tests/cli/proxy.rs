//! `record --protocol managed-agents`, in front of the stand-in and of servers that fail.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};

use crate::api::{Api, KEY, READY, message};

fn proxy_to(upstream: &str) -> Api {
    Api::around(&["record", "--upstream", upstream], "")
}

/// A server that reads one request, and then does this.
fn upstream(reply: impl FnOnce(&TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        BufReader::new(&stream)
            .lines()
            .take_while(|line| !line.as_ref().unwrap().is_empty())
            .count();
        reply(&stream);
    });
    url
}

#[test]
fn a_session_is_passed_on_as_it_happens_and_recorded_without_credentials() {
    let service = Api::start(r#"{"reply":[{"tool":"lookup","id":"sevt_call"},{"text":"Rain."}]}"#);
    let host = proxy_to(&service.url);
    let vault = host.call("POST vaults", json!({ "display_name": "Mine" }))["id"].take();
    host.call(
        &format!(
            "POST vaults/{}/credentials?include_archived=secret-query",
            vault.as_str().unwrap()
        ),
        json!({ "auth": { "token": "secret-token" } }),
    );
    // The stream never ends, so nothing that buffers it would get this far.
    let mut next_turn = host.stream(READY);
    host.send(READY, message(&format!("My key is {KEY}.")));
    next_turn();
    host.send(
        READY,
        json!({ "type": "user.custom_tool_result", "custom_tool_use_id": "sevt_call" }),
    );
    assert!(Value::from(next_turn()).to_string().contains("Rain."));
    let wrong = json!({ "events": [{ "type": "user.custom_tool_result", "custom_tool_use_id": "sevt_other" }] });
    assert_eq!(host.try_call(&format!("POST {READY}/events"), wrong).unwrap().0, 400);

    let capture = host.finish();
    assert!(!capture.contains("secret-") && capture.contains("Rain."), "{capture}");
    let rules: Vec<_> =
        turnspec::check(capture).findings.iter().map(|finding| finding.rule).collect();
    assert_eq!(rules, ["custom-tool/known-call"]);
}

#[test]
fn a_stall_and_a_cut_reach_the_host_and_the_capture_stays_readable() {
    let (go_on, told) = mpsc::channel();
    let host = proxy_to(&upstream(move |mut stream| {
        let event =
            "data: {\"type\":\"agent.thinking\",\r\ndata: \"id\":\"e1\"}\r\n\r\ndata: {\"ty";
        let head =
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
        write!(stream, "{head}\r\n\r\n{:x}\r\n{event}\r\n", event.len()).unwrap();
        told.recv().unwrap()
    }));
    let mut lines = host.lines(READY);
    assert!(lines.next().unwrap().unwrap().contains("agent.thinking"));
    go_on.send(()).unwrap();
    assert!(lines.any(|line| line.is_err()), "a cut passed for a clean end");
    let capture = host.finish();
    let report = turnspec::check(&capture);
    assert!(
        report.passed() && report.frames == 1 && capture.contains(r#""from":"agent","eof":true"#),
        "{capture}"
    );
}

#[test]
fn an_upstream_that_hangs_up_gives_the_host_no_reply() {
    let host = proxy_to(&upstream(|_| {}));
    assert!(
        host.try_call(&format!("POST {READY}/events"), json!({ "events": [message("Hi")] }))
            .is_err()
    );
    assert_eq!(turnspec::check(host.finish()).frames, 1);
}

#[test]
fn an_https_upstream_is_greeted_in_tls() {
    const HANDSHAKE: u8 = 22;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = proxy_to(&format!("https://{}", listener.local_addr().unwrap()));
    let first_byte = thread::spawn(move || {
        BufReader::new(listener.accept().unwrap().0).fill_buf().unwrap().first().copied()
    });
    assert!(host.try_call(&format!("GET {READY}"), Value::Null).is_err());
    assert_eq!(first_byte.join().unwrap(), Some(HANDSHAKE));
}

#[test]
fn a_large_upload_is_passed_on() {
    const SIZE: u64 = 40 << 20;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = proxy_to(&format!("http://{}", listener.local_addr().unwrap()));
    let server = thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        let mut request = BufReader::new(&stream);
        (&mut request).lines().find(|line| line.as_ref().unwrap().is_empty());
        let received = io::copy(&mut request.take(SIZE), &mut io::sink()).unwrap();
        write!(&stream, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        received
    });
    let headers = [("content-type", "multipart/form-data; boundary=b")];
    assert_eq!(host.open("POST files", &headers, &"a".repeat(SIZE as usize)).unwrap().0, 200);
    assert_eq!(server.join().unwrap(), SIZE);
}

#[test]
#[cfg(target_os = "linux")]
#[expect(deprecated, reason = "the product uses this provider too")]
fn the_systems_certificates_are_trusted() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into())
    .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let tls = rustls::ServerConnection::new(config.into()).unwrap();
        let mut stream = rustls::StreamOwned::new(tls, listener.accept().unwrap().0);
        BufReader::new(&mut stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\ntrusted").unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ca.pem"), identity.cert.pem()).unwrap();
    let host = r#"exec 3<>/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}; printf 'GET /v1/models HTTP/1.1\r\n\r\n' >&3; cat <&3"#;
    let mut command = crate::support::turnspec();
    command.current_dir(&folder).env_clear().env("SSL_CERT_FILE", "ca.pem");
    command.args([
        "record",
        "--protocol=managed-agents",
        "--upstream",
        &upstream,
        "--",
        "bash",
        "-c",
        host,
    ]);
    let (_, text) = crate::support::run(&mut command);
    assert!(text.contains("trusted"), "{text}");
}
