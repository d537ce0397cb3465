//! How the agent's conversation frames move the session.

use super::{Change, Closing, Session, Step};
use crate::{
    findings::{At, Coverage},
    wire::{
        json::Digest,
        stream_json::{Assistant, Body, State, StreamEvent, TurnResult, User, View},
    },
};

impl Session {
    pub(super) fn agent_frame(&mut self, at: At, view: &View<'_>, log: &Coverage) -> Change {
        match &view.body {
            Body::Stream(event) => return self.stream_event(at, view, *event),
            Body::Assistant(assistant) => return self.assistant(at, view, assistant),
            Body::User(user) => return self.agent_user(at, view, user),
            Body::Result(result) => return self.result(at, view, result),
            Body::Lifecycle { command, state } => return self.lifecycle(at, command, *state, log),
            Body::Task(event) => return Change::Task(self.tasks.advance(at, event, &self.calls)),
            Body::Notice(notice) => {
                return Change::Notice(self.preemptions.notice(
                    at,
                    notice,
                    &mut self.turns,
                    &mut self.commands,
                ));
            }
            Body::Init { version, gives_receipts } => {
                self.agent.version = version.map(|version| (version, at)).or(self.agent.version);
                self.agent.gives_receipts = *gives_receipts;
                self.agent.first_init.get_or_insert(at);
                self.turns.init(at, &mut self.commands);
            }
            Body::Idle | Body::Reset => {
                self.preemptions.end_burst();
                if let Some(turn) = &mut self.turns.open {
                    turn.dropped |= matches!(view.body, Body::Reset)
                        || self.stops.any()
                        || turn.marker.is_some();
                }
            }
            Body::Retraction(uuids) => self.calls.retract(*uuids),
            Body::Hook { id, starts: true } => {
                self.agent.hooks_started.insert(Digest::of(id));
            }
            _ => {}
        }
        Change::None
    }

    fn lifecycle(&mut self, at: At, uuid: &str, state: State, log: &Coverage) -> Change {
        let (command, step) = self.commands.advance(at, uuid, state, log.both());
        match (state, step) {
            (State::Started, Step::Forward) => {
                let turn = self.turns.current(at);
                let opener = turn.init.is_none() && turn.first_output.is_none();
                turn.take(command, opener, &mut self.commands);
            }
            (State::Cancelled | State::Discarded | State::Refused, Step::Forward) => {
                self.turns.forget_if_hollow(command, &mut self.commands);
            }
            _ => {}
        }
        Change::Lifecycle { command, state, step }
    }

    fn stream_event(&mut self, at: At, view: &View<'_>, event: StreamEvent) -> Change {
        let misfit = self.streams.advance(at, view.thread.as_deref(), event);
        if view.thread.is_some() {
            return Change::SubagentOutput { misfit };
        }
        if event != StreamEvent::MessageStart && self.is_between_turns(view) {
            return Change::Straggler;
        }
        self.output(at, view);
        Change::Output { misfit }
    }

    fn assistant(&mut self, at: At, view: &View<'_>, assistant: &Assistant<'_>) -> Change {
        let calls = self.calls.issue(at, view, assistant);
        if view.thread.is_some() {
            return Change::SubagentOutput { misfit: None };
        }
        let message_id = assistant.message_id.as_ref().map(Digest::of);
        let continues = message_id.is_some()
            && self.turns.last.as_ref().is_some_and(|last| last.message_id == message_id);
        if continues && self.is_between_turns(view) && self.commands.waiting().len() == 0 {
            return Change::Straggler;
        }
        let turn = self.output(at, view);
        turn.hear(at, message_id.filter(|_| !assistant.synthetic));
        turn.message_id = message_id;
        turn.calls.extend(calls);
        Change::Output { misfit: None }
    }

    fn is_between_turns(&self, view: &View<'_>) -> bool {
        self.turns.open.is_none() && self.turns.last.is_some() && !view.resumed
    }

    fn output(&mut self, at: At, view: &View<'_>) -> &mut super::Turn {
        let turn = self.turns.current(at);
        turn.progress(at);
        turn.first_output.get_or_insert(at);
        turn.first_text = turn.first_text.or_else(|| view.shows_text().then_some(at));
        turn.resumed |= view.resumed;
        self.preemptions.output(turn.id);
        turn
    }

