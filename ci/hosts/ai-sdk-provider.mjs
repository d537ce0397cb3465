// An adapter for ai-sdk-provider-claude-code. It starts one process for each prompt, and resumes.
import { createInterface } from "node:readline";

import { claudeCode } from "ai-sdk-provider-claude-code";

/** @typedef {import("ai-sdk-provider-claude-code").PermissionResult} PermissionResult */

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));
/** @type {Map<string, (decision: {allow: boolean, message?: string, answers?: object}) => void>} */
const asks = new Map();

/** @type {import("ai-sdk-provider-claude-code").CanUseTool} */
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

const model = claudeCode("sonnet", { canUseTool, logger: false });
let stop = new AbortController();

/** @param {string} text */
async function turn(text) {
  stop = new AbortController();
  let outcome = "failed";
  try {
    const { stream } = await model.doStream({
      prompt: [{ role: "user", content: [{ type: "text", text }] }],
      abortSignal: stop.signal,
    });
    for await (const part of stream) {
      if (part.type === "text-delta") show({ ev: "text", text: part.delta });
      if (part.type === "finish" && part.finishReason.unified === "stop") outcome = "completed";
      if (part.type === "error") throw part.error;
    }
  } catch (error) {
    console.error(String(error));
    outcome = "failed";
  }
  return stop.signal.aborted ? "interrupted" : outcome;
}

const features = ["follow_up", "interrupt", "ask", "resume"];
const style = { follow_up: "queue", interrupt: "kill" };
show({ ev: "hello", contract: 1, name: "ai-sdk-provider-claude-code", features, style });
let queue = Promise.resolve();
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "send") {
    queue = queue.then(async () => show({ ev: "turn_end", outcome: await turn(op.text), of: [op.id] }));
  } else if (op.op === "interrupt") {
    stop.abort();
  } else if (op.op === "decide") {
    asks.get(op.id)?.(op);
  }
}
