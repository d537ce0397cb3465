//! Where two agents differ, given their captures of one scenario.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    capture::observed::Difference,
    wire::{
        json::{self, strings},
        text::unified_diff,
    },
};

/// What one agent did.
#[derive(Default)]
pub(crate) struct Outline {
    /// What a host acts on. An agent keeps no order between two lanes.
    lanes: BTreeMap<Lane, Vec<String>>,
    /// The fields that each kind of frame has had.
    fields: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Turns,
    Subagents,
    Requests,
    Stream,
    /// Acknowledgements, which come in any order.
    Receipts,
}

impl Outline {
    pub(crate) fn of(capture: &str) -> Self {
        let (mut outline, mut labels) = (Self::default(), Labels::default());
        for record in capture.lines().filter_map(|line| json::parse_value(line.as_bytes()).ok()) {
            let frame = &record["frame"];
            // What comes of the host's shutdown depends on how far the agent had got.
            if record["observed"] == "closing" {
                break;
            } else if record["from"] == "host" {
                labels.note(&record);
            } else if let Some(status) = record["exit"].as_i64() {
                outline.lanes.entry(Lane::Turns).or_default().push(format!("exit {status}"));
            } else if let Some(fields) = frame.as_object() {
                let inner = ["event", "request"].map(|key| {
                    frame[key]
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(move |(name, _)| format!("{key}.{name}"))
                });
                outline
                    .fields
                    .entry(kind(frame))
                    .or_default()
                    .extend(fields.keys().cloned().chain(inner.into_iter().flatten()));
                if let Some((lane, words)) = summary(frame, &mut labels) {
                    outline.lanes.entry(lane).or_default().push(words);
                }
            }
        }
        outline.lanes.entry(Lane::Receipts).or_default().sort();
        outline
    }

    /// Only the first, since the rest may follow from it.
    pub(crate) fn difference_in_order(&self, other: &Self) -> Option<Difference> {
        let lanes: BTreeSet<_> = self.lanes.keys().chain(other.lanes.keys()).collect();
        let of_lane = |lane| {
            let [new, old] = [self, other].map(|outline| {
                Vec::from_iter(outline.lanes.get(lane).into_iter().flatten().map(String::as_str))
            });
            let at = (0..old.len().max(new.len())).find(|at| old.get(*at) != new.get(*at))?;
            let name = |words: Option<&&str>| {
                words.map_or("nothing".to_owned(), |words| format!("`{words}`"))
            };
            let place = at
                .checked_sub(1)
                .map_or("at first".to_owned(), |before| format!("after {}", name(old.get(before))));
            let what = format!(
                "{place} the agent writes {}, and the other {}",
                name(new.get(at)),
                name(old.get(at))
            );
            let [old, new] = [old, new]
                .map(|lane| String::from_iter(lane.into_iter().flat_map(|words| [words, "\n"])));
            let diff = unified_diff(&old, &new, Some(("the other agent", "the agent")));
            Some(Difference::Order { what, diff })
        };
        lanes.into_iter().find_map(of_lane)
    }

    pub(crate) fn differences_in_frames(&self, other: &Self) -> Vec<Difference> {
        let only = |one: &Self, two: &Self, who: &str| {
            let of_kind = |(kind, fields): (&String, &BTreeSet<String>)| match two.fields.get(kind)
            {
                None => Some(format!("only {who} writes `{kind}`")),
                Some(others) => {
                    let names: Vec<_> = fields.difference(others).map(String::as_str).collect();
                    (!names.is_empty())
                        .then(|| format!("in `{kind}`, only {who} has {}", names.join(", ")))
                }
            };
            one.fields.iter().filter_map(of_kind).map(Difference::Frames).collect::<Vec<_>>()
        };
        [only(self, other, "the agent"), only(other, self, "the other")].concat()
    }
}

/// The script's names for what the wire knows by an id.
#[derive(Default)]
struct Labels {
    /// The user's messages that are not on the wire yet, as operations. One may never get there.
    unsent: Vec<Value>,
    by_uuid: BTreeMap<String, String>,
    /// A slow command in the foreground becomes a task by the wall clock.
    foreground_tasks: BTreeSet<String>,
}

