//! The stand-in for the Managed Agents service: one session, as an event log behind HTTP.

mod events;
mod listing;
mod refusals;
mod routes;

use std::{
    collections::{BTreeMap, HashSet},
    io,
    net::TcpStream,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    stand_in::{Site, StandIn},
    state::State,
    stop::{Awaited, Fault, Flow},
};
use crate::{
    Evidence, Side,
    check::gate_rules::BAD_REQUEST,
    script::{
        agent_step::{AgentStep, Failure, Settings},
        step::Step,
    },
    transport::{
        connection::Connection,
        environment::Environment,
        http::{self, BadRequest, Request, Timed},
    },
    wire::managed_agents::route::Target,
};

const SESSION: &str = "sesn_turnspec";
/// The custom tool that scenarios call, unless the host provisions an agent with one of its own.
const TOOL: &str = "lookup";

pub(super) enum Message {
    Request(Request),
    Bad(BadRequest),
    Closed,
}

struct Stream {
    connection: Connection,
    target: Target,
    /// Output that is to go out in one write with what follows.
    held: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Service {
    log: Vec<Value>,
    refusals: refusals::Refusals,
    /// By the id of their request.
    streams: BTreeMap<usize, Stream>,
    /// The host has polled since its last prompt, or since its streams were dropped.
    is_polling: bool,
    status: Status,
    /// The ids that the latest idle waits on.
    blocked_on: Vec<Value>,
    denied: HashSet<String>,
    /// The labels of the messages that the running turn has taken.
    turn: Vec<String>,
    /// Messages that the script does not know, and that have not been answered.
    unscripted: usize,
    settings: Settings,
    /// What the next sends get in place of their replies.
    failures: Vec<Failure>,
    /// The events of a send that was recorded although it failed, so that a retry is no resend.
    stored: Vec<Value>,
    tool: Option<String>,
    ids: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Idle,
    Running,
    Rescheduling,
    Terminated,
    Archived,
    Deleted,
}

impl StandIn for Service {
    type Message = Message;

    fn read(stream: &TcpStream, timeout: Duration, tell: &dyn Fn(Message) -> bool) {
        // Clients open connections in advance, and may never use them.
        if stream.peek(&mut [0]).is_ok_and(|length| length > 0) {
            // The deadline comes before that of the step which waits for this request.
            let request = http::read_request(Timed(stream, Instant::now() + timeout / 2));
            tell(request.map_or_else(Message::Bad, Message::Request));
            let _ = stream
                .set_read_timeout(None)
                .and_then(|()| io::copy(&mut &*stream, &mut io::sink()));
            tell(Message::Closed);
        }
    }

    fn install(site: &Site<'_>, environment: &mut Environment) -> io::Result<(Self, Value)> {
        environment.command.env("TURNSPEC_SESSION", SESSION);
        let start = json!({
            "op": "start", "protocol": site.gate.protocol,
            "base_url": format!("http://{}", site.address), "session_id": SESSION,
        });
        Ok((Self::default(), start))
    }

    fn handle(&mut self, connection: &Connection, message: Message, state: &mut State) -> Flow {
        state.was_contacted = true;
        match message {
            Message::Request(request) => return self.serve(connection, &request, state),
            Message::Bad(bad) => {
                state.spend(1 << 20)?;
                connection.write(http::response(
                    bad.status(),
                    &routes::error(bad.status(), &format!("The request {bad}.")),
                ));
                connection.close();
                let fault = Fault::new(&BAD_REQUEST, Evidence::Wire, format!("a request {bad}"));
                state.faults.push(Fault {
                    only_warns: bad == BadRequest::Abandoned,
                    mark: Some(state.transcript.latest()),
                    ..fault
                });
            }
            Message::Closed if self.streams.remove(&connection.id).is_some() => {
                state.transcript.add(
                    0,
                    Side::Host,
                    format_args!(r#""eof":true,"via":{}"#, connection.id),
                );
            }
            Message::Closed => {}
        }
        Ok(())
    }

    fn approach(&mut self, _: &Step, _: &mut State) -> Flow<Awaited> {
        Ok(None)
    }

    fn perform(&mut self, step: &Step, state: &mut State) -> Flow {
        let Step::Agent(step) = step else { return Ok(()) };
        let (Settings { page_size, crlf, async_tools, lag }, now) =
            (step.set.clone(), &self.settings);
        self.settings = Settings {
            page_size: page_size.or(now.page_size),
            crlf: crlf.or(now.crlf),
            async_tools: async_tools.or(now.async_tools),
            lag: lag.or(now.lag),
        };
        self.failures.extend(step.response);
        if let Some(event) = &step.frame {
            self.scripted_event(event, step, state);
        }
        if let Some(text) = &step.text {
            self.broadcast(&format!("{text}\n\n"), None, step, state);
        }
        if step.eof || step.cut {
            self.drop_streams(step.eof, state);
        }
        Ok(())
    }

    fn settle(&mut self, is_script_over: bool, state: &mut State) -> Flow {
        self.streams.values_mut().for_each(Stream::flush);
        let is_free = self.turn.is_empty()
            && self.blocked_on.is_empty()
            && matches!(self.status, Status::Idle | Status::Running);
        if self.unscripted > 0
            && is_free
            && self.is_heard()
            && (is_script_over || state.user.has_adapter)
        {
            self.unscripted = 0;
            events::plain_turn()
                .into_iter()
                .for_each(|event| self.emit(event, &AgentStep::default(), state));
        }
        Ok(())
    }

    fn is_heard(&self) -> bool {
        self.is_polling || self.streams.values().any(|stream| stream.target.thread.is_none())
    }

    fn is_owed(&self, pattern: &Value, _: &mut State) -> Flow<bool> {
        Ok(!pattern["custom_tool_use_id"].as_str().is_some_and(|call| self.denied.contains(call)))
    }

    fn answered(event: &Value) -> Option<(&Value, &Value)> {
        Some((event.get("tool_use_id").or(event.get("custom_tool_use_id"))?, &event["type"]))
    }

    fn is_drained(&self) -> bool {
        self.streams.is_empty()
    }

    fn interrupt() -> Value {
        json!({ "type": "user.interrupt" })
    }
}

impl Stream {
    fn flush(&mut self) {
        if !self.held.is_empty() {
            self.connection.write(http::chunk(&std::mem::take(&mut self.held)));
        }
    }
}

fn now() -> String {
    humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string()
}
