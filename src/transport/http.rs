//! As much HTTP/1.1 as a stand-in needs: one request on each connection, read within bounds.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{connection::Connection, listener::Decoder};
use crate::agent::service::Refusal;
use crate::wire::secrets::Secrets;

const LONGEST_HEAD: usize = 64 << 10;
/// The service's own limits: for a request in general, and for the upload of a file of 500 MB.
const LONGEST_BODY: usize = 32 << 20;
const LONGEST_UPLOAD: usize = 512 << 20;

pub(crate) struct Request {
    pub method: String,
    pub path: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// What happens on a connection.
pub(crate) enum Arrival {
    Request(Request),
    Bad(BadRequest),
    Closed,
}

impl Request {
    pub(crate) fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers
            .iter()
            .filter(move |(header, _)| header == name)
            .map(|(_, value)| value.as_str())
    }

    /// Its key and most bodies are not recorded, but a reply or a log may quote them.
    pub(crate) fn tell_secrets(&self, secrets: &mut Secrets) {
        let keys = self.header("x-api-key").chain(self.header("authorization"));
        secrets.add(keys.map(str::to_owned));
        if self.header("content-type").all(|kind| !kind.starts_with("multipart/")) {
            secrets.learn(&String::from_utf8_lossy(&self.body));
        }
    }
}

/// None of these quotes the request, which may hold a key.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BadRequest {
    #[error("is malformed ({0})")]
    Malformed(String),
    #[error("is too large")]
    TooLarge,
    #[error("was not finished in time")]
    TooSlow,
    #[error("was abandoned half-way")]
    Abandoned,
}

impl BadRequest {
    pub(crate) fn status(&self) -> u16 {
        match self {
            Self::TooLarge => 413,
            Self::TooSlow => 408,
            _ => 400,
        }
    }
}

/// Reads the one request of a connection, from bytes that are cut anywhere.
pub(crate) struct RequestReader {
    /// How long a request may take, from its first byte.
    patience: Duration,
    /// A proxy leaves it to the service to say what is too large, as far as memory allows.
    is_proxy: bool,
    /// Clients open connections in advance, and may never use them.
    began: Option<Instant>,
    unread: Vec<u8>,
    part: Part,
}

enum Part {
    Head,
    /// With the number of bytes that are still to come.
    Body(Request, usize),
    ChunkSize(Request),
    Chunk(Request, usize),
    /// The line end after a chunk, which was the last if it was empty.
    ChunkEnd {
        request: Request,
        is_last: bool,
    },
    Done,
}

/// A copy is for another connection, and has read nothing.
impl Clone for RequestReader {
    fn clone(&self) -> Self {
        Self { is_proxy: self.is_proxy, ..Self::new(self.patience) }
    }
}

