//! One scenario under way, and the loop that serves the host while something is awaited.

use std::{
    fs, io,
    os::unix::process::ExitStatusExt,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    host_process::{Event, HostProcess, LAST_WORDS, Start, TICK},
    options::{Against, Gate},
    stand_in::{Site, StandIn},
    state::{Flow, State, Stop, Wait},
};
use crate::{
    Protocol, Side,
    capture::observed::{Awaited, Observed},
    script::scenario::Scenario,
    transport::{
        self,
        host::{Host, HostEvent},
        listener::Listener,
        other_cli,
        program::Program,
    },
    wire::{json, text::clip},
};

/// Interpreters start slowly on a busy machine, so the first steps get this many timeouts.
const START_UP: u32 = 3;
/// How long a host may take to let go of a process, or wait for a turn at its shutdown.
pub(super) const GRACE: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Scripted,
    /// The script is over. The agent finishes its work by itself, and the host must see that through.
    Finishing,
    /// The host has been told to shut down.
    Closing,
}

pub(super) struct ScenarioRun<'a, S: StandIn> {
    pub gate: &'a Gate,
    pub host: HostProcess<S::Message>,
    pub agent: S,
    pub state: State,
    pub phase: Phase,
    /// What the adapter did not show in time. The script has gone on without it.
    pub forgone: Option<Awaited>,
    /// The host is to shut down in mid-turn. The turn only goes on if the host is still there by then.
    pub holds_turn_until: Option<Instant>,
    pub timeout: Duration,
    exited: Option<Instant>,
    is_exit_on_record: bool,
    reset: Option<Instant>,
    input_read: Option<Instant>,
}

/// The host, the stand-in that it is to meet, and the adapter's `start`.
type Launched<S> = (HostProcess<<S as StandIn>::Message>, (S, Value));

impl<'a, S: StandIn> ScenarioRun<'a, S> {
    pub(super) fn start(
        gate: &'a Gate,
        scenario: &Scenario,
        timeout: Duration,
        start: Start,
    ) -> io::Result<Self> {
        let cli = match (&gate.against, start) {
            (Some(Against::Program(other)), Start::WithTheOtherAgent) => Some(other),
            (_, Start::WithTheOtherAgent) => None,
            _ => gate.cli.as_ref(),
        };
        let idle_host = if start == Start::Any { gate.idle_hosts.take() } else { None };
        let (host, (agent, first_op)) = match idle_host {
            Some(host @ HostProcess::<S::Message> { .. }) => {
                let folder = host.folder.path();
                let address = host.listener.address;
                let installed =
                    S::install(&Site { gate, scenario, folder, address, cli }, &host.sender)?;
                (host, installed)
            }
            None => Self::launch(gate, scenario, cli)?,
        };
        let mut state = State::new(gate.recorder(scenario));
        let command: Vec<_> =
            gate.launch.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        state.recorder.secrets = transport::secrets(&command).beside_public(scenario.text.clone());
        if gate.has_adapter {
            state.tell(first_op);
        }
        let phase = Phase::Scripted;
        let [exited, reset, input_read] = [None; 3];
        let mut run = Self {
            gate,
            host,
            agent,
            state,
            phase,
            forgone: None,
            holds_turn_until: None,
            timeout,
            exited,
            is_exit_on_record: false,
            reset,
            input_read,
        };
        if let Some(hello) = run.host.hello.clone() {
            let _ = run.adapter_line(&hello);
        }
        Ok(run)
    }

