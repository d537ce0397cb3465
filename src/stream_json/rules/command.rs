//! The lifecycle of the host's messages.

use foldhash::HashMap;

use super::Event;
use crate::{
    findings::{
        At,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule,
    },
    stream_json::session::{Change, Command, CommandId, Session, Step, Turn},
    wire::stream_json::{Priority, State},
};

pub(super) const RULES: &[&Rule] = &[
    &ORDER,
    &ONE_TERMINAL,
    &TERMINAL_ARRIVES,
    &OUTCOME_MATCHES,
    &LATER_NOT_FOLDED,
    &CANCEL_HONOURED,
    &UUID_FRESH,
];

const ON_LIFECYCLE: &[&str] = &["command_lifecycle"];
const SOURCE: &str = "`CommandLifecycleMessage` in the `claude-codes` crate, and recordings.";
/// A command that runs when it should not has one fault, however many states it then repeats.
const RUNS_AGAIN: &[&str] =
    &["preempt/members-belong", "interrupt/cancelled", "command/cancel-honoured", "command/order"];

static ORDER: Rule = Rule::error("command/order", Agent, Needs::OUT)
    .on(ON_LIFECYCLE)
    .once()
    .yields_to(RUNS_AGAIN)
    .states("A message's states never go backwards: `queued`, `started`, then an end. Without the host's frames a late `queued` only warns, as the host may have sent it again.")
    .except("Early states may be skipped or repeated; a message may run again after a resend or a requeueing interrupt.")
    .source(SOURCE)
    .fix("Write each state as it is entered.");

static ONE_TERMINAL: Rule = Rule::error("command/one-terminal", Agent, Needs::OUT)
    .on(ON_LIFECYCLE)
    .yields_to(RUNS_AGAIN)
    .states("A message ends once: `completed`, `cancelled`, `discarded` or `refused`. Without the host's frames an extra `completed` only warns.")
    .except("A resent uuid may get an extra `completed`.")
    .source(SOURCE)
    .fix("Forget a message once its end has been reported.");

static TERMINAL_ARRIVES: Rule = Rule::error("command/terminal-arrives", Agent, Needs::OUT.and_end())
    .on(ON_LIFECYCLE)
    .yields_to(&["preempt/", "interrupt/", "command/"])
    .states("A message that was queued or started also ends.")
    .except("Unknown states; context that no turn consumed; the queue after a signal; a session with a turn left open.")
    .source(SOURCE)
    .fix("Before exiting, run what is queued or report it `discarded`.");

static OUTCOME_MATCHES: Rule = Rule::warning("command/outcome-matches", Agent, Needs::OUT)
    .on(ON_LIFECYCLE)
    .yields_to(&["preempt/"])
    .states("The messages that opened an aborted turn end as `cancelled`.")
    .except("The converse does not hold: API errors and Stop hooks also end in `cancelled`.")
    .source(SOURCE)
    .fix("Report `cancelled` for the messages of a turn that was stopped.");

static LATER_NOT_FOLDED: Rule = Rule::error("command/later-not-folded", Agent, Needs::BOTH)
    .on(&["result"])
    .states("A message with priority `later` that is queued after a turn's first output is not consumed by that turn.")
    .except("Turns that overlap with a held-back result.")
    .source("The Agent SDK's documentation.")
    .fix("Hold a `later` message until the running turn has ended.");

static CANCEL_HONOURED: Rule = Rule::error("command/cancel-honoured", Agent, Needs::BOTH)
    .on(&["control_request/cancel_async_message"])
    .once()
    .states("After `cancel_async_message` is answered with `cancelled: true`, the message never starts.")
    .source("`SDKControlCancelAsyncMessageRequest`.")
    .fix("Answer `cancelled: false` if the message can no longer be taken out of the queue.");

static UUID_FRESH: Rule = Rule::warning("command/uuid-fresh", Host, Needs::IN)
    .certain_in_a_test()
    .on(&["user"])
    .yields_to(&["preempt/"])
    .states("Prompts have distinct uuids.")
    .source("Recordings: the CLI drops even an identical retry, and never answers it.")
    .fix("Give every prompt a new uuid, retries included.");

#[derive(Default)]
pub(super) struct CommandRules {
    /// Messages that the agent has agreed to drop, with that reply.
    withdrawn: HashMap<CommandId, At>,
}

