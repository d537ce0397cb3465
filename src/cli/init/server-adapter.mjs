// @ts-check
// The adapter through which `turnspec host` drives a server, in JSON Lines on stdin and stdout.
//
// It starts the server, and is then its client. Put your own command in `SERVER`, and your own
// routes in the requests.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const SERVER = [process.execPath, fileURLToPath(new URL("example-server.mjs", import.meta.url))];

/** @param {object} event */
const show = (event) => console.log(JSON.stringify(event));

/** Several copies of this adapter run at once, so each needs a port of its own. */
async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  return port;
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
const call = async (method, path, body) => (await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) })).json();

/** @param {{conversation: string, id: string, text: string}} op */
async function send({ conversation, id, text }) {
  const reply = await call("POST", `/chats/${conversation}`, { text });
  show({ ev: "text", conversation, text: reply.text });
  show({ ev: "turn_end", conversation, outcome: reply.outcome, of: [id] });
}

async function forgetEverything() {
  await call("DELETE", "/chats");
  await Promise.all(requests.splice(0));
}

// With `reset`, one start of the server serves many scenarios.
const features = ["interrupt", "resume", "conversations", "reset"];
show({ ev: "hello", contract: 1, name: "my server", features, style: { text: "final", interrupt: "kill" } });

// Standard output is for the gate. Standard error is the log, which a failure quotes.
const port = await freePort();
const server = spawn(SERVER[0], SERVER.slice(1), { env: { ...process.env, PORT: String(port) }, stdio: ["ignore", 2, 2] });
while (!(await call("GET", "/health").catch(() => false))) {
  if (server.exitCode !== null) throw new Error("the server did not start");
  await sleep(50);
}

/** @type {Promise<void>[]} */
const requests = [];
for await (const line of createInterface({ input: process.stdin })) {
  const op = JSON.parse(line);
  if (op.op === "send") {
    requests.push(send(op));
  } else if (op.op === "interrupt") {
    await call("POST", `/chats/${op.conversation}/stop`);
  } else if (op.op === "reset") {
    await forgetEverything();
    show({ ev: "reset" });
  }
}
await forgetEverything();
server.kill();
