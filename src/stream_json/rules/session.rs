//! The handshake, the session's identity, and the pipes.

use super::{Event, preempt::host::KEEPS_SERVING};
use crate::{
    Side,
    findings::{
        At, Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Role, Rule, Subject,
    },
    stream_json::session::{Change, Session},
    wire::{
        json::Json,
        stream_json::{Body, RequestKind},
        text::{clip, quote},
    },
};

pub(super) const RULES: &[&Rule] = &[
    &COMMAND_LINE,
    &INITIALIZE_FIRST,
    &SETTINGS_BEFORE_PROMPT,
    &ID_STABLE,
    &IDLE_AFTER_RESULT,
    &STDIN_CLOSED_EARLY,
    &STDIN_LEFT_OPEN,
];

static COMMAND_LINE: Rule = Rule::error("session/command-line", Host, Needs::EITHER)
    .on(&["(exit)"])
    .since(2)
    .states("The CLI accepts the command line that the host starts it with.")
    .except("Only a capture by the stand-in can show this. A session that is missing is not a matter of the command line. A flag that the stand-in does not know leaves the capture not judged.")
    .source("Runs of CLI 2.1.358.")
    .fix("Change the command line. The message quotes the CLI's error.");

static STDIN_LEFT_OPEN: Rule = Rule::warning("session/stdin-left-open", Host, Needs::EITHER)
    .on(&["(exit)"])
    .since(3)
    .states("A host that gives the prompt as an argument closes stdin. Otherwise the CLI waits 3 seconds for more, at every start.")
    .except("Only a capture with the CLI's standard error can show this.")
    .source("Runs of CLI 2.1.358.")
    .fix("Give the process `/dev/null` for stdin, or close the pipe at once.");

static INITIALIZE_FIRST: Rule = Rule::warning("session/initialize-first", Host, Needs::IN.and_start())
    .on(&["control_request/initialize"])
    .states("The first `initialize` comes before any prompt. It is an error if the agent then fails with `initialize_not_first`.")
    .except("`initialize` is optional, and may be repeated.")
    .source("`SDKStartupFailureReason`.")
    .fix("Write `initialize` first; there is no need to await its reply.");

static SETTINGS_BEFORE_PROMPT: Rule = Rule::error("session/settings-before-prompt", Host, Needs::BOTH)
    .on(&["control_request/initialize"])
    .once()
    .states("A host that put `settings` in its first `initialize` sends no prompt before a reply with `settings_applied: true`.")
    .source("`SDKControlInitializeResponse`.")
    .fix("Hold the prompt until the settings are confirmed, and end the session on any other reply.");

static ID_STABLE: Rule = Rule::warning("session/id-stable", Agent, Needs::OUT)
    .on(&["system/init"])
    .states("`session_id` stays the same.")
    .except("One change after each `conversation_reset`; frames before the first `init`; replayed prompts. In a bare log another id is read as another session.")
    .source("`SDKConversationResetMessage`.")
    .fix("Announce a new session id with `conversation_reset`.");

static IDLE_AFTER_RESULT: Rule = Rule::warning("session/idle-after-result", Agent, Needs::OUT)
    .on(&["system/session_state_changed"])
    .once()
    .states("The session does not report `idle` between a turn's output and its result.")
    .except("After an interrupt. Shells may run while idle, and states may repeat.")
    .source("`SDKSessionStateChangedMessage`, and public logs.")
    .fix("Write the result first: hosts close stdin at `idle`.");

static STDIN_CLOSED_EARLY: Rule = Rule::warning("session/stdin-closed-early", Host, Needs::OUT)
    .certain_in_a_test()
    .on(&["(end of input)"])
    .once()
    .states("Stdin stays open while the agent needs answers. It did not if a request was open at the end of input or came after it, or if a tool failed with `Stream closed`.")
    .except("Closing early is fine if nothing is asked. In a log it only warns, since a user who quits looks the same.")
    .source("Recordings.")
    .fix("Keep stdin open until the session is idle: subagents and queued turns ask after a result, too.");

#[derive(Default)]
pub(super) struct SessionRules {
    /// Waits for the agent's reaction, which decides its level.
    late_initialize: Option<Breach>,
    /// Waits for a frame of the agent's, since a log of the host alone would not show the reply.
    early_prompt: Option<Breach>,
    id: Option<(String, At)>,
    id_may_change: bool,
    /// The notice whose follow-up was still to be answered when stdin closed.
    closed_during: Option<At>,
}

