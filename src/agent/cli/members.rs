//! The prompts of a turn: how frames name them, and how they join the conversation.

use serde_json::{Value, json};

use super::{context::Context, hooks::HookRun, queue::Prompt};
use crate::wire::json::fill;

pub(super) fn uuids(members: &[Prompt]) -> Vec<&str> {
    members.iter().filter_map(|prompt| prompt.uuid.as_deref()).collect()
}

/// The fields by which a frame names a turn's prompts: the last of a merge, the first of a fold.
pub(super) fn names(members: &[Prompt], openers: usize) -> Value {
    let opener = members.iter().take(openers).rev().find_map(|prompt| prompt.uuid.as_deref());
    let uuids = uuids(members);
    match opener.or(uuids.first().copied()) {
        Some(chief) => json!({ "user_message_uuid": chief, "user_message_uuids": uuids }),
        None => json!({}),
    }
}

pub(super) fn write_init(members: &[Prompt], mut fields: Value, cx: &mut Context) {
    fill(&mut fields, cx.init());
    if !uuids(members).is_empty() {
        fill(&mut fields, json!({ "user_message_uuids": uuids(members) }));
    }
    cx.out.system("init", fields);
}

/// Starts the hooks that may block a prompt.
pub(super) fn screen(prompt: &str, cx: &mut Context) -> HookRun {
    cx.start_hooks("UserPromptSubmit", "", json!({ "prompt": prompt }))
}

pub(super) fn owe_replay(prompt: &Prompt, cx: &mut Context) {
    if cx.options.replays {
        cx.out.owe_replay(prompt.replay());
    }
}

/// Makes a prompt part of the conversation.
pub(super) fn admit(prompt: &Prompt, cx: &mut Context) {
    owe_replay(prompt, cx);
    remember(prompt, cx);
}

pub(super) fn remember(prompt: &Prompt, cx: &mut Context) {
    cx.usage.remember(&prompt.text);
    cx.prompts.push(prompt.text.clone());
    cx.out.record(&prompt.replay());
    cx.checkpoints.begin(prompt.uuid.as_deref());
}
