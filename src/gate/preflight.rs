//! One plain turn before the suite: does the host reach the stand-in, and what can it do?

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    driver::play,
    host_process::Start,
    options::Gate,
    scenarios,
    state::{Ability, State},
};
use crate::{
    Outcome, Protocol,
    capture::Feature,
    check::run::{Item, Status},
    script::{generate::Profile, scenario::Scenario, step::Step},
    wire::text::stderr_tail,
};

const SCENARIO: &str = "turn/plain";

/// For each need that the host does not meet, the reason.
pub(super) type Lacks = Vec<(Feature, String)>;

pub(super) struct Preflight {
    pub lacks: Lacks,
    pub profile: Profile,
    pub took: Duration,
    /// Set if not even a plain turn can be judged, or played by the agent under test. Nothing else is then run.
    pub unjudged: Option<Item>,
}

impl Gate {
    /// The error is advice for a host that never gets as far as a prompt.
    pub(super) fn preflight(&mut self) -> Result<Preflight, String> {
        let plain = scenarios::built_in(self.protocol)?
            .into_iter()
            .find(|scenario| scenario.name == SCENARIO);
        let mut plain = Scenario {
            name: "preflight".to_owned(),
            ..plain.ok_or("the preflight scenario is missing")?
        };
        let started = Instant::now();
        let once = |gate: &Self| {
            play(gate, &plain, gate.timeout, Start::Fresh).map_err(|error| error.to_string())
        };
        let played = once(self)?;
        self.side_calls = played.state.screen().marks_of_side_calls();
        // A side call may have come first, and have been taken for the message itself.
        let played = if self.side_calls.is_empty() {
            played
        } else {
            drop(played);
            once(self)?
        };
        self.hello = played.state.user.hello.clone();
        let state = &played.state;
        let other_cli = played.other_cli.clone();
        let lacks = Feature::ALL
            .into_iter()
            .filter_map(|need| Some((need, self.lack(need, state)?)))
            .collect();
        let mut preflight = Preflight {
            profile: self.profile(&lacks, state),
            lacks,
            took: started.elapsed(),
            unjudged: None,
        };
        let has_prompted = state.screen().has_prompted();
        let hint = self.hint(state);
        self.prints_answer =
            !self.has_adapter && (self.prints_answer || state.screen().prints_answer());
        let has_answered = state.screen().outcome_of("A") == Some(Outcome::Completed);
        let is_unseen = !self.has_adapter
            && !self.prints_answer
            && state.abilities.contains(&Ability::HidesReads);

        let item = self.keep(self.judge(&plain, played));
        let report = &item.report;
        let stderr = item.trial.as_ref().map_or("", |trial| &trial.stderr);
        // A host whose very prompt is malformed, or refused, has been reached and can be judged.
        let is_reached = |rule: &str| {
            !rule.starts_with("host/") || ["host/bad-request", "host/refused"].contains(&rule)
        };
        if let Some(reason) = other_cli {
            return Err(reason);
        } else if item.status() == Status::Error
            || (self.tests_agent && !report.passed() && !has_answered)
        {
            preflight.unjudged = Some(Item { name: SCENARIO.to_owned(), ..item });
        } else if is_unseen && report.passed() {
            self.reads_nothing = self.try_a_long_answer(&mut plain, preflight.profile.reads_frames);
        } else if !has_prompted && !report.findings.iter().any(|found| is_reached(found.rule)) {
            let what = report.findings.first().map_or("no prompt came", |found| &found.message);
            return Err(format!(
                "the host did not reach the stand-in: {what}\nhelp: {hint}{}",
                stderr_tail(stderr)
            ));
        }
        Ok(preflight)
    }

    /// A socket, which is what Node gives its children, cannot be looked into. But an answer that is longer
    /// than all its buffers only goes out whole if the host reads.
    fn try_a_long_answer(&self, plain: &mut Scenario, reads_frames: bool) -> Option<String> {
        // Frames have the answer twice, and a host may hold no more than 1 MiB of output.
        let length = if reads_frames { 250_000 } else { 500_000 };
        let answer = plain.steps.iter_mut().find(|step| matches!(step, Step::Model(_)))?;
        *answer = Step::Model(json!({ "text": format!("$FILL:{length}") }));
        let played = play(self, plain, self.timeout, Start::Fresh).ok()?;
        let has_refused_it = played.state.screen().has_exited_badly();
        let why = "the host does not read the agent's output: a long answer got stuck in the pipe";
        played.unread.filter(|_| !has_refused_it).map(|_| why.to_owned())
    }

