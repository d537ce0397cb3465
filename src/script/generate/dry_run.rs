//! Plays moves against a pure agent, and writes them down as a scenario.
//!
//! The user acts only on what the host has been seen to show, so that the live session has one order
//! however slow the host is.

use serde_json::{Value, json};

use super::{
    in_memory::{Api, Cli, InMemoryAgent},
    moves::{Move, Profile, QUESTION},
    session::{GeneratedSession, Plan},
};
use crate::{
    Protocol,
    agent::situation::{Activity, Situation},
    capture::Feature,
    script::{model_step, step::label},
    wire::json::{fill, without},
};

const MOST_OPEN_SENDS: usize = 3;
/// A host may give up on a stream that keeps breaking, or on a model that keeps failing.
const MOST_DROPS: usize = 2;

pub(super) struct DryRun<'a> {
    host: &'a Profile,
    agent: Box<dyn InMemoryAgent>,
    pub session: GeneratedSession,
    pub sends: usize,
    /// The sends that have no ending yet, and the one among them that the host holds back.
    open: Vec<String>,
    held: Option<String>,
    /// The prompt or call that the user has waited to see.
    shown: Option<String>,
    /// The user has pressed stop, and nothing has come of it yet.
    has_pressed_stop: bool,
    /// Time has passed in a way that only the model's next step brings about.
    owes_model: bool,
    is_spent: bool,
}

impl<'a> DryRun<'a> {
    pub(super) fn new(host: &'a Profile, preempts: bool) -> Self {
        let plan = Plan { preempts: preempts && host.preempts, moves: Vec::new() };
        let agent: Box<dyn InMemoryAgent> = match host.protocol {
            Protocol::StreamJson => Box::new(Cli::start(Cli::setup(host, plan.preempts))),
            Protocol::ManagedAgents => Box::new(Api::start()),
        };
        Self {
            host,
            agent,
            session: GeneratedSession { plan, ..GeneratedSession::default() },
            sends: 0,
            open: Vec::new(),
            held: None,
            shown: None,
            has_pressed_stop: false,
            owes_model: false,
            is_spent: false,
        }
    }

    /// Leaves out the moves that cannot be made where they fall.
    pub(super) fn of(plan: &Plan, host: &'a Profile) -> Self {
        let mut dry_run = Self::new(host, plan.preempts);
        for next in &plan.moves {
            if dry_run.choices().contains(next) {
                dry_run.make(*next);
            }
        }
        dry_run
    }

    pub(super) fn situation(&self) -> Situation {
        self.agent.situation()
    }

    pub(super) fn choices(&self) -> Vec<Move> {
        let situation = self.situation();
        let can_be_made = |next: &Move| next.suits(self.host) && self.allows(*next, situation);
        Move::ALL.into_iter().filter(can_be_made).collect()
    }

