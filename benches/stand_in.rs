//! `cargo bench --bench stand_in`: how the stand-in's cost grows with its work. It needs GNU time.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::json;

const TURNSPEC: &str = env!("CARGO_BIN_EXE_turnspec");

fn write_replies(folder: &Path, entries: usize) {
    let entry = |number| {
        format!(
            "{}\n",
            json!({ "when": format!("Prompt {number}."), "reply": [{ "text": "Rain." }] })
        )
    };
    fs::write(folder.join("replies"), (0..entries).map(entry).collect::<String>()).unwrap();
}

fn install(folder: &Path, entries: usize) {
    write_replies(folder, entries);
    let mut command = Command::new(TURNSPEC);
    assert!(
        command
            .current_dir(folder)
            .args(["stand-in", ".", "--replies=replies"])
            .output()
            .unwrap()
            .status
            .success()
    );
}

/// The wall time and the CPU time, in seconds, of a session in which each prompt has its own entry.
fn session(folder: &Path, turns: usize) -> (f64, f64) {
    let mut command = Command::new("time");
    let started = Instant::now();
    command.current_dir(folder).args(["-f", "%U %S", "-o", "cost", "./claude", "-p", "--verbose"]);
    command
        .args(["--input-format=stream-json", "--output-format=stream-json"])
        .env_remove("CLAUDE_CONFIG_DIR");
    let mut claude =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("GNU time");
    let mut lines = BufReader::new(claude.stdout.take().unwrap()).lines().map(Result::unwrap);
    for number in 0..turns {
        let prompt = json!({ "type": "user", "message": { "role": "user", "content": format!("Prompt {number}.") } });
        claude.stdin.as_ref().unwrap().write_all(format!("{prompt}\n").as_bytes()).unwrap();
        assert!(
            lines.find(|line| line.starts_with(r#"{"type":"result""#)).unwrap().contains("Rain.")
        );
    }
    claude.wait().unwrap();
    let cost = fs::read_to_string(folder.join("cost")).unwrap();
    (
        started.elapsed().as_secs_f64(),
        cost.split_whitespace().map(|figure| figure.parse::<f64>().unwrap()).sum(),
    )
}

/// The most memory that the service has had, as Linux reports it.
fn idle_sessions(folder: &Path, count: usize) -> String {
    let mut command = Command::new(TURNSPEC);
    command.current_dir(folder).args([
        "stand-in",
        "--protocol=managed-agents",
        "--replies=replies",
    ]);
    let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    for _ in 0..count {
        let mut socket = TcpStream::connect(&url["http://".len()..]).unwrap();
        let body = r#"{"agent":"a","environment_id":"e"}"#;
        let headers = "x-api-key: k\r\nanthropic-version: 2023-06-01\r\nanthropic-beta: managed-agents-2026-04-01";
        write!(
            socket,
            "POST /v1/sessions HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        assert!(std::io::read_to_string(socket).unwrap().starts_with("HTTP/1.1 200"));
    }
    let status = fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().to_owned()
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    install(folder, 1);
    let once = |_| {
        let started = Instant::now();
        assert_eq!(
            Command::new(folder.join("claude"))
                .env_clear()
                .args(["-p", "Hi"])
                .output()
                .unwrap()
                .stdout,
            b"OK.\n"
        );
        started.elapsed()
    };
    let mut times: Vec<_> = (0..51).map(once).collect();
    times.sort();
    println!("| `claude -p Hi` | {:.1?} |", times[25]);
    install(folder, 10_000);
    let [(wall, cpu), (long_wall, long_cpu)] = [1_000, 10_000].map(|turns| session(folder, turns));
    println!("| 1,000 turns | {wall:.1} s, of which {cpu:.2} s on the CPU |");
    println!(
        "| 10,000 turns | {:.1} times as long, and {:.1} times the CPU time |",
        long_wall / wall,
        long_cpu / cpu
    );
    println!(
        "| The service with 1 and with 100 idle sessions | {}, {} |",
        idle_sessions(folder, 1),
        idle_sessions(folder, 100)
    );
}
