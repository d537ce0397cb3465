// An adapter for the TypeScript Agent SDK. The SDK finds the stand-in through the gate's preload.
// With --extras it also has two MCP servers, hooks and a schema for its answer.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";

import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";

/** @typedef {import("@anthropic-ai/claude-agent-sdk").PermissionResult} PermissionResult */

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));
const prompts = new PassThrough({ objectMode: true });
/** @type {Map<string, string>} The gate's label for each uuid. */
const labels = new Map();
/** @type {Map<string, (decision: {allow: boolean, message?: string, answers?: object}) => void>} */
const asks = new Map();

/** @type {import("@anthropic-ai/claude-agent-sdk").CanUseTool} */
function canUseTool(_tool, input, { toolUseID: id, signal }) {
  return new Promise((/** @type {(answer: PermissionResult) => void} */ resolve) => {
    asks.set(id, ({ allow, message = "The user denied this.", answers }) => {
      asks.delete(id);
      resolve(allow ? { behavior: "allow", updatedInput: { ...input, answers } } : { behavior: "deny", message });
    });
    signal.addEventListener("abort", () => {
      if (asks.has(id)) show({ ev: "ask_closed", id });
      asks.get(id)?.({ allow: false });
    });
    show({ ev: "ask", id });
  });
}

/** @param {AsyncIterable<any>} frames Some of the frames read here are not in the SDK's types. */
async function follow(frames) {
  let isPreempted = false;
  for await (const frame of frames) {
    if (frame.type === "assistant" && !frame.parent_tool_use_id) {
      for (const block of frame.message.content) {
        if (block.type === "text") show({ ev: "text", text: block.text });
      }
    } else if (frame.type === "command_lifecycle" && frame.state === "started") {
      show({ ev: "picked_up", id: labels.get(frame.command_uuid) });
    } else if (frame.subtype === "turn_preempted") {
      isPreempted = true;
      show({ ev: "picked_up", id: labels.get(frame.preempted_by_uuid) });
    } else if (frame.type === "result") {
      if (frame.structured_output) show({ ev: "text", text: frame.structured_output.answer });
      const stopped = isPreempted ? "superseded" : "interrupted";
      const finished = frame.is_error ? "failed" : "completed";
      const outcome = frame.terminal_reason?.startsWith("aborted_") ? stopped : finished;
      const of = (frame.user_message_uuids ?? []).map((/** @type {string} */ id) => labels.get(id));
      show({ ev: "turn_end", outcome, of });
      isPreempted = false;
    }
  }
}

/** @returns {import("@anthropic-ai/claude-agent-sdk").Options} */
function extras() {
  const lookup = tool("lookup", "Looks up the weather.", {}, async () => ({
    content: [{ type: "text", text: "18 degrees" }],
  }));
  const audit = [{ hooks: [async () => ({})] }];
  const schema = { type: "object", properties: { answer: { type: "string" } }, required: ["answer"] };
  return {
    mcpServers: {
      files: { type: "stdio", command: "true" },
      weather: createSdkMcpServer({ name: "weather", tools: [lookup] }),
    },
    hooks: { UserPromptSubmit: audit, PreToolUse: audit, PostToolUse: audit, Stop: audit },
    outputFormat: { type: "json_schema", schema },
  };
}

const features = ["follow_up", "interrupt", "ask", "picked_up"];
show({ ev: "hello", contract: 1, name: "claude-agent-sdk (TypeScript)", features });
const chosen = process.argv.includes("--extras") ? extras() : {};
const options = { canUseTool, rapidFollowupPreempt: true, ...chosen };
const session = query({ prompt: prompts, options });
follow(session).then(
  () => show({ ev: "closed" }),
  (error) => show({ ev: "closed", error: String(error) }),
);
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "send") {
    const uuid = randomUUID();
    labels.set(uuid, op.id);
    const message = { role: "user", content: op.text };
    prompts.write({ type: "user", uuid, message, parent_tool_use_id: null });
  } else if (op.op === "interrupt") {
    await session.interrupt();
  } else if (op.op === "decide") {
    asks.get(op.id)?.(op);
  }
}
prompts.end();
