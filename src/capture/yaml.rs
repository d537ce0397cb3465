//! YAML, which is read as the JSON that it stands for, with every value on its own line.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use super::{exchange, sse::Sse};

/// Aliases may make a document this many times larger, and no more.
const MOST_GROWTH: usize = 16;
const DEEPEST: usize = 127;

/// Whether a line at the margin could belong to a YAML cassette. One with JSON on it is a log's.
pub(super) fn may_hold(line: &[u8]) -> bool {
    let is_key = |text: &[u8]| {
        let length = text
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
            .count();
        length > 0 && matches!(text[length..], [b':'] | [b':', b' ', ..])
    };
    let (line, has_json) = (line.trim_ascii_end(), memchr::memmem::find(line, b"{\"").is_some());
    match line {
        [] | [b'#' | b'%', ..] | b"---" | b"..." | b"-" | [b'\''] => true,
        _ => !has_json && !Sse::owns(line) && (line.starts_with(b"- ") || is_key(line)),
    }
}

struct Open {
    closer: char,
    members: usize,
    start: usize,
    anchor: usize,
}

/// Each document, with the line on which it starts. The error names a line and a cause.
pub(super) fn to_json(yaml: &str) -> Result<Vec<(usize, String)>, (usize, String)> {
    let (mut documents, mut json, mut line) = (Vec::new(), String::new(), 1);
    let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::new());
    let mut first_line = 1;
    let mut room = MOST_GROWTH * yaml.len();
    for event in Parser::new_from_str(yaml) {
        let (event, span) =
            event.map_err(|error| (error.marker().line(), error.info().to_owned()))?;
        let refuse = |cause: &str| (span.start.line(), cause.to_owned());
        let mut is_key = false;
        if matches!(
            event,
            Event::Scalar(..)
                | Event::Alias(_)
                | Event::SequenceStart(..)
                | Event::MappingStart(..)
        ) {
            match open.last_mut() {
                Some(parent) => {
                    is_key = parent.closer == '}' && parent.members % 2 == 0;
                    json += if parent.closer == '}' && !is_key {
                        ":"
                    } else if parent.members > 0 {
                        ","
                    } else {
                        ""
                    };
                    parent.members += 1;
                }
                None => {
                    first_line = span.start.line();
                    line = span.start.line();
                }
            }
            json += &"\n ".repeat(span.start.line().saturating_sub(line));
            line = line.max(span.start.line());
        }
        let start = json.len();
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_binary = tag.as_ref().is_some_and(|tag| tag.suffix == "binary");
                let text =
                    is_binary.then(|| exchange::unpack(&text)).flatten().map_or(text, Into::into);
                json += &if style == ScalarStyle::Plain && !is_key && tag.is_none() {
                    plain(&text)
                } else {
                    text.into()
                }
                .to_string();
                anchors.insert(anchor, start..json.len());
            }
            Event::Alias(anchor) => {
                let known = anchors
                    .get(&anchor)
                    .cloned()
                    .ok_or_else(|| refuse("an alias refers to itself"))?;
                room = room
                    .checked_sub(known.len())
                    .ok_or_else(|| refuse("its aliases make it too large"))?;
                json += &json[known].replace('\n', "");
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() >= DEEPEST => {
                return Err(refuse("it nests too deeply"));
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let (opener, closer) =
                    if matches!(event, Event::MappingStart(..)) { ('{', '}') } else { ('[', ']') };
                json.push(opener);
                open.push(Open { closer, members: 0, start, anchor });
            }
            Event::SequenceEnd | Event::MappingEnd
                if let Some(Open { closer, start, anchor, .. }) = open.pop() =>
            {
                json.push(closer);
                anchors.insert(anchor, start..json.len());
            }
            Event::DocumentEnd => {
                anchors.clear();
                documents.push((first_line, std::mem::take(&mut json)));
            }
            _ => {}
        }
    }
    Ok(documents)
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" => Value::Null,
        _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    }
}
