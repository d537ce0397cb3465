//! Writes the capture format. A record is given as its members, in JSON.

use std::{fmt::Display, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::observed::Observed;
use crate::{Protocol, Side, wire::json};

pub(crate) fn header(protocol: Protocol, note: &str, origin: &str) -> Value {
    json!({ "capture": 1, "protocol": protocol, "note": note, "origin": origin })
}

pub(crate) fn record(time: Duration, from: Side, members: impl Display) -> String {
    format!(r#"{{"t":{:.1},"from":"{from}",{members}}}"#, time.as_secs_f64() * 1000.0)
}

/// The key of the first member, which says what kind of record it is, such as `frame` or `request`.
pub(crate) fn kind_of(members: &str) -> &str {
    members.split('"').nth(1).unwrap_or_default()
}

/// The members that record a line of the wire, with or without its line feed, byte for byte.
pub(crate) fn wire_line(bytes: &[u8]) -> String {
    let line = bytes.strip_suffix(b"\n");
    let is_frame = |text: &str| {
        line.is_some()
            && text.trim() == text
            && !text.contains('\r')
            && json::parse(text.as_bytes(), |_| ()).is_ok()
    };
    let members = match str::from_utf8(line.unwrap_or(bytes)) {
        Ok(text) if is_frame(text) => format!(r#""frame":{text}"#),
        Ok(text) => format!(r#""text":{}"#, Value::from(text)),
        Err(_) => format!(r#""bytes":"{}""#, BASE64_STANDARD.encode(line.unwrap_or(bytes))),
    };
    if line.is_some() { members } else { members + r#","newline":false"# }
}

pub(crate) fn stderr_line(text: &str) -> String {
    format!(r#""stderr":{}"#, Value::from(text.trim_end_matches('\n')))
}

pub(crate) fn refused(reason: &str, argv: &[String]) -> String {
    format!(r#""refused":{}"#, json!({ "reason": reason, "argv": argv }))
}

/// A frame that the host's choice of output kept off the wire.
pub(crate) fn unwritten(frame: &Value) -> String {
    format!(r#""frame":{frame},"written":false"#)
}

/// Says why the capture cannot show how the host behaves.
pub(crate) fn not_judged(reason: &str) -> String {
    format!(r#""not_judged":{}"#, Value::from(reason))
}

/// The stand-in has refused a flag that the real CLI may well have.
pub(crate) fn unknown_flag(flag: &str, argv: &[String]) -> String {
    let reason = format!("error: unknown option '{flag}'");
    format!(r#""refused":{}"#, json!({ "reason": reason, "argv": argv, "unknown_flag": flag }))
}

pub(crate) fn observed(observed: &Observed) -> String {
    format!(r#""observed":{}"#, json!(observed))
}
