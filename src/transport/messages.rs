//! The Messages API on a connection.

use super::{
    connection::Connection,
    http::{self, Request},
};
use crate::{
    agent::{
        cli::HALF,
        messages::{self, Reply},
        model::{Content, ModelRequest, Step},
    },
    wire::json,
};

pub(crate) enum Asked {
    /// The model is to answer.
    Message(messages::Request),
    /// It has had its reply.
    Served,
    /// The route is none of this API's.
    Other,
}

pub(crate) fn take(request: &Request, connection: &Connection) -> Asked {
    let path = request.path.split('?').next().unwrap_or_default();
    let reply = match (request.method.as_str(), path) {
        ("POST", "/v1/messages") => match json::parse_value(&request.body) {
            Ok(body) if body["messages"].is_array() => {
                return Asked::Message(messages::Request(body));
            }
            _ => Some(Reply::error(400, true)),
        },
        (method, path) => messages::answer_other(method, path, &request.body),
    };
    reply.map_or(Asked::Other, |reply| {
        write(connection, reply);
        Asked::Served
    })
}

/// Serves an application's own call, if the request is one. `model` gives the step for its prompts.
pub(crate) fn serve(
    request: &Request,
    connection: &Connection,
    mut model: impl FnMut(&ModelRequest<'_>) -> Step,
) -> bool {
    let request = match take(request, connection) {
        Asked::Message(request) => request,
        asked => return matches!(asked, Asked::Served),
    };
    let prompts = request.prompts();
    let mut silence = 0_u64;
    let parts = loop {
        let was_denied = request.reports_a_denial();
        let mut step =
            model(&ModelRequest { prompts: &prompts, cleared: 0, restate: None, was_denied });
        match &mut step {
            Step::Wait(time) => silence = silence.saturating_add(*time),
            Step::Message(blocks) => {
                for block in blocks {
                    if let Content::Tool(call) = &mut block.content
                        && call.id.is_empty()
                    {
                        call.id = format!("toolu_{:016x}", super::random());
                    }
                }
            }
            _ => {}
        }
        let parts = request.reply(&format!("msg_{:016x}", super::random()), &step);
        if !parts.is_empty() {
            break parts;
        }
    };
    for (pause, part) in parts {
        connection.pause(
            pause.saturating_add(std::mem::take(&mut silence)).try_into().unwrap_or(u16::MAX),
        );
        write(connection, part);
    }
    true
}

pub(crate) fn write(connection: &Connection, reply: Reply) {
    let text = |value: &serde_json::Value| value.to_string().replace(HALF, r"\ud83d");
    match reply {
        Reply::Json(status, body) => {
            connection.write(http::response(status, "application/json", text(&body).as_bytes()))
        }
        Reply::Error { status, is_final, text } => {
            connection.write(http::scripted_error(status, is_final, text))
        }
        Reply::Events(events) => {
            let mut bytes = Vec::new();
            for event in &events {
                let kind = event["type"].as_str().unwrap_or_default();
                bytes.extend(
                    if kind == "message_start" { http::STREAM_HEAD } else { "" }.as_bytes(),
                );
                bytes.extend(http::chunk(
                    format!("event: {kind}\ndata: {}\n\n", text(event)).as_bytes(),
                ));
            }
            connection.write(bytes);
            if events.last().is_none_or(|last| last["type"] != "message_stop") {
                return;
            }
            connection.write(http::chunk(b""));
        }
    }
    connection.close();
}
