//! The gate as the host's user. It acts through the [`adapter`], is told what is true on the
//! [`wire`], and holds the host's [`screen`] against that: each turn's [`ending`], and its [`text`].

mod adapter;
mod ending;
mod screen;
mod text;
mod wire;

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

pub(super) use self::{
    adapter::{Shown, Style},
    text::RESTATED,
};
use super::{
    stop::{Awaited, Flow, Proof, Stop, fail},
    transcript::Mark,
};
use crate::{Evidence, Outcome, Protocol, Rule, script::step::Op, transport::random};

/// A message of the user's.
#[derive(Default)]
struct Send {
    label: String,
    /// It identifies the message on the wire.
    text: String,
    place: Place,
    /// It was sent during a turn, and nothing has said yet that it is being worked on.
    is_waiting: bool,
    is_picked_up: bool,
    /// The adapter's line that showed its ending.
    shown_at: Option<Mark>,
    /// The strongest reason that there has been to stop its turn.
    cause: Option<Cause>,
    /// The turn that answered it.
    turn: Option<usize>,
    shown: Option<Outcome>,
    /// An urgent message has stopped its turn, in whichever way the host has for that.
    makes_way: bool,
    /// Its ending has been awaited.
    is_judged: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    WithHost,
    /// The host has written it, and the agent is not reading.
    InPipe,
    WithAgent,
}

/// Why a turn may stop, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The host may stop the turn for it, by an interrupt or a priority.
    FollowUp,
    /// A denial may carry `interrupt`.
    Denial,
    Interrupt,
    Notice,
}

/// What the agent made of one or more sends.
#[derive(Default)]
pub(super) struct Turn {
    pub texts: Vec<String>,
    pub structured: Option<Value>,
    /// Unknown where a script spells out the frames: then the script says.
    pub outcome: Option<Outcome>,
    pub is_good: bool,
    /// The host's choice of output gives it the last text only.
    pub is_final_only: bool,
    /// The last answer of a process that went on after this turn, which a host may take for the answer.
    pub epilogue: Option<String>,
    pub last_send: Option<usize>,
    /// The record with which the agent ended it.
    pub end: Option<Mark>,
}

/// A prompt or a tool call, by its id.
#[derive(Default)]
struct Request {
    is_shown: bool,
    is_closed: bool,
    /// What the user does as soon as it is shown.
    plan: Option<Op>,
    is_answered: bool,
    /// No script made the plan, so the host is not held to it.
    is_unscripted: bool,
}

#[derive(Default)]
pub(super) struct User {
    pub has_adapter: bool,
    pub suite: u8,
    /// From `hello`.
    pub features: Option<BTreeSet<String>>,
    pub style: Style,
    /// Lines for the adapter that are still to be written.
    pub outbox: Vec<Value>,
    /// The adapter has reported the connection closed, with an error or without.
    pub closed: Option<Option<String>>,
    /// The latest error with which a host that goes on has closed.
    last_error: Option<String>,
    /// The service has refused something valid, so the host may end the turn as failed.
    pub may_give_up: bool,
    /// The protocol says when a message is picked up.
    knows_pick_ups: bool,
    /// A host that stops a turn by killing has closed, and cannot resume.
    is_spent: bool,
    /// The user has pressed stop between turns, which may yet hit the next one.
    has_stray_stop: bool,
    /// How much text had been shown when the conversation was deleted.
    session_gone_at: Option<usize>,
    sends: Vec<Send>,
    turns: Vec<Turn>,
    /// Endings without `of` that were put down to turns which nobody prompted.
    unprompted_shown: usize,
    prompts: HashMap<String, Request>,
    calls: HashMap<String, Request>,
    /// Calls that may not run at present.
    barred: BTreeSet<String>,
    /// What subagents said on their way.
    asides: Vec<String>,
    /// Both without their spacing.
    all_said: String,
    all_shown: String,
}

