//! What all the processes of one scenario share.

use std::time::Instant;

use serde_json::{Map, Value};

use super::continuity::Continuity;
use crate::{
    agent::{
        Millis,
        cli::{Conversation, Setup},
        model, sample,
    },
    gate::user::RESTATED,
    script::{agent_step::Split, replies, scenario::Scenario},
    transport::{self, stdio::Start},
};

#[derive(Default)]
pub(super) struct World {
    pub now: Millis,
    pub sessions: Vec<Conversation>,
    pub continuity: Continuity,
    /// How many processes have a capture.
    pub captures: usize,
    /// The command lines that no step has claimed, and those that are ruled out.
    pub starts: Vec<Vec<String>>,
    pub unwanted_starts: Vec<Vec<String>>,
    pub is_dictated: bool,
    pub is_about_frames: bool,
    /// The words of a first prompt that only matter if the host uses them.
    pub first_prompt: Option<String>,
    /// For each, the fields that pick a frame, and those to set in it.
    pub patches: Vec<(Value, Map<String, Value>)>,
    /// Every line that has this is written in two.
    pub split: Option<Split>,
    /// Until the host is next awaited, all goes out in one write.
    pub holds_output: bool,
    pub has_fed_model: bool,
    /// Since when the user has waited for the host to read.
    pub reading_since: Option<Instant>,
    pub preempts: bool,
    flags: Vec<String>,
    allowed_flags: Vec<String>,
    plain_answers: usize,
}

impl World {
    pub(super) fn new(scenario: &Scenario, allowed_flags: Vec<String>) -> Self {
        Self {
            now: transport::now(),
            is_dictated: scenario.is_dictated,
            is_about_frames: scenario.is_about_frames(),
            first_prompt: scenario.first_prompt().map(Into::into),
            preempts: scenario.terms.preempt,
            flags: scenario.terms.flags.clone(),
            allowed_flags,
            ..Self::default()
        }
    }

    pub(super) fn setup(&self, start: Start) -> Setup {
        let mut setup = start.setup();
        let end_of_flags =
            setup.argv.iter().position(|word| word == "--").unwrap_or(setup.argv.len());
        setup.argv.splice(end_of_flags..end_of_flags, self.flags.iter().cloned());
        Setup {
            preempts: self.preempts,
            allowed_flags: self.allowed_flags.clone(),
            is_dictated: self.is_dictated,
            ..setup
        }
    }

    /// No two are alike, so that one is never taken for another, or for a repeat.
    pub(super) fn plain_answer(&mut self, wish: &model::Wish<'_>) -> model::Step {
        self.plain_answers += 1;
        match wish.restate {
            Some((answer, schema)) => model::Content::structured(in_schema(schema, answer)).into(),
            None => replies::plain_answer(
                wish,
                &format!("Note {} has nothing to add.", self.plain_answers),
            ),
        }
    }
}

pub(super) fn in_schema(schema: &Value, answer: &str) -> Value {
    sample::of(schema, &format!("{answer} {RESTATED}"))
}

/// Whether the words stand in a row, where `--flag=value` counts as two.
pub(super) fn has_words(argv: &[String], words: &[String]) -> bool {
    fn divided(words: &[String]) -> Vec<&str> {
        words
            .iter()
            .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='))
            .collect()
    }
    let words = divided(words);
    words.is_empty() || divided(argv).windows(words.len()).any(|row| row == words)
}
