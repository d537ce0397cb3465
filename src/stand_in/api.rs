//! The Managed Agents service on its own: a server with a replies file for its model, in real time.

use std::{
    collections::HashMap,
    io::{self, Write},
    net::SocketAddr,
    sync::mpsc,
    thread,
    time::Duration,
};

use crate::{
    agent::{
        Millis,
        service::{Fact, Input, Service, Setup},
        situation::Activity,
    },
    script::{
        agent_step::AgentStep,
        replies::{Next, Replies},
    },
    transport::{
        capture_file::CaptureFile,
        connection::Connection,
        http::{Arrival, RequestReader},
        listener::Listener,
        now,
        server::{Note, Server},
    },
    wire::text::clip,
};

/// How long the model takes when the host is listening, and when it is not yet.
const LATENCY: Millis = 10;
const LATENCY_UNHEARD: Millis = 1000;
/// A client gives up on a stream that has been silent for long.
const HEARTBEAT: Millis = 15_000;
const PATIENCE: Duration = Duration::from_secs(30);

/// A server without its socket.
pub(super) struct Api {
    pub server: Server,
    replies: Replies,
    /// For each session: its place in the replies, and when its model was asked.
    models: HashMap<String, (Replies, Option<Millis>)>,
}

impl Api {
    pub(super) fn new(setup: Setup, replies: Replies, now: Millis) -> Self {
        let setup = Setup { is_logged_out: replies.file.is_logged_out, ..setup };
        let mut server = Server::new(Service::new(setup, now));
        let mut for_own_calls = replies.clone();
        server.model = Box::new(move |model_request| for_own_calls.answer_a_call(model_request));
        let for_sends = replies.clone();
        server.failure_of_send = Box::new(move |text| for_sends.failure_of_send(text));
        Self { server, replies, models: HashMap::new() }
    }

    pub(super) fn on(&mut self, now: Millis, arrival: Option<(Connection, Arrival)>) -> Vec<Note> {
        match arrival {
            Some((connection, arrival)) => self.server.take(now, &connection, arrival),
            None => self.server.feed(now, Input::Time),
        }
        while self.answer_one(now) {}
        self.server.take_notes()
    }

    fn answer_one(&mut self, now: Millis) -> bool {
        let answer = self.server.service.sessions().find_map(|session| {
            let (replies, asked) = self
                .models
                .entry(session.id.clone())
                .or_insert_with(|| (self.replies.clone(), None));
            let is_finishing = session.situation().activity == Activity::Finishing;
            if let Some(step) = is_finishing.then(|| replies.before_the_end()).flatten() {
                return Some((session.id.clone(), Next::Agent(step)));
            }
            let Some(model_request) = session.model_request() else {
                return asked.take().and(None);
            };
            let is_due = *asked.get_or_insert(now) + latency(session.is_heard()) <= now;
            asked.take_if(|_| is_due).map(|_| (session.id.clone(), replies.next(&model_request)))
        });
        match answer {
            Some((session, Next::Model(step))) => {
                self.server.feed(now, Input::Model(&session, step))
            }
            Some((session, Next::Agent(step))) => self.act(now, &session, *step),
            None => return false,
        }
        true
    }

    fn act(&mut self, now: Millis, session: &str, step: AgentStep) {
        self.server.service.quirks().failures.extend(step.response);
        if let Some(event) = step.frame {
            self.server.feed(now, Input::Literal(session, event));
        }
        if step.cut || step.eof || step.stream_error.is_some() {
            self.server.end_streams(now, Some(session), !step.cut, step.stream_error);
        }
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        let service = &self.server.service;
        let answers = service.sessions().filter_map(|session| {
            Some(self.models.get(&session.id)?.1? + latency(session.is_heard()))
        });
        answers.chain(service.next_timer()).min()
    }
}

/// A turn does not wait for a listener, but a real model is slower than a host is to open its stream.
fn latency(is_heard: bool) -> Millis {
    if is_heard { LATENCY } else { LATENCY_UNHEARD }
}

/// Serves for as long as the process lives. It calls `stop` if a record cannot be written.
pub(crate) fn serve(
    port: u16,
    setup: Setup,
    replies: Replies,
    capture: Option<CaptureFile>,
    stop: impl Fn(String) + Send + 'static,
) -> io::Result<SocketAddr> {
    let (sender, arrivals) = mpsc::sync_channel(16);
    let listener =
        Listener::start(port, RequestReader::new(PATIENCE), move |connection, arrival| {
            let _ = sender.send((connection.clone(), arrival));
        })?;
    let address = listener.address;
    let mut api = Api::new(setup, replies, now());
    api.server.capture.clone_from(&capture);
    let mut watched = capture;
    thread::Builder::new().spawn(move || {
        let _listener = listener;
        let mut heartbeat = now() + HEARTBEAT;
        loop {
            if now() >= heartbeat {
                heartbeat = now() + HEARTBEAT;
                api.server.heartbeat();
            }
            let due = api.next_timer().map_or(heartbeat, |due| due.min(heartbeat));
            let arrival =
                arrivals.recv_timeout(Duration::from_millis(due.saturating_sub(now()))).ok();
            for warning in api.on(now(), arrival).into_iter().filter_map(warning) {
                let _ = writeln!(io::stderr(), "turnspec: {}", clip(&warning, 200));
            }
            if let Some(Err(error)) = watched.as_ref().map(CaptureFile::check) {
                watched = None;
                stop(error.to_string());
            }
        }
    })?;
    Ok(address)
}

fn warning(note: Note) -> Option<String> {
    match note {
        Note::Gap(route) => Some(format!("the stand-in does not serve {route}")),
        Note::Bad(bad) => Some(format!("a request {bad}")),
        Note::Fact(Fact::Unfit(why)) => Some(why),
        Note::Record(..) | Note::Logged { .. } | Note::Refused(..) | Note::Fact(_) => None,
    }
}
