//! Small helpers for owned JSON values.

use serde_json::Value;

/// Empty unless the value is a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless the value is an array.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `value` has all that `pattern` has.
pub(crate) fn matches(pattern: &Value, value: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(key, field)| matches(field, &value[key])),
        _ => pattern == value,
    }
}

/// Adds whatever `frame` leaves out, at any depth.
pub(crate) fn fill(frame: &mut Value, defaults: Value) {
    if let (Value::Object(fields), Value::Object(defaults)) = (frame, defaults) {
        for (key, default) in defaults {
            match fields.get_mut(&key) {
                Some(present) => fill(present, default),
                None => {
                    fields.insert(key, default);
                }
            }
        }
    }
}

/// An object without these members.
pub(crate) fn without(mut object: Value, keys: &[&str]) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
    object
}

/// An object without those of its own members that are `null`.
pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
