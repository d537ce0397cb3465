// What the HTML report must do in a real browser.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const [executablePath, flag] = process.argv.slice(2);
const folder = "target/browser-check";
const example = "cases/stream-json/preempt/late-notice.jsonl";
const browser = await chromium.launch({ executablePath });
mkdirSync(folder, { recursive: true });

/** @type {(name: string, log: string | undefined, colorScheme: "light" | "dark") => Promise<import("playwright-core").Page>} */
async function open(name, log, colorScheme) {
  const file = `${folder}/${name}.html`;
  const run = spawnSync("target/debug/turnspec", ["check", log ? "-" : example, "--html", file], { input: log });
  assert.equal(run.status, 1, String(run.stderr));
  const page = await browser.newPage({ colorScheme, viewport: { width: 1040, height: 600 } });
  page.on("request", (request) => assert.match(request.url(), /^file:/));
  page.on("dialog", () => assert.fail("a script ran"));
  await page.goto(pathToFileURL(file).href);
  await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
  return page;
}

const backgrounds = [];
for (const scheme of /** @type {const} */ (["light", "dark"])) {
  const page = await open(scheme, undefined, scheme);
  if (flag === "--screenshot" && scheme === "light") await page.screenshot({ path: "docs/report.png", fullPage: true });
  assert.match(await page.innerText("h1"), /^fail/);
  assert.match(await page.innerText(".band.superseded .related"), /result aborted_streaming/);
  assert.equal(await page.isVisible(".row.error pre"), false);
  await page.click(".row.error summary");
  assert.match(await page.innerText(".row.error pre"), /"preempted_by_uuid": "B"/);
  backgrounds.push(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
}
assert.notEqual(backgrounds[0], backgrounds[1]);

const lines = readFileSync(example, "utf8").split("\n");
const markup = "</pre><img src=http://127.0.0.1:9/ onerror=alert(1)><script>alert(1)</script>";
const filler = Array(50_000).fill(JSON.stringify({ from: "agent", frame: { type: "keep_alive", markup } }));
const long = await open("long", [...lines.slice(0, 3), ...filler, ...lines.slice(3, -3), ...filler].join("\n"), "light");
assert.ok((await long.locator(".row").count()) < 200);
assert.equal(await long.locator(".gap").count(), 2);
assert.equal(await long.locator("img, script").count(), 0);
await long.click(".index a");
assert.match(await long.innerText(":target"), /turn_preempted/);

await browser.close();
console.log("the HTML report works in Chromium");
