//! Main-thread turns. One is open at a time; earlier ones may still be waiting for a result that
//! the CLI holds back until background work ends. It then writes them in the order of their turns.

use std::collections::{BTreeMap, VecDeque};

use super::{CommandId, Commands, Notice, Stops, TurnId, commands::Taken};
use crate::{
    Outcome,
    findings::{self, At},
    wire::json::Digest,
};

#[derive(Default)]
pub(crate) struct Turn {
    pub id: TurnId,
    pub first: At,
    pub last: At,
    pub init: Option<At>,
    pub first_output: Option<At>,
    /// The first text that a user would have seen.
    pub first_text: Option<At>,
    pub marker: Option<At>,
    pub message_id: Option<Digest>,
    pub calls: Vec<Digest>,
    pub commands: Vec<CommandId>,
    /// How many of `commands` started before the last `init`, output or tool result.
    settled: usize,
    pub notice: Option<Notice>,
    /// The message that was in flight at the notice, if it showed only afterwards.
    pub(super) flushed: Option<Digest>,
    /// The first sign that it has asked the model again since the notice.
    pub asked_after_notice: Option<At>,
    /// A tool result has come since the notice, so whatever the model says next was asked for later.
    pub(super) resolved_after_notice: bool,
    pub result: Option<Closing>,
    /// A restarted worker is running it again.
    pub resumed: bool,
    /// It overlapped with a turn whose result was held back, so its bounds are uncertain.
    pub blurred: bool,
    /// A reset, or an idle after an interrupt, has let it go without a result.
    pub dropped: bool,
    /// For the timeline only: the prompt that it probably answered.
    pub guess: Option<CommandId>,
}

/// A turn's result.
pub(crate) struct Closing {
    pub at: At,
    pub names: Vec<CommandId>,
    pub aborted: bool,
    pub errored: bool,
    pub has_reason: bool,
    pub unprompted: bool,
    /// It only acknowledges finished background tasks.
    pub empty: bool,
    pub held_back: bool,
    /// It names only commands that were answered before.
    pub repeated: bool,
    pub stops: Stops,
    pub urgent: Option<CommandId>,
}

impl Closing {
    /// Errored with no `terminal_reason`.
    pub(crate) fn is_crash(&self) -> bool {
        self.errored && !self.has_reason
    }

    /// Whether it ends the turn that the agent ran after the one before.
    pub(crate) fn is_in_sequence(&self) -> bool {
        !self.empty && !self.held_back && !self.repeated
    }
}

impl Turn {
    /// Whether anything but a notice accounts for an abort.
    pub(crate) fn abort_has_cause(&self) -> bool {
        self.marker.is_some()
            || self
                .result
                .as_ref()
                .is_some_and(|result| result.urgent.is_some() || result.stops.any())
    }

    /// Nothing shows that it has done any work, as in a turn that only acknowledges a finished task.
    fn is_silent(&self) -> bool {
        self.commands.is_empty() && self.first_output.is_none() && self.notice.is_none()
    }

    /// Notes an `init`, output or a tool result: what started before it cannot open the next turn.
    pub(super) fn progress(&mut self, at: At) {
        self.last = at;
        self.settled = self.commands.len();
    }

    /// Takes a message of the model's. At the notice one can be in flight, seen or not, and no more.
    pub(super) fn hear(&mut self, at: At, message: Option<Digest>) {
        let is_new = message.is_some() && message != self.message_id;
        if self.notice.is_some() && is_new {
            if self.resolved_after_notice || self.flushed.is_some() {
                self.asked_after_notice.get_or_insert(at);
            }
            self.flushed = message;
        }
    }

    pub(super) fn take(&mut self, id: CommandId, opener: bool, commands: &mut Commands) {
        if commands[id].taken.is_none_or(|taken| taken.turn != self.id) {
            commands[id].taken = Some(Taken { turn: self.id, opener, aborted: false });
            self.commands.push(id);
        }
    }

    pub(crate) fn outcome(&self) -> (Outcome, Option<CommandId>) {
        let Some(result) = &self.result else { return (Outcome::Open, None) };
        match &self.notice {
            Some(notice) if result.aborted || result.is_crash() => {
                (Outcome::Superseded, notice.follow_up)
            }
            _ if result.aborted && self.marker.is_none() && result.urgent.is_some() => {
                (Outcome::Superseded, result.urgent)
            }
            _ if result.aborted || (self.marker.is_some() && result.is_crash()) => {
                (Outcome::Interrupted, None)
            }
            _ if result.errored => (Outcome::Failed, None),
            _ => (Outcome::Completed, None),
        }
    }

    pub(super) fn summary(&self, commands: &Commands) -> findings::Turn {
        let uuid = |id: &CommandId| commands[*id].uuid.as_deref().map(str::to_owned);
        let listed = self.notice.iter().flat_map(|notice| &notice.members);
        let named = self.result.iter().flat_map(|result| &result.names);
        let mut seen = foldhash::HashSet::default();
        let messages = self.commands.iter().chain(named).chain(listed).chain(&self.guess);
        let messages = messages.filter(|id| seen.insert(**id)).filter_map(uuid).collect();
        let (outcome, superseded_by) = self.outcome();
        let mut summary = findings::Turn::new(outcome, messages, self.first, self.last);
        summary.superseded_by = superseded_by.as_ref().and_then(uuid);
        summary
    }
}

