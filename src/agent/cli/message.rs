//! One message from the model, as it streams: an `assistant` frame for each block, and with
//! `--include-partial-messages` the API's own events around them.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{
    context::Context,
    speaker::{Speaker, api_message},
    usage::{Tokens, tokens_in},
};
use crate::{
    agent::{
        Millis,
        model::{Block, Content},
    },
    wire::json::fill,
};

pub(super) struct Message {
    head: Value,
    speaker: Speaker,
    /// The fields by which a turn's first message names the turn's prompts.
    names: Value,
    pub tokens: Tokens,
    blocks: VecDeque<Block>,
    index: usize,
    stop_reason: &'static str,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    BetweenBlocks,
    HalfWay { until: Millis },
    Closing,
    Over,
    Aborted,
}

pub(super) enum Streamed {
    Nothing,
    Something,
    Block(Content),
}

/// What the deltas of a block spell out.
fn spelled(content: &Content) -> String {
    match content {
        Content::Text(text) | Content::Thinking(text) => text.clone(),
        Content::Tool(tool) => tool.input.to_string(),
    }
}

fn halves(text: &str) -> (&str, &str) {
    text.split_at(text.ceil_char_boundary(text.len() / 2))
}

/// A block as an `assistant` frame holds it.
pub(super) fn whole(content: &Content) -> Value {
    match content {
        // The types require `citations`. The CLI leaves it out, and some hosts take no `null` there.
        Content::Text(text) => json!({ "type": "text", "text": text, "citations": [] }),
        Content::Thinking(text) => {
            json!({ "type": "thinking", "thinking": text, "signature": SIGNATURE })
        }
        Content::Tool(tool) => {
            json!({ "type": "tool_use", "id": tool.id, "name": tool.name, "input": tool.input })
        }
    }
}

const SIGNATURE: &str = "c3RhbmQtaW4=";

