//! The errors that a session reports.

use serde_json::{Value, json};

use super::values::RetryStatus;

/// What an error is about, which decides its further fields.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Turn,
    Media,
    Server,
    Repository,
    Credential,
}

const ERRORS: [(&str, Subject); 20] = [
    ("unknown_error", Subject::Turn),
    ("model_overloaded_error", Subject::Turn),
    ("model_rate_limited_error", Subject::Turn),
    ("model_request_failed_error", Subject::Turn),
    ("billing_error", Subject::Turn),
    ("tool_use_limit_reached_error", Subject::Turn),
    ("compaction_limit_reached_error", Subject::Turn),
    ("media_download_failed_error", Subject::Media),
    ("media_processing_failed_error", Subject::Media),
    ("media_rejected_error", Subject::Media),
    ("image_dimensions_too_large_error", Subject::Media),
    ("file_not_found_error", Subject::Media),
    ("mcp_connection_failed_error", Subject::Server),
    ("mcp_authentication_failed_error", Subject::Server),
    ("repository_authentication_error", Subject::Repository),
    ("repository_forbidden_error", Subject::Repository),
    ("repository_not_found_error", Subject::Repository),
    ("repository_checkout_error", Subject::Repository),
    ("repository_clone_error", Subject::Repository),
    ("credential_host_unreachable_error", Subject::Credential),
];

fn subject(kind: &str) -> Option<Subject> {
    ERRORS.into_iter().find(|(known, _)| *known == kind).map(|(_, subject)| subject)
}

pub(crate) fn is_error_type(kind: &str) -> bool {
    subject(kind).is_some()
}

/// The turn goes on without a server, a repository or a credential.
pub(super) fn ends_the_turn(kind: &str) -> bool {
    matches!(subject(kind), Some(Subject::Turn | Subject::Media))
}

pub(super) fn of_status(status: u16) -> &'static str {
    match status {
        402 => "billing_error",
        429 => "model_rate_limited_error",
        529 => "model_overloaded_error",
        _ => "model_request_failed_error",
    }
}

pub(super) fn event(
    kind: &str,
    text: Option<&str>,
    retry_status: RetryStatus,
    agent: &Value,
) -> Value {
    let mut error = match subject(kind) {
        Some(Subject::Media) => json!({ "content_index": null, "event_id": null }),
        Some(Subject::Server) => {
            json!({ "mcp_server_name": agent["mcp_servers"][0]["name"].as_str().unwrap_or("docs") })
        }
        Some(Subject::Repository) => json!({ "repository_url": null }),
        Some(Subject::Credential) => {
            json!({ "credential_id": "vcrd_turnspec", "vault_id": "vlt_turnspec" })
        }
        Some(Subject::Turn) | None => json!({}),
    };
    let message = text.map_or_else(
        || {
            format!(
                "The session has met an error: {}.",
                kind.trim_end_matches("_error").replace('_', " ")
            )
        },
        Into::into,
    );
    error["type"] = kind.into();
    error["message"] = message.into();
    error["retry_status"] = json!(retry_status);
    json!({ "type": "session.error", "error": error })
}
