//! One session. Its [`log`] is the truth: the status, the calls and the turn all follow from the
//! events, whether a [`thread`] worked them out or a script [spelled them out](literal).

mod calls;
mod delegation;
mod engine;
pub(super) mod errors;
mod literal;
mod log;
mod message;
mod outcome;
pub(super) mod refusals;
mod resource;
mod sends;
mod streams;
mod thread;
pub(super) mod tools;
mod turn;
mod values;
mod workflow;

use std::collections::VecDeque;

use serde_json::Value;

use self::{engine::Engine, tools::Family, values::PublicStatus};
use super::{
    context::Context,
    interface::{Fact, Kind, Output},
};
use crate::agent::{
    Millis,
    model::{Block, ModelRequest, Step, Tokens, ToolUse},
    situation::{Activity, Situation},
};
use crate::wire::{
    json::{items, text, without},
    managed_agents::Permission,
};

/// The position of the primary thread among a session's threads.
const PRIMARY: usize = 0;

pub(crate) struct ServiceSession {
    pub id: String,
    /// What it was made with.
    fields: Value,
    is_self_hosted: bool,
    engine: &'static dyn Engine,
    created: Millis,

    log: Vec<Entry>,
    status: Status,
    turn: Option<ServiceTurn>,
    calls: Vec<Call>,
    /// As the session describes them.
    outcomes: Vec<Value>,
    /// The calls that have changed a file, until the store has taken note.
    edits: Vec<ToolUse>,
    /// What it has cost, in millionths of a dollar.
    spent: u64,

    /// The echoes of messages that no model request has taken yet.
    queue: Vec<Value>,
    prompts: Vec<String>,
    threads: Vec<Thread>,
    run: Option<Run>,
    /// An interrupt takes effect then.
    stops_at: Option<Millis>,
    /// An answer has come since the last idle, which is therefore repeated if calls remain.
    owes_idle: bool,
    needs_worker: bool,

    streams: Vec<Stream>,
    /// How well the host has shown, since its last message, that it polls.
    polls: u8,
}

/// An event, and the subagent in whose log it is. A cross-posted one is in the session's own too.
struct Entry {
    event: Value,
    thread: usize,
    is_cross_posted: bool,
}

#[derive(Clone, PartialEq, Eq)]
enum Status {
    Idle,
    /// Idle, until these calls are answered.
    Blocked(Vec<String>),
    /// Idle, until the budget is raised.
    AtBudget,
    Running,
    Rescheduling,
    Terminated,
    Deleted,
}

#[derive(Default)]
struct ServiceTurn {
    messages: Vec<String>,
    is_interrupted: bool,
}

struct Call {
    id: String,
    family: Family,
    thread: usize,
    /// The service's own verdict.
    permission: Option<Permission>,
    state: CallState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallState {
    AwaitsVerdict,
    /// The host runs it.
    AwaitsResult,
    /// The service runs it.
    Allowed,
    Denied,
    Closed,
}

struct Thread {
    id: String,
    agent: Value,
    created_at: String,
    archived_at: Option<String>,
    /// Its status, as its events last gave it.
    status: PublicStatus,
    phase: Phase,
    /// It stands still until then.
    due: Option<Millis>,
    /// The start of the model request that is open.
    request: Option<String>,
    /// The calls of its last message that have no result yet, each with its id filled in.
    uses: Vec<ToolUse>,
    /// What a subagent's model does.
    script: VecDeque<Step>,
    /// Its input, output and cached tokens so far, and those of the open request if the script gives them.
    tokens: [u64; 3],
    request_tokens: Option<Tokens>,
    /// A call of its last message was not allowed.
    was_denied: bool,
}

enum Phase {
    Resting,
    /// It is about to make a model request.
    Ready,
    Asking,
    Speaking(Message),
    /// It waits for the results of its calls, and for its subagents.
    Calling,
    /// It has given its answer, with the verdict that a grader would give.
    Answered {
        text: String,
        grade: Option<String>,
    },
}

/// A message that the model is writing.
struct Message {
    blocks: VecDeque<Block>,
    /// The event that has been previewed up to its stall.
    begun: Option<String>,
    has_calls: bool,
    last_text: String,
    lingers: Millis,
    grade: Option<String>,
}

/// A workflow, which runs on while the session is idle.
struct Run {
    id: String,
    phases: VecDeque<String>,
    /// The phase that is under way, and the event that started it.
    current: Option<(String, String)>,
    each_takes: Millis,
    due: Option<Millis>,
}

struct Stream {
    id: usize,
    thread: usize,
    /// The types of event that it wants previews of.
    previews: Vec<String>,
    /// The events whose start it has been sent.
    previewing: Vec<Value>,
}

impl ServiceSession {
    pub(super) fn new(fields: Value, is_self_hosted: bool, kind: Kind, cx: &mut Context) -> Self {
        Self {
            id: text(&fields["id"]).to_owned(),
            threads: vec![Thread::new(cx.id("sthr"), fields["agent"].clone(), cx)],
            fields,
            is_self_hosted,
            engine: match kind {
                Kind::Model => &engine::Model,
                Kind::Playback => &engine::Playback,
            },
            created: cx.now,
            log: Vec::new(),
            status: Status::Idle,
            turn: None,
            calls: Vec::new(),
            outcomes: Vec::new(),
            edits: Vec::new(),
            spent: 0,
            queue: Vec::new(),
            prompts: Vec::new(),
            run: None,
            stops_at: None,
            owes_idle: false,
            needs_worker: false,
            streams: Vec::new(),
            polls: 0,
        }
    }