impl Labels {
    fn note(&mut self, record: &Value) {
        if record["user"]["op"] == "send" {
            self.unsent.push(record["user"].clone());
        }
        let frame = &record["frame"];
        let is_it = |send: &Value| send["text"] == frame["message"]["content"];
        if let Some(uuid) = frame["uuid"].as_str()
            && let Some(index) = self.unsent.iter().position(is_it)
        {
            let label = self.unsent.remove(index)["id"].as_str().unwrap_or_default().to_owned();
            self.by_uuid.insert(uuid.to_owned(), label);
        }
    }

    fn of(&self, uuids: &Value) -> String {
        strings(uuids)
            .into_iter()
            .filter_map(|uuid| self.by_uuid.get(uuid))
            .cloned()
            .collect::<Vec<_>>()
            .join(",")
    }
}

fn kind(frame: &Value) -> String {
    let words =
        [&frame["type"], &frame["subtype"], &frame["request"]["subtype"], &frame["event"]["type"]];
    words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/")
}

/// A frame in a few words, unless it only informs.
fn summary(frame: &Value, labels: &mut Labels) -> Option<(Lane, String)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let flag = |key: &str| if frame[key] == true { key.to_owned() } else { String::new() };
    let kind = kind(frame);
    let is_subagents = frame["parent_tool_use_id"].is_string();
    let (lane, words) = match kind.as_str() {
        "command_lifecycle" => {
            let label =
                Some(labels.of(&frame["command_uuid"])).filter(|label| !label.is_empty())?;
            (
                if frame["state"] == "queued" { Lane::Receipts } else { Lane::Turns },
                vec![text(&frame["state"]), label],
            )
        }
        "user" if frame["isReplay"] == true => {
            (Lane::Turns, vec!["replay".to_owned(), labels.of(&frame["uuid"])])
        }
        "user" | "assistant" => {
            let blocks = frame["message"]["content"].as_array().into_iter().flatten();
            let blocks = blocks.map(|block| {
                text(&block["type"]) + if block["is_error"] == true { " (error)" } else { "" }
            });
            let words = [kind.clone()].into_iter().chain(blocks).chain([flag("aborted")]).collect();
            (if is_subagents { Lane::Subagents } else { Lane::Turns }, words)
        }
        "system/task_started"
            if frame["task_type"] == "local_bash" && frame["is_backgrounded"] == false =>
        {
            labels.foreground_tasks.insert(text(&frame["task_id"]));
            return None;
        }
        "system/task_notification"
            if labels.foreground_tasks.contains(&text(&frame["task_id"])) =>
        {
            return None;
        }
        "system/task_started" | "system/task_notification" => {
            (Lane::Subagents, vec![kind.clone(), text(&frame["status"])])
        }
        "system/init"
        | "system/api_retry"
        | "system/compact_boundary"
        | "system/permission_denied"
        | "system/turn_preempted" => (Lane::Turns, vec![kind.clone()]),
        "control_cancel_request" | "control_response" => {
            (Lane::Receipts, vec![kind.clone(), text(&frame["response"]["subtype"])])
        }
        "control_request/mcp_message" if frame["request"]["message"]["method"] != "tools/call" => {
            return None;
        }
        "stream_event/content_block_delta" => return None,
        _ => match frame["type"].as_str()? {
            "control_request" => (
                Lane::Requests,
                vec![kind.clone(), text(&frame["request"]["input"]["hook_event_name"])],
            ),
            "stream_event" if !is_subagents => (Lane::Stream, vec![kind.clone()]),
            "result" => {
                let words = [
                    kind.clone(),
                    flag("is_error"),
                    text(&frame["terminal_reason"]),
                    labels.of(&frame["user_message_uuids"]),
                ];
                (Lane::Turns, words.into())
            }
            _ => return None,
        },
    };
    Some((lane, words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")))
}
