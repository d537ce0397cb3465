// What a test gets with no care taken. `ci/shipped/check` puts a decoy in the bundled CLI's place.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { query } from "@anthropic-ai/claude-agent-sdk";
import { standIn } from "turnspec";

const { HOME } = process.env;

test("an SDK in the test reaches the stand-in", async (t) => {
  await standIn(t, { replies: [{ reply: [{ text: "Rain." }] }] });
  assert.equal((await Array.fromAsync(query({ prompt: "Weather?" }))).at(-1).result, "Rain.");
  assert.notEqual(process.env.HOME, HOME);
});

test("the agent outlives the test's own hooks", async (t) => {
  const agent = await standIn(t);
  t.after(() => execFileSync(agent.path, ["-p", "Bye"]));
});

test("the environment is put back", () => assert.equal(process.env.HOME, HOME));
