//! What the agent makes of the user's messages.

use std::{cmp::Reverse, ops::Range};

use super::{
    Arrival, Cause, Continuity, EndedTurn, Ending, Happening, Key, Place, Prompt, Screen, Send,
    Voice,
};
use crate::{findings::At, wire::json::strings};

/// A frame's tree is many times its text, so a flood must not pile up.
const MOST_HEARD: usize = 256;
/// A shorter text, such as "Go", turns up inside others by chance.
const SHORTEST_QUOTE: usize = 12;

/// The user's messages in one prompt, by their positions. A host may join those that it has queued.
#[derive(Default)]
pub(super) struct Contents {
    pub new: Vec<usize>,
    /// Those that have reached the agent before.
    pub again: Vec<usize>,
}

impl Screen {
    pub(super) fn learn(&mut self, at: At, process: Option<usize>, happening: Happening) {
        let conversation = self.conversation_in(process).cloned();
        match happening {
            Happening::Heard(frame) => {
                self.host.heard.drain(..self.host.heard.len().saturating_sub(MOST_HEARD));
                self.host.heard.push((at, frame));
            }
            Happening::Prompted(prompt) => {
                for index in self.contents(&prompt).new {
                    let key = prompt.key;
                    let place = prompt.place.clone();
                    let id = prompt.id.clone();
                    self.sends[index].arrival =
                        Some(Arrival { at, key, place, id, text: prompt.text.clone() });
                    if let Some(process) =
                        process.and_then(|number| self.processes.get_mut(&number))
                    {
                        process.conversation.get_or_insert(self.sends[index].conversation.clone());
                    }
                }
            }
            Happening::PickedUp(key) => {
                for send in self.sends_in(&[key]) {
                    send.is_waiting = false;
                }
            }
            Happening::Preempted(keys, rule) => {
                for send in self.sends_in(&keys) {
                    send.cause = Some(Cause::Notice);
                    send.notice = Some((at, rule));
                }
            }
            Happening::Working(turn) => self.texts.begin_turn(turn),
            Happening::Said { turn, text, voice } => self.texts.say(at, turn, &text, voice),
            // A process that has had no message of the user's is the host's own business.
            Happening::Ended(_) if process.is_some() && conversation.is_none() => {}
            Happening::Ended(ending) => self.end_turn(at, conversation, ending),
            Happening::Delivered(turn) => self.delivered.push(turn),
            Happening::Epilogue(text) if let Some(process) = process => {
                let is_there = |send: &&Send| {
                    send.arrival
                        .as_ref()
                        .is_some_and(|arrival| arrival.place == Place::Process(process))
                };
                if let Some(turn) = self.sends.iter().rfind(is_there).and_then(|send| send.turn) {
                    // Structured output is the answer whatever follows, if the host gets to see it.
                    let turn = &mut self.turns[turn];
                    turn.epilogue =
                        (turn.structured.is_none() || turn.is_final_only).then_some(text);
                }
            }
            // A command without an adapter may interrupt by a policy of its own.
            Happening::Interrupted if !self.terms.adapter => {
                self.give_cause(None, Cause::Interrupt)
            }
            Happening::Call { id, is_runnable } => {
                self.runnable.entry(id).or_insert((at, true)).1 = is_runnable
            }
            Happening::Asked { call, tool, input } => {
                self.ask(at, conversation, call, tool, &input)
            }
            Happening::Decided { call, allows, .. } => {
                self.prompts.entry(call).or_default().is_decided = true;
                if !allows {
                    self.give_cause(conversation.as_deref(), Cause::Denial);
                }
            }
            Happening::ServerFailed(name) if conversation.is_some() => {
                self.failed_server.get_or_insert((at, name));
            }
            Happening::Opened { .. } if let Some(conversation) = conversation => {
                self.continuity.insert(conversation.clone(), self.continuity_of(&conversation));
            }
            Happening::RanIn { session, learnt } if let Some(conversation) = conversation => {
                self.ran_in(conversation, &session, learnt)
            }
            _ => {}
        }
    }

    fn sends_in<'a>(&'a mut self, keys: &'a [Key]) -> impl Iterator<Item = &'a mut Send> {
        self.sends
            .iter_mut()
            .filter(|send| send.arrival.as_ref().is_some_and(|arrival| keys.contains(&arrival.key)))
    }

