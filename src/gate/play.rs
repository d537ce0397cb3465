//! Follows one scenario's script against one run of the host.

use std::{
    io,
    process::ExitStatus,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    link::{Link, Listener},
    process::{Host, HostEvent},
    sandbox::Sandbox,
    scenario::{HostStep, Op, Scenario, Sight, Step, matches},
    stage::{Fault, Flow, Stage, StandIn, Stop, fail},
    suite::Gate,
    transcript::Transcript,
    user::User,
};
use crate::{
    Evidence::{self, Reported, Wire},
    Side,
    check::gate_rules::*,
    wire::{json, text::clip},
};

/// Interpreters start slowly on a busy machine, so the first steps get this many timeouts.
const START_UP: u32 = 3;
/// After the host has exited, how long its children may keep its pipes open.
const LAST_WORDS: Duration = Duration::from_millis(1000);
/// How often a wait looks whether the gate has been sent a signal.
const TICK: Duration = Duration::from_millis(50);

/// What became of one run.
pub(super) struct Played {
    pub stage: Stage,
    pub ending: Flow,
    pub stdout: String,
    pub stderr: String,
}

enum Event<M> {
    Host(HostEvent),
    Wire(Link, M),
}

struct Play<'a, S: StandIn> {
    gate: &'a Gate,
    host: Host,
    agent: S,
    stage: Stage,
    events: mpsc::Receiver<Event<S::Message>>,
    exited: Option<Instant>,
    open_pipes: u8,
    is_script_over: bool,
}

pub(super) fn play<S: StandIn>(gate: &Gate, scenario: &Scenario) -> io::Result<Played> {
    // Being bounded, the channel slows down a host that floods.
    let (sender, events) = mpsc::sync_channel(16);
    let (wire, timeout) = (sender.clone(), gate.timeout);
    let listener = Listener::start(move |stream, link| {
        S::read(stream, timeout, &|message| wire.send(Event::Wire(link.clone(), message)).is_ok())
    })?;
    let mut sandbox = Sandbox::new(gate.folder(), &gate.command, listener.address)?;
    let (agent, start) = S::install(gate, &mut sandbox, listener.address)?;
    let (_folder, command) = sandbox.into_parts();
    let host = Host::start(command, gate.has_adapter, move |event| {
        sender.send(Event::Host(event)).is_ok()
    })?;

    let mut user = User::new(gate.has_adapter);
    user.outbox.push(start);
    let stage = Stage::new(Transcript::new(scenario.protocol, &scenario.note), user);
    let mut play = Play {
        gate,
        host,
        agent,
        stage,
        events,
        exited: None,
        open_pipes: 2,
        is_script_over: false,
    };
    let ending =
        scenario.steps.iter().try_for_each(|step| play.step(step)).and_then(|()| play.finish());
    play.stop_host();
    Ok(Played {
        stdout: play.host.stdout.text(),
        stderr: play.host.stderr.text(),
        stage: play.stage,
        ending,
    })
}

