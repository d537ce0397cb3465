//! Puts the Managed Agents service behind HTTP, and records what passes.

use std::{collections::BTreeMap, thread, time::Duration};

use serde_json::Value;

use super::{
    capture_file::CaptureFile,
    connection::Connection,
    form,
    http::{self, Arrival, BadRequest},
    messages,
};
use crate::{
    Side,
    agent::{
        Millis,
        model::{ModelRequest, Step},
        service::{Fact, Failure, Input, Output, Refusal, Reply, Request, Service},
        write_options::{Pieces, WriteOptions},
    },
    capture,
    wire::json,
};

pub(crate) struct Server {
    pub service: Service,
    /// By the id of their request.
    streams: BTreeMap<usize, Stream>,
    /// Answers an application's own calls to the Messages API.
    pub model: Box<dyn FnMut(&ModelRequest<'_>) -> Step + Send>,
    /// What a send with this text gets in place of its reply.
    pub failure_of_send: Box<FailureOfSend>,
    pub uses_crlf: bool,
    /// The pause before each event on a stream, and how long those have taken together.
    pub pace: Duration,
    pub paused: Duration,
    /// How the events that follow are cut up, or held back.
    pub write_options: WriteOptions,
    /// The reply to the next send waits for [`Self::release_reply`].
    pub replies_late: bool,
    late: Option<(Connection, Value, Reply)>,
    /// Takes the records instead of the notes, each before the host can act on what it tells.
    pub capture: Option<CaptureFile>,
    notes: Vec<Note>,
}

type FailureOfSend = dyn Fn(&str) -> Option<Failure> + Send;

struct Stream {
    connection: Connection,
    /// Output that is to go out in one write with what follows.
    held: Vec<u8>,
}

/// What whoever runs the server may want to know.
pub(crate) enum Note {
    /// The members of a capture's record.
    Record(Side, String),
    Logged {
        session: String,
        event: Value,
    },
    Fact(Fact),
    Gap(String),
    /// The status, and the request with the reason.
    Refused(u16, String),
    Bad(BadRequest),
}

impl Server {
    pub(crate) fn new(service: Service) -> Self {
        Self {
            service,
            streams: BTreeMap::new(),
            model: Box::new(|_| Step::text("OK.")),
            failure_of_send: Box::new(|_| None),
            uses_crlf: false,
            pace: Duration::ZERO,
            paused: Duration::ZERO,
            write_options: WriteOptions::default(),
            replies_late: false,
            late: None,
            capture: None,
            notes: Vec::new(),
        }
    }

    pub(crate) fn take_notes(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.notes)
    }

    pub(crate) fn has_streams(&self) -> bool {
        !self.streams.is_empty()
    }

