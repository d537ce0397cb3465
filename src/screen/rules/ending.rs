//! Each turn is shown as over when it is, and with the outcome that it had.

use super::{Screen, Send, rule, waits};
use crate::{
    Outcome::{self, Completed, Failed, Interrupted, Open, Superseded},
    capture::Feature,
    findings::{Breach, Role, Rule},
    screen::{Cause, EndedTurn, ShownEnding, Skip},
    wire::text::clip,
};

pub(super) static OUTCOME: Rule = rule("host/outcome")
    .states("The host shows each turn with the outcome that it had. Without an adapter, exit status 0 after a bad ending only warns.")
    .except("A turn whose answer is empty may be shown as failed.")
    .fix("Read how the turn ended before you show it: `is_error` and `terminal_reason` in a result, or `stop_reason` in an idle. A turn that was stopped has not failed.");

pub(super) static ENDS_EARLY: Rule = rule("host/turn-ends-early")
    .states("The host does not show a turn as over before the agent has ended it.")
    .fix("End a turn only on the result or the idle that belongs to its message. A result of background work, `requires_action`, a subagent's idle and an error that is retried do not end it.");

/// Such as `failed`, or `was interrupted` if `be` is `was`.
fn happened(outcome: Outcome, be: &str) -> String {
    if matches!(outcome, Failed | Completed) {
        outcome.to_string()
    } else {
        format!("{be} {outcome}")
    }
}

/// What is wrong with how a message's turn is shown to end.
pub(super) fn of(screen: &Screen, send: &Send) -> Option<Breach> {
    if screen.has_given_up_rightly()
        && screen.sends.last().is_some_and(|last| last.label == send.label)
    {
        return None;
    }
    if send.is_refused {
        return Some(screen.with_story(refusal(screen, send)?, send));
    }
    // At its shutdown a host may stop whatever still runs.
    let is_before_closing =
        |turn: &&EndedTurn| screen.script.closing.is_none_or(|closing| turn.end < closing);
    let turn = send.turn.map(|turn| &screen.turns[turn]).filter(is_before_closing);
    // Whether the agent ended the turn just before the host closed with an error, or just after, is chance.
    let closed = screen
        .host
        .last_error
        .as_ref()
        .filter(|(at, _)| send.arrival.as_ref().is_some_and(|arrival| arrival.at < *at));
    let closed =
        closed.map(|(at, _)| ShownEnding { at: *at, outcome: Failed, text: 0, hands_over: false });
    let shown = send
        .shown
        .or(closed)
        .filter(|shown| screen.script.closing.is_none_or(|closing| shown.at < closing));
    let breach = match (shown, turn) {
        (Some(shown), _) if !send.has_arrived() => without_agent(screen, send, shown),
        (Some(shown), None) => while_running(screen, send, shown),
        (shown, Some(turn)) => after_its_end(screen, send, shown, turn),
        (None, None) => None,
    };
    Some(screen.with_story(breach?, send))
}

fn wrong_outcome(screen: &Screen, send: &Send, shown: ShownEnding, truth: &str) -> Breach {
    let how = match &screen.host.last_error {
        Some((at, error)) if *at == shown.at => format!("closed with \"{}\"", clip(error, 160)),
        _ => format!("shows it as {}", shown.outcome),
    };
    let breach = OUTCOME
        .at(shown.at, format!("the turn of message {} {truth}, but the host {how}", send.label));
    // A host that takes a turn for failed often gives up.
    breach.reported().in_role(if shown.outcome == Failed { Role::Obstacle } else { Role::Harmless })
}

fn refusal(screen: &Screen, send: &Send) -> Option<Breach> {
    let may_fail = screen.script.forgot_at.is_some() && send.expected != Some(Completed);
    let why = if send.has_arrived() {
        "but the host sends it all the same"
    } else if send.found_host_busy || send.is_command() || may_fail {
        return None;
    } else {
        "though no turn is running"
    };
    Some(
        OUTCOME
            .at(send.shown?.at, format!("message {} is shown as refused, {why}", send.label))
            .reported(),
    )
}

fn without_agent(screen: &Screen, send: &Send, shown: ShownEnding) -> Option<Breach> {
    if send.is_command() || (send.cause == Some(Cause::Interrupt) && shown.outcome != Completed) {
        return None;
    } else if screen.script.forgot_at.is_some() && shown.outcome == Failed {
        // A resume may fail. The script says whether this message has to get through all the same.
        let expected = send.expected.filter(|expected| ![Open, Failed].contains(expected))?;
        return Some(wrong_outcome(
            screen,
            send,
            shown,
            &format!("should have {}", happened(expected, "been")),
        ));
    } else if shown.outcome.is_stop() && screen.script.forgot_at.is_some() {
        return None;
    }
    let message = format!(
        "message {} is shown as {}, but it has not reached the agent",
        send.label, shown.outcome
    );
    Some(ENDS_EARLY.at(shown.at, message).reported())
}

