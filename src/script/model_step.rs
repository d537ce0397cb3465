//! The notation for what the model does, which replies files and scenarios share.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{
    Millis,
    model::{Asks, Block, Content, Step, ToolUse},
};

/// Each kind of step or block, and the keys that may go with it.
const KINDS: [(&str, &[&str]); 11] = [
    ("text", &["stall", "lingers", "grade"]),
    ("thinking", &["stall"]),
    ("structured", &["stall"]),
    (
        "tool",
        &[
            "stall",
            "id",
            "input",
            "asks",
            "denied",
            "expires",
            "takes",
            "stops_in",
            "fails",
            "result",
            "background",
            "reply",
        ],
    ),
    ("message", &[]),
    ("wait", &[]),
    ("retry", &["after"]),
    ("error", &[]),
    ("compact", &[]),
    ("rate_limit", &[]),
    ("stop", &[]),
];

/// Long enough for the turn that started it to end first.
const BACKGROUND_TAKES: Millis = 500;

pub(crate) fn parse(step: &Value) -> Result<Step, String> {
    if let Some(blocks) = step.as_array() {
        return blocks.iter().map(block).collect::<Result<_, _>>().map(Step::Message);
    }
    let status = |key| match need(step, key)? {
        status @ 400..=599 => Ok(status),
        other => Err(format!("`{key}` is {other}, which is no HTTP error status")),
    };
    Ok(match kind_of(step)? {
        "message" => parse(&need::<Vec<Value>>(step, "message")?.into())?,
        "wait" => Step::Wait(need(step, "wait")?),
        "retry" => Step::Retry { status: status("retry")?, after: get(step, "after")? },
        "error" => Step::Error(status("error")?),
        "compact" => Step::Compact(need(step, "compact")?),
        "rate_limit" => Step::RateLimit(need(step, "rate_limit")?),
        "stop" => Step::Stop(need(step, "stop")?),
        _ => Step::Message(vec![block(step)?]),
    })
}

pub(super) fn parse_all(steps: &[Value]) -> Result<Vec<Step>, String> {
    let numbered = |(step, number)| parse(step).map_err(|cause| format!("step {number}: {cause}"));
    steps.iter().zip(1..).map(numbered).collect()
}

fn kind_of(step: &Value) -> Result<&'static str, String> {
    let fields = step.as_object().ok_or("a step is an object, or a list of blocks")?;
    let names = || KINDS.map(|(kind, _)| format!("`{kind}`")).join(", ");
    let found = KINDS.into_iter().find(|(kind, _)| fields.contains_key(*kind));
    let (kind, others) = found.ok_or_else(|| format!("a step needs one of {}", names()))?;
    match fields
        .keys()
        .find(|key| ![kind, "note"].contains(&key.as_str()) && !others.contains(&key.as_str()))
    {
        Some(stray) => Err(format!("`{stray}` does not go with `{kind}`")),
        None => Ok(kind),
    }
}

fn need<'a, T: Deserialize<'a>>(step: &'a Value, key: &str) -> Result<T, String> {
    T::deserialize(&step[key]).map_err(|error| format!("`{key}`: {error}"))
}

fn get<'a, T: Deserialize<'a>>(step: &'a Value, key: &str) -> Result<Option<T>, String> {
    need(step, key)
}

fn block(step: &Value) -> Result<Block, String> {
    let content = match kind_of(step)? {
        "text" => Content::Text(need(step, "text")?),
        "thinking" => Content::Thinking(need(step, "thinking")?),
        "structured" => Content::structured(step["structured"].clone()),
        "tool" => Content::Tool(tool(step)?.into()),
        kind => return Err(format!("`{kind}` is a step of its own, and no block of a message")),
    };
    Ok(Block {
        content,
        stall: get(step, "stall")?.unwrap_or(0),
        lingers: get(step, "lingers")?.unwrap_or(0),
        grade: get(step, "grade")?,
    })
}

fn tool(step: &Value) -> Result<ToolUse, String> {
    let background = get(step, "background")?.unwrap_or(false);
    let reply = get::<Vec<Value>>(step, "reply")?.map(|steps| parse_all(&steps)).transpose();
    Ok(ToolUse {
        id: get(step, "id")?.unwrap_or_default(),
        name: need(step, "tool")?,
        input: get::<serde_json::Map<_, _>>(step, "input")?.map_or(json!({}), Value::from),
        asks: match &step["asks"] {
            Value::Null | Value::Bool(false) => Asks::Never,
            Value::Bool(true) => Asks::UnlessGranted,
            always if always == "always" => Asks::Always,
            _ => return Err("`asks` is true, false or \"always\"".to_owned()),
        },
        denied: get(step, "denied")?.unwrap_or(false),
        expires: get(step, "expires")?,
        takes: get(step, "takes")?.unwrap_or(if background { BACKGROUND_TAKES } else { 0 }),
        stops_in: get(step, "stops_in")?.unwrap_or(0),
        fails: get(step, "fails")?.unwrap_or(false),
        result: get(step, "result")?,
        background,
        reply: reply.map_err(|cause| format!("`reply`: {cause}"))?,
    })
}
