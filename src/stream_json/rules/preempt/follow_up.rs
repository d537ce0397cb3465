//! The message for which a turn was stopped.

use super::{Event, ON_NOTICE, SOURCE};
use crate::{
    findings::{At, Breach, Coverage, Culprit::Agent, Ledger, Needs, Rule},
    stream_json::session::{Closing, Command, CommandId, Notice, Session, Turn},
    wire::stream_json::Priority,
};

pub(crate) const RULES: &[&Rule] = &[&QUEUED, &RUNS_NEXT, &QUEUED_BEHIND_JOIN, &BEFORE_OUTPUT];

static QUEUED: Rule = Rule::error("preempt/follow-up-queued", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("At the notice the follow-up has neither started nor ended, and if the log has prompts, one of them has its uuid.")
    .except("Its `queued` frame may be missing, or come later.")
    .source(SOURCE)
    .fix("Name a message that the host sent and that is still waiting.");

static RUNS_NEXT: Rule = Rule::error("preempt/follow-up-runs-next", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("The turn after the stopped one consumes the follow-up. Without the host's frames, a message that was queued later and runs instead only warns, as it may be a `now` message.")
    .except("The follow-up ended first; an interrupt or a `now` message came between; empty and held-back results; nothing shows whose the turn is.")
    .source(SOURCE)
    .fix("Run the follow-up straight after the stopped turn.");

static QUEUED_BEHIND_JOIN: Rule = Rule::warning("preempt/queued-behind-join", Agent, Needs::BOTH)
    .on(ON_NOTICE)
    .states("Messages queued behind the follow-up before the stopped result join its turn.")
    .except("A `later`, synthetic or slash command and all behind it; cancelled ones; those past 64.")
    .source("The published contract of `TurnPreemptedMessage`. It only warns because, in recordings, messages do not join a `now` message.")
    .fix("Start the messages that wait behind the follow-up together with it.");

static BEFORE_OUTPUT: Rule = Rule::error("preempt/before-output", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("For the reason `rapid_followup`, the stopped turn had shown no text when the host sent the follow-up. Without the host's frames this is measured at `queued`, and only warns.")
    .except("Thinking, tool calls, blank text, synthetic messages and subagents' text.")
    .source(SOURCE)
    .fix("Let a turn that has begun to answer run on, and queue the follow-up.");

const FIELD: &str = "/preempted_by_uuid";
/// A turn takes at most this many messages.
const LARGEST_BATCH: usize = 64;

/// Returns the follow-up, if it is waiting as it should.
pub(super) fn queued(
    notice: &Notice,
    session: &Session,
    log: &Coverage,
    held: &mut Vec<Breach>,
) -> Option<CommandId> {
    let id = notice.follow_up?;
    let follow_up = &session.commands[id];
    let name = follow_up.name();
    let gone = follow_up.ran().or(follow_up.ended.map(|(_, at)| at));
    let never_sent = follow_up.prompt.is_none() && !follow_up.replayed;
    let breach = if gone.is_some() && !follow_up.was_resent() {
        QUEUED
            .at(notice.at, format!("the follow-up {name} is no longer waiting"))
            .related(gone, "it left the queue here")
    } else if never_sent && log.both() && session.commands.first_prompt.is_some() {
        QUEUED.at(notice.at, format!("the host has sent no message {name}")).warn_if(!log.start)
    } else {
        return gone.is_none().then_some(id);
    };
    held.push(breach.field(FIELD));
    None
}

pub(super) fn before_output(notice: &Notice, turn: &Turn, follow_up: &Command, out: &mut Ledger) {
    let sent = follow_up.prompt.map(|prompt| prompt.at);
    if let (Some(text), Some(arrived)) = (turn.first_text, sent.or(follow_up.queued))
        && text < arrived.min(notice.at)
    {
        let breach =
            BEFORE_OUTPUT.at(notice.at, "the turn had already shown text when the follow-up came");
        let breach =
            breach.related(text, "text was shown here").related(arrived, "the follow-up came here");
        out.report(breach.field("/reason").warn_if(sent.is_none()));
    }
}

/// What the agent owes after a stopped result.
struct Owed {
    notice: At,
    follow_up: CommandId,
    /// The queue from the follow-up on, as far as it can share one turn.
    batch: Vec<CommandId>,
}

#[derive(Default)]
pub(super) struct FollowUp(Option<Owed>);

impl FollowUp {
    pub(super) fn stopped(
        &mut self,
        notice: &Notice,
        follow_up: Option<CommandId>,
        session: &Session,
    ) {
        let commands = &session.commands;
        let can_join = |id: &CommandId| {
            commands[*id].prompt.is_some_and(|prompt| {
                prompt.priority != Priority::Later && !prompt.synthetic && !prompt.slash
            })
        };
        self.0 = follow_up.filter(|id| commands[*id].answered.is_none()).map(|follow_up| {
            let batch = commands.queue_from(follow_up).take_while(can_join).take(LARGEST_BATCH);
            Owed { notice: notice.at, follow_up, batch: batch.collect() }
        });
    }

    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        if let Some((turn, result)) = event.closed()
            && let Some(owed) = self.0.take_if(|_| result.is_in_sequence())
            && !owed.is_overtaken(event.session)
        {
            owed.next_turn(turn, result, event.session, out);
        }
    }

    pub(super) fn end(&self, session: &Session, out: &mut Ledger) {
        let Some(owed) =
            self.0.as_ref().filter(|owed| out.coverage.has_end() && !owed.is_overtaken(session))
        else {
            return;
        };
        let follow_up = &session.commands[owed.follow_up];
        if follow_up.ended.is_none() && follow_up.ran().is_none() && session.turns.open.is_none() {
            let breach =
                RUNS_NEXT.at(owed.notice, format!("the follow-up {} never runs", follow_up.name()));
            out.report(
                owed.batch.iter().fold(breach.field(FIELD).about(owed.follow_up), |breach, id| {
                    breach.about(*id)
                }),
            );
        }
    }
}

impl Owed {
    fn is_overtaken(&self, session: &Session) -> bool {
        let since = session.commands[self.follow_up]
            .prompt
            .map_or(self.notice, |prompt| prompt.at.min(self.notice));
        session.host.last_interrupt.max(session.host.last_urgent) > Some(since)
    }

    fn next_turn(&self, turn: &Turn, result: &Closing, session: &Session, out: &mut Ledger) {
        let commands = &session.commands;
        let follow_up = &commands[self.follow_up];
        let is_in_turn =
            |command: &Command| command.taken.is_some_and(|taken| taken.turn == turn.id);
        if is_in_turn(follow_up) {
            let mut batch = self.batch.iter().map(|id| &commands[*id]);
            if let Some(left) =
                batch.find(|command| command.ran().is_none() && command.ended.is_none())
            {
                let breach = QUEUED_BEHIND_JOIN
                    .at(result.at, format!("{} did not join the follow-up's turn", left.name()));
                out.report(breach.related(left.queued, "it was queued behind the follow-up"));
            }
        } else if follow_up.ended.is_none()
            && follow_up.taken.is_none()
            && (!turn.commands.is_empty() || result.unprompted)
        {
            let queued_later = |id: &CommandId| commands[*id].queued > follow_up.queued;
            let may_be_urgent = !out.coverage.both() && turn.commands.iter().any(queued_later);
            let breach = RUNS_NEXT.at(
                result.at,
                format!("another turn ran before the follow-up {}", follow_up.name()),
            );
            let breach = breach.related(self.notice, "this notice promised it the next turn");
            out.report(breach.warn_if(may_be_urgent).about(self.follow_up));
        }
    }
}
