// An adapter for the web UI CloudCLI. It starts the server, and then does what the page does.
// Usage: node cloudcli.mjs SERVER_SCRIPT
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

/** @type {(event: object) => void} */
const show = (event) => console.log(JSON.stringify(event));
show({ ev: "hello", contract: 1, name: "cloudcli", features: ["interrupt", "ask", "resume", "conversations", "reset"] });

const probe = createServer().listen(0, "127.0.0.1");
await once(probe, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (probe.address());
probe.close();
const env = { ...process.env, HOST: "127.0.0.1", SERVER_PORT: String(port), CLAUDE_CLI_PATH: process.env.TURNSPEC_CLAUDE };
const server = spawn(process.execPath, [process.argv[2]], { env, stdio: ["ignore", 2, 2] });
while (!(await fetch(`http://127.0.0.1:${port}/health`).catch(() => null))) await sleep(50);

/** @type {(path: string, body: object, token?: string) => Promise<any>} */
async function post(path, body, token) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
  return (await fetch(`http://127.0.0.1:${port}/api${path}`, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
const { token } = await post("/auth/register", { username: "tester", password: "not-a-secret" });
const socket = new WebSocket(`ws://127.0.0.1:${port}/ws?token=${token}`);
await once(socket, "open");
/** @type {(type: string, fields: object) => void} */
const tell = (type, fields) => socket.send(JSON.stringify({ type, ...fields }));

/** @type {Map<string, {sessionId: string, open?: string}>} By conversation. */
const chats = new Map();
/** @type {Map<string, object>} The input of each call that has a prompt. */
const inputs = new Map();

socket.addEventListener("message", ({ data }) => {
  const event = JSON.parse(data);
  const [conversation, chat] = [...chats].find(([, { sessionId }]) => sessionId === event.sessionId) ?? [];
  if (!chat) return;
  if (event.kind === "text" && event.role === "assistant" && !event.parentToolUseId) {
    show({ ev: "text", text: event.content, conversation });
  } else if (event.kind === "permission_request") {
    inputs.set(event.requestId, event.input);
    show({ ev: "ask", id: event.requestId, tool: event.toolName, conversation });
  } else if (event.kind === "permission_cancelled") {
    show({ ev: "ask_closed", id: event.requestId, conversation });
  } else if (event.code === "RUN_IN_PROGRESS") {
    show({ ev: "refused", id: chat.open, conversation });
  } else if (event.kind === "complete" && chat.open) {
    const outcome = event.aborted ? "interrupted" : event.exitCode === 0 ? "completed" : "failed";
    show({ ev: "turn_end", outcome, of: [chat.open], conversation });
    chat.open = undefined;
  }
});

for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "send") {
    const project = { provider: "claude", projectPath: process.env.TMPDIR };
    const sessionId = chats.get(op.conversation)?.sessionId ?? (await post("/providers/sessions", project, token)).data.sessionId;
    chats.set(op.conversation, { sessionId, open: op.id });
    tell("chat.send", { sessionId, content: op.text });
  } else if (op.op === "interrupt") {
    tell("chat.abort", { sessionId: chats.get(op.conversation)?.sessionId });
  } else if (op.op === "decide") {
    const updatedInput = { ...inputs.get(op.id), answers: op.answers };
    tell("chat.permission-response", { requestId: op.id, allow: op.allow, message: op.message, updatedInput });
  } else if (op.op === "reset") {
    chats.forEach(({ sessionId }) => tell("chat.abort", { sessionId }));
    chats.clear();
    show({ ev: "reset" });
  }
}
server.kill();
await once(server, "exit");
process.exit(0);
