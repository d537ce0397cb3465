//! An agent runs for as long as the user wants it to, and no longer.

use super::{Screen, Send, rule};
use crate::{
    Outcome,
    capture::observed::Observed,
    findings::{At, Breach, Role, Rule, Subject},
    screen::{Place, processes::AgentProcess},
};

pub(super) static STOP_IGNORED: Rule = rule("host/stop-ignored")
    .since(3)
    .once()
    .states("A turn that is shown as stopped has been stopped. Closing the CLI's stdin is not enough: the turn runs on, with its tools.")
    .fix("Send an `interrupt` request, or end the process with a signal.");

pub(super) static TWO_AGENTS: Rule = rule("host/two-agents")
    .since(3)
    .once()
    .states("A conversation has one live process, or one running session, at a time.")
    .except("A side call, such as one that gives the chat a title.")
    .fix("Close the old process when you start a new one. Note that a process is starting before you wait for it, so that a second message finds it.");

pub(super) static LEFT_RUNNING: Rule = rule("host/left-running")
    .since(3)
    .once()
    .states("After the host's exit or `reset`, no process of the CLI is still running a turn or waiting for input. A Managed Agents session that is left in mid-turn when the host gives up only warns.")
    .fix("On the way out, stop the turn and close stdin, or end the process. Interrupt or archive a session that you give up on.");

fn breach(rule: &'static Rule, at: At, message: String) -> Breach {
    rule.at(at, message).about(Subject::Log).in_role(Role::Harmless)
}

fn last_send_to<'a>(screen: &'a Screen, place: &Place) -> Option<&'a Send> {
    screen
        .sends
        .iter()
        .rfind(|send| send.arrival.as_ref().is_some_and(|arrival| arrival.place == *place))
}

pub(super) fn observed(screen: &Screen, at: At, observed: &Observed) -> Option<Breach> {
    let (send, breach) = match observed {
        Observed::Closing => {
            let send = last_send_to(screen, &Place::Process(screen.abandoned_processes().next()?))?;
            let message = format!(
                "the process of message {} still waits for input, though the conversation has moved on to another",
                send.label
            );
            (send, breach(&TWO_AGENTS, at, message))
        }
        Observed::ProcessLeft(number) => {
            let process = screen.processes.get(number)?;
            let send = last_send_to(screen, &Place::Process(*number))?;
            let state = if process.is_ending {
                return None;
            } else if send.is_open() && process.stopped < Some(send.at) {
                "is still running its turn"
            } else if process.is_kept() {
                "still waits for input"
            } else {
                return None;
            };
            (
                send,
                breach(
                    &LEFT_RUNNING,
                    at,
                    format!(
                        "the host has shut down, and the process of message {} {state}",
                        send.label
                    ),
                ),
            )
        }
        Observed::SessionLeft(id) => {
            let send =
                last_send_to(screen, &Place::Session(id.clone())).filter(|send| send.is_open())?;
            let message = format!(
                "the host has given up, and leaves the session in the middle of the turn of message {}",
                send.label
            );
            (send, breach(&LEFT_RUNNING, at, message).warn_if(true))
        }
        _ => return None,
    };
    Some(breach.related(send.at, "the message is sent here"))
}

/// The breaches that only the ends of turns show.
pub(super) fn at_the_end(screen: &Screen) -> impl Iterator<Item = Breach> {
    let of_send = |send| stop_ignored(screen, send).or_else(|| ran_beside_another(screen, send));
    screen.sends.iter().filter_map(of_send)
}

fn process_of<'a>(screen: &'a Screen, send: &Send) -> Option<&'a AgentProcess> {
    let Place::Process(number) = &send.arrival.as_ref()?.place else { return None };
    screen.processes.get(number)
}

fn stop_ignored(screen: &Screen, send: &Send) -> Option<Breach> {
    let pressed = send.stopped?;
    let turn = &screen.turns[send.turn?];
    let is_ignored = screen.was_killed(send)
        && send.shown_as() == Some(Outcome::Interrupted)
        && turn.outcome == Outcome::Completed
        && process_of(screen, send)?
            .stopped
            .is_none_or(|stop| !(pressed..turn.end).contains(&stop));
    let message = format!(
        "message {} is shown as stopped, but nothing stopped its turn, which ran to its end",
        send.label
    );
    is_ignored.then(|| {
        breach(&STOP_IGNORED, turn.end, message).related(pressed, "the user presses stop here")
    })
}

/// A host that ends the first process may be seen to do so a little late. It then does not show that turn
/// as completed, so this does not depend on which report comes first.
fn ran_beside_another(screen: &Screen, first: &Send) -> Option<Breach> {
    let arrival = first.arrival.as_ref()?;
    let turn = &screen.turns[first.turn?];
    let (second, other) =
        screen.sends.iter().filter(|send| send.conversation == first.conversation).find_map(
            |send| {
                let is_beside = |other: &&crate::screen::Arrival| {
                    other.place != arrival.place && (arrival.at..turn.end).contains(&other.at)
                };
                Some((send, send.arrival.as_ref().filter(is_beside)?))
            },
        )?;
    let message = format!(
        "message {} goes to a second agent while the first is still at work on message {}",
        second.label, first.label
    );
    (turn.outcome == Outcome::Completed && first.shown_as() == Some(Outcome::Completed)).then(
        || {
            breach(&TWO_AGENTS, other.at, message)
                .related(arrival.at, "the first gets its message here")
        },
    )
}
