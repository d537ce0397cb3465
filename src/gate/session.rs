//! One scenario under way, and the loop that serves the host while something is awaited.

use std::{
    fs, io,
    process::ExitStatus,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    berth::{Berth, Event, LAST_WORDS, Start, TICK},
    options::Gate,
    stand_in::{Site, StandIn},
    state::State,
    stop::{Awaited, Flow, Stop, fail},
    transcript::Transcript,
    user::{Shown, User},
};
use crate::{
    Evidence::{self, Reported},
    Protocol, Side,
    check::gate_rules::{ADAPTER_PROTOCOL, HANG, QUITS_EARLY},
    script::scenario::Scenario,
    transport::{
        self,
        host::{Host, HostEvent},
        listener::Listener,
        other_cli,
    },
    wire::{json, text::clip},
};

/// Interpreters start slowly on a busy machine, so the first steps get this many timeouts.
const START_UP: u32 = 3;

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
    pub berth: Berth<S::Message>,
    pub agent: S,
    pub state: State,
    pub phase: Phase,
    timeout: Duration,
    exited: Option<Instant>,
    reset: Option<Instant>,
    input_read: Option<Instant>,
}

/// A host's berth, the stand-in that it is to meet, and the adapter's `start`.
type Launched<S> = (Berth<<S as StandIn>::Message>, (S, Value));

impl<'a, S: StandIn> Session<'a, S> {
    pub(super) fn start(
        gate: &'a Gate,
        scenario: &Scenario,
        timeout: Duration,
        start: Start,
    ) -> io::Result<Self> {
        let spare = if start == Start::Any { gate.spares.take() } else { None };
        let (berth, (agent, first_op)) = match spare {
            Some(berth @ Berth::<S::Message> { .. }) => {
                let (folder, address) = (berth.folder.path(), berth.listener.address);
                let installed = S::install(&Site { gate, scenario, folder, address })?;
                (berth, installed)
            }
            None => Self::launch(gate, scenario)?,
        };
        let mut user = User::new(scenario.protocol, gate.has_adapter, gate.suite);
        user.outbox.push(first_op);
        let mut state = State::new(Transcript::new(scenario.protocol, &scenario.note), user);
        let command: Vec<_> =
            gate.launch.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        state.transcript.secrets =
            transport::secrets(&command).beside_public(scenario.text.clone());
        let (phase, [exited, reset, input_read]) = (Phase::Scripted, [None; 3]);
        let mut session =
            Self { gate, berth, agent, state, phase, timeout, exited, reset, input_read };
        if let Some(hello) = session.berth.hello.clone() {
            let _ = session.adapter_line(&hello);
        }
        Ok(session)
    }

    fn launch(gate: &Gate, scenario: &Scenario) -> io::Result<Launched<S>> {
        // Being bounded, the channel slows down a host that floods.
        let (sender, events) = mpsc::sync_channel(16);
        let (wire, alarm) = (sender.clone(), sender.clone());
        let listener = Listener::start(0, S::decoder(gate.timeout), move |connection, message| {
            let _ = wire.send(Event::Wire(connection.clone(), message));
        })?;
        let is_cli = gate.protocol == Protocol::StreamJson;
        let watch = || other_cli::watch(move |reason| _ = alarm.send(Event::OtherCli(reason)));
        let api = is_cli.then(watch).transpose()?;
        let folder = tempfile::tempdir_in(gate.folder())?;
        let [bin, temporary] = ["bin", "tmp"].map(|name| folder.path().join(name));
        fs::create_dir(&temporary)?;
        let address = api.as_ref().unwrap_or(&listener).address;
        let mut environment = gate.launch.environment(address, is_cli.then_some(&bin), None)?;
        environment.command.env("TMPDIR", temporary);
        environment.command.envs(scenario.first_prompt().map(|text| ("TURNSPEC_PROMPT", text)));
        let site = Site { gate, scenario, folder: folder.path(), address: listener.address };
        S::offer(&site, &mut environment)?;
        let installed = S::install(&site)?;
        let tell = move |event| sender.send(Event::Host(event)).is_ok();
        let host = Host::start(environment.command, gate.has_adapter, tell)?;
        Ok((
            Berth {
                host,
                events,
                open_pipes: 2,
                hello: None,
                is_used: false,
                listener,
                folder,
                _surroundings: (api, environment.folder),
            },
            installed,
        ))
    }

