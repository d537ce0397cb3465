//! Stands between a host and the Managed Agents service, as a proxy on loopback.
//!
//! Bytes are passed on as they come. Whatever goes wrong upstream, a stall included, goes wrong for
//! the host in the same way.

use std::{
    collections::HashMap,
    error::Error,
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use serde_json::Value;
use ureq::{Agent, Body, http::Response};

use super::NOTE;
use crate::{
    Protocol, Side,
    capture::{self, writer},
    transport::{
        self,
        capture_file::CaptureFile,
        connection::Connection,
        environment::offer_api,
        http::{self, Arrival, Request, RequestReader},
        listener::Listener,
        wrapped::Wrapped,
    },
    wire::{json, text::clip},
};

/// These are about one connection, and not about the message. No compression is asked for either.
const NOT_PASSED: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "accept-encoding",
    "expect",
    "upgrade",
];
/// A longer body or event is passed on, but not recorded.
const LONGEST_RECORD: usize = 64 << 20;
/// Each exchange has a thread and buffers of its own, and a thousand may be open.
const BUFFER: usize = 32 << 10;
const STACK: usize = 512 << 10;
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone)]
struct Proxy {
    upstream: String,
    client: Agent,
    capture: CaptureFile,
}

/// One request, and its reply.
struct Exchange {
    proxy: Proxy,
    connection: Connection,
    request: Request,
    /// Its stream has begun, and neither side has ended it.
    is_streaming: Arc<AtomicBool>,
}

/// Runs the host to its end, and returns how it ended.
pub(crate) fn record(
    upstream: &str,
    command: &[OsString],
    file: (PathBuf, File),
) -> io::Result<ExitStatus> {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(0)
        .input_buffer_size(BUFFER)
        .output_buffer_size(4 * BUFFER)
        .tls_config(crate::transport::client::tls())
        .user_agent("");
    let header = writer::header(Protocol::ManagedAgents, NOTE, "recorded");
    let capture = CaptureFile::begin(file, &header, transport::secrets(&[]))?;
    let proxy = Proxy {
        upstream: upstream.trim_end_matches('/').to_owned(),
        client: config.build().into(),
        capture: capture.clone(),
    };
    let mut streams = HashMap::new();
    let listener =
        Listener::start(0, RequestReader::for_proxy(PATIENCE), move |connection, arrival| {
            proxy.take(arrival, connection, &mut streams)
        })?;
    let (program, arguments) =
        command.split_first().ok_or_else(|| io::Error::other("no command"))?;
    let mut host = Command::new(program);
    offer_api(host.args(arguments), listener.address);
    let status = Wrapped::start(&mut host, drop)?.wait()?;
    capture.check().map(|()| status)
}