impl CommandRules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let Event { at, session, .. } = *event;
        match *event.change {
            Change::Prompt { command, first_sent: Some(first) } => {
                let breach = UUID_FRESH.at(
                    at,
                    format!("the uuid {} was used before", session.commands[command].name()),
                );
                out.report(breach.field("/uuid").related(first, "first used here"));
            }
            Change::Withdrawn(command) => {
                self.withdrawn.insert(command, at);
            }
            Change::Lifecycle { command, state, step } => {
                if state == State::Started {
                    self.cancel_honoured(command, event, out);
                }
                lifecycle(command, state, step, event, out);
            }
            _ => {}
        }
        if let Some((turn, result)) = event.closed() {
            for id in result.names.iter().filter(|id| session.commands[**id].started.is_none()) {
                self.cancel_honoured(*id, event, out);
            }
            for &id in turn.commands.iter().filter(|_| !turn.blurred) {
                outcome_matches(id, &session.commands[id], out);
                later_not_folded(&session.commands[id], turn, out);
            }
        }
    }

    fn cancel_honoured(&self, id: CommandId, event: &Event<'_>, out: &mut Ledger) {
        let command = &event.session.commands[id];
        if let Some(&reply) = self.withdrawn.get(&id).filter(|_| !command.was_resent()) {
            let breach = CANCEL_HONOURED
                .at(event.at, format!("{} runs although it was withdrawn", command.name()));
            out.report(breach.related(reply, "the agent confirmed that here").about(id));
        }
    }
}

fn lifecycle(id: CommandId, state: State, step: Step, event: &Event<'_>, out: &mut Ledger) {
    let command = &event.session.commands[id];
    let may_be_resent = !out.coverage.both();
    match step {
        Step::Backward { after } => {
            let breach = ORDER.at(event.at, format!("{} goes back to {state}", command.name()));
            out.report(
                breach
                    .related(after, "it was already further here")
                    .warn_if(may_be_resent && state == State::Queued)
                    .about(id),
            );
        }
        Step::SecondEnd { first } => {
            let breach = ONE_TERMINAL
                .at(event.at, format!("{} ends a second time, as {state}", command.name()));
            out.report(
                breach
                    .related(first, "it first ended here")
                    .warn_if(may_be_resent && state == State::Completed)
                    .about(id),
            );
        }
        Step::Forward => outcome_matches(id, command, out),
        Step::Idle => {}
    }
}

fn outcome_matches(id: CommandId, command: &Command, out: &mut Ledger) {
    if let Some((state, at)) = command.ended.filter(|(state, _)| *state != State::Cancelled)
        && command.taken.is_some_and(|taken| taken.opener && taken.aborted)
        && !command.was_resent()
    {
        let breach = OUTCOME_MATCHES
            .at(at, format!("{} opened an aborted turn, but ends as {state}", command.name()));
        out.report(breach.related(command.answered, "the aborted result").about(id));
    }
}

fn later_not_folded(command: &Command, turn: &Turn, out: &mut Ledger) {
    if let Some(prompt) = command.prompt.filter(|prompt| prompt.priority == Priority::Later)
        && turn.first_output.is_some_and(|output| output < command.queued.unwrap_or(prompt.at))
        && let Some(consumed) = command.ran()
    {
        let breach = LATER_NOT_FOLDED.at(
            consumed,
            format!("the running turn consumes {}, which was to wait", command.name()),
        );
        out.report(breach.related(prompt.at, "sent with priority `later`"));
    }
}

pub(super) fn end(session: &Session, out: &mut Ledger) {
    if !out.coverage.has_end() || session.turns.owed().next().is_some() {
        return;
    }
    for (id, command) in session.commands.iter() {
        let may_stay_queued =
            command.ran().is_none() && (command.is_context() || session.agent.stopped_by_signal);
        let was_dropped =
            command.taken.is_some_and(|taken| session.turns.find_unfinished(taken.turn).is_some());
        if let Some(began) = command.unended().filter(|_| !may_stay_queued && !was_dropped) {
            out.report(
                TERMINAL_ARRIVES.at(began, format!("{} never ends", command.name())).about(id),
            );
        }
    }
}
