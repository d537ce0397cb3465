//! Programs in the agent's seat: `--cli`, and `turnspec agent`.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("agent: with --cli, a host is gated on a program whose model is the scenario", gated),
        trial("agent: with --cli, a replies file is its model, and it sees no real key", replies),
        trial("agent: with --cli, a program gets time to exit after SIGTERM", terminated),
        trial("agent: with --cli, what cannot be an agent is refused by its cause", refused),
        trial("agent: one that hangs, floods or crashes leaves no process", contained),
        trial("agent: the stand-in keeps every rule, and equals itself", stand_in),
        trial("agent: a difference is a diff", differs),
        trial("agent: a server is driven through the scenarios", server),
    ]
    .into_iter()
}

fn ask_the_model(prompt: &Value) -> Value {
    let url = env::var("ANTHROPIC_BASE_URL").unwrap();
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let messages = json!([{ "role": "user", "content": prompt }]);
    let body =
        json!({ "model": "m", "messages": messages, "tools": [{ "name": "Read" }] }).to_string();
    write!(socket, "POST /v1/messages HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    serde_json::from_str(io::read_to_string(socket).unwrap().split_once("\r\n\r\n").unwrap().1)
        .unwrap()
}

/// The least that a CLI can be: it passes each prompt to the model, and has no lifecycle frames.
pub(crate) fn small_cli() -> ExitCode {
    if env::args().any(|argument| argument == "--version") {
        return ExitCode::SUCCESS;
    } else if env::args().all(|argument| !argument.contains("stream-json")) {
        let answer = ask_the_model(&env::args().next_back().into());
        println!(
            "{} {}",
            answer["content"][0]["text"].as_str().unwrap(),
            env::var("ANTHROPIC_API_KEY").unwrap()
        );
        return ExitCode::SUCCESS;
    }
    let write = |mut frame: Value| {
        frame["session_id"] = "s".into();
        frame["parent_tool_use_id"] = Value::Null;
        println!("{frame}");
    };
    for frame in
        io::stdin().lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
    {
        if frame["type"] == "control_request" {
            let response =
                json!({ "subtype": "success", "request_id": frame["request_id"], "response": {} });
            println!("{}", json!({ "type": "control_response", "response": response }));
        } else if frame["type"] == "user" {
            write(json!({ "type": "system", "subtype": "init", "tools": ["Read"] }));
            let message = ask_the_model(&frame["message"]["content"]);
            let text = &message["content"][0]["text"];
            let events = [
                json!({ "type": "message_start", "message": message }),
                json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
                json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } }),
                json!({ "type": "content_block_stop", "index": 0 }),
                json!({ "type": "message_stop" }),
            ];
            for event in events {
                write(json!({ "type": "stream_event", "event": event }));
            }
            write(json!({ "type": "assistant", "message": message }));
            write(json!({
                "type": "result", "subtype": "success", "is_error": false, "result": text,
                "terminal_reason": "completed", "user_message_uuids": [frame["uuid"]],
            }));
        }
    }
    ExitCode::SUCCESS
}

fn script(folder: &Path, name: &str, body: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn small_cli_in(folder: &Path) -> PathBuf {
    script(
        folder,
        "cli",
        &format!(r#"exec '{}' --as-cli "$@""#, env::current_exe().unwrap().display()),
    )
}

fn named_statuses(report: &Value) -> Vec<(&str, &str)> {
    scenarios(report)
        .iter()
        .map(|scenario| (scenario["name"].as_str().unwrap(), scenario["status"].as_str().unwrap()))
        .collect()
}

fn gated() {
    let folder = tempfile::tempdir().unwrap();
    let cli = format!("--cli={}", small_cli_in(folder.path()).display());
    let flags = [
        "--format=json",
        "--timeout=60",
        "--scenario=turn/plain",
        "--scenario=preempt/superseded",
        &cli,
    ];
    let (status, sound) = report(&mut gate(&flags, "--adapter"));
    assert_eq!(
        (status, named_statuses(&sound)),
        (0, vec![("preempt/superseded", "skip"), ("turn/plain", "pass")]),
        "{sound:#}"
    );
    assert!(scenarios(&sound)[0]["reason"].as_str().unwrap().contains("cannot be made to preempt"));
    let (status, faulty) = report(&mut gate(&flags, "--adapter --fault shows-text-twice"));
    assert_eq!((status, rules_in(&scenarios(&faulty)[1])), (1, vec!["host/text-repeated"]));
}

/// The host exits with 0 only if it has seen the program's own status.
fn terminated() {
    let folder = tempfile::tempdir().unwrap();
    let program = format!(
        r#"case $* in *--model=slow*)
            trap 'exit 7' TERM
            echo '{{"type":"keep_alive"}}'
            while :; do sleep 0.05; done
        esac
        exec '{}' "$@""#,
        small_cli_in(folder.path()).display()
    );
    let host = r#"mkfifo "$HOME/out"
        claude -p --model=slow --output-format=stream-json --verbose >"$HOME/out" &
        read -r _ <"$HOME/out"
        kill $! && wait $!
        [ $? = 7 ] && claude -p Hi </dev/null"#;
    let mut command = turnspec();
    command.args(["host", "--format=json", "--timeout=60", "--scenario=turn/plain", "--cli"]);
    command.arg(script(folder.path(), "slow", &program)).args(["--", "sh", "-c", host]);
    let (status, report) = report(&mut command);
    assert_eq!((status, named_statuses(&report)), (0, vec![("turn/plain", "pass")]), "{report:#}");
}

fn replies() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("replies"), r#"{"when":"Weather","reply":[{"text":"Rain."}]}"#)
        .unwrap();
    let mut command = turnspec();
    command.current_dir(folder.path()).env("TURNSPEC_CLI", small_cli_in(folder.path()));
    command.args([
        "stand-in",
        "agent",
        "--replies=replies",
        "--",
        "env",
        "ANTHROPIC_API_KEY=a-real-key",
        "claude",
        "-p",
        "Weather?",
    ]);
    let (status, text) = run(&mut command);
    assert!(status == 0 && text.starts_with("Rain. ") && !text.contains("a-real-key"), "{text}");
    assert_eq!(run(turnspec().arg("check").arg(folder.path().join("agent/captures"))).0, 0);
}

fn refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain"), "").unwrap();
    script(folder.path(), "mute", "echo not logged in >&2; exit 3");
    for (name, cause) in [
        ("none", "does not exist"),
        ("plain", "is not executable"),
        ("mute", "never called the Messages API"),
    ] {
        let (status, text) =
            run(&mut gate(&["--cli", folder.path().join(name).to_str().unwrap()], ""));
        assert!(status == 2 && text.contains(cause), "{text}");
    }
}

