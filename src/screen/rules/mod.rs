//! What only a running host can show. Each rule is declared beside its logic.
//!
//! Most are decided as each record comes. Those about endings, text and waits are decided at the end, by
//! [`conclude`], which also tells causes from their effects.

mod adapter;
mod agent;
mod answers;
mod conclusion;
mod conversations;
mod ending;
mod exit;
mod lifetime;
mod notices;
mod prompts;
mod text;
mod usage;
mod waits;

pub(crate) use self::conclusion::{Conclusion, conclude};
pub(super) use self::ending::{is_fair, surprise};
pub(crate) use self::{
    answers::{answers_the_same, has_words},
    waits::HANG,
};
use super::{Happening, Screen, Send, adapter::Shown};
use crate::{
    capture::observed::Observed,
    findings::{At, Breach, Culprit::Host, Ledger, Needs, Rule},
};

pub(crate) static RULES: &[&Rule] = &[
    &ending::OUTCOME,
    &ending::ENDS_EARLY,
    &text::LOST,
    &text::REPEATED,
    &text::SUBAGENT,
    &text::RAW_JSON,
    &notices::PROBLEM_HIDDEN,
    &usage::USAGE,
    &conversations::MIXED,
    &lifetime::STOP_IGNORED,
    &lifetime::TWO_AGENTS,
    &lifetime::LEFT_RUNNING,
    &exit::UNREAD,
    &prompts::RESENT,
    &prompts::ORDER,
    &prompts::SESSION,
    &prompts::PICKED_UP_EARLY,
    &answers::WRONG_ANSWER,
    &answers::UNWANTED_FRAME,
    &answers::TOOL_RUNS,
    &waits::HANG,
    &waits::QUITS_EARLY,
    &exit::EXIT_STATUS,
    &adapter::FLOOD,
    &adapter::BAD_REQUEST,
    &waits::REFUSED,
    &adapter::PROTOCOL,
    &conclusion::RESET_LEAKS,
    &conclusion::FEATURE_REQUIRED,
    &conclusion::FEATURE_MISSING,
    &agent::HANG,
    &agent::FLOOD,
    &agent::QUITS,
    &agent::REFUSES,
    &agent::ORDER_DIFFERS,
    &agent::FRAMES_DIFFER,
];

/// What every scenario has, and so gives a rule something to judge.
pub(crate) const PLAYED: &str = "(a scenario)";

const fn rule(id: &'static str) -> Rule {
    Rule::error(id, Host, Needs::GATE).on(&[PLAYED])
}

pub(super) fn shown(
    screen: &Screen,
    at: At,
    conversation: &str,
    line: Result<&Shown, &serde_json::Error>,
    out: &mut Ledger,
) {
    out.report_all(adapter::line(screen, at, line));
    out.report_all(line.ok().and_then(|line| conversations::shown(screen, at, conversation, line)));
    out.report_all(match line {
        Ok(Shown::PickedUp { id }) => prompts::picked_up(screen, at, id),
        Ok(Shown::ToolCall { id }) => answers::tool_runs(screen, at, id),
        _ => None,
    });
}

pub(super) fn observed(screen: &Screen, at: At, observed: &Observed, out: &mut Ledger) {
    out.report_all(agent::observed(screen, at, observed));
    out.report_all(lifetime::observed(screen, at, observed));
    out.report_all(
        adapter::observed(at, observed).or_else(|| answers::observed(screen, at, observed)),
    );
}

pub(super) fn happening(
    screen: &Screen,
    at: At,
    process: Option<usize>,
    happening: &Happening,
    out: &mut Ledger,
) {
    out.report_all(
        conversations::happening(screen, at, process, happening)
            .or_else(|| prompts::happening(screen, at, process, happening))
            .or_else(|| answers::happening(screen, at, happening)),
    );
}

impl Screen {
    /// Points a breach at where a message was sent, and where its turn ended.
    fn with_story(&self, breach: Breach, send: &Send) -> Breach {
        let end = send.turn.map(|turn| self.turns[turn].end);
        breach
            .related(send.at, "the message is sent here")
            .related(end, "the agent ends its turn here")
    }
}
