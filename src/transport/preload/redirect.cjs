// The TypeScript Agent SDK starts its bundled CLI whatever PATH says. This sends it to the stand-in.
"use strict";

const children = require("node:child_process");
const { existsSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

/** @typedef {Record<string, string | undefined>} Env */
/** @typedef {(...values: any[]) => any} Call */

// One of these lies beside the `claude` of every stand-in.
const MARKS = ["turnspec-stand-in.json", "turnspec-gate.json"];
const INSTALLED = Symbol.for("turnspec.redirect");
// A fixture loads this file into the test's own process, where the folder changes with each test.
const fixedFolder = Symbol.for("turnspec.fixture") in globalThis ? undefined : __dirname;
const folder = () => process.env.TURNSPEC_PRELOAD || fixedFolder;
const standIn = () => path.join(folder() ?? "", "..", "claude");

/**
 * The stand-in's command line, if this one starts another CLI.
 * @param {unknown[]} words
 */
function redirected(words) {
  const [program, ...rest] = words.map(String);
  // Older releases run the CLI as a script.
  const script = rest.findIndex((word) => /claude-(agent-sdk|code)\/cli\.m?js$/.test(word));
  const isStandIn = () => program.includes("/") && MARKS.some((mark) => existsSync(path.join(program, "..", mark)));
  const isOther = script >= 0 || (path.basename(program) === "claude" && !isStandIn());
  return folder() && isOther ? [standIn(), ...rest.slice(script + 1)] : undefined;
}

/**
 * Keeps the redirection for a child that gets its own NODE_OPTIONS or PYTHONPATH.
 * @param {Env} given
 */
function withPreloads(given = process.env) {
  const [env, preloads] = [{ ...given }, folder()];
  if (!preloads) return env;
  const lists = [
    ["NODE_OPTIONS", `--require ${JSON.stringify(`${preloads}/redirect.cjs`)}`, " "],
    ["PYTHONPATH", preloads, ":"],
  ];
  for (const [name, value, separator] of lists) {
    if (!env[name]?.includes(preloads)) env[name] = [value, env[name]].filter(Boolean).join(separator);
  }
  // The shims go behind the stand-in's folder, so that what a runner such as npm put first stays first.
  const search = (env.PATH ?? "/usr/bin:/bin").split(":");
  const standIn = path.dirname(preloads);
  if (!search.includes(standIn)) search.unshift(standIn);
  if (!search.includes(`${preloads}/shims`)) search.splice(search.indexOf(standIn) + 1, 0, `${preloads}/shims`);
  return { ...env, PATH: search.join(":") };
}

/**
 * Has `change` rewrite the arguments of a method.
 * @param {any} owner
 * @param {string} name
 * @param {(...values: any[]) => any[]} change
 */
function intercept(owner, name, change) {
  /** @type {Call} */
  const original = owner[name];
  owner[name] = function (/** @type {any[]} */ ...values) {
    return original.apply(this, change(...values));
  };
}

function patchNode() {
  // Every asynchronous way of starting a process ends in this method.
  intercept(children.ChildProcess.prototype, "spawn", (launch) => {
    const words = redirected([launch.file, ...(launch.args ?? []).slice(1)]);
    const pairs = launch.envPairs?.map((/** @type {string} */ pair) => pair.split(/=(.*)/s));
    const env = pairs && Object.entries(withPreloads(Object.fromEntries(pairs)));
    if (words) Object.assign(launch, { file: words[0], args: words });
    if (env) launch.envPairs = env.map((/** @type {string[]} */ [name, value]) => `${name}=${value}`);
    return [launch];
  });
  for (const name of ["spawnSync", "execFileSync"]) {
    intercept(children, name, (file, ...rest) => {
      const [args, options] = Array.isArray(rest[0]) ? rest : [[], rest[0] ?? rest[1]];
      const [program, ...words] = redirected([file, ...args]) ?? [file, ...args];
      return [program, words, { ...options, env: withPreloads(options?.env) }];
    });
  }
  Module.syncBuiltinESMExports();

  // Installed without its optional binary, the SDK gives up before it starts anything.
  const loader = /** @type {{_resolveFilename: Call}} */ (/** @type {unknown} */ (Module));
  const resolve = loader._resolveFilename;
  loader._resolveFilename = function (name, ...rest) {
    const isBinary = folder() && /^@anthropic-ai\/claude-agent-sdk-[\w-]+\/claude$/.test(name);
    return isBinary ? standIn() : resolve.call(loader, name, ...rest);
  };
}

/** @param {any} bun */
function patchBun(bun) {
  for (const name of ["spawn", "spawnSync"]) {
    intercept(bun, name, (first, second) => {
      const options = Array.isArray(first) ? { ...second, cmd: first } : first;
      const words = redirected(options.cmd);
      return [{ ...options, ...(words && { cmd: words, argv0: undefined }), env: withPreloads(options.env) }];
    });
  }
}

const runtime = /** @type {any} */ (globalThis);
if (!runtime[INSTALLED]) {
  runtime[INSTALLED] = true;
  patchNode();
  if (runtime.Bun) patchBun(runtime.Bun);
}
