//! Which turn takes a prompt that has no uuid. No frame says so, but the CLI's queue has few rules: an idle
//! agent takes one prompt at once, prompts that wait together are merged, and one that waits during a round
//! of tools joins that turn.

use std::collections::HashMap;

use crate::{
    findings::At,
    screen::Key,
    stream_json::session::{Session, Turn, TurnId},
    wire::stream_json::{Priority, TurnResult, User},
};

#[derive(Default)]
pub(super) struct Queue {
    waiting: Vec<Waiting>,
    /// What each turn without a result has taken, if it is the user's. Only its result tells.
    turns: HashMap<TurnId, Taken>,
    current: TurnId,
    /// The latest result. What was read before it waited together.
    last_result: At,
    /// An interrupt has come since then, and found something to stop.
    pub is_interrupted: bool,
}

#[derive(Clone, Copy)]
struct Waiting {
    key: Key,
    at: At,
    priority: Priority,
    /// A slash command, mere context, or a prompt that found the agent idle.
    runs_alone: bool,
}

#[derive(Default)]
struct Taken {
    openers: Vec<Waiting>,
    /// The model has been asked again after a round of tools.
    has_had_a_round: bool,
    folded: Vec<Waiting>,
    /// Those that join it if the model is asked again after the latest round.
    next: Option<Vec<Waiting>>,
}

fn keys(prompts: &[Waiting]) -> Vec<Key> {
    prompts.iter().map(|prompt| prompt.key).collect()
}

impl Queue {
    pub(super) fn push(&mut self, key: Key, at: At, user: &User<'_>, session: &Session) {
        let is_local = user.context || user.text().is_some_and(|text| text.starts_with('/'));
        let finds_it_idle = session.turns.open.is_none() && self.waiting.is_empty();
        let priority = user.priority.unwrap_or(Priority::Next);
        self.waiting.push(Waiting { key, at, priority, runs_alone: is_local || finds_it_idle });
    }

    pub(super) fn push_plain(&mut self, key: Key, at: At) {
        self.waiting.push(Waiting { key, at, priority: Priority::Next, runs_alone: true });
    }

    pub(super) fn running(&self) -> Vec<Key> {
        self.turns
            .get(&self.current)
            .map(|turn| [keys(&turn.openers), keys(&turn.folded)].concat())
            .unwrap_or_default()
    }

    /// Takes the prompts of one priority that were read before `until`, up to one that runs alone.
    fn take_run(&mut self, priority: Priority, until: At) -> Vec<Waiting> {
        let mut is_open = true;
        let joins = |prompt: &mut Waiting| {
            is_open &= prompt.priority != priority || !prompt.runs_alone;
            is_open && prompt.priority == priority && prompt.at < until
        };
        self.waiting.extract_if(.., joins).collect()
    }

    fn next_batch(&mut self) -> Vec<Waiting> {
        let rank = |prompt: &Waiting| {
            (prompt.at > self.last_result && !prompt.runs_alone, prompt.priority as u8)
        };
        let Some(first) = (0..self.waiting.len()).min_by_key(|index| rank(&self.waiting[*index]))
        else {
            return Vec::new();
        };
        let first = self.waiting.remove(first);
        let rest = if first.runs_alone {
            Vec::new()
        } else {
            self.take_run(first.priority, self.last_result)
        };
        [vec![first], rest].concat()
    }

    /// Returns the prompts that the turn has probably taken. One that has named prompts opens with those.
    pub(super) fn begin_turn(&mut self, turn: &Turn, at: At) -> Vec<Key> {
        // The result of the turn before may be held back, and then this is the first sign of its end.
        if self.turns.contains_key(&self.current) {
            self.last_result = at;
        }
        let openers = if turn.commands.is_empty() {
            self.next_batch()
        } else {
            self.take_run(Priority::Next, self.last_result)
        };
        let taken = keys(&openers);
        self.current = turn.id;
        self.turns.insert(turn.id, Taken { openers, ..Taken::default() });
        taken
    }

    /// Takes a tool's result. Returns the prompts that join the turn, if it goes on.
    pub(super) fn end_round(&mut self, at: At, session: &Session) -> Vec<Key> {
        let is_resolved =
            |call: &_| session.calls.get(*call).is_none_or(|call| call.result.is_some());
        let is_over = session
            .turns
            .open
            .as_ref()
            .is_some_and(|turn| turn.calls.iter().all(is_resolved) && turn.notice.is_none());
        let is_stopping = self.is_interrupted
            || session.stops.others > 0
            || self.waiting.iter().any(|prompt| prompt.priority == Priority::Now);
        if !is_over || is_stopping || !self.turns.contains_key(&self.current) {
            return Vec::new();
        }
        let next = self.take_run(Priority::Next, at);
        let joining = keys(&next);
        self.turns.entry(self.current).or_default().next = Some(next);
        joining
    }

    /// The model has been asked again.
    pub(super) fn confirm_round(&mut self) {
        if let Some(turn) = self.turns.get_mut(&self.current)
            && let Some(next) = turn.next.take()
        {
            turn.has_had_a_round = true;
            turn.folded.extend(next);
        }
    }

    /// Returns the prompts that the turn has answered.
    pub(super) fn end_turn(&mut self, turn: &Turn, at: At, result: &TurnResult<'_>) -> Vec<Key> {
        if result.terminal_reason.as_deref() == Some("aborted_streaming") {
            self.confirm_round();
        }
        let Taken { mut openers, has_had_a_round, folded, next } =
            self.turns.remove(&turn.id).unwrap_or_default();
        // It has no prompts yet if the log lacks its `init`, or if an earlier turn, whose result was
        // held back, seemed to have taken them.
        let missed_its_prompts = turn.init.is_none_or(|init| {
            !result.unprompted && self.waiting.first().is_some_and(|prompt| prompt.at < init)
        });
        if openers.is_empty() && turn.commands.is_empty() && missed_its_prompts {
            openers = self.next_batch();
        }
        let mut left = next.unwrap_or_default();
        // It began by itself, so its "openers" only waited, unless a round of tools let them in.
        if result.unprompted && !has_had_a_round {
            left.splice(
                ..0,
                openers.drain(..).map(|prompt| Waiting { runs_alone: false, ..prompt }),
            );
        }
        self.waiting.splice(..0, left);
        self.last_result = at;
        self.is_interrupted = false;
        [keys(&openers), keys(&folded)].concat()
    }
}
