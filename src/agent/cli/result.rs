//! The `result` frame, and what it says of each way in which a turn ends.

use serde_json::{Value, json};

use super::{
    Fact, PromptId,
    context::Context,
    stop::Stop,
    thread::{End, Record},
    usage::Tokens,
};
use crate::{Outcome, wire::json::fill};

pub(super) enum Ending {
    Model(End),
    /// The model was not asked. The result has this text, and no `terminal_reason`.
    Local(String),
}

pub(super) struct TurnResult {
    pub frame: Value,
    pub prompts: Vec<PromptId>,
    pub outcome: Outcome,
}

impl Ending {
    pub(super) fn outcome(&self, stop: Option<Stop>) -> Outcome {
        match (self, stop) {
            (Self::Model(End::AbortedStreaming | End::AbortedTools), Some(Stop::Interrupt)) => {
                Outcome::Interrupted
            }
            (Self::Model(End::AbortedStreaming | End::AbortedTools), _) => Outcome::Superseded,
            (Self::Model(End::Answered | End::HookStopped) | Self::Local(_), _) => {
                Outcome::Completed
            }
            (Self::Model(_), _) => Outcome::Failed,
        }
    }

    /// Whether the turn's prompts are reported `cancelled` although nobody stopped it.
    pub(super) fn cancels(&self) -> bool {
        matches!(self, Self::Model(End::ApiError(_) | End::OverBudget))
    }

    /// The subtype says whether the conversation ends in a usable message, not whether all went well.
    pub(super) fn frame(&self, stop: Option<Stop>, record: &Record, cx: &Context) -> Value {
        let end = match self {
            Self::Model(end) => *end,
            Self::Local(text) => return success(text),
        };
        let answer = || success(record.answer.as_deref().unwrap_or_default());
        let aborted = || {
            if stop != Some(Stop::Interrupt) && record.has_block {
                answer()
            } else {
                failure("error_during_execution", "The turn was stopped before it had an answer.")
            }
        };
        let (mut frame, reason) = match end {
            End::Answered => (answer(), "completed"),
            End::HookStopped => (answer(), "hook_stopped"),
            End::ApiError(_) => (answer(), "api_error"),
            End::AbortedStreaming => (aborted(), "aborted_streaming"),
            End::AbortedTools => (aborted(), "aborted_tools"),
            End::MaxTurns => {
                let error = format!(
                    "Reached maximum number of turns ({})",
                    cx.options.max_turns.unwrap_or(0)
                );
                (failure("error_max_turns", &error), "max_turns")
            }
            End::OverBudget => {
                let error =
                    format!("Reached maximum budget (${})", cx.options.budget.unwrap_or(0.0));
                (failure("error_max_budget_usd", &error), "budget_exhausted")
            }
            End::SchemaNeverMet => {
                let error = "Failed to provide valid structured output";
                (
                    failure("error_max_structured_output_retries", error),
                    "structured_output_retry_exhausted",
                )
            }
        };
        if let End::ApiError(status) = end {
            frame["is_error"] = true.into();
            frame["api_error_status"] = status.into();
        }
        if let Some(value) = &record.structured {
            frame["structured_output"] = value.clone();
        }
        let rounds = record.rounds + usize::from(record.stop_reason == Some("tool_use"));
        let fields = json!({
            "terminal_reason": reason, "num_turns": rounds, "stop_reason": record.stop_reason,
            "usage": record.tokens.usage(),
        });
        fill(&mut frame, fields);
        frame
    }
}

pub(super) fn success(text: &str) -> Value {
    json!({ "type": "result", "subtype": "success", "is_error": false, "api_error_status": null, "result": text })
}

pub(super) fn failure(subtype: &str, error: &str) -> Value {
    json!({ "type": "result", "subtype": subtype, "is_error": true, "errors": [error] })
}

/// Adds what every result has, and what is only known when it is written.
pub(super) fn write(mut frame: Value, cx: &mut Context) {
    let fields = json!({
        "duration_ms": 0, "duration_api_ms": 0, "num_turns": 0, "stop_reason": null,
        "total_cost_usd": cx.usage.cost(), "usage": Tokens::default().usage(), "modelUsage": cx.usage.by_model(),
        "permission_denials": [], "fast_mode_state": "off", "queued_turn_count": 0, "result_index": cx.out.results,
    });
    fill(&mut frame, fields);
    cx.out.frame(frame);
}

impl TurnResult {
    pub(super) fn write(self, cx: &mut Context) {
        write(self.frame, cx);
        cx.out.tell(Fact::TurnEnded { prompts: self.prompts, outcome: self.outcome });
    }
}