    fn launch(gate: &Gate, scenario: &Scenario, cli: Option<&Program>) -> io::Result<Launched<S>> {
        // Being bounded, the channel slows down a host that floods.
        let (sender, events) = mpsc::sync_channel(16);
        let wire = sender.clone();
        let alarm = sender.clone();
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
        let mut environment = gate.launch.environment(
            address,
            is_cli.then_some(&bin),
            Some(&folder.path().join("config")),
        )?;
        environment.command.env("TMPDIR", temporary);
        environment.command.envs(scenario.first_prompt().map(|text| ("TURNSPEC_PROMPT", text)));
        let site = Site { gate, scenario, folder: folder.path(), address: listener.address, cli };
        S::offer(&site, &mut environment)?;
        let installed = S::install(&site, &sender)?;
        let for_host = sender.clone();
        let tell = move |event| for_host.send(Event::Host(event)).is_ok();
        let child = Host::start(environment.command, gate.has_adapter, tell)?;
        Ok((
            HostProcess {
                child,
                events,
                sender,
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
    pub(super) fn wait(&mut self, mut awaited: impl FnMut(&mut Self) -> Wait) -> Flow {
        let (started, paused) = (Instant::now(), self.state.paused);
        let is_up = self.state.screen().has_prompted() && !self.state.screen().is_restarting();
        while awaited(self)?.is_some() {
            self.catch_up()?;
            let Some(what) = awaited(self)? else { break };
            let screen = self.state.screen();
            let patience = self.patience(is_up);
            let is_needed = self.phase != Phase::Closing;
            if self.gate.is_interrupted() {
                return Err(Stop::Broken("the gate was interrupted".to_owned()));
            } else if is_needed && (screen.is_declined() || self.state.recorder.is_unreadable()) {
                return Err(Stop::Stuck);
            } else if is_needed && screen.has_given_up_rightly() {
                return Err(Stop::Excused);
            } else if is_needed && screen.has_closed() {
                self.state.observe(Observed::Left(what));
                return Err(Stop::Stuck);
            } else if started.elapsed() > patience + (self.state.paused - paused)
                && self.exited.or(self.reset).is_none()
            {
                return self.time_out(what, patience);
            } else if let Ok(event) = self.host.events.recv_timeout(TICK) {
                self.handle(event)?;
            }
        }
        Ok(())
    }

    /// Serves the host for this long at most, while `goes_on`. Nothing is owed, so nothing times out.
    pub(super) fn linger(&mut self, time: Duration, goes_on: impl Fn(&Self) -> bool) -> Flow {
        let started = Instant::now();
        while started.elapsed() < time
            && goes_on(self)
            && !self.gate.is_interrupted()
            && !self.state.screen().has_closed()
        {
            self.catch_up()?;
            if let Ok(event) = self.host.events.recv_timeout(TICK) {
                self.handle(event)?;
            }
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Flow {
        let has_left = self.exited.or(self.reset).is_some();
        let holds_turn =
            self.holds_turn_until.is_some_and(|until| has_left || Instant::now() < until);
        self.agent.settle(self.phase != Phase::Scripted && !holds_turn, &mut self.state)?;
        self.tell_adapter();
        self.record_exit();
        Ok(())
    }

    fn patience(&self, is_up: bool) -> Duration {
        const AFTER_A_FAULT: Duration = Duration::from_millis(2500);
        if self.state.screen().has_abandoned_a_turn() {
            // The scenario has failed by now, and the host has little reason to do what is awaited.
            AFTER_A_FAULT.min(self.timeout / 4)
        } else {
            self.timeout * if is_up { 1 } else { START_UP }
        }
    }

    /// The script can do without one thing that is not shown. After a second, the host is taken for stuck.
    fn time_out(&mut self, awaited: Awaited, patience: Duration) -> Flow {
        let mut clauses = self.agent.standing();
        let last = self
            .state
            .recorder
            .last_from_host()
            .map(|last| format!("the last from the host was {last}"));
        clauses.push(last.unwrap_or("nothing came from the host".to_owned()));
        let after_ms = patience.as_millis() as u64;
        let standing = clauses.join("; ");
        self.state.observe(Observed::TimedOut { awaited: awaited.clone(), after_ms, standing });
        let goes_on = awaited.is_on_screen() && self.forgone.replace(awaited).is_none();
        if goes_on { Ok(()) } else { Err(Stop::Stuck) }
    }

    pub(super) fn is_gone(&self) -> bool {
        let is_quiet =
            || (self.reset.is_some() || self.host.open_pipes == 0) && self.agent.is_drained();
        let time = if self.state.screen().keeps_a_process() { GRACE } else { LAST_WORDS };
        self.exited.or(self.reset).is_some_and(|at| is_quiet() || at.elapsed() > time)
    }

    /// Whether the host has left this scenario behind, and can take another.
    pub(super) fn is_reset(&self) -> bool {
        self.reset.is_some() && self.exited.is_none()
    }

    /// The exit counts once all that the host wrote before it has come in.
    pub(super) fn record_exit(&mut self) {
        if self.exited.is_none()
            || !self.is_gone()
            || std::mem::replace(&mut self.is_exit_on_record, true)
        {
            return;
        }
        let status = self
            .host
            .child
            .stop()
            .and_then(|status| status.code().or(status.signal().map(|signal| -signal)));
        let stdout = (!self.gate.has_adapter).then(|| self.host.child.stdout.take());
        self.state.observe(Observed::Exited { status: status.unwrap_or(0), stdout });
    }

    pub(super) fn tell_adapter(&mut self) {
        for op in self.state.user.outbox.drain(..) {
            if let Some(input) = &self.host.child.input {
                let _ = input.send(format!("{op}\n"));
            }
        }
    }

    /// Nothing shows that a host has queued a message, so it gets a moment after it has read it.
    pub(super) fn let_adapter_catch_up(&mut self) -> Flow {
        const MOMENT: Duration = Duration::from_millis(60);
        self.tell_adapter();
        self.input_read = None;
        if let Some(input) = &self.host.child.input {
            let _ = input.send(String::new());
        }
        let is_due = |run: &Self| run.input_read.is_some_and(|at| at.elapsed() > MOMENT);
        self.wait(|run| Ok((!is_due(run)).then_some(Awaited::Reading)))
    }

    fn handle(&mut self, event: Event<S::Message>) -> Flow {
        match event {
            Event::Wire(connection, message) => {
                self.agent.handle(&connection, message, &mut self.state)?
            }
            Event::OtherCli(reason) => return Err(Stop::OtherCli(reason)),
            Event::Host(HostEvent::Line(line)) => self.adapter_line(line.trim_ascii())?,
            Event::Host(HostEvent::InputRead) => self.input_read = Some(Instant::now()),
            Event::Host(HostEvent::OutputClosed) => self.host.open_pipes -= 1,
            Event::Host(HostEvent::Exited) => self.exited = Some(Instant::now()),
        }
        Ok(())
    }

    fn adapter_line(&mut self, line: &[u8]) -> Flow {
        self.state.spend(line.len())?;
        if line.is_empty() {
            return Ok(());
        }
        let Ok(shown) = json::parse_value(line) else {
            let text = self.state.recorder.secrets.mask_text(&String::from_utf8_lossy(line));
            self.state.observe(Observed::Garbled(clip(&text, 400)));
            return Ok(());
        };
        self.state.recorder.add(Side::Host, format_args!(r#""shown":{shown}"#));
        self.state.carry_out_plans();
        match shown["ev"].as_str() {
            Some("hello") => {
                self.host.hello.get_or_insert_with(|| line.to_vec());
                self.state.user.hello = Some(shown);
            }
            Some("reset") if self.phase == Phase::Closing => self.reset = Some(Instant::now()),
            _ => {}
        }
        Ok(())
    }
}
