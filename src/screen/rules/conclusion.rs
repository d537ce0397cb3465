//! The end of a scenario: which breaches are causes, and so findings, and whether it was judged at all.

use super::{
    Screen, Send, agent, answers, conversations, ending, exit, lifetime, notices, prompts, rule,
    text, usage, waits,
};
use crate::{
    Blame, Level,
    findings::{At, Breach, Held, Ledger, Role, Rule},
    screen::Skip,
};

pub(super) static RESET_LEAKS: Rule = rule("host/reset-leaks")
    .since(2)
    .states("After `reset`, the host behaves as after a fresh start. A scenario that fails only after a reset is reported as `reset`, with its capture.")
    .fix("On `reset`, drop all that the session has left: flags, queues, ids and processes.");

pub(super) static FEATURE_REQUIRED: Rule = rule("host/feature-required")
    .states("No scenario is skipped for want of a feature that `--require` names, and none that the baseline has as passed.")
    .fix("Restore the feature, or else drop it from `--require` and write the baseline anew.");

pub(super) static FEATURE_MISSING: Rule = rule("host/feature-missing")
    .since(3)
    .states("Each feature that `hello` lists is there on the wire. Otherwise the fault would only turn the feature's scenarios into skips.")
    .fix("Add what the message says is missing, or take the feature out of `hello`.");

/// What there is to say of a scenario besides its findings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conclusion {
    /// Why it was not played to its end, or missed its point.
    pub skipped: Option<String>,
    /// The agent broke a rule that the scenario did not mean it to, so the host cannot be judged.
    pub broken: Option<String>,
    /// How the script ended, if a finding explains that.
    pub consequence: Option<String>,
    /// The id that each of the user's messages had on the wire, and its label.
    pub names: Vec<(String, String)>,
    /// How the agent's order differs from another's.
    pub diff: String,
}

/// Takes the breaches that the ledger holds, adds those that only the end shows, and admits the causes.
pub(crate) fn conclude(screen: &Screen, out: &mut Ledger) -> Conclusion {
    out.happened(super::PLAYED);
    let mut conclusion = Conclusion {
        names: names(screen),
        diff: screen.script.diffs.concat(),
        ..Conclusion::default()
    };
    let (hosts, mut agents): (Vec<_>, Vec<_>) = std::mem::take(&mut out.held)
        .into_iter()
        .partition(|held| held.breach.blame == Blame::Host);
    let mut causes = if screen.terms.tests_agent {
        causes_in_the_agent(screen, std::mem::take(&mut agents))
    } else {
        causes_in_the_host(screen, hosts, &mut conclusion, out)
    };
    let is_cut_short = !screen.script.is_finished;

    let first_error =
        causes.iter().filter(|held| held.level == Level::Error).min_by_key(|held| held.breach.at);
    let first_error = first_error
        .map(|held| (held.breach.at, format!("{}: {}", held.breach.rule.id, held.breach.message)));
    if let (Some(at), Some((failure, how))) = (screen.script.passed_afresh, &first_error) {
        let message = format!(
            "after a reset the host fails a scenario that it passes on a fresh start ({how})"
        );
        causes =
            hold([RESET_LEAKS.at(at, message).related(*failure, "it fails here").reported()], out);
    }
    if first_error.is_none() || screen.terms.robustness {
        conclusion.broken =
            agents.iter().find(|held| is_unmeant(screen, held)).map(|Held { breach, .. }| {
                format!(
                    "the agent broke {} on line {}: {}",
                    breach.rule.id, breach.at.line, breach.message
                )
            });
    }
    if screen.terms.robustness {
        for held in causes.iter_mut() {
            held.level = Level::Warning;
        }
    }

    let skip = screen.script.skip.clone().or_else(|| ending::surprise(screen));
    match (skip, first_error) {
        (Some(skip), None) => {
            causes.extend(hold(required(screen, &skip).or_else(|| missing(screen, &skip)), out));
            conclusion.skipped = Some(skip.reason);
        }
        // If a level turns the errors into warnings, it is still no pass.
        (Some(skip), Some(_)) => conclusion.skipped = Some(skip.reason),
        (None, _) => {
            conclusion.skipped = is_cut_short.then(|| "it stopped before its end".to_owned())
        }
    }
    causes.sort_by_key(|held| held.breach.at);
    for held in causes {
        out.admit(held);
    }
    conclusion
}

fn causes_in_the_agent(screen: &Screen, mut breaches: Vec<Held>) -> Vec<Held> {
    let has_quit = breaches.iter().any(|held| held.breach.is_of(&agent::QUITS));
    breaches.retain(|Held { breach, .. }| {
        let is_meant = screen.terms.breaks.iter().any(|rule| rule == breach.rule.id);
        breach.blame == Blame::Agent
            && !is_meant
            && !(has_quit && breach.rule.id == "turn/result-arrives")
    });
    breaches
}

