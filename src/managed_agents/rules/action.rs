//! Calls that block the session until the host acts.

use foldhash::HashMap;

use super::{Received, Sent, TYPES};
use crate::{
    findings::{
        At, Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule, Subject,
    },
    managed_agents::session::{Call, Session, State},
    wire::{
        json::{Digest, Json},
        managed_agents::{Answer, Body, Status},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[
    &IDS_RESOLVE,
    &NO_EARLY_RESUME,
    &UNANSWERED,
    &ANSWER_KIND,
    &MESSAGE_WHILE_BLOCKED,
    &RESULT_HAS_CALL,
];

const ON_IDLE: &[&str] = &["session.status_idle"];
pub(super) const ON_CALL: &[&str] =
    &["agent.tool_use", "agent.mcp_tool_use", "agent.custom_tool_use"];

static IDS_RESOLVE: Rule = Rule::error("action/ids-resolve", Agent, Needs::OUT.and_start().and_end())
    .on(ON_IDLE)
    .states("Each id in a `requires_action` names a tool call.")
    .except("A subagent's idle can come before its call. Ids may be listed again, and a self-hosted call blocks even when it is allowed.")
    .source(TYPES)
    .fix("List the event id of the call, and log the call itself.");

static NO_EARLY_RESUME: Rule = Rule::warning("action/no-early-resume", Agent, Needs::OUT.and_start())
    .on(ON_IDLE)
    .yields_to(&["confirm/gate-holds"])
    .states("The session runs again only once every listed call is settled.")
    .except("`async_tools`, interrupts, subagents and workflows; a call that the server closes; an echo that comes late.")
    .source(TYPES)
    .fix("Repeat the idle with the ids that remain.");

static UNANSWERED: Rule = Rule::warning("action/unanswered", Host, Needs::BOTH.and_end_of_session_or_test())
    .certain_in_a_test()
    .on(ON_CALL)
    .states("The host does not leave while a call waits for it. Waiting has no deadline, so in a log this only warns.")
    .except("The host interrupted, archived or deleted.")
    .source("The service's guide to permission policies.")
    .fix("Answer every id in `requires_action`; that idle is not the end of the turn.");

static ANSWER_KIND: Rule = Rule::error("action/answer-kind", Host, Needs::BOTH)
    .on(&["user.custom_tool_result", "user.tool_result"])
    .states("A `user.custom_tool_result` answers only a custom call, and a `user.tool_result` only a built-in one. MCP calls take neither.")
    .source("The TypeScript SDK's type declarations and its session tool runner.")
    .fix("Look up each listed id, and choose the answer by the type of that event.");

static MESSAGE_WHILE_BLOCKED: Rule = Rule::error("action/message-while-blocked", Host, Needs::BOTH)
    .on(ON_IDLE)
    .states("The host sends no message or outcome while it knows that the primary thread waits on unanswered calls.")
    .except("Nothing shows that `async_tools` is off; the same request has answers or an interrupt; only subagents are blocked.")
    .source("The service's refusal, as several independent hosts quote it.")
    .fix("Answer the calls or interrupt first, and hold the message until then.");

static RESULT_HAS_CALL: Rule = Rule::error("action/result-has-call", Agent, Needs::OUT.and_start())
    .on(&["agent.tool_result", "agent.mcp_tool_result"])
    .states("A result from the agent names an earlier call of its own kind.")
    .except("An unknown id once a subagent exists. Calls may finish in any order, or never.")
    .source(TYPES)
    .fix("Name the event id of the call.");

#[derive(Default)]
pub(crate) struct ActionRules {
    /// Ids that an idle listed before any call had them.
    unresolved: HashMap<Digest, (At, String)>,
    /// Calls that were waiting when the session ran again: that status, and the idle before it.
    resumed_past: Vec<(Digest, At, At)>,
    /// The session has taken a message while blocked, as one with `async_tools` does.
    took_message: bool,
    last_idle: Option<At>,
    /// Messages that are at fault if the server says that it cannot take them.
    maybe_blocked: HashMap<At, Breach>,
}

impl ActionRules {
    pub(super) fn sent(&mut self, sent: &Sent<'_>, out: &mut Ledger) {
        out.report_all(answer_kind(sent));
        out.report_all(self.message_while_blocked(sent));
    }

    #[inline]
    pub(super) fn received(&mut self, received: &Received<'_>, out: &mut Ledger) {
        out.report_all(result_has_call(received));
        self.watch(received);
    }

    fn message_while_blocked(&mut self, sent: &Sent<'_>) -> Option<Breach> {
        let session = sent.session;
        let (State::Blocked(ids), Some(idle)) = &session.state else { return None };
        let unblocks = |event: Json<'_>| {
            event
                .get("type")
                .str()
                .is_some_and(|name| name.contains("tool_") || name == "user.interrupt")
        };
        if !matches!(sent.event.body, Body::Message | Body::Outcome { .. })
            || !sent.host_knew(*idle)
            || sent.log.gap
            || session.was_interrupted()
            || session.async_tools == Some(true)
            || sent.batch.items().any(unblocks)
        {
            return None;
        }
        let calls = ids.iter().filter_map(|id| session.calls.get(*id));
        let call = calls
            .filter(|call| call.is_waiting() && call.thread.is_none())
            .find_map(|call| call.issued)?;
        let breach = MESSAGE_WHILE_BLOCKED
            .at(sent.at, "the host asks for more work while a call waits for its answer");
        let breach = breach
            .related(call.at, "this call is unanswered")
            .related(*idle, "the session waits for it");
        if session.async_tools == Some(false) {
            return Some(breach);
        }
        if sent.log.http {
            self.maybe_blocked.insert(sent.at, breach);
        }
        None
    }

    pub(crate) fn refused_as_blocked(
        &mut self,
        events: impl Iterator<Item = At>,
        out: &mut Ledger,
    ) {
        out.report_all(events.filter_map(|at| self.maybe_blocked.remove(&at)));
    }

    fn watch(&mut self, received: &Received<'_>) {
        let Received { at, event, session, .. } = *received;
        for id in event.awaited().filter(|id| session.calls.known(id).is_none()) {
            self.unresolved.insert(Digest::of(&id), (at, quote(&id)));
        }
        match (&event.body, &session.state) {
            (Body::Status(Status::Idle(_)), _) => self.last_idle = Some(at),
            (Body::Message | Body::Outcome { .. }, (State::Blocked(_), _)) => {
                self.took_message = true
            }
            (Body::Status(Status::Running), (State::Blocked(ids), Some(idle)))
                if !session.was_interrupted() =>
            {
                let waiting =
                    ids.iter().filter(|id| session.calls.get(**id).is_some_and(Call::is_waiting));
                self.resumed_past.extend(waiting.map(|id| (*id, at, *idle)));
            }
            // The echo of what made the session run may come after that status.
            (Body::Interrupt | Body::Message, _) => {
                while self
                    .resumed_past
                    .pop_if(|(_, running, _)| Some(*running) == session.state.1)
                    .is_some()
                {}
            }
            _ => {}
        }
    }

    /// Returns whether the host left calls unanswered.
    pub(super) fn end(&self, session: &Session, out: &mut Ledger) -> bool {
        let is_issued =
            |id: &Digest| session.calls.get(*id).is_some_and(|call| call.issued.is_some());
        out.report_all(self.unresolved.iter().filter(|(id, _)| !is_issued(id)).map(
            |(_, (idle, id))| {
                IDS_RESOLVE
                    .at(*idle, format!("no tool call has the id {id}"))
                    .field("/stop_reason/event_ids")
            },
        ));
        self.early_resumes(session, out);

        let was_interrupted = |call: &Call, at| {
            let thread = call.thread.as_ref().and_then(|id| session.threads.get(id));
            session.was_interrupted() || thread.is_some_and(|thread| thread.interrupted > Some(at))
        };
        let left = session
            .calls
            .open()
            .filter_map(|call| call.issued.filter(|issued| !was_interrupted(call, issued.at)));
        let breaches: Vec<_> =
            left.map(|call| UNANSWERED.at(call.at, "the host never answers this call")).collect();
        let is_reported = breaches.first().is_some_and(|breach| out.level_of(breach).is_some());
        out.report_all(breaches);
        is_reported
    }

    fn early_resumes(&self, session: &Session, out: &mut Ledger) {
        if self.took_message
            || session.async_tools == Some(true)
            || session.threads.has_subagents
            || session.workflows.exist()
        {
            return;
        }
        let mut reported = None;
        for &(id, running, idle) in &self.resumed_past {
            let Some(call) =
                session.calls.get(id).filter(|call| call.issued.is_some() && !call.is_tainted)
            else {
                continue;
            };
            let answered_later = call.sent.first() > Some(running);
            let never_settled =
                call.is_waiting() && (out.coverage.has_end() || self.last_idle > Some(running));
            if (answered_later || never_settled) && reported.replace(running) != Some(running) {
                let breach =
                    NO_EARLY_RESUME.at(running, "the session runs again while a call still waits");
                out.report(breach.related(idle, "this idle listed it").about(Subject::Id(id)));
            }
        }
    }
}

fn answer_kind(sent: &Sent<'_>) -> Option<Breach> {
    let (Answer::Result { tool, .. }, call) = sent.answer()? else { return None };
    let call = call.issued.filter(|call| call.tool != tool)?;
    let message =
        format!("{} cannot answer {} call", quote(&sent.event.type_name), call.tool.name());
    Some(ANSWER_KIND.at(sent.at, message).related(call.at, "the call"))
}

#[inline]
fn result_has_call(received: &Received<'_>) -> Option<Breach> {
    let Body::AgentResult { call: id, tool, .. } = &received.event.body else { return None };
    let session = received.session;
    match session.calls.known(id).map(|call| call.issued) {
        Some(Some(call)) if call.tool != *tool => {
            let message =
                format!("{} names {} call", quote(&received.event.type_name), call.tool.name());
            Some(RESULT_HAS_CALL.at(received.at, message).related(call.at, "the call"))
        }
        None if !session.threads.has_subagents => Some(
            RESULT_HAS_CALL.at(received.at, format!("no earlier call has the id {}", quote(id))),
        ),
        _ => None,
    }
}
