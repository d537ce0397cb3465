//! Owned frames, for programs that use the library to read or write the protocol.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::Error};
use serde_json::{Map, Value};

use super::View;
use crate::wire::json;

/// The `system/turn_preempted` notice: the CLI has stopped the running turn in order to answer a
/// follow-up at once.
///
/// It comes before the stopped turn's aborted result and before the `cancelled` states of that
/// turn's messages, at most once per burst, and only to a host that declared
/// `rapidFollowupPreempt`. The host should show the turn as superseded, and resend nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnPreemptedMessage {
    /// Why the turn was stopped. `rapid_followup` is the only reason so far; handle any other alike.
    pub reason: String,
    /// The uuid of the follow-up. It is the only message that the notice marks as picked up.
    pub preempted_by_uuid: String,
    /// The uuids of the messages that the stopped turn was working on. Those sent without a uuid
    /// are left out, so this may be empty.
    #[serde(default)]
    pub preempted_message_uuids: Vec<String>,
    /// The notice's own id.
    pub uuid: String,
    /// The session that it belongs to.
    pub session_id: String,
    /// Every other field, including `type` and `subtype` when a whole frame was decoded.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// Any frame: a JSON object with a string `type`.
///
/// It keeps every field, known or not, and serialises to JSON equal to its input.
///
/// ```
/// use turnspec::stream_json::Frame;
///
/// let line = r#"{"type":"system","subtype":"turn_preempted","reason":"rapid_followup",
///     "preempted_by_uuid":"b","preempted_message_uuids":["a"],"uuid":"n","session_id":"s"}"#;
/// let frame: Frame = line.parse()?;
/// assert_eq!(frame.kind(), "system/turn_preempted");
/// assert_eq!(frame.turn_preempted().unwrap()?.preempted_by_uuid, "b");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Frame(Map<String, Value>);

impl Frame {
    /// The `type`, and after a slash the subtype of a `system` frame or a `control_request`.
    pub fn kind(&self) -> String {
        self.view(|view| view.kind_name()).unwrap_or_default()
    }

    /// All its fields.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0
    }

    /// How it departs from the schema of its kind, if it does. Unknown kinds never do.
    pub fn violation(&self) -> Option<String> {
        self.view(|view| view.kind?.schema.violation(view.json))?.map(|violation| violation.message)
    }

    /// The typed notice, if this frame is one; an error if it is one but is malformed.
    pub fn turn_preempted(&self) -> Option<serde_json::Result<TurnPreemptedMessage>> {
        let is = |key: &str, value: &str| self.0.get(key).is_some_and(|field| field == value);
        (is("type", "system") && is("subtype", "turn_preempted"))
            .then(|| TurnPreemptedMessage::deserialize(&self.0))
    }

    fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> Option<T> {
        json::parse(self.to_string().as_bytes(), |parsed| View::decode(parsed.json).map(read))
            .ok()?
    }
}

impl TryFrom<Map<String, Value>> for Frame {
    type Error = serde_json::Error;

    fn try_from(fields: Map<String, Value>) -> serde_json::Result<Self> {
        match fields.get("type") {
            Some(Value::String(_)) => Ok(Self(fields)),
            _ => Err(Error::custom("a frame needs a string `type`")),
        }
    }
}

impl From<TurnPreemptedMessage> for Frame {
    fn from(notice: TurnPreemptedMessage) -> Self {
        let mut fields = Map::new();
        fields.insert("type".into(), "system".into());
        fields.insert("subtype".into(), "turn_preempted".into());
        if let Ok(Value::Object(members)) = serde_json::to_value(notice) {
            fields.extend(members.into_iter().filter(|(key, _)| key != "type" && key != "subtype"));
        }
        Self(fields)
    }
}

/// Reads one line. Unlike `serde_json`, it takes half a surrogate pair, as U+FFFD.
impl FromStr for Frame {
    type Err = serde_json::Error;

    fn from_str(line: &str) -> serde_json::Result<Self> {
        serde_json::from_value(json::parse_value(line.as_bytes())?)
    }
}

/// Writes one line, without its line end.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}