    fn profile(&self, lacks: &Lacks, state: &State) -> Profile {
        let has = |need| lacks.iter().all(|(lacked, _)| *lacked != need);
        let shows = |ability| state.abilities.contains(&ability);
        // These moves are about the host alone, and their rules came with suite 3.
        let is_recent = self.suite >= 3 && !self.tests_agent;
        Profile {
            protocol: self.protocol,
            has_adapter: self.has_adapter,
            follows_up: has(Feature::FollowUp),
            interrupts: has(Feature::Interrupt),
            asks: has(Feature::Ask)
                && shows(Ability::Has(Feature::Ask))
                && (shows(Ability::FetchTool) || self.protocol != Protocol::StreamJson),
            preempts: self.cli.is_none() && has(Feature::Preempt) && shows(Ability::SendsUuids),
            resumes: has(Feature::Resume),
            has_custom_tool: has(Feature::CustomTool) && shows(Ability::Has(Feature::CustomTool)),
            has_built_in_tool: shows(Ability::BuiltInTool),
            has_subagents: shows(Ability::Subagents),
            reads_frames: shows(Ability::ReadsFrames),
            reads_partials: shows(Ability::ReadsPartials),
            answers_questions: is_recent
                && self.has_adapter
                && has(Feature::Ask)
                && shows(Ability::Has(Feature::Ask))
                && shows(Ability::AsksQuestions),
            hurries: is_recent && has(Feature::FollowUp),
            has_conversations: is_recent && has(Feature::Conversations),
            restarts: is_recent && has(Feature::Restart),
            shuts_down: is_recent && self.has_adapter && self.protocol == Protocol::StreamJson,
            is_agent_real: self.cli.is_some(),
            queues: state.screen().style.queues,
            kills: state.screen().style.kills,
        }
    }

    fn lack(&self, need: Feature, state: &State) -> Option<String> {
        let screen = state.screen();
        let is_declared = state.abilities.contains(&Ability::Has(need));
        let (is_met, reason) = match (need, self.has_adapter, self.protocol) {
            (Feature::Preempt, ..) if is_declared => {
                (!screen.style.queues, "the host queues follow-ups, so none can preempt")
            }
            (Feature::Preempt, ..) => (false, "the host did not declare `rapidFollowupPreempt`"),
            (Feature::Hooks, ..) => (is_declared, "the host registers no hook"),
            (Feature::Dialog, ..) => (is_declared, "the host lists no `supportedDialogKinds`"),
            (Feature::Mcp, ..) => {
                (is_declared, "the host has no MCP server of its own with a tool")
            }
            (Feature::Structured, ..) => (
                is_declared && screen.shows_structured_output(),
                "the host shows no structured output",
            ),
            (Feature::AsyncTools, ..) => (
                self.requires(need) || screen.has(need),
                "it is opt-in, with `--require async_tools`",
            ),
            (Feature::SelfHosted | Feature::Workflow, ..) => (
                is_declared || self.requires(need) || screen.has(need),
                if need == Feature::Workflow {
                    "the host's agent has no workflows"
                } else {
                    "the host's environment is not self-hosted"
                },
            ),
            (Feature::Ask, false, Protocol::StreamJson) => {
                (is_declared, "the CLI is started so that it never asks for permission")
            }
            (Feature::Ask | Feature::CustomTool, false, Protocol::ManagedAgents)
            | (Feature::Adapter, true, _) => {
                return None;
            }
            (_, false, _) => (false, "it needs --adapter"),
            _ => {
                return (!screen.has(need))
                    .then(|| format!("the adapter lacks the feature `{need}`"));
            }
        };
        (!is_met).then(|| reason.to_owned())
    }

    fn hint(&self, state: &State) -> &'static str {
        match self.protocol {
            _ if self.has_adapter && !state.screen().has_said_hello() => {
                "with --adapter, the command must write `hello` as its first line, and flush it, before it is sent a message"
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
        }
    }
}
