//! What the user does, and what the gate notes around that.

use super::{Cause, Exit, Op, Screen, Send, Skip, Wait};
use crate::{
    capture::observed::{Awaited, Difference, Observed},
    findings::At,
};

impl Screen {
    pub(super) fn act(&mut self, at: At, conversation: &str, op: Op) {
        match op {
            Op::Send { id, text } | Op::DefineOutcome { id, description: text } => {
                self.submit(at, conversation, id, text)
            }
            Op::Interrupt => {
                self.has_stray_stop = !self.awaits_answer_in(conversation);
                self.give_cause(Some(conversation), Cause::Interrupt);
                for send in self.unanswered(Some(conversation)) {
                    send.stopped.get_or_insert(at);
                }
            }
            Op::Restart => self.host.restarted = Some(at),
            Op::Decide { id, .. } => {
                self.prompts.entry(self.call_behind(&id)).or_default().is_answered = true
            }
            Op::ToolResult { id, .. } => self.calls.entry(id).or_default().is_answered = true,
        }
    }

    fn submit(&mut self, at: At, conversation: &str, label: String, text: String) {
        if std::mem::take(&mut self.script.next_is_urgent) {
            for send in self.unanswered(Some(conversation)).filter(|send| send.is_open()) {
                send.makes_way = true;
            }
        }
        let is_waiting =
            self.knows_pick_ups && !self.style.queues && self.awaits_answer_in(conversation);
        let found_host_busy = self.sends.iter().any(|send| send.shown.is_none())
            || self
                .prompts
                .values()
                .any(|prompt| prompt.shown.is_some() && !prompt.is_closed && !prompt.is_decided);
        self.give_cause(Some(conversation), Cause::FollowUp);
        let cause = std::mem::take(&mut self.has_stray_stop).then_some(Cause::FollowUp);
        let conversation = conversation.to_owned();
        self.sends.push(Send {
            label,
            text,
            conversation,
            at,
            is_waiting,
            found_host_busy,
            cause,
            ..Send::default()
        });
    }

    /// Those of one conversation, or of all.
    fn unanswered(&mut self, conversation: Option<&str>) -> impl Iterator<Item = &mut Send> {
        self.sends.iter_mut().filter(move |send| {
            send.turn.is_none() && conversation.is_none_or(|name| name == send.conversation)
        })
    }

    /// Notes a reason to stop whatever has no answer yet.
    pub(super) fn give_cause(&mut self, conversation: Option<&str>, cause: Cause) {
        for send in self.unanswered(conversation) {
            send.cause = send.cause.max(Some(cause));
        }
    }

    pub(super) fn note(&mut self, at: At, observed: Observed) {
        let (script, host) = (&mut self.script, &mut self.host);
        match observed {
            Observed::Urgent => script.next_is_urgent = true,
            Observed::Plans(op) => self.plan(serde_json::from_value(op).ok()),
            Observed::Expects { of, outcome } => {
                let meant = self.sends.iter_mut().filter(|send| of.contains(&send.label));
                for send in meant {
                    send.expected = Some(outcome);
                }
            }
            Observed::RulesOutFrame(pattern) => script.unwanted_frames.push(pattern),
            Observed::RulesOutArgv(words) => script.unwanted_starts.push(words),
            Observed::Forgot => {
                script.forgot_at = Some(self.texts.now());
                script.notices_before_forgetting = host.notices;
                self.continuity.clear();
            }
            Observed::Misbehaves => script.service_misbehaves = true,
            // A client retries these by itself.
            Observed::Refused { status, .. } if script.service_misbehaves => {
                host.may_give_up |= ![408, 409, 429].contains(&status)
            }
            Observed::Refused { why, .. } => host.refusals.push((at, why)),
            Observed::TimedOut { awaited: Awaited::Agent, .. } => {}
            Observed::TimedOut { awaited, after_ms, standing } => {
                host.waits.push(Wait { at, awaited, timeout: Some((after_ms, standing)) })
            }
            Observed::Left(awaited) => host.waits.push(Wait { at, awaited, timeout: None }),
            Observed::Closing => script.closing = Some(at),
            Observed::Exited { status, stdout } => {
                if script.closing.is_none() {
                    host.closed
                        .get_or_insert((at, (status != 0).then(|| format!("status {status}"))));
                }
                host.exit = Some(Exit { at, status, stdout: stdout.unwrap_or_default() });
            }
            Observed::Unread(why) => host.unread = Some((at, why)),
            Observed::Skipped { need, reason, is_missing } => {
                script.skip.get_or_insert(Skip { at, need, reason, is_missing });
            }
            Observed::Finished => script.is_finished = true,
            Observed::PassedAfresh => script.passed_afresh = Some(at),
            Observed::Differs(Difference::Order { diff, .. }) => script.diffs.push(diff),
            Observed::Differs(Difference::Frames(_))
            | Observed::Wants(_)
            | Observed::Started(_)
            | Observed::PromptToolCalled { .. }
            | Observed::PromptToolAnswered { .. }
            | Observed::ProcessLeft(_)
            | Observed::SessionLeft(_)
            | Observed::Logged { .. }
            | Observed::BadRequest { .. }
            | Observed::Garbled(_)
            | Observed::AgentFlooded
            | Observed::AgentQuit(_)
            | Observed::Flooded => {}
        }
    }

    fn plan(&mut self, op: Option<Op>) {
        match &op {
            Some(Op::Decide { id, .. }) => {
                self.prompts.entry(id.clone()).or_default().plan = op.clone()
            }
            Some(Op::ToolResult { id, .. }) => {
                self.calls.entry(id.clone()).or_default().plan = op.clone()
            }
            _ => {}
        }
    }
}
