//! Follows one scenario's script against one start of the host.

use std::{
    io,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    berth::Start,
    managed_agents::Api,
    options::Gate,
    session::{Phase, Session, ended},
    stand_in::StandIn,
    state::State,
    stop::{Fault, Flow, Stop, fail, skip},
    stream_json::Cli,
};
use crate::{
    Evidence::{Reported, Wire},
    Protocol,
    check::gate_rules::*,
    files,
    script::{
        scenario::Scenario,
        step::{HostStep, Op, Sight, Step},
    },
    wire::{json::matches, text::clip},
};

/// What became of one run.
pub(super) struct Played {
    pub state: State,
    pub ending: Flow,
    pub stdout: String,
    pub stderr: String,
    /// The host had been through another scenario.
    pub was_reused: bool,
}

pub(super) fn play(
    gate: &Gate,
    scenario: &Scenario,
    timeout: Duration,
    start: Start,
) -> io::Result<Played> {
    let played = match gate.protocol {
        Protocol::StreamJson => {
            Session::<Cli>::start(gate, scenario, timeout, start).map(|own| own.play(scenario))
        }
        Protocol::ManagedAgents => {
            Session::<Api>::start(gate, scenario, timeout, start).map(|own| own.play(scenario))
        }
    };
    let program =
        gate.launch.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    played.map_err(|error| io::Error::other(format!("cannot start `{program}`: {error}")))
}

impl Gate {
    pub(super) fn keep(&self, name: &str, played: &Played) -> io::Result<()> {
        let Some(path) = self.capture_path(name) else { return Ok(()) };
        files::replace_in_folder(&path, played.state.transcript.capture().as_bytes())?;
        files::replace(&path.with_extension("stderr"), played.stderr.as_bytes())
    }
}