    fn allows(&self, next: Move, situation: Situation) -> bool {
        let (host, activity) = (self.host, situation.activity);
        let is_cli = host.protocol == Protocol::StreamJson;
        let is_blocked = matches!(activity, Activity::AwaitingVerdict | Activity::AwaitingResult);
        let can_send = |count: usize| match self.open.len() {
            _ if !host.has_adapter => self.sends == 0,
            0 => true,
            // The service refuses a message while it waits for an answer.
            _ if !host.follows_up || (is_blocked && !is_cli) => false,
            _ if host.queues => self.held.is_none(),
            open => open + count <= MOST_OPEN_SENDS,
        };
        let is_quiet = !situation.has_queue && !situation.has_background;
        match next {
            _ if self.is_spent => false,
            Move::Send | Move::Interrupt | Move::DropStream if self.owes_model => false,
            Move::Send => can_send(1),
            Move::SendTwice => self.open.is_empty() && situation == Situation::default(),
            Move::Restart => {
                self.open.is_empty() && situation == Situation::default() && self.sends > 0
            }
            Move::OtherChat => self.sends > 0 && !self.owes_model && !self.has_pressed_stop,
            // It ends the session, so it comes late.
            Move::Shutdown => {
                self.sends > 2 && self.open.len() == 1 && is_quiet && activity == Activity::Asking
            }
            Move::Burst => can_send(2) && self.sends > 0,
            Move::Cross => can_send(1) && activity == Activity::Asking,
            Move::Interrupt if self.has_pressed_stop || activity == Activity::Stopping => false,
            // A stop that has come too late altogether. The service would answer it with an idle.
            Move::Interrupt if self.open.is_empty() => {
                is_cli && self.sends > 0 && !host.kills && activity == Activity::Idle && is_quiet
            }
            // What then becomes of a message that the host holds is the host's own choice.
            Move::Interrupt => self.held.is_none() && !(host.kills && situation.has_queue),
            Move::Allow | Move::Deny => activity == Activity::AwaitingVerdict,
            Move::Return => activity == Activity::AwaitingResult,
            Move::Wait => self.agent.has_timer() && !is_blocked,
            Move::Crash => self.open.len() == 1 && is_quiet && activity == Activity::Asking,
            Move::DropStream => {
                let drops = self.session.plan.moves.iter().filter(|made| **made == next).count();
                activity == Activity::Asking && drops < MOST_DROPS
            }
            // The service drops what is queued when it gives up, and no event says so.
            Move::Error | Move::Refusal if !is_cli && situation.has_queue => false,
            _ => activity == Activity::Asking,
        }
    }

    pub(super) fn make(&mut self, next: Move) {
        let situation = self.situation();
        let protocol = self.host.protocol;
        let mut position = self.session.steps.len();
        self.session.plan.moves.push(next);
        self.session.needs.extend(next.need(protocol));
        self.owes_model = false;
        match next {
            Move::Send if self.host.queues && !self.open.is_empty() => {
                self.held = Some(self.compose())
            }
            Move::Send => {
                let label = self.compose();
                self.agent.send(&[label]);
            }
            Move::Burst | Move::Cross => {
                self.write("agent", json!({ "reads": false }));
                position += 1;
                let mut labels = vec![self.compose()];
                match next {
                    Move::Burst => labels.push(self.compose()),
                    _ => self.feed(Move::Text),
                }
                self.write("agent", json!({ "reads": true }));
                self.agent.send(&labels);
            }
            Move::SendTwice => {
                let first = self.compose();
                self.session.steps[position]["hurried"] = true.into();
                let second = self.compose();
                self.agent.send(&[first, second]);
            }
            Move::OtherChat => self.talk_in_other_chat(),
            Move::Restart => {
                self.write("user", json!({ "op": "restart" }));
                self.agent.restart(false);
            }
            Move::Shutdown => {
                self.write("user", json!({ "op": "shutdown" }));
                self.is_spent = true;
            }
            Move::Interrupt => self.interrupt(),
            Move::Allow | Move::Deny | Move::Return => self.answer(next),
            Move::Wait => self.wait(),
            Move::Crash => {
                self.write("agent", json!({ "exit": 1, "expect": ["turn/result-arrives"] }));
                self.agent.restart(true);
            }
            Move::DropStream => self.write("agent", json!({ "cut": true })),
            _ => self.feed(next),
        }
        let has_step = position < self.session.steps.len();
        self.session.marks.push((has_step.then_some(position), situation));
        self.observe();
    }

    fn write(&mut self, from: &str, step: Value) {
        let mut record = json!({ "from": from });
        fill(&mut record, step);
        self.session.steps.push(record);
    }

    fn compose(&mut self) -> String {
        let label = label(self.sends);
        if !self.open.is_empty() {
            self.session.needs.insert(Feature::FollowUp);
        }
        self.write("user", json!({ "op": "send", "id": label }));
        self.has_pressed_stop &= !self.open.is_empty();
        self.sends += 1;
        self.open.push(label.clone());
        label
    }

