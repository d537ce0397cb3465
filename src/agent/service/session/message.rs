//! One message of the model's, block by block, with its previews.

use serde_json::json;

use super::{Message, Phase, ServiceSession, text_blocks};
use crate::agent::{
    model::{Block, Content, Tokens},
    service::{context::Context, interface::Lag},
};

impl ServiceSession {
    pub(super) fn begin_message(&mut self, thread: usize, blocks: &[Block]) {
        self.threads[thread].request_tokens = Some(Tokens::of(blocks));
        self.threads[thread].was_denied = false;
        self.threads[thread].phase = Phase::Speaking(Message {
            blocks: blocks.iter().cloned().collect(),
            begun: None,
            has_calls: false,
            last_text: String::new(),
            lingers: blocks.iter().map(|block| block.lingers).max().unwrap_or(0),
            grade: blocks.iter().find_map(|block| block.grade.clone()),
        });
    }

    /// Writes the next half of a block, or ends the message.
    pub(super) fn speak(&mut self, thread: usize, cx: &mut Context) {
        let Phase::Speaking(mut message) =
            std::mem::replace(&mut self.threads[thread].phase, Phase::Calling)
        else {
            return;
        };
        let Some(block) = message.blocks.pop_front() else {
            return self.end_message(thread, message, cx);
        };
        match message.begun.take() {
            None => {
                message.begun = Some(self.begin_block(thread, &block.content, cx));
                self.threads[thread].due = cx.after(block.stall);
                message.blocks.push_front(block);
            }
            Some(id) => {
                match block.content {
                    Content::Thinking(_) => {
                        self.emit_in(thread, json!({ "type": "agent.thinking", "id": id }), cx);
                    }
                    Content::Text(text) => {
                        if !cx.lags(Lag::Deltas) {
                            self.delta(thread, &id, halves(&text).1, cx);
                        }
                        self.emit_in(thread, json!({ "type": "agent.message", "id": id, "content": text_blocks(&text) }), cx);
                        message.last_text = text;
                    }
                    Content::Tool(call) => {
                        message.has_calls = true;
                        self.make_call(thread, *call, cx);
                    }
                }
            }
        }
        self.threads[thread].phase = Phase::Speaking(message);
    }

    /// Returns the id that the block's event will have.
    fn begin_block(&mut self, thread: usize, content: &Content, cx: &mut Context) -> String {
        let id = cx.id("sevt");
        let start = |kind| json!({ "type": "event_start", "event": { "type": kind, "id": id } });
        match content {
            Content::Thinking(_) => self.preview(thread, start("agent.thinking"), cx),
            Content::Text(text) => {
                self.preview(thread, start("agent.message"), cx);
                self.delta(thread, &id, halves(text).0, cx);
            }
            Content::Tool(_) => {}
        }
        id
    }

    fn delta(&mut self, thread: usize, id: &str, text: &str, cx: &mut Context) {
        let delta = json!({ "type": "content_delta", "index": 0, "content": { "type": "text", "text": text } });
        self.preview(thread, json!({ "type": "event_delta", "event_id": id, "delta": delta }), cx);
    }

    fn end_message(&mut self, thread: usize, message: Message, cx: &mut Context) {
        self.end_request(thread, false, cx);
        if !message.has_calls {
            self.threads[thread].phase =
                Phase::Answered { text: message.last_text, grade: message.grade };
            self.threads[thread].due = cx.after(message.lingers);
        }
    }
}

fn halves(text: &str) -> (&str, &str) {
    text.split_at(text.floor_char_boundary(text.len() / 2))
}
