// Writes the schemas that follow from others: `node ci/tools/generate-schemas.mjs [--check]`.
//
// Each entry point holds a copy of its kinds' files, so that it loads by itself. Each `strict.json`
// lists the fields that the SDKs' type declarations require.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import ts from "typescript";

/** @typedef {Record<string, any>} Schema */

const root = join(import.meta.dirname, "../../schemas");
const sdks = join(import.meta.dirname, "../node_modules/@anthropic-ai");
const sources = [join(sdks, "claude-agent-sdk/sdk.d.ts"), join(sdks, "sdk/resources/beta/sessions/events.d.ts")];
const program = ts.createProgram(sources, { strict: true, module: ts.ModuleKind.NodeNext, skipLibCheck: true });
const checker = program.getTypeChecker();
/** A frame, its members, and the blocks of its content. */
const DEPTH = 3;

/** @type {(key: string, value: string, then: Schema) => Schema} */
const when = (key, value, then) => ({
  if: { type: "object", required: [key], properties: { [key]: { const: value } } },
  then,
});

/** @type {(type: ts.Type) => ts.Type[]} */
const members = (type) => (type.isUnion() ? type.types : [type]);

/** @type {(type: ts.Type, key: string) => string[]} The values of a field that tells types apart. */
function tags(type, key) {
  const field = type.getProperty(key);
  const all = field && !(field.flags & ts.SymbolFlags.Optional) ? members(checker.getTypeOfSymbol(field)) : [];
  return all.every((type) => type.isStringLiteral()) ? all.map((type) => type.value) : [];
}

/** @type {(type: ts.Type) => string | undefined} */
function jsonType(type) {
  if (type.isIntersection()) return jsonType(type.types[0]);
  if (type.flags & ts.TypeFlags.StringLike) return "string";
  if (type.flags & ts.TypeFlags.NumberLike) return "number";
  if (type.flags & ts.TypeFlags.BooleanLike) return "boolean";
  if (type.flags & ts.TypeFlags.Null) return "null";
  if (type.flags & ts.TypeFlags.Object) return checker.isArrayType(type) ? "array" : "object";
}

/** @type {(types: ts.Type[], depth: number, keys?: string[]) => Schema} What all of these require. */
function required(types, depth, keys = ["type", "subtype"]) {
  const key = keys.find((name) => types.length > 1 && types.every((type) => tags(type, name).length));
  if (key) {
    const rest = keys.filter((name) => name !== key);
    const values = [...new Set(types.flatMap((type) => tags(type, key)))];
    const kind = (/** @type {string} */ value) => types.filter((type) => tags(type, key).includes(value));
    return { type: "object", allOf: values.map((value) => when(key, value, required(kind(value), depth, rest))) };
  }
  const isOwed = (/** @type {ts.Symbol | undefined} */ field) => field && !(field.flags & ts.SymbolFlags.Optional);
  const names = types[0].getProperties().map((field) => field.name);
  const owed = names.filter((name) => types.every((type) => isOwed(type.getProperty(name))));
  const typesOf = (/** @type {string} */ name) =>
    types.flatMap((type) => members(checker.getTypeOfSymbol(/** @type {ts.Symbol} */ (type.getProperty(name)))));
  const properties = Object.fromEntries(owed.map((name) => [name, field(typesOf(name), depth - 1)]));
  return owed.length ? { type: "object", required: owed, properties } : { type: "object" };
}

/** @type {(types: ts.Type[], depth: number) => Schema} */
function field(types, depth) {
  const kinds = [...new Set(types.map(jsonType))];
  const real = kinds.filter((kind) => kind !== "null");
  if (kinds.includes(undefined) || real.length > 1) return {};
  const nonNull = types.filter((type) => jsonType(type) !== "null");
  const type = kinds.length > 1 ? kinds : kinds[0];
  if (depth > 0 && real[0] === "object") return { ...required(nonNull, depth), type };
  if (depth > 0 && real[0] === "array") {
    const items = nonNull.flatMap((array) => members(checker.getTypeArguments(/** @type {ts.TypeReference} */ (array))[0]));
    return { type, items: field(items, depth) };
  }
  return { type };
}