impl<S: StandIn> Play<'_, S> {
    fn step(&mut self, step: &Step) -> Flow {
        match step {
            Step::Agent(step) => self.agent.perform(step, &mut self.stage),
            Step::Op(op) => self.act(op),
            Step::Sees(sight) => {
                self.wait(&describe(sight), Reported, |play| play.stage.user.has_seen(sight))
            }
            Step::Host(HostStep::Frame(pattern)) => self.await_frame(&pattern.clone().into()),
            Step::Host(HostStep::Never(pattern)) => {
                self.stage.unwanted.push(pattern.clone().into());
                Ok(())
            }
            Step::Host(HostStep::Listens(wanted)) => self.await_listener(*wanted),
        }
    }

    fn act(&mut self, op: &Op) -> Flow {
        self.stage.user.act(op);
        match op {
            Op::Send { id } | Op::DefineOutcome { id } => {
                let has_arrived = |play: &mut Self| {
                    Ok(play.stage.user.send(id).is_some_and(|send| send.has_arrived))
                };
                self.wait(&format!("message {id} on the wire"), Wire, has_arrived)?;
                // A real agent takes its time, so a host may send first and listen afterwards.
                self.await_listener(true)
            }
            Op::Interrupt {} => self.await_frame(&S::interrupt()),
            Op::Decide { .. } | Op::ToolResult { .. } => Ok(()),
        }
    }

    fn await_listener(&mut self, wanted: bool) -> Flow {
        self.wait("a stream or a poll", Wire, |play| Ok(!wanted || play.agent.is_heard()))
    }

    fn await_frame(&mut self, pattern: &Value) -> Flow {
        let awaited = clip(&pattern.to_string(), 160);
        self.wait(&awaited, Wire, |play| {
            let heard = &mut play.stage.heard;
            if let Some(index) = heard.iter().position(|frame| matches(pattern, frame)) {
                heard.remove(index);
                return Ok(true);
            }
            match heard.iter().find(|frame| {
                S::answered(pattern).is_some_and(|request| S::answered(frame) == Some(request))
            }) {
                Some(other) => fail(
                    &WRONG_ANSWER,
                    Wire,
                    format!("awaited {awaited}, but got {}", clip(&other.to_string(), 160)),
                ),
                None => play.agent.is_owed(pattern).map(|is_owed| !is_owed),
            }
        })
    }

    /// The host is judged until it exits, so that a late resend is still seen.
    fn finish(&mut self) -> Flow {
        self.is_script_over = true;
        self.tell_adapter();
        self.host.input = None;
        self.wait("the host's exit", Wire, |play| Ok(play.is_gone()))?;
        let (status, user) = (self.host.stop(), &self.stage.user);
        let succeeded = status.is_some_and(|status| status.success());
        match (user.has_adapter, user.ended_well()) {
            (true, _) => user.check_shown_text(),
            (false, true) if !succeeded => fail(
                &EXIT_STATUS,
                Reported,
                format!("the turn completed, but the host {}", ended(status)),
            ),
            (false, true) if self.gate.prints_answer => {
                user.check_printed_text(&self.host.stdout.text())
            }
            (false, false) if succeeded => {
                let fault = Fault::new(
                    &OUTCOME,
                    Reported,
                    "the turn failed, but the host exits with status 0",
                );
                Err(Stop::Fault(Fault { only_warns: true, ..fault }))
            }
            (false, _) => Ok(()),
        }
    }

    fn is_gone(&self) -> bool {
        self.exited.is_some_and(|at| {
            (self.open_pipes == 0 && self.agent.is_drained()) || at.elapsed() > LAST_WORDS
        })
    }

    /// Serves the host until `is_done`, or until that can no longer happen.
    fn wait(
        &mut self,
        awaited: &str,
        evidence: Evidence,
        mut is_done: impl FnMut(&mut Self) -> Flow<bool>,
    ) -> Flow {
        let patience =
            self.gate.timeout * if self.stage.user.has_prompted() { 1 } else { START_UP };
        let started = Instant::now();
        while !is_done(self)? {
            self.agent.settle(self.is_script_over, &mut self.stage)?;
            self.tell_adapter();
            if self.gate.is_interrupted() {
                return Err(Stop::Interrupted);
            }
            if let Some(what) = self.departure().filter(|_| !self.is_script_over) {
                return if is_done(self)? {
                    Ok(())
                } else {
                    fail(&QUITS_EARLY, evidence, format!("awaited {awaited}, but the host {what}"))
                };
            }
            if started.elapsed() > patience && self.exited.is_none() {
                let last = self
                    .stage
                    .last_heard
                    .as_ref()
                    .map_or("nothing came from the host".to_owned(), |last| {
                        format!("the last from the host was {last}")
                    });
                return fail(
                    &HANG,
                    evidence,
                    format!("awaited {awaited} for {patience:?}; {last}"),
                );
            }
            if let Ok(event) = self.events.recv_timeout(TICK) {
                self.handle(event)?;
            }
        }
        Ok(())
    }

    /// How the host has given up, if it has.
    fn departure(&mut self) -> Option<String> {
        match &self.stage.user.closed {
            Some(Some(error)) => Some(format!("closed with \"{}\"", clip(error, 160))),
            Some(None) => Some("closed".to_owned()),
            None if self.is_gone() => {
                let status = self.host.stop();
                self.stage.user.closed = Some(
                    status.filter(|status| !status.success()).map(|status| status.to_string()),
                );
                Some(ended(status))
            }
            None => None,
        }
    }

    fn tell_adapter(&mut self) {
        for op in std::mem::take(&mut self.stage.user.outbox) {
            if let Some(input) = &self.host.input {
                let transcript = &mut self.stage.transcript;
                transcript.add(transcript.current, Side::Host, format_args!(r#""user":{op}"#));
                let _ = input.send(format!("{op}\n"));
            }
        }
    }

    fn handle(&mut self, event: Event<S::Message>) -> Flow {
        match event {
            Event::Wire(link, message) => self.agent.handle(&link, message, &mut self.stage)?,
            Event::Host(HostEvent::Line(line)) => self.adapter_line(line.trim_ascii())?,
            Event::Host(HostEvent::OutputClosed) => self.open_pipes -= 1,
            Event::Host(HostEvent::Exited) => self.exited = Some(Instant::now()),
        }
        Ok(())
    }

    fn adapter_line(&mut self, line: &[u8]) -> Flow {
        self.stage.spend(line.len())?;
        if line.is_empty() {
            return Ok(());
        }
        let text = clip(&String::from_utf8_lossy(line), 160);
        let shown = json::parse(line, |parsed| parsed.json.to_value()).and_then(|value| {
            let transcript = &mut self.stage.transcript;
            transcript.add(transcript.current, Side::Host, format_args!(r#""shown":{value}"#));
            serde_json::from_value(value)
        });
        match shown {
            Ok(shown) => self.stage.user.see(shown).map(|()| self.stage.last_heard = Some(text)),
            Err(error) => fail(
                &ADAPTER_PROTOCOL,
                Reported,
                format!("the adapter wrote {text}: {}", clip(&error.to_string(), 160)),
            ),
        }
    }

    /// Kills the host, and lets the rest of its standard error come in.
    fn stop_host(&mut self) {
        self.host.stop();
        let stopped = Instant::now();
        while self.open_pipes > 0 && stopped.elapsed() < LAST_WORDS {
            if let Ok(Event::Host(HostEvent::OutputClosed)) = self.events.recv_timeout(TICK) {
                self.open_pipes -= 1;
            }
        }
    }
}

fn ended(status: Option<ExitStatus>) -> String {
    status.map_or("exited".to_owned(), |status| format!("ended with {status}"))
}

fn describe(sight: &Sight) -> String {
    match sight {
        Sight::TurnEnd { of, outcome } => {
            format!("the turn of message {} to be shown as {outcome}", of.join(" and "))
        }
        Sight::PickedUp { id } => format!("message {id} to be shown as picked up"),
        Sight::Ask { id } => format!("a permission prompt for {id}"),
        Sight::AskClosed { id } => format!("the prompt for {id} to be dismissed"),
        Sight::ToolCall { id } => format!("the tool of {id} to be run"),
    }
}
