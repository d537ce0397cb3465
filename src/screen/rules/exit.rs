//! Without an adapter, all that a host shows is its exit status, and perhaps its answer.

use super::{Screen, ending::OUTCOME, rule, text, waits::ended};
use crate::{
    Outcome,
    findings::{Breach, Rule},
};

pub(super) static UNREAD: Rule = rule("host/unread")
    .since(2)
    .states("A command without an adapter that exits with status 0 has read as far as the end of its turn. On Managed Agents, it has fetched that end or the answer.")
    .fix("Read until the turn's last frame or event before you exit. After a dropped stream, list the events that you missed.");

pub(super) static EXIT_STATUS: Rule = rule("host/exit-status")
    .states("A command without an adapter exits with status 0 after a turn that completed.")
    .fix("Look at the host's standard error to see why it failed. The agent did nothing wrong.");

pub(super) fn of(screen: &Screen) -> Option<Breach> {
    let exit = screen
        .host
        .exit
        .as_ref()
        .filter(|_| screen.script.is_finished && !screen.has_given_up_rightly())?;
    let turn = screen.sends.last()?.turn.map(|turn| &screen.turns[turn]);
    let completed = turn.filter(|turn| turn.outcome == Outcome::Completed);
    let is_unfetched = completed
        .is_some_and(|turn| !screen.knows_pick_ups && !screen.delivered.contains(&turn.key));
    let breach = match (completed, &screen.host.unread) {
        (None, _) if exit.status != 0 => return None,
        (Some(_), _) if exit.status != 0 => EXIT_STATUS
            .at(exit.at, format!("the turn completed, but the host {}", ended(exit.status))),
        (_, Some((at, why))) => {
            return Some(UNREAD.at(*at, format!("the exit status is 0, but {why}")));
        }
        (Some(turn), _)
            if screen.terms.prints_answer && !screen.has_printed(turn, &exit.stdout) =>
        {
            text::lost(exit.at, screen.last_answer_of(turn).or(screen.essence_of(turn))?, "")
        }
        (Some(_), _) if is_unfetched => {
            let message = "the exit status is 0, but the host fetched neither the answer nor the end of its turn";
            return Some(UNREAD.at(exit.at, message));
        }
        (Some(_), _) => return None,
        (None, _) => {
            OUTCOME.at(exit.at, "the turn failed, but the host exits with status 0").warn_if(true)
        }
    };
    Some(breach.related(turn.map(|turn| turn.end), "the agent ends its turn here").reported())
}
