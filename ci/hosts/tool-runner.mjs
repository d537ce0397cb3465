// One prompt on the session tool runner of `@anthropic-ai/sdk`, as it comes. There is no adapter.
import { setTimeout } from "node:timers/promises";

import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const { events } = new Anthropic().beta.sessions;
const { TURNSPEC_SESSION: session = "", TURNSPEC_PROMPT: text = "" } = process.env;

/** The runner waits for verdicts, and leaves them to someone else. */
async function allowEverything() {
  /** @type {Set<string>} */
  const allowed = new Set();
  for (;;) {
    await setTimeout(100);
    for await (const call of events.list(session)) {
      if (!("evaluated_permission" in call) || call.evaluated_permission !== "ask") continue;
      if (allowed.has(call.id)) continue;
      allowed.add(call.id);
      await events.send(session, {
        events: [{ type: "user.tool_confirmation", tool_use_id: call.id, result: "allow" }],
      });
    }
  }
}

const lookup = betaTool({
  name: "lookup",
  description: "Looks something up.",
  inputSchema: { type: "object" },
  run: () => "18 degrees",
});
await events.send(session, { events: [{ type: "user.message", content: [{ type: "text", text }] }] });
allowEverything().catch(console.error);
for await (const call of events.toolRunner(session, { tools: [lookup], maxIdleMs: 300 })) {
  console.error(`ran ${call.name}`);
}
process.exit(0);
