//! Enough HTTP to speak to the stand-in. A real host would use a library.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use serde_json::Value;

use super::super::{Result, fault};

#[derive(Clone)]
pub(super) struct Session {
    pub base_url: String,
    pub id: String,
}

impl Session {
    /// Returns the body, unread. Retries what may be retried.
    fn request(&self, method: &str, path: &str, body: &str) -> Result<BufReader<TcpStream>> {
        let beta = if fault("omits-the-beta") && method == "POST" {
            ""
        } else {
            "anthropic-beta: managed-agents-2026-04-01\r\n"
        };
        let version =
            if fault("omits-the-version") { "" } else { "anthropic-version: 2023-06-01\r\n" };
        let path = if fault("takes-a-newer-route") { "/dreams" } else { path };
        let length = if fault("never-finishes-a-request") { 2 * body.len() } else { body.len() };
        for attempt in 0..if fault("does-not-retry") { 1 } else { 4 } {
            thread::sleep(Duration::from_millis(10 * attempt));
            let mut socket = TcpStream::connect(self.base_url.trim_start_matches("http://"))?;
            let head = format!(
                "{method} /v1/sessions{}{path} HTTP/1.1\r\nhost: localhost\r\nx-api-key: secret-key\r\ncookie: secret-cookie\r\n",
                if self.id.is_empty() { String::new() } else { format!("/{}", self.id) }
            );
            socket.write_all(
                format!("{head}{version}{beta}content-length: {length}\r\n\r\n{body}").as_bytes(),
            )?;
            let mut reply = BufReader::new(socket);
            let head: Vec<_> = (&mut reply)
                .lines()
                .map_while(std::io::Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            match head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok()) {
                Some(200) => return Ok(reply),
                Some(429 | 500..) | None => {}
                Some(status) => return Err(format!("HTTP {status}").into()),
            }
        }
        Err("the server keeps failing".into())
    }

    /// A new session of the same agent.
    pub(super) fn sibling(&self) -> Result<Self> {
        let session = self.call("GET", "", "")?;
        let body = serde_json::json!({ "agent": session["agent"]["id"], "environment_id": session["environment_id"] });
        let all = Self { id: String::new(), ..self.clone() };
        let id = all.call("POST", "", &body.to_string())?["id"].as_str().ok_or("no id")?.to_owned();
        Ok(Self { id, ..all })
    }

    pub(super) fn call(&self, method: &str, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_reader(self.request(method, path, body)?)?)
    }

    /// The data of each frame, until the stream ends for whatever reason.
    pub(super) fn stream(&self) -> Result<impl Iterator<Item = Value> + use<>> {
        let mut body =
            self.request("GET", "/events/stream?event_deltas%5B%5D=agent.message", "")?;
        let chunks = std::iter::from_fn(move || {
            let size = usize::from_str_radix(&(&mut body).lines().next()?.ok()?, 16)
                .ok()
                .filter(|size| *size > 0)?;
            let mut chunk = vec![0; size + 2];
            body.read_exact(&mut chunk).ok()?;
            chunk.truncate(size);
            Some(if fault("decodes-each-read") {
                String::from_utf8_lossy(&chunk).into_owned().into()
            } else {
                chunk
            })
        });
        let mut bytes = chunks.flatten();
        let lines = std::iter::from_fn(move || {
            let mut line = vec![bytes.next()?];
            while line.last() != Some(&b'\n') {
                line.push(bytes.next()?);
            }
            Some(line)
        });
        Ok(lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:")?).ok()))
    }
}
