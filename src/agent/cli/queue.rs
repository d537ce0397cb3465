//! What waits for a turn: the host's prompts, and news of background work.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{PromptId, outbox::Outbox, slash::Command, tasks::News};

/// A result names at most this many prompts.
const LARGEST_TURN: usize = 64;

/// Most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Stops the running turn.
    Now,
    /// Joins the running turn after its next tool round.
    Next,
    Later,
}

pub(super) struct Prompt {
    pub id: PromptId,
    pub uuid: Option<String>,
    pub message: Value,
    pub text: String,
    pub priority: Priority,
    pub origin: Option<Value>,
    pub kind: Kind,
    /// It waits for a script to take it up.
    pub is_reserved: bool,
}

pub(super) enum Kind {
    Query,
    /// `shouldQuery: false`.
    Context,
    Local(Command),
}

impl Prompt {
    pub(super) fn is_human(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin["kind"] == "human")
    }

    fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Local(_))
    }

    pub(super) fn report(&self, state: &str, out: &mut Outbox) {
        out.lifecycle(self.uuid.as_deref(), state);
    }

    pub(super) fn replay(&self) -> Value {
        let mut replay = json!({ "type": "user", "message": self.message, "isReplay": true });
        if let Some(uuid) = &self.uuid {
            replay["uuid"] = json!(uuid);
        }
        replay
    }
}

/// What a turn starts with.
pub(super) enum Batch {
    Prompts(Vec<Prompt>),
    /// A task's news is not put to the model if that of another from the same turn is waiting.
    News {
        news: News,
        is_last: bool,
    },
    /// A command was still running when the session's last process ended.
    Leftover,
}

pub(super) enum Entry {
    Prompt(Prompt),
    News(News),
}

impl Entry {
    pub(super) fn prompt(&self) -> Option<&Prompt> {
        if let Self::Prompt(prompt) = self { Some(prompt) } else { None }
    }

    fn priority(&self) -> Priority {
        self.prompt().map_or(Priority::Next, |prompt| prompt.priority)
    }

    fn is_reserved(&self) -> bool {
        self.prompt().is_some_and(|prompt| prompt.is_reserved)
    }
}

/// In the order of arrival.
#[derive(Default)]
pub(super) struct Queue {
    entries: Vec<Entry>,
    /// How many prompts have come, queued or not.
    pub received: usize,
    /// The uuids of all of them.
    pub uuids: BTreeSet<String>,
    /// Each new prompt waits until it is withdrawn or released.
    pub reserves: bool,
    /// How many [`Batch::Leftover`]s come before all else.
    pub leftovers: usize,
}

impl Queue {
    pub(super) fn push(&mut self, prompt: Prompt) {
        self.entries.push(Entry::Prompt(prompt));
    }

    pub(super) fn notify(&mut self, news: News) {
        self.entries.push(Entry::News(news));
    }

    pub(super) fn put_back(&mut self, prompts: Vec<Prompt>) {
        self.entries.splice(..0, prompts.into_iter().map(Entry::Prompt));
    }

    /// Ends the reservation of one prompt, or of all.
    pub(super) fn release(&mut self, chosen: Option<PromptId>) {
        for entry in &mut self.entries {
            if let Entry::Prompt(prompt) = entry {
                prompt.is_reserved &= chosen.is_some_and(|id| id != prompt.id);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.leftovers == 0
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &Prompt> {
        self.entries.iter().filter_map(Entry::prompt)
    }

    pub(super) fn prompts(&self) -> impl Iterator<Item = PromptId> {
        self.waiting().map(|prompt| prompt.id)
    }

    pub(super) fn withdraw(&mut self, mut chosen: impl FnMut(&Prompt) -> bool) -> Vec<Prompt> {
        let taken = self.entries.extract_if(.., |entry| entry.prompt().is_some_and(&mut chosen));
        taken
            .filter_map(|entry| if let Entry::Prompt(prompt) = entry { Some(prompt) } else { None })
            .collect()
    }

    fn head(&self) -> Option<usize> {
        let free = self.entries.iter().enumerate().filter(|(_, entry)| !entry.is_reserved());
        free.min_by_key(|(_, entry)| entry.priority()).map(|(index, _)| index)
    }

    /// The prompt that would run next, unless news would.
    pub(super) fn next_prompt(&self) -> Option<&Prompt> {
        self.entries.get(self.head()?)?.prompt()
    }

    /// The prompts of one priority, up to news or a slash command, which always run alone.
    fn take_run(&mut self, priority: Priority, room: usize) -> Vec<Prompt> {
        let in_line = self
            .entries
            .iter()
            .filter(|entry| entry.priority() == priority && !entry.is_reserved());
        let run = in_line.map_while(|entry| entry.prompt().filter(|prompt| !prompt.is_local()));
        let ids: Vec<_> = run.take(room).map(|prompt| prompt.id).collect();
        self.withdraw(|prompt| ids.contains(&prompt.id))
    }

    /// Prompts that have waited together are merged into one turn.
    pub(super) fn next_batch(&mut self) -> Option<Batch> {
        if self.leftovers > 0 {
            self.leftovers -= 1;
            return Some(Batch::Leftover);
        }
        Some(match self.entries.remove(self.head()?) {
            Entry::News(news) => {
                let next = self.head().map(|index| &self.entries[index]);
                let is_last = !matches!(next, Some(Entry::News(next)) if next.turn == news.turn);
                Batch::News { news, is_last }
            }
            Entry::Prompt(first) => {
                let room = if matches!(first.kind, Kind::Query) { LARGEST_TURN - 1 } else { 0 };
                let rest = self.take_run(first.priority, room);
                Batch::Prompts([first].into_iter().chain(rest).collect())
            }
        })
    }

    /// What joins a turn of this many prompts between two rounds. A slash command waits for a turn of its own.
    pub(super) fn fold(&mut self, members: usize) -> Vec<Entry> {
        let mut room = LARGEST_TURN.saturating_sub(members);
        let joins = |entry: &mut Entry| {
            let Some(prompt) = entry.prompt() else { return true };
            let joins = prompt.priority == Priority::Next
                && !prompt.is_reserved
                && !prompt.is_local()
                && room > 0;
            room -= usize::from(joins);
            joins
        };
        self.entries.extract_if(.., joins).collect()
    }
}
