//! The messages that a notice lists as stopped.

use foldhash::{HashMap, HashSet};

use super::{Event, ON_NOTICE, SOURCE};
use crate::{
    findings::{At, Breach, Coverage, Culprit::Agent, Ledger, Needs, Rule},
    stream_json::session::{Change, Command, CommandId, Notice, Session, Step, Turn},
    wire::stream_json::State,
};

pub(crate) const RULES: &[&Rule] = &[&BEFORE_CANCELLED, &CANCELLED, &BELONG, &COMPLETE];

static BEFORE_CANCELLED: Rule = Rule::error("preempt/before-cancelled", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("No member of the stopped turn is reported `cancelled` before the notice.")
    .except("`cancelled` may come on either side of the result.")
    .source(SOURCE)
    .fix(
        "Write the notice first, so that the host does not read `cancelled` as a failed delivery.",
    );

static CANCELLED: Rule = Rule::error("preempt/members-cancelled", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .yields_to(&["preempt/members-belong"])
    .states("Each member of the stopped turn ends as `cancelled`.")
    .except("A member with no lifecycle frames; a folded one that completes before the result; context sent with `shouldQuery: false`. One that never ends counts only if the log has its end.")
    .source(SOURCE)
    .fix("Report every message of the stopped turn as `cancelled`.");

pub(super) static BELONG: Rule = Rule::error("preempt/members-belong", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .once()
    .states("No listed member is the follow-up, was consumed by an earlier turn, or starts in a later one. If the log has its start and the host's prompts, each is the uuid of one.")
    .except("Context sent with `shouldQuery: false`; turns with a `resume_reason`.")
    .source(SOURCE)
    .fix("List only the messages that the stopped turn was running.");

static COMPLETE: Rule = Rule::warning("preempt/members-complete", Agent, Needs::BOTH)
    .on(ON_NOTICE)
    .states("The notice lists every message of the host's that opened the stopped turn.")
    .except("Synthetic messages.")
    .source(SOURCE)
    .fix("List each stopped message that has a uuid, or the host cannot tell what was superseded.");

const LIST: &str = "/preempted_message_uuids";

/// Judges the list itself, and returns the members that belong.
pub(super) fn at_notice(
    notice: &Notice,
    is_listed: bool,
    turn: &Turn,
    session: &Session,
    log: &Coverage,
    held: &mut Vec<Breach>,
) -> Vec<CommandId> {
    let mut belonging = Vec::new();
    for &id in &notice.members {
        let member = &session.commands[id];
        let name = member.name();
        let ran_earlier = member.taken.is_some_and(|taken| taken.turn != turn.id);
        if Some(id) == notice.follow_up && member.ran().is_none() {
            held.push(
                BELONG
                    .at(notice.at, format!("the follow-up {name} is listed as stopped"))
                    .field(LIST)
                    .about(id),
            );
        } else if ran_earlier && !member.is_context() {
            let breach =
                BELONG.at(notice.at, format!("{name} is listed, but belongs to an earlier turn"));
            held.push(breach.field(LIST).related(member.ran(), "it ran here").about(id));
        } else if member.is_unheard_of()
            && log.start
            && log.both()
            && session.commands.first_prompt.is_some()
        {
            held.push(
                BELONG
                    .at(notice.at, format!("{name} is listed, but the host never sent it"))
                    .field(LIST)
                    .about(id),
            );
        } else if !ran_earlier {
            belonging.push(id);
        }
    }
    let has_stranger = held.iter().any(|breach| breach.is_of(&BELONG));

    let cancelled = |id: &CommandId| Some((*id, session.commands[*id].ended_as(State::Cancelled)?));
    if let Some((id, cancelled)) = belonging.iter().find_map(cancelled) {
        let message = format!(
            "the notice comes after {} was reported cancelled",
            session.commands[id].name()
        );
        held.push(
            BEFORE_CANCELLED.at(notice.at, message).related(cancelled, "already cancelled here"),
        );
    }

    let listed: HashSet<_> = notice.members.iter().collect();
    let is_hosts_opener = |command: &&Command| {
        command.taken.is_some_and(|taken| taken.opener)
            && command.prompt.is_some_and(|prompt| !prompt.synthetic)
    };
    let unlisted = turn.commands.iter().filter(|id| !listed.contains(id));
    let missing = unlisted.map(|id| &session.commands[*id]).find(is_hosts_opener);
    if let Some(missing) = missing.filter(|_| is_listed && !has_stranger) {
        let breach = COMPLETE.at(notice.at, format!("the notice does not list {}", missing.name()));
        held.push(breach.field(LIST).related(missing.started, "it opened the stopped turn"));
    }
    belonging
}

/// Members of turns that have been stopped, each with its notice.
#[derive(Default)]
pub(super) struct Members(HashMap<CommandId, At>);

impl Members {
    pub(super) fn stopped(
        &mut self,
        notice: &Notice,
        members: &[CommandId],
        turn: &Turn,
        session: &Session,
        out: &mut Ledger,
    ) {
        // Context outlives the turn that it was attached to.
        for &id in members.iter().filter(|id| !session.commands[**id].is_context()) {
            self.0.insert(id, notice.at);
            let member = &session.commands[id];
            let folded = member.taken.is_some_and(|taken| !taken.opener);
            // A held-back result comes long after its commands have ended.
            let may_complete = folded || turn.blurred;
            if !(may_complete && member.ended_as(State::Completed).is_some()) {
                ends_cancelled(id, member, notice.at, out);
            }
        }
    }

    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let commands = &event.session.commands;
        let mut runs_later = |id: CommandId| {
            if let Some(&notice) = self.0.get(&id).filter(|_| !event.view.resumed) {
                let message =
                    format!("{} runs after a notice listed it as stopped", commands[id].name());
                out.report(BELONG.at(event.at, message).related(notice, "listed here").about(id));
            }
        };
        if let Some((_, result)) = event.closed() {
            for id in result.names.iter().filter(|id| commands[**id].answered == Some(event.at)) {
                runs_later(*id);
            }
        }
        match *event.change {
            Change::Lifecycle { command, state: State::Started, .. } => runs_later(command),
            Change::Lifecycle { command, step: Step::Forward, .. } => {
                if let Some(notice) = self.0.get(&command) {
                    ends_cancelled(command, &commands[command], *notice, out);
                }
            }
            _ => {}
        }
    }

    pub(super) fn end(&self, session: &Session, out: &mut Ledger) {
        let never_ended = |(id, notice): (&CommandId, &At)| {
            let member = &session.commands[*id];
            let breach =
                CANCELLED.at(*notice, format!("{} is never reported cancelled", member.name()));
            Some(breach.field(LIST).related(member.unended()?, "it began here").only_about(*id))
        };
        if out.coverage.has_end() {
            out.report_all(self.0.iter().filter_map(never_ended));
        }
    }
}

fn ends_cancelled(id: CommandId, member: &Command, notice: At, out: &mut Ledger) {
    if let Some((state, at)) = member.ended.filter(|(state, _)| *state != State::Cancelled)
        && !(state == State::Completed && member.was_resent())
    {
        let breach = CANCELLED
            .at(at.max(notice), format!("{} was preempted, but ends as {state}", member.name()));
        out.report(
            breach.related(notice, "this notice stopped it").related(at, "it ended here").about(id),
        );
    }
}
