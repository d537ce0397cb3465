//! Frames that a script spells out. It writes what matters; the routine fields, and what the host's flags
//! call for, are added here.

use serde_json::{Value, json};

use super::{
    context::Context,
    message::{block_delta, block_start, message_delta},
    requests::{Answer, RequestId},
    speaker::api_message,
};
use crate::wire::json::fill;
use crate::wire::json::text;

/// `names` are the fields by which the running turn names its prompts.
pub(super) fn write(mut frame: Value, names: Value, cx: &mut Context) {
    match text(&frame["type"]) {
        "assistant" => assistant(frame, names, cx),
        "control_request" => cx.requests.write(frame, &mut cx.out),
        "control_cancel_request" => {
            let id = RequestId(text(&frame["request_id"]).to_owned());
            cx.out.control(frame);
            cx.requests.settle(&id, Answer::Closed, &mut cx.out);
        }
        "control_response" | "keep_alive" => cx.out.control(frame),
        "user" => {
            fill(&mut frame, json!({ "message": { "role": "user" } }));
            let blocks = frame.pointer_mut("/message/content").and_then(Value::as_array_mut);
            for block in blocks.into_iter().flatten() {
                if cx.requests.was_denied(text(&block["tool_use_id"])) {
                    block["is_error"] = true.into();
                    block["content"] = "Permission was denied.".into();
                }
            }
            cx.out.frame(frame);
        }
        _ => cx.out.frame(frame),
    }
}

fn assistant(mut frame: Value, names: Value, cx: &mut Context) {
    let tokens = cx.usage.charge(&cx.options.model, 0, None);
    let head = api_message(&cx.out.ids.tagged("msg_01", 22), &cx.options.model, tokens);
    fill(&mut frame, json!({ "message": head }));
    let is_main = frame["parent_tool_use_id"].is_null();
    if is_main {
        fill(&mut frame, names);
    }
    let is_models = frame["message"].is_object() && frame["message"]["model"] != "<synthetic>";
    if !(cx.options.partials && is_main && is_models) {
        return cx.out.frame(frame);
    }

    let mut head = frame["message"].clone();
    let blocks = std::mem::replace(&mut head["content"], json!([]));
    let blocks = blocks.as_array().map_or(&[][..], Vec::as_slice);
    let mut before = vec![json!({ "type": "message_start", "message": head })];
    let mut after = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        before.append(&mut after);
        before.push(block_start(index, block.clone()));
        let spelled = block.get("input").map(Value::to_string);
        let spelled = spelled.as_deref().or(block["text"].as_str()).or(block["thinking"].as_str());
        let pieces = spelled.into_iter().flat_map(|text| text.split_inclusive(", "));
        before.extend(pieces.map(|piece| block_delta(index, &block["type"], piece)));
        after.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let calls = blocks.iter().any(|block| block["type"] == "tool_use");
    after.push(message_delta(Some(if calls { "tool_use" } else { "end_turn" }), tokens));
    after.push(json!({ "type": "message_stop" }));
    let partial =
        |event| json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null });
    let frames =
        before.into_iter().map(partial).chain([frame]).chain(after.into_iter().map(partial));
    for frame in frames {
        cx.out.frame(frame);
    }
}
