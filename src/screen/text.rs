//! The agent's text and the host's, and which part of the one accounts for which of the other.
//!
//! Each text is looked for only after its own turn began, and each part of the screen counts for one text.
//! The screen is a row of pieces, and a moment is told by how many there were.

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use memchr::memmem;
use serde_json::Value;

use super::{EndedTurn, Key, Screen, Voice};
use crate::{Outcome, findings::At, wire::json::strings};

/// Added to an answer when the model repeats it in the host's schema, to tell the two apart.
pub(crate) const RESTATED: &str = "(restated)";
/// Deltas may stop early, so a text is known by this many bytes of its head. A shorter one can be part of
/// anything that a host adds, such as a footer.
const HEAD: usize = 12;

#[derive(Default)]
pub(super) struct Texts {
    pub said: Vec<Said>,
    pieces: Vec<Piece>,
    /// The latest piece with each id of the host's, by conversation and id.
    by_id: HashMap<(String, String), usize>,
    /// When each turn began, and the latest of them.
    turns: HashMap<Key, usize>,
    latest_turn: usize,
    /// When each conversation's latest turn was shown as over.
    ends: HashMap<String, usize>,
}

struct Piece {
    at: At,
    conversation: String,
    /// Without its spacing.
    text: String,
}

pub(super) struct Said {
    pub at: At,
    pub turn: Option<Key>,
    pub voice: Voice,
    pub text: String,
    /// A host may show half a surrogate pair in any way, so only what lies around one counts.
    parts: Vec<String>,
    from: usize,
}

/// Which bytes of one conversation's screen are accounted for.
pub(super) struct Account<'a> {
    texts: &'a Texts,
    shown: String,
    /// Where each piece starts in that, and then its end.
    starts: Vec<usize>,
    is_taken: Vec<bool>,
    /// For each text, whether all of it is on the screen in time.
    pub is_whole: Vec<bool>,
}

/// Hosts trim and wrap text, which loses nothing.
pub(super) fn squeeze(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}

impl Texts {
    pub(super) fn now(&self) -> usize {
        self.pieces.len()
    }

    pub(super) fn begin_turn(&mut self, turn: Key) {
        let began = *self.turns.entry(turn).or_insert(self.pieces.len());
        self.latest_turn = self.latest_turn.max(began);
    }

    pub(super) fn end_turn(&mut self, conversation: &str) {
        self.ends.insert(conversation.to_owned(), self.now());
    }

    pub(super) fn say(&mut self, at: At, turn: Option<Key>, text: &str, voice: Voice) {
        let parts = text.split('\u{fffd}').map(squeeze).filter(|part| !part.is_empty()).collect();
        let from = turn.and_then(|turn| self.turns.get(&turn)).copied().unwrap_or(0);
        self.said.push(Said { at, turn, voice, text: text.to_owned(), parts, from });
    }

    /// A text with an `id` replaces the last one with that id.
    pub(super) fn show(&mut self, at: At, conversation: &str, id: &Value, text: &str) {
        let mut piece = Piece { at, conversation: conversation.to_owned(), text: squeeze(text) };
        let key = (!id.is_null()).then(|| (conversation.to_owned(), id.to_string()));
        match key.as_ref().and_then(|key| self.by_id.get(key)).copied() {
            // What stood there when its turn was over has been seen, and is not shown a second time.
            Some(old) if self.ends.get(conversation).is_some_and(|end| old < *end) => {
                piece.text = piece.text.replacen(&self.pieces[old].text, "", 1)
            }
            Some(old) if old >= self.latest_turn => return self.pieces[old] = piece,
            Some(old) => self.pieces[old].text.clear(),
            None => {}
        }
        self.by_id.extend(key.map(|key| (key, self.pieces.len())));
        self.pieces.push(piece);
    }

    fn between(&self, moments: Range<usize>, conversation: Option<&str>) -> String {
        let pieces = self.pieces.get(moments).unwrap_or_default().iter();
        let wanted =
            pieces.filter(|piece| conversation.is_none_or(|name| name == piece.conversation));
        wanted.map(|piece| &*piece.text).collect()
    }

