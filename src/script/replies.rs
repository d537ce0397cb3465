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
