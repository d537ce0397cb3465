//! What the service's sessions mean to a user, for the screen's rules.
//!
//! A host fetches what it likes, so the gate also records each event as it joins a session's log. Those go
//! through a session model of their own, which therefore has no gaps.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    ConfirmationResult::Allow,
    session::{Session, Source},
};
use crate::{
    Side,
    capture::{self, Record},
    findings::At,
    screen::{Ending, Figures, Happening, Key, Place, Prompt, Spent, Voice, figures, growth},
    wire::{
        json::{Digest, Json, fields, matches, without, without_nulls},
        managed_agents::{Answer, Body, Permission, View, route::Target},
    },
};

#[derive(Default)]
pub(crate) struct Story {
    pub told: Vec<(At, Happening)>,
    sessions: HashMap<String, Logged>,
    /// The events that the host has sent, and that the service has not been seen to accept.
    posted: Vec<Posted>,
    /// The session of each request that has had no reply.
    requests: HashMap<Digest, String>,
    /// Events that were accepted though their request failed. Sending one again is a retry.
    unacknowledged: Vec<(Digest, Value)>,
    accepted: HashSet<String>,
    /// The turn of each event that shows a host how that turn ended.
    endings: HashMap<String, Key>,
    /// The host has sent something, so what is logged is no longer history.
    has_begun: bool,
}

#[derive(Default)]
struct Logged {
    session: Session,
    turns: usize,
    last_message: Option<String>,
    /// By the running turn.
    spent: Spent,
    /// The session's totals when that turn began, and now.
    totals: [Figures; 2],
}

impl Logged {
    fn count_tokens(&mut self, kind: &str, event: Json<'_>) {
        match kind {
            "span.model_request_end" => {
                for (key, tokens) in figures(&event.get("model_usage").to_value()) {
                    *self.spent.main_thread.entry(key).or_default() += tokens;
                }
            }
            "session.usage" => {
                self.totals[1] = figures(&event.get("usage").to_value());
                self.spent.with_subagents = growth(&self.totals[0], &self.totals[1]);
            }
            _ => {}
        }
    }
}

struct Posted {
    at: At,
    request: Digest,
    event: Value,
}

fn text_of(event: Json<'_>) -> Vec<String> {
    let blocks = event.get("content").items().filter_map(|block| block.get("text").str());
    blocks.chain(event.get("description").str()).map(String::from).collect()
}

impl Story {
    /// Takes a record of the traffic. `at` is its position.
    pub(crate) fn record(&mut self, at: At, record: &Record<'_>) {
        match &record.body {
            capture::Body::Request(request) => self.request(at, request.json),
            capture::Body::Response(response) => {
                let [id, status, body] = fields!(response.json, "id", "status", "body");
                let session = self.requests.remove(&id.digest()).unwrap_or_default();
                for event in body.get("data").items() {
                    self.accept(&session, event);
                    self.deliver(at, event);
                }
                let is_success = status.int().is_some_and(|status| status < 300);
                self.unacknowledged.retain(|(request, _)| !is_success || *request != id.digest());
            }
            capture::Body::Frame(frame) => self.deliver(at, frame.json),
            _ => {}
        }
    }

    fn request(&mut self, at: At, request: Json<'_>) {
        let [id, method, path, body] = fields!(request, "id", "method", "path", "body");
        let Some(target) =
            Target::parse(&method.str().unwrap_or_default(), &path.str().unwrap_or_default())
        else {
            return;
        };
        self.requests.insert(id.digest(), target.session.unwrap_or_default());
        for event in body.get("events").items().chain(body.get("initial_events").items()) {
            // The service routes an answer by its call, whatever thread it names.
            let event = without(without_nulls(event.to_value()), &["session_thread_id"]);
            self.posted.retain(|earlier| {
                earlier.event != event || self.requests.contains_key(&earlier.request)
            });
            self.posted.push(Posted { at, request: id.digest(), event });
            self.has_begun = true;
        }
    }

    fn deliver(&mut self, at: At, event: Json<'_>) {
        let turn = event.get("id").str().and_then(|id| self.endings.remove(&*id));
        self.told.extend(turn.map(|turn| (at, Happening::Delivered(turn))));
    }

