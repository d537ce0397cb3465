//! One plain turn before the suite: does the host reach the stand-in, and what can it do?

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{
    berth::Start,
    driver::{Played, play},
    options::Gate,
    scenarios,
    stop::Stop,
};
use crate::{
    Protocol,
    check::gate_rules::BAD_REQUEST,
    script::{
        generate::Profile,
        scenario::{NEEDS, Scenario},
    },
    wire::text::stderr_tail,
};

const SCENARIO: &str = "turn/plain";

/// For each need that the host does not meet, the reason.
pub(super) type Lacks = Vec<(&'static str, String)>;

pub(super) struct Preflight {
    pub lacks: Lacks,
    pub profile: Profile,
    pub took: Duration,
}

impl Gate {
    /// The error is advice for a host that never gets as far as a prompt.
    pub(super) fn preflight(&mut self) -> Result<Preflight, String> {
        let plain =
            scenarios::built_in(self.protocol)?.into_iter().find(|own| own.name == SCENARIO);
        let plain = Scenario {
            name: "preflight".to_owned(),
            ..plain.ok_or("the preflight scenario is missing")?
        };
        let started = Instant::now();
        let played = play(self, &plain, self.timeout, Start::Fresh)
            .and_then(|played| self.keep(&plain.name, &played).map(|()| played))
            .map_err(|error| error.to_string())?;
        if let Err(Stop::OtherCli(reason)) = played.ending {
            return Err(reason);
        }
        let user = &played.state.user;
        self.prints_answer = !self.has_adapter && user.prints_answer(&played.stdout);
        let lacks =
            NEEDS.into_iter().filter_map(|need| Some((need, self.lack(need, &played)?))).collect();
        let preflight =
            Preflight { profile: self.profile(&lacks, &played), lacks, took: started.elapsed() };
        let is_own_gap = matches!(played.ending, Err(Stop::Broken(_)));
        if user.has_prompted()
            || is_own_gap
            || played.state.refusal.is_some()
            || self.is_interrupted()
        {
            return Ok(preflight);
        }
        let advice = self.advice(&played);
        // A host whose very prompt is malformed has been reached, and can be judged.
        let rules: BTreeSet<_> =
            self.judge(&plain, played).report.findings.iter().map(|found| found.rule).collect();
        match rules.iter().any(|rule| !rule.starts_with("host/") || *rule == BAD_REQUEST.id) {
            true => Ok(preflight),
            false => Err(advice),
        }
    }

    fn profile(&self, lacks: &Lacks, Played { state, .. }: &Played) -> Profile {
        let has = |need| lacks.iter().all(|(own, _)| *own != need);
        let shows = |ability| state.declared.contains(ability);
        Profile {
            protocol: self.protocol,
            has_adapter: self.has_adapter,
            follows_up: has("follow_up"),
            interrupts: has("interrupt"),
            asks: has("ask")
                && shows("ask")
                && (shows("fetch") || self.protocol != Protocol::StreamJson),
            preempts: has("preempt") && shows("uuids"),
            resumes: has("resume"),
            has_custom_tool: has("custom_tool") && shows("custom_tool"),
            has_built_in_tool: shows("built_in_tool"),
            has_subagents: shows("subagents"),
            reads_frames: shows("frames"),
            queues: state.user.style.queues,
            kills: state.user.style.kills,
        }
    }

    fn lack(&self, need: &str, Played { state, stdout, .. }: &Played) -> Option<String> {
        let (user, is_declared) = (&state.user, state.declared.contains(need));
        let (is_met, reason) = match (need, self.has_adapter, self.protocol) {
            ("preempt", ..) if is_declared => {
                (!user.style.queues, "the host queues follow-ups, so none can preempt")
            }
            ("preempt", ..) => (false, "the host did not declare `rapidFollowupPreempt`"),
            ("hooks", ..) => {
                (is_declared, "the host registers no hook for a prompt, a tool or a stop")
            }
            ("mcp", ..) => (is_declared, "the host has no MCP server of its own with a tool"),
            ("structured", ..) => (
                is_declared && user.shows_structured(stdout),
                "the host shows no structured output",
            ),
            ("async_tools", ..) => (
                self.requires(need) || user.has(need),
                "it is opt-in, with `--require async_tools`",
            ),
            ("self_hosted" | "workflow", ..) => (
                is_declared || self.requires(need) || user.has(need),
                if need == "workflow" {
                    "the host's agent has no workflows"
                } else {
                    "the host's environment is not self-hosted"
                },
            ),
            ("ask", false, Protocol::StreamJson) => {
                (is_declared, "the host did not pass `--permission-prompt-tool stdio`")
            }
            ("ask" | "custom_tool", false, Protocol::ManagedAgents) | ("adapter", true, _) => {
                return None;
            }
            (_, false, _) => (false, "it needs --adapter"),
            _ => {
                return (!user.has(need))
                    .then(|| format!("the adapter lacks the feature `{need}`"));
            }
        };
        (!is_met).then(|| reason.to_owned())
    }

    fn advice(&self, Played { state, ending, stderr, .. }: &Played) -> String {
        let hint = match self.protocol {
            _ if self.has_adapter && state.user.features.is_none() => {
                "with --adapter, the command's first line of output must be `hello`"
            }
            _ if state.was_contacted => {
                "it made contact, but sent no prompt; without --adapter the command must send one by itself, such as $TURNSPEC_PROMPT"
            }
            Protocol::StreamJson => {
                "have it run `claude` from PATH, or the file that $TURNSPEC_CLAUDE names"
            }
            Protocol::ManagedAgents => {
                "have it use the server at $ANTHROPIC_BASE_URL, and the session in $TURNSPEC_SESSION"
            }
        };
        let what =
            if let Err(Stop::Fault(fault)) = ending { &fault.message } else { "no prompt came" };
        format!("the host did not reach the stand-in: {what}\nhelp: {hint}{}", stderr_tail(stderr))
    }
}