impl SessionRules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let Event { at, session, .. } = *event;
        if event.from == Side::Agent {
            self.id_stable(event, out);
        }
        match (&event.view.body, event.change) {
            (Body::Request(request), _)
                if request.kind == RequestKind::Initialize
                    && session.host.first_initialize == Some(at) =>
            {
                let breach = |prompt| {
                    INITIALIZE_FIRST
                        .at(at, "`initialize` comes after a prompt")
                        .related(prompt, "the first prompt")
                };
                self.late_initialize = session.commands.first_prompt.map(breach);
            }
            (Body::Request(request), _)
                if event.from == Side::Agent
                    && session.host.closed_stdin.is_some()
                    && session.needs_answer(&request.kind) =>
            {
                self.closed_early(
                    at,
                    "the agent asks after the host closed stdin",
                    None,
                    session,
                    out,
                );
            }
            (Body::Result(result), _) => {
                let refused = result.startup_failure.as_deref() == Some("initialize_not_first");
                out.report_all(
                    self.late_initialize
                        .take()
                        .map(|breach| if refused { breach.proven() } else { breach }),
                );
            }
            (Body::Idle, _) => idle_after_result(event, out),
            (_, Change::Prompt { .. }) if self.early_prompt.is_none() => {
                self.early_prompt = settings_before_prompt(event)
            }
            (Body::User(user), Change::ToolResults(_))
                if user.tool_results().any(|result| {
                    result.blames_closed_stdin() && !session.requests.was_misanswered(&result.call)
                }) =>
            {
                self.closed_early(
                    at,
                    "a tool failed because the host had closed stdin",
                    None,
                    session,
                    out,
                );
            }
            _ => {}
        }
        if let Some(breach) = self.early_prompt.take_if(|_| out.coverage.both()) {
            out.report(breach);
        }
    }

    pub(super) fn stdin_closed(&mut self, at: At, session: &Session, out: &mut Ledger) {
        self.closed_during = session.preemptions.handover.map(|handover| handover.notice);
        let awaited = session.awaited_by_agent().map(|request| request.at);
        if let Some(request) =
            awaited.filter(|asked| session.host.last_interrupt < Some(*asked)).min()
        {
            self.closed_early(
                at,
                "the host closes stdin with a request unanswered",
                Some(request),
                session,
                out,
            );
        }
    }

    pub(super) fn end(&mut self, out: &mut Ledger) {
        out.report_all(self.late_initialize.take());
    }

    fn closed_early(
        &self,
        at: At,
        message: &str,
        request: Option<At>,
        session: &Session,
        out: &mut Ledger,
    ) {
        let rule = if self.closed_during.is_some() { &KEEPS_SERVING } else { &STDIN_CLOSED_EARLY };
        let breach = rule
            .at(at, message)
            .related(self.closed_during, "the follow-up of this notice was still to run");
        let breach = breach
            .related(request, "this request is open")
            .related(session.host.closed_stdin, "stdin was closed here");
        out.report(breach.about(Subject::Log).in_role(Role::Leaving));
    }

    fn id_stable(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let view = event.view;
        let is_replay = matches!(&view.body, Body::User(user) if user.replay);
        if let Some(id) = view
            .session_id
            .as_deref()
            .filter(|_| event.session.agent.first_init.is_some() && !is_replay)
            && self.id.as_ref().is_none_or(|(known, _)| known != id)
            && let Some((old, since)) = self.id.replace((id.to_owned(), event.at))
            && !std::mem::take(&mut self.id_may_change)
        {
            let breach = ID_STABLE.at(
                event.at,
                format!("the session id changes from {} to {}", quote(&old), quote(id)),
            );
            out.report(breach.field("/session_id").related(since, "the old id"));
        }
        self.id_may_change |= matches!(view.body, Body::Reset) && self.id.is_some();
    }
}

pub(in crate::stream_json) fn command_line(at: At, refusal: Json<'_>) -> Breach {
    let reason = refusal.get("reason").str().unwrap_or_default();
    let argv: Vec<_> = refusal.get("argv").strings().map(|word| clip(&word, 60)).collect();
    let reason = clip(reason.lines().next().unwrap_or_default(), 240);
    let message = format!("the CLI refuses `claude {}`: {reason}", clip(&argv.join(" "), 600));
    COMMAND_LINE.at(at, message).field("/reason")
}

pub(in crate::stream_json) fn stdin_left_open(at: At) -> Breach {
    STDIN_LEFT_OPEN
        .at(at, "the CLI waits 3 seconds for stdin, which the host has left open")
        .in_role(Role::Harmless)
}

fn settings_before_prompt(event: &Event<'_>) -> Option<Breach> {
    let initialize = event.session.host.unconfirmed_settings?;
    let breach =
        SETTINGS_BEFORE_PROMPT.at(event.at, "a prompt is sent before the settings are confirmed");
    Some(breach.related(initialize, "the settings were sent here").about(Subject::Log))
}

fn idle_after_result(event: &Event<'_>, out: &mut Ledger) {
    if let Some(turn) = event
        .session
        .turns
        .open
        .as_ref()
        .filter(|turn| turn.first_output.is_some() && !turn.dropped)
    {
        let breach =
            IDLE_AFTER_RESULT.at(event.at, "the session goes idle before the turn's result");
        out.report(
            breach.related(turn.first_output, "the turn's output began here").about(turn.id),
        );
    }
}