    /// Whether the text is on the screen between the start of a turn and `until`.
    pub(super) fn shows(&self, text: &str, turn: &EndedTurn, until: usize) -> bool {
        let from = self.turns.get(&turn.key).copied().unwrap_or(0);
        let window = self.between(from..until, turn.conversation.as_deref());
        text.split('\u{fffd}').all(|part| window.contains(&squeeze(part)))
    }

    pub(super) fn shows_anywhere(&self, text: &str) -> bool {
        self.between(0..self.now(), None).contains(&squeeze(text))
    }

    /// `is_its` tells the texts that may be said in this conversation. `deadline` gives the moment by which
    /// a text must be on the screen, if it must.
    pub(super) fn account(
        &self,
        conversation: &str,
        is_its: impl Fn(&Said) -> bool,
        deadline: impl Fn(usize) -> Option<usize>,
    ) -> Account<'_> {
        let mut shown = String::new();
        let mut starts = vec![0];
        for piece in &self.pieces {
            shown += if piece.conversation == conversation { &piece.text } else { "" };
            starts.push(shown.len());
        }
        let is_taken = vec![false; shown.len()];
        let is_whole = vec![false; self.said.len()];
        let mut account = Account { texts: self, shown, starts, is_taken, is_whole };
        // A long text goes first, since a short one may be a part of it.
        let mut order: Vec<_> = (0..self.said.len())
            .filter(|index| self.said[*index].voice != Voice::Aside && is_its(&self.said[*index]))
            .collect();
        order.sort_by_key(|index| {
            (Reverse(self.said[*index].text.len()), deadline(*index).is_none())
        });
        for &index in &order {
            let said = &self.said[index];
            let until = deadline(index).unwrap_or(self.now());
            let window = account.starts[said.from]..account.starts[until];
            let taken =
                said.parts.iter().filter(|part| account.take(part.as_bytes(), window.clone()));
            account.is_whole[index] = taken.count() == said.parts.len();
        }
        // What is late or unfinished is still no repeat.
        for said in order
            .into_iter()
            .filter(|index| !account.is_whole[*index])
            .map(|index| &self.said[index])
            .collect::<Vec<_>>()
        {
            if let Some(part) = said.parts.first() {
                account.take_head(part.as_bytes(), said.from);
            }
        }
        account
    }
}

impl Account<'_> {
    /// Each place in the window where the text stands, and that nothing accounts for.
    fn free<'a>(
        &'a self,
        text: &'a [u8],
        window: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let shown = self.shown.as_bytes().get(window.clone()).unwrap_or_default();
        let places = memmem::find_iter(shown, text)
            .map(move |at| window.start + at..window.start + at + text.len());
        places.filter(|place| !self.is_taken[place.clone()].contains(&true))
    }

    fn take(&mut self, text: &[u8], window: Range<usize>) -> bool {
        let Some(place) = self.free(text, window).next() else { return false };
        self.is_taken[place].fill(true);
        true
    }

    fn take_head(&mut self, text: &[u8], from: usize) {
        let shown = self.shown.as_bytes();
        let from = self.starts[from];
        let Some(head) = self.free(&text[..text.len().min(HEAD)], from..shown.len()).next() else {
            return;
        };
        let length =
            shown[head.start..].iter().zip(text).take_while(|(shown, said)| shown == said).count();
        self.is_taken[head.start..head.start + length].fill(true);
    }

    /// The record that shows this text, or its head, where no text of the agent's accounts for it.
    pub(super) fn surplus(&self, said: &Said) -> Option<At> {
        let text = said.parts.first()?.as_bytes();
        let is_edge = |at: usize| {
            self.starts.binary_search(&at).is_ok()
                || self.is_taken[at.saturating_sub(1)..=at].contains(&true)
        };
        let mut places =
            self.free(&text[..text.len().min(HEAD)], self.starts[said.from]..self.shown.len());
        let place = places
            .find(|place| text.len() >= HEAD || (is_edge(place.start) && is_edge(place.end)))?;
        self.record_of(place.start)
    }

    /// The record that shows these words as the host's own.
    pub(super) fn find_unaccounted(&self, words: &str) -> Option<At> {
        self.record_of(self.free(words.as_bytes(), 0..self.shown.len()).next()?.start)
    }

    fn record_of(&self, byte: usize) -> Option<At> {
        let piece = self.starts.partition_point(|start| *start <= byte).checked_sub(1)?;
        Some(self.texts.pieces.get(piece)?.at)
    }

    /// Whether the host has shown words of its own since this moment.
    pub(super) fn has_more_since(&self, moment: usize) -> bool {
        self.is_taken[self.starts[moment]..].contains(&false)
    }
}

