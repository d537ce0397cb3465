// @ts-check
// The adapter through which `turnspec host` drives a host, in JSON Lines on stdin and stdout.
//
// As it stands, the host is a small one on the Claude Agent SDK, typed in comments so that it runs
// with no build. Put yours in the place of `Host`, and call `show` with what it really shows its user.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";

import { query } from "@anthropic-ai/claude-agent-sdk";

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));

class Host {
  prompts = new PassThrough({ objectMode: true });
  /** @type {Map<string, string>} The gate's label for each message that has no result yet. */
  open = new Map();
  /** @type {Map<string, (decision: {allow: boolean, message?: string, answers?: object}) => void>} */
  asks = new Map();
  isPreempted = false;

  /** @param {string} executable */
  constructor(executable) {
    const options = { pathToClaudeCodeExecutable: executable, canUseTool: this.ask, rapidFollowupPreempt: true };
    this.session = query({ prompt: this.prompts, options });
    this.closed = this.follow();
  }

  /** @param {any} op What the user does. */
  async act(op) {
    if (op.op === "send") {
      const uuid = randomUUID();
      this.open.set(uuid, op.id);
      this.prompts.write({ type: "user", uuid, message: { role: "user", content: op.text }, parent_tool_use_id: null });
    } else if (op.op === "interrupt") {
      await this.session.interrupt();
    } else if (op.op === "decide") {
      this.asks.get(op.id)?.(op);
    }
  }

  async close() {
    // With its input closed, a turn would still run to its end.
    if (this.open.size > 0) this.session.interrupt().catch(() => {});
    this.prompts.end();
    await this.closed;
  }

  /** @type {import("@anthropic-ai/claude-agent-sdk").CanUseTool} */
  ask = (_tool, input, { toolUseID: id, signal }) =>
    new Promise((resolve) => {
      this.asks.set(id, ({ allow, message = "The user said no.", answers }) => {
        this.asks.delete(id);
        resolve(allow ? { behavior: "allow", updatedInput: { ...input, answers } } : { behavior: "deny", message });
      });
      signal.addEventListener("abort", () => {
        if (this.asks.has(id)) show({ ev: "ask_closed", id });
        this.asks.get(id)?.({ allow: false });
      });
      show({ ev: "ask", id });
    });

  async follow() {
    try {
      for await (const frame of this.session) this.present(frame);
      show({ ev: "closed", error: this.open.size > 0 ? "The agent left in mid-turn." : null });
    } catch (error) {
      show({ ev: "closed", error: String(error) });
    }
  }

  /** @param {any} frame Some of the frames read here are not in the SDK's types. */
  present(frame) {
    if (frame.type === "assistant" && !frame.parent_tool_use_id) {
      for (const block of frame.message.content) {
        if (block.type === "text") show({ ev: "text", text: block.text });
      }
    } else if (frame.type === "command_lifecycle" && frame.state === "started") {
      show({ ev: "picked_up", id: this.open.get(frame.command_uuid) });
    } else if (frame.subtype === "turn_preempted") {
      this.isPreempted = true;
      show({ ev: "picked_up", id: this.open.get(frame.preempted_by_uuid) });
    } else if (frame.type === "result") {
      const stopped = this.isPreempted ? "superseded" : "interrupted";
      const finished = frame.is_error ? "failed" : "completed";
      const outcome = frame.terminal_reason?.startsWith("aborted_") ? stopped : finished;
      const answered = /** @type {string[]} */ (frame.user_message_uuids ?? []);
      show({ ev: "turn_end", outcome, of: answered.flatMap((uuid) => this.open.get(uuid) ?? []) });
      answered.forEach((uuid) => this.open.delete(uuid));
      this.isPreempted = false;
    }
  }
}

// With `reset`, one start of this program serves many scenarios.
show({ ev: "hello", contract: 1, name: "my host", features: ["follow_up", "interrupt", "ask", "picked_up", "reset"] });
/** @type {Host | undefined} */
let host;
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "start") {
    host = new Host(op.executable);
  } else if (op.op === "reset") {
    await host?.close();
    show({ ev: "reset" });
  } else {
    await host?.act(op);
  }
}
await host?.close();
