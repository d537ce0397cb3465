//! What the host says that a turn has used is what the agent says.

use super::{Screen, rule};
use crate::{
    Outcome,
    findings::{Breach, Role, Rule, Subject},
    screen::{Bill, COST, EndedTurn, Figures, Spent},
    wire::text::quote,
};

pub(super) static USAGE: Rule = rule("host/usage")
    .since(3)
    .once()
    .states("Each figure in the `usage` or `cost_usd` of a `turn_end` is the agent's own for that turn.")
    .except("It may count subagents, and turns just before or after that were stopped or that nobody prompted. A cost may be rounded, to cents at most.")
    .fix("Take tokens from the result: the frames of one message each repeat its usage. `total_cost_usd` is a running total, so subtract the previous one.");

pub(super) fn all(screen: &Screen) -> impl Iterator<Item = Breach> {
    screen.host.bills.iter().filter_map(|bill| of(screen, bill))
}

fn of(screen: &Screen, bill: &Bill) -> Option<Breach> {
    let billed: Vec<_> =
        bill.sends.iter().map(|send| screen.sends[*send].turn).collect::<Option<_>>()?;
    let last = &screen.turns[*billed.iter().max()?];
    // The host sees only the last result of a process that went on after the answer.
    if last.end > bill.at || last.epilogue.is_some() {
        return None;
    }
    let rows = rows_of_turns(screen, &billed);
    let (key, shown, actual) = bill.figures.iter().find_map(|(key, shown)| {
        let ways: [fn(&Spent) -> &Figures; 2] =
            [|spent| &spent.main_thread, |spent| &spent.with_subagents];
        let total = |row: &Vec<&EndedTurn>, way: fn(&Spent) -> &Figures| {
            row.iter().map(|turn| way(&turn.spent).get(key)).sum::<Option<f64>>()
        };
        let fair: Vec<_> =
            rows.iter().flat_map(|row| ways.map(|way| total(row, way))).flatten().collect();
        let is_fair = fair.iter().any(|total| (total - shown).abs() <= tolerance(key, *shown));
        Some((key, shown, *fair.first().filter(|_| !is_fair)?))
    })?;
    let [shown, actual] = [*shown, actual].map(|figure| (figure * 1e8).round() / 1e8);
    let message =
        format!("{} is shown as {shown}, but the agent gives {actual} for this turn", quote(key));
    let breach = USAGE.at(bill.at, message).related(last.end, "the agent ends its turn here");
    Some(breach.about(Subject::Log).reported().in_role(Role::Harmless))
}

/// Each row of turns that the bill may be for, beginning with the one that it names.
fn rows_of_turns<'a>(screen: &'a Screen, billed: &[usize]) -> Vec<Vec<&'a EndedTurn>> {
    let (Some(first), Some(last)) = (billed.iter().min(), billed.iter().max()) else {
        return Vec::new();
    };
    let is_same_chat = |turn: &&EndedTurn| turn.conversation == screen.turns[*last].conversation;
    let may_be_added =
        |turn: &&EndedTurn| turn.last_send.is_none() || turn.outcome != Outcome::Completed;
    let named: Vec<_> = screen.turns[*first..=*last].iter().filter(is_same_chat).collect();
    let before: Vec<_> =
        screen.turns[..*first].iter().rev().filter(is_same_chat).take_while(may_be_added).collect();
    let after: Vec<_> =
        screen.turns[last + 1..].iter().filter(is_same_chat).take_while(may_be_added).collect();
    let lengths =
        (0..=before.len()).flat_map(|earlier| (0..=after.len()).map(move |later| (earlier, later)));
    lengths
        .map(|(earlier, later)| [&named[..], &before[..earlier], &after[..later]].concat())
        .collect()
}

/// Half of a cost's last decimal place.
fn tolerance(key: &str, shown: f64) -> f64 {
    let decimals = shown.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
    if key == COST { 0.51 / 10f64.powi(decimals.clamp(2, 8) as i32) } else { 0.0 }
}
