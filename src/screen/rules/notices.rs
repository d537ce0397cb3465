//! The user is told of a problem that is no turn's outcome.

use super::{Screen, prompts::SESSION, rule};
use crate::{
    Outcome,
    capture::Feature,
    findings::{Breach, Role, Rule},
    screen::text::Account,
    wire::text::quote,
};

pub(super) static PROBLEM_HIDDEN: Rule = rule("host/problem-hidden")
    .since(3)
    .states("With the feature `notice`, the user is told when an MCP server has failed, and when the conversation is gone and the host starts a new one.")
    .fix("Read `mcp_servers` in each `init`, and say so when you cannot resume. The adapter reports that as a `notice`.");

pub(super) fn failed_server(screen: &Screen) -> Option<Breach> {
    let (at, name) = screen.failed_server.as_ref()?;
    let has_read_on = screen.sends.iter().any(|send| {
        send.shown.is_some_and(|shown| shown.at > *at && shown.outcome == Outcome::Completed)
    });
    (screen.has(Feature::Notice) && has_read_on && screen.host.notices == 0).then(|| {
        let message =
            format!("the MCP server {} has failed, and the user is not told", quote(name));
        PROBLEM_HIDDEN.at(*at, message).field("/mcp_servers").reported().in_role(Role::Harmless)
    })
}

/// Going on without the conversation that was deleted is fair, but the user should be told. An adapter
/// without notices may have no way to report that, so there it only warns.
pub(super) fn fresh_start(screen: &Screen, account: &Account<'_>) -> Option<Breach> {
    let since = screen.script.forgot_at?;
    let last = screen.sends.last()?.shown.filter(|shown| shown.outcome == Outcome::Completed)?;
    let was_told = account.has_more_since(since)
        || screen.host.notices > screen.script.notices_before_forgetting
        || screen.sends.iter().any(|send| send.ended_with_host());
    let message = "the session is gone, and the host starts a new one without telling the user";
    (!was_told).then(|| {
        if screen.has(Feature::Notice) {
            PROBLEM_HIDDEN.at(last.at, message).in_role(Role::Harmless)
        } else {
            SESSION.at(last.at, message).warn_if(true)
        }
    })
}