impl Screen {
    /// The positions of a turn's answers among the texts.
    pub(super) fn answers_of(&self, turn: &EndedTurn) -> Vec<usize> {
        let is_its = |said: &Said| said.turn == Some(turn.key) && said.voice == Voice::Answer;
        (0..self.texts.said.len()).filter(|index| is_its(&self.texts.said[*index])).collect()
    }

    pub(super) fn last_answer_of(&self, turn: &EndedTurn) -> Option<&str> {
        self.answers_of(turn).last().map(|index| &*self.texts.said[*index].text)
    }

    /// Whether the user is owed the turn's text. A host that has ended the agent to stop a turn need not
    /// show what still comes of it.
    pub(super) fn owes_text_of(&self, turn: &EndedTurn) -> bool {
        let send = turn.last_send.map(|index| &self.sends[index]);
        turn.outcome == Outcome::Completed && send.is_some_and(|send| !self.was_killed(send))
    }

    /// A quick look, for a turn that the host may be about to show as over.
    pub(super) fn shows_answer_of(&self, turn: usize) -> bool {
        let turn = &self.turns[turn];
        let shows = |text: &str| self.texts.shows(text, turn, self.texts.now());
        self.answer_to_show(turn).is_none_or(shows) || turn.epilogue.as_deref().is_some_and(shows)
    }

    /// Whether the turn has an answer that can be looked for on the screen.
    pub(super) fn has_answer(&self, turn: &EndedTurn) -> bool {
        self.answer_to_show(turn).is_some_and(|answer| !answer.trim().is_empty())
    }

    fn answer_to_show<'a>(&'a self, turn: &'a EndedTurn) -> Option<&'a str> {
        if turn.structured.is_some() { self.essence_of(turn) } else { self.last_answer_of(turn) }
    }

    /// A part of a turn's answer that survives any way of printing, escaping or picking from a schema.
    pub(super) fn essence_of<'a>(&'a self, turn: &'a EndedTurn) -> Option<&'a str> {
        let answer = self.last_answer_of(turn);
        let Some(structured) = &turn.structured else { return answer.map(plainest) };
        let runs = strings(structured).into_iter().map(plainest);
        let from_answer = runs.filter(|run| answer.is_none_or(|answer| answer.contains(run)));
        from_answer.max_by_key(|run| run.len()).filter(|run| run.len() >= HEAD)
    }

    /// Whether a command without an adapter has printed the answer of this turn.
    pub(super) fn has_printed(&self, turn: &EndedTurn, stdout: &str) -> bool {
        let Some(essence) = self.essence_of(turn) else { return true };
        let is_lossy = |text: &str| text.contains('\u{fffd}');
        let is_garbled =
            is_lossy(stdout) && !self.texts.said.iter().any(|said| is_lossy(&said.text));
        let stdout = squeeze(stdout);
        let mut answers = turn.epilogue.as_deref().map(plainest).into_iter().chain([essence]);
        !is_garbled && answers.any(|answer| stdout.contains(&squeeze(answer)))
    }
}

fn plainest(text: &str) -> &str {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ');
    runs.max_by_key(|run| run.len()).unwrap_or_default()
}
