//! The events that a host receives, for programs that use the library to read the protocol.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::Error};
use serde_json::{Map, Value};

use super::{OutgoingUserEvent, RECEIVED};
use crate::wire::json;

/// Any streamed or listed event: a JSON object with a string `type`.
///
/// It keeps every type and field, known or not, and serialises to JSON equal to its input.
///
/// ```
/// use turnspec::managed_agents::SessionEvent;
///
/// let call: SessionEvent =
///     r#"{"type":"agent.tool_use","id":"sevt_1","name":"bash","session_thread_id":"sthr_1"}"#.parse()?;
/// assert_eq!((call.id(), call.session_thread_id()), (Some("sevt_1"), Some("sthr_1")));
/// assert_eq!(call.fields()["name"], "bash");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct SessionEvent(Map<String, Value>);

impl SessionEvent {
    /// Its `type`.
    pub fn kind(&self) -> &str {
        self.text("type").unwrap_or_default()
    }

    /// Its id, which for a tool call is also the call's. Previews have none.
    pub fn id(&self) -> Option<&str> {
        self.text("id")
    }

    /// The thread that it names. A call on the primary thread names none.
    pub fn session_thread_id(&self) -> Option<&str> {
        self.text("session_thread_id")
    }

    /// All its fields.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0
    }

    /// The event that it is the echo of, if it is one.
    pub fn echoed(&self) -> Option<OutgoingUserEvent> {
        OutgoingUserEvent::deserialize(&self.0).ok()
    }

    /// How it departs from the schema of its type, if it does. Unknown types never do.
    pub fn violation(&self) -> Option<String> {
        let schema = &RECEIVED.get(self.kind())?.schema;
        let violation =
            json::parse(self.to_string().as_bytes(), |event| schema.violation(event.json));
        Some(violation.ok()??.message)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str().filter(|text| !text.is_empty())
    }
}

impl TryFrom<Map<String, Value>> for SessionEvent {
    type Error = serde_json::Error;

    fn try_from(fields: Map<String, Value>) -> serde_json::Result<Self> {
        match fields.get("type") {
            Some(Value::String(_)) => Ok(Self(fields)),
            _ => Err(Error::custom("an event needs a string `type`")),
        }
    }
}

/// Reads the data of one frame. Unlike `serde_json`, it takes half a surrogate pair, as U+FFFD.
impl FromStr for SessionEvent {
    type Err = serde_json::Error;

    fn from_str(data: &str) -> serde_json::Result<Self> {
        serde_json::from_value(json::parse_value(data.as_bytes())?)
    }
}

/// Writes compact JSON.
impl fmt::Display for SessionEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}
