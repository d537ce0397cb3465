//! An HTTP exchange as a HAR file or a cassette keeps it, and the records that a run of them make.

use std::{collections::VecDeque, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{piece::Piece, source, split::Splitter};
use crate::wire::{
    json::{self, Json, fields},
    managed_agents::route::{Route, Target},
};

pub(super) struct Exchange {
    method: String,
    path: String,
    headers: Map<String, Value>,
    sent: Value,
    /// `None` if no reply came.
    status: Option<i64>,
    has_reply: bool,
    reply: Value,
}

fn first<'a>(object: Json<'a>, keys: &[&str]) -> Json<'a> {
    keys.iter().map(|key| object.get(key)).find(|value| value.is_set()).unwrap_or_default()
}

/// Undoes base64, and the compression under it.
pub(super) fn unpack(encoded: &str) -> Option<String> {
    inflate(&BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>()).ok()?)
}

fn inflate(bytes: &[u8]) -> Option<String> {
    // Gzip can shrink text a thousand times, and real traffic shrinks far less.
    let most = 150 * bytes.len() as u64;
    source::decode(bytes).and_then(|text| io::read_to_string(io::Read::take(text, most))).ok()
}

/// nock keeps a compressed or binary body in hexadecimal, as one string or as a list of chunks.
fn unpack_hex(body: Json<'_>) -> Option<String> {
    let digits: String = body.str().into_iter().chain(body.strings()).collect();
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let bytes: Vec<_> = digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
    inflate(&bytes).filter(|text| !text.is_empty())
}

/// JSON if it parses, and else a string.
fn value_of(text: &str) -> Value {
    json::parse_value(text.as_bytes()).unwrap_or(text.into())
}

fn body_of(message: Json<'_>) -> Value {
    let body = first(message, &["postData", "body", "content", "jsonBody"]);
    let is_base64 = body.get("encoding").is("base64");
    let packed = body.get("base64_string").str().or(body.get("text").str().filter(|_| is_base64));
    let plain = || body.str().or(first(body, &["text", "string"]).str()).map(Into::into);
    let text = packed.map_or_else(plain, |packed| unpack(&packed));
    text.map_or_else(|| body.to_value(), |text| value_of(&text))
}

/// The body of a recorder that keeps it with no message around it.
fn bare_body(body: Json<'_>) -> Value {
    let text = unpack_hex(body).or_else(|| body.str().map(Into::into));
    text.map_or_else(|| body.to_value(), |text| value_of(&text))
}

/// Recorders write a status as `200`, as `"200 OK"` or as `{"code": 200}`.
fn status_of(message: Json<'_>) -> Option<i64> {
    let number = |status: Json<'_>| {
        let spelled = || status.str()?.split(' ').next()?.parse().ok();
        status.int().or(status.get("code").int()).or_else(spelled)
    };
    fields!(message, "status", "status_code", "statusCode", "code").into_iter().find_map(number)
}

impl Exchange {
    pub(super) fn of(object: Json<'_>) -> Option<Self> {
        let [request, response] = fields!(object, "request", "response");
        // Some keep the method beside the bodies, and not around them.
        let is_flat = object.get("method").is_string() && response.exists();
        let (asking, answering) = if is_flat { (object, object) } else { (request, response) };
        let method = asking.get("method").str()?;
        let url = first(asking, &["url", "uri", "path"]).str()?;
        let headers = first(asking, &["reqheaders", "headers"]);
        let listed = headers
            .items()
            .filter_map(|header| Some((header.get("name").str()?, header.get("value"))));
        let headers = (headers.members().chain(listed))
            .map(|(name, value)| (name.to_lowercase(), value.to_value()));
        let (sent, reply) = if is_flat {
            (bare_body(first(object, &["request", "body"])), bare_body(response))
        } else {
            (body_of(request), body_of(response))
        };
        Some(Self {
            method: method.to_uppercase(),
            path: url[url.find("/v1/").unwrap_or(0)..].to_owned(),
            // A recorder may have filtered out all headers, but hardly just one of these.
            headers: headers
                .filter(|(name, _)| name == "anthropic-beta" || name == "anthropic-version")
                .collect(),
            sent,
            // A browser gives the status 0 to a request that got no reply.
            status: status_of(answering).filter(|status| *status > 0),
            has_reply: response.members().next().is_some() && status_of(answering) != Some(0),
            reply,
        })
    }

