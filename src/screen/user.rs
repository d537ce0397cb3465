//! What the user does, and what the gate notes around that.

use super::{Cause, Exit, Op, Screen, Send, Skip, Wait};
use crate::{
    capture::observed::{Awaited, Difference, Observed},
    findings::At,
};

impl Screen {
    pub(super) fn act(&mut self, at: At, op: Op) {
        match op {
            Op::Send { id, text } | Op::DefineOutcome { id, description: text } => {
                self.submit(at, id, text)
            }
            Op::Interrupt => {
                self.has_stray_stop = !self.awaits_answer();
                self.give_cause(Cause::Interrupt);
            }
            Op::Decide { id, .. } => self.prompts.entry(id).or_default().is_answered = true,
            Op::ToolResult { id, .. } => self.calls.entry(id).or_default().is_answered = true,
        }
    }

    fn submit(&mut self, at: At, label: String, text: String) {
        if std::mem::take(&mut self.script.next_is_urgent) {
            self.sends
                .iter_mut()
                .filter(|send| send.is_open())
                .for_each(|send| send.makes_way = true);
        }
        let is_waiting = self.knows_pick_ups && !self.style.queues && self.awaits_answer();
        self.give_cause(Cause::FollowUp);
        let cause = std::mem::take(&mut self.has_stray_stop).then_some(Cause::FollowUp);
        self.sends.push(Send { label, text, at, is_waiting, cause, ..Send::default() });
    }

    /// Notes a reason to stop whatever has no answer yet.
    pub(super) fn give_cause(&mut self, cause: Cause) {
        let open = self.sends.iter_mut().filter(|send| send.turn.is_none());
        open.for_each(|send| send.cause = send.cause.max(Some(cause)));
    }

    pub(super) fn note(&mut self, at: At, observed: Observed) {
        let (script, host) = (&mut self.script, &mut self.host);
        match observed {
            Observed::Urgent => script.next_is_urgent = true,
            Observed::Plans(op) => self.plan(serde_json::from_value(op).ok()),
            Observed::Expects { of, outcome } => {
                let meant = self.sends.iter_mut().filter(|send| of.contains(&send.label));
                meant.for_each(|send| send.expected = Some(outcome));
            }
            Observed::RulesOutFrame(pattern) => script.unwanted_frames.push(pattern),
            Observed::RulesOutArgv(words) => script.unwanted_starts.push(words),
            Observed::Forgot => {
                script.forgot_at = Some(self.texts.shown_length());
                self.continuity.forget();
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
            Observed::Skipped { need, reason } => {
                _ = script.skip.get_or_insert(Skip { at, need, reason })
            }
            Observed::Finished => script.is_finished = true,
            Observed::PassedAfresh => script.passed_afresh = Some(at),
            Observed::Differs(Difference::Order { diff, .. }) => script.diffs.push(diff),
            Observed::Differs(Difference::Frames(_))
            | Observed::Wants(_)
            | Observed::Started(_)
            | Observed::Logged { .. }
            | Observed::BadRequest { .. }
            | Observed::Garbled(_)
            | Observed::AgentFlooded
            | Observed::AgentQuit(_)
            | Observed::Flooded => {}
        }
    }

    fn plan(&mut self, op: Option<Op>) {
        let request = match &op {
            Some(Op::Decide { id, .. }) => self.prompts.entry(id.clone()),
            Some(Op::ToolResult { id, .. }) => self.calls.entry(id.clone()),
            _ => return,
        };
        request.or_default().plan = op;
    }
}
