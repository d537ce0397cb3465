//! `turnspec agent --url`: plays scenarios against somebody else's Managed Agents server, one at a time. The
//! gate is the host, and the server's model if the server asks for one.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    options::{Gate, Server},
    state::{Flow, State, Stop},
    suite::Failure,
};
use crate::{
    Side,
    agent::{
        messages::{Reply, Request},
        model::{Content, Step as ModelStep},
    },
    capture::{
        self,
        observed::{Awaited, Observed},
        writer,
    },
    check::run::{Item, Run, SKIPPED_ON_REQUEST, Status},
    script::{
        model_step,
        scenario::Scenario,
        step::{Op, Sight, Step},
    },
    transport::{
        client::{self, Client},
        connection::Connection,
        http::{Arrival, RequestReader},
        listener::Listener,
        messages::{self, Asked},
        random,
    },
    wire::{json, text::clip},
};

const CUSTOM_TOOL: &str = "lookup";
const TICK: Duration = Duration::from_millis(20);

enum Event {
    /// The data of an event of the stream that this request opened, or its end.
    Streamed(u64, Option<String>),
    Asked(Connection, Request),
}

/// One scenario under way.
struct Play<'a> {
    gate: &'a Gate,
    client: &'a Client,
    channel: &'a (mpsc::SyncSender<Event>, mpsc::Receiver<Event>),
    state: State,
    /// It tells this scenario's stream and prompts from an earlier one's.
    token: u64,
    requests: usize,
    session: String,
    asked: Option<(Connection, Request)>,
    /// The custom calls that have no result.
    open_calls: Vec<Value>,
    /// The ids of the messages that no turn has taken up.
    queued: Vec<Value>,
    is_running: bool,
}

/// Why a server cannot be made to play it.
fn obstacle(scenario: &Scenario) -> Option<&'static str> {
    let is_plain = |content: &Content| match content {
        Content::Tool(call) => call.name == "$CUSTOM" && !call.asks.is_scripted() && !call.denied,
        Content::Text(_) | Content::Thinking(_) => true,
    };
    scenario.steps.iter().find_map(|step| match step {
        Step::Agent(_) => Some("another server cannot be made to write literal events, or to fail"),
        Step::Conversation(_) | Step::Op(Op::Restart {} | Op::Shutdown {}) => {
            Some("it is about the host's own conduct")
        }
        Step::Op(Op::DefineOutcome { .. }) => Some("another server's grader cannot be scripted"),
        Step::Model(step) => match model_step::parse(step).ok()? {
            ModelStep::Message(blocks) if blocks.iter().all(|block| is_plain(&block.content)) => {
                None
            }
            ModelStep::Message(_) => Some("it has the server run a tool or a subagent"),
            ModelStep::Wait(_) | ModelStep::Retry { .. } | ModelStep::Error { .. } => None,
            _ => Some("the Messages API cannot bring this about"),
        },
        _ => None,
    })
}

impl Gate {
    pub(crate) fn run_on(
        &self,
        server: &Server,
        scenarios: &[Scenario],
        progress: impl Fn(&Item),
    ) -> Result<Run, Failure> {
        let channel = mpsc::sync_channel(64);
        let sender = channel.0.clone();
        let serve = move |connection: &Connection, arrival| match arrival {
            Arrival::Request(request) => match messages::take(&request, connection) {
                Asked::Message(request) => {
                    let _ = sender.send(Event::Asked(connection.clone(), request));
                }
                Asked::Served | Asked::Other => connection.close(),
            },
            _ => connection.close(),
        };
        let port = server.model_port;
        let _api = Listener::start(port, RequestReader::new(self.timeout), serve)
            .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
        let mut items = Vec::new();
        for scenario in scenarios {
            let on_request = self.skipped.contains(&scenario.name).then_some(SKIPPED_ON_REQUEST);
            items.push(match on_request.or(obstacle(scenario)) {
                Some(reason) => {
                    self.unplayed(&scenario.name, &scenario.note, Status::Skip, reason.to_owned())
                }
                None => self.play_on(&server.client, scenario, &channel)?,
            });
            if let Some(item) = items.last() {
                progress(item);
            }
        }
        Ok(Run { items, ..Run::default() })
    }

    fn play_on(
        &self,
        client: &Client,
        scenario: &Scenario,
        channel: &(mpsc::SyncSender<Event>, mpsc::Receiver<Event>),
    ) -> Result<Item, String> {
        let state = State::new(self.recorder(scenario));
        let mut play = Play {
            gate: self,
            client,
            channel,
            state,
            token: random(),
            requests: 0,
            session: String::new(),
            asked: None,
            open_calls: Vec::new(),
            queued: Vec::new(),
            is_running: false,
        };
        let ending = play
            .open()
            .and_then(|()| scenario.steps.iter().try_for_each(|step| play.step(step)))
            .and_then(|()| play.finish());
        if !play.session.is_empty() {
            let _ = client.call(
                "DELETE",
                &format!("/v1/sessions/{}", play.session),
                &Value::Null,
                self.timeout,
            );
        }
        match ending {
            Err(Stop::Broken(why)) => Err(why),
            _ => Ok(self.keep(self.judge_capture(
                &scenario.name,
                &scenario.note,
                play.state.recorder.finish().0,
                String::new(),
            ))),
        }
    }
}

