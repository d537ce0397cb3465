//! Each seeded fault of the reference host must fail the scenario that is meant for it.

use libtest_mimic::Trial;

use crate::{gate, scenarios, support::*, trial};

/// The fault, its scenario, and the rule that must name it. No other may be reported.
type Fault = (&'static str, &'static str, &'static str);

const STREAM_JSON: &[Fault] = &[
    ("shows-aborts-as-failures", "preempt/superseded", "host/outcome"),
    ("shows-aborts-as-failures", "turn/interrupt", "host/outcome"),
    ("trusts-the-subtype", "preempt/subtype-success", "host/outcome"),
    ("knows-one-reason", "preempt/unknown-reason", "host/outcome"),
    ("knows-one-abort", "preempt/aborted-tools", "host/outcome"),
    ("handles-one-burst", "preempt/two-bursts", "host/outcome"),
    ("resends-by-uuid", "preempt/members-not-resent", "preempt/no-resend"),
    ("resends-by-text", "preempt/members-not-resent", "preempt/no-resend-content"),
    ("resends-at-shutdown", "preempt/members-not-resent", "preempt/no-resend-content"),
    ("picks-up-the-queue", "preempt/others-wait", "host/picked-up-early"),
    ("needs-a-member", "preempt/empty-members", "host/outcome"),
    ("does-not-declare", "preempt/superseded", "host/feature-required"),
    ("keeps-cancelled-prompts", "preempt/permission-withdrawn", "host/hang"),
    ("keeps-cancelled-prompts", "control/cancelled-prompt", "host/hang"),
    ("trusts-the-subtype", "turn/success-with-error", "host/outcome"),
    ("credits-the-next-prompt", "turn/unprompted", "host/turn-ends-early"),
    ("ends-in-silence", "turn/exit-mid-turn", "host/outcome"),
    ("closes-stdin-at-the-result", "turn/background-request", "session/stdin-closed-early"),
    ("shows-text-twice", "turn/plain", "host/text-repeated"),
    ("answers-twice", "control/allow", "control/single-response"),
    ("answers-by-call-id", "control/allow", "control/response-matches"),
    ("always-allows", "control/two-prompts", "host/wrong-answer"),
    ("denies-without-message", "control/deny-without-message", "permission/answer-shape"),
    ("ignores-unknown-requests", "control/unknown-request", "host/hang"),
    ("rejects-idle-frames", "framing/keep-alive", "host/outcome"),
    ("decodes-each-read", "framing/split-character", "host/text-lost"),
    ("splits-at-separators", "framing/line-separator", "host/hang"),
    ("limits-lines", "framing/long-line", "host/outcome"),
    ("leaves-stderr-unread", "framing/stderr-flood", "host/hang"),
    ("omits-verbose", "turn/plain", "session/command-line"),
    ("reads-block-zero", "message/thinking-then-text", "host/text-lost"),
    ("reads-block-zero", "message/two-texts", "host/text-lost"),
    ("shows-only-the-result", "message/text-beside-a-call", "host/text-lost"),
    ("takes-content-for-a-list", "message/compaction", "host/outcome"),
    ("takes-results-for-strings", "tool/list-result", "host/outcome"),
    ("takes-results-for-strings", "subagent/foreground", "host/outcome"),
    ("takes-results-for-text", "tool/image-result", "host/outcome"),
    ("fails-at-a-tool-error", "tool/error-result", "host/outcome"),
    ("rejects-idle-frames", "tool/slow", "host/outcome"),
    ("expects-results-in-order", "tool/parallel", "host/outcome"),
    ("shows-subagent-text", "subagent/speaks", "host/subagent-text"),
    ("shows-subagent-text", "subagent/after-the-result", "host/subagent-text"),
    ("ignores-subagent-requests", "subagent/asks", "host/hang"),
    ("ends-at-the-receipt", "interrupt/too-late", "host/outcome"),
    ("ends-at-the-receipt", "interrupt/late-result", "host/outcome"),
    ("ends-at-the-receipt", "interrupt/queued-follow-up", "host/outcome"),
    ("shows-aborts-as-failures", "interrupt/during-text", "host/outcome"),
    ("knows-one-abort", "interrupt/during-a-tool", "host/outcome"),
    ("keeps-cancelled-prompts", "interrupt/open-prompt", "host/hang"),
    ("skips-a-result-per-notification", "task/folded-notification", "host/hang"),
    ("credits-the-next-prompt", "task/empty-result-first", "host/turn-ends-early"),
    ("fails-at-a-retry", "failure/retries", "host/outcome"),
    ("fails-at-any-rate-limit", "failure/rate-limit", "host/outcome"),
    ("takes-any-result-for-success", "failure/max-turns", "host/outcome"),
    ("takes-any-result-for-success", "failure/budget", "host/outcome"),
    ("trusts-the-subtype", "failure/authentication", "host/outcome"),
    ("quits-after-a-failure", "failure/next-turn", "host/quits-early"),
    ("needs-suggestions", "control/question", "host/outcome"),
    ("needs-suggestions", "control/plan", "host/outcome"),
    ("ignores-hooks", "hook/tool-round", "host/hang"),
    ("closes-stdin-at-the-result", "hook/after-the-result", "session/stdin-closed-early"),
    ("ignores-mcp-calls", "mcp/call", "host/hang"),
    ("keeps-the-notice", "preempt/then-interrupt", "host/outcome"),
    ("keeps-the-notice", "preempt/then-failure", "host/outcome"),
    ("assumes-preemption", "preempt/after-text", "host/outcome"),
    ("starts-afresh", "session/crash", "host/session"),
    ("learns-the-id-from-results", "session/crash-before-a-result", "host/session"),
    ("keeps-the-first-id", "session/clear", "host/session"),
    ("drops-the-reason", "control/deny-with-message", "host/wrong-answer"),
    ("rejects-what-is-not-json", "framing/lone-surrogate", "host/outcome"),
    ("rejects-what-is-not-json", "robustness/broken-line", "host/outcome"),
    ("rejects-what-is-not-json", "robustness/prose-line", "host/outcome"),
    ("limits-lines", "robustness/huge-line", "host/outcome"),
    ("skips-a-backlog", "framing/one-write", "host/text-lost"),
    ("rejects-unknown-blocks", "framing/unknown-fields-and-blocks", "host/outcome"),
    ("rejects-unknown-frames", "framing/unknown-frames", "host/outcome"),
    ("assumes-preemption", "preempt/declared-but-never", "host/outcome"),
    ("takes-one-message-for-each-result", "turn/folded-prompt", "host/hang"),
    ("shows-only-the-result", "turn/tool-round", "host/text-lost"),
    ("takes-any-result-for-success", "turn/unknown-error-subtype", "host/outcome"),
    ("ignores-unknown-requests", "control/elicitation", "host/hang"),
    ("ignores-unknown-requests", "control/dialog", "host/hang"),
    ("ignores-hooks", "hook/rare-events", "host/hang"),
    ("rejects-unknown-frames", "framing/rare-messages", "host/outcome"),
    ("trusts-the-subtype", "failure/refusal", "host/outcome"),
    ("trusts-the-subtype", "failure/max-tokens", "host/outcome"),
    ("takes-the-first-option", "control/question-answers", "host/wrong-answer"),
    ("allows-a-question-like-a-tool", "control/question", "permission/question-answered"),
    ("never-lets-it-ask", "control/allow", "host/feature-missing"),
    ("invents-a-hook-key", "hook/tool-round", "hook/ignored-key"),
    ("shows-an-empty-result-raw", "message/empty-answer", "host/raw-json"),
    ("hides-a-failed-server", "mcp/failed-server", "host/problem-hidden"),
    ("keeps-a-dead-session", "session/after-it-is-gone", "host/outcome"),
    ("forgets-at-a-restart", "session/restart", "host/session"),
    ("shares-one-session", "conversation/in-turns", "host/conversations-mixed"),
    ("stops-every-chat", "conversation/at-once", "host/quits-early"),
    ("misses-a-starting-process", "lifetime/send-twice", "host/two-agents"),
    ("exits-at-once", "lifetime/shutdown-mid-turn", "host/left-running"),
    ("stops-by-closing-stdin", "interrupt/during-text", "host/stop-ignored"),
    ("gives-up-after-a-silence", "slow/answer", "host/outcome"),
    ("misses-a-late-error", "slow/failure", "host/outcome"),
    ("closes-stdin-after-a-silence", "slow/subagent-request", "session/stdin-closed-early"),
    ("adds-up-each-frame", "turn/usage", "host/usage"),
    ("shows-the-running-total", "turn/usage", "host/usage"),
    ("misses-a-failed-start", "session/gone", "host/turn-ends-early"),
];

const WITH_A_SCHEMA: &[Fault] = &[
    ("takes-the-first-attempt", "structured/second-attempt", "host/text-lost"),
    ("keeps-the-last-result", "structured/later-result", "host/text-lost"),
];

const BOT: &[Fault] = &[
    ("resumes-a-frames-uuid", "session/three-prompts", "host/session"),
    ("forgets-after-a-kill", "session/kill", "host/session"),
    ("passes-the-prompt-bare", "launch/dash-prompt", "session/command-line"),
    ("leaves-stdin-open", "launch/stdin", "session/stdin-left-open"),
    ("takes-the-newest-first", "turn/batch", "host/prompt-order"),
];

const ONE_PROMPT: &[Fault] = &[
    ("limits-lines", "framing/long-line", "host/exit-status"),
    ("decodes-each-read", "framing/split-character", "host/text-lost"),
    ("ignores-unknown-requests", "control/unknown-request", "host/hang"),
];

const MANAGED_AGENTS: &[Fault] = &[
    ("stops-at-requires-action", "action/idle-is-not-the-end", "host/turn-ends-early"),
    ("stops-at-a-subagents-idle", "thread/subagent-routing", "host/turn-ends-early"),
    ("stops-at-any-error", "turn/transient-error", "host/turn-ends-early"),
    ("takes-history-for-news", "turn/stale-idle", "host/turn-ends-early"),
    ("does-not-reconnect", "stream/drop-and-catch-up", "host/quits-early"),
    ("does-not-catch-up", "stream/drop-and-catch-up", "host/hang"),
    ("reads-one-page", "stream/paged-history", "http/follow-cursor"),
    ("does-not-retry", "action/send-retry", "host/quits-early"),
    ("does-not-dedupe", "stream/overlap", "host/text-repeated"),
    ("runs-before-the-verdict", "action/ask-then-result", "host/tool-runs"),
    ("answers-every-call-alike", "action/mixed", "action/answer-kind"),
    ("routes-to-the-session", "thread/subagent-routing", "thread/route-matches"),
    ("answers-closed-calls", "turn/interrupt", "host/unwanted-frame"),
    ("sends-empty-text", "action/tool-failure", "event/empty-text"),
    ("rejects-unknown-events", "stream/unknown-events", "host/quits-early"),
    ("takes-any-idle-for-success", "ending/budget-reached", "host/outcome"),
    ("shows-text-twice", "stream/previews", "host/text-repeated"),
    ("listens-late", "stream/late-listener", "host/text-lost"),
    ("trusts-the-status", "turn/status-lags", "host/text-lost"),
    ("trusts-the-status", "turn/list-lags", "host/text-lost"),
    ("answers-five-calls", "action/window", "host/hang"),
    ("swallows-refusals", "action/refused-once", "host/hang"),
    ("runs-denied-calls", "action/self-hosted", "host/tool-runs"),
    ("ends-every-message-at-an-idle", "turn/queued-follow-up", "host/turn-ends-early"),
    ("ends-every-message-at-an-idle", "turn/interrupt-and-redirect", "host/outcome"),
    ("counts-idles", "turn/joined-follow-up", "host/hang"),
    ("stops-during-a-workflow", "turn/workflow", "host/text-lost"),
    ("answers-one-call", "action/answer-all", "host/hang"),
    ("waits-for-the-idle", "action/no-idle", "host/hang"),
    ("takes-any-end-for-success", "ending/deleted", "host/outcome"),
    ("takes-any-end-for-success", "ending/terminated", "host/outcome"),
    ("takes-any-idle-for-success", "ending/refusal", "host/outcome"),
    ("takes-any-idle-for-success", "ending/retries-exhausted", "host/outcome"),
    ("archives-at-once", "robustness/archive-at-the-idle", "host/refused"),
    ("does-not-reconnect", "stream/drop-before-the-end", "host/quits-early"),
    ("decodes-each-read", "stream/framing", "host/text-lost"),
    ("needs-the-call-first", "thread/idle-before-call", "host/quits-early"),
    ("stops-at-a-grade", "turn/outcome-revision", "host/turn-ends-early"),
    ("leaves-the-session", "action/refused-once", "host/left-running"),
    ("forgets-at-a-restart", "session/restart", "host/session"),
    ("shares-one-session", "conversation/in-turns", "host/conversations-mixed"),
    ("stops-every-chat", "conversation/at-once", "host/quits-early"),
    ("misses-a-starting-session", "lifetime/send-twice", "host/two-agents"),
    ("gives-up-after-a-silence", "slow/answer", "host/outcome"),
    ("gives-up-after-a-silence", "slow/subagent-request", "host/turn-ends-early"),
    ("misses-a-late-error", "slow/failure", "host/outcome"),
    ("shows-the-running-total", "turn/usage", "host/usage"),
    ("omits-the-version", "turn/plain", "host/refused"),
    ("omits-the-beta", "turn/plain", "http/beta-header"),
    ("never-finishes-a-request", "turn/plain", "host/bad-request"),
];

const MODES: [(&str, &[Fault]); 5] = [
    ("--adapter", STREAM_JSON),
    ("--adapter --schema", WITH_A_SCHEMA),
    ("--adapter --bot", BOT),
    ("", ONE_PROMPT),
    ("--managed-agents --adapter", MANAGED_AGENTS),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let each = MODES.into_iter().flat_map(|(mode, faults)| {
        faults.iter().map(move |fault| {
            trial(format!("{} fails {} {mode}", fault.0, fault.1), move || fails(mode, *fault))
        })
    });
    each.chain([trial("every scenario has a fault that fails it", every_scenario_is_failed)])
}

/// The capture must draw the same findings from `turnspec check`.
fn fails(mode: &str, (fault, scenario, rule): Fault) {
    // Only a host that is meant to hang gets a short timeout.
    let hangs = [
        "host/hang",
        "control/response-matches",
        "host/bad-request",
        "http/follow-cursor",
        "host/stop-ignored",
    ]
    .contains(&rule);
    let artifacts = tempfile::tempdir().unwrap();
    let timeout = if hangs { "--timeout=2" } else { "--timeout=60" };
    let folder = artifacts.path().to_str().unwrap();
    let only_warns = scenario.starts_with("robustness/")
        || scenario == "framing/line-separator"
        || ["invents-a-hook-key", "leaves-stdin-open", "leaves-the-session"].contains(&fault);
    let level = if only_warns { "--deny=warnings" } else { "--allow=warnings" };
    let flags = [
        "--format=json",
        level,
        "--require=preempt",
        "--scenario",
        scenario,
        timeout,
        "--artifacts",
        folder,
    ];
    let (status, gated) = report(&mut gate(&flags, &format!("{mode} --fault {fault}")));
    let played = &scenarios(&gated)[0];
    assert!(status == 1 && rules_in(played).iter().all(|found| *found == rule), "{gated:#}");
    let capture = played["capture"].as_str().unwrap();
    let (_, checked) = report(turnspec().args(["check", "--format=json", level, capture]));
    assert_eq!(checked["files"][0]["findings"], played["findings"]);
}

fn every_scenario_is_failed() {
    for protocol in ["stream-json", "managed-agents"] {
        let speaks_it = |mode: &str| mode.contains("managed") == (protocol == "managed-agents");
        let modes = MODES.iter().filter(|(mode, _)| speaks_it(mode));
        let failed: Vec<_> = modes.flat_map(|(_, faults)| *faults).map(|fault| fault.1).collect();
        for path in files(format!("cases/hosts/{protocol}"), "jsonl") {
            assert!(
                failed.iter().any(|name| path.ends_with(format!("{name}.jsonl"))),
                "{}",
                path.display()
            );
        }
    }
}
