//! The notation for what the model does, which replies files and scenarios share.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Protocol,
    agent::{
        Millis,
        model::{Asks, Block, Content, Step, Stop, ToolUse},
        service::is_error_type,
    },
};

/// Each kind of step or block, and the keys that may go with it.
const KINDS: [(&str, &[&str]); 11] = [
    ("error", &["text"]),
    ("text", &["stall", "usage", "lingers", "grade"]),
    ("thinking", &["stall", "usage"]),
    ("structured", &["stall", "usage"]),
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
            "acts",
            "usage",
            "result",
            "background",
            "reply",
        ],
    ),
    ("message", &[]),
    ("wait", &[]),
    ("retry", &["after"]),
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
        "error" if let Some(kind) = step["error"].as_str() => {
            if is_error_type(kind) {
                Step::ServiceError { kind: kind.to_owned(), text: get(step, "text")? }
            } else {
                return Err(format!(
                    "`error` is `{kind}`, which is neither a status nor a type of `session.error`"
                ));
            }
        }
        "error" => Step::Error { status: status("error")?, text: get(step, "text")? },
        "compact" => Step::Compact(need(step, "compact")?),
        "rate_limit" => Step::RateLimit(need(step, "rate_limit")?),
        "stop" => Step::Stop(need(step, "stop")?),
        _ => Step::Message(vec![block(step)?]),
    })
}

fn parse_all(steps: &[Value]) -> Result<Vec<Step>, String> {
    let numbered = |(step, number)| parse(step).map_err(|cause| format!("step {number}: {cause}"));
    steps.iter().zip(1..).map(numbered).collect()
}

/// Looks through the step, and through those of its subagents.
fn find<T>(step: &Step, chosen: &impl Fn(&Step) -> Option<T>) -> Option<T> {
    let blocks = if let Step::Message(blocks) = step { &blocks[..] } else { &[] };
    let of_subagent = |block: &Block| match &block.content {
        Content::Tool(call) => call.reply.iter().flatten().find_map(|step| find(step, chosen)),
        _ => None,
    };
    chosen(step).or_else(|| blocks.iter().find_map(of_subagent))
}

/// Refuses a step that the protocol lacks.
pub(super) fn check(step: &Step, protocol: Protocol) -> Result<(), String> {
    let lacked = find(step, &|step| match (step, protocol) {
        (Step::Stop(Stop::Budget | Stop::Terminated | Stop::Deleted), Protocol::StreamJson) => {
            Some("that kind of `stop`")
        }
        (Step::ServiceError { .. }, Protocol::StreamJson) => Some("an `error` that is no status"),
        (Step::Stop(Stop::MaxTokens), Protocol::ManagedAgents) => Some("a `stop` at `max_tokens`"),
        (Step::RateLimit(_), Protocol::ManagedAgents) => Some("`rate_limit`"),
        _ => None,
    });
    lacked.map_or(Ok(()), |what| Err(format!("{protocol} does not have {what}")))
}

/// Why a real CLI cannot be made to take the step.
pub(super) fn beyond_a_real_cli(step: &Step) -> Option<&'static str> {
    find(step, &|step| match step {
        Step::Compact(_) => Some("a real CLI decides by itself when to compact"),
        Step::RateLimit(_) => Some("a real CLI with an API key has no rate limit to report"),
        _ => step
            .calls()
            .any(|call| call.expires.is_some())
            .then_some("a real CLI cannot be made to withdraw a prompt"),
    })
}

/// Whether it gives a result that no staged call could have.
pub(super) fn gives_a_result(step: &Step) -> bool {
    let has_one =
        |call: &ToolUse| call.result.as_ref().is_some_and(|result| result[0]["type"] != "image");
    find(step, &|step| step.calls().any(has_one).then_some(())).is_some()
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
        tokens: get(step, "usage")?,
    })
}

fn tool(step: &Value) -> Result<ToolUse, String> {
    let background = get(step, "background")?.unwrap_or(false);
    let reply = get::<Vec<Value>>(step, "reply")?.map(|steps| parse_all(&steps)).transpose();
    let acts = get(step, "acts")?.unwrap_or(false);
    let edits = matches!(step["tool"].as_str(), Some("Write" | "Edit" | "write" | "edit"));
    if acts && !(edits && step["input"]["file_path"].is_string()) {
        return Err("`acts` is for a `Write` or an `Edit` whose input has a `file_path`".to_owned());
    }
    Ok(ToolUse {
        acts,
        id: get(step, "id")?.unwrap_or_default(),
        name: need(step, "tool")?,
        input: get::<serde_json::Map<_, _>>(step, "input")?.map_or(json!({}), Value::from),
        asks: match &step["asks"] {
            Value::Null => Asks::AsUsual,
            Value::Bool(false) => Asks::Never,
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