    fn agent_user(&mut self, at: At, view: &View<'_>, user: &User<'_>) -> Change {
        if user.replay {
            if let Some(uuid) = view.uuid.id() {
                let command = self.commands.find_or_add(&uuid);
                self.commands[command].replayed = true;
            }
            return Change::None;
        }
        let calls = user.tool_results().map(|result| Digest::of(result.call));
        let resolved: Vec<_> =
            calls.map(|call| (call, self.calls.resolve(at, view, call))).collect();
        if let Some(turn) = self.turns.open.as_mut().filter(|_| view.thread.is_none()) {
            if !resolved.is_empty() {
                turn.progress(at);
                turn.resolved_after_notice |= turn.notice.is_some();
            }
            if user.is_marker() {
                turn.marker = Some(at);
                self.agent.stopped_by_signal |= !self.stops.any();
            }
        } else if view.thread.is_none() && user.is_marker() {
            self.stops.others += 1;
        }
        Change::ToolResults(resolved)
    }

    fn result(&mut self, at: At, view: &View<'_>, result: &TurnResult<'_>) -> Change {
        let never_started =
            result.errored() && result.called_no_model && self.agent.first_init.is_none();
        if result.startup_failure.is_some() || (never_started && result.terminal_reason.is_none()) {
            self.excuse = Some("the agent failed to start");
        } else if result.crashed {
            self.excuse = Some("the agent crashed");
        }

        let answers: Vec<_> =
            view.echo.names().map(|uuid| self.commands.answer(at, &uuid)).collect();
        let answered_before: Vec<_> =
            answers.iter().filter_map(|(id, earlier)| Some((*id, (*earlier)?))).collect();
        let repeated =
            !answers.is_empty() && answered_before.len() == answers.len() && !view.resumed;
        if repeated && self.turns.open.is_none() {
            return Change::Result { closed: false, answered_before, proved_late: None };
        }
        self.results_name_commands |= !answers.is_empty();
        let empty = result.called_no_model && result.unprompted && answers.is_empty();
        let closing = Closing {
            at,
            names: answers.into_iter().map(|(id, _)| id).collect(),
            aborted: result.aborted(),
            errored: result.errored(),
            has_reason: result.terminal_reason.is_some(),
            unprompted: result.unprompted,
            empty,
            held_back: false,
            repeated,
            stops: if empty { self.stops } else { std::mem::take(&mut self.stops) },
            urgent: if empty { None } else { self.commands.settle_urgent() },
        };
        self.turns.close(closing, &mut self.commands);
        let proved_late = self.preemptions.result(&mut self.turns);
        if let Some(turn) = &mut self.turns.last {
            turn.resumed |= view.resumed;
        }
        if !result.unprompted {
            self.guess_prompt();
        }
        Change::Result { closed: true, answered_before, proved_late }
    }

    /// When nothing says which prompt a turn answered: the follow-up, else the oldest that waits.
    fn guess_prompt(&mut self) {
        let uuids_would_show = self.shows_what_ran();
        let Some(turn) = self.turns.last.as_mut().filter(|turn| turn.commands.is_empty()) else {
            return;
        };
        let listed = turn.notice.iter().flat_map(|notice| &notice.members);
        for id in listed.clone() {
            self.commands.stop_waiting(*id);
        }
        if listed.count() > 0 {
            return;
        }
        let previous = self.turns.before_last.as_ref();
        let urgent = previous.and_then(|turn| turn.result.as_ref()).filter(|result| result.aborted);
        let follow_up = previous
            .and_then(|turn| turn.notice.as_ref()?.follow_up)
            .or(urgent.and_then(|result| result.urgent));
        let oldest = self.commands.waiting().next();
        let sent_before =
            |id: &_| self.commands[*id].prompt.is_none_or(|prompt| prompt.at < turn.last);
        let guess = follow_up.or(oldest).filter(sent_before);
        turn.guess = guess.filter(|id| !uuids_would_show || self.commands[*id].uuid.is_none());
        if let Some(id) = turn.guess {
            self.commands.stop_waiting(id);
        }
    }
}
