// An adapter for any Agent Client Protocol agent that drives the CLI: node acp.mjs COMMAND...
// It reports the agent's own verdicts, as an editor would see them.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));
const [program, ...args] = process.argv.slice(2);
const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
/** @type {Map<number, (reply: any) => void>} */
const replies = new Map();
/** @type {Map<string, {id: number, options: {kind: string, optionId: string}[]}>} By tool call. */
const asks = new Map();

/** @param {object} message */
const write = (message) => agent.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

/** @type {(method: string, params: object) => Promise<any>} */
const request = (method, params) =>
  new Promise((resolve) => {
    write({ id: replies.size, method, params });
    replies.set(replies.size, resolve);
  });

/** @param {any} message */
function receive(message) {
  const { id, method, params } = message;
  if (method === undefined) {
    replies.get(id)?.(message);
  } else if (method === "session/request_permission") {
    asks.set(params.toolCall.toolCallId, { id, options: params.options });
    show({ ev: "ask", id: params.toolCall.toolCallId });
  } else if (method === "$/cancel_request") {
    for (const [call, ask] of asks) {
      if (ask.id !== params.requestId) continue;
      show({ ev: "ask_closed", id: call });
      write({ id: ask.id, result: { outcome: { outcome: "cancelled" } } });
    }
  } else if (params?.update?.sessionUpdate === "agent_message_chunk") {
    show({ ev: "text", text: params.update.content.text ?? "" });
  } else if (id !== undefined) {
    write({ id, error: { code: -32601, message: "Method not found" } });
  }
}

/** @type {(reply: any) => string} */
function outcomeOf({ result }) {
  if (result?.stopReason === "cancelled") return "interrupted";
  return result?.stopReason === "end_turn" ? "completed" : "failed";
}

// Readline would also split at U+2028, which is part of the text.
let pending = "";
agent.stdout.setEncoding("utf8").on("data", (/** @type {string} */ chunk) => {
  const lines = chunk.split("\n");
  lines[0] = pending + lines[0];
  pending = lines.pop() ?? "";
  for (const line of lines.filter(Boolean)) receive(JSON.parse(line));
});
agent.on("close", (status) => show({ ev: "closed", error: status ? `exit ${status}` : undefined }));

// ACP has no place for the reason of a denial.
show({ ev: "hello", contract: 1, name: "ACP", features: ["follow_up", "interrupt", "ask"], style: { deny: "plain" } });
await request("initialize", { protocolVersion: 1, clientCapabilities: {} });
const session = await request("session/new", { cwd: process.cwd(), mcpServers: [] });
const { sessionId } = session.result;
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  const ask = asks.get(op.id);
  if (op.op === "send") {
    request("session/prompt", { sessionId, prompt: [{ type: "text", text: op.text }] }).then(
      (reply) => show({ ev: "turn_end", outcome: outcomeOf(reply), of: [op.id] }),
    );
  } else if (op.op === "interrupt") {
    write({ method: "session/cancel", params: { sessionId } });
  } else if (op.op === "decide" && ask) {
    const option = ask.options.find(({ kind }) => kind === (op.allow ? "allow_once" : "reject_once"));
    write({ id: ask.id, result: { outcome: { outcome: "selected", optionId: option?.optionId } } });
  }
}
agent.stdin.end();