    fn end_turn(&mut self, end: At, conversation: Option<String>, ending: Ending) {
        let Ending { turn: key, prompts, outcome, structured, is_final_only, spent } = ending;
        let turn = self.turns.len();
        let mut last_send = None;
        for (index, send) in
            self.sends.iter_mut().enumerate().filter(|(_, send)| send.turn.is_none())
        {
            if send.arrival.as_ref().is_some_and(|arrival| prompts.contains(&arrival.key)) {
                send.turn = Some(turn);
                last_send = Some(index);
            }
        }
        for text in structured.iter().flat_map(strings) {
            self.texts.say(end, Some(key), text, Voice::Optional);
        }
        // Neither history nor a turn that the host does not get to see can be one that it shows.
        if last_send.is_some() || (!is_final_only && self.has_prompted()) {
            self.turns.push(EndedTurn {
                key,
                end,
                outcome,
                structured,
                is_final_only,
                spent,
                conversation: last_send
                    .map(|index| self.sends[index].conversation.clone())
                    .or(conversation),
                epilogue: None,
                last_send,
                shown_unprompted: None,
            });
        }
    }

    fn ran_in(&mut self, conversation: String, session: &str, learnt: bool) {
        let Some(send) = self.turns.last().and_then(|turn| turn.last_send) else { return };
        let continuity = self.continuity.entry(conversation).or_default();
        if learnt {
            continuity.settle_on(session)
        } else {
            continuity.also_allow(Some(session))
        }
        if self.sends[send].text.trim() == "/clear" {
            continuity.also_allow(None);
        }
    }

    /// What a process that begins now has to continue. The host may have carried out a `/clear` by itself.
    pub(super) fn continuity_of(&self, conversation: &str) -> Continuity {
        let mut continuity = self.continuity.get(conversation).cloned().unwrap_or_default();
        let previous =
            self.sends.iter().rev().filter(|send| send.conversation == conversation).nth(1);
        if previous
            .is_some_and(|send| send.text == "/clear" && send.ended_with_host() && !send.is_refused)
        {
            continuity.start_afresh();
        }
        continuity
    }

    pub(super) fn contents(&self, prompt: &Prompt) -> Contents {
        let is_due = |index: &usize| {
            let send = &self.sends[*index];
            !(send.has_arrived() || (send.is_command() && send.shown.is_some()))
        };
        let (mut due, mut old): (Vec<_>, Vec<_>) = (0..self.sends.len()).partition(is_due);
        // A command without an adapter may send any prompt that it likes.
        if !self.terms.adapter {
            return Contents {
                new: if prompt.queries { due } else { Vec::new() },
                again: Vec::new(),
            };
        }
        old.retain(|index| self.sends[*index].has_arrived());
        // Each part of the prompt is one message at most, so "Go on" is not also "Go".
        let mut taken = Vec::new();
        let mut found = |among: &mut Vec<usize>, must_stand_alone: bool| {
            among.sort_by_key(|index| Reverse(self.sends[*index].text.len()));
            among.retain(|index| {
                let place = find_quote(
                    &prompt.text,
                    self.sends[*index].text.trim(),
                    &taken,
                    must_stand_alone,
                );
                taken.extend(place.clone());
                place.is_some()
            });
            among.sort_unstable();
        };
        found(&mut due, false);
        found(&mut old, true);
        Contents { new: due, again: old }
    }
}

/// Where `quote` stands in `text` as whole words, outside what is `taken`. A short one that
/// `must_stand_alone` needs a line of its own.
fn find_quote(
    text: &str,
    quote: &str,
    taken: &[Range<usize>],
    must_stand_alone: bool,
) -> Option<Range<usize>> {
    let is_edge = |neighbour: Option<char>| match neighbour {
        _ if quote.len() >= SHORTEST_QUOTE => true,
        None | Some('\n') => true,
        Some(other) => !must_stand_alone && !other.is_alphanumeric(),
    };
    text.match_indices(quote).map(|(start, _)| start..start + quote.len()).find(|place| {
        taken.iter().all(|other| other.end <= place.start || place.end <= other.start)
            && is_edge(text[..place.start].chars().next_back())
            && is_edge(text[place.end..].chars().next())
    })
}
