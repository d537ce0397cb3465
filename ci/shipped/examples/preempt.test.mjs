import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { query } from "@anthropic-ai/claude-agent-sdk";
import { standIn } from "turnspec";

test("a follow-up preempts a silent turn", async (t) => {
  const replies = [{ when: "first", reply: [{ wait: 60_000 }] }, { reply: [{ text: "Done." }] }];
  const agent = await standIn(t, { replies, preempt: true });
  const [prompt, seen] = [new PassThrough({ objectMode: true }), []];
  const say = (content) => ({ type: "user", uuid: crypto.randomUUID(), message: { role: "user", content } });
  const options = { pathToClaudeCodeExecutable: agent.path, env: agent.env, rapidFollowupPreempt: true };
  prompt.write(say("The first thought"));
  for await (const frame of query({ prompt, options })) {
    if (frame.subtype === "init" && !seen.includes("init")) prompt.end(say("A better one"));
    seen.push(frame.terminal_reason ?? frame.subtype);
  }
  assert.match(seen.join(), /turn_preempted.*aborted_streaming.*completed/);
});