/// The event that starts a block.
pub(super) fn block_start(index: usize, mut block: Value) -> Value {
    for (key, field) in block.as_object_mut().into_iter().flatten() {
        match &**key {
            "text" | "thinking" | "signature" => *field = "".into(),
            "input" => *field = json!({}),
            _ => {}
        }
    }
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

/// The event that adds `piece` to a block of this type.
pub(super) fn block_delta(index: usize, kind: &Value, piece: &str) -> Value {
    let delta = match kind.as_str() {
        Some("text") => json!({ "type": "text_delta", "text": piece }),
        Some("thinking") => {
            json!({ "type": "thinking_delta", "thinking": piece, "estimated_tokens": null })
        }
        _ => json!({ "type": "input_json_delta", "partial_json": piece }),
    };
    json!({ "type": "content_block_delta", "index": index, "delta": delta })
}

pub(super) fn message_delta(stop_reason: Option<&str>, tokens: Tokens) -> Value {
    let delta = json!({ "stop_reason": stop_reason, "stop_sequence": null, "stop_details": null, "container": null });
    json!({ "type": "message_delta", "delta": delta, "usage": tokens.usage(), "context_management": null })
}

impl Message {
    pub(super) fn start(
        mut blocks: Vec<Block>,
        speaker: Speaker,
        names: Value,
        cx: &mut Context,
    ) -> Self {
        let mut stop_reason = "end_turn";
        for block in &mut blocks {
            if let Content::Tool(tool) = &mut block.content {
                stop_reason = "tool_use";
                if tool.id.is_empty() {
                    tool.id = cx.out.ids.tagged("toolu_01", 22);
                }
            }
        }
        let length = blocks.iter().map(|block| spelled(&block.content).len()).sum();
        let given = blocks.iter().find_map(|block| block.tokens);
        let tokens = cx.usage.charge(&cx.options.model, length, given);
        let head = api_message(&cx.out.ids.tagged("msg_01", 22), &cx.options.model, tokens);
        let blocks = blocks.into();
        let place = Place::BetweenBlocks;
        let message = Self { head, speaker, names, tokens, blocks, index: 0, stop_reason, place };
        message.event(json!({ "type": "message_start", "message": message.head }), cx);
        message
    }

    fn event(&self, event: Value, cx: &mut Context) {
        if cx.options.partials && self.speaker.task().is_none() {
            let names =
                if event["type"] == "message_start" { self.names.clone() } else { Value::Null };
            let mut frame =
                json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null });
            fill(&mut frame, names);
            cx.out.frame(frame);
        }
    }

    fn deltas(&self, content: &Content, text: &str, cx: &mut Context) {
        const MOST_DELTAS: usize = 16;
        let kind = whole(content)["type"].take();
        let words = text.split_inclusive(' ').collect::<Vec<_>>();
        for piece in words.chunks(words.len().div_ceil(MOST_DELTAS).max(3)) {
            self.event(block_delta(self.index, &kind, &piece.concat()), cx);
        }
    }

    fn assistant(&self, content: &Content, fields: Value, cx: &mut Context) {
        let mut frame = json!({ "type": "assistant", "message": self.head });
        frame["message"]["content"] = json!([whole(content)]);
        if !self.speaker.is_heard() && !matches!(content, Content::Tool(_)) {
            return self.speaker.record(frame, &mut cx.out);
        }
        fill(&mut frame, fields);
        fill(&mut frame, self.names.clone());
        self.speaker.write(frame, &mut cx.out);
    }

    pub(super) fn step(&mut self, cx: &mut Context) -> Streamed {
        self.place = match (self.place, self.blocks.front()) {
            (Place::BetweenBlocks, Some(Block { content, stall, .. })) => {
                self.event(block_start(self.index, whole(content)), cx);
                self.deltas(content, halves(&spelled(content)).0, cx);
                Place::HalfWay { until: cx.out.after(*stall) }
            }
            (Place::HalfWay { until }, _) if cx.out.now >= until => return self.finish_block(cx),
            (Place::BetweenBlocks, None) => {
                self.event(message_delta(Some(self.stop_reason), self.tokens), cx);
                Place::Closing
            }
            (Place::Closing, _) => {
                self.event(json!({ "type": "message_stop" }), cx);
                Place::Over
            }
            (Place::HalfWay { .. } | Place::Over | Place::Aborted, _) => return Streamed::Nothing,
        };
        Streamed::Something
    }

    fn finish_block(&mut self, cx: &mut Context) -> Streamed {
        let Some(Block { content, .. }) = self.blocks.pop_front() else { return Streamed::Nothing };
        cx.is_in_burst &= self.speaker.task().is_some();
        self.deltas(&content, halves(&spelled(&content)).1, cx);
        if let (Content::Thinking(text), None) = (&content, self.speaker.task()) {
            let tokens = tokens_in(text.len());
            cx.out.system(
                "thinking_tokens",
                json!({ "estimated_tokens": tokens, "estimated_tokens_delta": tokens }),
            );
            let delta = json!({ "type": "signature_delta", "signature": SIGNATURE });
            self.event(
                json!({ "type": "content_block_delta", "index": self.index, "delta": delta }),
                cx,
            );
        }
        if let (Content::Text(text), None) = (&content, self.speaker.task()) {
            let id = &self.head["id"];
            cx.notify_hooks("MessageDisplay", "", json!({ "turn_id": id, "message_id": id, "index": 0, "final": true, "delta": text }));
        }
        self.assistant(&content, Value::Null, cx);
        self.event(json!({ "type": "content_block_stop", "index": self.index }), cx);
        self.index += 1;
        self.place = Place::BetweenBlocks;
        Streamed::Block(content)
    }

    /// Ends it where it stands. Half a text is kept, and returned; half of anything else is not.
    pub(super) fn abort(&mut self, cx: &mut Context) -> Option<String> {
        let mut kept = None;
        let mut stop = json!({ "type": "message_stop" });
        let block_stop = json!({ "type": "content_block_stop", "index": self.index });
        match (self.place, self.blocks.front().map(|block| &block.content)) {
            (Place::Over | Place::Aborted, _) => return None,
            (Place::HalfWay { .. }, Some(Content::Text(text))) => {
                let half = kept.insert(halves(text).0.to_owned());
                self.assistant(&Content::Text(half.clone()), json!({ "aborted": true }), cx);
                self.event(block_stop, cx);
            }
            (Place::HalfWay { .. }, Some(Content::Thinking(_))) => self.event(block_stop, cx),
            (Place::HalfWay { .. }, _) => {
                stop["abandoned_blocks"] =
                    json!({ "api_message_id": self.head["id"], "from_block_index": self.index });
            }
            _ => {}
        }
        if self.place != Place::Closing {
            self.event(message_delta(None, self.tokens), cx);
        }
        self.event(stop, cx);
        self.place = Place::Aborted;
        kept
    }

    pub(super) fn cut_off_by(&mut self, stop_reason: &'static str) {
        self.stop_reason = stop_reason;
    }

    pub(super) fn is_in_text(&self) -> bool {
        let is_text = |block: &Block| matches!(block.content, Content::Text(_));
        matches!(self.place, Place::HalfWay { .. }) && self.blocks.front().is_some_and(is_text)
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.place, Place::Over | Place::Aborted)
    }

    pub(super) fn was_aborted(&self) -> bool {
        self.place == Place::Aborted
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index == 0
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        if let Place::HalfWay { until } = self.place { Some(until) } else { None }
    }
}
