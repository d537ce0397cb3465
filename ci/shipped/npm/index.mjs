// A private stand-in agent for one test. index.d.mts has the documentation.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

import { enter, leave, suspended } from "./environment.mjs";

const NEVER_REACHED =
  "the host never reached the stand-in: give it `pathToClaudeCodeExecutable: agent.path` or " +
  "`baseURL: agent.url`, or start it with `env: agent.env`";

/** The exit status of a stand-in whose script was not played out. */
const UNPLAYED = 3;

function hasGlibc() {
  const report = /** @type {any} */ (Object.assign(process.report, { excludeNetwork: true }).getReport());
  return Boolean(report.header.glibcVersionRuntime);
}

/** @returns {string} */
export function executable() {
  if (process.env.TURNSPEC_BIN) return process.env.TURNSPEC_BIN;
  const advice = "or build turnspec with `cargo install`, and name it in TURNSPEC_BIN";
  if (process.platform === "linux" && !hasGlibc()) {
    throw new Error(`the Linux package of turnspec needs glibc, and this system has musl; use another image, ${advice}`);
  }
  const name = `turnspec-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/turnspec`);
  } catch (cause) {
    throw new Error(`turnspec has no binary here; install the file ${name}-*.tgz from \`ci/package\`, ${advice}`, { cause });
  }
}

/** @param {string} folder @returns {any[]} */
function recordsIn(folder) {
  // What follows the last line end is empty, or half written.
  const lines = (/** @type {string} */ name) => readFileSync(join(folder, name), "utf8").split("\n").slice(0, -1);
  return readdirSync(folder).sort().flatMap(lines).map((line) => JSON.parse(line));
}

/** @type {typeof import("./index.d.mts").standIn} */
export async function standIn(test, options = {}) {
  const { replies = [], protocol = "stream-json", preempt, cli, keepHome, checkFlags = [] } = options;
  if (process.platform === "win32") throw new Error("turnspec's stand-in needs Unix; skip this test here");
  const program = executable();
  const folder = mkdtempSync(join(tmpdir(), "turnspec-"));
  const captures = join(folder, "captures");
  const file = typeof replies === "string" ? replies : join(folder, "replies.jsonl");
  if (typeof replies !== "string") writeFileSync(file, replies.map((entry) => JSON.stringify(entry)).join("\n"));
  const flags = ["--hold", `--protocol=${protocol}`, "--replies", file];
  if (preempt) flags.push(preempt === "optional" ? "--preempt=optional" : "--preempt");
  if (cli) flags.push("--cli", cli);
  if (keepHome) flags.push("--keep-home");
  const original = suspended(() => ({ ...process.env }));
  const holder = suspended(() => spawn(program, ["stand-in", folder, ...flags]));
  await once(holder, "spawn");
  const [errors, ended] = [text(holder.stderr), once(holder, "exit")];
  const { value: line } = await createInterface(holder.stdout)[Symbol.asyncIterator]().next();
  if (!line) {
    rmSync(folder, { recursive: true });
    throw new Error(await errors);
  }
  const place = JSON.parse(line);
  const env = Object.entries({ ...original, ...place.env }).filter(([, value]) => value !== null);
  enter(place.env);

  /** @type {any[] | undefined} */
  let lastRecords;
  const records = () => lastRecords ?? recordsIn(captures);
  const check = (/** @type {string[]} */ ...more) =>
    spawnSync(program, ["check", captures, "--blame=host", ...checkFlags, ...more], { encoding: "utf8" });
  let isClosed = false;
  async function close() {
    if (isClosed) return;
    isClosed = true;
    leave(place.env);
    holder.stdin.end();
    const [status] = await ended;
    lastRecords = records();
    if (place.skip) return rmSync(folder, { recursive: true, force: true });
    if (status !== 0 && status !== UNPLAYED) throw new Error(`turnspec:\n${await errors}`);
    const run = lastRecords.length > 0 ? check() : undefined;
    if (run && run.status !== 0) throw new Error(`turnspec:\n${run.stdout}${run.stderr}`);
    if (run && status !== 0) throw new Error(`turnspec:\n${await errors}`);
    rmSync(folder, { recursive: true, force: true });
    if (!run) throw new Error(NEVER_REACHED);
    if (run.stdout.includes("the host is at fault")) console.warn(`turnspec:\n${run.stdout}`);
  }
  // The agent ends after the test's own hooks. vitest runs them last first, and `node:test` first first.
  if ("onTestFinished" in test) test.onTestFinished(close);
  else test.after(async () => test.after(close));

  if (place.skip) test.skip?.(place.skip);

  return {
    ...place,
    env: Object.fromEntries(env),
    records,
    sent: () => records().flatMap((record) => (record.from === "host" && (record.frame ?? record.request?.body?.events)) || []),
    findings: () => JSON.parse(check("--format=json").stdout).files.flatMap((/** @type {any} */ file) => file.findings),
    close,
  };
}