fn agent(flags: &[&str], program: &Path) -> (i32, Value) {
    report(turnspec().args(["agent", "--format=json"]).args(flags).arg("--").arg(program))
}

fn contained() {
    let folder = tempfile::tempdir().unwrap();
    let pids = folder.path().join("pids");
    for (body, timeout, rule) in [
        ("wait", "--timeout=1", "agent/hang"),
        (
            r#"yes "{\"type\":\"keep_alive\",\"pad\":\"$(printf %100000s)\"}""#,
            "--timeout=600",
            "agent/flood",
        ),
        ("read a; read b; exit 9", "--timeout=60", "agent/quits"),
    ] {
        let program = script(
            folder.path(),
            "bad",
            &format!("sleep 600 & echo $! >>'{}'\n{body}", pids.display()),
        );
        let (status, report) = agent(&["--scenario=turn/plain", timeout], &program);
        assert!(
            status == 1 && rules_in(&scenarios(&report)[0]).contains(&rule),
            "{rule}: {report:#}"
        );
    }
    for pid in read(pids).lines() {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        assert!(
            state.trim_ascii().first().is_none_or(|letter| *letter == b'Z'),
            "{pid} is still there"
        );
    }
}

fn stand_in() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(turnspec().arg("stand-in").arg(folder.path())).0, 0);
    let claude = folder.path().join("claude");
    let flags = ["--scenario=turn/plain", "--timeout=60", "--against", claude.to_str().unwrap()];
    let (status, report) = agent(&flags, &claude);
    assert_eq!(
        (status, named_statuses(&report), rules_in(&scenarios(&report)[0])),
        (0, vec![("turn/plain", "pass")], vec![])
    );
}

fn differs() {
    let folder = tempfile::tempdir().unwrap();
    let cli = small_cli_in(folder.path());
    let flags = [
        "--scenario=turn/plain",
        "--timeout=60",
        "--against=stand-in",
        "--artifacts",
        folder.path().to_str().unwrap(),
    ];
    let (status, report) = agent(&flags, &cli);
    let rules = rules_in(&scenarios(&report)[0]);
    assert!(
        status == 1
            && rules.contains(&"agent/order-differs")
            && rules.contains(&"agent/frames-differ"),
        "{report:#}"
    );
    assert!(read(folder.path().join("turn/plain.jsonl")).contains(r"\n-started A\n"));
}

fn server() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    command.args(["stand-in", "--protocol=managed-agents"]).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let driven = |url: &str| {
        let mut command = turnspec();
        command.args(["agent", "--protocol=managed-agents", "--timeout=60", "--url", url]);
        command
    };
    let (status, report) = report(driven(&url).arg("--format=json"));
    server.kill().and_then(|()| server.wait()).unwrap();
    let passed = named_statuses(&report).iter().filter(|(_, status)| *status == "pass").count();
    assert!(status == 0 && passed >= 8, "{report:#}");
    for (url, cause) in
        [(&*url, "cannot reach the server"), ("https://server.invalid", "--allow-remote")]
    {
        let (status, text) = run(&mut driven(url));
        assert!(status == 2 && text.contains(cause), "{text}");
    }
}