impl Proxy {
    /// `streams` has, for each connection, whether its stream is open.
    fn take(
        &self,
        arrival: Arrival,
        connection: &Connection,
        streams: &mut HashMap<usize, Arc<AtomicBool>>,
    ) {
        match arrival {
            Arrival::Request(request) => {
                let exchange = Exchange {
                    proxy: self.clone(),
                    connection: connection.clone(),
                    request,
                    is_streaming: Arc::clone(streams.entry(connection.id).or_default()),
                };
                if let Err(error) =
                    thread::Builder::new().stack_size(STACK).spawn(|| exchange.run())
                {
                    let message = format!("turnspec cannot pass on another request: {error}");
                    connection.write(http::error_response(503, "overloaded_error", &message));
                    connection.close();
                }
            }
            Arrival::Bad(bad) => {
                connection.write(http::response(
                    bad.status(),
                    "text/plain",
                    format!("The request {bad}.").as_bytes(),
                ));
                connection.close();
            }
            Arrival::Closed
                if streams.remove(&connection.id).is_some_and(|open| open.swap(false, SeqCst)) =>
            {
                self.capture.add(Side::Host, &format!(r#""eof":true,"via":{}"#, connection.id))
            }
            Arrival::Closed => {}
        }
    }
}

impl Exchange {
    fn run(self) {
        if let Err(error) = self.pass() {
            let _ = writeln!(
                io::stderr(),
                "turnspec: the upstream failed: {}",
                clip(&error.to_string(), 200)
            );
        }
        self.end_stream();
        self.connection.close();
    }

    fn add(&self, from: Side, members: String) {
        self.proxy.capture.add(from, &members);
    }

    fn end_stream(&self) {
        if self.is_streaming.swap(false, SeqCst) {
            self.add(Side::Agent, format!(r#""eof":true,"via":{}"#, self.connection.id));
        }
    }

    fn pass(&self) -> Result<(), Box<dyn Error>> {
        let Request { method, path, headers, body } = &self.request;
        let sent = json::parse_value(body).unwrap_or_default();
        self.proxy.capture.with_secrets(|secrets| self.request.tell_secrets(secrets));
        let record = capture::http::request(self.connection.id, method, path, headers, &sent);
        self.add(Side::Host, format!(r#""request":{record}"#));
        let response = self.ask_upstream()?;
        let status = response.status().as_u16();
        let head = head_of(&response);
        let respond = |body: &Value| {
            self.add(
                Side::Agent,
                format!(r#""response":{}"#, capture::http::response(&record, status, body)),
            )
        };
        let is_stream = response.body().mime_type() == Some("text/event-stream");
        if is_stream {
            respond(&Value::Null);
            self.is_streaming.store(true, SeqCst);
        }
        self.connection.write(head);

        let mut reader = response.into_body().into_reader();
        let mut chunk = vec![0; BUFFER];
        let mut kept = Vec::new();
        while let length @ 1.. = reader.read(&mut chunk)? {
            if is_stream && !self.is_streaming.load(SeqCst) {
                return Ok(());
            } else if kept.len() <= LONGEST_RECORD {
                kept.extend(chunk[..length].iter().filter(|byte| **byte != b'\r'));
            }
            if is_stream && chunk[..length].contains(&b'\n') {
                self.record_events(&mut kept, &record);
            }
            self.connection.write(http::chunk(&chunk[..length]));
        }
        if !is_stream {
            respond(&json::parse_value(&kept).unwrap_or_default());
        }
        self.end_stream();
        self.connection.write(http::chunk(b""));
        Ok(())
    }

    fn ask_upstream(&self) -> Result<Response<Body>, Box<dyn Error>> {
        let Request { method, path, headers, body } = &self.request;
        // Anything else, put after the upstream's name, could name another server.
        if !path.starts_with('/') {
            return Err("the host asked for something other than a path".into());
        }
        let request = ureq::http::Request::builder()
            .method(&**method)
            .uri(format!("{}{path}", self.proxy.upstream));
        let passed = headers.iter().filter(|(name, _)| !NOT_PASSED.contains(&name.as_str()));
        let request = passed.fold(request, |request, (name, value)| request.header(name, value));
        Ok(if body.is_empty() && method != "POST" {
            self.proxy.client.run(request.body(())?)?
        } else {
            self.proxy.client.run(request.body(body)?)?
        })
    }

    /// Takes the events that are whole off the front of `text`.
    fn record_events(&self, text: &mut Vec<u8>, request: &Value) {
        let Some(end) = memchr::memmem::rfind(text, b"\n\n") else { return };
        let whole: Vec<_> = text.drain(..end + 2).collect();
        let is_a_sessions =
            request["path"].as_str().is_some_and(|path| path.contains("/v1/sessions/"));
        for event in String::from_utf8_lossy(&whole).split("\n\n").filter(|_| is_a_sessions) {
            let data: Vec<_> =
                event.lines().filter_map(|line| Some(line.strip_prefix("data:")?.trim())).collect();
            if data.iter().any(|line| !line.is_empty()) {
                let line = writer::wire_line(format!("{}\n", data.join(" ")).as_bytes());
                self.add(Side::Agent, format!(r#"{line},"via":{}"#, self.connection.id));
            }
        }
    }
}

/// The body follows in chunks, so that the host can tell a clean end from a cut.
fn head_of(response: &Response<Body>) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {}\r\n", response.status()).into_bytes();
    for (name, value) in
        response.headers().iter().filter(|(name, _)| !NOT_PASSED.contains(&name.as_str()))
    {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"transfer-encoding: chunked\r\nconnection: close\r\n\r\n");
    head
}
