//! The CLI's processes: which conversation each serves, and whether the host has done with it.
//!
//! A process that gets no message of the user's serves none. Nor does a *side call*, which only quotes
//! such messages, to give the chat a title or to sum it up.

use super::{Happening, Place, ProcessChange, Prompt, Screen, Voice, text::squeeze};
use crate::findings::At;

/// Fewer characters could stand in any prompt by chance.
const SHORTEST_MARK: usize = 8;

#[derive(Default)]
pub(super) struct AgentProcess {
    pub conversation: Option<String>,
    pub is_side_call: bool,
    pub sessions: Vec<String>,
    pub is_input_closed: bool,
    /// The latest interrupt, signal or `end_session`.
    pub stopped: Option<At>,
    pub is_ending: bool,
    first_prompt: Option<String>,
    last_answer: Option<String>,
}

impl AgentProcess {
    /// Whether it will wait for more messages for ever.
    pub(super) fn is_kept(&self) -> bool {
        !self.is_input_closed && !self.is_ending
    }
}

impl Screen {
    pub(super) fn follow_process(&mut self, at: At, number: usize, happening: &Happening) {
        let is_side_call =
            matches!(happening, Happening::Prompted(prompt) if self.is_side_call(prompt));
        let process = self.processes.entry(number).or_default();
        process.is_side_call |= is_side_call && process.conversation.is_none();
        match happening {
            Happening::Prompted(prompt) => {
                process.first_prompt.get_or_insert_with(|| prompt.text.clone());
            }
            Happening::Said { text, voice: Voice::Answer, .. } => {
                process.last_answer = Some(text.clone())
            }
            Happening::Opened { session: Some(session), .. } | Happening::RanIn { session, .. }
                if !process.sessions.contains(session) =>
            {
                process.sessions.push(session.clone())
            }
            Happening::Process(ProcessChange::InputClosed) => process.is_input_closed = true,
            Happening::Process(ProcessChange::Interrupted) => process.stopped = Some(at),
            Happening::Process(ProcessChange::ToldToEnd) => {
                process.stopped = Some(at);
                process.is_ending = true;
            }
            Happening::Process(ProcessChange::Exited) => process.is_ending = true,
            _ => {}
        }
    }

    /// Before the message itself has reached an agent, only the preflight's marks can tell.
    fn is_side_call(&self, prompt: &Prompt) -> bool {
        if self.terms.side_calls.iter().any(|mark| prompt.text.contains(mark)) {
            return true;
        }
        let contents = self.contents(prompt);
        let is_as_before = |index: &usize| {
            self.sends[*index].arrival.as_ref().is_some_and(|arrival| arrival.text == prompt.text)
        };
        let has_own_words = self.without_messages(&prompt.text).contains(char::is_alphabetic);
        !prompt.resumes
            && contents.new.is_empty()
            && !contents.again.is_empty()
            && has_own_words
            && !contents.again.iter().any(is_as_before)
    }

    fn without_messages(&self, prompt: &str) -> String {
        self.sends.iter().fold(prompt.to_owned(), |rest, send| rest.replace(send.text.trim(), "\n"))
    }

    /// After one turn: words that mark the prompt of each process whose answer was not shown as the agent's.
    pub(crate) fn marks_of_side_calls(&self) -> Vec<String> {
        let printed = self.host.exit.as_ref().map(|exit| squeeze(&exit.stdout)).unwrap_or_default();
        let is_shown = |answer: &String| {
            self.texts.shows_anywhere(answer) || printed.contains(&squeeze(answer))
        };
        let (main, others): (Vec<_>, Vec<_>) = self
            .processes
            .values()
            .partition(|process| process.last_answer.as_ref().is_some_and(is_shown));
        let [AgentProcess { first_prompt: Some(main), .. }] = main[..] else { return Vec::new() };
        let mark = |prompt: &String| {
            // Numbers and paths may differ from one call to the next.
            let words = self.without_messages(prompt);
            let runs =
                words.split(|c: char| c.is_ascii_digit() || "\n/".contains(c)).map(str::trim);
            let distinct = runs.filter(|run| run.len() >= SHORTEST_MARK && !main.contains(run));
            distinct.max_by_key(|run| run.len()).map(|run| run.chars().take(80).collect())
        };
        others.into_iter().filter_map(|process| mark(process.first_prompt.as_ref()?)).collect()
    }

    pub(crate) fn is_process_a_side_call(&self, number: usize) -> bool {
        self.processes.get(&number).is_some_and(|process| process.is_side_call)
    }

    pub(super) fn conversation_in(&self, process: Option<usize>) -> Option<&String> {
        self.processes.get(&process?)?.conversation.as_ref()
    }

    /// The processes that wait for messages, though their conversation has moved on to another.
    pub(super) fn abandoned_processes(&self) -> impl Iterator<Item = usize> {
        let is_abandoned = |(number, process): &(&usize, &AgentProcess)| {
            let sends = self
                .sends
                .iter()
                .filter(|send| Some(&send.conversation) == process.conversation.as_ref());
            let latest =
                sends.filter_map(|send| send.arrival.as_ref()).max_by_key(|arrival| arrival.at);
            process.is_kept()
                && latest.is_some_and(|arrival| arrival.place != Place::Process(**number))
        };
        self.processes.iter().filter(is_abandoned).map(|(number, _)| *number)
    }

    pub(crate) fn has_abandoned_a_process(&self) -> bool {
        self.abandoned_processes().next().is_some()
    }

    /// Whether a process that has served the user still waits for messages.
    pub(crate) fn keeps_a_process(&self) -> bool {
        self.processes.values().any(|process| process.conversation.is_some() && process.is_kept())
    }
}