impl RequestReader {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { patience, is_proxy: false, began: None, unread: Vec::new(), part: Part::Head }
    }

    pub(crate) fn for_proxy(patience: Duration) -> Self {
        Self { is_proxy: true, ..Self::new(patience) }
    }

    /// Takes what it can of the unread bytes, and returns the request once it is whole.
    fn advance(&mut self, connection: &Connection) -> Result<Option<Request>, BadRequest> {
        let unread = std::mem::take(&mut self.unread);
        let mut rest = &unread[..];
        loop {
            let before = rest.len();
            self.part = match std::mem::replace(&mut self.part, Part::Done) {
                Part::Head => match parse_head(&mut rest)? {
                    Some(request) => self.begin_body(request, connection)?,
                    None => Part::Head,
                },
                Part::Body(mut request, left) => match take_body(&mut rest, left, &mut request) {
                    0 => return Ok(Some(request)),
                    left => Part::Body(request, left),
                },
                Part::ChunkSize(request) => {
                    match take_line(&mut rest)?.map(chunk_size).transpose()? {
                        Some(0) => Part::ChunkEnd { request, is_last: true },
                        Some(size) => {
                            self.admit(&request, size).map(|()| Part::Chunk(request, size))?
                        }
                        None => Part::ChunkSize(request),
                    }
                }
                Part::Chunk(mut request, left) => match take_body(&mut rest, left, &mut request) {
                    0 => Part::ChunkEnd { request, is_last: false },
                    left => Part::Chunk(request, left),
                },
                Part::ChunkEnd { request, is_last } => match take_line(&mut rest)? {
                    Some(_) if is_last => return Ok(Some(request)),
                    Some(_) => Part::ChunkSize(request),
                    None => Part::ChunkEnd { request, is_last },
                },
                Part::Done => return Ok(None),
            };
            if rest.len() == before {
                self.unread = rest.to_vec();
                return Ok(None);
            }
        }
    }

    fn begin_body(&self, request: Request, connection: &Connection) -> Result<Part, BadRequest> {
        let says =
            |name, value: &str| request.header(name).any(|given| given.eq_ignore_ascii_case(value));
        let length =
            request.header("content-length").next().map_or(Ok(0), |length| length.trim().parse());
        let length =
            length.map_err(|_| BadRequest::Malformed("invalid Content-Length".to_owned()))?;
        self.admit(&request, length)?;
        if says("expect", "100-continue") {
            connection.write("HTTP/1.1 100 Continue\r\n\r\n");
        }
        let is_chunked = says("transfer-encoding", "chunked");
        Ok(if is_chunked { Part::ChunkSize(request) } else { Part::Body(request, length) })
    }

    fn admit(&self, request: &Request, more: usize) -> Result<(), BadRequest> {
        let longest = match request.path.starts_with("/v1/files") {
            _ if self.is_proxy => 2 * LONGEST_UPLOAD,
            true => LONGEST_UPLOAD,
            false => LONGEST_BODY,
        };
        if more > longest - request.body.len() { Err(BadRequest::TooLarge) } else { Ok(()) }
    }

    fn is_under_way(&self) -> bool {
        self.began.is_some() && !matches!(self.part, Part::Done)
    }
}

impl Decoder for RequestReader {
    type Message = Arrival;

    fn read(&mut self, bytes: &[u8], connection: &Connection) -> Vec<Arrival> {
        if bytes.is_empty() {
            let abandoned = self.is_under_way().then_some(Arrival::Bad(BadRequest::Abandoned));
            return abandoned.into_iter().chain(self.began.map(|_| Arrival::Closed)).collect();
        }
        self.began.get_or_insert_with(Instant::now);
        self.unread.extend_from_slice(bytes);
        let arrival = self.advance(connection).transpose();
        Vec::from_iter(arrival.map(|read| read.map_or_else(Arrival::Bad, Arrival::Request)))
    }

    fn deadline(&self) -> Option<Instant> {
        self.began.filter(|_| self.is_under_way()).map(|began| began + self.patience)
    }

    fn expire(&mut self) -> Option<Arrival> {
        self.part = Part::Done;
        Some(Arrival::Bad(BadRequest::TooSlow))
    }

    fn refusal(limit: usize) -> Vec<u8> {
        let message = format!(
            "turnspec holds at most {limit} connections; close the streams that you have done with."
        );
        error_response(503, "overloaded_error", &message)
    }
}

fn parse_head(rest: &mut &[u8]) -> Result<Option<Request>, BadRequest> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut head = httparse::Request::new(&mut headers);
    let parsed = head.parse(&rest[..rest.len().min(LONGEST_HEAD)]);
    match parsed.map_err(|error| BadRequest::Malformed(error.to_string()))? {
        httparse::Status::Complete(length) => *rest = &rest[length..],
        httparse::Status::Partial if rest.len() >= LONGEST_HEAD => {
            return Err(BadRequest::TooLarge);
        }
        httparse::Status::Partial => return Ok(None),
    }
    let header = |header: &httparse::Header<'_>| {
        (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    };
    let [method, path] = [head.method, head.path].map(|part| part.unwrap_or_default().to_owned());
    Ok(Some(Request {
        method,
        path,
        headers: head.headers.iter().map(header).collect(),
        body: Vec::new(),
    }))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BadRequest> {
    match memchr::memchr(b'\n', rest) {
        Some(end) => Ok(rest.split_off(..=end)),
        None if rest.len() >= LONGEST_HEAD => Err(BadRequest::TooLarge),
        None => Ok(None),
    }
}

