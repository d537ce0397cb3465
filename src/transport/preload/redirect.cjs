// The TypeScript Agent SDK starts its bundled CLI whatever PATH says. This sends it to the stand-in.
"use strict";

const { ChildProcess } = require("node:child_process");
const Module = require("node:module");
const path = require("node:path");

const standIn = path.join(__dirname, "..", "claude");
/** @typedef {{file: string, args?: string[]}} Launch */
// Every asynchronous way of starting a process ends in this method.
const prototype = /** @type {{spawn: (launch: Launch) => unknown}} */ (
  /** @type {unknown} */ (ChildProcess.prototype)
);
const spawn = prototype.spawn;

/** @param {Launch} launch */
prototype.spawn = function (launch) {
  const args = launch.args ?? [];
  // Older releases run the CLI as a script.
  const script = args.findIndex((arg) => /claude-(agent-sdk|code)\/cli\.m?js$/.test(arg));
  if (path.basename(launch.file) === "claude" || script > 0) {
    launch.file = standIn;
    launch.args = [standIn, ...args.slice(Math.max(script, 0) + 1)];
  }
  return spawn.call(this, launch);
};

// Installed without its optional binary, the SDK gives up before it starts anything.
const loader = /** @type {{_resolveFilename: (name: string, ...rest: unknown[]) => string}} */ (
  /** @type {unknown} */ (Module)
);
const resolve = loader._resolveFilename;

/** @type {typeof resolve} */
loader._resolveFilename = function (name, ...rest) {
  const isBinary = /^@anthropic-ai\/claude-agent-sdk-[\w-]+\/claude$/.test(name);
  return isBinary ? standIn : resolve.call(loader, name, ...rest);
};
