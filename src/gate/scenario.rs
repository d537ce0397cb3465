//! A scenario: a capture whose records are a script. `docs/scenarios.md` describes the notation.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Outcome, Protocol,
    cases::{CASES, files_in, read_text},
};

/// What a scenario can need, and `--require` can name.
pub(crate) const NEEDS: [&str; 9] = [
    "adapter",
    "follow_up",
    "interrupt",
    "ask",
    "custom_tool",
    "picked_up",
    "outcome",
    "async_tools",
    "preempt",
];

pub(crate) struct Scenario {
    pub name: String,
    pub note: String,
    pub protocol: Protocol,
    pub needs: Vec<String>,
    /// It asks for more than the protocol does, so its findings only warn.
    pub(super) is_robustness: bool,
    /// Rules that the stand-in breaks on purpose.
    pub(super) breaks: Vec<String>,
    pub(super) steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Header {
    protocol: Protocol,
    #[serde(default)]
    note: String,
    scenario: Terms,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Terms {
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    robustness: bool,
}

pub(super) enum Step {
    /// The user acts.
    Op(Op),
    /// The user waits to see something.
    Sees(Sight),
    Host(HostStep),
    Agent(AgentStep),
}

#[derive(Clone, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Op {
    Send {
        id: String,
    },
    DefineOutcome {
        id: String,
    },
    Interrupt {},
    Decide {
        id: String,
        allow: bool,
        message: Option<String>,
    },
    ToolResult {
        id: String,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "ev", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Sight {
    TurnEnd { of: Vec<String>, outcome: Outcome },
    PickedUp { id: String },
    Ask { id: String },
    AskClosed { id: String },
    ToolCall { id: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum HostStep {
    /// Waits for a frame that has all of these fields.
    Frame(Map<String, Value>),
    /// From here on, such a frame is a failure.
    Never(Map<String, Value>),
    /// Waits until the host streams or polls again.
    Listens(bool),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentStep {
    pub frame: Option<Value>,
    pub text: Option<String>,
    pub stderr: Option<String>,
    pub exit: Option<u8>,
    /// Ends every stream cleanly.
    pub eof: bool,
    /// Breaks every connection: at the split if there is one, so that the rest never comes.
    pub cut: bool,
    pub split: Option<Split>,
    /// Milliseconds to wait at the split, or else before the frame.
    pub stall: Option<u16>,
    /// Goes out in one write with the next frame.
    pub hold: bool,
    /// What the next send gets in place of its reply.
    pub response: Option<Failure>,
    pub set: Settings,
    pub expect: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(super) enum Split {
    AtByte(usize),
    /// After the first byte of this text.
    Inside(String),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Failure {
    /// Without one, the connection is cut.
    pub status: Option<u16>,
    /// The events are recorded all the same.
    #[serde(default)]
    pub stored: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub page_size: Option<usize>,
    pub crlf: Option<bool>,
    pub async_tools: Option<bool>,
    /// The next description of the running session still says that it is idle.
    pub lag: Option<bool>,
}

impl AgentStep {
    /// The bytes before the split, and those after it.
    pub(super) fn divide<'a>(&self, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let at = match &self.split {
            Some(Split::AtByte(offset)) => *offset,
            Some(Split::Inside(text)) => {
                memchr::memmem::find(bytes, text.as_bytes()).map_or(0, |at| at + 1)
            }
            None => 0,
        };
        bytes.split_at(at.min(bytes.len()))
    }

    pub(super) fn pause(&self) -> Option<u16> {
        const LONG_ENOUGH_TO_BE_READ: u16 = 25;
        self.stall.or(self.split.as_ref().map(|_| LONG_ENOUGH_TO_BE_READ))
    }

    fn suits(&self, protocol: Protocol) -> bool {
        let Settings { page_size, crlf, async_tools, lag } = self.set;
        let sets = page_size.is_some() || crlf.or(async_tools).or(lag).is_some();
        match protocol {
            Protocol::StreamJson => !(self.eof || self.response.is_some() || sets),
            Protocol::ManagedAgents => self.stderr.is_none() && self.exit.is_none(),
        }
    }
}

impl Scenario {
    pub(crate) fn built_in(protocol: Protocol) -> Result<Vec<Self>, String> {
        let folder = format!("hosts/{protocol}/");
        let named = |(path, text): &(&'static str, &'static str)| {
            Some((path.strip_prefix(&folder)?.strip_suffix(".jsonl")?, *text))
        };
        CASES
            .iter()
            .filter_map(named)
            .map(|(name, text)| Self::parse(name, text).map_err(|error| format!("{name}:{error}")))
            .collect()
    }

    /// The scenarios of one protocol in a folder, which may also hold transcript cases.
    pub(crate) fn in_folder(folder: &Path, protocol: Protocol) -> Result<Vec<Self>, String> {
        let mut scenarios = Vec::new();
        for (name, path) in files_in(folder).map_err(|error| error.to_string())? {
            let text = read_text(&path).map_err(|error| error.to_string())?;
            let header = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
            if !serde_json::from_str(header)
                .is_ok_and(|header: Value| header.get("scenario").is_none())
            {
                let scenario = Self::parse(&name, &text)
                    .map_err(|error| format!("{}:{error}", path.display()))?;
                scenarios.extend((scenario.protocol == protocol).then_some(scenario));
            }
        }
        match scenarios.is_empty() {
            true => Err(format!("{} holds no {protocol} scenario (NAME.jsonl)", folder.display())),
            false => Ok(scenarios),
        }
    }

    /// An error begins with its line number.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut lines = text.split('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let (header, first) = lines.next().unwrap_or(("", 1));
        let Header { protocol, note, scenario: terms } =
            serde_json::from_str(header).map_err(|error| format!("{first}: {error}"))?;
        if let Some(need) = terms.needs.iter().find(|need| !NEEDS.contains(&need.as_str())) {
            return Err(format!(
                "{first}: unknown need `{need}`, expected one of {}",
                NEEDS.join(", ")
            ));
        }
        let mut scenario = Self {
            name: name.to_owned(),
            note,
            protocol,
            needs: terms.needs,
            is_robustness: terms.robustness,
            breaks: Vec::new(),
            steps: Vec::new(),
        };
        for (line, number) in lines {
            scenario.add(line).map_err(|error| format!("{number}: {error}"))?;
        }
        match scenario.sends().count() {
            0 => {
                return Err(format!(
                    "{first}: the user never sends, so the host would not be tested"
                ));
            }
            1 => {}
            _ => scenario.needs.push("adapter".to_owned()),
        }
        Ok(scenario)
    }

    fn sends(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter_map(|step| match step {
            Step::Op(Op::Send { id } | Op::DefineOutcome { id }) => Some(id),
            _ => None,
        })
    }

    fn add(&mut self, line: &str) -> Result<(), Box<dyn std::error::Error>> {
        let mut record: Map<String, Value> = serde_json::from_str(line)?;
        let from = record.shift_remove("from").unwrap_or_default();
        record.retain(|key, _| key != "note" && key != "t");
        let step = match from.as_str() {
            Some("user") if record.contains_key("op") => {
                Step::Op(serde_json::from_value(record.into())?)
            }
            Some("user") => Step::Sees(serde_json::from_value(record.into())?),
            Some("host") => Step::Host(serde_json::from_value(record.into())?),
            Some("agent") => Step::Agent(serde_json::from_value(record.into())?),
            _ => return Err("`from` is not `user`, `host` or `agent`".into()),
        };
        match &step {
            Step::Agent(step) if !step.suits(self.protocol) => {
                return Err(format!("{} has no such step", self.protocol).into());
            }
            Step::Agent(AgentStep { frame: Some(frame), .. }) if !frame["type"].is_string() => {
                return Err("a `frame` needs a string `type`; use `text` for anything else".into());
            }
            Step::Agent(step) => self.breaks.extend(step.expect.iter().cloned()),
            Step::Op(Op::Interrupt {}) => self.needs.push("interrupt".to_owned()),
            Step::Op(Op::DefineOutcome { .. }) => self.needs.push("outcome".to_owned()),
            Step::Sees(Sight::TurnEnd { of, .. }) => {
                if let Some(unknown) = of.iter().find(|id| !self.sends().any(|sent| sent == *id)) {
                    return Err(format!("the user has not sent `{unknown}`").into());
                }
            }
            _ => {}
        }
        self.steps.push(step);
        Ok(())
    }
}

/// Whether `value` has all that `pattern` has.
pub(super) fn matches(pattern: &Value, value: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(key, field)| matches(field, &value[key])),
        _ => pattern == value,
    }
}

/// Adds whatever `frame` leaves out, at any depth.
pub(super) fn fill(frame: &mut Value, defaults: Value) {
    if let (Value::Object(fields), Value::Object(defaults)) = (frame, defaults) {
        for (key, default) in defaults {
            match fields.get_mut(&key) {
                Some(own) => fill(own, default),
                None => drop(fields.insert(key, default)),
            }
        }
    }
}

/// `$FILL:N` stands for N bytes of text.
pub(super) fn filler(text: &str) -> Option<String> {
    const MOST: usize = 48 << 20;
    let length: usize = text.strip_prefix("$FILL:")?.parse().ok()?;
    Some("0123456789abcde ".chars().cycle().take(length.min(MOST)).collect())
}

/// Replaces each placeholder with its live value. One that has none is left out of its container.
pub(super) fn bind(value: &Value, live: &impl Fn(&str) -> Option<Option<String>>) -> Option<Value> {
    Some(match value {
        Value::String(text) => match text.strip_prefix('$').and_then(live) {
            Some(bound) => bound?.into(),
            None => filler(text).map_or_else(|| value.clone(), Value::from),
        },
        Value::Array(items) => items.iter().filter_map(|item| bind(item, live)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), bind(field, live)?)))
            .collect(),
        _ => value.clone(),
    })
}
