//! What a host must not do once a turn has been preempted.

use foldhash::HashMap;

use super::{Event, ON_NOTICE, SOURCE};
use crate::{
    findings::{At, Coverage, Culprit::Host, Ledger, Needs, Role, Rule, Tester},
    stream_json::session::{Change, Command, CommandId, Notice, Session, Standing, TurnId, Words},
    wire::{json::Digest, stream_json::Body},
};

pub(crate) const RULES: &[&Rule] = &[&NO_RESEND, &NO_RESEND_CONTENT, &KEEPS_SERVING];

static NO_RESEND: Rule = Rule::error("preempt/no-resend", Host, Needs::BOTH)
    .certain_in_a_test()
    .on(ON_NOTICE)
    .states("After a notice the host does not send a stopped message's uuid again. Before the stopped result this only warns, unless the host is known to have read the notice.")
    .source(SOURCE)
    .fix("Treat `cancelled` after a notice as superseded: the model has seen the message, so do not retry it.");

pub(crate) static NO_RESEND_CONTENT: Rule = Rule::warning("preempt/no-resend-content", Host, Needs::BOTH)
    .certain_in_a_test()
    .on(ON_NOTICE)
    .yields_to(&["preempt/no-resend", "command/uuid-fresh"])
    .states("The host does not send the text of a message that the stopped turn was running again, alone or joined to other text, whether or not that message had a uuid.")
    .except("Content equal to the follow-up's; a text under 12 bytes inside a longer one. In a log it only warns, and only until the follow-up's result, since the user may have typed it again. A test that means to repeat a text allows this rule.")
    .source(SOURCE)
    .fix("Do not retry a superseded message, not even under a new uuid.");

/// Reported by the `session` family, in place of `session/stdin-closed-early`.
pub(crate) static KEEPS_SERVING: Rule = Rule::warning("preempt/host-keeps-serving", Host, Needs::BOTH)
    .certain_in_a_test()
    .on(ON_NOTICE)
    .once()
    .states("The host does not close stdin between a notice and the follow-up's result while the agent still needs answers.")
    .source(SOURCE)
    .fix("The aborted result is not the end: keep stdin open until the follow-up's turn is over.");

const MOST_SEARCHED: usize = 16;

#[derive(Default)]
pub(super) struct HostRules {
    /// Each stopped message, with its notice and, unless that was late, its turn.
    stopped: HashMap<CommandId, (At, Option<TurnId>)>,
    latest_notice: Option<At>,
    /// The content of the latest notice's members, and where each was sent. Under test, that of all notices.
    content: HashMap<Digest, At>,
    /// The same for a search inside other text, of the first few.
    words: Vec<(Words, At)>,
}

impl HostRules {
    pub(super) fn notice(
        &mut self,
        notice: &Notice,
        members: &[CommandId],
        session: &Session,
        log: &Coverage,
    ) {
        let turn =
            session.turns.open.as_ref().filter(|turn| turn.notice.is_some()).map(|turn| turn.id);
        for id in members {
            self.stopped.entry(*id).or_insert((notice.at, turn));
        }
        self.latest_notice = Some(notice.at);
        if !matches!(notice.standing, Standing::Repeat { .. }) && log.tester.is_none() {
            self.content = HashMap::default();
            self.words.clear();
        }
        let prompt = |id: &CommandId| session.commands[*id].prompt;
        let follow_up = notice.follow_up.as_ref().and_then(prompt).map(|prompt| prompt.content);
        let unnamed = session.unnamed_in_open_turn();
        for stopped in members
            .iter()
            .chain(&unnamed)
            .filter_map(prompt)
            .filter(|member| Some(member.content) != follow_up)
        {
            self.content.insert(stopped.content, stopped.at);
            self.words.extend(
                stopped
                    .words
                    .map(|words| (words, stopped.at))
                    .filter(|_| self.words.len() < MOST_SEARCHED),
            );
        }
    }

    /// Where a stopped message that this prompt repeats was first sent.
    fn original(&self, command: &Command, event: &Event<'_>) -> Option<At> {
        let Body::User(user) = &event.view.body else { return None };
        let text = user.all_text();
        let inside = || self.words.iter().find(|(words, _)| words.are_in(&text)).map(|(_, at)| at);
        let as_a_block = || {
            user.content
                .items()
                .find_map(|block| self.content.get(&Digest::of(block.get("text").str()?)))
        };
        self.content.get(&command.prompt?.content).or_else(as_a_block).or_else(inside).copied()
    }

    fn notice_in_force(&self, session: &Session, log: &Coverage) -> Option<At> {
        match log.tester {
            None => session.preemptions.handover.map(|handover| handover.notice),
            Some(Tester::StandIn) => self.latest_notice,
            // It knows what the user typed, so the screen's rules decide.
            Some(Tester::Gate) => None,
        }
    }

    #[inline]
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
                    .warn_if(may_have_crossed)
                    .in_role(Role::Harmless),
            );
        } else if first_sent.is_none()
            && let Some(notice) = self.notice_in_force(session, &out.coverage)
            && let Some(original) = self.original(&session.commands[command], event)
        {
            let breach =
                NO_RESEND_CONTENT.at(at, "the host sends the content of a preempted message again");
            out.report(
                breach
                    .field("/message/content")
                    .related(original, "first sent here")
                    .related(notice, "this notice superseded it"),
            );
        }
    }
}
