//! What a host must not do once a turn has been preempted.

use foldhash::HashMap;

use super::{Event, ON_NOTICE, SOURCE};
use crate::{
    findings::{At, Culprit::Host, Ledger, Needs, Rule},
    stream_json::session::{Change, CommandId, Notice, Session, Standing, TurnId},
    wire::json::Digest,
};

pub(crate) const RULES: &[&Rule] = &[&NO_RESEND, &NO_RESEND_CONTENT, &KEEPS_SERVING];

static NO_RESEND: Rule = Rule::error("preempt/no-resend", Host, Needs::BOTH)
    .on(ON_NOTICE)
    .states("After a notice the host does not send a stopped message's uuid again. Before the stopped result this only warns, unless the host is known to have read the notice.")
    .source(SOURCE)
    .fix("Treat `cancelled` after a notice as superseded: the model has seen the message, so do not retry it.");

static NO_RESEND_CONTENT: Rule = Rule::warning("preempt/no-resend-content", Host, Needs::BOTH)
    .on(ON_NOTICE)
    .states("Until the follow-up's result, the host does not send a stopped message's content under a new uuid.")
    .except("Content equal to the follow-up's. In a log it only warns, since the user may have typed it again.")
    .source(SOURCE)
    .fix("Do not retry a superseded message, not even under a new uuid.");

/// Reported by the `session` family, in place of `session/stdin-closed-early`.
pub(crate) static KEEPS_SERVING: Rule = Rule::warning("preempt/host-keeps-serving", Host, Needs::BOTH)
    .on(ON_NOTICE)
    .once()
    .states("The host does not close stdin between a notice and the follow-up's result while the agent still needs answers.")
    .source(SOURCE)
    .fix("The aborted result is not the end: keep stdin open until the follow-up's turn is over.");

#[derive(Default)]
pub(super) struct HostRules {
    /// Each stopped message, with its notice and, unless that was late, its turn.
    stopped: HashMap<CommandId, (At, Option<TurnId>)>,
    /// The content of the latest notice's members, and where each was sent.
    content: HashMap<Digest, At>,
}

impl HostRules {
    pub(super) fn notice(&mut self, notice: &Notice, members: &[CommandId], session: &Session) {
        let turn =
            session.turns.open.as_ref().filter(|turn| turn.notice.is_some()).map(|turn| turn.id);
        for id in members {
            self.stopped.entry(*id).or_insert((notice.at, turn));
        }
        if !matches!(notice.standing, Standing::Repeat { .. }) {
            self.content = HashMap::default();
        }
        let prompt = |id: &CommandId| session.commands[*id].prompt;
        self.content
            .extend(members.iter().filter_map(prompt).map(|prompt| (prompt.content, prompt.at)));
        if let Some(follow_up) = notice.follow_up.as_ref().and_then(prompt) {
            self.content.remove(&follow_up.content);
        }
    }

    pub(super) fn frame(&self, event: &Event<'_>, out: &mut Ledger) {
        let Change::Prompt { command, first_sent } = *event.change else { return };
        let Event { at, session, .. } = *event;
        if let Some(&(notice, turn)) = self.stopped.get(&command) {
            let is_running = turn.and_then(|id| session.turns.find_unfinished(id)).is_some();
            let may_have_crossed = is_running && !session.host_knew(notice, &out.coverage);
            let breach = NO_RESEND.at(
                at,
                format!(
                    "the host sends the preempted message {} again",
                    session.commands[command].name()
                ),
            );
            out.report(
                breach
                    .field("/uuid")
                    .related(notice, "this notice superseded it")
                    .warn_if(may_have_crossed),
            );
        } else if first_sent.is_none()
            && let Some(handover) = session.preemptions.handover
            && let Some(&original) = session.commands[command]
                .prompt
                .and_then(|prompt| self.content.get(&prompt.content))
        {
            let breach =
                NO_RESEND_CONTENT.at(at, "the host sends the content of a preempted message again");
            out.report(
                breach
                    .field("/message/content")
                    .related(original, "first sent here")
                    .related(handover.notice, "this notice superseded it"),
            );
        }
    }
}