    pub(crate) fn take(&mut self, now: Millis, connection: &Connection, arrival: Arrival) {
        match arrival {
            Arrival::Request(request) if messages::serve(&request, connection, &mut self.model) => {
            }
            Arrival::Request(request) => {
                if let Some(capture) = &self.capture {
                    capture.with_secrets(|secrets| request.tell_secrets(secrets));
                }
                self.serve(now, connection, read(connection.id, request))
            }
            Arrival::Bad(bad) => {
                write_reply(
                    connection,
                    Refusal::new(bad.status(), format!("The request {bad}.")).into(),
                );
                self.notes.push(Note::Bad(bad));
            }
            Arrival::Closed if self.streams.remove(&connection.id).is_some() => {
                self.record(Side::Host, format!(r#""eof":true,"via":{}"#, connection.id));
                self.feed(now, Input::Closed(connection.id));
            }
            Arrival::Closed => {}
        }
    }

    pub(crate) fn feed(&mut self, now: Millis, input: Input<'_>) {
        for output in self.service.on(now, input) {
            self.carry_out(output);
        }
    }

    fn serve(&mut self, now: Millis, connection: &Connection, request: Request) {
        let body = request.body.as_ref().unwrap_or(&Value::Null);
        let record = capture::http::request(
            request.id,
            &request.method,
            &request.path,
            &request.headers,
            body,
        );
        self.record(Side::Host, format!(r#""request":{record}"#));
        let messages = body["events"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|event| event["type"] == "user.message");
        let blocks = messages.filter_map(|event| event["content"].as_array()).flatten();
        let texts: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
        if !texts.is_empty() {
            self.service.quirks().failures.extend((self.failure_of_send)(&texts.join("\n")));
        }
        for output in self.service.on(now, Input::Request(&request)) {
            match output {
                Output::Reply(reply @ Reply::Json(200, _))
                    if self.replies_late && record.get("body").is_some() =>
                {
                    self.replies_late = false;
                    self.late = Some((connection.clone(), record.clone(), reply));
                }
                Output::Reply(reply) => self.reply(connection, &record, reply),
                output => self.carry_out(output),
            }
        }
    }

    pub(crate) fn holds_reply(&self) -> bool {
        self.late.is_some()
    }

    pub(crate) fn release_reply(&mut self) {
        if let Some((connection, request, reply)) = self.late.take() {
            self.reply(&connection, &request, reply);
        }
    }

    fn reply(&mut self, connection: &Connection, request: &Value, reply: Reply) {
        let record = match &reply {
            Reply::Json(status, body) => Some(capture::http::response(request, *status, body)),
            Reply::File(_) | Reply::Stream => {
                Some(capture::http::response(request, 200, &Value::Null))
            }
            Reply::Lost => None,
        };
        if let Some(record) = record {
            self.record(Side::Agent, format!(r#""response":{record}"#));
        }
        if let Reply::Json(status @ 400..500, body) = &reply {
            let [method, path, reason] =
                [&request["method"], &request["path"], &body["error"]["message"]]
                    .map(|part| part.as_str().unwrap_or_default());
            self.notes.push(Note::Refused(
                *status,
                format!(
                    "{method} {} gets status {status}: {reason}",
                    path.split('?').next().unwrap_or(path)
                ),
            ));
        }
        if matches!(reply, Reply::Stream) {
            self.streams
                .insert(connection.id, Stream { connection: connection.clone(), held: Vec::new() });
        }
        write_reply(connection, reply);
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Streamed { stream, event } => self.write(
                stream,
                &format!("event: message\ndata: {event}"),
                format!(r#""frame":{event}"#),
            ),
            Output::StreamEnded(stream) => self.end_stream(stream, true),
            Output::Logged { session, event } => self.notes.push(Note::Logged { session, event }),
            Output::Fact(fact) => self.notes.push(Note::Fact(fact)),
            Output::Gap(route) => self.notes.push(Note::Gap(route)),
            Output::Reply(_) => {}
        }
    }

    /// Writes a frame of a script's own to every stream.
    pub(crate) fn write_text(&mut self, text: &str) {
        for stream in self.streams.keys().copied().collect::<Vec<_>>() {
            self.write(stream, text, format!(r#""text":{}"#, Value::from(text)));
        }
    }

    fn write(&mut self, id: usize, frame: &str, members: String) {
        let is_lost = self.write_options.cut && self.write_options.split.is_some();
        if !is_lost && self.streams.contains_key(&id) {
            thread::sleep(self.pace);
            self.paused += self.pace;
            self.record(Side::Agent, format!(r#"{members},"via":{id}"#));
        }
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let frame =
            format!("{frame}\n\n").replace('\n', if self.uses_crlf { "\r\n" } else { "\n" });
        let Pieces { head, pause, rest } = self.write_options.divide(frame.as_bytes());
        stream.held.extend_from_slice(head);
        if let Some(time) = pause {
            stream.flush();
            stream.connection.pause(time);
        }
        // A cut with no split comes after the whole frame.
        stream.held.extend_from_slice(if self.write_options.cut && !is_lost {
            frame.as_bytes()
        } else {
            rest
        });
        if !self.write_options.hold {
            stream.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        self.streams.values_mut().for_each(Stream::flush);
    }

    pub(crate) fn heartbeat(&mut self) {
        for stream in self.streams.values() {
            stream.connection.write(http::chunk(b": heartbeat\n\n"));
        }
    }

    /// Those of one session, or all. With a status, each first gets an `event: error`.
    pub(crate) fn end_streams(
        &mut self,
        now: Millis,
        session: Option<&str>,
        cleanly: bool,
        error: Option<u16>,
    ) {
        let error = error.map(|status| {
            format!("event: error\ndata: {}", Refusal::new(status, "The stream has failed.").body())
        });
        for id in self.service.forget_listeners(session) {
            if let Some(text) = &error {
                self.write(id, text, format!(r#""text":{}"#, Value::from(&**text)))
            }
            self.end_stream(id, cleanly);
            self.feed(now, Input::Closed(id));
        }
    }

    fn end_stream(&mut self, id: usize, cleanly: bool) {
        let Some(mut stream) = self.streams.remove(&id) else { return };
        stream.flush();
        stream.connection.write(if cleanly { http::chunk(b"") } else { Vec::new() });
        stream.connection.close();
        self.record(Side::Agent, format!(r#""eof":true,"via":{id}"#));
    }

    fn record(&mut self, from: Side, members: String) {
        match &self.capture {
            Some(capture) => capture.add(from, &members),
            None => self.notes.push(Note::Record(from, members)),
        }
    }
}

impl Stream {
    fn flush(&mut self) {
        if !self.held.is_empty() {
            self.connection.write(http::chunk(&std::mem::take(&mut self.held)));
        }
    }
}

fn read(id: usize, request: http::Request) -> Request {
    let content_type = request.header("content-type").next().unwrap_or_default();
    let (body, uploads) = match &request.body[..] {
        [] => (Some(Value::Null), Vec::new()),
        bytes if content_type.starts_with("multipart/") => form::parse(content_type, bytes)
            .map_or((None, Vec::new()), |(fields, files)| (Some(fields), files)),
        bytes => (json::parse_value(bytes).ok(), Vec::new()),
    };
    Request {
        id,
        method: request.method,
        path: request.path,
        headers: request.headers,
        body,
        uploads,
    }
}

fn write_reply(connection: &Connection, reply: Reply) {
    match reply {
        Reply::Stream => {
            return connection
                .write([http::STREAM_HEAD.as_bytes(), &http::chunk(b": connected\n\n")].concat());
        }
        Reply::Json(status, body) => connection.write(http::response(
            status,
            "application/json",
            body.to_string().as_bytes(),
        )),
        Reply::File(bytes) => {
            connection.write(http::response(200, "application/octet-stream", &bytes))
        }
        Reply::Lost => {}
    }
    connection.close();
}
