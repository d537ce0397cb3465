//! The host does its part in time. A wait that came to nothing is named for its cause.

use std::time::Duration;

use super::{Screen, Send, adapter, rule};
use crate::{
    capture::observed::Awaited,
    findings::{At, Breach, Rule, Subject},
    screen::{Style, Wait},
    wire::text::{clip, quote},
};

pub(crate) static HANG: Rule = rule("host/hang")
    .once()
    .states("The host takes each step of a scenario within the timeout, and exits at its end.")
    .fix("Do what the gate waited for. Answer every request, keep reading stdout and stderr, and show the end of each turn.");

pub(super) static QUITS_EARLY: Rule = rule("host/quits-early")
    .once()
    .states("The host does not exit, give up or stop the agent while the scenario still needs it.")
    .fix("Keep running until the turn has ended. Ignore frames and events that you do not know.");

pub(super) static REFUSED: Rule = rule("host/refused")
    .since(2)
    .states("The host does not depend on a request that the Managed Agents service refuses.")
    .fix("Change the request. The message gives the reason why the service refuses it.");

pub(super) fn quits(at: At, message: String) -> Breach {
    QUITS_EARLY.at(at, message).about(Subject::Log)
}

pub(super) fn of(screen: &Screen, wait: &Wait) -> Breach {
    let (Wait { at, awaited, .. }, host) = (wait, &screen.host);
    let gave_up = host
        .last_error
        .as_ref()
        .filter(|(at, _)| screen.sends.last().is_some_and(|send| send.at < *at));
    let breach = match (&wait.timeout, stray(screen, awaited), gave_up) {
        (None, ..) => quits(
            *at,
            format!("the gate waited for {awaited}, but the host {}", departure(screen, awaited)),
        ),
        (_, Some((at, why)), _) => {
            return adapter::breach(at, format!("{why}, so the gate waited in vain for {awaited}"));
        }
        (.., Some((at, error))) => quits(
            *at,
            format!(
                "the gate waited for {awaited}, but the host closed with \"{}\"",
                clip(error, 160)
            ),
        ),
        (Some((time, standing)), ..) => {
            let hint = hint(screen, awaited).map(|hint| format!("; {hint}")).unwrap_or_default();
            let time = Duration::from_millis(*time);
            HANG.at(*at, format!("the gate waited {time:?} for {awaited}; {standing}{hint}"))
                .about(Subject::Log)
        }
    };
    let breach = if awaited.is_on_screen() { breach.reported() } else { breach };
    let is_unfinished =
        |send: &&Send| send.shown.is_none() && (screen.terms.adapter || send.is_open());
    match screen.sends.iter().find(is_unfinished) {
        Some(send) => screen.with_story(breach, send),
        None => breach,
    }
}

pub(super) fn ended(status: i32) -> String {
    match status {
        ..0 => format!("was killed by signal {}", -status),
        _ => format!("exited with status {status}"),
    }
}

fn departure(screen: &Screen, awaited: &Awaited) -> String {
    let host = &screen.host;
    match (&host.closed, &host.exit) {
        (Some((closed, _)), Some(exit)) if *closed == exit.at => ended(exit.status),
        (Some((_, Some(error))), _) => format!("closed with \"{}\"", clip(error, 160)),
        (None, _) if *awaited == Awaited::Interrupt => {
            format!(
                "ends the process or its input; {}",
                Style::hint("stops a turn that way", Style::KILL)
            )
        }
        (None, _) => "has closed the agent's input".to_owned(),
        _ => "closed".to_owned(),
    }
}

/// An id that the adapter has shown, and that may have been meant for what was awaited.
fn stray(screen: &Screen, awaited: &Awaited) -> Option<(At, String)> {
    if let Awaited::Ending(_) | Awaited::PickUp(_) = awaited {
        let (at, label) = screen.host.strays.first()?;
        return Some((
            *at,
            format!("the adapter names the message {}, which the user never sent", quote(label)),
        ));
    }
    let prompts = screen.prompts.iter().filter(|(_, prompt)| prompt.asked.is_none());
    let prompts = prompts.filter_map(|(id, prompt)| Some((prompt.shown.as_ref()?.at, id)));
    let calls = screen.calls.iter().filter_map(|(id, call)| Some((call.shown?, id)));
    let (at, id) =
        prompts.chain(calls).filter(|(_, id)| !screen.runnable.contains_key(*id)).min()?;
    Some((at, format!("the adapter names the call {}, which the agent has not made", quote(id))))
}

fn hint(screen: &Screen, awaited: &Awaited) -> Option<String> {
    match awaited {
        Awaited::Send(label) if screen.send(label)?.is_waiting => {
            Some(Style::hint("holds a follow-up until the turn ends", Style::QUEUE))
        }
        Awaited::Ending(label) => screen.ending_taken_from(screen.send(label)?).map(|at| {
            format!(
                "the `turn_end` on line {} was taken for that of a turn which nobody prompted; if it is about message {label}, its outcome is wrong or the answer is not shown",
                at.line
            )
        }),
        // A host that has not got this far may just be slow to start or to stop.
        Awaited::Send(_) if screen.has_prompted() => None,
        Awaited::Hello | Awaited::Send(_) | Awaited::Exit | Awaited::Reset => {
            Some("on a slow machine, raise `--timeout`".to_owned())
        }
        _ => None,
    }
}
