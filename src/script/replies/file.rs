//! Reads a replies file. `docs/replies.md` describes the notation.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Protocol,
    agent::model::Step,
    script::{agent_step::AgentStep, model_step},
};

/// The keys of a step that is the agent's, and not the model's.
const AGENT_KEYS: [&str; 8] =
    ["exit", "stderr", "frame", "hook", "cut", "eof", "stream_error", "response"];

pub(crate) struct RepliesFile {
    pub(super) entries: Vec<Entry>,
    /// Finds every `when` in one pass over a prompt.
    matcher: Option<AhoCorasick>,
    /// For each of the matcher's patterns, its entry.
    named: Vec<usize>,
    /// The entries without `when`.
    pub(super) defaults: Vec<usize>,
    pub version: Option<String>,
    pub is_logged_out: bool,
}

pub(super) struct Entry {
    pub line: usize,
    pub when: Option<String>,
    pub times: Option<u32>,
    pub is_optional: bool,
    pub moves: Vec<Move>,
}

#[derive(Clone)]
pub(super) enum Move {
    Model {
        step: Step,
        /// Takes the place of all that follows, if one of the step's calls is not allowed.
        if_denied: Option<Vec<Move>>,
    },
    Agent(Box<AgentStep>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenEntry {
    when: Option<String>,
    reply: Vec<Value>,
    times: Option<u32>,
    #[serde(default)]
    optional: bool,
    #[serde(rename = "note")]
    _note: Option<String>,
}

/// A line about the agent as a whole.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AboutTheAgent {
    version: Option<String>,
    logged_in: Option<bool>,
    #[serde(rename = "note")]
    _note: Option<String>,
}

impl RepliesFile {
    /// An error begins with its line number. An entry may be spread over several lines.
    pub(crate) fn parse(text: &str, protocol: Protocol) -> Result<Self, String> {
        let is_comment =
            |line: &str| line.trim_start().starts_with('#') || line.trim_start().starts_with("//");
        let text: String = text
            .split_inclusive('\n')
            .map(|line| if is_comment(line) { "\n" } else { line })
            .collect();
        let mut stream = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        let mut file = Self {
            entries: Vec::new(),
            matcher: None,
            named: Vec::new(),
            defaults: Vec::new(),
            version: None,
            is_logged_out: false,
        };
        let (mut line, mut counted) = (1, 0);
        loop {
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            let Some(value) = stream.next() else { break };
            line += text[counted..start].matches('\n').count();
            counted = start;
            let added = value
                .map_err(|error| error.to_string())
                .and_then(|value| file.add(value, line, protocol));
            added.map_err(|cause| format!("{line}: {cause}"))?;
        }
        let patterns = file.entries.iter().filter_map(|entry| entry.when.as_ref());
        // Every process builds it anew, and this kind is the quickest to build.
        let matcher =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(patterns);
        file.matcher = Some(matcher.map_err(|error| format!("{line}: {error}"))?);
        Ok(file)
    }

    fn add(&mut self, value: Value, line: usize, protocol: Protocol) -> Result<(), String> {
        if !value.is_object() {
            return Err("an entry is an object with `reply`, and perhaps `when`".to_owned());
        } else if value.get("version").or(value.get("logged_in")).is_some() {
            let AboutTheAgent { version, logged_in, .. } =
                serde_json::from_value(value).map_err(|error| error.to_string())?;
            if version.is_some() && protocol != Protocol::StreamJson {
                return Err(format!("{protocol} does not have a `version`"));
            }
            self.version = version.or(self.version.take());
            self.is_logged_out = logged_in.map_or(self.is_logged_out, |is_in| !is_in);
            return Ok(());
        }
        let WrittenEntry { when, reply, times, optional, .. } =
            serde_json::from_value(value).map_err(|error| error.to_string())?;
        if times == Some(0) {
            return Err("`times` is 0, so the entry would never be used".to_owned());
        }
        let indices = if when.is_some() { &mut self.named } else { &mut self.defaults };
        indices.push(self.entries.len());
        self.entries.push(Entry {
            line,
            when,
            times,
            is_optional: optional,
            moves: moves(reply, protocol)?,
        });
        Ok(())
    }