fn causes_in_the_host(
    screen: &Screen,
    mut causes: Vec<Held>,
    conclusion: &mut Conclusion,
    out: &mut Ledger,
) -> Vec<Held> {
    let effects = effects(screen, out);
    let has_missed = |held: &Held| {
        [&waits::HANG, &waits::QUITS_EARLY, &text::LOST, &exit::UNREAD]
            .iter()
            .any(|rule| held.breach.is_of(rule))
    };
    // The user sees a tool run before its result is on the wire, if that ever comes.
    if causes.iter().any(|held| held.breach.is_of(&answers::TOOL_RUNS)) {
        causes.retain(|held| {
            !["custom-tool/permitted", "custom-tool/once"].contains(&held.breach.rule.id)
        });
    }
    let mut owes_a_cause = effects.iter().any(has_missed);
    causes.retain_mut(|held| match held.breach.role {
        Role::Leaving => !has_reason_to_leave(screen, &effects),
        Role::Omission { .. } if std::mem::take(&mut owes_a_cause) => {
            held.level = Level::Error;
            true
        }
        Role::Omission { stands } => stands,
        Role::Obstacle | Role::Harmless => true,
    });
    let (roots, effects): (Vec<_>, Vec<_>) = effects.into_iter().partition(confuses_all_else);
    causes.extend(roots);
    // Which of two agents gets to start first is chance.
    if causes.iter().any(|held| held.breach.is_of(&lifetime::TWO_AGENTS)) {
        causes.retain(|held| {
            !held.breach.is_of(&prompts::SESSION) && !held.breach.is_of(&prompts::ORDER)
        });
    }
    for effect in effects {
        match cause_of(screen, &effect, &causes, out) {
            Some(Cause::Known) => {
                conclusion.consequence.get_or_insert(effect.breach.message);
            }
            Some(Cause::Refusal(refusal)) => {
                conclusion.consequence = Some(effect.breach.message);
                causes.push(refusal);
            }
            None => causes.push(effect),
        }
    }
    // A host that has taken one turn for another also bills the one for the other.
    if causes.iter().all(|held| held.level != Level::Error) {
        causes.extend(hold(usage::all(screen), out));
    }
    causes
}

/// With two agents in one conversation, or one in two, text and endings turn up in the wrong place.
fn confuses_all_else(held: &Held) -> bool {
    held.breach.is_of(&conversations::MIXED) || held.breach.is_of(&lifetime::TWO_AGENTS)
}

/// Passes breaches through the ledger's first gates.
fn hold(breaches: impl IntoIterator<Item = Breach>, out: &mut Ledger) -> Vec<Held> {
    for breach in breaches {
        out.report(breach);
    }
    std::mem::take(&mut out.held)
}

/// The breaches that only the end shows, and that an earlier one may explain. Waits come last.
fn effects(screen: &Screen, out: &mut Ledger) -> Vec<Held> {
    let endings: Vec<_> =
        screen.sends.iter().map(|send| (send.turn, ending::of(screen, send))).collect();
    let is_sound =
        |turn| endings.iter().all(|(ended, breach)| *ended != Some(turn) || breach.is_none());
    let rest = if screen.terms.adapter {
        text::all(screen, is_sound)
    } else {
        Vec::from_iter(exit::of(screen))
    };
    let waits = screen
        .host
        .waits
        .iter()
        .filter(|_| !screen.has_given_up_rightly())
        .map(|wait| waits::of(screen, wait));
    // A host that leaves also stops the turn, and the wait tells more of that.
    let (stops, endings): (Vec<_>, Vec<_>) = endings
        .into_iter()
        .filter_map(|(_, breach)| breach)
        .partition(|breach| breach.is_of(&waits::QUITS_EARLY));
    let others = lifetime::at_the_end(screen).chain(notices::failed_server(screen));
    hold(endings.into_iter().chain(rest).chain(others).chain(waits).chain(stops), out)
}

/// Whether closing the agent's input, or killing it, is no further fault.
fn has_reason_to_leave(screen: &Screen, effects: &[Held]) -> bool {
    let takes_a_turn_for_failed = |held: &Held| {
        held.breach.is_of(&ending::OUTCOME)
            && held.breach.role == Role::Obstacle
            && held.level == Level::Error
    };
    let shuts_down_in_mid_turn = screen.script.closing.is_some_and(|closing| {
        screen.sends.iter().any(|send| {
            send.has_arrived() && send.turn.is_none_or(|turn| screen.turns[turn].end > closing)
        })
    });
    screen.has_killed()
        || shuts_down_in_mid_turn
        || matches!(screen.host.closed, Some((_, Some(_))))
        || effects.iter().any(takes_a_turn_for_failed)
}

