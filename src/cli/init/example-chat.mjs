// @ts-check
// Part of an example application: one conversation, with a process of the CLI for each message.
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";

/** @param {string} line */
function framesIn(line) {
  try {
    return [JSON.parse(line)];
  } catch {
    return [];
  }
}

export class Chat {
  /** @type {string | undefined} */
  session;
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;
  isStopped = false;

  /**
   * Runs one turn.
   * @param {string} prompt
   * @returns {Promise<{outcome: "completed" | "interrupted" | "failed", text: string}>}
   */
  async answer(prompt) {
    const flags = ["--print", "--output-format=stream-json", "--verbose", ...(this.session ? [`--resume=${this.session}`] : [])];
    const cli = spawn("claude", flags, { stdio: ["pipe", "pipe", "inherit"] });
    [this.process, this.isStopped] = [cli, false];
    // If the CLI has left already, its output says why.
    cli.stdin.on("error", () => {}).end(prompt);
    const frames = (await text(cli.stdout)).split("\n").flatMap(framesIn);
    // A result with an origin is about background work, and not about this prompt.
    const result = frames.find((frame) => frame.type === "result" && !frame.origin);
    this.session = frames.findLast((frame) => frame.subtype === "init")?.session_id ?? this.session;
    if (String(result?.errors).includes("No conversation found")) this.session = undefined;
    if (this.isStopped) return { outcome: "interrupted", text: "Stopped." };
    if (!result || result.is_error) return { outcome: "failed", text: "Something went wrong." };
    return { outcome: "completed", text: result.result };
  }

  stop() {
    this.isStopped = true;
    this.process?.kill();
  }
}
