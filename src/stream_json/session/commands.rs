//! Commands: the host's prompts, from being sent to their terminal state.
//!
//! A command that runs again, after a resend or a requeueing interrupt, has a new *life*: a fresh
//! [`CommandId`] under the same uuid. Rules therefore apply per life without knowing it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;

use super::{CommandId, TurnId, words::Words};
use crate::{
    findings::At,
    wire::{
        json::Digest,
        stream_json::{Priority, State, User},
        text::quote,
    },
};

#[derive(Default)]
pub(crate) struct Command {
    pub uuid: Option<Arc<str>>,
    /// Absent if the log does not hold the host's frame.
    pub prompt: Option<Prompt>,
    pub queued: Option<At>,
    pub started: Option<At>,
    pub ended: Option<(State, At)>,
    /// The result that names it.
    pub answered: Option<At>,
    pub taken: Option<Taken>,
    /// The agent has replayed its prompt.
    pub replayed: bool,
    pub in_unknown_state: bool,
    /// Resends that the agent has neither run nor acknowledged with an extra `completed`.
    resends: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Prompt {
    pub at: At,
    pub content: Digest,
    pub words: Option<Words>,
    pub priority: Priority,
    pub context: bool,
    pub synthetic: bool,
    pub slash: bool,
}

/// Which turn consumed a command.
#[derive(Clone, Copy)]
pub(crate) struct Taken {
    pub turn: TurnId,
    /// It started before the turn's `init` and output. Otherwise it was folded in, or only named.
    pub opener: bool,
    pub aborted: bool,
}

/// How a lifecycle state fits those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Forward,
    /// A harmless repeat, an unknown state, or the acknowledgement of a resend.
    Idle,
    Backward {
        after: At,
    },
    SecondEnd {
        first: At,
    },
}

impl Command {
    pub(crate) fn name(&self) -> String {
        self.uuid.as_deref().map_or_else(|| "a message without a uuid".to_owned(), quote)
    }

    pub(crate) fn is_context(&self) -> bool {
        self.prompt.is_some_and(|prompt| prompt.context)
    }

    /// Neither side has shown it. The agent's own commands have lifecycle frames.
    pub(crate) fn is_unheard_of(&self) -> bool {
        self.prompt.is_none() && self.queued.or(self.ran()).is_none() && !self.replayed
    }

    pub(crate) fn was_resent(&self) -> bool {
        self.resends > 0
    }

    pub(crate) fn ended_as(&self, state: State) -> Option<At> {
        self.ended.filter(|(ending, _)| *ending == state).map(|(_, at)| at)
    }

    /// Where it first shows as consumed by a turn.
    pub(crate) fn ran(&self) -> Option<At> {
        self.started.or(self.answered)
    }

    /// Its first lifecycle frame, if it has not ended.
    pub(crate) fn unended(&self) -> Option<At> {
        self.queued.or(self.started).filter(|_| self.ended.is_none() && !self.in_unknown_state)
    }
}

#[derive(Default)]
pub(crate) struct Commands {
    #[expect(clippy::vec_box, reason = "growing would hold every command twice for a moment")]
    lives: Vec<Box<Command>>,
    by_uuid: HashMap<Arc<str>, CommandId>,
    /// Sent or queued, and neither consumed nor ended; oldest first.
    waiting: BTreeSet<CommandId>,
    /// Those of them that were reported `queued`, in that order.
    queue: BTreeMap<At, CommandId>,
    /// `now` messages that can explain an abort, and those that stop doing so at the next result.
    urgent: BTreeSet<CommandId>,
    urgent_until_result: Vec<CommandId>,
    /// The latest interrupt that may have put taken commands back in the queue.
    requeued: Option<At>,
    pub has_lifecycle: bool,
    pub first_prompt: Option<At>,
}

impl Index<CommandId> for Commands {
    type Output = Command;

    fn index(&self, id: CommandId) -> &Command {
        &self.lives[id.0]
    }
}

impl IndexMut<CommandId> for Commands {
    fn index_mut(&mut self, id: CommandId) -> &mut Command {
        &mut self.lives[id.0]
    }
}

impl Commands {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (CommandId, &Command)> {
        self.lives.iter().enumerate().map(|(index, command)| (CommandId(index), &**command))
    }

    pub(crate) fn waiting(&self) -> impl ExactSizeIterator<Item = CommandId> {
        self.waiting.iter().copied()
    }

    /// A queued command, and those behind it.
    pub(crate) fn queue_from(&self, id: CommandId) -> impl Iterator<Item = CommandId> {
        self[id].queued.into_iter().flat_map(|at| self.queue.range(at..)).map(|(_, id)| *id)
    }

    pub(super) fn find_or_add(&mut self, uuid: &str) -> CommandId {
        let known = self.by_uuid.get(uuid).copied();
        known.unwrap_or_else(|| self.add(Command { uuid: Some(uuid.into()), ..Command::default() }))
    }

    fn add(&mut self, command: Command) -> CommandId {
        let id = CommandId(self.lives.len());
        self.by_uuid.extend(command.uuid.clone().map(|uuid| (uuid, id)));
        self.lives.push(Box::new(command));
        id
    }

