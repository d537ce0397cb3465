//! The session model. It works out turns, commands and requests once, and says what each frame
//! changed. It never judges, and rules never change it.
//!
//! Order is exact only within one direction. That a frame is logged later proves that the other
//! side did not know it yet; that it is logged earlier proves nothing, unless [`Session::host_knew`].

mod agent_frames;
mod commands;
mod control_frames;
mod ids;
mod notice;
mod peers;
mod preemption;
mod requests;
mod turns;
mod words;
mod work;

pub(super) use commands::{Command, Commands, Step};
pub(super) use ids::{CommandId, TurnId};
pub(super) use notice::{Notice, Standing};
pub(super) use peers::Stops;
pub(super) use requests::{Answer, Request};
pub(super) use turns::{Closing, Turn, Turns};
pub(super) use words::Words;
pub(super) use work::{CallResult, Misfit, TaskChange};

use crate::{
    Side,
    findings::{self, At, Coverage, Ending},
    wire::{
        json::Digest,
        stream_json::{Body, Priority, RequestKind, State, User, View},
    },
};

#[derive(Default)]
pub(super) struct Session {
    pub host: peers::Host,
    pub agent: peers::Agent,
    pub commands: Commands,
    pub turns: Turns,
    pub preemptions: preemption::Preemptions,
    pub requests: requests::Requests,
    pub calls: work::Calls,
    pub streams: work::Streams,
    pub stops: Stops,
    /// Why duties that fall due at the end cannot be judged.
    pub excuse: Option<&'static str>,
    tasks: work::Tasks,
    results_name_commands: bool,
}

/// What a frame did to the session, as far as the session itself no longer shows it.
pub(super) enum Change {
    None,
    Prompt {
        command: CommandId,
        first_sent: Option<At>,
    },
    Lifecycle {
        command: CommandId,
        state: State,
        step: Step,
    },
    /// Main-thread output, which belongs to the open turn.
    Output {
        misfit: Option<(Misfit, At)>,
    },
    SubagentOutput {
        misfit: Option<(Misfit, At)>,
    },
    /// Output that continues the last turn after its result.
    Straggler,
    /// Each call that the frame resolves, and its earlier result.
    ToolResults(Vec<(Digest, Option<CallResult>)>),
    Notice(Notice),
    /// A result, which has closed the last turn unless it is a mere copy.
    Result {
        closed: bool,
        answered_before: Vec<(CommandId, At)>,
        proved_late: Option<Notice>,
    },
    Task(TaskChange),
    Request {
        reuses: Option<At>,
    },
    Reply(Answer),
    /// The reply to an interrupt. Without the host's frames the request is unknown.
    Receipt {
        answer: Answer,
        still_queued: Vec<CommandId>,
        cancelled: Vec<CommandId>,
    },
    /// The agent has agreed to `cancel_async_message`.
    Withdrawn(CommandId),
    Cancel {
        known: bool,
    },
}

impl Session {
    pub(super) fn apply(&mut self, at: At, from: Side, view: &View<'_>, log: &Coverage) -> Change {
        match (&view.body, from) {
            (Body::Request(request), _) => self.request(at, from, request),
            (Body::Reply(reply), _) => self.reply(at, from, reply),
            (Body::Cancel(id), _) => Change::Cancel { known: self.requests.cancel(from, id) },
            (Body::User(user), Side::Host) => self.prompt(at, view, user),
            (_, Side::Host) => Change::None,
            (_, Side::Agent) => self.agent_frame(at, view, log),
        }
    }

    fn prompt(&mut self, at: At, view: &View<'_>, user: &User<'_>) -> Change {
        if user.priority == Some(Priority::Now) {
            self.host.last_urgent = Some(at);
            self.preemptions.end_burst();
        }
        let (command, first_sent) = self.commands.send(at, view.uuid.id().as_deref(), user);
        Change::Prompt { command, first_sent }
    }

    pub(super) fn signal(&mut self) {
        self.host.signalled = true;
        self.stops.others += 1;
    }

    /// Takes a line that should have been a frame, and that could have been any.
    pub(super) fn lose_frame(&mut self) {
        self.excuse.get_or_insert("a broken line may have met the duty");
        self.streams = work::Streams::default();
    }

    /// Whether the host is proven to have read the frame at `at`.
    pub(super) fn host_knew(&self, at: At, log: &Coverage) -> bool {
        log.lockstep || self.requests.host_read >= Some(at)
    }

    /// Whether a message with a uuid would be seen to run.
    pub(super) fn shows_what_ran(&self) -> bool {
        self.commands.has_lifecycle || self.results_name_commands
    }

    /// Prompts without a uuid that the open turn is running: those that waited when it began.
    pub(super) fn unnamed_in_open_turn(&self) -> Vec<CommandId> {
        const MOST: usize = 16;
        let began = self.turns.open.as_ref().map(|turn| turn.init.unwrap_or(turn.first));
        let is_unnamed = |id: &CommandId| {
            let command = &self.commands[*id];
            command.uuid.is_none() && command.prompt.is_some_and(|prompt| Some(prompt.at) < began)
        };
        self.commands.waiting().take(MOST).filter(is_unnamed).collect()
    }

    /// The requests that the agent is waiting on.
    pub(super) fn awaited_by_agent(&self) -> impl Iterator<Item = &Request> {
        self.requests
            .open()
            .filter(|request| request.asker == Side::Agent && self.needs_answer(&request.kind))
    }

    pub(super) fn needs_answer(&self, kind: &RequestKind) -> bool {
        match kind {
            RequestKind::Permission(ask) => !ask.non_blocking,
            RequestKind::Dialog(kind) => self.host.shows_dialog(kind),
            _ => true,
        }
    }

    /// Whether the log holds the session's end. A recorded kill overrides any `is_said_to_be_whole` claim.
    pub(super) fn ending(&self, is_said_to_be_whole: bool) -> Ending {
        let killed =
            self.host.signalled || self.agent.exit.is_some_and(|status| !matches!(status, 0 | 1));
        let whole = is_said_to_be_whole || (self.agent.exit.is_some() && self.host.has_left());
        match self.excuse {
            Some(reason) if !killed => Ending::Excused(reason),
            _ if whole && !killed => Ending::Seen,
            _ => Ending::Unseen,
        }
    }

    /// Hands over the turns that can no longer change; at the `end`, all of them.
    pub(super) fn retire_turns(&mut self, end: bool, timeline: Option<&mut Vec<findings::Turn>>) {
        if end {
            self.turns.retire_all();
        }
        if let Some(timeline) = timeline {
            timeline.extend(self.turns.retired.iter().map(|turn| turn.summary(&self.commands)));
        }
        self.turns.retired.clear();
    }
}
