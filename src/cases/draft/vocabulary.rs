//! The allow-lists of the scrubber: which fields rules read, and which words are the protocol's own.

use std::{collections::HashSet, sync::LazyLock};

use serde_json::Value;

use crate::wire::json::SCHEMAS;

/// How rules read a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// As one of the protocol's words.
    Word,
    /// As a name. The letter begins its replacement.
    Id(char),
    /// As text, a flag, or a container of other fields.
    Plain,
    Number,
    /// Only for its type, or to compare it with another.
    Opaque,
    /// As a map whose keys vary.
    Map,
}

const WORDS: &str = "type subtype role state status reason terminal_reason startup_failure_reason priority kind behavior capabilities \
    task_type onFailure session_state result evaluated_permission model method";
const PLAIN: &str = "message content text event delta content_block request response error errors origin patch tasks stop_reason rubric \
    description body events initial_events data async_tools outcome_evaluations mcp_response updatedPermissions deny_message \
    pending_permission_requests pending_user_dialog_requests is_error aborted isReplay isSynthetic shouldQuery historical interrupt \
    resume_reason rapidFollowupPreempt cancel_queued non_blocking suppress_always_allow_rule settings_applied \
    hook_on_failure_supported continue suppressOutput decision stopReason systemMessage claude_code_version source title";
const NUMBERS: &str = "index result_index num_turns total_cost_usd iteration max_iterations input_tokens output_tokens \
    cache_read_input_tokens cache_creation_input_tokens";
const OPAQUE: &str = "input updatedInput tool_use_result settings hookSpecificOutput budget";
const IDS: [(char, &str); 5] = [
    (
        'm',
        "uuid command_uuid user_message_uuid user_message_uuids preempted_by_uuid preempted_message_uuids message_uuid still_queued \
        cancelled supersedes retracted_message_uuids",
    ),
    (
        's',
        "session_id session_thread_id to_session_thread_id from_session_thread_id parent_thread_id",
    ),
    (
        'r',
        "request_id callback_id hookCallbackIds hook_id dialog_kind supportedDialogKinds next_page",
    ),
    ('n', "name tool_name server_name"),
    (
        'i',
        "id tool_use_id toolUseID parent_tool_use_id custom_tool_use_id mcp_tool_use_id task_id parent_task_id run_id event_id \
        event_ids model_request_start_id outcome_id outcome_evaluation_start_id workflow_run_id workflow_run_phase_id \
        phase_started_id file_id",
    ),
];

/// `None` if no rule reads the field.
pub(super) fn reading(key: &str) -> Option<Reading> {
    let lists = [
        (Reading::Word, WORDS),
        (Reading::Plain, PLAIN),
        (Reading::Number, NUMBERS),
        (Reading::Opaque, OPAQUE),
        (Reading::Map, "hooks"),
    ];
    let mut lists = lists.into_iter().chain(IDS.map(|(letter, keys)| (Reading::Id(letter), keys)));
    lists
        .find(|(_, keys)| keys.split_ascii_whitespace().any(|known| known == key))
        .map(|(reading, _)| reading)
}

/// Words that rules compare, and that no schema lists.
const OTHER_WORDS: &str = "user assistant text tool_use tool_result thinking image document redacted search_result text_delta content_delta \
    message_start message_delta message_stop content_block_start content_block_delta content_block_stop success error \
    error_during_execution aborted_streaming aborted_tools completed failed killed stopped idle running requires_action terminated \
    rapid_followup now next later human allow deny block addRules replaceRules local_bash interrupt_receipt_v1 initialize_not_first \
    disabled enabled ping <synthetic> GET POST DELETE asc desc v1 sessions events stream threads archive terminalSequence async asyncTimeout \
    hookEventName permissionDecision permissionDecisionReason additionalContext";

/// Whether the protocols define this word, as a field or as a value. No such word is a secret.
pub(super) fn is_known(word: &str) -> bool {
    static KNOWN: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let mut words: HashSet<_> =
            OTHER_WORDS.split_ascii_whitespace().map(str::to_owned).collect();
        for schema in SCHEMAS.iter().filter_map(|(_, text)| serde_json::from_str(text).ok()) {
            collect(&schema, &mut words);
        }
        words
    });
    KNOWN.contains(word) || reading(word).is_some()
}

fn collect(schema: &Value, words: &mut HashSet<String>) {
    let listed =
        ["enum", "examples"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    words.extend(listed.chain([&schema["const"]]).filter_map(Value::as_str).map(str::to_owned));
    words.extend(
        schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()),
    );
    let children = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    for child in children {
        collect(child, words);
    }
}