    /// Takes the echo of an event, wherever it is first seen.
    fn accept(&mut self, session: &str, echo: Json<'_>) {
        let is_new = |id: &_| !self.posted.is_empty() && !self.accepted.contains::<str>(id);
        let Some((id, view)) = echo
            .get("id")
            .id()
            .filter(|id| is_new(&**id))
            .zip(View::decode(echo, Some(Side::Agent)))
        else {
            return;
        };
        let whole = echo.to_value();
        let Some(index) = self.posted.iter().rposition(|posted| matches(&posted.event, &whole))
        else {
            return;
        };
        let Posted { at, request, event } = self.posted.remove(index);
        self.accepted.insert(id.to_string());
        let is_retry = self
            .unacknowledged
            .iter()
            .any(|(other, earlier)| *other != request && *earlier == event);
        self.unacknowledged.push((request, event));
        let text = text_of(echo);
        let happening = match view.body {
            _ if is_retry => None,
            Body::Message | Body::Outcome { .. } => {
                let key = Key(Digest::of(&*id));
                let place = Place::Session(session.to_owned());
                Some(Happening::Prompted(Prompt {
                    key,
                    place,
                    text: text.join("\n"),
                    id: Some(id.into()),
                    queries: true,
                    resumes: true,
                }))
            }
            Body::Interrupt => Some(Happening::Interrupted),
            Body::Answer { call: Some(call), answer: Answer::Confirmation(verdict) } => {
                let message = echo.get("deny_message").str().unwrap_or_default().into();
                Some(Happening::Decided {
                    call: call.into(),
                    allows: verdict == Some(Allow),
                    message,
                    answers: Value::Null,
                })
            }
            Body::Answer { call: Some(call), answer: Answer::Result { is_error, .. } } => {
                Some(Happening::Returned { call: call.into(), text: text.concat(), is_error })
            }
            _ => None,
        };
        self.told.extend(
            happening.into_iter().chain([Happening::Heard(whole)]).map(|happening| (at, happening)),
        );
    }

    /// Takes an event that has joined a session's log.
    pub(crate) fn logged(&mut self, at: At, id: &str, event: Json<'_>) {
        let Some(view) = View::decode(event, Some(Side::Agent)) else { return };
        self.accept(id, event);
        let logged = self.sessions.entry(id.to_owned()).or_default();
        let turn = Key(Digest::of((id, logged.turns)));
        logged.session.receive(
            at,
            &view,
            Source::Stream { connection: Digest::default(), target: None },
            true,
        );
        logged.count_tokens(&view.type_name, event);
        let mut told =
            Vec::from_iter(logged.session.turn.is_some().then_some(Happening::Working(turn)));
        if view.type_name == "agent.message" {
            let voice = if view.thread.is_none() && logged.session.turn.is_some() {
                Voice::Answer
            } else {
                Voice::Optional
            };
            told.extend(text_of(event).into_iter().map(|text| Happening::Said {
                turn: Some(turn),
                text,
                voice,
            }));
            self.endings.extend(view.id.as_deref().map(|id| (id.to_owned(), turn)));
            // Only the last message is the answer.
            if let Some(earlier) =
                std::mem::replace(&mut logged.last_message, view.id.as_deref().map(str::to_owned))
            {
                self.endings.remove(&earlier);
            }
        }
        let call = match &view.body {
            Body::Call { .. } => view.id.as_deref(),
            Body::Answer { call, .. } => call.as_deref(),
            _ => None,
        };
        if let Some((id, call)) = call.and_then(|id| Some((id, logged.session.calls.known(id)?))) {
            // Only history bars an answered call: a tool that is still running began in good faith.
            let is_history = !self.has_begun && call.echoed.result.is_some();
            let is_permitted = match call.permission() {
                Some(Permission::Ask) => matches!(call.verdict(), Some((Allow, _))),
                permission => permission != Some(Permission::Deny),
            };
            if matches!(view.body, Body::Call { .. }) && call.permission() == Some(Permission::Ask)
            {
                let tool = event.get("name").str().unwrap_or_default().into();
                told.push(Happening::Asked { call: id.to_owned(), tool, input: Value::Null });
            }
            told.push(Happening::Call {
                id: id.to_owned(),
                is_runnable: is_permitted && !is_history,
            });
        }
        for ended in logged.session.finished.drain(..) {
            let prompts = ended.messages.iter().map(|id| Key(Digest::of(&**id))).collect();
            told.push(Happening::Ended(Ending {
                turn,
                prompts,
                outcome: ended.outcome,
                structured: None,
                is_final_only: false,
                spent: std::mem::take(&mut logged.spent),
            }));
            logged.totals[0] = logged.totals[1].clone();
            self.endings.extend(view.id.as_deref().map(|id| (id.to_owned(), turn)));
            logged.last_message = None;
            logged.turns += 1;
        }
        self.told.extend(told.into_iter().map(|happening| (at, happening)));
    }
}
