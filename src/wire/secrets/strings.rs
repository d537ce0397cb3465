//! Rewrites the strings of a JSON text, and leaves every other byte as it is.
//!
//! It takes any text, since a secret can also sit in a line that is cut short, or inside a log message.

use std::borrow::Cow;

use crate::wire::json;

/// Stands in a path for the items of an array.
const ITEM: &str = "[]";

/// Calls `change` with the path and the value of each string that is no key.
pub(super) fn rewrite<'a>(
    text: &'a str,
    mut change: impl FnMut(&[&str], &str) -> Option<String>,
) -> Cow<'a, str> {
    let (mut path, mut rewritten, mut copied, mut at) = (Vec::new(), String::new(), 0, 0);
    while let Some(offset) = text[at..].find(['"', '{', '}', '[', ']']) {
        at += offset + 1;
        match text.as_bytes()[at - 1] {
            b'{' => path.push(""),
            b'[' => path.push(ITEM),
            b'}' | b']' => {
                path.pop();
            }
            _ => {
                let spelling = &text[at..at + string_length(&text.as_bytes()[at..])];
                let start = at;
                let end = at + spelling.len();
                at = text.len().min(end + 1);
                if text[at..].trim_start().starts_with(':') {
                    if let Some(key) = path.last_mut() {
                        *key = spelling;
                    }
                } else if let Some(new) =
                    change(&path[path.len().saturating_sub(DEEPEST)..], &decode(spelling))
                {
                    let quoted = serde_json::Value::from(new).to_string();
                    rewritten.extend([&text[copied..start], &quoted[1..quoted.len() - 1]]);
                    copied = end;
                }
            }
        }
    }
    if copied == 0 { text.into() } else { (rewritten + &text[copied..]).into() }
}

/// Only this much of a path is looked at, so that deep nesting costs no more than its length.
const DEEPEST: usize = 32;

/// Up to the closing quote, or else to the end.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + offset] == b'"' {
            return at + offset;
        }
        at += offset + 2;
    }
    bytes.len()
}

fn decode(spelling: &str) -> Cow<'_, str> {
    let parse = || {
        let quoted = format!("\"{spelling}\"");
        json::parse(quoted.as_bytes(), |parsed| Some(parsed.json.str()?.into_owned())).ok()?
    };
    spelling.contains('\\').then(parse).flatten().map_or(spelling.into(), Cow::Owned)
}
