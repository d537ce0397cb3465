//! As much HTTP/1.1 as a stand-in needs: one request on each connection, read within bounds.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read},
    net::TcpStream,
    time::{Duration, Instant},
};

const LONGEST_HEAD: u64 = 64 << 10;
const LONGEST_BODY: u64 = 32 << 20;

pub(crate) struct Request {
    pub method: String,
    pub path: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// What the thread of a connection has to tell.
pub(crate) enum Arrival {
    Request(Request),
    Bad(BadRequest),
    Closed,
}

/// Reads a connection to its end. A request has this long, from its first byte.
pub(crate) fn watch(stream: &TcpStream, patience: Duration, tell: &dyn Fn(Arrival) -> bool) {
    // Clients open connections in advance, and may never use them.
    if stream.peek(&mut [0]).is_ok_and(|length| length > 0) {
        tell(
            read_request(Timed(stream, Instant::now() + patience))
                .map_or_else(Arrival::Bad, Arrival::Request),
        );
        let _ =
            stream.set_read_timeout(None).and_then(|()| io::copy(&mut &*stream, &mut io::sink()));
        tell(Arrival::Closed);
    }
}

impl Request {
    pub(crate) fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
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

impl From<io::Error> for BadRequest {
    fn from(error: io::Error) -> Self {
        if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            Self::TooSlow
        } else {
            Self::Abandoned
        }
    }
}

/// A socket that stops at a deadline, however slowly the bytes drip in.
struct Timed<'a>(&'a TcpStream, Instant);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        self.0.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        self.0.read(buffer)
    }
}

pub(crate) fn read_request(source: impl Read) -> Result<Request, BadRequest> {
    let (mut source, mut head) = (BufReader::new(source), Vec::new());
    let mut request = loop {
        read_line(&mut source, &mut head)?;
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut headers);
        if parsed
            .parse(&head)
            .map_err(|error| BadRequest::Malformed(error.to_string()))?
            .is_complete()
        {
            let header = |header: &httparse::Header<'_>| {
                (
                    header.name.to_ascii_lowercase(),
                    String::from_utf8_lossy(header.value).into_owned(),
                )
            };
            let [method, path] =
                [parsed.method, parsed.path].map(|part| part.unwrap_or_default().to_owned());
            break Request {
                method,
                path,
                headers: parsed.headers.iter().map(header).collect(),
                body: Vec::new(),
            };
        }
    };
    if request.header("transfer-encoding").any(|coding| coding.eq_ignore_ascii_case("chunked")) {
        request.body = read_chunks(&mut source)?;
    } else {
        let length =
            request.header("content-length").next().map_or(Ok(0), |length| length.trim().parse());
        read_body(
            &mut source,
            length.map_err(|_| BadRequest::Malformed("invalid Content-Length".to_owned()))?,
            &mut request.body,
        )?;
    }
    Ok(request)
}

fn read_line(source: &mut impl BufRead, text: &mut Vec<u8>) -> Result<(), BadRequest> {
    let length = source.take(LONGEST_HEAD - text.len() as u64).read_until(b'\n', text)?;
    match text.last() {
        Some(b'\n') if length > 0 => Ok(()),
        _ if text.len() as u64 == LONGEST_HEAD => Err(BadRequest::TooLarge),
        _ => Err(BadRequest::Abandoned),
    }
}

fn read_body(source: &mut impl Read, length: u64, body: &mut Vec<u8>) -> Result<(), BadRequest> {
    if length > LONGEST_BODY - body.len() as u64 {
        return Err(BadRequest::TooLarge);
    }
    if source.take(length).read_to_end(body)? as u64 == length {
        Ok(())
    } else {
        Err(BadRequest::Abandoned)
    }
}

fn read_chunks(source: &mut impl BufRead) -> Result<Vec<u8>, BadRequest> {
    let mut body = Vec::new();
    loop {
        let mut line = Vec::new();
        read_line(source, &mut line)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(BadRequest::Malformed("invalid chunk size".to_owned()));
        };
        read_body(source, size, &mut body)?;
        read_line(source, &mut Vec::new())?;
        if size == 0 {
            return Ok(body);
        }
    }
}

pub(crate) fn response(status: u16, media_type: &str, body: &[u8]) -> Vec<u8> {
    let retry = if status == 429 || status >= 500 {
        "retry-after: 1\r\nretry-after-ms: 10\r\n"
    } else {
        ""
    };
    let (reason, length) = (if status == 200 { "OK" } else { "Error" }, body.len());
    let head = format!(
        "HTTP/1.1 {status} {reason}\r\ncontent-type: {media_type}\r\ncontent-length: {length}\r\n{retry}connection: close\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

/// A stream is chunked, so that a client can tell a clean end from a cut.
pub(crate) const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncache-control: no-cache\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";

/// An empty chunk ends the stream.
pub(crate) fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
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
            let request =
                read_request(format!("POST /v1/x HTTP/1.1\r\n{framing}").as_bytes()).unwrap();
            assert_eq!((request.path.as_str(), &request.body[..]), ("/v1/x", &b"hello"[..]));
        }
    }

    #[test]
    fn bad_requests_are_told_apart() {
        let fault = |text: &str| read_request(text.as_bytes()).err().unwrap();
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
