//! A replies file: what the model does, chosen by what it is asked.

use serde::Deserialize;
use serde_json::Value;

use super::model_step;
use crate::agent::{
    model::{Content, Step, Wish},
    sample,
};

#[derive(Clone, Default)]
pub(crate) struct Replies {
    entries: Vec<(Option<String>, Vec<Step>)>,
    /// The number of the prompt that is being answered, and how many steps it has had.
    cursor: (usize, usize),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    when: Option<String>,
    reply: Vec<Value>,
    #[serde(rename = "note")]
    _note: Option<String>,
}

impl Replies {
    /// An error begins with its line number. An entry may be spread over several lines.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let mut replies = Self::default();
        loop {
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            let Some(entry) = stream.next() else { return Ok(replies) };
            let entry = entry.map_err(|error| error.to_string()).and_then(|entry| {
                let Entry { when, reply, .. } = match entry {
                    Value::Object(_) => {
                        Entry::deserialize(entry).map_err(|error| error.to_string())?
                    }
                    _ => {
                        return Err(
                            "an entry is an object with `reply`, and perhaps `when`".to_owned()
                        );
                    }
                };
                Ok((when, model_step::parse_all(&reply)?))
            });
            let line = || 1 + text[..start].matches('\n').count();
            replies.entries.push(entry.map_err(|cause| format!("{}: {cause}", line()))?);
        }
    }

    /// For an application's own call, which only an entry with a `when` is about. Its steps go to one
    /// call each, and then begin again.
    pub(crate) fn answer_a_call(&mut self, wish: &Wish<'_>) -> Step {
        let is_asked =
            |when: &String| wish.prompts.last().is_some_and(|prompt| prompt.contains(when));
        let Some(index) =
            self.entries.iter().position(|(when, _)| when.as_ref().is_some_and(is_asked))
        else {
            return Step::text("OK.");
        };
        let (steps, played) =
            (&self.entries[index].1, if self.cursor.0 == index { self.cursor.1 } else { 0 });
        let step = steps.get(played).cloned().unwrap_or_else(|| Step::text("OK."));
        let is_over = played + 1 >= steps.len()
            && matches!(step, Step::Message(_) | Step::Retry { .. } | Step::Error(_));
        self.cursor = (index, if is_over { 0 } else { played + 1 });
        step
    }

    /// The next step of the entry that the latest matching prompt chose.
    pub(crate) fn answer(&mut self, wish: &Wish<'_>) -> Step {
        let entry_for = |prompt: &str| {
            let named = self
                .entries
                .iter()
                .find(|(when, _)| when.as_ref().is_some_and(|when| prompt.contains(when)));
            named.or(self.entries.iter().find(|(when, _)| when.is_none()))
        };
        let mut latest =
            wish.prompts.iter().zip(wish.cleared..wish.cleared + wish.prompts.len()).rev();
        let scripted = latest.find_map(|(prompt, number)| Some((number, entry_for(prompt)?)));
        let step = scripted.and_then(|(number, (_, steps))| {
            let played = if self.cursor.0 == number { self.cursor.1 } else { 0 };
            self.cursor = (number, played + 1);
            steps.get(played).cloned()
        });
        step.unwrap_or_else(|| plain_answer(wish, "OK."))
    }
}

/// What the model does when no script says.
pub(crate) fn plain_answer(wish: &Wish<'_>, text: &str) -> Step {
    match wish.restate {
        Some((answer, schema)) => Content::structured(sample::of(schema, answer)).into(),
        None => Step::text(text),
    }
}