    /// Takes a prompt. If its uuid is not new, also returns where it was first seen.
    pub(super) fn send(
        &mut self,
        at: At,
        uuid: Option<&str>,
        user: &User<'_>,
    ) -> (CommandId, Option<At>) {
        self.first_prompt.get_or_insert(at);
        let id = match uuid {
            Some(uuid) => self.find_or_add(uuid),
            None => self.add(Command::default()),
        };
        let command = &mut self[id];
        if let Some(earlier) =
            command.prompt.map(|prompt| prompt.at).or(command.ended.map(|(_, at)| at))
        {
            command.resends += 1;
            return (id, Some(earlier));
        }
        let priority = user.priority.unwrap_or(Priority::Next);
        command.prompt = Some(Prompt {
            at,
            content: content_digest(user),
            words: Words::of(&user.all_text()),
            priority,
            context: user.context,
            synthetic: user.synthetic,
            slash: user.text().is_some_and(|text| text.starts_with('/')),
        });
        if command.ran().is_some() {
            // The turn took it before the log shows it sent, so the log began late and this is a resend.
            command.resends += 1;
            return (id, None);
        }
        self.waiting.insert(id);
        if priority == Priority::Now {
            self.urgent.insert(id);
            if uuid.is_none() {
                self.urgent_until_result.push(id);
            }
        }
        (id, None)
    }

    pub(super) fn allow_requeue(&mut self, at: At) {
        self.requeued = Some(at);
    }

    /// The life in which a command that has already run may run again, if it may.
    fn rerun(&mut self, id: CommandId) -> Option<CommandId> {
        let taken = self[id].ran().or(self[id].queued);
        let requeued =
            self.requeued.is_some() && taken.is_some() && self.requeued > self[id].queued.or(taken);
        (self[id].was_resent() || requeued).then(|| self.new_life(id))
    }

    fn new_life(&mut self, id: CommandId) -> CommandId {
        let old = &mut self[id];
        // The old life is owed nothing more.
        old.in_unknown_state |= old.ended.is_none();
        let uuid = old.uuid.clone();
        let prompt = old.prompt;
        let resends = old.resends.saturating_sub(1);
        self.stop_waiting(id);
        self.add(Command { uuid, prompt, resends, ..Command::default() })
    }

    /// Takes a lifecycle frame. Without the host's frames, a late `queued` may be a resend's.
    pub(super) fn advance(
        &mut self,
        at: At,
        uuid: &str,
        state: State,
        sees_host: bool,
    ) -> (CommandId, Step) {
        self.has_lifecycle = true;
        let id = self.find_or_add(uuid);
        let command = &mut self[id];
        let ended = command.ended.map(|(_, at)| at);
        let after = match (state, command.ended) {
            (State::Unknown, _) => {
                command.in_unknown_state = true;
                return (id, Step::Idle);
            }
            (State::Queued, _) => ended.or(command.started),
            (State::Started, _) => ended,
            (_, None) => None,
            (_, Some((first, _)))
                if command.was_resent()
                    && (state == State::Completed || first == State::Completed) =>
            {
                command.resends -= 1;
                return (id, Step::Idle);
            }
            (_, Some((_, first))) => return (id, Step::SecondEnd { first }),
        };
        let (id, step) = match after.map(|after| (after, self.rerun(id))) {
            None => (id, Step::Forward),
            Some((_, Some(life))) => (life, Step::Forward),
            Some((after, None)) if state == State::Queued && !sees_host => {
                (self.new_life(id), Step::Backward { after })
            }
            Some((after, None)) => return (id, Step::Backward { after }),
        };
        self.enter(id, at, state);
        (id, step)
    }

    fn enter(&mut self, id: CommandId, at: At, state: State) {
        match state {
            State::Queued if self[id].queued.is_some() => {}
            State::Queued => {
                self[id].queued = Some(at);
                self.waiting.insert(id);
                self.queue.insert(at, id);
            }
            State::Started => {
                self[id].started = Some(at);
                self.urgent.remove(&id);
                self.stop_waiting(id);
            }
            _ => {
                self[id].ended = Some((state, at));
                self.urgent_until_result.extend(self.urgent.get(&id));
                self.stop_waiting(id);
            }
        }
    }

    /// Takes a name in a result. Also returns the earlier result that answered the same life.
    pub(super) fn answer(&mut self, at: At, uuid: &str) -> (CommandId, Option<At>) {
        let mut id = self.find_or_add(uuid);
        if let Some(earlier) = self[id].answered.filter(|earlier| *earlier != at) {
            match self.rerun(id) {
                Some(life) => id = life,
                None => return (id, Some(earlier)),
            }
        }
        self[id].answered = Some(at);
        self.urgent.remove(&id);
        self.stop_waiting(id);
        (id, None)
    }

    pub(super) fn stop_waiting(&mut self, id: CommandId) {
        self.waiting.remove(&id);
        if let Some(queued) = self[id].queued {
            self.queue.remove(&queued);
        }
    }

    /// At a result: the oldest `now` message that was pending.
    pub(super) fn settle_urgent(&mut self) -> Option<CommandId> {
        let oldest = self.urgent.first().copied();
        for id in self.urgent_until_result.drain(..) {
            self.urgent.remove(&id);
        }
        if !self.has_lifecycle {
            self.urgent.clear();
        }
        oldest
    }
}

/// A string and a lone text block are the same content.
fn content_digest(user: &User<'_>) -> Digest {
    match user.text() {
        Some(text) if user.content.items().nth(1).is_none() => Digest::of(text),
        _ => user.content.digest(),
    }
}
