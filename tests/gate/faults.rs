//! Each seeded fault of the reference host must fail the scenario that is meant for it.

use libtest_mimic::Trial;

use crate::{gate, scenarios, support::*, trial};

/// The fault, its scenario, and the rule that must name it: one of two, where the fault races.
type Fault = (&'static str, &'static str, &'static str);

const STREAM_JSON: &[Fault] = &[
    ("shows-aborts-as-failures", "preempt/superseded", "host/outcome"),
    ("shows-aborts-as-failures", "turn/interrupt", "host/outcome"),
    ("trusts-the-subtype", "preempt/subtype-success", "host/outcome"),
    ("knows-one-reason", "preempt/unknown-reason", "host/outcome"),
    ("knows-one-abort", "preempt/aborted-tools", "host/outcome"),
    ("handles-one-burst", "preempt/two-bursts", "host/outcome"),
    ("resends-by-uuid", "preempt/members-not-resent", "preempt/no-resend"),
    (
        "resends-by-text",
        "preempt/members-not-resent",
        "host/prompt-resent|preempt/no-resend-content",
    ),
    ("resends-at-shutdown", "preempt/members-not-resent", "host/prompt-resent"),
    ("picks-up-the-queue", "preempt/others-wait", "host/picked-up-early"),
    ("needs-a-member", "preempt/empty-members", "host/quits-early"),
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
    ("rejects-keep-alive", "framing/keep-alive", "host/quits-early"),
    ("decodes-each-read", "framing/split-character", "host/text-lost"),
    ("splits-at-separators", "framing/line-separator", "host/hang"),
    ("limits-lines", "framing/long-line", "host/quits-early"),
    ("leaves-stderr-unread", "framing/stderr-flood", "host/hang"),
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
    ("reads-one-page", "stream/paged-history", "host/hang"),
    ("does-not-retry", "action/send-retry", "host/quits-early"),
    ("does-not-dedupe", "stream/overlap", "host/tool-runs"),
    ("runs-before-the-verdict", "action/ask-then-result", "host/tool-runs"),
    ("answers-every-call-alike", "action/mixed", "action/answer-kind"),
    ("routes-to-the-session", "thread/subagent-routing", "thread/route-matches"),
    ("answers-closed-calls", "turn/interrupt", "host/unwanted-frame|custom-tool/once"),
    ("sends-empty-text", "action/tool-failure", "event/empty-text"),
    ("rejects-unknown-events", "stream/unknown-events", "host/quits-early"),
    ("takes-any-idle-for-success", "ending/budget-reached", "host/outcome"),
    ("shows-text-twice", "stream/previews", "host/text-repeated"),
    ("omits-the-beta", "turn/plain", "http/beta-header"),
    ("never-finishes-a-request", "turn/plain", "host/bad-request"),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let modes = [
        ("--adapter", STREAM_JSON),
        ("", ONE_PROMPT),
        ("--managed-agents --adapter", MANAGED_AGENTS),
    ];
    let each = modes.into_iter().flat_map(|(mode, faults)| {
        faults.iter().map(move |fault| {
            trial(format!("{} fails {} {mode}", fault.0, fault.1), move || fails(mode, *fault))
        })
    });
    each.chain([trial("every rule of the gate is drawn by some test", every_rule_is_drawn)])
}

fn fails(mode: &str, (fault, scenario, rules): Fault) {
    // Only a host that is meant to hang gets a short timeout.
    let hangs = ["host/hang", "control/response-matches", "host/bad-request"].contains(&rules);
    let flags = [
        "--format=json",
        "--require=preempt",
        "--scenario",
        scenario,
        if hangs { "--timeout=2" } else { "--timeout=60" },
    ];
    let (status, report) = report(&mut gate(&flags, &format!("{mode} --fault {fault}")));
    let found = rules_in(&scenarios(&report)[0]);
    assert!(status == 1 && rules.split('|').any(|rule| found.contains(&rule)), "{report:#}");
}

fn every_rule_is_drawn() {
    let tests = read("tests/gate/faults.rs") + &read("tests/gate/hosts.rs");
    for rule in turnspec::rules().filter(|rule| rule.id.starts_with("host/")) {
        assert!(tests.contains(&format!("\"{}", rule.id)), "no test draws {}", rule.id);
    }
}
