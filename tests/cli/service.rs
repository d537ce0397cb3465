//! `stand-in --protocol managed-agents`: what the service serves, stores and refuses.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    api::{Api, HEADERS, KEY, READY, message},
    support::*,
};

fn types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap().split_once('.').unwrap().1).collect()
}

fn stop_reason(events: &[Value]) -> &Value {
    &events.last().unwrap()["stop_reason"]
}

#[test]
fn a_turn_has_the_real_order_in_each_of_several_sessions() {
    let api = Api::start(r#"{"reply":[{"text":"Rain."}]}"#);
    let first = api.stream(READY);
    let other =
        api.create("sessions", json!({ "agent": "agent_mine", "environment_id": "env_mine" }));
    let mut streams = [first, api.stream(&other)];
    let echoes = [READY, &other].map(|session| api.send(session, message("Hi")));
    for (next_turn, echo) in streams.iter_mut().zip(echoes) {
        let turn = next_turn();
        let order = "status_running thread_status_running message model_request_start message model_request_end thread_status_idle usage status_idle";
        assert_eq!(types(&turn).join(" "), order);
        assert!(echo.get("processed_at").is_none() && turn[2]["id"] == echo["id"]);
        assert_eq!(turn[4]["content"][0]["text"], "Rain.");
    }
    let primary = api.get(&format!("{other}/threads"))["data"][0]["id"].take();
    assert_eq!(
        api.get(&format!("{other}/threads/{}/events", primary.as_str().unwrap())),
        api.get(&format!("{other}/events"))
    );
    let capture = api.finish();
    let report = turnspec::check(&capture);
    assert!(report.passed() && report.findings.is_empty() && !capture.contains(KEY), "{report}");
    assert!(
        report.not_checked.iter().all(|rule| rule.reason == "the log may stop early"),
        "{:?}",
        report.not_checked
    );
}

#[test]
fn a_bad_request_is_refused_every_time_and_changes_nothing() {
    let api = Api::start(r#"{"reply":[{"tool":"lookup","id":"sevt_call"}]}"#);
    let mut next_turn = api.stream(READY);
    api.send(READY, message("Hi"));
    next_turn();
    let before = api.get(&format!("{READY}/events"));
    let send = format!("POST {READY}/events");
    let result = |id| json!({ "type": "user.custom_tool_result", "custom_tool_use_id": id });
    let context =
        |text: &str| json!({ "type": "system.message", "content": message(text)["content"] });
    for _ in 0..25 {
        api.refuses(
            &send,
            json!({ "events": [message("And?")] }),
            400,
            "waiting on responses to events [sevt_call]",
        );
    }
    for (events, reason) in [
        (json!([result("sevt_call"), result("sevt_other")]), "events.1: No tool call"),
        (
            json!([{ "type": "user.tool_confirmation", "tool_use_id": "sevt_call", "result": "allow" }]),
            "takes no",
        ),
        (json!([{ "type": "user.shout" }]), "Unknown event type"),
        (json!([{ "type": "user.interrupt", "loudly": true }]), "no field `loudly`"),
        (json!([result("sevt_call"), context("")]), "empty"),
        (json!([context("Be brief.")]), "waiting on responses"),
        (json!({}), "`events` array"),
    ] {
        api.refuses(&send, json!({ "events": events }), 400, reason);
    }
    let create =
        |more: Value| json!({ "agent": "a", "environment_id": "e", "initial_events": more });
    api.refuses("POST sessions", json!({ "agent": "a" }), 400, "environment_id");
    api.refuses(
        "POST sessions",
        create(json!([{ "type": "user.interrupt" }])),
        400,
        "initial_events",
    );
    api.refuses(&format!("POST {READY}"), json!({ "vault_ids": [] }), 400, "vault_ids");
    api.refuses(
        &format!("GET {READY}/events/stream?event_deltas[]=all"),
        Value::Null,
        400,
        "event_deltas",
    );
    api.refuses(&format!("GET {READY}/events?limit=many"), Value::Null, 400, "many");
    api.refuses("GET sessions/sesn_unknown", Value::Null, 404, "sesn_unknown");
    api.refuses("GET dreams", Value::Null, 404, "no such route: GET /v1/dreams");
    for (left_out, status) in [(0, 401), (1, 400), (2, 404)] {
        let headers = [&HEADERS[..left_out], &HEADERS[left_out + 1..]].concat();
        assert_eq!(api.open(&format!("GET {READY}"), &headers, "").unwrap().0, status);
    }
    assert_eq!(
        (
            api.get(&format!("{READY}/events")),
            api.get("sessions")["data"].as_array().unwrap().len()
        ),
        (before, 1)
    );

    let idle = api.create("sessions", create(json!([])));
    assert_eq!(api.get(&idle)["status"], "idle");
    api.refuses(
        &format!("POST {idle}"),
        json!({ "budget": api.get(READY)["budget"] }),
        400,
        "budget",
    );
    api.call(&format!("POST {idle}/archive"), Value::Null);
    api.refuses(
        &format!("POST {idle}/events"),
        json!({ "events": [message("Hi")] }),
        400,
        "has ended",
    );
    api.call(&format!("DELETE {idle}"), Value::Null);
    api.refuses(&format!("GET {idle}"), Value::Null, 404, "No session");
}

#[test]
fn a_request_that_is_malformed_or_too_large_gets_its_status() {
    let api = Api::start("");
    for (request, status) in [
        ("nonsense\r\n", "400"),
        ("POST /v1/files HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n", "413"),
    ] {
        let mut socket = TcpStream::connect(&api.url["http://".len()..]).unwrap();
        let mut reply = String::new();
        socket
            .write_all(request.as_bytes())
            .and_then(|()| socket.read_to_string(&mut reply))
            .unwrap();
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}"))
                && reply.contains(r#"{"type":"error""#),
            "{reply}"
        );
    }
    assert!(api.url.starts_with("http://127.0.0.1:"));
}

#[test]
fn an_interrupt_a_raised_budget_and_an_outcome_take_effect() {
    let api = Api::start(
        r#"{"when":"slow","reply":[{"wait":600000}]}
           {"when":"dear","reply":[{"stop":"budget"}]}
           {"when":"goal","reply":[{"text":"Draft.","grade":"needs_revision"},{"text":"Final."}]}"#,
    );
    let mut next_turn = api.stream(READY);
    api.send(READY, message("slow"));
    api.refuses(&format!("POST {READY}/archive"), Value::Null, 400, "running");
    for _ in 0..2 {
        api.send(READY, json!({ "type": "user.interrupt" }));
        assert_eq!(stop_reason(&next_turn())["type"], "end_turn");
    }
    api.send(READY, message("dear"));
    assert_eq!(stop_reason(&next_turn())["type"], "budget_reached");
    api.refuses(
        &format!("POST {READY}/events"),
        json!({ "events": [message("Hi")] }),
        400,
        "budget",
    );
    api.call(&format!("POST {READY}"), json!({ "budget": { "type": "limit", "max_list_cost": { "amount": "200000", "currency": "USD" } } }));
    assert_eq!(stop_reason(&next_turn())["type"], "end_turn");
    api.send(READY, json!({ "type": "user.define_outcome", "description": "goal", "rubric": { "type": "text", "content": "Short." } }));
    let verdicts: Vec<_> =
        next_turn().iter().filter_map(|event| event.get("result").cloned()).collect();
    assert_eq!(verdicts, ["needs_revision", "satisfied"]);
    assert_eq!(api.get(READY)["outcome_evaluations"][0]["result"], "satisfied");
    assert!(
        turnspec::check(api.finish())
            .findings
            .iter()
            .all(|finding| finding.blame == turnspec::Blame::Host)
    );
}

#[test]
fn resources_are_stored_and_given_back_without_their_secrets() {
    let api = Api::start("");
    let agent = api.create(
        "agents",
        json!({ "name": "shop", "model": "m", "metadata": { "a": "1", "b": "2" } }),
    );
    let second = api.call(
        &format!("POST {agent}"),
        json!({ "version": 1, "name": "mall", "metadata": { "a": null } }),
    );
    assert_eq!(json!([second["version"], second["metadata"]]), json!([2, { "b": "2" }]));
    api.refuses(&format!("POST {agent}"), json!({ "version": 1, "name": "stale" }), 409, "version");
    assert_eq!(api.get(&format!("{agent}?version=1"))["name"], "shop");

    let form = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\nhello\r\n--b--\r\n";
    let headers = [&HEADERS[..], &[("content-type", "multipart/form-data; boundary=b")]].concat();
    let file: Value =
        serde_json::from_reader(api.open("POST files", &headers, form).unwrap().1).unwrap();
    let content = api
        .open(&format!("GET files/{}/content", file["id"].as_str().unwrap()), &HEADERS, "")
        .unwrap()
        .1;
    assert_eq!(std::io::read_to_string(content).unwrap(), "hello");

    let vault = api.create("vaults", json!({ "display_name": "Mine" }));
    let credential = api.create(
        &format!("{vault}/credentials"),
        json!({ "auth": { "type": "static_bearer", "token": "secret-token" } }),
    );
    assert_eq!(api.get(&credential)["auth"], json!({ "type": "static_bearer" }));
    let resources = json!([{ "type": "file", "file_id": file["id"] }, { "type": "github_repository", "url": "https://example.com/o/r", "authorization_token": "secret-token" }]);
    let pinned = json!({ "type": "agent", "id": second["id"], "version": 1 });
    let session = api.get(&api.create(
        "sessions",
        json!({ "agent": pinned, "environment_id": "e", "title": "T", "resources": resources }),
    ));
    assert_eq!(
        json!([session["agent"]["name"], session["title"], session["resources"][0]["file_id"]]),
        json!(["shop", "T", file["id"]])
    );
    assert!(!session.to_string().contains("secret-"));
    assert_eq!(
        api.get(&format!("sessions?agent_id={}", second["id"].as_str().unwrap()))["data"][0]["id"],
        session["id"]
    );

    let first = api.get("agents?limit=1");
    assert_eq!(first["data"][0]["name"], "mall");
    assert_eq!(
        api.get(&format!("agents?limit=1&page={}", first["next_page"].as_str().unwrap()))["data"]
            [0]["name"],
        "stand-in"
    );
    api.call(&format!("POST {agent}/archive"), Value::Null);
    let count = |path: &str| api.get(path)["data"].as_array().unwrap().len();
    assert_eq!([count("agents"), count("agents?include_archived=true")], [1, 2]);
    api.refuses(
        "POST sessions",
        json!({ "agent": second["id"], "environment_id": "e" }),
        400,
        "archived",
    );
    api.call(&format!("DELETE {vault}"), Value::Null);
    api.refuses(&format!("GET {credential}"), Value::Null, 404, "No vault");
    assert!(!api.finish().contains("secret-"));
}

#[test]
fn without_a_command_it_prints_its_url_and_serves_on() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    let mut process = command
        .args(["stand-in", "--protocol=managed-agents"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut api = Api { url, folder: tempfile::tempdir().unwrap(), process };
    let reply = api.try_call(&format!("GET {READY}"), Value::Null);
    api.process.kill().and_then(|()| api.process.wait()).unwrap();
    assert_eq!(reply.unwrap().1["status"], "idle");
}

#[test]
fn a_bad_agent_file_is_named_with_its_cause() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, cause) in
        [("{\n,", ":2: "), (r#"{"tools":[{"type":"custom"}]}"#, "tools: "), ("[]", "name: ")]
    {
        fs::write(&file, text).unwrap();
        let (status, said) = run(turnspec()
            .args(["stand-in", "--protocol=managed-agents", "--agent"])
            .arg(file.path()));
        assert!(
            status == 2 && said.contains(file.path().to_str().unwrap()) && said.contains(cause),
            "{said}"
        );
    }
}

#[test]
fn what_breaks_a_published_limit_is_refused() {
    let api = Api::start("");
    let session =
        |key: &str, value: Value| json!({ "agent": "a", "environment_id": "e", key: value });
    let agent =
        |key: &str, value: Value| json!({ "name": "n", "model": "claude-opus-5", key: value });
    let tool = |name: &str| json!({ "type": "custom", "name": name, "description": "d", "input_schema": { "type": "object" } });
    let pairs = |count: usize| (0..count).map(|key| (key.to_string(), "v")).collect::<Value>();
    let budget = json!({ "type": "limit", "max_list_cost": { "amount": "0", "currency": "USD" } });
    api.create("sessions", session("metadata", pairs(16)));
    for (collection, body, reason) in [
        ("sessions", session("metadata", pairs(17)), "16 pairs"),
        ("sessions", session("budget", budget), "above 0"),
        (
            "sessions",
            session(
                "resources",
                json!([{ "type": "github_repository", "url": "git@example.com:o/r" }]),
            ),
            "https",
        ),
        ("sessions", session("initial_events", vec![message("Hi"); 51].into()), "50"),
        ("agents", agent("tools", json!([tool("mcp__x")])), "mcp__"),
        ("agents", agent("tools", json!([tool("a"), tool("a")])), "twice"),
        (
            "agents",
            agent(
                "mcp_servers",
                json!([{ "type": "url", "name": "x", "url": "https://example.com/" }]),
            ),
            "mcp_toolset",
        ),
        ("vaults", json!({ "display_name": "v".repeat(256) }), "255"),
        ("memory_stores/m/memories", json!({ "path": "/a/../b" }), "segments"),
    ] {
        api.refuses(&format!("POST {collection}"), body, 400, reason);
    }
    api.refuses("GET sessions?after=a-secret", Value::Null, 400, "after");
    let capture = read(&files(api.folder.path().join("captures"), "jsonl")[0]);
    assert!(capture.contains("?after=[masked]") && !capture.contains("a-secret"));
}

#[test]
fn a_write_leaves_an_output_file_or_a_memory() {
    let write = |path| json!({ "tool": "Write", "input": { "file_path": path, "content": "Rain." }, "acts": true });
    let api = Api::start(&json!({ "reply": [write("/mnt/session/outputs/a.txt"), write("/mnt/memory/my-notes/b.md")] }).to_string());
    let store = api.create("memory_stores", json!({ "name": "My  Notes" }));
    let mount =
        json!({ "type": "memory_store", "memory_store_id": store.strip_prefix("memory_stores/") });
    let session = api
        .create("sessions", json!({ "agent": "a", "environment_id": "e", "resources": [mount] }));
    let mut turns = api.stream(&session);
    api.send(&session, message("Hi"));
    turns();
    let file = &api.get(&session.replace("sessions/", "files?scope_id="))["data"][0];
    assert_eq!((&file["filename"], &file["size_bytes"]), (&json!("a.txt"), &json!(5)));
    assert_eq!(api.get(&format!("{store}/memories"))["data"][0]["path"], "/b.md");
    assert_eq!(api.get(&format!("{session}/threads"))["data"][0]["usage"]["input_tokens"], 300);
}

#[test]
fn a_reply_can_fail_a_send_and_end_a_stream() {
    let steps = json!([{ "error": "mcp_connection_failed_error" }, { "text": "Rain." }, { "stream_error": 529 }]);
    let api = Api::start(&json_lines(&[
        json!({ "times": 1, "reply": [{ "response": { "status": 503 } }] }),
        json!({ "reply": steps }),
    ]));
    let lines = api.lines(READY);
    api.refuses(
        &format!("POST {READY}/events"),
        json!({ "events": [message("Hi")] }),
        503,
        "again",
    );
    api.send(READY, message("Hi"));
    let streamed: String = lines.map(Result::unwrap).collect();
    assert!(
        ["mcp_server_name", "Rain.", "event: error", "overloaded_error"]
            .iter()
            .all(|part| streamed.contains(part)),
        "{streamed}"
    );
    assert!(!streamed.contains("session.status_idle"));
    let (status, text) = run(turnspec().arg("check").arg(api.folder.path().join("captures")));
    assert_eq!(status, 0, "{text}");
}
