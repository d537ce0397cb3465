//! What only a running host can show. The logic of these rules is in `gate/`.

use crate::findings::{Culprit::Host, Needs, Rule};

pub(crate) static RULES: &[&Rule] = &[
    &OUTCOME,
    &ENDS_EARLY,
    &TEXT_LOST,
    &TEXT_REPEATED,
    &SUBAGENT_TEXT,
    &UNREAD,
    &PROMPT_RESENT,
    &PROMPT_ORDER,
    &SESSION,
    &PICKED_UP_EARLY,
    &WRONG_ANSWER,
    &UNWANTED_FRAME,
    &TOOL_RUNS,
    &HANG,
    &QUITS_EARLY,
    &EXIT_STATUS,
    &FLOOD,
    &BAD_REQUEST,
    &REFUSED,
    &ADAPTER_PROTOCOL,
    &FEATURE_REQUIRED,
];

const fn rule(id: &'static str, statement: &'static str, fix: &'static str) -> Rule {
    Rule::error(id, Host, Needs::GATE).states(statement).fix(fix)
}

pub(crate) static OUTCOME: Rule = rule(
    "host/outcome",
    "The host shows each turn with the outcome that it had. Without an adapter, exit status 0 after a bad ending only warns.",
    "Show a preempted turn as superseded, and judge any other by all that its ending says, never by its mere arrival.",
);

pub(crate) static ENDS_EARLY: Rule = rule(
    "host/turn-ends-early",
    "The host does not show a turn as over before the agent has ended it.",
    "Match each ending to its own prompt: an unprompted result, `requires_action`, a subagent's idle and a retried error end nothing.",
);

pub(crate) static TEXT_LOST: Rule = rule(
    "host/text-lost",
    "The text of a completed turn is shown intact, before the turn is shown as over. Without an adapter this applies to a command that prints its answer.",
    "Split the stream at line feeds only, decode whole lines, and pass over what you do not know.",
);

pub(crate) static TEXT_REPEATED: Rule = rule(
    "host/text-repeated",
    "The host shows no text twice.",
    "When the full message comes, show only what its deltas did not, and skip events that you have seen.",
);

pub(crate) static SUBAGENT_TEXT: Rule = rule(
    "host/subagent-text",
    "What a subagent says on its way is not shown as the agent's own text.",
    "Read `parent_tool_use_id`. If the product shows a subagent's words apart, leave them out of the adapter's `text`.",
)
.since(2);

pub(crate) static UNREAD: Rule = rule(
    "host/unread",
    "A command without an adapter that exits with status 0 has read the agent's output as far as its result.",
    "Read until the `result` frame, or the end of the output, before you exit.",
)
.since(2);

pub(crate) static PROMPT_ORDER: Rule = rule(
    "host/prompt-order",
    "The user's messages all reach the agent, in the order in which they were sent.",
    "Keep the messages that come during a turn in a queue, and drop none.",
)
.since(2);

pub(crate) static SESSION: Rule = rule(
    "host/session",
    "With the feature `resume`, a new process continues the conversation of the one before. If that has been deleted, a fresh start without a word only warns.",
    "Keep the `session_id` of the latest `init`, also after a crash or a `/clear`, and pass it to `--resume`.",
)
.since(2);

pub(crate) static PROMPT_RESENT: Rule = rule(
    "host/prompt-resent",
    "A message that the user sent once reaches the agent once, up to the host's exit.",
    "Do not retry a message that the agent has taken: it is still in the conversation.",
);

pub(crate) static PICKED_UP_EARLY: Rule = rule(
    "host/picked-up-early",
    "A message sent during a turn is shown as picked up only once it has started, or a notice names it as the follow-up.",
    "On a notice mark only `preempted_by_uuid`; the messages behind it wait for their own `started`.",
);

pub(crate) static WRONG_ANSWER: Rule = rule(
    "host/wrong-answer",
    "An answer on the wire is the one that the user gave, or that the scenario calls for.",
    "Keep each open request apart by its id, and pass on the user's decision and words.",
);

pub(crate) static UNWANTED_FRAME: Rule = rule(
    "host/unwanted-frame",
    "The host sends nothing that the scenario rules out, such as a result for a call that it has seen closed.",
    "Drop the work of a turn once that turn has ended.",
);

pub(crate) static TOOL_RUNS: Rule = rule(
    "host/tool-runs",
    "A custom tool runs once for each call, and only if the call is open and permitted.",
    "Remember the ids that you have run, and read a call's permission and any earlier answer first.",
);

pub(crate) static HANG: Rule = rule(
    "host/hang",
    "The host takes each step of a scenario within the timeout, and exits at its end.",
    "Answer every request, and keep reading every pipe; on a slow machine, raise `--timeout`.",
);

pub(crate) static QUITS_EARLY: Rule = rule(
    "host/quits-early",
    "The host does not exit, or give up its connection, while the scenario still needs it.",
    "Keep going until the turn has ended, and pass over what you do not know.",
);

pub(crate) static EXIT_STATUS: Rule = rule(
    "host/exit-status",
    "A command without an adapter exits with status 0 after a turn that completed.",
    "Read its standard error: something in a legal exchange made it fail.",
);

pub(crate) static FLOOD: Rule = rule(
    "host/flood",
    "In one scenario the host writes at most 100,000 frames and 128 MiB.",
    "Look for a loop that sends, polls or reports without waiting.",
);

pub(crate) static BAD_REQUEST: Rule = rule(
    "host/bad-request",
    "Every HTTP request is well-formed, at most 32 MiB unless it uploads a file, and finished in time. One that the host abandons only warns.",
    "Send each request whole, with a correct `Content-Length`.",
);

pub(crate) static REFUSED: Rule = rule(
    "host/refused",
    "The host does not depend on a request that the Managed Agents service refuses.",
    "Correct the request: the message is the service's own reason.",
)
.since(2);

pub(crate) static ADAPTER_PROTOCOL: Rule = rule(
    "host/adapter-protocol",
    "An adapter writes `hello` first, and only JSON Lines that match `schemas/adapter.json`.",
    "Send logs to standard error, and flush after every line.",
);

pub(crate) static FEATURE_REQUIRED: Rule = rule(
    "host/feature-required",
    "No scenario is skipped for want of a feature that `--require` names, and none that the baseline has as passed.",
    "Restore the feature, or else drop it from `--require` and write the baseline anew.",
);