    /// Serves the host until nothing is `awaited`, or until that can no longer happen.
    pub(super) fn wait(
        &mut self,
        evidence: Evidence,
        mut awaited: impl FnMut(&mut Self) -> Flow<Awaited>,
    ) -> Flow {
        let patience = self.timeout * if self.state.user.has_prompted() { 1 } else { START_UP };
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
            } else if started.elapsed() > patience && self.exited.or(self.reset).is_none() {
                return fail(
                    &HANG,
                    evidence,
                    format!("awaited {what} for {patience:?}; {}", self.standing()),
                );
            } else if let Ok(event) = self.berth.events.recv_timeout(TICK) {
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
        let is_quiet =
            || (self.reset.is_some() || self.berth.open_pipes == 0) && self.agent.is_drained();
        self.exited.or(self.reset).is_some_and(|at| is_quiet() || at.elapsed() > LAST_WORDS)
    }

    /// Whether the host has left this scenario behind, and can take another.
    pub(super) fn is_reset(&self) -> bool {
        self.reset.is_some() && self.exited.is_none()
    }

    /// How the host has given up, if it has.
    fn departure(&mut self) -> Option<String> {
        match &self.state.user.closed {
            Some(Some(error)) => Some(format!(
                "closed with \"{}\"",
                clip(&self.state.transcript.secrets.mask_text(error), 160)
            )),
            Some(None) => Some("closed".to_owned()),
            None if self.is_gone() => {
                let status = self.berth.host.stop();
                let failure = status.filter(|status| !status.success());
                self.state.user.closed = Some(failure.map(|status| status.to_string()));
                Some(ended(status))
            }
            None => None,
        }
    }

    pub(super) fn tell_adapter(&mut self) {
        for op in std::mem::take(&mut self.state.user.outbox) {
            if let Some(input) = &self.berth.host.input {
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
        self.berth.host.input.iter().for_each(|input| _ = input.send(String::new()));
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
            Event::OtherCli(reason) => return Err(Stop::OtherCli(reason)),
            Event::Host(HostEvent::Line(line)) => self.adapter_line(line.trim_ascii())?,
            Event::Host(HostEvent::InputRead) => self.input_read = Some(Instant::now()),
            Event::Host(HostEvent::OutputClosed) => self.berth.open_pipes -= 1,
            Event::Host(HostEvent::Exited) => self.exited = Some(Instant::now()),
        }
        Ok(())
    }

    fn adapter_line(&mut self, line: &[u8]) -> Flow {
        self.state.spend(line.len())?;
        if line.is_empty() {
            return Ok(());
        }
        let text =
            clip(&self.state.transcript.secrets.mask_text(&String::from_utf8_lossy(line)), 160);
        let shown = json::parse(line, |parsed| parsed.json.to_value()).and_then(|value| {
            let transcript = &mut self.state.transcript;
            transcript.add(transcript.current, Side::Host, format_args!(r#""shown":{value}"#));
            serde_json::from_value(value)
        });
        self.berth.hello.get_or_insert_with(|| line.to_vec());
        match shown {
            Ok(Shown::Reset) if self.phase == Phase::Closing => {
                self.reset = Some(Instant::now());
                Ok(())
            }
            Ok(shown) => self
                .state
                .user
                .see(shown, self.state.transcript.latest())
                .map(|()| self.state.last_heard = Some(text)),
            Err(error) => {
                let error = clip(&error.to_string(), 160);
                fail(&ADAPTER_PROTOCOL, Reported, format!("the adapter wrote {text}: {error}"))
            }
        }
    }
}

pub(super) fn ended(status: Option<ExitStatus>) -> String {
    status.map_or("exited".to_owned(), |status| format!("ended with {status}"))
}
