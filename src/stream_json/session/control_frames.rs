//! How control frames move the session.

use super::{Answer, Change, Session};
use crate::{
    Side,
    findings::At,
    wire::{
        json::fields,
        stream_json::{Reply, Request, RequestKind, Version},
    },
};

impl Session {
    pub(super) fn request(&mut self, at: At, from: Side, request: &Request<'_>) -> Change {
        match (from, &request.kind) {
            (Side::Agent, _) => {}
            (_, RequestKind::Initialize) => self.host.initialize(at, request.body),
            (_, RequestKind::Interrupt { plain, cancels_queue }) => {
                self.stops.interrupts += 1;
                self.host.last_interrupt = Some(at);
                self.preemptions.end_burst();
                if *cancels_queue || !plain {
                    self.host.last_withdrawal = Some(at);
                }
                if !plain {
                    self.commands.allow_requeue(at);
                }
            }
            (_, RequestKind::EndSession) => {
                self.stops.others += 1;
                self.host.ended_session.get_or_insert(at);
                self.host.last_interrupt = Some(at);
                self.host.last_withdrawal = Some(at);
            }
            (_, RequestKind::CancelMessage(_)) => self.host.last_withdrawal = Some(at),
            (_, RequestKind::StopTask(task)) => self.tasks.request_stop(*task),
            _ => {}
        }
        Change::Request { reuses: self.requests.ask(at, from, request, 1) }
    }

    pub(super) fn reply(&mut self, at: At, from: Side, reply: &Reply<'_>) -> Change {
        let answer = self.requests.answer(at, from, reply);
        if from == Side::Host {
            self.stops.others +=
                u32::from(reply.denies() && reply.payload.get("interrupt").is_true());
            return Change::Reply(answer);
        }
        // Listing a request again permits another answer, but demands none.
        for pending in reply.pending() {
            self.requests.ask(at, Side::Agent, &pending, 0);
        }
        let [still_queued, cancelled] = fields!(reply.payload, "still_queued", "cancelled");
        match &answer {
            Answer::First(request) if reply.success => match &request.kind {
                RequestKind::Initialize => self.initialized(at, request.at, reply),
                RequestKind::CancelMessage(uuid) if cancelled.is_true() => {
                    return Change::Withdrawn(self.commands.find_or_add(uuid));
                }
                RequestKind::Interrupt { plain: true, .. } => return self.receipt(answer, reply),
                _ => {}
            },
            Answer::Unmatched if still_queued.is_array() => {
                // The interrupt itself is not in the log.
                self.stops.interrupts += 1;
                self.host.last_interrupt = Some(at);
                self.preemptions.end_burst();
                return self.receipt(answer, reply);
            }
            _ => {}
        }
        Change::Reply(answer)
    }

    fn initialized(&mut self, at: At, request: At, reply: &Reply<'_>) {
        let [version, state] = fields!(reply.payload, "claude_code_version", "session_state");
        self.host.initialized(at, request, reply.payload);
        self.agent.version =
            Version::decode(version).map(|version| (version, at)).or(self.agent.version);
        self.agent.inherited_prompts |= state.is("requires_action");
    }

    fn receipt(&mut self, answer: Answer, reply: &Reply<'_>) -> Change {
        let [still_queued, cancelled] = fields!(reply.payload, "still_queued", "cancelled")
            .map(|uuids| uuids.strings().map(|uuid| self.commands.find_or_add(&uuid)).collect());
        Change::Receipt { answer, still_queued, cancelled }
    }
}
