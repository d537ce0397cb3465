// A private stand-in agent for one test. index.d.mts has the documentation.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const NEVER_REACHED =
  "the host never reached the stand-in: give it `pathToClaudeCodeExecutable: agent.path` or " +
  "`baseURL: agent.url`, or start it with `env: agent.env`";

/** @returns {string} */
export function executable() {
  const name = `turnspec-${process.platform}-${process.arch}`;
  try {
    return process.env.TURNSPEC_BIN || createRequire(import.meta.url).resolve(`${name}/turnspec`);
  } catch (cause) {
    throw new Error(`the package ${name} is not installed; install it, or set TURNSPEC_BIN`, { cause });
  }
}

/** @param {string} folder @returns {any[]} */
function recordsIn(folder) {
  // What follows the last line end is empty, or half written.
  const lines = (/** @type {string} */ name) => readFileSync(join(folder, name), "utf8").split("\n").slice(0, -1);
  return readdirSync(folder).sort().flatMap(lines).map((line) => JSON.parse(line));
}

/** @type {typeof import("./index.d.mts").standIn} */
export async function standIn(test, { replies = [], protocol = "stream-json", preempt, checkFlags = [] } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "turnspec-"));
  const captures = join(folder, "captures");
  const file = typeof replies === "string" ? replies : join(folder, "replies.jsonl");
  if (typeof replies !== "string") writeFileSync(file, replies.map((entry) => JSON.stringify(entry)).join("\n"));
  const flags = ["--hold", `--protocol=${protocol}`, "--replies", file, ...(preempt ? ["--preempt"] : [])];
  const holder = spawn(executable(), ["stand-in", folder, ...flags]);
  await once(holder, "spawn");
  const [errors, ended] = [text(holder.stderr), once(holder, "exit")];
  const { value: line } = await createInterface(holder.stdout)[Symbol.asyncIterator]().next();
  if (!line) {
    rmSync(folder, { recursive: true });
    throw new Error(await errors);
  }
  const place = JSON.parse(line);
  const env = Object.entries({ ...process.env, ...place.env }).filter(([, value]) => value !== null);

  /** @type {any[] | undefined} */
  let lastRecords;
  const records = () => lastRecords ?? recordsIn(captures);
  const check = (/** @type {string[]} */ ...more) =>
    spawnSync(executable(), ["check", captures, "--blame=host", ...checkFlags, ...more], { encoding: "utf8" });
  async function close() {
    if (lastRecords) return;
    lastRecords = records();
    const run = lastRecords.length > 0 ? check() : undefined;
    holder.stdin.end();
    await ended;
    if (run && run.status !== 0) throw new Error(`turnspec:\n${run.stdout}${run.stderr}`);
    rmSync(folder, { recursive: true, force: true });
    if (!run) throw new Error(NEVER_REACHED);
  }
  if ("onTestFinished" in test) test.onTestFinished(close);
  else test.after(close);

  return {
    ...place,
    env: Object.fromEntries(env),
    records,
    sent: () => records().flatMap((own) => (own.from === "host" && (own.frame ?? own.request?.body?.events)) || []),
    findings: () => JSON.parse(check("--format=json").stdout).files.flatMap((/** @type {any} */ own) => own.findings),
    close,
  };
}
