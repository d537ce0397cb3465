//! Follows one scenario's script against one start of the host, for as long as the script can go on.

use std::{
    any::Any,
    io,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    host_process::Start,
    managed_agents::Api,
    options::Gate,
    scenario_run::{GRACE, Phase, ScenarioRun},
    stand_in::StandIn,
    state::{Flow, State, Stop},
    stream_json::Cli,
};
use crate::{
    Outcome, Protocol, Side,
    capture::Feature,
    capture::{
        observed::{Awaited, Observed},
        writer,
    },
    screen::rules::answers_the_same,
    script::{
        scenario::Scenario,
        step::{HostStep, Op, Sight, Step},
    },
    wire::json::matches,
};

/// What became of one run.
pub(super) struct Played {
    pub state: State,
    pub stderr: String,
    /// The host has started a CLI that is not the stand-in.
    pub other_cli: Option<String>,
    /// How far the host has read, if it has not got to the end of its answer.
    pub unread: Option<String>,
    /// The host had been through another scenario.
    pub was_reused: bool,
    /// The host, if it has been reset.
    pub idle_host: Option<Box<dyn Any + Send>>,
}

pub(super) fn play(
    gate: &Gate,
    scenario: &Scenario,
    timeout: Duration,
    start: Start,
) -> io::Result<Played> {
    let played =
        match gate.protocol {
            Protocol::StreamJson => ScenarioRun::<Cli>::start(gate, scenario, timeout, start)
                .map(|run| run.play(scenario)),
            Protocol::ManagedAgents => ScenarioRun::<Api>::start(gate, scenario, timeout, start)
                .map(|run| run.play(scenario)),
        };
    let program =
        gate.launch.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    played.map_err(|error| io::Error::other(format!("cannot start `{program}`: {error}")))
}

