//! A thread's loop: ask the model, write its message, run its calls, and ask again.

use serde_json::{Value, json};

use super::{
    PRIMARY, Phase, ServiceSession, Status, errors,
    values::{RetryStatus, RunResult, StopReason},
};
use crate::agent::{
    Millis,
    model::{Step, Stop, Tokens},
    service::{context::Context, interface::Fact},
};

const BACK_OFF: Millis = 500;

pub(super) fn model_usage() -> Value {
    json!(Tokens::of(&[]))
}

impl ServiceSession {
    /// Returns whether it moved.
    pub(super) fn move_thread(&mut self, thread: usize, cx: &mut Context) -> bool {
        self.threads[thread].due.take_if(|due| *due <= cx.now);
        if self.threads[thread].due.is_some() {
            return false;
        }
        match &self.threads[thread].phase {
            Phase::Resting => return false,
            Phase::Asking if thread == PRIMARY => return false,
            Phase::Ready if thread == PRIMARY && self.is_over_budget() => return self.pause(cx),
            Phase::Ready => self.ask(thread, cx),
            Phase::Asking => {
                let step = self.threads[thread].script.pop_front();
                self.feed(thread, &step.unwrap_or_else(|| Step::text("The job is done.")), cx);
            }
            Phase::Speaking(_) => self.speak(thread, cx),
            Phase::Calling => return self.run_calls(thread, cx),
            Phase::Answered { grade, .. } if thread == PRIMARY => {
                if self.grade(grade.clone(), cx) {
                    self.finish(&StopReason::EndTurn, cx)
                } else {
                    self.threads[PRIMARY].phase = Phase::Ready
                }
            }
            Phase::Answered { text, .. } => self.report(thread, text.clone(), cx),
        }
        true
    }

    /// The budget is looked at between requests, and the work waits there for more.
    fn pause(&mut self, cx: &mut Context) -> bool {
        if self.status != Status::AtBudget {
            self.rest(PRIMARY, &StopReason::BudgetReached, cx);
            self.idle(&StopReason::BudgetReached, cx);
        }
        false
    }

    /// Whatever was sent meanwhile joins the turn here.
    fn ask(&mut self, thread: usize, cx: &mut Context) {
        self.wake(thread, cx);
        if thread == PRIMARY {
            for echo in std::mem::take(&mut self.queue) {
                self.emit(echo, cx);
            }
        }
        let request = self.emit_in(thread, json!({ "type": "span.model_request_start" }), cx);
        self.threads[thread].request = Some(request);
        self.threads[thread].phase = Phase::Asking;
    }

    pub(super) fn end_request(&mut self, thread: usize, is_error: bool, cx: &mut Context) {
        if let Some(start) = self.threads[thread].request.take() {
            let tokens = self.threads[thread].request_tokens.take().unwrap_or(Tokens::of(&[]));
            let end = json!({ "type": "span.model_request_end", "model_request_start_id": start, "is_error": is_error, "model_usage": tokens });
            self.emit_in(thread, end, cx);
        }
    }

    /// Takes the model's next step, if the thread is waiting for one.
    pub(crate) fn feed(&mut self, thread: usize, step: &Step, cx: &mut Context) {
        if !self.is_asking(thread) {
            return;
        }
        match *step {
            Step::Message(ref blocks) => self.begin_message(thread, blocks),
            Step::Wait(time) => self.threads[thread].due = cx.after(time),
            Step::Compact(_) => {
                self.emit_in(thread, json!({ "type": "agent.thread_context_compacted" }), cx);
            }
            // A script that has one is refused.
            Step::RateLimit(_) => {}
            Step::Retry { status, after } => {
                self.end_request(thread, true, cx);
                self.report_error(
                    thread,
                    errors::of_status(status),
                    None,
                    RetryStatus::Retrying,
                    cx,
                );
                self.emit_in(thread, self.thread_event(thread, "status_rescheduled"), cx);
                if thread == PRIMARY {
                    self.emit(json!({ "type": "session.status_rescheduled" }), cx);
                }
                self.threads[thread].phase = Phase::Ready;
                self.threads[thread].due = cx.after(after.unwrap_or(BACK_OFF));
            }
            Step::Error { status, ref text } => {
                self.fail(thread, errors::of_status(status), text.as_deref(), cx)
            }
            Step::ServiceError { ref kind, ref text } if errors::ends_the_turn(kind) => {
                self.fail(thread, kind, text.as_deref(), cx)
            }
            Step::ServiceError { ref kind, ref text } => {
                self.report_error(thread, kind, text.as_deref(), RetryStatus::Retrying, cx)
            }
            Step::Stop(Stop::Budget) if !self.has_budget() => {
                self.tell(Fact::Unfit("the session has no budget to reach".to_owned()), cx)
            }
            Step::Stop(stop) => self.cut_off(thread, stop, cx),
        }
    }

    fn report_error(
        &mut self,
        thread: usize,
        kind: &str,
        text: Option<&str>,
        retry_status: RetryStatus,
        cx: &mut Context,
    ) {
        self.emit_in(thread, errors::event(kind, text, retry_status, &self.fields["agent"]), cx);
    }

    fn fail(&mut self, thread: usize, kind: &str, text: Option<&str>, cx: &mut Context) {
        self.end_request(thread, true, cx);
        self.report_error(thread, kind, text, RetryStatus::Exhausted, cx);
        self.give_up(thread, &StopReason::RetriesExhausted, cx);
    }

    fn cut_off(&mut self, thread: usize, stop: Stop, cx: &mut Context) {
        self.end_request(thread, matches!(stop, Stop::Terminated), cx);
        match stop {
            Stop::Refusal | Stop::MaxTokens => self.give_up(thread, &StopReason::Refusal, cx),
            Stop::Budget => {
                self.spend_budget();
                self.threads[thread].phase = Phase::Ready;
            }
            Stop::Terminated => {
                self.report_error(PRIMARY, errors::of_status(500), None, RetryStatus::Terminal, cx);
                self.emit(json!({ "type": "session.status_terminated" }), cx);
            }
            Stop::Deleted => {
                self.emit(json!({ "type": "session.deleted" }), cx);
            }
        }
    }

    fn give_up(&mut self, thread: usize, why: &StopReason, cx: &mut Context) {
        if thread == PRIMARY {
            self.end_run(RunResult::Stopped, cx);
            return self.finish(why, cx);
        }
        self.threads[thread].phase = Phase::Resting;
        self.rest(thread, why, cx);
    }
}
