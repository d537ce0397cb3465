// An adapter on `@anthropic-ai/sdk`. The SDK parses, pages and retries; the rest is a host's job.
import { createInterface } from "node:readline";

import Anthropic from "@anthropic-ai/sdk";

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));
const { events } = new Anthropic().beta.sessions;
const session = process.env.TURNSPEC_SESSION ?? "";
/** @type {Set<string>} */
const seen = new Set();
/** @type {Map<string, {isCustom: boolean, toShow?: string}>} The calls that are open. */
const calls = new Map();
/** @type {Promise<string | undefined> | undefined} The id of the echo that begins our turn. */
let echo;
let [isInTurn, wasInterrupted] = [false, false];

/** @type {(event: any) => Promise<string | undefined>} */
const send = async (event) => (await events.send(session, { events: [event] })).data?.[0]?.id;

/** @param {string} outcome */
function end(outcome) {
  show({ ev: "turn_end", outcome });
  [isInTurn, wasInterrupted] = [false, false];
  calls.clear();
}

/** @param {any} event */
async function take(event) {
  if (seen.has(event.id)) return;
  seen.add(event.id);
  isInTurn ||= event.id === (await echo);
  if (!isInTurn) return;
  const [reason, permission] = [event.stop_reason?.type, event.evaluated_permission];
  const isCustom = event.type === "agent.custom_tool_use";
  const answered = event.tool_use_id ?? event.custom_tool_use_id;
  if (event.type === "agent.message") {
    for (const block of event.content) show({ ev: "text", text: block.text ?? "" });
  } else if (permission === "ask" || (isCustom && permission !== "deny")) {
    calls.set(event.id, { isCustom, toShow: permission === "ask" ? "ask" : "tool_call" });
  } else if (event.result === "allow" && calls.get(answered)?.isCustom) {
    calls.set(answered, { isCustom: true, toShow: "tool_call" });
  } else if (answered) {
    calls.delete(answered);
  } else if (event.type === "session.status_idle" && reason !== "requires_action") {
    end(reason !== "end_turn" ? "failed" : wasInterrupted ? "interrupted" : "completed");
  } else if (event.type === "session.status_terminated" || event.type === "session.deleted") {
    end("failed");
  }
}

function showOpenCalls() {
  for (const [id, call] of calls) {
    if (call.toShow) show({ ev: call.toShow, id });
    call.toShow = undefined;
  }
}

async function follow() {
  for (;;) {
    const stream = await events.stream(session);
    for await (const event of events.list(session)) await take(event);
    showOpenCalls();
    try {
      for await (const event of stream) await take(event).then(showOpenCalls);
    } catch (error) {
      console.error(`reconnecting after ${error}`);
    }
  }
}

const features = ["interrupt", "ask", "custom_tool", "outcome", "async_tools"];
show({ ev: "hello", contract: 1, name: "@anthropic-ai/sdk", features });
follow().catch((error) => show({ ev: "closed", error: String(error) }));
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  const content = op.text ? [{ type: "text", text: op.text }] : undefined;
  if (op.op === "send") {
    echo = send({ type: "user.message", content });
  } else if (op.op === "define_outcome") {
    const rubric = { type: "text", content: op.rubric };
    echo = send({ type: "user.define_outcome", description: op.description, rubric });
  } else if (op.op === "interrupt") {
    wasInterrupted = true;
    await send({ type: "user.interrupt" });
  } else if (op.op === "decide" && calls.has(op.id)) {
    const result = op.allow ? "allow" : "deny";
    await send({ type: "user.tool_confirmation", tool_use_id: op.id, result, deny_message: op.message });
  } else if (op.op === "tool_result" && calls.has(op.id)) {
    await send({ type: "user.custom_tool_result", custom_tool_use_id: op.id, content, is_error: op.is_error });
  }
}
process.exit(0);