    pub(crate) fn model_request(&self) -> Option<ModelRequest<'_>> {
        self.is_asking(PRIMARY).then_some(ModelRequest {
            prompts: &self.prompts,
            cleared: 0,
            restate: None,
            was_denied: self.threads[PRIMARY].was_denied,
        })
    }

    pub(crate) fn situation(&self) -> Situation {
        let awaits = |state| self.calls.iter().any(|call| call.state == state);
        let primary = &self.threads[PRIMARY];
        let activity = match primary.phase {
            _ if self.stops_at.is_some() => Activity::Stopping,
            _ if awaits(CallState::AwaitsVerdict) => Activity::AwaitingVerdict,
            _ if awaits(CallState::AwaitsResult) => Activity::AwaitingResult,
            _ if !self.threads[1..].iter().all(Thread::is_resting) => Activity::Delegating,
            Phase::Resting => Activity::Idle,
            Phase::Ready => Activity::BackingOff,
            Phase::Asking => Activity::Asking,
            Phase::Speaking(_) => Activity::Writing,
            Phase::Calling => Activity::RunningTool,
            Phase::Answered { .. } => Activity::Finishing,
        };
        let has_queue = !self.queue.is_empty();
        let has_background = self.run.is_some();
        Situation { activity, is_unprompted: false, has_queue, has_background }
    }

    fn is_asking(&self, thread: usize) -> bool {
        let thread = &self.threads[thread];
        matches!(thread.phase, Phase::Asking) && thread.due.is_none() && self.stops_at.is_none()
    }

    pub(crate) fn next_timer(&self) -> Option<Millis> {
        let others = self
            .threads
            .iter()
            .map(|thread| thread.due)
            .chain([self.run.as_ref().and_then(|run| run.due)]);
        self.stops_at.or(others.flatten().min())
    }

    pub(super) fn fire_timer(&mut self) {
        let next = self.next_timer();
        let timers = self
            .threads
            .iter_mut()
            .map(|thread| &mut thread.due)
            .chain(self.run.as_mut().map(|run| &mut run.due));
        if let Some(timer) = [&mut self.stops_at]
            .into_iter()
            .chain(timers)
            .find(|timer| next.is_some() && **timer == next)
        {
            *timer = Some(0);
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.status, Status::Terminated | Status::Deleted)
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.status == Status::Deleted
    }

    pub(crate) fn is_self_hosted(&self) -> bool {
        self.is_self_hosted
    }

    /// Its environment, once for each time that it starts to run in one that is self-hosted.
    pub(super) fn worker_wanted(&mut self) -> Option<String> {
        std::mem::take(&mut self.needs_worker)
            .then(|| text(&self.fields["environment_id"]).to_owned())
    }

    pub(super) fn take_edits(&mut self) -> Vec<ToolUse> {
        std::mem::take(&mut self.edits)
    }

    fn tell(&self, fact: Fact, cx: &mut Context) {
        cx.out.push(Output::Fact(fact));
    }
}

impl Thread {
    fn new(id: String, agent: Value, cx: &mut Context) -> Self {
        let agent = without(agent, &["multiagent"]);
        Self {
            id,
            agent,
            created_at: cx.stamp(),
            archived_at: None,
            status: PublicStatus::Idle,
            phase: Phase::Resting,
            due: None,
            request: None,
            uses: Vec::new(),
            script: VecDeque::new(),
            tokens: [0; 3],
            request_tokens: None,
            was_denied: false,
        }
    }

    fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting)
    }
}

impl Call {
    fn awaits_host(&self) -> bool {
        matches!(self.state, CallState::AwaitsVerdict | CallState::AwaitsResult)
    }
}

fn text_blocks(text: &str) -> Value {
    serde_json::json!([{ "type": "text", "text": text }])
}

fn texts_of(event: &Value) -> impl Iterator<Item = &str> {
    items(&event["content"])
        .iter()
        .filter(|block| block["type"] == "text")
        .map(|block| text(&block["text"]))
}

/// The call that an answer or a result is for.
fn call_of(event: &Value) -> Option<&str> {
    ["tool_use_id", "custom_tool_use_id", "mcp_tool_use_id"]
        .iter()
        .find_map(|key| event[key].as_str())
}
