//! Requests for permission, and which prompt on the screen stands for which of them.

use serde_json::Value;

use super::{Answers, Op, Screen};
use crate::findings::At;

#[derive(Default)]
pub(super) struct Permission {
    pub asked: Option<At>,
    tool: String,
    /// Those in the call's input, if the model asks the user something.
    questions: Value,
    /// The one whose agent has asked.
    pub conversation: Option<String>,
    /// No turn of the user's was running when the agent asked.
    pub came_between_turns: bool,
    pub shown: Option<ShownPrompt>,
    /// The host has taken the prompt away.
    pub is_closed: bool,
    /// What the script has the user do. The host is held only to that.
    pub plan: Option<Op>,
    /// By the user.
    pub is_answered: bool,
    /// The host's answer has reached the agent.
    pub is_decided: bool,
    /// The other calls that its prompt could just as well stand for.
    pub lookalikes: Vec<String>,
}

pub(crate) struct ShownPrompt {
    pub at: At,
    pub id: String,
    pub conversation: String,
}

impl Screen {
    pub(super) fn ask(
        &mut self,
        at: At,
        conversation: Option<String>,
        call: String,
        tool: String,
        input: &Value,
    ) {
        let came_between_turns = !self.sends.iter().any(|send| {
            send.has_arrived()
                && send.is_open()
                && conversation.as_ref().is_none_or(|name| *name == send.conversation)
        });
        let prompt = self.prompts.entry(call).or_default();
        if prompt.asked.is_none() {
            let questions =
                if tool == "AskUserQuestion" { input["questions"].clone() } else { Value::Null };
            *prompt = Permission {
                asked: Some(at),
                tool,
                questions,
                conversation,
                came_between_turns,
                ..std::mem::take(prompt)
            };
        }
    }

    /// The call behind an id that the adapter uses for a prompt.
    pub(super) fn call_behind(&self, id: &str) -> String {
        self.prompt_ids.get(id).map_or(id, String::as_str).to_owned()
    }

    /// An id of the host's own stands for the oldest request that has no prompt yet, and by choice for one
    /// of the same conversation and tool.
    pub(super) fn show_prompt(&mut self, at: At, conversation: &str, id: String, tool: &Value) {
        let is_open = |prompt: &Permission| {
            prompt.shown.is_some() && !prompt.is_closed && !prompt.is_answered
        };
        if self.prompts.get(&self.call_behind(&id)).is_some_and(is_open) {
            return;
        }
        let is_a_call = self.runnable.contains_key(&id)
            || self.prompts.get(&id).is_some_and(|prompt| prompt.asked.is_some());
        let candidates =
            if is_a_call { Vec::new() } else { self.likeliest_calls(conversation, tool) };
        for call in &candidates {
            let others = candidates.iter().filter(|other| *other != call).cloned();
            self.prompts.entry(call.clone()).or_default().lookalikes.extend(others);
        }
        let call = candidates.into_iter().next().unwrap_or_else(|| id.clone());
        self.prompt_ids.insert(id.clone(), call.clone());
        let shown = ShownPrompt { at, id, conversation: conversation.to_owned() };
        self.prompts.entry(call).or_default().shown.get_or_insert(shown);
    }

    /// Oldest first.
    fn likeliest_calls(&self, conversation: &str, tool: &Value) -> Vec<String> {
        // One that has its answer already may have got it through a prompt that was taken for another's.
        let waiting = self.prompts.iter().filter(|(_, prompt)| {
            prompt.shown.is_none() && (!prompt.is_decided || !prompt.lookalikes.is_empty())
        });
        let mut ranked: Vec<_> = waiting
            .filter_map(|(call, prompt)| {
                let is_elsewhere =
                    prompt.conversation.as_ref().is_some_and(|name| name != conversation);
                Some(((is_elsewhere, *tool != *prompt.tool), prompt.asked?, call))
            })
            .collect();
        ranked.sort();
        let best = ranked.first().map(|(misfit, ..)| *misfit);
        ranked
            .into_iter()
            .filter(|(misfit, ..)| Some(*misfit) == best)
            .map(|(.., call)| call.clone())
            .collect()
    }

    /// The call, and those whose prompts may really be its own.
    pub(crate) fn with_lookalikes(&self, call: &str) -> Vec<String> {
        let others =
            self.prompts.get(call).into_iter().flat_map(|prompt| prompt.lookalikes.clone());
        others.chain([call.to_owned()]).collect()
    }

    pub(crate) fn prompt_for(&self, call: &str) -> Option<&ShownPrompt> {
        self.prompts.get(call)?.shown.as_ref()
    }

    /// The last option of each question. A host that ignores the user would take the first.
    pub(crate) fn usual_answers(&self, call: &str) -> Answers {
        let questions = self.prompts.get(call).and_then(|prompt| prompt.questions.as_array());
        let choice = |question: &Value| {
            let label = question["options"].as_array()?.last()?["label"].as_str()?;
            Some((question["question"].as_str()?.to_owned(), label.to_owned()))
        };
        questions.into_iter().flatten().filter_map(choice).collect()
    }

    /// Whether the host may answer the request without showing it.
    pub(super) fn may_deny_unasked(&self, prompt: &Permission) -> bool {
        !prompt.questions.is_null() || (self.style.denies_when_idle && prompt.came_between_turns)
    }
}
