//! An HTTP exchange as a HAR file or a cassette keeps it, and the records that a run of them make.

use std::{collections::VecDeque, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{piece::Piece, source, split::Splitter};
use crate::wire::{
    json::{self, Json},
    managed_agents::route::{Route, Target},
};

pub(super) struct Exchange {
    method: String,
    path: String,
    headers: Map<String, Value>,
    sent: Value,
    /// `None` if no reply came.
    status: Option<i64>,
    reply: Value,
}

fn first<'a>(object: Json<'a>, keys: &[&str]) -> Json<'a> {
    keys.iter().map(|key| object.get(key)).find(|own| own.is_set()).unwrap_or_default()
}

/// Undoes base64, and the compression under it.
pub(super) fn unpack(encoded: &str) -> Option<String> {
    let bytes =
        BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>()).ok()?;
    // Gzip can shrink text a thousand times, and real traffic shrinks far less.
    let most = 100 * encoded.len() as u64;
    source::decode(&bytes[..]).and_then(|text| io::read_to_string(io::Read::take(text, most))).ok()
}

/// JSON if it parses, and else a string.
fn body_of(message: Json<'_>) -> Value {
    let body = first(message, &["postData", "body", "content"]);
    let packed = body
        .get("base64_string")
        .str()
        .or(body.get("text").str().filter(|_| body.get("encoding").is("base64")));
    let plain = || body.str().or(first(body, &["text", "string"]).str()).map(Into::into);
    match packed.map_or_else(plain, |packed| unpack(&packed)) {
        Some(text) => {
            json::parse(text.as_bytes(), |parsed| parsed.json.to_value()).unwrap_or(text.into())
        }
        None => body.to_value(),
    }
}

impl Exchange {
    pub(super) fn of(object: Json<'_>) -> Option<Self> {
        let [request, response] = object.fields(["request", "response"]);
        // Some keep the method beside the bodies, and not around them.
        let is_flat = object.get("method").is_string() && response.exists();
        let (asking, answering) = if is_flat { (object, object) } else { (request, response) };
        let (method, url) =
            (asking.get("method").str()?, first(asking, &["url", "uri", "path"]).str()?);
        let status = first(answering, &["status", "status_code", "code"]);
        let listed = asking
            .get("headers")
            .items()
            .filter_map(|own| Some((own.get("name").str()?, own.get("value"))));
        let headers = asking
            .get("headers")
            .members()
            .chain(listed)
            .map(|(name, value)| (name.to_lowercase(), value.to_value()));
        let (sent, reply) = if is_flat {
            (request.to_value(), response.to_value())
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
            status: status.int().or(status.get("code").int()).filter(|status| *status > 0),
            reply,
        })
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
        let Exchange { method, path, headers, sent, status, reply } = exchange;
        let (route, id) = (exchange.route(), self.requests);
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
