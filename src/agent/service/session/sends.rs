//! What a send sets in motion.

use serde_json::{Value, json};

use super::{CallState, PRIMARY, ServiceSession, Status, call_of, text};
use crate::{
    agent::service::{
        context::Context,
        interface::{Answer, Failure, Refusal, Reply},
    },
    wire::json::{fill, without_nulls},
};

impl ServiceSession {
    pub(crate) fn send(&mut self, body: &Value, cx: &mut Context) -> Answer<Reply> {
        let events = self.check(body)?;
        let failure = (!cx.quirks.failures.is_empty()).then(|| cx.quirks.failures.remove(0));
        let stored = if failure.is_none_or(|failure| failure.stored) { events } else { &[] };
        let echoes: Vec<_> = stored.iter().filter_map(|event| self.accept(event, cx)).collect();
        let Some(Failure { status, .. }) = failure else {
            return Ok(Reply::Json(200, json!({ "data": echoes })));
        };
        status.map_or(Ok(Reply::Lost), |status| {
            Err(Refusal::new(status, "Please try again.".to_owned()))
        })
    }

    /// Returns the echo for the reply.
    pub(crate) fn accept(&mut self, event: &Value, cx: &mut Context) -> Option<Value> {
        let mut echo = without_nulls(event.clone());
        echo["id"] = cx.id("sevt").into();
        match text(&event["type"]) {
            "user.message" | "system.message" => self.enqueue(echo.clone(), cx),
            "user.define_outcome" => {
                let outcome = self.engine.outcome_id(self, cx);
                fill(
                    &mut echo,
                    json!({ "outcome_id": outcome, "max_iterations": 3, "processed_at": cx.stamp() }),
                );
                self.enqueue(echo.clone(), cx);
            }
            "user.interrupt" if self.status == Status::AtBudget => return None,
            "user.interrupt" => {
                self.emit(echo.clone(), cx);
                self.interrupt(text(&event["session_thread_id"]), cx);
            }
            _ => self.take_answer(&mut echo, cx),
        }
        Some(echo)
    }

    fn enqueue(&mut self, echo: Value, cx: &mut Context) {
        let is_context = echo["type"] == "system.message";
        if !is_context {
            self.polls = 0;
        }
        if is_context && self.queue.is_empty() {
            self.emit(echo, cx);
        } else {
            self.engine.take_prompt(self, echo, cx)
        }
    }

    /// The service routes an answer by its call. A second one is accepted, and has no effect.
    fn take_answer(&mut self, echo: &mut Value, cx: &mut Context) {
        echo["processed_at"] = cx.stamp().into();
        let Some(call) = call_of(echo).and_then(|id| self.call(id)) else { return };
        let thread = call.thread;
        let is_verdict = echo["type"] == "user.tool_confirmation";
        let counts =
            if is_verdict { call.state == CallState::AwaitsVerdict } else { call.awaits_host() };
        if thread != PRIMARY {
            echo["session_thread_id"] = self.threads[thread].id.clone().into();
        }
        if counts || self.engine.logs_every_answer() {
            self.owes_idle = true;
            self.emit_in(thread, echo.clone(), cx);
        }
    }
}