impl<S: StandIn> ScenarioRun<'_, S> {
    fn play(mut self, scenario: &Scenario) -> Played {
        let ending = match scenario.steps.iter().try_for_each(|step| self.step(step, scenario)) {
            Ok(()) | Err(Stop::Spent) => self.finish(scenario),
            Err(Stop::Shutdown) => {
                self.holds_turn_until = Some(Instant::now() + GRACE.min(self.timeout / 4));
                self.state.observe(Observed::Finished);
                self.close()
            }
            Err(stop) => Err(stop),
        };
        match &ending {
            Err(Stop::Excused) => {
                self.state.observe(Observed::Finished);
                // It may yet tidy up on its way out.
                let _ = self.close();
            }
            Err(Stop::Broken(why) | Stop::OtherCli(why)) => {
                self.state.recorder.add(Side::Host, writer::not_judged(why))
            }
            _ => {}
        }
        self.state.recorder.is_closed = true;
        let screen = self.state.screen();
        if self.phase != Phase::Closing
            && screen.is_skipped()
            && screen.resets()
            && !screen.has_closed()
        {
            let _ = self.close();
        }
        let is_reset = self.is_reset();
        let unread = self.agent.unread_answer();
        let Self { mut host, agent, state, .. } = self;
        drop(agent);
        if !is_reset {
            host.stop_host();
        }
        let stderr = state.recorder.secrets.mask_text(&host.child.stderr.take());
        let was_reused = std::mem::replace(&mut host.is_used, true);
        let other_cli = if let Err(Stop::OtherCli(why)) = ending { Some(why) } else { None };
        Played {
            state,
            stderr,
            other_cli,
            unread,
            was_reused,
            idle_host: is_reset.then(|| Box::new(host) as _),
        }
    }

    fn step(&mut self, step: &Step, scenario: &Scenario) -> Flow {
        if let Step::Conversation(name) = step {
            self.agent.switch_to(name);
            self.state.conversation.clone_from(name);
            return Ok(());
        }
        if let Step::Sees(Sight::TurnEnd { of, outcome }) = step {
            self.state.observe(Observed::Expects { of: of.clone(), outcome: *outcome });
        }
        if !matches!(step, Step::Op(Op::Decide { .. } | Op::ToolResult { .. })) {
            self.await_answers()?;
        }
        self.approach(step)?;
        // A hook may have held back the prompts that the user has already answered.
        while !matches!(
            step,
            Step::Op(Op::Decide { .. } | Op::ToolResult { .. }) | Step::Sees(_) | Step::Host(_)
        ) && self.due_answer().is_some()
        {
            self.await_answers()?;
            self.approach(step)?;
        }
        self.state.met.push(self.agent.situation());
        match step {
            Step::Op(op) => self.act(op, scenario),
            Step::Sees(sight @ Sight::TurnEnd { .. }) => self.await_sight(sight),
            Step::Sees(_) | Step::Host(_) if self.state.has_lost_the_thread() => Ok(()),
            Step::Sees(sight) => self.await_sight(sight),
            Step::Host(HostStep::Frame(pattern)) => {
                self.await_frame(&self.agent.bind(&pattern.clone().into(), &self.state))
            }
            Step::Host(HostStep::Never(pattern)) => {
                self.state.observe(Observed::RulesOutFrame(
                    self.agent.bind(&pattern.clone().into(), &self.state),
                ));
                Ok(())
            }
            Step::Host(HostStep::Listens(wanted)) => self.await_listener(*wanted),
            Step::Agent(agent_step) => {
                let silence = Duration::from_millis(agent_step.silence.unwrap_or(0).into());
                self.linger(silence, |_| true)?;
                self.agent.perform(step, &mut self.state)
            }
            Step::Conversation(_) => Ok(()),
            Step::Model(_) | Step::Host(HostStep::Argv(_) | HostStep::NeverArgv(_)) => {
                self.agent.perform(step, &mut self.state)
            }
        }
    }

    fn approach(&mut self, step: &Step) -> Flow {
        self.wait(|run| run.agent.approach(step, &mut run.state))
    }

    fn act(&mut self, op: &Op, scenario: &Scenario) -> Flow {
        self.await_hello()?;
        let screen = self.state.screen();
        let style = screen.style;
        let is_idle = !screen.awaits_answer_in(&self.state.conversation);
        let is_held_back = style.queues && !is_idle;
        if matches!(op, Op::Interrupt {}) {
            if is_idle && style.kills {
                return Ok(());
            }
            while self.state.claim(|earlier| matches(&S::interrupt(), earlier)) {}
        }
        self.state.act(op);
        match op {
            Op::Send { .. } if is_held_back && scenario.is_literal => self.state.skip(
                Some(Feature::FollowUp),
                "the host queues follow-ups, and the scenario's frames are for one that does not",
            ),
            Op::Send { hurried: true, .. } => Ok(()),
            Op::Send { .. } if is_held_back => {
                self.let_adapter_catch_up()?;
                self.await_hurried_send()
            }
            Op::Send { id, .. } | Op::DefineOutcome { id } => {
                self.wait(|run| run.state.awaited_send(id))?;
                self.await_hurried_send()?;
                // A real agent takes its time, so a host may send first and listen afterwards.
                self.await_listener(!self.agent.holds_reply())?;
                match op {
                    Op::Send { urgent: true, .. } if !is_idle => self.make_way(scenario),
                    _ => Ok(()),
                }
            }
            // With no turn to stop, a host may keep it to itself.
            Op::Interrupt {} if is_idle => Ok(()),
            Op::Interrupt {} => {
                self.await_frame(&S::interrupt())?;
                // The SDKs close stdin first, and send a signal up to five seconds later.
                let time = self.timeout.min(Duration::from_secs(10)) * 7 / 10;
                self.linger(time, |run| style.kills && run.agent.runs_on_without_input())
            }
            Op::Shutdown {} => Err(Stop::Shutdown),
            Op::Restart {} | Op::Decide { .. } | Op::ToolResult { .. } => Ok(()),
        }
    }

    /// What follows depends on the host's features and style. They come on another pipe than its
    /// messages, so a message could overtake them.
    fn await_hello(&mut self) -> Flow {
        self.wait(|run| {
            let is_due = run.gate.has_adapter && !run.state.screen().has_said_hello();
            Ok(is_due.then_some(Awaited::Hello))
        })
    }

    /// Whatever a host does with a follow-up, it passes on the conversation's oldest open message.
    fn await_hurried_send(&mut self) -> Flow {
        let oldest = self
            .state
            .screen()
            .sends()
            .find(|send| send.conversation == self.state.conversation && send.is_open());
        let label = oldest
            .map(|send| send.label.clone())
            .filter(|label| self.state.user.hurried.contains(label));
        label.map_or(Ok(()), |label| self.wait(|run| run.state.awaited_send(&label)))
    }

    /// The last send must stop the running turn. If the host has not seen to that, the user does.
    fn make_way(&mut self, scenario: &Scenario) -> Flow {
        let stops = |frame: &Value| frame["priority"] == "now" || matches(&S::interrupt(), frame);
        match std::iter::repeat_with(|| self.state.claim(stops))
            .take_while(|is_found| *is_found)
            .count()
        {
            0 if self.state.screen().has(Feature::Interrupt) => {
                self.act(&Op::Interrupt {}, scenario)
            }
            0 => self.state.skip(
                Some(Feature::Interrupt),
                "the host has no way to stop a turn for a follow-up",
            ),
            _ => Ok(()),
        }
    }

    /// When the user has answered all that is open, those answers reach the agent before anything else.
    fn await_answers(&mut self) -> Flow {
        self.wait(|run| Ok(run.due_answer()))
    }

    fn due_answer(&self) -> Option<Awaited> {
        let open = self.agent.open_calls();
        let is_due = open.iter().all(|call| self.state.screen().has_plan_for(call));
        open.into_iter().next().filter(|_| is_due).map(Awaited::Answer)
    }

    fn await_sight(&mut self, sight: &Sight) -> Flow {
        let each = match sight.clone() {
            Sight::TurnEnd { of, .. } => of.into_iter().map(Awaited::Ending).collect(),
            Sight::PickedUp { id } => vec![Awaited::PickUp(id)],
            Sight::Ask { id } => vec![Awaited::Prompt(id)],
            Sight::AskClosed { id } => vec![Awaited::Dismissal(id)],
            Sight::ToolCall { id } => vec![Awaited::ToolRun(id)],
        };
        let started = Instant::now();
        let grace = self.gate.timeout / 4;
        each.into_iter().try_for_each(|awaited| {
            self.wait(|run| {
                // A host may hold a turn open for its background work, which a real agent would finish.
                let may_be_held =
                    matches!(awaited, Awaited::Ending(_)) && run.agent.situation().has_background;
                if may_be_held && started.elapsed() > grace {
                    run.agent.settle(true, &mut run.state)?;
                }
                let is_over =
                    run.state.screen().has_seen(&awaited) || run.forgone.as_ref() == Some(&awaited);
                Ok((!is_over).then(|| awaited.clone()))
            })
        })
    }

    fn await_listener(&mut self, wanted: bool) -> Flow {
        self.wait(|run| Ok((wanted && !run.agent.is_heard()).then_some(Awaited::Listener)))
    }

    fn await_frame(&mut self, pattern: &Value) -> Flow {
        let awaited = if *pattern == S::interrupt() {
            Awaited::Interrupt
        } else {
            Awaited::Frame(pattern.clone())
        };
        let mut has_come = false;
        self.wait(|Self { state, agent, .. }| {
            has_come = has_come || state.claim(|frame| matches(pattern, frame));
            // Another answer to the same request has come in its place.
            if !has_come && state.claim(|frame| answers_the_same(pattern, frame)) {
                state.observe(Observed::Wants(pattern.clone()));
                has_come = true;
            }
            Ok((!has_come && agent.is_owed(pattern, state)?).then(|| awaited.clone()))
        })
    }

    /// The host is recorded until it exits, so that a late resend is still seen.
    fn finish(&mut self, scenario: &Scenario) -> Flow {
        self.phase = Phase::Finishing;
        // A script with a model need not say that a turn ends.
        if !scenario.is_literal {
            let screen = self.state.screen();
            let sent = screen.sends().filter(|send| send.arrival.is_some() || !screen.is_spent());
            for (label, conversation) in
                sent.map(|send| (send.label.clone(), send.conversation.clone())).collect::<Vec<_>>()
            {
                self.agent.switch_to(&conversation);
                let sight = Sight::TurnEnd { of: vec![label], outcome: Outcome::Open };
                self.approach(&Step::Sees(sight.clone()))?;
                self.await_sight(&sight)?;
            }
        }
        if !scenario.is_literal && self.gate.has_adapter {
            // The hooks of a last, unprompted turn are answered before the host is told to go.
            let rest = Step::Agent(Box::default());
            self.wait(|run| {
                run.agent.settle(true, &mut run.state)?;
                run.agent.approach(&rest, &mut run.state)
            })?;
        }
        if !self.state.is_off_script {
            self.state.observe(Observed::Finished);
        }
        self.close()?;
        let unread = self.agent.unread_answer().or(self.gate.reads_nothing.clone());
        if !self.gate.has_adapter
            && let Some(why) = unread
        {
            self.state.observe(Observed::Unread(why));
        }
        Ok(())
    }

    fn close(&mut self) -> Flow {
        self.linger(GRACE, |run| run.state.screen().has_abandoned_a_process())?;
        let resets = self.state.screen().resets();
        self.state.observe(Observed::Closing);
        if resets {
            self.state.tell(json!({ "op": "reset" }));
        }
        self.tell_adapter();
        self.phase = Phase::Closing;
        self.host.child.input.take_if(|_| !resets);
        let awaited = if resets { Awaited::Reset } else { Awaited::Exit };
        self.wait(|run| Ok((!run.is_gone()).then(|| awaited.clone())))?;
        self.record_exit();
        for alive in self.agent.leftovers() {
            self.state.observe(alive);
        }
        Ok(())
    }
}
