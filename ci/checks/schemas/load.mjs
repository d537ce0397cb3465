// Loads each schema by itself in ajv's strict mode, and tries it on examples.jsonl.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { Ajv2020 } from "ajv/dist/2020.js";

const root = join(import.meta.dirname, "../../../schemas");
/** @param {string} path */
const load = (path) => new Ajv2020({ strictTypes: true, allowUnionTypes: true }).compile(JSON.parse(readFileSync(join(root, path), "utf8")));

for (const path of readdirSync(root, { recursive: true, encoding: "utf8" })) {
  if (path.endsWith(".json") && load(path)(7)) throw new Error(`${path} accepts anything`);
}
for (const line of readFileSync(join(import.meta.dirname, "examples.jsonl"), "utf8").trim().split("\n")) {
  const { schema, valid, invalid } = JSON.parse(line);
  const fits = load(schema);
  if (!fits(valid) || fits(invalid)) throw new Error(`ajv disagrees with ${line}`);
}
