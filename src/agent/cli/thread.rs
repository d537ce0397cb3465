//! The loop at the heart of a turn or a subagent: ask the model, stream its message, run its calls.

use serde_json::{Value, json};

use super::{
    call::{Call, Effect},
    context::Context,
    message::{Message, Streamed},
    speaker::Speaker,
    stop::Stop,
    tasks::is_subagent,
    usage::Tokens,
};
use crate::agent::{
    Millis,
    model::{self, CUT_OFF, Content, Step},
    situation::Activity,
};

const MOST_RETRIES: u32 = 10;
/// It gives up sooner on an API that is overloaded.
const MOST_OVERLOADS: u32 = 3;
const MOST_STRUCTURED_ATTEMPTS: usize = 5;

#[derive(Default)]
pub(super) struct Thread {
    pub speaker: Speaker,
    pub phase: Phase,
    /// The first cause wins.
    pub stop: Option<Stop>,
    /// For its next message: the fields that name the turn's prompts.
    pub names: Value,
    pub record: Record,
    retries: u32,
    overloads: u32,
    /// What cuts off its every message, and how often that has happened.
    cut_off: Option<(model::Stop, usize)>,
    missed_schema: usize,
    was_nudged: bool,
}

/// What it has done so far.
#[derive(Default)]
pub(super) struct Record {
    /// How often it has turned to the model.
    pub rounds: usize,
    pub calls: usize,
    pub tokens: Tokens,
    pub texts: Vec<String>,
    /// The last block of its last message, if that is text.
    pub answer: Option<String>,
    pub has_block: bool,
    pub stop_reason: Option<&'static str>,
    pub structured: Option<Value>,
    pub lingers: Millis,
    /// A call of its last message was not allowed.
    pub was_denied: bool,
}

#[derive(Default)]
pub(super) enum Phase {
    /// Between rounds. Its owner may add to the conversation, and then calls [`Thread::ask`].
    #[default]
    Ready,
    Asking,
    Silent {
        until: Millis,
    },
    Responding(Box<Message>, Vec<Call>),
    Over(End),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Answered,
    /// With the status, if the API gave one.
    ApiError(Option<u16>),
    AbortedStreaming,
    AbortedTools,
    HookStopped,
    MaxTurns,
    OverBudget,
    SchemaNeverMet,
}

fn error_name(status: u16) -> &'static str {
    match status {
        401 | 403 => "authentication_failed",
        402 => "billing_error",
        404 => "model_not_found",
        429 => "rate_limit",
        529 => "overloaded",
        500.. => "server_error",
        _ => "unknown",
    }
}

impl Thread {
    pub(super) fn of(speaker: Speaker) -> Self {
        Self { speaker, ..Self::default() }
    }

    pub(super) fn ask(&mut self, cx: &mut Context) {
        self.phase = Phase::Asking;
        self.retries = 0;
        self.overloads = 0;
        self.record.rounds += 1;
        if cx.options.partials && self.speaker.task().is_none() && self.stop.is_none() {
            cx.out.system("status", json!({ "status": "requesting" }));
        }
        if cx.setup.is_logged_out {
            self.fail(
                None,
                "authentication_failed",
                "Not logged in · Please run /login".into(),
                cx,
            );
        } else if let Some((cause, _)) = self.cut_off.filter(|_| self.stop.is_none()) {
            self.feed(&Step::Stop(cause), cx);
        }
    }

    /// Puts words of the CLI's own to the model, when its answer will not do.
    pub(super) fn nudge(&mut self, text: &str, cx: &mut Context) {
        self.speaker.user_text(text, json!({ "isSynthetic": true }), &mut cx.out);
        self.phase = Phase::Ready;
    }

