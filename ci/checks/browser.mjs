// What the HTML report must do in a real browser, on a phone and on a desktop.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const [executablePath, flag] = process.argv.slice(2);
const folder = "target/browser-check";
const example = "cases/stream-json/preempt/late-notice.jsonl";
const browser = await chromium.launch({ executablePath });
mkdirSync(folder, { recursive: true });

/** @type {(name: string, args: string[], input?: string) => string} Returns the page's URL. */
function write(name, [command, ...args], input) {
  const file = `${folder}/${name}.html`;
  const run = spawnSync("target/debug/turnspec", [command, "--html", file, ...args], { input });
  assert.equal(run.status, 1, String(run.stderr));
  return pathToFileURL(file).href;
}

/** @type {(url: string, width: number, colorScheme?: "light" | "dark") => Promise<Page>} */
async function open(url, width, colorScheme) {
  const page = await browser.newPage({ colorScheme, viewport: { width, height: 760 } });
  page.on("request", (request) => assert.match(request.url(), /^file:/));
  page.on("dialog", () => assert.fail("a script ran"));
  await page.goto(url);
  return page;
}

/** @type {(page: Page, selector: string) => Promise<void>} */
async function assertInView(page, selector) {
  const box = await page.locator(selector).first().boundingBox();
  const view = page.viewportSize();
  assert.ok(box && view && box.y >= 0 && box.y < view.height, `${selector} is out of view`);
  assert.ok(box.x >= 0 && box.x + box.width <= view.width, `${selector} is off the side`);
}

/** @type {(page: Page) => Promise<void>} With every frame of a finding opened. */
async function assertUsable(page) {
  await page.evaluate("document.querySelectorAll('details:not(.row:not(.error) *)').forEach((details) => { details.open = true })");
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways");
  await page.evaluate(axe.source);
  const { violations } = /** @type {import("axe-core").AxeResults} */ (await page.evaluate("axe.run()"));
  assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
}

const lines = readFileSync(example, "utf8").split("\n");
const markup = "</pre><img src=http://127.0.0.1:9/ onerror=alert(1)><script>alert(1)</script>";
const filler = Array(10_000).fill(JSON.stringify({ from: "agent", frame: { type: "keep_alive", markup } }));
const host = ["target/debug/examples/reference-host", "--adapter", "--fault", "shows-aborts-as-failures"];
const warns = "cases/stream-json/command/uuid-fresh-retry.jsonl";
const pages = {
  one: write("one", ["check", example]),
  logs: write("logs", ["check", example, warns, "Cargo.toml"]),
  gate: write("gate", ["host", "--adapter", "--scenario={preempt/su*,structured/later-result,turn/plain}", "--", ...host]),
  long: write("long", ["check", "-"], [...lines.slice(0, 3), ...filler, ...lines.slice(3, -3), ...filler].join("\n")),
};

for (const width of [390, 1280]) {
  for (const [name, url] of Object.entries(pages)) {
    const page = await open(url, width, name === "logs" ? "dark" : "light");
    await page.screenshot({ path: `${folder}/${name}-${width}.png`, fullPage: true });
    assert.match(await page.title(), /^fail: .*(preempt|stdin)/);

    // A link to a finding, opened afresh, shows the finding and whose it is.
    const link = await page.locator(".index a").last().getAttribute("href");
    const linked = await open(url + link, width);
    await assertInView(linked, ".finding:target");
    await assertInView(linked, "section:has(:target) h2");
    assert.ok(Number((await linked.locator(":target").boundingBox())?.width) > 300);
    if (name === "gate") await assertInView(linked, ":target .rerun");

    await assertUsable(page);
    await Promise.all([page.close(), linked.close()]);
  }
}

const one = await open(pages.one, 1100);
if (flag === "--screenshot") await one.screenshot({ path: "docs/report.png", fullPage: true });
assert.match(await one.innerText(".band.superseded .related"), /agent result aborted_streaming/);
assert.equal(await one.isVisible(".row.error pre"), false);
await one.click(".row.error summary");
assert.match(await one.innerText(".row.error pre"), /"preempted_by_uuid": "B"/);

const logs = await open(pages.logs, 1280);
const colour = (/** @type {string} */ selector) => logs.evaluate(`getComputedStyle(document.querySelector("${selector}")).color`);
assert.notEqual(await colour(".finding.warning .rule"), await colour(".finding.error .rule"));
await logs.locator(".skip").first().press("Enter");
await logs.keyboard.press("Tab");
assert.equal(await logs.innerText(":focus"), "Cargo.toml");

const gate = await open(pages.gate, 390);
await gate.locator(".rerun").first().click();
assert.match(String(await gate.evaluate("String(getSelection())")), /^turnspec host --adapter .* shows-aborts-as-failures\n?$/);

await gate.click(".skips summary");
await gate.click(".skips a");
await assertInView(gate, "section:target h2");
assert.match(await gate.innerText("section:target"), /shows no structured output/);

// Going backwards, the browser scrolls the focus to the top, where the title is.
await one.setViewportSize({ width: 1100, height: 400 });
await one.locator(".row summary").last().focus();
for (let step = 0; step < 12; step++) {
  await one.keyboard.press("Shift+Tab");
  const [focus, title] = await Promise.all([one.locator(":focus").boundingBox(), one.locator(".title").boundingBox()]);
  assert.ok(focus && title && focus.y >= title.y + title.height - 1, "the title hides the focus");
}

const long = await open(pages.long, 1280);
assert.ok((await long.locator(".row").count()) < 200);
assert.equal(await long.locator(".gap").count(), 2);
assert.equal(await long.locator("img, script").count(), 0);

await browser.close();
console.log("the HTML report works in Chromium");
