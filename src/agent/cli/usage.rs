//! Tokens and cost, estimated from the length of what is said.

use std::{collections::BTreeMap, ops::AddAssign};

use serde_json::{Value, json};

use super::catalogue::CONTEXT_WINDOW;
use crate::agent::model;

const SYSTEM_PROMPT_TOKENS: u64 = 100;
const SHORTEST_ANSWER: u64 = 12;
const CENTS_PER_MILLION: Tokens =
    Tokens { input: 400, output: 2000, cache_written: 500, cache_read: 40 };

#[derive(Clone, Copy, Default)]
pub(super) struct Tokens {
    pub input: u64,
    pub output: u64,
    cache_written: u64,
    cache_read: u64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            input: self.input + more.input,
            output: self.output + more.output,
            cache_written: self.cache_written + more.cache_written,
            cache_read: self.cache_read + more.cache_read,
        };
    }
}

impl Tokens {
    pub(super) fn total(self) -> u64 {
        self.input + self.output
    }

    fn cost(self) -> f64 {
        let rate = CENTS_PER_MILLION;
        let cached = self.cache_written * rate.cache_written + self.cache_read * rate.cache_read;
        (self.input * rate.input + self.output * rate.output + cached) as f64 / 1e8
    }

    /// As the Messages API reports it.
    pub(super) fn usage(self) -> Value {
        json!({
            "input_tokens": self.input, "output_tokens": self.output,
            "cache_creation_input_tokens": self.cache_written, "cache_read_input_tokens": self.cache_read,
            "cache_creation": { "ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": self.cache_written },
            "output_tokens_details": { "thinking_tokens": 0 },
            "server_tool_use": { "web_search_requests": 0, "web_fetch_requests": 0 },
            "service_tier": "standard", "inference_geo": "", "iterations": [], "speed": "standard",
            "fallback_credit": null,
        })
    }
}

/// The account of one conversation in one process.
#[derive(Default)]
pub(super) struct Usage {
    by_model: BTreeMap<String, Tokens>,
    history: u64,
}

pub(super) fn tokens_in(characters: usize) -> u64 {
    characters.div_ceil(4) as u64
}

impl Usage {
    pub(super) fn context(&self) -> u64 {
        SYSTEM_PROMPT_TOKENS + self.history
    }

    pub(super) fn remember(&mut self, text: &str) {
        self.history += tokens_in(text.len());
    }

    pub(super) fn compact(&mut self, summary: &str) {
        self.history = tokens_in(summary.len());
    }

    /// Pays for one answer of this length, unless the script has `given` its tokens.
    pub(super) fn charge(
        &mut self,
        model: &str,
        characters: usize,
        given: Option<model::Tokens>,
    ) -> Tokens {
        let output = tokens_in(characters).max(SHORTEST_ANSWER);
        let tokens = match given {
            Some(given) => Tokens {
                input: given.input_tokens.into(),
                output: given.output_tokens.into(),
                cache_written: given.cache_creation_input_tokens.into(),
                cache_read: given.cache_read_input_tokens.into(),
            },
            None => Tokens { input: self.context(), output, ..Tokens::default() },
        };
        *self.by_model.entry(model.to_owned()).or_default() += tokens;
        self.history += output;
        tokens
    }

    pub(super) fn cost(&self) -> f64 {
        let mut all = Tokens::default();
        for tokens in self.by_model.values() {
            all += *tokens;
        }
        all.cost()
    }

    pub(super) fn by_model(&self) -> Value {
        let entry = |tokens: &Tokens| {
            json!({
                "inputTokens": tokens.input, "outputTokens": tokens.output,
                "cacheReadInputTokens": tokens.cache_read, "cacheCreationInputTokens": tokens.cache_written, "webSearchRequests": 0,
                "costUSD": tokens.cost(), "contextWindow": CONTEXT_WINDOW, "maxOutputTokens": 128_000,
            })
        };
        self.by_model.iter().map(|(model, tokens)| (model.clone(), entry(tokens))).collect()
    }

    pub(super) fn summary(&self) -> String {
        let line = |(model, tokens): (&String, &Tokens)| {
            format!("\n  {model}: {} input, {} output", tokens.input, tokens.output)
        };
        let models: String = self.by_model.iter().map(line).collect();
        format!("Estimated cost: ${:.4}{models}", self.cost())
    }
}
