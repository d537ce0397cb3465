//! How the server's events and replies move the session.

use super::{EndSign, Session, Source, State, calls::Issued};
use crate::{
    Outcome,
    findings::At,
    wire::{
        json::{Digest, Json, fields},
        managed_agents::{Body, Status, Stop, View},
    },
};

impl Session {
    /// Prepares for the next event in order. After a gap, or if the log starts late, the status
    /// that was last reported says nothing.
    pub(crate) fn resume(&mut self, event: &View<'_>, source: Source<'_>, has_start: bool) {
        let follows_gap = source.connection().is_some() && self.feed.resume(event.id_digest);
        if follows_gap || (!has_start && self.state == (State::Idle, None)) {
            self.state = (State::Unknown, None);
            self.threads.forget_statuses();
        }
    }

    pub(crate) fn receive(&mut self, at: At, event: &View<'_>, source: Source<'_>, is_next: bool) {
        if let Some(connection) = source.connection() {
            self.previews.advance(at, connection, event);
        }
        let is_first_copy = self.feed.record(at, event, source, is_next);
        if is_next {
            self.advance(at, event);
        }
        if is_first_copy {
            self.learn(at, event, source, is_next);
        }
        if let (Body::Call { .. }, Some(id)) = (&event.body, event.id_digest) {
            self.place_call(at, id, event, source);
        }
    }

    fn learn(&mut self, at: At, event: &View<'_>, source: Source<'_>, is_next: bool) {
        let id = event.id.as_deref();
        match (&event.body, &event.thread) {
            (&Body::Call { tool, permission }, _) => {
                let Some(id) = event.id_digest else { return };
                let call = if self.turn.is_some() {
                    self.calls.join_turn(id)
                } else {
                    self.calls.entry(id)
                };
                call.issued = Some(Issued { at, tool, permission });
            }
            (Body::Answer { call: Some(call), answer }, _) => {
                self.calls.entry(Digest::of(call)).echoed.add(at, *answer)
            }
            (Body::AgentResult { call, .. }, _) => {
                self.calls.entry(Digest::of(call)).resolved = Some(at)
            }
            (Body::Outcome { id: Some(id) }, _) => {
                self.outcomes.name(id, is_next.then_some(at));
            }
            (Body::Evaluation { outcome, iteration, phase }, _) => {
                self.outcomes.evaluate(at, id, outcome, *iteration, phase)
            }
            (Body::Workflow { run, step }, _) => self.workflows.advance(at, id, run, step),
            (Body::ThreadCreated, Some(thread)) => self.threads.announce(at, thread),
            (Body::ThreadMessage { subagent }, _) if source.thread().is_none() => {
                self.threads.announce(at, subagent)
            }
            (Body::ThreadStatus(status), Some(thread)) => {
                let thread = self.threads.mention(at, thread);
                thread.terminated =
                    thread.terminated.or(matches!(status, Status::Terminated).then_some(at));
            }
            // The end of an earlier turn, listed late, closes the calls that were listed with it.
            (Body::Status(Status::Idle(stop)), _)
                if !is_next && !matches!(stop, Stop::RequiresAction(_)) =>
            {
                self.calls.close_all_but(if let State::Blocked(ids) = &self.state.0 {
                    ids
                } else {
                    &[]
                });
            }
            _ => {}
        }
        for id in event.awaited().map(Digest::of) {
            let call = if is_next { self.calls.join_turn(id) } else { self.calls.entry(id) };
            call.listed.get_or_insert(at);
        }
    }

    /// Any copy of a call can tell its thread.
    fn place_call(&mut self, at: At, id: Digest, event: &View<'_>, source: Source<'_>) {
        let Some(thread) = event.thread.as_deref().or(source.thread()) else { return };
        self.threads.mention(at, thread);
        self.threads.has_subagents |= source.thread().is_none();
        let call = self.calls.entry(id);
        call.thread = Some(thread.into());
        call.cross_posted = call.cross_posted.or(source.thread().is_none().then_some(at));
    }

    fn advance(&mut self, at: At, event: &View<'_>) {
        let shows_work =
            || event.type_name.starts_with("agent.") || event.awaited().next().is_some();
        let opens_turn = matches!(
            event.body,
            Body::Message | Body::Outcome { .. } | Body::Status(Status::Running)
        ) || (self.state.0 == State::Unknown && shows_work());
        if opens_turn {
            self.open_turn(at);
        }
        if let Some(turn) = &mut self.turn {
            turn.last = at;
            turn.is_confirmed |= opens_turn;
            if matches!(event.body, Body::Message | Body::Outcome { .. }) {
                turn.messages.extend(event.id.as_deref().map(str::to_owned));
            }
        }
        match (&event.body, &event.thread) {
            (Body::Status(status), _) => self.enter(at, *status),
            (Body::ThreadStatus(status), Some(thread)) => self.threads.advance(at, thread, *status),
            (Body::Interrupt, _) => drop(self.interrupt(at, event)),
            (Body::Deleted, _) => self.finish(at, EndSign::Deleted),
            (Body::BudgetChanged, _) => self.lift_budget(),
            _ => {}
        }
    }

    fn enter(&mut self, at: At, status: Status<'_>) {
        let (state, outcome) = match status {
            Status::Terminated => return self.finish(at, EndSign::Terminated),
            Status::Running => (State::Running, None),
            Status::Rescheduled => (State::Rescheduled, None),
            Status::Idle(Stop::RequiresAction(ids)) => {
                (State::Blocked(ids.strings().map(Digest::of).collect()), None)
            }
            Status::Idle(Stop::EndTurn) if self.workflows.any_running() => (State::Idle, None),
            Status::Idle(Stop::EndTurn) if self.was_interrupted() => {
                (State::Idle, Some(Outcome::Interrupted))
            }
            Status::Idle(Stop::EndTurn | Stop::Unknown) => (State::Idle, Some(Outcome::Completed)),
            Status::Idle(Stop::BudgetReached) => (State::OutOfBudget, Some(Outcome::Failed)),
            Status::Idle(Stop::Failure) => (State::Idle, Some(Outcome::Failed)),
        };
        self.state = (state, Some(at));
        if let Some(outcome) = outcome {
            self.close_turn(outcome, Some(at));
        }
    }

    /// Takes the session's description. Its status lags, so only an end is believed.
    pub(crate) fn describe(&mut self, at: At, session: Json<'_>) {
        let [status, async_tools, outcomes] =
            fields!(session, "status", "async_tools", "outcome_evaluations");
        self.async_tools =
            async_tools.get("type").str().map(|mode| mode != "disabled").or(self.async_tools);
        for id in outcomes.items().filter_map(|outcome| outcome.get("outcome_id").id()) {
            self.outcomes.name(&id, None);
        }
        // Events of the open turn may still be on their way.
        if status.is("terminated") && (self.turn.is_none() || !self.feed.is_streaming()) {
            self.finish(at, EndSign::Described);
        }
    }

    /// Takes one entry of the list of threads.
    pub(crate) fn describe_thread(&mut self, at: At, thread: Json<'_>) {
        let [id, parent] = fields!(thread, "id", "parent_thread_id");
        match (id.id(), parent.id()) {
            (Some(id), Some(_)) => self.threads.announce(at, &id),
            (Some(id), None) => {
                self.threads.mention(at, &id);
            }
            (None, _) => {}
        }
    }
}