impl Send {
    fn has_arrived(&self) -> bool {
        self.place == Place::WithAgent
    }

    /// A host may carry out a slash command itself.
    fn is_command(&self) -> bool {
        self.text.starts_with('/')
    }

    /// The host has shown its end without the agent having seen it.
    fn ended_with_host(&self) -> bool {
        !self.has_arrived() && self.shown.is_some()
    }

    fn is_open(&self) -> bool {
        self.turn.is_none() && !self.ended_with_host()
    }
}

impl User {
    pub(super) fn new(protocol: Protocol, has_adapter: bool, suite: u8) -> Self {
        Self {
            has_adapter,
            suite,
            knows_pick_ups: protocol == Protocol::StreamJson,
            ..Self::default()
        }
    }

    pub(super) fn has(&self, feature: &str) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains(feature))
    }

    /// Fails, unless the rule is newer than the suite.
    pub(super) fn breach(&self, rule: &'static Rule, evidence: Evidence, message: String) -> Flow {
        if rule.suite > self.suite { Ok(()) } else { fail(rule, evidence, message) }
    }

    fn send(&self, label: &str) -> Option<&Send> {
        self.sends.iter().find(|send| send.label == label)
    }

    /// The label and the text of each message.
    pub(super) fn messages(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sends.iter().map(|send| (&*send.label, &*send.text))
    }

    /// Where a message was sent, and where its turn ended.
    fn story_of(&self, send: &Send) -> Vec<(Proof, &'static str)> {
        let end = send.turn.and_then(|turn| self.turns[turn].end);
        let end = end.map(|end| (Proof::At(end), "the agent ends its turn here"));
        [(Proof::Holding(send.text.clone()), "the message is sent here")]
            .into_iter()
            .chain(end)
            .collect()
    }

    /// The same of the oldest message whose ending has not been shown.
    pub(super) fn unfinished_story(&self) -> Vec<(Proof, &'static str)> {
        let is_unfinished =
            |send: &&Send| send.shown.is_none() && (self.has_adapter || send.is_open());
        self.sends.iter().find(is_unfinished).map(|send| self.story_of(send)).unwrap_or_default()
    }

    pub(super) fn is_waiting_for_answer(&self) -> bool {
        self.sends.iter().any(Send::is_open)
    }

    pub(super) fn has_given_up(&self) -> bool {
        let shows_failure =
            self.sends.last().is_some_and(|send| send.shown == Some(Outcome::Failed));
        self.may_give_up && (shows_failure || matches!(self.closed, Some(Some(_))))
    }

    /// A command without an adapter has interrupted, by a policy of its own.
    pub(super) fn interrupted_by_host(&mut self) {
        if !self.has_adapter {
            self.give_cause(Cause::Interrupt);
        }
    }

    /// Notes a reason to stop whatever has no answer yet.
    fn give_cause(&mut self, cause: Cause) {
        let open = self.sends.iter_mut().filter(|send| send.turn.is_none());
        open.for_each(|send| send.cause = send.cause.max(Some(cause)));
    }

    pub(super) fn act(&mut self, op: &Op) {
        let unique = |id: &str| format!("This is message {id}, number {:08x}.", random() as u32);
        match op {
            Op::Send { id, text, urgent } => {
                self.sends
                    .iter_mut()
                    .filter(|send| send.is_open())
                    .for_each(|send| send.makes_way |= urgent);
                let text = text.clone().unwrap_or_else(|| unique(id));
                self.outbox.push(json!({ "op": "send", "id": id, "text": text }));
                self.submit(id, text);
            }
            Op::DefineOutcome { id } => {
                let (text, rubric) = (unique(id), "It is under 100 words.");
                self.outbox.push(json!({ "op": "define_outcome", "id": id, "description": text, "rubric": rubric }));
                self.submit(id, text);
            }
            Op::Interrupt {} => {
                self.outbox.push(json!({ "op": "interrupt" }));
                self.has_stray_stop = !self.is_waiting_for_answer();
                self.give_cause(Cause::Interrupt);
            }
            Op::Decide { id, .. } => {
                self.prompts.entry(id.clone()).or_default().plan = Some(op.clone())
            }
            Op::ToolResult { id, .. } => {
                self.calls.entry(id.clone()).or_default().plan = Some(op.clone())
            }
        }
        self.carry_out_plans();
    }

    fn submit(&mut self, label: &str, text: String) {
        let is_waiting = self.knows_pick_ups && !self.style.queues && self.is_waiting_for_answer();
        self.give_cause(Cause::FollowUp);
        let cause = std::mem::take(&mut self.has_stray_stop).then_some(Cause::FollowUp);
        self.sends.push(Send {
            label: label.to_owned(),
            text,
            is_waiting,
            cause,
            ..Send::default()
        });
    }

    pub(super) fn is_making_way(&self) -> bool {
        self.sends.iter().any(|send| send.is_open() && send.makes_way)
    }

    /// Whether the script has said how the user answers this prompt or call, and that is still to come
    /// from the host.
    pub(super) fn has_planned(&self, call: &str) -> bool {
        let requests: Vec<_> =
            [&self.prompts, &self.calls].iter().filter_map(|all| all.get(call)).collect();
        !requests.is_empty() && requests.iter().all(|own| own.plan.is_some() && !own.is_unscripted)
    }

    /// Allows a call that the script did not expect to be asked about, so that the turn can go on.
    pub(super) fn allow_by_default(&mut self, call: &str) {
        if let Some(prompt) = self.prompts.get_mut(call).filter(|prompt| prompt.plan.is_none()) {
            prompt.plan = Some(Op::Decide { id: call.to_owned(), allow: true, message: None });
            prompt.is_unscripted = true;
            self.carry_out_plans();
        }
    }

    /// Hosts may show requests in any order, so the user answers each when it appears.
    fn carry_out_plans(&mut self) {
        let requests = self.prompts.values_mut().chain(self.calls.values_mut());
        for request in requests.filter(|request| request.is_shown && !request.is_answered) {
            self.outbox.push(match &request.plan {
                Some(Op::Decide { id, allow, message: None }) => {
                    json!({ "op": "decide", "id": id, "allow": allow })
                }
                Some(Op::Decide { id, allow, message }) => {
                    json!({ "op": "decide", "id": id, "allow": allow, "message": message })
                }
                Some(Op::ToolResult { id, text, is_error }) => {
                    json!({ "op": "tool_result", "id": id, "text": text, "is_error": is_error })
                }
                _ => continue,
            });
            request.is_answered = true;
        }
    }

    pub(super) fn awaited_send(&self, label: &str) -> Flow<Awaited> {
        match self.send(label) {
            Some(send) if send.place != Place::WithHost => Ok(None),
            _ if self.is_spent => Err(Stop::Spent),
            Some(send) if send.ended_with_host() && self.may_end_with_host(send) => Ok(None),
            _ => Ok(Some(format!("message {label} on the wire"))),
        }
    }

    /// The oldest message that the host has yet to pass on.
    pub(super) fn awaited_sends(&self) -> Awaited {
        let due =
            self.sends.iter().find(|send| send.place == Place::WithHost && send.shown.is_none());
        due.filter(|_| !self.is_spent).map(|send| format!("message {} on the wire", send.label))
    }

    fn may_end_with_host(&self, send: &Send) -> bool {
        send.is_command() || self.session_gone_at.is_some() || send.cause == Some(Cause::Interrupt)
    }

    pub(super) fn queue_hint(&self) -> Option<String> {
        let is_held =
            self.sends.iter().any(|send| send.is_waiting && send.place == Place::WithHost);
        is_held.then(|| Style::hint("holds a follow-up until the turn ends", Style::QUEUE))
    }
}
