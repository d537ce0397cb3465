//! The session's status, and what may be sent in it.

use super::{Received, Sent};
use crate::{
    findings::{
        Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule,
    },
    managed_agents::session::{EndSign, Session, State},
    wire::{
        managed_agents::{Body, Status, View},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[&FINAL, &WORK_WHILE_IDLE, &SEND_AFTER_END, &MESSAGE_AT_BUDGET];

static FINAL: Rule = Rule::error("status/final", Agent, Needs::OUT)
    .on(&["session.status_terminated", "session.deleted"])
    .states("Nothing follows `session.deleted`, and no running status or model request follows `session.status_terminated`.")
    .except("Closing thread, span, usage and delete events after termination. In a bare log, a new message is read as the start of another session.")
    .source("The TypeScript SDK's type declarations, and Anthropic's skill notes.")
    .fix("Finish the session's work before reporting its end.");

static WORK_WHILE_IDLE: Rule =
    Rule::warning("status/work-while-idle", Agent, Needs::OUT.and_start())
        .on(&["span.model_request_start"])
        .states("Model requests start only while the session is running.")
        .except("Sessions with `async_tools`. Echoes, results and usage may come while idle.")
        .source("The service's guide to events and streaming.")
        .fix("Report `session.status_running` first.");

static SEND_AFTER_END: Rule = Rule::error("status/send-after-end", Host, Needs::BOTH)
    .on(&["(end of a session)"])
    .states(
        "The host sends nothing once it knows that the session is terminated, archived or deleted.",
    )
    .except("A send that may have crossed the end; another client may archive in silence.")
    .source("The service's guide to session operations.")
    .fix("Create a new session.");

static MESSAGE_AT_BUDGET: Rule = Rule::error("status/message-at-budget", Host, Needs::BOTH)
    .on(&["session.status_idle"])
    .states("While it knows that the session has stopped at its budget, the host sends only answers and interrupts.")
    .except("The budget has been updated since, or the session has run again.")
    .source("The service's guide to events and streaming.")
    .fix("Raise or remove the budget first.");

#[derive(Default)]
pub(crate) struct StatusRules {
    /// In a bare log, a running status after the end may be the first event of the next session.
    undecided: Option<Breach>,
    pub outlives_its_end: bool,
}

impl StatusRules {
    #[inline]
    pub(super) fn received(&mut self, received: &Received<'_>, out: &mut Ledger) {
        out.report_all(self.is_final(received));
        out.report_all(work_while_idle(received));
    }

    #[inline]
    fn is_final(&mut self, received: &Received<'_>) -> Option<Breach> {
        let end = received.session.end?;
        let body = &received.event.body;
        let is_running =
            matches!(body, Body::Status(Status::Running) | Body::ThreadStatus(Status::Running));
        let what = match end.sign {
            EndSign::Deleted => "was deleted",
            EndSign::Terminated if is_running || matches!(body, Body::RequestStart) => "terminated",
            _ => return None,
        };
        self.outlives_its_end = true;
        let breach = FINAL.at(
            received.at,
            format!("{} comes after the session {what}", quote(&received.event.type_name)),
        );
        let breach = breach.related(end.at, "the session ended here");
        if received.log.bare && is_running {
            self.undecided.get_or_insert(breach);
            return None;
        }
        Some(breach)
    }

    /// For a bare log, which may hold several sessions in a row.
    pub(crate) fn begins_another_session(
        &mut self,
        event: &View<'_>,
        session: &Session,
        out: &mut Ledger,
    ) -> bool {
        let is_copy = || event.id_digest.is_some_and(|id| session.feed.first_copy(id).is_some());
        match event.body {
            _ if session.end.is_none() || is_copy() => false,
            Body::Message | Body::Outcome { .. } => {
                self.undecided = None;
                true
            }
            Body::Status(Status::Running) | Body::ThreadStatus(Status::Running) => false,
            _ => {
                self.end(out);
                false
            }
        }
    }

    pub(super) fn end(&mut self, out: &mut Ledger) {
        out.report_all(self.undecided.take());
    }
}

pub(super) fn sent(sent: &Sent<'_>, out: &mut Ledger) {
    out.report_all(send_after_end(sent));
    out.report_all(message_at_budget(sent));
}

#[inline]
fn work_while_idle(received: &Received<'_>) -> Option<Breach> {
    let session = received.session;
    let (state, since) = &session.state;
    let may_work = matches!(state, State::Running | State::Unknown)
        || session.async_tools == Some(true)
        || session.end.is_some();
    (matches!(received.event.body, Body::RequestStart) && !may_work).then(|| {
        let breach = WORK_WHILE_IDLE
            .at(received.at, "a model request starts while the session is not running");
        breach.related(*since, "its last status")
    })
}

fn send_after_end(sent: &Sent<'_>) -> Option<Breach> {
    let end = sent.session.end?;
    (sent.session.has_left() || sent.host_knew(end.at)).then(|| {
        SEND_AFTER_END
            .at(sent.at, "the host sends to a session that has ended")
            .related(end.at, "it ended here")
    })
}

fn message_at_budget(sent: &Sent<'_>) -> Option<Breach> {
    let (State::OutOfBudget, Some(since)) = sent.session.state else { return None };
    let starts_work = matches!(sent.event.body, Body::Message | Body::Outcome { .. });
    let is_alone =
        matches!(sent.event.body, Body::SystemMessage) && sent.batch.items().count() == 1;
    ((starts_work || is_alone) && sent.host_knew(since) && !sent.log.gap).then(|| {
        MESSAGE_AT_BUDGET
            .at(sent.at, "the host asks for more work although the budget is spent")
            .related(since, "the session stopped here")
    })
}
