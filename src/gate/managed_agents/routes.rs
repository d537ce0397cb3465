//! Answers each request, and records the exchange without its credentials.

use serde_json::{Map, Value, json};

use super::{SESSION, Service, Status, Stream, listing, now};
use crate::{
    Side,
    gate::{state::State, stop::Flow},
    transport::{
        connection::Connection,
        http::{self, Request},
    },
    wire::{
        json,
        managed_agents::route::{Route, Target, names_beta},
    },
};

/// Only these reach a capture. Anything else could hold a key, a cookie or a repository's token.
const RECORDED_HEADERS: [&str; 2] = ["anthropic-beta", "anthropic-version"];
const RECORDED_QUERY: [&str; 7] =
    ["beta", "limit", "page", "order", "types", "created_at", "event_deltas"];

pub(super) fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message }, "request_id": "req_turnspec" })
}

/// A status with its body.
type Reply = (u16, Value);

fn refusal(status: u16, message: &str) -> Reply {
    (status, error(status, message))
}

fn record(id: usize, request: &Request, route: Option<Route>, body: &Value) -> Value {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let query: Vec<_> = query
        .split('&')
        .filter(|pair| {
            RECORDED_QUERY.contains(&pair.split(['=', '[', '%']).next().unwrap_or_default())
        })
        .collect();
    let header = |name: &&str| {
        Some((
            name.to_string(),
            request.header(name).map(str::to_owned).reduce(|all, more| all + "," + &more)?.into(),
        ))
    };
    let mut record = json!({
        "id": id,
        "method": request.method,
        "path": if query.is_empty() { path.to_owned() } else { format!("{path}?{}", query.join("&")) },
        "headers": RECORDED_HEADERS.iter().filter_map(header).collect::<Map<_, _>>(),
    });
    // Empty headers would mean that none were recorded.
    record["headers"]["host"] = "localhost".into();
    match route {
        Some(Route::Send) => record["body"] = body.clone(),
        Some(Route::Create) if body["initial_events"].is_array() => {
            record["body"] = json!({ "initial_events": body["initial_events"] })
        }
        _ => {}
    }
    record
}

