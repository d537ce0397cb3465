//! What the host sends and runs is what the user, and the script, have said.

use serde_json::Value;

use super::{Happening, Screen, rule};
use crate::{
    capture::Feature,
    capture::observed::Observed,
    findings::{At, Breach, Role, Rule, Subject},
    screen::{CustomCall, Op, Permission, Style},
    wire::{
        json::{Digest, matches, strings},
        text::{clip, quote},
    },
};

pub(super) static WRONG_ANSWER: Rule = rule("host/wrong-answer")
    .once()
    .states("An answer on the wire is the one that the user gave, or that the scenario calls for.")
    .fix("Keep each open request apart by its id, and pass on the user's decision and words.");

pub(super) static UNWANTED_FRAME: Rule = rule("host/unwanted-frame")
    .states("The host sends nothing that the scenario rules out, such as a result for a call that it has seen closed.")
    .fix("When a turn ends, cancel its open calls and prompts, and send no answer for them.");

pub(super) static TOOL_RUNS: Rule = rule("host/tool-runs")
    .states("A custom tool runs once for each call, and only if the call is open and permitted.")
    .fix("Remember the ids that you have run, and read a call's permission and any earlier answer first.");

pub(super) fn happening(screen: &Screen, at: At, happening: &Happening) -> Option<Breach> {
    let (call, wrong) = match happening {
        Happening::Heard(frame) => {
            screen.script.unwanted_frames.iter().find(|pattern| matches(pattern, frame))?;
            let message = format!("the scenario rules out {}", clip(&frame.to_string(), 160));
            return Some(UNWANTED_FRAME.at(at, message));
        }
        Happening::Decided { call, allows, message, answers } if screen.has(Feature::Ask) => {
            let prompt = screen.prompts.get(call)?;
            let wrong = |prompt| decision(screen, prompt, *allows, message, answers);
            let mut lookalikes =
                prompt.lookalikes.iter().filter_map(|other| screen.prompts.get(other));
            (call, wrong(prompt).filter(|_| lookalikes.all(|other| wrong(other).is_some()))?)
        }
        Happening::Returned { call, text, is_error } => match screen.calls.get(call)? {
            CustomCall {
                plan: Some(Op::ToolResult { text: returned, is_error: failed, .. }),
                is_answered: true,
                ..
            } if !text.contains(returned) || is_error != failed => {
                (call, "the result is not what the tool returned".to_owned())
            }
            _ => return None,
        },
        _ => return None,
    };
    let breach = WRONG_ANSWER.at(at, format!("for {}, {wrong}", quote(call)));
    Some(breach.about(Subject::Id(Digest::of(call))))
}

fn decision(
    screen: &Screen,
    prompt: &Permission,
    allows: bool,
    reason: &str,
    given: &Value,
) -> Option<String> {
    let Permission {
        plan: Some(Op::Decide { allow, message, answers, .. }), is_closed: false, ..
    } = prompt
    else {
        return None;
    };
    let is_given = |(question, label): &(&String, &String)| {
        strings(&given[question]).iter().any(|text| text.contains(*label))
    };
    Some(match message {
        _ if !prompt.is_answered && !allows && screen.may_deny_unasked(prompt) => return None,
        _ if !prompt.is_answered && !allows && prompt.came_between_turns => {
            format!(
                "the host denies it without asking the user; {}",
                Style::hint("does so between turns", Style::IDLE_DENIAL)
            )
        }
        _ if !prompt.is_answered => "the host answers without asking the user".to_owned(),
        // Some hosts give the model the user's choices as the reason of a denial.
        _ if !allows
            && !answers.is_empty()
            && answers.values().all(|label| reason.contains(label)) =>
        {
            return None;
        }
        _ if *allow && !allows => "the user allowed it, but the host denies it".to_owned(),
        _ if !allow && allows => "the user denied it, but the host allows it".to_owned(),
        Some(message) if !reason.contains(message) && !screen.style.denies_plainly => {
            format!(
                "the denial lacks the user's message; {}",
                Style::hint("has no box for one", Style::PLAIN_DENIAL)
            )
        }
        // An answer with no choices at all breaks a rule of the protocol.
        _ if given.is_null() => return None,
        _ => {
            let (question, label) = answers.iter().find(|answer| !is_given(answer))?;
            format!(
                "the user chose {} for {}, but the host sends {}",
                quote(label),
                quote(question),
                quote(&given[question].to_string())
            )
        }
    })
}

pub(super) fn observed(screen: &Screen, at: At, observed: &Observed) -> Option<Breach> {
    match observed {
        Observed::Started(argv) => {
            let words =
                screen.script.unwanted_starts.iter().find(|words| has_words(argv, words))?;
            let message =
                format!("the scenario rules out the arguments {}", clip(&words.join(" "), 160));
            Some(UNWANTED_FRAME.at(at, message))
        }
        Observed::Wants(pattern) => {
            let mut answers = screen.heard().filter(|(_, frame)| answers_the_same(pattern, frame));
            let (other, frame) = answers
                .next()
                .filter(|_| !screen.heard().any(|(_, frame)| matches(pattern, frame)))?;
            let [wanted, got] = [pattern, frame].map(|value| clip(&value.to_string(), 160));
            Some(
                WRONG_ANSWER.at(
                    other,
                    format!("the scenario calls for {wanted}, but the host sends {got}"),
                ),
            )
        }
        _ => None,
    }
}

/// Whether two frames answer the same request or call, in the same way.
pub(crate) fn answers_the_same(one: &Value, other: &Value) -> bool {
    let ids = ["/response/request_id", "/tool_use_id", "/custom_tool_use_id"];
    one["type"] == other["type"]
        && ids.iter().any(|id| one.pointer(id).is_some() && one.pointer(id) == other.pointer(id))
}

/// Whether the words stand in a row, where `--flag=value` counts as two.
pub(crate) fn has_words(argv: &[String], words: &[String]) -> bool {
    fn divided(words: &[String]) -> Vec<&str> {
        words
            .iter()
            .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='))
            .collect()
    }
    let words = divided(words);
    words.is_empty() || divided(argv).windows(words.len()).any(|row| row == words)
}

pub(super) fn tool_runs(screen: &Screen, at: At, id: &str) -> Option<Breach> {
    let call = screen.runnable.get(id);
    let how = match call {
        Some((_, false)) => ", which is not allowed or no longer open",
        _ if screen.shown_call(id).is_some() => " a second time",
        _ => return None,
    };
    let breach = TOOL_RUNS.at(at, format!("the host runs {}{how}", quote(id)));
    Some(
        breach
            .related(call.map(|(at, _)| *at), "the agent makes the call here")
            .reported()
            .in_role(Role::Harmless),
    )
}