#[derive(Default)]
pub(crate) struct Turns {
    pub open: Option<Turn>,
    held: BTreeMap<TurnId, Turn>,
    /// Silent turns that were set aside, oldest first. Each may still get an empty result, but is owed
    /// none, because a turn that is replaced before it starts looks the same.
    silent: VecDeque<Turn>,
    /// The turn of the latest result, and the one before it, which a late notice can still change.
    pub last: Option<Turn>,
    pub before_last: Option<Turn>,
    /// Turns that nothing can change any more, until the timeline collects them.
    pub(super) retired: Vec<Turn>,
    opened: usize,
}

impl Turns {
    /// Turns without a result, oldest first.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Turn> {
        self.held.values().chain(&self.open)
    }

    /// Those of them that are still owed one.
    pub(crate) fn owed(&self) -> impl Iterator<Item = &Turn> {
        self.unfinished().filter(|turn| !turn.dropped)
    }

    pub(crate) fn find_unfinished(&self, id: TurnId) -> Option<&Turn> {
        self.open.as_ref().filter(|turn| turn.id == id).or_else(|| self.held.get(&id))
    }

    fn begin(&mut self, at: At) -> Turn {
        self.opened += 1;
        Turn { id: TurnId(self.opened), first: at, ..Turn::default() }
    }

    /// The open turn. A turn opens at its first sign, which this frame may be.
    pub(super) fn current(&mut self, at: At) -> &mut Turn {
        if self.open.is_none() {
            self.open = Some(self.begin(at));
        }
        let turn = self.open.get_or_insert_default();
        turn.last = at;
        turn
    }

    /// Takes an `init`. A second one sets the open turn aside and opens another, which takes the
    /// commands that have just started.
    pub(super) fn init(&mut self, at: At, commands: &mut Commands) {
        if let Some(mut old) = self
            .open
            .take_if(|turn| turn.init.is_some() || turn.dropped && turn.first_output.is_some())
        {
            let fresh = old.commands.split_off(old.settled);
            let first = fresh.first().and_then(|id| commands[*id].started).unwrap_or(at);
            let mut new = self.begin(first);
            for id in fresh {
                new.take(id, true, commands);
            }
            if old.dropped && old.commands.is_empty() {
                self.retired.push(old);
            } else if old.first_output.is_some() || old.notice.is_some() {
                old.blurred = true;
                new.blurred = true;
                self.held.insert(old.id, old);
            } else if old.is_silent() {
                self.silent.push_back(old);
            } else {
                for id in &old.commands {
                    commands[*id].taken = None;
                }
            }
            self.open = Some(new);
        }
        let turn = self.current(at);
        turn.init = Some(at);
        turn.progress(at);
    }

    /// Forgets an open turn whose only sign was the start of a command that was then withdrawn.
    pub(super) fn forget_if_hollow(&mut self, withdrawn: CommandId, commands: &mut Commands) {
        let hollow = |turn: &mut Turn| {
            turn.commands == [withdrawn]
                && turn.init.is_none()
                && turn.first_output.is_none()
                && turn.notice.is_none()
        };
        if self.open.take_if(hollow).is_some() {
            commands[withdrawn].taken = None;
        }
    }

    /// Gives a result to its turn, which becomes [`Self::last`].
    pub(super) fn close(&mut self, mut result: Closing, commands: &mut Commands) {
        let held = if result.empty {
            self.silent.pop_front()
        } else {
            self.held_turn_of(&result, commands).and_then(|id| self.held.remove(&id))
        };
        result.held_back = held.is_some();
        // An empty result stands apart from a turn that is at work on something else.
        let is_own =
            |turn: &mut Turn| !result.empty || (turn.commands.is_empty() && turn.notice.is_none());
        let mut turn =
            held.or_else(|| self.open.take_if(is_own)).unwrap_or_else(|| self.begin(result.at));
        // Their results would have come before this one.
        self.silent.drain(..self.silent.partition_point(|silent| silent.id < turn.id));
        for id in &result.names {
            if commands[*id].answered == Some(result.at) {
                turn.take(*id, false, commands);
            }
        }
        for id in &turn.commands {
            if let Some(taken) = &mut commands[*id].taken {
                taken.aborted = result.aborted;
            }
        }
        turn.last = result.at;
        turn.result = Some(result);
        let previous = self.last.replace(turn);
        self.retired.extend(std::mem::replace(&mut self.before_last, previous));
    }

    fn held_turn_of(&self, result: &Closing, commands: &Commands) -> Option<TurnId> {
        let mut named =
            result.names.iter().filter_map(|id| commands[*id].taken).map(|taken| taken.turn);
        named.find(|id| self.held.contains_key(id)).or_else(|| {
            let oldest = self.held.values().next()?;
            // Without lifecycle frames, only its result says what a turn consumed.
            let fits = match &self.open {
                None => result.names.is_empty() || oldest.commands.is_empty(),
                Some(open) => {
                    result.names.is_empty()
                        && oldest.commands.is_empty()
                        && (!result.unprompted || self.awaits_unprompted_result(oldest, open))
                }
            };
            fits.then_some(oldest.id)
        })
    }

    /// Whether a result that has an `origin`, and is not empty, is that of `held` and not of `open`.
    fn awaits_unprompted_result(&self, held: &Turn, open: &Turn) -> bool {
        // A prompt begins the first turn.
        let was_prompted = held.id == TurnId(1);
        // Held results come all at once, so one that was left out then is lost.
        let is_lost =
            self.last.as_ref().is_some_and(|last| (held.first..open.first).contains(&last.last));
        open.is_silent() || !(was_prompted || is_lost)
    }

    pub(super) fn retire_all(&mut self) {
        let closed = [self.before_last.take(), self.last.take(), self.open.take()];
        self.retired.extend(
            closed.into_iter().flatten().chain(std::mem::take(&mut self.held).into_values()),
        );
    }
}