    pub(super) fn feed(&mut self, step: &Step, cx: &mut Context) {
        if !matches!(self.phase, Phase::Asking) {
            return;
        }
        let most = cx.setup.env.get("CLAUDE_CODE_MAX_RETRIES").and_then(|most| most.parse().ok());
        let most = most.unwrap_or(MOST_RETRIES);
        if let Step::Retry { status, .. } = step {
            self.overloads = if *status == 529 { self.overloads + 1 } else { 0 };
        }
        match *step {
            Step::Wait(time) => self.phase = Phase::Silent { until: cx.out.after(time) },
            Step::Retry { status, after }
                if self.retries < most && self.overloads < MOST_OVERLOADS =>
            {
                let delay = after.unwrap_or(600 << self.retries.min(6));
                self.retries += 1;
                let fields = json!({
                    "attempt": self.retries, "max_retries": most, "retry_delay_ms": delay,
                    "error_status": status, "error": error_name(status),
                });
                cx.out.system("api_retry", fields);
                self.phase = Phase::Silent { until: cx.out.after(delay) };
            }
            Step::Retry { status, .. } => self.fail_with_status(status, None, cx),
            Step::Error { status, ref text } => self.fail_with_status(status, text.as_deref(), cx),
            Step::Stop(cause @ (model::Stop::Refusal | model::Stop::MaxTokens)) => {
                self.cut_off.get_or_insert((cause, 0)).1 += 1;
                self.feed(&Step::text(CUT_OFF), cx);
                if let Phase::Responding(message, _) = &mut self.phase {
                    message.cut_off_by(if cause == model::Stop::Refusal {
                        "refusal"
                    } else {
                        "max_tokens"
                    });
                }
            }
            // A script that has one of these is refused.
            Step::Stop(_) | Step::ServiceError { .. } => {}
            Step::Compact(ref summary) => {
                cx.begin_compaction("auto", summary);
                cx.compact("auto", summary);
            }
            Step::RateLimit(ref status) => {
                let resets = cx.out.now / 1000 + 3600;
                let info =
                    json!({ "status": status, "resetsAt": resets, "rateLimitType": "five_hour" });
                cx.out.frame(json!({ "type": "rate_limit_event", "rate_limit_info": info }));
                if status == "rejected" {
                    self.fail(Some(429), "rate_limit", "You've hit your limit".into(), cx);
                }
            }
            Step::Message(ref blocks) => {
                cx.is_in_burst &= self.speaker.task().is_some() || !cx.options.partials;
                let message =
                    Message::start(blocks.clone(), self.speaker.clone(), self.names.take(), cx);
                self.record.tokens += message.tokens;
                self.record.lingers = blocks.iter().map(|block| block.lingers).max().unwrap_or(0);
                self.record.answer = None;
                self.record.stop_reason = None;
                self.phase = Phase::Responding(message.into(), Vec::new());
            }
        }
    }

    fn fail_with_status(&mut self, status: u16, text: Option<&str>, cx: &mut Context) {
        let cause = text.map_or_else(|| error_name(status).replace('_', " "), Into::into);
        self.fail(Some(status), error_name(status), format!("API Error: {status} {cause}"), cx);
    }

    fn fail(&mut self, status: Option<u16>, error: &str, text: String, cx: &mut Context) {
        let mut fields = json!({ "error": error, "is_api_error_message": true });
        if let Some(status) = status {
            fields["api_error_status"] = status.into();
        }
        crate::wire::json::fill(&mut fields, self.names.take());
        self.speaker.synthetic(&text, fields, &mut cx.out);
        if self.speaker.task().is_none() {
            cx.notify_hooks(
                "StopFailure",
                error,
                json!({ "error": error, "last_assistant_message": text }),
            );
        }
        self.record.answer = Some(text);
        self.record.stop_reason = Some("stop_sequence");
        self.phase = Phase::Over(End::ApiError(status));
    }

    /// The model is told to go on a few times, and then the turn fails.
    fn after_a_cut(&mut self, cause: model::Stop, count: usize, cx: &mut Context) {
        match (cause, count) {
            (model::Stop::Refusal, ..2) => {
                self.nudge("The last response was stopped by a safety classifier.", cx)
            }
            (model::Stop::Refusal, _) => {
                let fields = json!({ "original_model": cx.options.model, "request_id": null, "content": "" });
                cx.out.system("model_refusal_no_fallback", fields);
                self.fail(
                    None,
                    "invalid_request",
                    "API Error: The model's safeguards flagged this message.".into(),
                    cx,
                );
                self.record.stop_reason = Some("refusal");
            }
            (_, ..4) => self.nudge("Output token limit hit. Go on from there.", cx),
            _ => self.fail(
                None,
                "max_output_tokens",
                "API Error: The response exceeded the output token maximum.".into(),
                cx,
            ),
        }
    }

    /// Returns whether it moved.
    pub(super) fn step(&mut self, cx: &mut Context) -> bool {
        self.phase = match &self.phase {
            Phase::Asking | Phase::Silent { .. } if self.stop.is_some() => {
                Phase::Over(End::AbortedStreaming)
            }
            Phase::Silent { until } if cx.out.now >= *until => Phase::Asking,
            Phase::Responding(..) => {
                return self.stream(cx) || self.run_calls(cx) || self.end_round(cx);
            }
            _ => return false,
        };
        true
    }

    fn stream(&mut self, cx: &mut Context) -> bool {
        let (Phase::Responding(message, calls), record) = (&mut self.phase, &mut self.record)
        else {
            return false;
        };
        let content = match self.stop {
            Some(_) => match message.abort(cx) {
                Some(half) => Content::Text(half),
                None => return false,
            },
            None => match message.step(cx) {
                Streamed::Block(content) => content,
                Streamed::Something => return true,
                Streamed::Nothing => return false,
            },
        };
        record.has_block = true;
        record.answer = None;
        match content {
            Content::Text(text) => record.texts.push(record.answer.insert(text).clone()),
            Content::Thinking(_) => {}
            Content::Tool(tool) => {
                // A subagent starts before the rest of the message has come. Other tools are slower.
                let starts_now =
                    is_subagent(&tool) && calls.iter().all(Call::shares) && !cx.is_over_budget();
                let mut call = Call::new(*tool, self.speaker.clone());
                while starts_now && call.task().is_none() && call.step(None, cx) {}
                calls.push(call);
                record.calls += 1;
            }
        }
        true
    }

