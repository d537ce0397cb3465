//! The stand-in for the Managed Agents service: one session, as an event log behind HTTP.

mod events;
pub(super) mod http;
mod listing;
mod referee;
mod routes;

use std::{
    collections::{BTreeMap, HashSet},
    io,
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use self::http::{BadRequest, Request, Timed};
use super::{
    link::Link,
    sandbox::Sandbox,
    scenario::{AgentStep, Failure, Settings},
    stage::{Fault, Flow, Stage, StandIn},
    suite::Gate,
};
use crate::{Evidence, Side, check::gate_rules::BAD_REQUEST, wire::managed_agents::route::Target};

const SESSION: &str = "sesn_turnspec";
/// The custom tool that scenarios call, unless the host provisions an agent with one of its own.
const TOOL: &str = "lookup";

pub(super) enum Message {
    Request(Request),
    Bad(BadRequest),
    Closed,
}

struct Stream {
    link: Link,
    target: Target,
    /// Output that is to go out in one write with what follows.
    held: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Service {
    log: Vec<Value>,
    referee: referee::Referee,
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

    fn install(
        gate: &Gate,
        sandbox: &mut Sandbox,
        address: SocketAddr,
    ) -> io::Result<(Self, Value)> {
        sandbox.command.env("TURNSPEC_SESSION", SESSION);
        let start = json!({ "op": "start", "protocol": gate.protocol, "base_url": format!("http://{address}"), "session_id": SESSION });
        Ok((Self::default(), start))
    }

    fn handle(&mut self, link: &Link, message: Message, stage: &mut Stage) -> Flow {
        stage.was_contacted = true;
        match message {
            Message::Request(request) => return self.serve(link, &request, stage),
            Message::Bad(bad) => {
                stage.spend(1 << 20)?;
                link.write(http::response(
                    bad.status(),
                    &routes::error(bad.status(), &format!("The request {bad}.")),
                ));
                link.close();
                let fault = Fault::new(&BAD_REQUEST, Evidence::Wire, format!("a request {bad}"));
                stage.faults.push(Fault {
                    only_warns: bad == BadRequest::Abandoned,
                    mark: Some(stage.transcript.latest()),
                    ..fault
                });
            }
            Message::Closed if self.streams.remove(&link.id).is_some() => {
                stage.transcript.add(
                    0,
                    Side::Host,
                    format_args!(r#""eof":true,"via":{}"#, link.id),
                );
            }
            Message::Closed => {}
        }
        Ok(())
    }

    fn perform(&mut self, step: &AgentStep, stage: &mut Stage) -> Flow {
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
            self.scripted_event(event, step, stage);
        }
        if let Some(text) = &step.text {
            self.broadcast(&format!("{text}\n\n"), None, step, stage);
        }
        if step.eof || step.cut {
            self.drop_streams(step.eof, stage);
        }
        Ok(())
    }

    fn settle(&mut self, is_script_over: bool, stage: &mut Stage) -> Flow {
        self.streams.values_mut().for_each(Stream::flush);
        let is_free = self.turn.is_empty()
            && self.blocked_on.is_empty()
            && matches!(self.status, Status::Idle | Status::Running);
        if self.unscripted > 0
            && is_free
            && self.is_heard()
            && (is_script_over || stage.user.has_adapter)
        {
            self.unscripted = 0;
            events::plain_turn()
                .into_iter()
                .for_each(|event| self.emit(event, &AgentStep::default(), stage));
        }
        Ok(())
    }

    fn is_heard(&self) -> bool {
        self.is_polling || self.streams.values().any(|stream| stream.target.thread.is_none())
    }

    fn is_owed(&self, pattern: &Value) -> Flow<bool> {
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
            self.link.write(http::chunk(&std::mem::take(&mut self.held)));
        }
    }
}
