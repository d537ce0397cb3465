//! The session's status, which follows from what its threads are doing.

use serde_json::{Value, json};

use super::{
    PRIMARY, Phase, ServiceSession, Status,
    values::{PublicStatus, RunResult, StopReason},
};
use crate::agent::{Millis, service::context::Context};

/// How many of the open calls an idle names.
const WINDOW: usize = 5;
/// An interrupt takes effect at the next safe point, not in its own request.
const TIME_TO_STOP: Millis = 20;

fn stop_details(reason: &StopReason) -> Value {
    if *reason == StopReason::Refusal {
        json!({ "type": "refusal", "category": null, "explanation": null })
    } else {
        Value::Null
    }
}

impl ServiceSession {
    pub(crate) fn advance(&mut self, cx: &mut Context) {
        self.engine.advance(self, cx);
    }

    pub(super) fn move_on(&mut self, cx: &mut Context) {
        if self.stops_at.take_if(|due| *due <= cx.now).is_some() {
            self.stop(cx);
        }
        if self.stops_at.is_none() {
            while !self.has_ended() && self.move_once(cx) {}
            self.wait_for_answers(cx);
        }
    }

    fn move_once(&mut self, cx: &mut Context) -> bool {
        if self.threads[PRIMARY].is_resting() && !self.queue.is_empty() {
            self.threads[PRIMARY].phase = Phase::Ready;
        }
        (0..self.threads.len()).any(|thread| self.move_thread(thread, cx)) || self.move_run(cx)
    }

    /// The session is idle once none of its threads can go on without the host.
    fn wait_for_answers(&mut self, cx: &mut Context) {
        let is_waiting = |phase: &Phase| matches!(phase, Phase::Resting | Phase::Calling);
        let is_stuck =
            self.threads.iter().all(|thread| is_waiting(&thread.phase) && thread.due.is_none());
        let window: Vec<_> = self.open_calls().take(WINDOW).map(str::to_owned).collect();
        let is_news = self.owes_idle || self.status != Status::Blocked(window.clone());
        if is_stuck && !window.is_empty() && is_news && !self.keeps_running(cx) {
            self.rest(PRIMARY, &StopReason::EndTurn, cx);
            self.idle(&StopReason::requires_action(window.iter().map(String::as_str)), cx);
        }
    }

    pub(super) fn keeps_running(&self, cx: &Context) -> bool {
        cx.quirks.runs_on && self.has_async_tools()
    }

    pub(super) fn thread_event(&self, thread: usize, kind: &str) -> Value {
        let thread = &self.threads[thread];
        json!({ "type": format!("session.thread_{kind}"), "session_thread_id": thread.id, "agent_name": thread.agent["name"] })
    }

    pub(super) fn wake(&mut self, thread: usize, cx: &mut Context) {
        if self.status != Status::Running {
            self.emit(json!({ "type": "session.status_running" }), cx);
        }
        if self.threads[thread].status != PublicStatus::Running {
            self.emit_in(thread, self.thread_event(thread, "status_running"), cx);
        }
    }

    pub(super) fn rest(&mut self, thread: usize, reason: &StopReason, cx: &mut Context) {
        if matches!(self.threads[thread].status, PublicStatus::Running | PublicStatus::Rescheduling)
        {
            let mut event = self.thread_event(thread, "status_idle");
            event["stop_reason"] = json!(reason);
            event["stop_details"] = stop_details(reason);
            self.emit_in(thread, event, cx);
        }
    }

    pub(super) fn idle(&mut self, reason: &StopReason, cx: &mut Context) {
        if matches!(self.status, Status::Running | Status::Rescheduling) {
            self.emit(json!({ "type": "session.usage", "usage": self.usage(), "budget": self.fields["budget"] }), cx);
        }
        self.emit(json!({ "type": "session.status_idle", "stop_details": stop_details(reason), "stop_reason": reason }), cx);
    }

    /// The primary thread has nothing more to do.
    pub(super) fn finish(&mut self, reason: &StopReason, cx: &mut Context) {
        self.threads[PRIMARY].phase = Phase::Resting;
        self.rest(PRIMARY, reason, cx);
        self.idle(reason, cx);
    }

    /// Without the id of a subagent, it stops them all.
    pub(super) fn interrupt(&mut self, target: &str, cx: &mut Context) {
        let thread = self.thread_named(target).unwrap_or(PRIMARY);
        if let Some(turn) = self.turn.as_mut().filter(|_| thread == PRIMARY) {
            turn.is_interrupted = true;
        }
        self.engine.interrupt(self, thread, cx);
    }

    pub(super) fn stop_soon(&mut self, thread: usize, cx: &mut Context) {
        if thread != PRIMARY {
            return self.abandon(thread, cx);
        }
        let slowest =
            self.threads.iter().flat_map(|thread| &thread.uses).map(|call| call.stops_in).max();
        self.stops_at = self.stops_at.or(cx.after(slowest.unwrap_or(0).max(TIME_TO_STOP)));
    }

    fn stop(&mut self, cx: &mut Context) {
        // There was nothing to stop, and an idle now would pass for the end of what was sent since.
        if self.turn.is_none() && !self.queue.is_empty() {
            return;
        }
        for thread in (0..self.threads.len()).rev() {
            self.abandon(thread, cx);
        }
        self.end_run(RunResult::Stopped, cx);
        self.interrupt_outcome(cx);
        self.finish(&StopReason::EndTurn, cx);
    }

    /// Drops whatever a thread was doing.
    fn abandon(&mut self, thread: usize, cx: &mut Context) {
        self.end_request(thread, false, cx);
        for call in std::mem::take(&mut self.threads[thread].uses) {
            self.close(&call.id, true, "The call was interrupted.".into(), cx);
        }
        self.threads[thread].phase = Phase::Resting;
        self.threads[thread].due = None;
        if thread != PRIMARY {
            self.rest(thread, &StopReason::EndTurn, cx);
        }
    }
}