/** @type {(source: string, name: string) => Schema} */
function declared(source, name) {
  const alias = program.getSourceFile(source)?.statements.find((node) => ts.isTypeAliasDeclaration(node) && node.name.text === name);
  if (!alias) throw new Error(`${source} declares no ${name}`);
  return required(members(checker.getTypeAtLocation(alias)), DEPTH);
}

/** @type {(folder: string) => [string, Schema][]} Each kind in a folder, by its path there. */
const kindsIn = (folder) =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".json"))
    .sort()
    .map((path) => {
      const schema = JSON.parse(readFileSync(join(root, folder, path), "utf8"));
      delete schema.$schema;
      delete schema.$id;
      return [path.slice(0, -5), schema];
    });

/** @param {string} folder */
function bundle(folder) {
  const kinds = kindsIn(folder);
  const allOf = kinds.map(([name]) => {
    const [type, subtype] = name.split("/");
    const ref = { $ref: `#/$defs/${name.replace("/", ".")}` };
    if (!subtype) return when("type", type, ref);
    const test = when("subtype", subtype, ref);
    const inRequest = { if: { type: "object", required: ["request"], properties: { request: test.if } }, then: ref };
    return when("type", type, type === "control_request" ? inRequest : test);
  });
  const $defs = Object.fromEntries(kinds.map(([name, schema]) => [name.replace("/", "."), schema]));
  return { type: "object", required: ["type"], properties: { type: { type: "string" } }, allOf, $defs };
}

const open = "Unknown types, subtypes, fields and values are valid.";
const strict = "The fields that the SDK's types require, beyond";
const { $defs, ...sent } = bundle("managed-agents/sent");
/** @type {Record<string, Schema>} */
const files = {
  "stream-json/frame": { title: "A stream-json frame, in either direction", description: open, ...bundle("stream-json/frames") },
  "stream-json/strict": { title: `${strict} frame.json`, ...declared(sources[0], "StdoutMessage") },
  "managed-agents/sent": { title: "A Managed Agents event, as sent by a host", description: open, ...sent, $defs },
  "managed-agents/received": { title: "A Managed Agents event, as received", description: open, ...bundle("managed-agents/received") },
  "managed-agents/strict": { title: `${strict} received.json`, ...declared(sources[1], "BetaManagedAgentsStreamSessionEvents") },
  "managed-agents/send-body": {
    title: "The body of POST /v1/sessions/{id}/events",
    type: "object",
    required: ["events"],
    properties: { events: { type: "array", items: sent } },
    $defs,
  },
};

/** @type {(value: unknown, key?: string) => string} One kind to a line, so that a change shows as its own. */
function print(value, key = "") {
  const isList = key === "allOf" && Array.isArray(value);
  if (!isList && key !== "" && key !== "$defs") return JSON.stringify(value);
  const entries = Object.entries(/** @type {object} */ (value));
  const lines = entries.map(([name, child]) => (isList ? JSON.stringify(child) : `"${name}": ${print(child, key ? "kind" : name)}`));
  const indent = key ? "    " : "  ";
  return `${isList ? "[" : "{"}\n${indent}${lines.join(`,\n${indent}`)}\n${indent.slice(2)}${isList ? "]" : "}"}`;
}

for (const [name, schema] of Object.entries(files)) {
  const head = {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $id: `https://turnspec.invalid/schemas/${name}.json`,
    $comment: "Written by ci/tools/generate-schemas.mjs.",
  };
  const [path, text] = [join(root, `${name}.json`), `${print({ ...head, ...schema })}\n`];
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (readFileSync(path, "utf8") !== text) throw new Error(`${path} is stale: run ci/tools/generate-schemas.mjs`);
}