fn too_early(send: &Send, shown: ShownEnding) -> Option<Breach> {
    let message = format!(
        "the turn of message {} is shown as {} while it is still running",
        send.label, shown.outcome
    );
    (shown.outcome != Completed || !shown.hands_over)
        .then(|| ENDS_EARLY.at(shown.at, message).reported())
}

fn while_running(screen: &Screen, send: &Send, shown: ShownEnding) -> Option<Breach> {
    match shown.outcome {
        // A stop may be shown as soon as it is asked for, or announced.
        Interrupted | Superseded if send.cause.is_some() => None,
        // Whether the agent got to end the turn before the host left is chance.
        Failed if screen.has_closed() || send.shown.is_none() => {
            Some(wrong_outcome(screen, send, shown, "had not failed"))
        }
        _ => too_early(send, shown),
    }
}

fn after_its_end(
    screen: &Screen,
    send: &Send,
    shown: Option<ShownEnding>,
    turn: &EndedTurn,
) -> Option<Breach> {
    let (label, truth) = (&send.label, turn.outcome);
    let is_unasked = truth == Interrupted && send.cause.is_none();
    match shown {
        Some(shown) if shown.outcome == Failed && is_unasked => {
            Some(wrong_outcome(screen, send, shown, "had not failed"))
        }
        _ if is_unasked => Some(waits::quits(
            turn.end,
            format!("the host stops the turn of message {label}, which nobody asked of it"),
        )),
        Some(shown)
            if shown.at < turn.end
                && (shown.outcome == Completed || (shown.outcome, truth) == (Failed, Failed)) =>
        {
            too_early(send, shown)
        }
        Some(shown) => (!is_fair(screen, send, turn, shown.outcome))
            .then(|| wrong_outcome(screen, send, shown, &happened(truth, "was"))),
        None => match &screen.host.closed {
            Some((at, None)) if truth == Failed && screen.terms.adapter => Some(
                OUTCOME
                    .at(
                        *at,
                        format!(
                            "the turn of message {label} failed, but the host closes without a word"
                        ),
                    )
                    .reported(),
            ),
            _ => None,
        },
    }
}

/// Where a host has stopped a turn by its own choice, it may also choose the word for that.
pub(in crate::screen) fn is_fair(
    screen: &Screen,
    send: &Send,
    turn: &EndedTurn,
    shown: Outcome,
) -> bool {
    let last = turn.last_send.map(|last| &screen.sends[last]);
    let has_handed_over =
        screen.knows_pick_ups && last.is_some_and(|last| last.label != send.label);
    match (turn.outcome, send.cause) {
        _ if shown == turn.outcome || (shown == Completed && has_handed_over) => true,
        (Interrupted | Superseded, Some(Cause::FollowUp)) => shown.is_stop(),
        (Interrupted, Some(Cause::Denial)) => true,
        (Completed, _)
            if shown == Failed
                && screen.last_answer_of(turn).is_some_and(|answer| answer.trim().is_empty()) =>
        {
            true
        }
        // An urgent message stops a turn in whichever way the host has.
        (Interrupted | Superseded, _) if send.makes_way => shown.is_stop(),
        _ => screen.was_killed(send) && shown == Interrupted,
    }
}

/// Why the scenario has missed its point, if a turn did not end as the script meant.
pub(in crate::screen) fn surprise(screen: &Screen) -> Option<Skip> {
    screen.sends.iter().filter(|_| !screen.has_given_up_rightly()).find_map(|send| {
        if send.is_refused && send.expected.is_some_and(|expected| expected != Open) {
            let reason =
                format!("the host refuses message {}, which the scenario is about", send.label);
            return Some(Skip { at: send.shown?.at, need: None, reason, is_missing: false });
        }
        let turn = &screen.turns[send.turn?];
        let written = send.expected?;
        let need = match send.cause {
            _ if [turn.outcome, Open].contains(&written) => return None,
            _ if send.makes_way && written.is_stop() && turn.outcome.is_stop() => return None,
            _ if written == Superseded => Some(Feature::Preempt),
            Some(Cause::Denial) => return None,
            Some(Cause::Interrupt) if screen.style.kills || screen.style.queues => return None,
            Some(Cause::FollowUp) if turn.outcome.is_stop() => Some(Feature::FollowUp),
            _ => None,
        };
        let reason = format!(
            "with this host the turn of message {} {}, and the scenario is about one that {}",
            send.label,
            happened(turn.outcome, "was"),
            happened(written, "was")
        );
        Some(Skip { at: turn.end, need, reason, is_missing: false })
    })
}
