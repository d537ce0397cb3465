//! The event log, and what each event changes.

use serde_json::{Value, json};

use super::{
    Call, CallState, Entry, PRIMARY, Phase, ServiceSession, Status, call_of, items, text, texts_of,
    tools::Family, values::PublicStatus,
};
use crate::{
    Outcome,
    agent::service::{
        context::Context,
        interface::{Fact, Output},
    },
    wire::{json::fill, managed_agents::Permission},
};

/// The list price of input, output and cached tokens, in millionths of a dollar.
pub(super) fn cost([input, output, cached]: [u64; 3]) -> u64 {
    input * 3 + output * 15 + cached * 3 / 10
}

impl ServiceSession {
    /// Logs an event of the session's own, and returns its id.
    pub(super) fn emit(&mut self, event: Value, cx: &mut Context) -> String {
        self.emit_in(PRIMARY, event, cx)
    }

    /// A subagent's event is cross-posted if it names its thread.
    pub(super) fn emit_in(&mut self, thread: usize, mut event: Value, cx: &mut Context) -> String {
        fill(&mut event, json!({ "id": cx.id("sevt"), "processed_at": cx.stamp() }));
        let id = text(&event["id"]).to_owned();
        let entry =
            Entry { is_cross_posted: event["session_thread_id"].is_string(), event, thread };
        if thread == PRIMARY || entry.is_cross_posted {
            cx.out.push(Output::Logged { session: self.id.clone(), event: entry.event.clone() });
        }
        self.broadcast(&entry, cx);
        self.note(thread, &entry.event, cx);
        self.log.push(entry);
        id
    }

    fn note(&mut self, thread: usize, event: &Value, cx: &mut Context) {
        let kind = text(&event["type"]);
        match kind {
            "user.message" | "user.define_outcome" => {
                self.turn.get_or_insert_default().messages.push(text(&event["id"]).to_owned());
                self.prompts.push(
                    texts_of(event)
                        .chain(event["description"].as_str())
                        .collect::<Vec<_>>()
                        .join("\n"),
                );
            }
            "agent.message" if thread == PRIMARY => {
                self.turn.get_or_insert_default();
            }
            "session.status_running" => {
                self.turn.get_or_insert_default();
                self.status = Status::Running;
                self.needs_worker = self.is_self_hosted;
            }
            "session.status_rescheduled" => self.status = Status::Rescheduling,
            "session.status_idle" => self.note_idle(&event["stop_reason"], cx),
            "session.status_terminated" => self.end(Status::Terminated, Outcome::Failed, cx),
            "session.deleted" => self.end(Status::Deleted, Outcome::Failed, cx),
            "span.model_request_end" => {
                let keys = ["input_tokens", "output_tokens", "cache_read_input_tokens"];
                let tokens =
                    keys.map(|key| event["model_usage"][key].as_u64().unwrap_or(0).min(1 << 32));
                for (sum, more) in self.threads[thread].tokens.iter_mut().zip(tokens) {
                    *sum += more;
                }
                self.spent = self.spent.saturating_add(cost(tokens));
            }
            _ if let Some(status) = PublicStatus::after_thread_event(kind) => {
                self.threads[thread].status = status
            }
            _ if let Some(family) = Family::of_call(kind) => self.note_call(thread, family, event),
            _ => self.note_answer(event),
        }
        self.note_outcome(event);
    }

    fn note_idle(&mut self, reason: &Value, cx: &mut Context) {
        self.owes_idle = false;
        let is_interrupted = self.turn.as_ref().is_some_and(|turn| turn.is_interrupted);
        match text(&reason["type"]) {
            "requires_action" => {
                let ids: Vec<_> =
                    items(&reason["event_ids"]).iter().map(|id| text(id).to_owned()).collect();
                // A built-in call that blocks without asking waits for a worker.
                let listed = self.calls.iter_mut().filter(|call| ids.contains(&call.id));
                for call in listed.filter(|call| call.state == CallState::Allowed) {
                    call.state = CallState::AwaitsResult;
                }
                self.status = Status::Blocked(ids);
            }
            "end_turn" if self.run.is_some() => self.status = Status::Idle,
            "end_turn" if is_interrupted => self.end(Status::Idle, Outcome::Interrupted, cx),
            "end_turn" => self.end(Status::Idle, Outcome::Completed, cx),
            "budget_reached" => {
                // The same messages are answered if the work resumes.
                let messages = self.turn.as_ref().map(|turn| turn.messages.clone());
                self.end(Status::AtBudget, Outcome::Failed, cx);
                self.turn =
                    messages.map(|messages| super::ServiceTurn { messages, ..Default::default() });
            }
            _ => self.end(Status::Idle, Outcome::Failed, cx),
        }
    }

    /// Ends the turn, if one is open.
    pub(super) fn end(&mut self, status: Status, outcome: Outcome, cx: &mut Context) {
        self.status = status;
        for call in &mut self.calls {
            call.state = CallState::Closed;
        }
        if let Some(turn) = self.turn.take() {
            self.tell(Fact::TurnEnded { messages: turn.messages, outcome }, cx);
        }
        if self.has_ended() {
            self.run = None;
            self.stops_at = None;
            for thread in &mut self.threads {
                thread.phase = Phase::Resting;
                thread.due = None;
            }
        }
    }

    fn once_allowed(&self, family: Family) -> CallState {
        match family {
            Family::Custom => CallState::AwaitsResult,
            Family::BuiltIn if self.is_self_hosted => CallState::AwaitsResult,
            _ => CallState::Allowed,
        }
    }

    fn note_call(&mut self, thread: usize, family: Family, event: &Value) {
        let id = text(&event["id"]).to_owned();
        let permission = event["evaluated_permission"].as_str().and_then(Permission::named);
        let state = match permission {
            Some(Permission::Ask) => CallState::AwaitsVerdict,
            Some(Permission::Deny) => CallState::Denied,
            _ => self.once_allowed(family),
        };
        self.calls.push(Call { id, family, thread, permission, state });
    }

    fn note_answer(&mut self, event: &Value) {
        let Some(index) = self.calls.iter().rposition(|call| Some(&*call.id) == call_of(event))
        else {
            return;
        };
        let call = &self.calls[index];
        self.calls[index].state = match (text(&event["type"]), call.state) {
            ("user.tool_confirmation", CallState::AwaitsVerdict) if event["result"] == "allow" => {
                self.once_allowed(call.family)
            }
            ("user.tool_confirmation", CallState::AwaitsVerdict) => CallState::Denied,
            ("user.tool_confirmation", state) => state,
            _ => CallState::Closed,
        };
    }

    pub(super) fn call(&self, id: &str) -> Option<&Call> {
        self.calls.iter().rfind(|call| call.id == id)
    }

    /// Whether the host has yet to give this kind of answer for a call.
    pub(crate) fn awaits(&self, call: &str, is_verdict: bool) -> bool {
        self.call(call).is_some_and(|call| match call.state {
            CallState::AwaitsVerdict => {
                is_verdict || self.once_allowed(call.family) == CallState::AwaitsResult
            }
            CallState::AwaitsResult => !is_verdict,
            _ => false,
        })
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.call(id).is_some()
    }

    pub(crate) fn has_denied(&self, call: &str) -> bool {
        self.call(call).is_some_and(|call| call.state == CallState::Denied)
    }

    /// The calls that wait for the host, oldest first.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter(|call| call.awaits_host()).map(|call| call.id.as_str())
    }
}