    /// The entries whose `when` is in the prompt, in the order of the file.
    pub(super) fn named_by(&self, prompt: &str) -> Vec<usize> {
        let found = self.matcher.iter().flat_map(|matcher| matcher.find_overlapping_iter(prompt));
        let entries: std::collections::BTreeSet<_> =
            found.map(|found| self.named[found.pattern()]).collect();
        entries.into_iter().collect()
    }

    /// Why a real CLI cannot be made to play it.
    pub(crate) fn needs_the_stand_in(&self) -> Option<&'static str> {
        let is_about_the_cli = self.version.is_some() || self.is_logged_out;
        let in_header =
            is_about_the_cli.then_some("a real CLI has its own version, and is given a key");
        in_header.or_else(|| self.entries.iter().find_map(|entry| beyond_a_real_cli(&entry.moves)))
    }
}

fn beyond_a_real_cli(moves: &[Move]) -> Option<&'static str> {
    moves.iter().find_map(|next| match next {
        Move::Model { step, if_denied } => {
            model_step::beyond_a_real_cli(step).or_else(|| beyond_a_real_cli(if_denied.as_deref()?))
        }
        Move::Agent(step) => (step.frame.is_some() || step.hook.is_some())
            .then_some("a real CLI cannot be made to write literal frames"),
    })
}

fn moves(steps: Vec<Value>, protocol: Protocol) -> Result<Vec<Move>, String> {
    let numbered = |(step, number)| {
        one_move(step, protocol).map_err(|cause| format!("step {number}: {cause}"))
    };
    let mut moves: Vec<_> = steps.into_iter().zip(1..).map(numbered).collect::<Result<_, _>>()?;
    // The turn stays open for a moment, for the agent's steps that follow its answer.
    for index in 1..moves.len() {
        if let [Move::Model { step: Step::Message(blocks), .. }, Move::Agent(_)] =
            &mut moves[index - 1..=index]
        {
            for block in blocks.iter_mut() {
                block.lingers = block.lingers.max(1);
            }
        }
    }
    Ok(moves)
}

fn one_move(mut step: Value, protocol: Protocol) -> Result<Move, String> {
    if let Some(key) = AGENT_KEYS.into_iter().find(|key| step.get(key).is_some()) {
        return agent_step(key, step, protocol).map(|step| Move::Agent(step.into()));
    }
    let blocks = match &mut step {
        Value::Array(blocks) => &mut blocks[..],
        step if step["message"].is_array() => {
            step["message"].as_array_mut().map_or(&mut [][..], Vec::as_mut_slice)
        }
        step => std::slice::from_mut(step),
    };
    let calls = blocks
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .filter(|block| block.contains_key("tool"));
    let branches: Vec<_> = calls.filter_map(|call| call.shift_remove("if_denied")).collect();
    let if_denied = match branches.into_iter().next() {
        Some(Value::Array(steps)) => {
            Some(moves(steps, protocol).map_err(|cause| format!("`if_denied`: {cause}"))?)
        }
        Some(_) => return Err("`if_denied` is a list of steps".to_owned()),
        None => None,
    };
    let step = model_step::parse(&step)?;
    model_step::check(&step, protocol)?;
    Ok(Move::Model { step, if_denied })
}

fn agent_step(key: &str, mut step: Value, protocol: Protocol) -> Result<AgentStep, String> {
    let fields = step.as_object_mut().into_iter().flat_map(|fields| {
        fields.shift_remove("note");
        fields.keys()
    });
    let belongs = |other: &str| AGENT_KEYS.contains(&other) || (key, other) == ("hook", "input");
    if let Some(stray) = fields.into_iter().find(|other| !belongs(other)) {
        return Err(format!("`{stray}` does not go with `{key}`"));
    }
    let step: AgentStep =
        serde_json::from_value(step).map_err(|error| format!("`{key}`: {error}"))?;
    if !step.suits(protocol) || (step.cut && protocol == Protocol::StreamJson) {
        Err(format!("{protocol} does not have `{key}`"))
    } else if step.frame.as_ref().is_some_and(|frame| !frame["type"].is_string()) {
        Err("a `frame` needs a string `type`".to_owned())
    } else {
        Ok(step)
    }
}
