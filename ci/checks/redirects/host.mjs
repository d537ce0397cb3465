// One prompt through the TypeScript Agent SDK, with its defaults. With `sync`, straight to its bundled CLI.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

import { query } from "@anthropic-ai/claude-agent-sdk";

if (process.argv.includes("sync")) {
  const bundled = `../../node_modules/@anthropic-ai/claude-agent-sdk-${process.platform}-${process.arch}/claude`;
  const run = spawnSync(fileURLToPath(new URL(bundled, import.meta.url)), ["-p", "Hi"], { stdio: "inherit" });
  process.exit(run.status);
}
for await (const message of query({ prompt: "Hi" })) {
  if (message.type === "result" && message.subtype === "success") console.log(message.result);
}