impl<S: StandIn> Session<'_, S> {
    fn play(mut self, scenario: &Scenario) -> Played {
        let ending = match scenario.steps.iter().try_for_each(|step| self.step(step, scenario)) {
            Ok(()) | Err(Stop::Spent) => self.finish(scenario),
            Err(Stop::Excused) => Ok(()),
            Err(stop) => Err(stop),
        };
        if matches!(ending, Err(Stop::Skip(_))) && self.state.user.has("reset") {
            let _ = self.close();
        }
        let is_reusable = self.is_reset() && !matches!(ending, Err(Stop::Fault(_)));
        let Self { gate, mut berth, agent, state, .. } = self;
        drop(agent);
        if !is_reusable {
            berth.stop_host();
        }
        let (stdout, stderr) = (berth.host.stdout.take(), berth.host.stderr.take());
        let stderr = state.transcript.secrets.mask_text(&stderr);
        let was_reused = std::mem::replace(&mut berth.is_used, true);
        if is_reusable {
            gate.spares.put(berth);
        }
        Played { state, ending, stdout, stderr, was_reused }
    }

    fn step(&mut self, step: &Step, scenario: &Scenario) -> Flow {
        if !scenario.is_dictated
            && !matches!(step, Step::Op(Op::Decide { .. } | Op::ToolResult { .. }))
        {
            self.await_answers()?;
        }
        self.wait(Wire, |session| session.agent.approach(step, &mut session.state))?;
        self.state.met.push(self.agent.situation());
        match step {
            Step::Op(op) => self.act(op, scenario),
            Step::Sees(sight @ Sight::TurnEnd { of, outcome }) => {
                self.await_sight(sight)?;
                let surprise =
                    of.iter().find_map(|label| self.state.user.surprise(label, *outcome));
                self.state.missed = self.state.missed.take().or(surprise);
                Ok(())
            }
            Step::Sees(_) | Step::Host(_) if self.state.missed.is_some() => Ok(()),
            Step::Sees(sight) => self.await_sight(sight),
            Step::Host(HostStep::Frame(pattern)) => {
                self.await_frame(&self.agent.bind(&pattern.clone().into()))
            }
            Step::Host(HostStep::Never(pattern)) => {
                self.state.unwanted.push(self.agent.bind(&pattern.clone().into()));
                Ok(())
            }
            Step::Host(HostStep::Listens(wanted)) => self.await_listener(*wanted),
            Step::Agent(_)
            | Step::Model(_)
            | Step::Host(HostStep::Argv(_) | HostStep::NeverArgv(_)) => {
                self.agent.perform(step, &mut self.state)
            }
        }
    }

    fn act(&mut self, op: &Op, scenario: &Scenario) -> Flow {
        let is_held_back = self.state.user.style.queues && self.state.user.is_waiting_for_answer();
        let is_idle = !self.state.user.is_waiting_for_answer();
        if matches!(op, Op::Interrupt {}) {
            if is_idle && self.state.user.style.kills {
                return Ok(());
            }
            self.state.heard.retain(|earlier| !matches(&S::interrupt(), earlier));
        }
        self.state.user.act(op);
        match op {
            Op::Send { .. } if is_held_back && scenario.is_dictated => skip(
                "follow_up",
                "the host queues follow-ups, and the scenario's frames are for one that does not",
            ),
            Op::Send { .. } if is_held_back => self.let_adapter_catch_up(),
            Op::Send { id, .. } | Op::DefineOutcome { id } => {
                self.wait(Wire, |session| session.state.user.awaited_send(id))?;
                // A real agent takes its time, so a host may send first and listen afterwards.
                self.await_listener(!self.agent.holds_reply())?;
                match op {
                    Op::Send { urgent: true, .. } if !is_idle => self.make_way(scenario),
                    _ => Ok(()),
                }
            }
            // With no turn to stop, a host may keep it to itself.
            Op::Interrupt {} if is_idle => Ok(()),
            Op::Interrupt {} => self.await_frame(&S::interrupt()),
            Op::Decide { .. } | Op::ToolResult { .. } => Ok(()),
        }
    }

    /// The last send must stop the running turn. If the host has not seen to that, the user does.
    fn make_way(&mut self, scenario: &Scenario) -> Flow {
        let heard = &mut self.state.heard;
        let stops =
            |frame: &mut Value| frame["priority"] == "now" || matches(&S::interrupt(), frame);
        match heard.extract_if(.., stops).count() {
            0 if self.state.user.has("interrupt") => self.act(&Op::Interrupt {}, scenario),
            0 => skip("interrupt", "the host has no way to stop a turn for a follow-up"),
            _ => Ok(()),
        }
    }

    /// When the user has answered all that is open, those answers reach the agent before anything else.
    fn await_answers(&mut self) -> Flow {
        self.wait(Wire, |session| {
            let open = session.agent.open_calls();
            let is_due = open.iter().all(|call| session.state.user.has_planned(call));
            Ok(open.first().filter(|_| is_due).map(|call| format!("an answer for {call}")))
        })
    }

    fn await_sight(&mut self, sight: &Sight) -> Flow {
        let (started, grace) = (Instant::now(), self.gate.timeout / 4);
        self.wait(Reported, |session| {
            // A host may hold a turn open for its background work, which a real agent would finish.
            let may_be_held =
                matches!(sight, Sight::TurnEnd { .. }) && session.agent.situation().has_background;
            if may_be_held && started.elapsed() > grace {
                session.agent.settle(true, &mut session.state)?;
            }
            session.state.user.awaited_sight(sight)
        })
    }

    fn await_listener(&mut self, wanted: bool) -> Flow {
        self.wait(Wire, |session| {
            Ok((wanted && !session.agent.is_heard()).then(|| "a stream or a poll".to_owned()))
        })
    }

    fn await_frame(&mut self, pattern: &Value) -> Flow {
        let awaited = clip(&pattern.to_string(), 160);
        let answers_the_same = |frame: &&Value| {
            S::answered(pattern).is_some_and(|own| S::answered(frame) == Some(own))
        };
        self.wait(Wire, |session| {
            let heard = &mut session.state.heard;
            if let Some(index) = heard.iter().position(|frame| matches(pattern, frame)) {
                heard.remove(index);
                return Ok(None);
            } else if let Some(other) = heard.iter().find(answers_the_same) {
                let other = clip(&other.to_string(), 160);
                return fail(&WRONG_ANSWER, Wire, format!("awaited {awaited}, but got {other}"));
            }
            Ok(session.agent.is_owed(pattern, &mut session.state)?.then(|| awaited.clone()))
        })
    }

    /// The host is judged until it exits, so that a late resend is still seen.
    fn finish(&mut self, scenario: &Scenario) -> Flow {
        self.phase = Phase::Finishing;
        // The agent knows how each turn ended, so a script need not say.
        while let Some(sight) = self.state.user.next_ending().filter(|_| !scenario.is_dictated) {
            let step = Step::Sees(sight.clone());
            self.wait(Wire, |session| session.agent.approach(&step, &mut session.state))?;
            self.await_sight(&sight)?;
        }
        if !scenario.is_dictated && self.state.user.has_adapter {
            // The hooks of a last, unprompted turn are answered before the host is told to go.
            let rest = Step::Agent(Box::default());
            self.wait(Wire, |session| {
                session.agent.settle(true, &mut session.state)?;
                session.agent.approach(&rest, &mut session.state)
            })?;
        }
        self.close()?;
        match self.state.user.has_adapter {
            true => self.state.user.check_shown_text(),
            false => self.judge_exit(),
        }
    }

    fn close(&mut self) -> Flow {
        let resets = self.state.user.has("reset");
        self.state.user.outbox.extend(resets.then(|| json!({ "op": "reset" })));
        self.tell_adapter();
        self.phase = Phase::Closing;
        self.berth.host.input.take_if(|_| !resets);
        let awaited = if resets { "the adapter's `reset`" } else { "the host's exit" };
        self.wait(Wire, |session| Ok((!session.is_gone()).then(|| awaited.to_owned())))
    }

    /// Without an adapter, all that a host shows is its exit status, and perhaps its answer.
    fn judge_exit(&mut self) -> Flow {
        let (status, user) = (self.berth.host.stop(), &self.state.user);
        let succeeded = status.is_some_and(|status| status.success());
        if let Some(standing) = self.agent.unread_answer().filter(|_| succeeded) {
            user.breach(&UNREAD, Wire, format!("the exit status is 0, but {standing}"))?;
        }
        match (user.ended_well(), succeeded) {
            (true, false) => fail(
                &EXIT_STATUS,
                Reported,
                format!("the turn completed, but the host {}", ended(status)),
            ),
            (true, true) if self.gate.prints_answer => {
                user.check_printed_text(&self.berth.host.stdout.text())
            }
            (false, true) => {
                let fault = Fault::new(
                    &OUTCOME,
                    Reported,
                    "the turn failed, but the host exits with status 0",
                );
                Err(Stop::Fault(Fault { only_warns: true, ..fault }))
            }
            _ => Ok(()),
        }
    }
}
