//! One start of the host, and the loop that serves it while something is awaited.

use std::{
    fs, io,
    process::ExitStatus,
    sync::mpsc,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{
    options::Gate,
    stand_in::{Site, StandIn},
    state::State,
    stop::{Awaited, Flow, Stop, fail},
    transcript::Transcript,
    user::User,
};
use crate::{
    Evidence::{self, Reported},
    Side,
    check::gate_rules::{ADAPTER_PROTOCOL, HANG, QUITS_EARLY},
    script::scenario::Scenario,
    transport::{
        connection::{Connection, Listener},
        environment::Environment,
        host::{Host, HostEvent},
    },
    wire::{json, text::clip},
};

/// Interpreters start slowly on a busy machine, so the first steps get this many timeouts.
const START_UP: u32 = 3;
/// After the host has exited, how long its children may keep its pipes open.
const LAST_WORDS: Duration = Duration::from_millis(1000);
/// How often a wait looks at what sends no event, such as a signal to the gate.
const TICK: Duration = Duration::from_millis(20);

enum Event<M> {
    Host(HostEvent),
    Wire(Connection, M),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Scripted,
    /// The script is over. The agent finishes its work by itself, and the host must see that through.
    Finishing,
    /// The host has been told to shut down.
    Closing,
}

pub(super) struct Session<'a, S: StandIn> {
    pub gate: &'a Gate,
    pub host: Host,
    pub agent: S,
    pub state: State,
    pub phase: Phase,
    events: mpsc::Receiver<Event<S::Message>>,
    exited: Option<Instant>,
    input_read: Option<Instant>,
    open_pipes: u8,
    _listener: Listener,
    _folder: TempDir,
}

impl<'a, S: StandIn> Session<'a, S> {
    pub(super) fn start(gate: &'a Gate, scenario: &Scenario) -> io::Result<Self> {
        // Being bounded, the channel slows down a host that floods.
        let (sender, events) = mpsc::sync_channel(16);
        let (wire, timeout) = (sender.clone(), gate.timeout);
        let listener = Listener::start(0, move |stream, connection| {
            S::read(stream, timeout, &|message| {
                wire.send(Event::Wire(connection.clone(), message)).is_ok()
            })
        })?;
        let folder = tempfile::tempdir_in(gate.folder())?;
        let [config, temporary] = ["config", "tmp"].map(|name| folder.path().join(name));
        [&config, &temporary].into_iter().try_for_each(fs::create_dir)?;
        let mut environment = Environment::new(&gate.command, listener.address, &config)?;
        environment.command.env("TMPDIR", temporary);
        environment.command.envs(scenario.first_prompt().map(|text| ("TURNSPEC_PROMPT", text)));
        let site = Site { gate, scenario, folder: folder.path(), address: listener.address };
        let (agent, start) = S::install(&site, &mut environment)?;
        let tell = move |event| sender.send(Event::Host(event)).is_ok();
        let host = Host::start(environment.command, gate.has_adapter, tell)?;

        let mut user = User::new(scenario.protocol, gate.has_adapter, gate.suite);
        user.outbox.push(start);
        Ok(Self {
            gate,
            host,
            agent,
            state: State::new(Transcript::new(scenario.protocol, &scenario.note), user),
            phase: Phase::Scripted,
            events,
            exited: None,
            input_read: None,
            open_pipes: 2,
            _listener: listener,
            _folder: folder,
        })
    }

    /// Serves the host until nothing is `awaited`, or until that can no longer happen.
    pub(super) fn wait(
        &mut self,
        evidence: Evidence,
        mut awaited: impl FnMut(&mut Self) -> Flow<Awaited>,
    ) -> Flow {
        let patience =
            self.gate.timeout * if self.state.user.has_prompted() { 1 } else { START_UP };
        let started = Instant::now();
        while awaited(self)?.is_some() {
            self.agent.settle(self.phase != Phase::Scripted, &mut self.state)?;
            self.tell_adapter();
            let departure = self.departure().filter(|_| self.phase != Phase::Closing);
            let Some(what) = awaited(self)? else { break };
            if self.gate.is_interrupted() {
                return Err(Stop::Interrupted);
            } else if self.state.user.has_given_up() {
                return Err(Stop::Excused);
            } else if let Some(departure) = departure {
                return fail(
                    &QUITS_EARLY,
                    evidence,
                    format!("awaited {what}, but the host {departure}"),
                );
            } else if started.elapsed() > patience && self.exited.is_none() {
                return fail(
                    &HANG,
                    evidence,
                    format!("awaited {what} for {patience:?}; {}", self.standing()),
                );
            } else if let Ok(event) = self.events.recv_timeout(TICK) {
                self.handle(event)?;
            }
        }
        Ok(())
    }

