//! A client of the Managed Agents API, as the stand-in and the proxy serve it.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub(crate) const KEY: &str = "secret-key";
pub(crate) const READY: &str = "sessions/sesn_turnspec";
pub(crate) const HEADERS: [(&str, &str); 3] = [
    ("x-api-key", KEY),
    ("anthropic-version", "2023-06-01"),
    ("anthropic-beta", "other,managed-agents-2026-04-01"),
];

/// A command of turnspec's around a host that only prints its URL. The test is the real host.
pub(crate) struct Api {
    pub url: String,
    pub folder: TempDir,
    pub process: Child,
}

pub(crate) fn message(text: &str) -> Value {
    json!({ "type": "user.message", "content": [{ "type": "text", "text": text }] })
}

impl Api {
    pub(crate) fn around(arguments: &[&str], replies: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("replies"), replies).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
        command
            .current_dir(folder.path())
            .env_clear()
            .args(arguments)
            .arg("--protocol=managed-agents");
        command.args(["--", "/bin/sh", "-c", "echo $ANTHROPIC_BASE_URL; read done; exit 7"]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url, folder, process }
    }

    pub(crate) fn start(replies: &str) -> Self {
        Self::around(&["stand-in", ".", "--replies=replies"], replies)
    }

    pub(crate) fn open(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<(u16, impl BufRead + use<>), ureq::Error> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}/v1/{path}", self.url));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let client: ureq::Agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let response = client.run(request.body(body).unwrap())?;
        Ok((response.status().as_u16(), BufReader::new(response.into_body().into_reader())))
    }

    pub(crate) fn try_call(&self, line: &str, body: Value) -> Result<(u16, Value), ureq::Error> {
        let (status, reply) = self.open(
            line,
            &HEADERS,
            &if body.is_null() { String::new() } else { body.to_string() },
        )?;
        Ok((status, serde_json::from_reader(reply).unwrap()))
    }

    #[track_caller]
    pub(crate) fn call(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.try_call(line, body).unwrap();
        assert_eq!(status, 200, "{line}: {reply}");
        reply
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null)
    }

    pub(crate) fn create(&self, collection: &str, body: Value) -> String {
        format!(
            "{collection}/{}",
            self.call(&format!("POST {collection}"), body)["id"].as_str().unwrap()
        )
    }

    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, body: Value, status: u16, reason: &str) {
        let (actual, reply) = self.try_call(line, body).unwrap();
        assert!(
            actual == status && reply["error"]["message"].as_str().unwrap().contains(reason),
            "{line}: {actual} {reply}"
        );
    }

    pub(crate) fn send(&self, session: &str, event: Value) -> Value {
        self.call(&format!("POST {session}/events"), json!({ "events": [event] }))["data"][0].take()
    }

    pub(crate) fn lines(&self, session: &str) -> std::io::Lines<impl BufRead + use<>> {
        self.open(&format!("GET {session}/events/stream"), &HEADERS, "").unwrap().1.lines()
    }

    /// Each call gives the events up to the next idle.
    pub(crate) fn stream(&self, session: &str) -> impl FnMut() -> Vec<Value> + use<> {
        let mut events = self.lines(session).filter_map(|line| {
            serde_json::from_str::<Value>(line.unwrap().strip_prefix("data:")?).ok()
        });
        move || {
            let mut turn = Vec::new();
            while turn.last().is_none_or(|last: &Value| last["type"] != "session.status_idle") {
                turn.push(events.next().unwrap());
            }
            turn
        }
    }

    /// The host's exit status is passed on. Returns the text of the capture.
    pub(crate) fn finish(mut self) -> String {
        drop(self.process.stdin.take());
        assert_eq!(self.process.wait().unwrap().code(), Some(7));
        files(self.folder.path().join("captures"), "jsonl").into_iter().map(read).collect()
    }
}
