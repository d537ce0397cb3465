// Makes the calls of calls.jsonl, and prints a program in which `tsc` holds each reply to its type.
import { readFileSync } from "node:fs";

import Anthropic from "@anthropic-ai/sdk";

// These have no route of their own: they loop over the others.
const HELPERS = ["constructor", "toolRunner", "poller", "worker"];
/** @type {any} */
const beta = new Anthropic({ maxRetries: 0 }).beta;

/** @type {(resource: any, path: string) => string[]} */
const methods = (resource, path) => [
  ...Object.getOwnPropertyNames(Object.getPrototypeOf(resource))
    .filter((name) => !HELPERS.includes(name))
    .map((name) => `${path}.${name}`),
  ...Object.keys(resource)
    .filter((name) => name !== "_client")
    .flatMap((name) => methods(resource[name], `${path}.${name}`)),
];
/** @type {(value: any, keys: string[]) => any} */
const dig = (value, keys) => keys.reduce((parent, key) => parent[key], value);
/** @type {(call: string, value: unknown) => void} */
const hold = (call, value) =>
  console.log(`fits<Reply<typeof beta.${call}>>()(${JSON.stringify(value)});`);

console.log(`import type Anthropic from "@anthropic-ai/sdk";
declare const beta: Anthropic["beta"];
type Reply<F extends (...args: any) => any> =
  Awaited<ReturnType<F>> extends AsyncIterable<infer Item> ? Item : Awaited<ReturnType<F>>;
declare function fits<T>(): <U extends T>(value: U) => void;`);

const roots = ["sessions", "agents", "environments"];
const uncalled = new Set(roots.flatMap((root) => methods(beta[root], root)));
/** @type {Record<string, string>} */
const ids = {};
/** @type {[string, AsyncIterable<any>][]} */
const streams = [];
const lines = readFileSync(new URL("calls.jsonl", import.meta.url), "utf8").trim().split("\n");
for (const line of lines) {
  const { call, id, params, keep } = JSON.parse(line.replace(/\$(\w+)/g, (_, name) => ids[name]));
  const path = call.split(".");
  const reply = await dig(beta, path.slice(0, -1))[path.at(-1)](...[id, params].filter(Boolean));
  uncalled.delete(call);
  for (const name in keep) ids[name] = dig(reply, keep[name].split("."));
  if (call.endsWith(".stream")) streams.push([call, reply]);
  else for (const item of call.endsWith(".list") ? reply.data : [reply]) hold(call, item);
  for (const [opened, stream] of call.endsWith(".send") ? streams : []) {
    for await (const event of stream) {
      hold(opened, event);
      if (event.type === "session.status_idle") break;
    }
  }
}
if (uncalled.size) throw new Error(`calls.jsonl lacks ${[...uncalled]}`);
