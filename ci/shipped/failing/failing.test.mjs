// Tests that the fixture must fail. `ci/shipped/check` reads how.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";

import { standIn } from "turnspec";

const { test } = await import(process.env.VITEST ? "vitest" : "node:test");

test("a host that breaks a rule", async (t) => {
  const agent = await standIn(t, { checkFlags: ["--deny=warnings"] });
  const flags = ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];
  spawnSync(agent.path, flags, { input: '{"type":"control_request","request":{"subtype":"interrupt"}}\n' });
  assert.equal(agent.sent()[0].type, "control_request");
  assert.deepEqual(agent.findings().map((found) => found.blame), ["host"]);
});

test("a host that never comes", async (t) => {
  assert.match((await standIn(t, { protocol: "managed-agents" })).url, /^http:\/\/127.0.0.1:/);
});