    /// Whether it has a reply that cannot be read, and that a verdict would therefore leave out.
    pub(super) fn hides_its_reply(&self) -> bool {
        match (self.status, self.route()) {
            (None, _) => self.has_reply,
            (Some(200), Some(Route::List)) => !self.reply.is_object(),
            (Some(200), Some(Route::Stream { .. })) => !self.reply.is_string(),
            _ => false,
        }
    }

    fn route(&self) -> Option<Route> {
        Target::parse(&self.method, &self.path).map(|target| target.route)
    }

    pub(super) fn is_about_a_session(&self) -> bool {
        self.route().is_some()
    }
}

/// A recorder keeps a stream whole, at the place where it was opened. Its events are put back among
/// the later requests: none of the host's own comes before the request that sent it.
#[derive(Default)]
pub(super) struct Replay {
    requests: usize,
    /// The records of streamed events that are still to come, each with its line.
    streamed: VecDeque<(usize, Value)>,
}

impl Replay {
    /// The records of a capture, each with its line.
    pub(super) fn take(&mut self, line: usize, exchange: &Exchange) -> Vec<(usize, Value)> {
        let Exchange { method, path, headers, sent, status, reply, .. } = exchange;
        let route = exchange.route();
        let id = self.requests;
        let echoes: Vec<_> =
            reply["data"].as_array().into_iter().flatten().map(|echo| &echo["id"]).collect();
        let is_sent = |(_, record): &(usize, Value)| {
            record["frame"]["type"].as_str().is_some_and(|kind| kind.starts_with("user."))
        };
        let is_echo = |(_, record): &(usize, Value)| echoes.contains(&&record["frame"]["id"]);
        let due = match route {
            Some(Route::Send) => self
                .streamed
                .iter()
                .take(LOOKAHEAD)
                .position(is_echo)
                .or(self.streamed.iter().position(is_sent)),
            Some(Route::Archive | Route::Delete | Route::Stream { .. }) => None,
            _ => self.streamed.iter().position(is_sent),
        };
        let mut records: Vec<_> =
            self.streamed.drain(..due.unwrap_or(self.streamed.len())).collect();
        self.requests += 1;
        let request =
            json!({ "id": id, "method": method, "path": path, "headers": headers, "body": sent });
        records.push((line, json!({ "from": "host", "request": request })));
        let is_stream = matches!(route, Some(Route::Stream { .. })) && *status == Some(200);
        let response = json!({ "id": id, "status": status, "body": if is_stream { &Value::Null } else { reply } });
        records.extend(status.map(|_| (line, json!({ "from": "agent", "response": response }))));
        if is_stream {
            self.queue(line, id, reply.as_str().unwrap_or_default());
        } else if route == Some(Route::Send) {
            let echoed = self.streamed.iter().take_while(|record| is_echo(record)).count();
            records.extend(self.streamed.drain(..echoed));
        }
        records
    }

    fn queue(&mut self, line: usize, id: usize, stream: &str) {
        let mut splitter = Splitter::new(usize::MAX);
        let mut sink = |_, piece: Piece<'_>| {
            if let Piece::Data(event) = piece {
                self.streamed.push_back((
                    line,
                    json!({ "from": "agent", "frame": event.json.to_value(), "via": id }),
                ));
            }
        };
        let _ = splitter
            .push(stream.as_bytes().into(), &mut sink)
            .and_then(|()| splitter.finish(&mut sink));
        self.streamed.push_back((line, json!({ "from": "host", "eof": true, "via": id })));
    }

    pub(super) fn finish(&mut self) -> Vec<(usize, Value)> {
        self.streamed.drain(..).collect()
    }
}

/// How far ahead the echo of a send is looked for, which keeps the whole linear.
const LOOKAHEAD: usize = 10_000;
