// @ts-check
// The adapter through which `turnspec host` drives a chat bot, in JSON Lines on stdin and stdout.
//
// It takes the place of the chat service. Import your own bot instead of the example, and give
// `service` the methods that it calls.
import { createInterface } from "node:readline";

import { Bot } from "./example-bot.mjs";

// Standard output is for the gate, so whatever the bot prints goes to the log.
console.log = console.info = console.error;
/** @param {object} event */
const show = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);

/** @type {Record<string, string>} */
const OUTCOMES = { "✅": "completed", "🛑": "interrupted", "❌": "failed" };
let posts = 0;

/** @type {import("./example-bot.mjs").Service} Reports what the user would see in the chat. */
const service = {
  post(conversation, text) {
    this.edit(conversation, ++posts, text);
    return posts;
  },
  edit: (conversation, id, text) => show({ ev: "text", conversation, id, text }),
  react: (conversation, message, emoji) => show({ ev: "turn_end", conversation, outcome: OUTCOMES[emoji], of: [message] }),
};

let bot = new Bot(service);
/** @type {Promise<void>[]} */
const handlers = [];

async function close() {
  bot.close();
  await Promise.all(handlers.splice(0));
}

const features = ["interrupt", "resume", "conversations", "reset"];
show({ ev: "hello", contract: 1, name: "my bot", features, style: { text: "final", interrupt: "kill" } });
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "send") {
    handlers.push(bot.onMessage(op.conversation, op.id, op.text));
  } else if (op.op === "interrupt") {
    bot.onStop(op.conversation);
  } else if (op.op === "reset") {
    await close();
    bot = new Bot(service);
    show({ ev: "reset" });
  }
}
await close();
