//! What the agent does within turns: tool calls, streamed messages and tasks.

use foldhash::{HashMap, HashSet};

use crate::{
    findings::At,
    wire::{
        json::{Digest, Json},
        stream_json::{Assistant, Block, StreamEvent, TaskEvent, View},
    },
};

pub(crate) struct Call {
    pub at: At,
    pub tool: Digest,
    main_thread: bool,
    /// The uuid of its frame, by which it can be retracted.
    frame: Digest,
    aborted: bool,
    pub result: Option<CallResult>,
}

#[derive(Clone, Copy)]
pub(crate) struct CallResult {
    pub at: At,
    frame: Digest,
}

#[derive(Default)]
pub(crate) struct Calls {
    by_id: HashMap<Digest, Call>,
    retracted: HashSet<Digest>,
}

impl Calls {
    pub(crate) fn get(&self, id: Digest) -> Option<&Call> {
        self.by_id.get(&id)
    }

    /// Whether the call was cut off, or its message or its result was taken back.
    pub(crate) fn is_void(&self, call: &Call) -> bool {
        call.aborted
            || self.retracted.contains(&call.frame)
            || call.result.is_some_and(|result| self.is_retracted(result))
    }

    pub(crate) fn is_retracted(&self, result: CallResult) -> bool {
        self.retracted.contains(&result.frame)
    }

    pub(super) fn retract(&mut self, uuids: Json<'_>) {
        self.retracted.extend(uuids.items().map(Json::digest));
    }

    /// Takes the calls of an assistant frame, and returns their ids.
    pub(super) fn issue(
        &mut self,
        at: At,
        view: &View<'_>,
        assistant: &Assistant<'_>,
    ) -> Vec<Digest> {
        self.retract(assistant.supersedes);
        let issue = |block| {
            let Block::ToolUse { id, name } = block else { return None };
            let frame = view.uuid.digest();
            let main_thread = view.thread.is_none();
            let call = Call {
                at,
                tool: Digest::of(name),
                main_thread,
                frame,
                aborted: assistant.aborted,
                result: None,
            };
            self.by_id.insert(Digest::of(&id), call);
            (!id.starts_with("srvtoolu_")).then(|| Digest::of(id))
        };
        assistant.blocks().filter_map(issue).collect()
    }

    /// Takes a tool result. Returns the earlier result of the same call.
    pub(super) fn resolve(&mut self, at: At, view: &View<'_>, id: Digest) -> Option<CallResult> {
        self.by_id.get_mut(&id)?.result.replace(CallResult { at, frame: view.uuid.digest() })
    }
}

/// A message being streamed on one thread.
pub(crate) struct Message {
    pub start: At,
    pub stop: Option<At>,
    /// Each block that has started, and where it stopped.
    blocks: HashMap<i64, Option<At>>,
}

/// How a stream event fails to fit its message.
#[derive(Clone, Copy)]
pub(crate) enum Misfit {
    AfterMessage { stop: At },
    NotStarted,
    StartedTwice,
    AfterBlock { stop: At },
}

#[derive(Default)]
pub(crate) struct Streams {
    pub main: Option<Message>,
    subagents: HashMap<Digest, Option<Message>>,
}

impl Streams {
    /// Takes an event. If it does not fit, returns how, and the start of its message.
    pub(super) fn advance(
        &mut self,
        at: At,
        thread: Option<&str>,
        event: StreamEvent,
    ) -> Option<(Misfit, At)> {
        let slot = match thread {
            None => &mut self.main,
            Some(thread) => self.subagents.entry(Digest::of(thread)).or_default(),
        };
        if event == StreamEvent::MessageStart {
            *slot = Some(Message { start: at, stop: None, blocks: HashMap::default() });
        }
        let message = slot.as_mut()?;
        let misfit = match (event, message.stop) {
            (StreamEvent::MessageStart | StreamEvent::MessageDelta, _) => None,
            (StreamEvent::MessageStop, _) => {
                message.stop = Some(at);
                message.blocks = HashMap::default();
                None
            }
            (_, Some(stop)) => Some(Misfit::AfterMessage { stop }),
            (StreamEvent::BlockStart { index }, _) => {
                message.blocks.insert(index, None).map(|_| Misfit::StartedTwice)
            }
            (StreamEvent::BlockDelta { index } | StreamEvent::BlockStop { index }, _) => {
                match message.blocks.get_mut(&index) {
                    None => Some(Misfit::NotStarted),
                    Some(Some(stop)) => Some(Misfit::AfterBlock { stop: *stop }),
                    Some(stop) => {
                        *stop = matches!(event, StreamEvent::BlockStop { .. }).then_some(at);
                        None
                    }
                }
            }
        };
        Some((misfit?, message.start))
    }
}

#[derive(Default)]
struct Task {
    /// Where it started, while it is a running shell of the main thread.
    shell: Option<At>,
    stop_requested: bool,
}

/// What a task frame meant.
#[derive(Clone, Copy, Default)]
pub(crate) struct TaskChange {
    pub unannounced: bool,
    /// The earlier notification of the same run.
    pub notified_before: Option<At>,
    /// Where the main-thread shell started that has now been killed without the host asking.
    pub shell_killed: Option<At>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    by_id: HashMap<Digest, Task>,
    notified: HashMap<Digest, At>,
}

impl Tasks {
    pub(super) fn request_stop(&mut self, id: Digest) {
        self.by_id.entry(id).or_default().stop_requested = true;
    }

    pub(super) fn advance(&mut self, at: At, event: &TaskEvent<'_>, calls: &Calls) -> TaskChange {
        let mut change = TaskChange::default();
        match event {
            TaskEvent::Started { id, run, call, own_shell } => {
                let call = call.as_ref().and_then(|call| calls.get(Digest::of(call)));
                let shell = (*own_shell && call.is_none_or(|call| call.main_thread)).then_some(at);
                self.by_id.entry(Digest::of(id)).or_default().shell = shell;
                for run in [*run, Json::default()] {
                    self.notified.remove(&Digest::of((id, run.digest())));
                }
            }
            TaskEvent::LiveSet(tasks) => {
                for task in tasks.items() {
                    self.by_id.entry(task.get("task_id").digest()).or_default();
                }
            }
            TaskEvent::Progress { id } => {
                change.unannounced = !self.by_id.contains_key(&Digest::of(id));
                self.by_id.entry(Digest::of(id)).or_default();
            }
            TaskEvent::Status { id, run, status, notified } => {
                if *notified {
                    change.notified_before =
                        self.notified.insert(Digest::of((id, run.digest())), at);
                }
                match (self.by_id.get_mut(&Digest::of(id)), status.as_deref()) {
                    (Some(task), Some("killed" | "stopped")) => {
                        change.shell_killed = task.shell.take().filter(|_| !task.stop_requested);
                    }
                    (Some(task), Some("completed" | "failed")) => task.shell = None,
                    _ => {}
                }
            }
        }
        change
    }
}