impl Service {
    pub(super) fn serve(
        &mut self,
        connection: &Connection,
        request: &Request,
        state: &mut State,
    ) -> Flow {
        state.spend(request.body.len())?;
        let body = json::parse(&request.body, |parsed| parsed.json.to_value()).unwrap_or_default();
        let target = Target::parse(&request.method, &request.path);
        let record =
            record(connection.id, request, target.as_ref().map(|target| target.route), &body);
        state.transcript.add(0, Side::Host, format_args!(r#""request":{record}"#));
        state.last_heard =
            Some(crate::wire::text::clip(&format!("{} {}", request.method, record["path"]), 160));

        let has_key =
            request.header("x-api-key").chain(request.header("authorization")).next().is_some();
        let reply = match target {
            _ if !has_key => refusal(401, "No API key was given."),
            None => self.provision(request, &body),
            Some(_)
                if !request.header("anthropic-beta").any(names_beta)
                    || self.status == Status::Deleted =>
            {
                refusal(404, "Not found.")
            }
            Some(target) => match target.route {
                Route::Stream { .. } => return self.open_stream(connection, target, state),
                Route::Send => return self.send(connection, &body, false, state),
                Route::Create => return self.create(connection, &body, state),
                _ => self.answer(&target),
            },
        };
        respond(connection, reply, state)
    }

    fn answer(&mut self, target: &Target) -> Reply {
        self.is_polling |= matches!(target.route, Route::List | Route::Retrieve);
        match target.route {
            Route::List => match listing::page(&self.log, target, self.settings.page_size) {
                Ok(page) => (200, page),
                Err(message) => refusal(400, &message),
            },
            Route::Retrieve
                if self.status == Status::Running && self.settings.lag.take() == Some(true) =>
            {
                (200, self.session(Status::Idle))
            }
            Route::Retrieve | Route::Update => (200, self.session(self.status)),
            Route::Archive | Route::Delete if self.status == Status::Running => {
                refusal(400, "The session is running; interrupt it first.")
            }
            Route::Archive | Route::Delete => {
                self.refusals.logged(&json!({ "type": "session.status_terminated", "id": "" }));
                self.status =
                    if target.route == Route::Archive { Status::Archived } else { Status::Deleted };
                (
                    200,
                    if target.route == Route::Archive {
                        self.session(self.status)
                    } else {
                        json!({ "id": SESSION, "type": "session_deleted" })
                    },
                )
            }
            Route::Threads => (200, json!({ "data": self.threads(), "next_page": null })),
            _ => refusal(404, "The stand-in has no such route."),
        }
    }

    fn session(&self, status: Status) -> Value {
        let name = match status {
            Status::Idle => "idle",
            Status::Running => "running",
            Status::Rescheduling => "rescheduling",
            _ => "terminated",
        };
        json!({
            "id": SESSION, "type": "session", "status": name, "title": null, "agent": self.agent(), "environment_id": "env_turnspec",
            "async_tools": { "type": if self.settings.async_tools == Some(true) { "enabled" } else { "disabled" } },
            "budget": null, "metadata": {}, "outcome_evaluations": [], "resources": [], "vault_ids": [],
            "stats": { "active_seconds": 0, "duration_seconds": 0 }, "usage": { "input_tokens": 0, "output_tokens": 0 },
            "created_at": now(), "updated_at": now(), "archived_at": (status == Status::Archived).then(now),
        })
    }

    fn agent(&self) -> Value {
        let tool = json!({ "type": "custom", "name": self.tool.as_deref().unwrap_or(super::TOOL), "description": "Looks something up.", "input_schema": { "type": "object" } });
        json!({
            "id": "agent_turnspec", "type": "agent", "version": 1, "name": "stand-in", "description": null, "system": null,
            "model": { "id": "claude-stand-in", "speed": "standard" }, "tools": [tool], "mcp_servers": [], "skills": [], "multiagent": null,
        })
    }

    fn threads(&self) -> Vec<Value> {
        let thread = |id: &Value, parent: Option<&str>| {
            let last =
                self.log.iter().rev().filter(|event| event["session_thread_id"] == *id).find_map(
                    |event| event["type"].as_str()?.strip_prefix("session.thread_status_"),
                );
            json!({ "id": id, "type": "session_thread", "session_id": SESSION, "parent_thread_id": parent, "status": last.unwrap_or("idle"), "agent": self.agent(), "created_at": now(), "updated_at": now(), "archived_at": null })
        };
        let created = self.log.iter().filter(|event| event["type"] == "session.thread_created");
        [thread(&json!("sthr_primary"), None)]
            .into_iter()
            .chain(created.map(|event| thread(&event["session_thread_id"], Some("sthr_primary"))))
            .collect()
    }

    /// Agents and environments, for hosts that set up their own first.
    fn provision(&mut self, request: &Request, body: &Value) -> Reply {
        let path = request.path.split('?').next().unwrap_or_default();
        let (mut resource, kind) = match path.split('/').nth(2) {
            Some("agents") => {
                let custom = body["tools"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|tool| tool["type"] == "custom");
                self.tool = custom
                    .and_then(|tool| tool["name"].as_str())
                    .map(str::to_owned)
                    .or(self.tool.take());
                (self.agent(), "agent")
            }
            Some("environments") => (
                json!({ "id": "env_turnspec", "type": "environment", "name": "stand-in", "description": "", "config": { "type": "cloud" } }),
                "environment",
            ),
            _ => return refusal(404, "The stand-in has no such route."),
        };
        crate::wire::json::fill(
            &mut resource,
            json!({ "metadata": {}, "created_at": now(), "updated_at": now(), "archived_at": path.ends_with("/archive").then(now) }),
        );
        match (request.method.as_str(), path.split('/').nth(3)) {
            ("DELETE", _) => {
                (200, json!({ "id": resource["id"], "type": format!("{kind}_deleted") }))
            }
            ("GET", None) => (200, json!({ "data": [resource], "next_page": null })),
            _ => (200, resource),
        }
    }

    fn create(&mut self, connection: &Connection, body: &Value, state: &mut State) -> Flow {
        // A session that the host has just made cannot have the scenario's history.
        if !state.user.has_prompted() {
            self.log.clear();
        }
        match body["initial_events"].is_array() {
            true => {
                self.send(connection, &json!({ "events": body["initial_events"] }), true, state)
            }
            false => respond(connection, (200, self.session(self.status)), state),
        }
    }

    fn open_stream(&mut self, connection: &Connection, target: Target, state: &mut State) -> Flow {
        state.transcript.add(
            0,
            Side::Agent,
            format_args!(r#""response":{{"id":{},"status":200}}"#, connection.id),
        );
        connection.write([http::STREAM_HEAD.as_bytes(), &http::chunk(b": connected\n\n")].concat());
        self.streams.insert(
            connection.id,
            Stream { connection: connection.clone(), target, held: Vec::new() },
        );
        Ok(())
    }

    fn send(
        &mut self,
        connection: &Connection,
        body: &Value,
        creates: bool,
        state: &mut State,
    ) -> Flow {
        let objection = self.refusals.objection(body).filter(|(rule, _)| {
            *rule != "action/message-while-blocked" || self.settings.async_tools != Some(true)
        });
        let failure = if objection.is_none() && !self.failures.is_empty() {
            Some(self.failures.remove(0))
        } else {
            None
        };
        let is_stored = objection.is_none() && failure.is_none_or(|failure| failure.stored);
        self.refusals.reply(if is_stored { 200 } else { 400 }, Value::Null);
        let events = body["events"].as_array().filter(|_| is_stored).map_or(&[][..], Vec::as_slice);
        let echoes: Vec<_> =
            events.iter().filter(|event| event.is_object()).map(|event| self.echo(event)).collect();
        let reply = match (&objection, failure.map(|failure| failure.status)) {
            (Some(("action/message-while-blocked", _)), _) => {
                let ids: Vec<_> = self.blocked_on.iter().filter_map(Value::as_str).collect();
                Some(refusal(
                    400,
                    &format!("The session is waiting on responses to events [{}].", ids.join(", ")),
                ))
            }
            (Some((_, reason)), _) => Some(refusal(400, reason)),
            (None, Some(status)) => status.map(|status| refusal(status, "Please try again.")),
            (None, None) if creates => Some((200, self.session(Status::Running))),
            (None, None) => Some((200, json!({ "data": echoes }))),
        };
        match reply {
            Some(reply) => respond(connection, reply, state)?,
            None => connection.close(),
        }
        events.iter().zip(echoes).try_for_each(|(event, echo)| self.accept(event, echo, state))?;
        self.stored.extend(events.iter().filter(|_| failure.is_some()).cloned());
        self.repeat_idle(events, state);
        Ok(())
    }
}

fn respond(connection: &Connection, (status, body): Reply, state: &mut State) -> Flow {
    let response = http::response(status, &body);
    // A poll gets the whole log each time, and the transcript keeps every copy.
    state.spend(response.len())?;
    state.transcript.add(
        0,
        Side::Agent,
        format_args!(
            r#""response":{}"#,
            json!({ "id": connection.id, "status": status, "body": body })
        ),
    );
    connection.write(response);
    connection.close();
    Ok(())
}
