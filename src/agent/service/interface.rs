//! What goes into the service, and what comes out.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Outcome, agent::model::Step};

/// The session that exists from the start.
pub(crate) const READY_SESSION: &str = "sesn_turnspec";

#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub seed: u64,
    /// The agent behind every id that the host did not create: the body of a create, or its reply.
    pub agent: Option<Value>,
    /// What the ready session has beyond the usual.
    pub is_self_hosted: bool,
    pub has_workflows: bool,
    pub kind: Kind,
    /// It takes no key.
    pub is_logged_out: bool,
}

/// What runs the turns.
#[derive(Clone, Copy, Default)]
pub(crate) enum Kind {
    #[default]
    Model,
    /// A script spells out every event.
    Playback,
}

#[derive(Default)]
pub(crate) struct Request {
    /// It names the reply, and the stream if one is opened.
    pub id: usize,
    pub method: String,
    pub path: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    /// Of a form, the fields that are not files. `None` if it cannot be parsed.
    pub body: Option<Value>,
    pub uploads: Vec<Upload>,
}

pub(crate) struct Upload {
    pub filename: String,
    pub media_type: Option<String>,
    pub content: Vec<u8>,
}

pub(crate) enum Input<'a> {
    Request(&'a Request),
    /// The host has closed this stream.
    Closed(usize),
    /// The model's next step in a session.
    Model(&'a str, Step),
    Time,
    /// The session's next timer fires now, as if its time had come.
    FireTimer(&'a str),
    /// An event of a script's, which gets its routine fields.
    Literal(&'a str, Value),
}

pub(crate) enum Output {
    /// It comes before all else that its request causes.
    Reply(Reply),
    Streamed {
        stream: usize,
        event: Value,
    },
    StreamEnded(usize),
    /// An event has joined a session's own log, where any client could see it.
    Logged {
        session: String,
        event: Value,
    },
    Fact(Fact),
    /// A route that the stand-in lacks, and the real service may well have.
    Gap(String),
}

pub(crate) enum Reply {
    Json(u16, Value),
    File(Vec<u8>),
    Stream,
    /// The connection is cut.
    Lost,
}

/// What helps a script to steer. No verdict rests on it.
#[derive(Debug)]
pub(crate) enum Fact {
    /// `messages` are the ids of those that it answered.
    TurnEnded { messages: Vec<String>, outcome: Outcome },
    /// The model's step does not fit the session, and this part of it was left out or changed.
    Unfit(String),
}

/// What the real service does now and then, and a script can make it do.
#[derive(Default)]
pub(crate) struct Quirks {
    pub page_size: Option<usize>,
    /// As it may with async tools, the session keeps running while calls are open.
    pub runs_on: bool,
    /// Each happens once.
    pub lags: Vec<Lag>,
    /// What the next valid sends get in place of their replies.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lag {
    /// A running session reads as idle.
    Start,
    /// A session whose turn has ended reads as running, and cannot be archived.
    End,
    /// For a host that only polls, the list of a turn that has ended stops short of its last message.
    List,
    /// A subagent's calls come after the idle that names them.
    CrossPost,
    /// A message's deltas stop half-way.
    Deltas,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Failure {
    /// Without one, the connection is cut.
    pub status: Option<u16>,
    /// The events are recorded all the same.
    #[serde(default)]
    pub stored: bool,
}

/// The request has changed nothing.
#[derive(Debug)]
pub(crate) struct Refusal {
    status: u16,
    /// The error's `type`.
    kind: &'static str,
    pub message: String,
}

pub(super) type Answer<T = Value> = Result<T, Refusal>;

pub(super) fn invalid<T>(message: impl Into<String>) -> Answer<T> {
    Err(Refusal::new(400, message.into()))
}

pub(super) fn not_found(what: &str, id: &str) -> Refusal {
    Refusal::new(404, format!("No {what} has the id `{id}`."))
}

impl Refusal {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        let kind = match status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            409 => "conflict_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        Self { status, kind, message: message.into() }
    }

    pub(super) fn of_kind(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn body(&self) -> Value {
        json!({ "type": "error", "error": { "type": self.kind, "message": self.message }, "request_id": "req_turnspec" })
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self::Json(refusal.status, refusal.body())
    }
}