/// Returns how many bytes are still to come.
fn take_body(rest: &mut &[u8], wanted: usize, request: &mut Request) -> usize {
    let taken = rest.split_off(..wanted.min(rest.len())).unwrap_or_default();
    request.body.extend_from_slice(taken);
    wanted - taken.len()
}

fn chunk_size(line: &[u8]) -> Result<usize, BadRequest> {
    match httparse::parse_chunk_size(line) {
        Ok(httparse::Status::Complete((_, size))) => size.try_into().or(Err(BadRequest::TooLarge)),
        _ => Err(BadRequest::Malformed("invalid chunk size".to_owned())),
    }
}

/// An error as the API words it.
pub(crate) fn error_response(status: u16, kind: &str, message: &str) -> Vec<u8> {
    let body = json!({ "type": "error", "error": { "type": kind, "message": message } });
    response(status, "application/json", body.to_string().as_bytes())
}

/// An error that a script calls for. The official clients obey `x-should-retry`.
pub(crate) fn scripted_error(status: u16, is_final: bool, text: Option<String>) -> Vec<u8> {
    let body =
        Refusal::new(status, text.unwrap_or("The script calls for this error.".to_owned())).body();
    let body = body.to_string();
    let retries = !is_final;
    let head = format!(
        "HTTP/1.1 {status} Error\r\ncontent-type: application/json\r\ncontent-length: {}",
        body.len()
    );
    format!("{head}\r\nx-should-retry: {retries}\r\nconnection: close\r\n\r\n{body}").into()
}

pub(crate) fn response(status: u16, media_type: &str, body: &[u8]) -> Vec<u8> {
    let retry = if status == 429 || status >= 500 {
        "retry-after: 1\r\nretry-after-ms: 10\r\n"
    } else {
        ""
    };
    let reason = if status == 200 { "OK" } else { "Error" };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} {reason}\r\ncontent-type: {media_type}\r\ncontent-length: {length}\r\nrequest-id: req_turnspec\r\n{retry}connection: close\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

/// A stream is chunked, so that a client can tell a clean end from a cut.
pub(crate) const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncache-control: no-cache\r\nrequest-id: req_turnspec\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";

/// An empty chunk ends the stream.
pub(crate) fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

/// What a connection that carries these reads amounts to.
#[cfg(any(test, fuzzing))]
pub(crate) fn read_request<'a>(
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Request, BadRequest> {
    let mut reader = RequestReader::new(Duration::ZERO);
    let connection = Connection::detached(0);
    let mut arrivals = reads.into_iter().flat_map(|bytes| reader.read(bytes, &connection));
    match arrivals.next() {
        Some(Arrival::Request(request)) => Ok(request),
        Some(Arrival::Bad(bad)) => Err(bad),
        _ => Err(BadRequest::Abandoned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_read_by_its_length_or_in_chunks() {
        for framing in [
            "Content-Length: 5\r\n\r\nhello",
            "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        ] {
            let text = format!("POST /v1/x HTTP/1.1\r\n{framing}");
            for size in [1, 7, 1000] {
                let request = read_request(text.as_bytes().chunks(size)).unwrap();
                assert_eq!((request.path.as_str(), &request.body[..]), ("/v1/x", &b"hello"[..]));
            }
        }
    }

    #[test]
    fn bad_requests_are_told_apart() {
        let fault = |text: &str| read_request([text.as_bytes(), b""]).err().unwrap();
        assert_eq!(
            fault("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf"),
            BadRequest::Abandoned
        );
        assert_eq!(
            fault("POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
            BadRequest::TooLarge
        );
        assert_eq!(fault(&format!("GET /{}", "a".repeat(1 << 17))), BadRequest::TooLarge);
        assert!(matches!(fault("hello there\r\n"), BadRequest::Malformed(_)));
    }
}