    fn talk_in_other_chat(&mut self) {
        let id = label(self.sends);
        let number = self.session.plan.moves.len();
        self.sends += 1;
        self.write("user", json!({ "op": "send", "id": id, "conversation": "2" }));
        self.write(
            "model",
            json!({ "text": format!("Answer {number}: Bergen is dry."), "conversation": "2" }),
        );
        self.write("user", json!({ "ev": "turn_end", "of": [id], "conversation": "2" }));
    }

    fn feed(&mut self, next: Move) {
        let Some(mut step) = next.step(self.host, self.session.plan.moves.len()) else {
            return;
        };
        // A real command stops as soon as it is told to.
        if self.host.is_agent_real {
            step = without(step, &["stops_in"]);
        }
        if let Ok(step) = model_step::parse(&step) {
            self.agent.feed(step);
        }
        self.write("model", step);
    }

    fn interrupt(&mut self) {
        self.write("user", json!({ "op": "interrupt" }));
        self.has_pressed_stop = true;
        if self.host.kills {
            self.agent.restart(false)
        } else {
            self.agent.interrupt()
        }
        self.is_spent = self.host.kills && !self.host.resumes;
    }

    fn answer(&mut self, next: Move) {
        for id in self.agent.open_calls() {
            self.agent.answer(&id, next != Move::Deny);
            let op = match next {
                Move::Return => {
                    json!({ "op": "tool_result", "id": id, "text": format!("Result of {id}") })
                }
                Move::Allow if id.ends_with('q') => {
                    json!({ "op": "decide", "id": id, "allow": true, "answers": { QUESTION: "Bergen" } })
                }
                _ => json!({ "op": "decide", "id": id, "allow": next == Move::Allow }),
            };
            self.write("user", op);
        }
        self.shown = None;
    }

    fn wait(&mut self) {
        match self.agent.wait() {
            Some(time) => self.write("model", json!({ "wait": time })),
            None => self.owes_model = true,
        }
    }

    /// Waits to see whatever the last move has brought about.
    fn observe(&mut self) {
        for (labels, outcome) in self.agent.take_endings() {
            if !labels.is_empty() {
                self.open.retain(|label| !labels.contains(label));
                self.write("user", json!({ "ev": "turn_end", "of": labels }));
                self.session.outcomes.push(outcome);
                self.owes_model = false;
                // A command that has its answer is on its way out.
                self.is_spent |= !self.host.has_adapter;
            }
            self.has_pressed_stop = false;
        }
        if let Some(label) = self.held.take_if(|_| self.open.len() == 1) {
            self.write("user", json!({ "ev": "picked_up", "id": label }));
            self.agent.send(&[label]);
        }
        let calls = self.agent.open_calls();
        let activity = self.situation().activity;
        let is_withdrawn = |call: &mut String| !calls.contains(call);
        if let Some(id) = self.shown.take_if(is_withdrawn)
            && self.host.protocol == Protocol::StreamJson
        {
            self.write("user", json!({ "ev": "ask_closed", "id": id }));
        }
        // A host may show several in any order, and one at a time.
        if let ([id], None, true) = (&calls[..], &self.shown, self.host.has_adapter) {
            let sight = if activity == Activity::AwaitingResult { "tool_call" } else { "ask" };
            self.write("user", json!({ "ev": sight, "id": id }));
            self.shown = Some(id.clone());
        }
    }

    /// Brings all work to a plain end, so that none of it races with the host's shutdown.
    pub(super) fn finish(mut self) -> GeneratedSession {
        while !self.open.is_empty() || self.situation() != Situation::default() {
            let choices = self.choices();
            match Move::PLAIN
                .into_iter()
                .find(|plain| *plain != Move::Send && choices.contains(plain))
            {
                Some(next) => self.make(next),
                None => break,
            }
        }
        self.session
    }
}

impl GeneratedSession {
    pub(crate) fn of(plan: &Plan, host: &Profile) -> Self {
        DryRun::of(plan, host).finish()
    }
}