enum Cause {
    /// It is a finding already.
    Known,
    Refusal(Held),
}

/// What has led to a breach, if that is something else than the breach itself.
fn cause_of(screen: &Screen, effect: &Held, causes: &[Held], out: &mut Ledger) -> Option<Cause> {
    let is = |rules: &[&Rule]| rules.iter().any(|rule| effect.breach.is_of(rule));
    let is_a_stop = is(&[&waits::HANG, &waits::QUITS_EARLY, &exit::EXIT_STATUS]);
    let is_a_miss = is(&[&text::LOST, &exit::UNREAD]);
    if effect.level != Level::Error
        || !(is_a_stop || is_a_miss || is(&[&ending::OUTCOME, &ending::ENDS_EARLY]))
    {
        return None;
    }
    if is(&[&ending::OUTCOME]) && effect.breach.role == Role::Harmless {
        // Nothing makes a host show a success that there was not.
        return None;
    }
    let since = last_progress(screen, effect.breach.at);
    let explains = |cause: &Held| {
        let is_of_the_screen =
            [&ending::OUTCOME, &ending::ENDS_EARLY].iter().any(|rule| cause.breach.is_of(rule));
        match cause.breach.role {
            _ if cause.level != Level::Error => false,
            Role::Omission { .. } => true,
            _ if confuses_all_else(cause) => true,
            // A host that is a turn ahead of the agent goes on to end other turns before their text.
            _ if is(&[&text::LOST]) && cause.breach.is_of(&ending::ENDS_EARLY) => {
                cause.breach.at < effect.breach.at
            }
            Role::Harmless => false,
            // The script has gone on, and what came later did not hold it up.
            _ if is(&[&waits::HANG]) && cause.breach.at > effect.breach.at => false,
            _ => !is_a_miss && (is_a_stop || !is_of_the_screen) && cause.breach.at >= since,
        }
    };
    if causes.iter().any(explains) {
        return Some(Cause::Known);
    }
    let (at, why) = screen
        .host
        .refusals
        .iter()
        .rfind(|(at, _)| (since..=effect.breach.at).contains(at) && !is_a_miss)?;
    hold([waits::REFUSED.at(*at, why)], out).pop().map(Cause::Refusal)
}

/// Where the last exchange before `at` began. What went wrong before that did not stop the host.
fn last_progress(screen: &Screen, at: At) -> At {
    let is_over_by = |send: &Send, at| {
        send.ended_with_host() || send.turn.is_some_and(|turn| screen.turns[turn].end < at)
    };
    // A follow-up belongs to the exchange of the message before it.
    let begins_an_exchange = |index: &usize| {
        let send = &screen.sends[*index];
        send.arrival.as_ref().is_some_and(|arrival| arrival.at < at)
            && screen.sends[..*index].iter().all(|earlier| is_over_by(earlier, send.at))
    };
    (1..screen.sends.len())
        .rfind(begins_an_exchange)
        .map_or(At::default(), |index| screen.sends[index].at)
}

fn is_unmeant(screen: &Screen, Held { breach, level }: &Held) -> bool {
    let is_meant =
        screen.terms.replay || screen.terms.breaks.iter().any(|rule| rule == breach.rule.id);
    breach.blame == Blame::Agent
        && (*level, breach.rule.level) == (Level::Error, Level::Error)
        && !is_meant
}

/// A scenario that is not played would leave the gate green, and guarding less.
fn required(screen: &Screen, Skip { at, need, reason, .. }: &Skip) -> Option<Breach> {
    let message = match need.filter(|need| screen.terms.requires.contains(need)) {
        Some(need) => format!("`{need}` is required, but {reason}"),
        None if screen.terms.passed_before => {
            format!("the baseline has this scenario as passed, but it is skipped: {reason}")
        }
        None => return None,
    };
    Some(FEATURE_REQUIRED.at(*at, message).reported())
}

fn missing(screen: &Screen, skip: &Skip) -> Option<Breach> {
    let feature = skip.need.filter(|need| skip.is_missing && screen.has(*need))?;
    Some(FEATURE_MISSING.at(skip.at, format!("`hello` lists `{feature}`, but {}", skip.reason)))
}

fn names(screen: &Screen) -> Vec<(String, String)> {
    let name = |send: &Send| Some((send.arrival.as_ref()?.id.clone()?, send.label.clone()));
    screen.sends.iter().filter_map(name).collect()
}
