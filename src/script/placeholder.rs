//! Words in a scenario that stand for something else.

use serde_json::Value;

use crate::agent::cli::HALF;

/// `$FILL:N` stands for N bytes of text.
pub(crate) fn filler(text: &str) -> Option<String> {
    const MOST: usize = 48 << 20;
    let length: usize = text.strip_prefix("$FILL:")?.parse().ok()?;
    Some("0123456789abcde ".chars().cycle().take(length.min(MOST)).collect())
}

/// Replaces each placeholder with its live value. One that has none is left out of its container.
pub(crate) fn bind(value: &Value, live: &impl Fn(&str) -> Option<Option<String>>) -> Option<Value> {
    Some(match value {
        Value::String(text) => match text.strip_prefix('$').and_then(live) {
            Some(bound) => bound?.into(),
            None => filler(text).unwrap_or_else(|| text.replace("$HALF", &HALF.to_string())).into(),
        },
        Value::Array(items) => items.iter().filter_map(|item| bind(item, live)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), bind(field, live)?)))
            .collect(),
        _ => value.clone(),
    })
}
