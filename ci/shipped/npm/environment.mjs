// Gives this process the environment of its latest stand-in, so that a host which misses the stand-in's
// path finds no real CLI, key or home either.
import { createRequire } from "node:module";
import { join } from "node:path";

/** @typedef {Record<string, string | null>} Changes `null` stands for a variable that is removed. */

/** @type {Changes[]} */
const open = [];
/** @type {Changes} */
let replaced = {};

/** @param {string} name @param {string | null} value */
function set(name, value) {
  if (value === null) delete process.env[name];
  else process.env[name] = value;
}

/**
 * Runs `act` in the environment from before any stand-in.
 * @template T
 * @param {() => T} act
 */
export function suspended(act) {
  for (const [name, value] of Object.entries(replaced)) {
    // One that the test has changed since is the test's to put back.
    if ((process.env[name] ?? null) === open.at(-1)?.[name]) set(name, value);
  }
  replaced = {};
  try {
    return act();
  } finally {
    for (const [name, value] of Object.entries(open.at(-1) ?? {})) {
      replaced[name] = process.env[name] ?? null;
      set(name, value);
    }
  }
}

/** @param {Changes} changes */
export function enter(changes) {
  suspended(() => open.push(changes));
  const loaded = Symbol.for("turnspec.fixture");
  if (changes.TURNSPEC_PRELOAD && !(loaded in globalThis)) {
    Object.assign(globalThis, { [loaded]: true });
    createRequire(import.meta.url)(join(changes.TURNSPEC_PRELOAD, "redirect.cjs"));
  }
}

/** @param {Changes} changes */
export function leave(changes) {
  suspended(() => open.splice(open.indexOf(changes), 1));
}