    fn run_calls(&mut self, cx: &mut Context) -> bool {
        let Phase::Responding(_, calls) = &mut self.phase else { return false };
        if cx.is_over_budget() && self.stop.is_none() {
            return false;
        }
        let mut earlier_share = None;
        for call in calls.iter_mut().filter(|call| !call.is_done()) {
            if earlier_share.is_some_and(|all| !(all && call.shares())) {
                break;
            } else if call.step(self.stop, cx) {
                self.stop = self
                    .stop
                    .or(matches!(call.effect, Some(Effect::Interrupts)).then_some(Stop::Interrupt));
                return true;
            }
            earlier_share = Some(call.shares());
        }
        false
    }

    fn end_round(&mut self, cx: &mut Context) -> bool {
        let Phase::Responding(message, calls) = &mut self.phase else { return false };
        let is_over_budget = cx.is_over_budget() && self.stop.is_none();
        if !message.is_over() || !(is_over_budget || calls.iter().all(Call::is_done)) {
            return false;
        }
        let was_cut = message.was_aborted();
        let has_calls = !calls.is_empty();
        let is_empty = message.is_empty();
        let mut is_hook_stopped = false;
        self.record.was_denied = calls.iter().any(|call| call.was_denied);
        if has_calls && self.stop.is_none() && !is_over_budget {
            let batch: Value = calls.iter().map(Call::describe).collect();
            cx.notify_hooks("PostToolBatch", "", json!({ "tool_calls": batch }));
        }
        for mut call in calls.drain(..) {
            call.abandon(cx);
            match call.effect {
                Some(Effect::Answers(value)) => self.record.structured = Some(value),
                Some(Effect::MissesSchema) => self.missed_schema += 1,
                Some(Effect::HookStops) => is_hook_stopped = true,
                Some(Effect::Interrupts) | None => {}
            }
        }
        self.record.stop_reason =
            (!was_cut).then_some(if has_calls { "tool_use" } else { "end_turn" });
        self.phase = Phase::Over(if was_cut {
            End::AbortedStreaming
        } else if self.stop.is_some() {
            End::AbortedTools
        } else if is_over_budget {
            End::OverBudget
        } else if let Some((cause, count)) = self.cut_off {
            self.after_a_cut(cause, count, cx);
            return true;
        } else if is_hook_stopped {
            End::HookStopped
        } else if self.missed_schema >= MOST_STRUCTURED_ATTEMPTS {
            End::SchemaNeverMet
        } else if is_empty && !std::mem::replace(&mut self.was_nudged, true) {
            self.nudge("[The last response was empty. Please answer.]", cx);
            return true;
        } else if !has_calls || self.record.structured.is_some() {
            End::Answered
        } else {
            self.phase = Phase::Ready;
            return true;
        });
        true
    }

    /// Ends it with no further frame, but for the withdrawal of its requests.
    pub(super) fn abandon(&mut self, cx: &mut Context) {
        if let Phase::Responding(_, calls) =
            std::mem::replace(&mut self.phase, Phase::Over(End::AbortedTools))
        {
            for mut call in calls {
                call.abandon(cx);
            }
        }
    }

    /// Whether the user has seen, or is seeing, any of its words.
    pub(super) fn has_shown_text(&self) -> bool {
        !self.record.texts.is_empty()
            || matches!(&self.phase, Phase::Responding(message, _) if message.is_in_text())
    }

    /// The tasks that it waits for, if it waits for nothing else.
    pub(super) fn awaited_tasks(&self) -> Option<Vec<String>> {
        let Phase::Responding(message, calls) = &self.phase else { return None };
        let open = calls.iter().filter(|call| !call.is_done());
        message.is_over().then(|| open.map(|call| call.task().map(String::from)).collect())?
    }

    pub(super) fn activity(&self) -> Activity {
        let delegates = |call: &Call| !call.is_done() && is_subagent(&call.tool);
        match &self.phase {
            _ if self.stop.is_some() => Activity::Stopping,
            Phase::Ready | Phase::Asking => Activity::Asking,
            Phase::Silent { .. } => Activity::BackingOff,
            Phase::Responding(message, _) if !message.is_over() => Activity::Writing,
            Phase::Responding(_, calls) if calls.iter().any(delegates) => Activity::Delegating,
            Phase::Responding(..) => Activity::RunningTool,
            Phase::Over(_) => Activity::Finishing,
        }
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        match &self.phase {
            Phase::Silent { until } => Some(*until),
            Phase::Responding(message, calls) => {
                calls.iter().filter_map(Call::next_timer).chain(message.next_timer()).min()
            }
            _ => None,
        }
    }
}