impl Play<'_> {
    fn request(&mut self, method: &str, path: &str, body: &Value) -> Value {
        let record = capture::http::request(self.requests, method, path, &client::headers(), body);
        self.requests += 1;
        self.state.recorder.add(Side::Host, format_args!(r#""request":{record}"#));
        record
    }

    fn respond(
        &mut self,
        request: &Value,
        reply: Result<(u16, Value), ureq::Error>,
    ) -> Flow<Value> {
        let route = format!(
            "{} {}",
            request["method"].as_str().unwrap_or_default(),
            request["path"].as_str().unwrap_or_default()
        );
        let (status, body) = match reply {
            Ok(reply) => reply,
            Err(ureq::Error::Timeout(_)) => return self.time_out(),
            Err(error) if self.requests == 1 => {
                return Err(Stop::Broken(format!("cannot reach the server: {error}")));
            }
            Err(error) => return self.refused(0, format!("{route} gets no reply: {error}")),
        };
        self.state.recorder.add(
            Side::Agent,
            format_args!(r#""response":{}"#, capture::http::response(request, status, &body)),
        );
        match status {
            200..300 => Ok(body),
            _ => self.refused(
                status,
                format!(
                    "{route} gets status {status}: {}",
                    body["error"]["message"].as_str().unwrap_or_default()
                ),
            ),
        }
    }

    fn refused<T>(&mut self, status: u16, why: String) -> Flow<T> {
        self.state.observe(Observed::Refused { status, why: clip(&why, 240) });
        Err(Stop::Stuck)
    }

    fn time_out<T>(&mut self) -> Flow<T> {
        let after_ms = self.gate.timeout.as_millis() as u64;
        self.state.observe(Observed::TimedOut {
            awaited: Awaited::Agent,
            after_ms,
            standing: String::new(),
        });
        Err(Stop::Stuck)
    }

    fn call(&mut self, method: &str, path: &str, body: Value) -> Flow<Value> {
        let request = self.request(method, path, &body);
        self.respond(&request, self.client.call(method, path, &body, self.gate.timeout))
    }

    fn create(&mut self, path: &str, body: Value) -> Flow<String> {
        match self.call("POST", path, body)?["id"].as_str() {
            Some(id) if id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) => {
                Ok(id.to_owned())
            }
            _ => self.refused(200, format!("POST {path} is answered without an id")),
        }
    }

    fn open(&mut self) -> Flow {
        let tool = json!({ "type": "custom", "name": CUSTOM_TOOL, "description": "Looks up the weather.", "input_schema": { "type": "object" } });
        let agent = self.create(
            "/v1/agents",
            json!({ "name": "turnspec", "model": "claude-sonnet-5", "tools": [tool] }),
        )?;
        let environment = self.create(
            "/v1/environments",
            json!({ "name": format!("turnspec-{:x}", self.token), "config": { "type": "cloud" } }),
        )?;
        self.session =
            self.create("/v1/sessions", json!({ "agent": agent, "environment_id": environment }))?;
        let path = format!("/v1/sessions/{}/events/stream", self.session);
        let token = self.token;
        let sender = self.channel.0.clone();
        let request = self.request("GET", &path, &Value::Null);
        let status = self.client.stream(&path, self.gate.timeout, move |data| {
            sender.send(Event::Streamed(token, data)).is_ok()
        });
        self.respond(&request, status.map(|status| (status, Value::Null))).map(drop)
    }

    fn send(&mut self, event: Value) -> Flow<Value> {
        self.call(
            "POST",
            &format!("/v1/sessions/{}/events", self.session),
            json!({ "events": [event] }),
        )
    }

    fn step(&mut self, step: &Step) -> Flow {
        match step {
            Step::Op(Op::Send { id, text, .. }) => {
                let text = format!(
                    "{} ({:x})",
                    text.clone().unwrap_or_else(|| format!("This is message {id}.")),
                    self.token
                );
                let reply = self.send(json!({ "type": "user.message", "content": [{ "type": "text", "text": text }] }))?;
                self.queued.extend(reply["data"][0].get("id").cloned());
                self.is_running = true;
                self.wait(Self::is_at_rest)
            }
            Step::Op(Op::Interrupt {}) if self.is_running => {
                self.asked = None;
                self.open_calls.clear();
                self.send(json!({ "type": "user.interrupt" })).map(drop)
            }
            Step::Op(Op::ToolResult { text, is_error, .. }) => {
                self.wait(Self::is_at_rest).and_then(|()| self.return_result(text, *is_error))
            }
            Step::Model(step) => {
                self.wait(Self::is_at_rest).map(|()| self.answer(model_step::parse(step).ok()))
            }
            Step::Sees(Sight::TurnEnd { .. } | Sight::ToolCall { .. }) => {
                self.wait(Self::is_at_rest)
            }
            _ => Ok(()),
        }
    }

    /// Whether the next move is the model's or the host's.
    fn is_at_rest(&self) -> bool {
        !self.is_running || self.asked.is_some() || !self.open_calls.is_empty()
    }

    fn return_result(&mut self, text: &str, is_error: bool) -> Flow {
        if self.open_calls.is_empty() {
            return Ok(());
        }
        let call = self.open_calls.remove(0);
        let content =
            Vec::from_iter((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
        self.send(json!({ "type": "user.custom_tool_result", "custom_tool_use_id": call, "content": content, "is_error": is_error })).map(drop)
    }

    /// A server that has no use for our model never asks, and its turns are judged all the same.
    fn answer(&mut self, step: Option<ModelStep>) {
        let Some((connection, request)) =
            self.asked.take_if(|_| !matches!(step, Some(ModelStep::Wait(_))))
        else {
            return;
        };
        let mut step = step.unwrap_or_else(|| ModelStep::text("OK."));
        // The server may have put the tool under a longer name.
        let name = request
            .tools()
            .filter_map(|tool| tool["name"].as_str())
            .find(|name| name.ends_with(CUSTOM_TOOL));
        if let ModelStep::Message(blocks) = &mut step {
            for block in blocks {
                if let Content::Tool(call) = &mut block.content {
                    call.id = format!("toolu_{:x}", random());
                    call.name = name.unwrap_or(CUSTOM_TOOL).to_owned();
                }
            }
        }
        let parts = request.reply(&format!("msg_{:x}", random()), &step);
        for (_, part) in parts {
            messages::write(&connection, part);
        }
    }

    /// Brings every turn to a plain end, and lists the log, which must agree with the stream.
    fn finish(&mut self) -> Flow {
        const MOST_ROUNDS: usize = 50;
        for _ in 0..MOST_ROUNDS {
            self.wait(Self::is_at_rest)?;
            if !self.is_running {
                self.call("GET", &format!("/v1/sessions/{}/events", self.session), Value::Null)?;
                self.state.observe(Observed::Finished);
                return Ok(());
            }
            self.answer(Some(ModelStep::text("OK.")));
            self.return_result("Rain.", false)?;
        }
        self.time_out()
    }

    fn wait(&mut self, is_over: fn(&Self) -> bool) -> Flow {
        let started = Instant::now();
        while !is_over(self) {
            if self.gate.is_interrupted() {
                return Err(Stop::Broken("the run was interrupted".to_owned()));
            } else if started.elapsed() > self.gate.timeout {
                return self.time_out();
            }
            match self.channel.1.recv_timeout(TICK) {
                Ok(Event::Streamed(token, data)) if token == self.token => self.receive(data)?,
                Ok(Event::Asked(connection, request))
                    if request.0.to_string().contains(&format!("{:x}", self.token)) =>
                {
                    self.asked = Some((connection, request))
                }
                Ok(Event::Asked(connection, _)) => {
                    messages::write(&connection, Reply::error(400, true))
                }
                Ok(Event::Streamed(..)) | Err(_) => {}
            }
        }
        Ok(())
    }

    fn receive(&mut self, data: Option<String>) -> Flow {
        /// The three requests that create things come first.
        const STREAM: usize = 3;
        let Some(data) = data else {
            self.state.recorder.add(Side::Agent, format_args!(r#""eof":true,"via":{STREAM}"#));
            return self
                .refused(0, "the server ends the stream in the middle of a turn".to_owned());
        };
        self.state.spend_of_agent(data.len())?;
        self.state.recorder.add(
            Side::Agent,
            format_args!(r#"{},"via":{STREAM}"#, writer::wire_line(format!("{data}\n").as_bytes())),
        );
        let event = json::parse_value(data.as_bytes()).unwrap_or_default();
        self.queued.retain(|id| *id != event["id"]);
        match (event["type"].as_str().unwrap_or_default(), event["stop_reason"]["type"].as_str()) {
            ("agent.custom_tool_use", _) => self.open_calls.push(event["id"].clone()),
            ("session.status_idle", Some("requires_action")) => {}
            // A server that gives up drops what is queued.
            ("session.status_idle", Some("end_turn")) => self.is_running = !self.queued.is_empty(),
            ("session.status_idle" | "session.status_terminated" | "session.deleted", _) => {
                self.is_running = false
            }
            _ => {}
        }
        Ok(())
    }
}