    fn standing(&self) -> String {
        let mut clauses = self.agent.standing();
        clauses.push(match &self.state.last_heard {
            Some(last) => format!("the last from the host was {last}"),
            None => "nothing came from the host".to_owned(),
        });
        clauses.extend(self.state.user.queue_hint());
        clauses.join("; ")
    }

    pub(super) fn is_gone(&self) -> bool {
        let is_quiet = || self.open_pipes == 0 && self.agent.is_drained();
        self.exited.is_some_and(|at| is_quiet() || at.elapsed() > LAST_WORDS)
    }

    /// How the host has given up, if it has.
    fn departure(&mut self) -> Option<String> {
        match &self.state.user.closed {
            Some(Some(error)) => Some(format!("closed with \"{}\"", clip(error, 160))),
            Some(None) => Some("closed".to_owned()),
            None if self.is_gone() => {
                let status = self.host.stop();
                let failure = status.filter(|status| !status.success());
                self.state.user.closed = Some(failure.map(|status| status.to_string()));
                Some(ended(status))
            }
            None => None,
        }
    }

    pub(super) fn tell_adapter(&mut self) {
        for op in std::mem::take(&mut self.state.user.outbox) {
            if let Some(input) = &self.host.input {
                let transcript = &mut self.state.transcript;
                transcript.add(transcript.current, Side::Host, format_args!(r#""user":{op}"#));
                let _ = input.send(format!("{op}\n"));
            }
        }
    }

    /// Nothing shows that a host has queued a message, so it gets a moment after it has read it.
    pub(super) fn let_adapter_catch_up(&mut self) -> Flow {
        const MOMENT: Duration = Duration::from_millis(60);
        self.tell_adapter();
        self.input_read = None;
        self.host.input.iter().for_each(|input| _ = input.send(String::new()));
        let is_due = |session: &Self| session.input_read.is_some_and(|at| at.elapsed() > MOMENT);
        self.wait(Reported, |session| {
            Ok((!is_due(session)).then(|| "the adapter to read its input".to_owned()))
        })
    }

    fn handle(&mut self, event: Event<S::Message>) -> Flow {
        match event {
            Event::Wire(connection, message) => {
                self.agent.handle(&connection, message, &mut self.state)?
            }
            Event::Host(HostEvent::Line(line)) => self.adapter_line(line.trim_ascii())?,
            Event::Host(HostEvent::InputRead) => self.input_read = Some(Instant::now()),
            Event::Host(HostEvent::OutputClosed) => self.open_pipes -= 1,
            Event::Host(HostEvent::Exited) => self.exited = Some(Instant::now()),
        }
        Ok(())
    }

    fn adapter_line(&mut self, line: &[u8]) -> Flow {
        self.state.spend(line.len())?;
        if line.is_empty() {
            return Ok(());
        }
        let text = clip(&String::from_utf8_lossy(line), 160);
        let shown = json::parse(line, |parsed| parsed.json.to_value()).and_then(|value| {
            let transcript = &mut self.state.transcript;
            transcript.add(transcript.current, Side::Host, format_args!(r#""shown":{value}"#));
            serde_json::from_value(value)
        });
        match shown {
            Ok(shown) => self.state.user.see(shown).map(|()| self.state.last_heard = Some(text)),
            Err(error) => {
                let error = clip(&error.to_string(), 160);
                fail(&ADAPTER_PROTOCOL, Reported, format!("the adapter wrote {text}: {error}"))
            }
        }
    }

    /// Kills the host, and lets the rest of its standard error come in.
    pub(super) fn stop_host(&mut self) {
        self.host.stop();
        let stopped = Instant::now();
        while self.open_pipes > 0 && stopped.elapsed() < LAST_WORDS {
            if let Ok(Event::Host(HostEvent::OutputClosed)) = self.events.recv_timeout(TICK) {
                self.open_pipes -= 1;
            }
        }
    }
}

pub(super) fn ended(status: Option<ExitStatus>) -> String {
    status.map_or("exited".to_owned(), |status| format!("ended with {status}"))
}
