// The TypeScript Agent SDK's simplest use, with nothing in it for the gate.
import { query } from "@anthropic-ai/claude-agent-sdk";

for await (const message of query({ prompt: "What is the weather in Oslo?" })) {
  if (message.type === "result" && message.subtype === "success") console.log(message.result);
}
