//! Plays a replies [`file`]: what the model does, chosen by what it is asked.

mod file;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use self::file::Move;
pub(crate) use self::file::RepliesFile;
use super::agent_step::AgentStep;
use crate::{
    agent::{
        model::{Content, ModelRequest, Step},
        sample,
        service::Failure,
    },
    wire::text::clip,
};

/// What is counted, by the index of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mark {
    Used(usize),
    /// A prompt for it has come. Its turn may have been stopped before the model was asked.
    Asked(usize),
    Preempted,
}

/// Counts for all the sessions and processes of one stand-in.
pub(crate) trait Tally: Send + Sync {
    fn count(&self, mark: Mark) -> u32;

    /// Counts one more, unless there have been `most`. Returns whether it did.
    fn add(&self, mark: Mark, most: u32) -> bool;
}

pub(crate) type TallyInMemory = Mutex<HashMap<Mark, u32>>;

impl Tally for TallyInMemory {
    fn count(&self, mark: Mark) -> u32 {
        self.lock().ok().and_then(|all| all.get(&mark).copied()).unwrap_or(0)
    }

    fn add(&self, mark: Mark, most: u32) -> bool {
        self.lock().is_ok_and(|mut all| {
            let count = all.entry(mark).or_default();
            let has_room = *count < most;
            *count += u32::from(has_room);
            has_room
        })
    }
}

/// One conversation's place in the file. Its clones share the file and the tally.
#[derive(Clone)]
pub(crate) struct Replies {
    pub file: Arc<RepliesFile>,
    pub tally: Arc<dyn Tally>,
    /// How many prompts have had their chance to choose an entry.
    prompts_seen: usize,
    last_prompt: String,
    /// What is left of the chosen entry.
    ahead: VecDeque<Move>,
    if_denied: Option<Vec<Move>>,
    /// The last step was an answer, so the model is not asked again in this turn.
    has_answered: bool,
}

pub(crate) enum Next {
    Model(Step),
    Agent(Box<AgentStep>),
}

impl Replies {
    pub(crate) fn new(file: RepliesFile, tally: impl Tally + 'static) -> Self {
        Self {
            file: file.into(),
            tally: Arc::new(tally),
            prompts_seen: 0,
            last_prompt: String::new(),
            ahead: VecDeque::new(),
            if_denied: None,
            has_answered: false,
        }
    }

    /// The entries that the prompt could choose, best first.
    fn candidates(&self, prompt: &str) -> Vec<usize> {
        [self.file.named_by(prompt), self.file.defaults.clone()].concat()
    }

    fn take_one_of(&mut self, entries: Vec<usize>) -> bool {
        let taken = entries.into_iter().find(|index| {
            let times = self.file.entries[*index].times;
            self.tally.add(Mark::Used(*index), times.unwrap_or(1)) || times.is_none()
        });
        if let Some(index) = taken {
            self.ahead = self.file.entries[index].moves.clone().into();
            self.if_denied = None;
        }
        taken.is_some()
    }

    /// The next step of the entry that the latest matching prompt chose.
    pub(crate) fn next(&mut self, model_request: &ModelRequest<'_>) -> Next {
        let count = model_request.cleared + model_request.prompts.len();
        let last = model_request.prompts.last().cloned().unwrap_or_default();
        // A real CLI's conversation can shrink, or be replaced.
        let is_replaced = count <= self.prompts_seen && last != self.last_prompt;
        let new = if is_replaced { 1 } else { count.saturating_sub(self.prompts_seen) };
        self.prompts_seen = count;
        self.last_prompt = last;
        let has_chosen = model_request
            .prompts
            .iter()
            .rev()
            .take(new)
            .any(|prompt| self.take_one_of(self.candidates(prompt)));
        if let Some(moves) =
            self.if_denied.take().filter(|_| model_request.was_denied && !has_chosen)
        {
            self.ahead = moves.into();
        }
        self.has_answered = false;
        match self.ahead.pop_front() {
            Some(Move::Model { step, if_denied }) => {
                self.has_answered = matches!(step, Step::Message(_)) && !step.has_call();
                self.if_denied = if_denied;
                Next::Model(step)
            }
            Some(Move::Agent(step)) => Next::Agent(step),
            None => Next::Model(plain_answer(model_request, "OK.")),
        }
    }

    /// A step of the agent's that stands between the model's answer and the end of the turn.
    pub(crate) fn before_the_end(&mut self) -> Option<Box<AgentStep>> {
        match self.ahead.pop_front_if(|next| self.has_answered && matches!(next, Move::Agent(_))) {
            Some(Move::Agent(step)) => Some(step),
            _ => None,
        }
    }

    /// Notes that a prompt has come, and returns the entry that it would choose now.
    pub(crate) fn meet(&self, prompt: &str) -> Option<usize> {
        let is_left = |index: &usize| {
            self.file.entries[*index]
                .times
                .is_none_or(|most| self.tally.count(Mark::Used(*index)) < most)
        };
        self.candidates(prompt)
            .into_iter()
            .find(is_left)
            .inspect(|index| _ = self.tally.add(Mark::Asked(*index), 1))
    }

    /// What a send gets in place of its reply, if its text chooses an entry that begins with a `response`.
    pub(crate) fn failure_of_send(&self, text: &str) -> Option<Failure> {
        let index = self.meet(text)?;
        let entry = &self.file.entries[index];
        let Move::Agent(first) = entry.moves.first()? else { return None };
        first.response.inspect(|_| _ = self.tally.add(Mark::Used(index), entry.times.unwrap_or(1)))
    }

    /// For an application's own call, which only an entry with a `when` is about. Its steps go to one
    /// call each, and then begin again.
    pub(crate) fn answer_a_call(&mut self, model_request: &ModelRequest<'_>) -> Step {
        let prompt = model_request.prompts.last().cloned().unwrap_or_default();
        let entries = self.file.named_by(&prompt);
        let goes_on = !self.has_answered && entries == self.file.named_by(&self.last_prompt);
        if !goes_on && !self.take_one_of(entries) {
            self.ahead.clear();
        }
        self.last_prompt = prompt;
        self.ahead.retain(|next| matches!(next, Move::Model { .. }));
        let step = match self.ahead.pop_front() {
            Some(Move::Model { step, .. }) => step,
            _ => Step::text("OK."),
        };
        self.has_answered = self.ahead.is_empty()
            && !matches!(
                step,
                Step::Wait(_) | Step::Compact(_) | Step::ServiceError { .. } | Step::Stop(_)
            );
        step
    }

    /// A complaint for each entry that no prompt has chosen.
    pub(crate) fn unused(&self) -> Vec<String> {
        let entries = self.file.entries.iter().enumerate();
        let is_played =
            |index| self.tally.count(Mark::Used(index)) + self.tally.count(Mark::Asked(index)) > 0;
        let unused = entries.filter(|(index, entry)| !entry.is_optional && !is_played(*index));
        let complaint = |(_, entry): (_, &file::Entry)| {
            let when = entry.when.as_ref().map(|when| format!(", for `{}`,", clip(when, 60)));
            format!(
                r#"the reply on line {}{} was never used; if that is right, give it "optional": true"#,
                entry.line,
                when.unwrap_or_default()
            )
        };
        unused.map(complaint).collect()
    }
}

/// What the model does when no script says.
pub(crate) fn plain_answer(model_request: &ModelRequest<'_>, text: &str) -> Step {
    match model_request.restate {
        Some((answer, schema)) => Content::structured(sample::of(schema, answer)).into(),
        None => Step::text(text),
    }
}
