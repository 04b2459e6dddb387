// One visit to the console, in the order in which a person would try it.
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { listen } from "../../packages/local/src/http.ts";
import { launchChromium } from "./chromium.ts";

const complaints = [];
const origins = new Set();
let cloud;
let browser;
let page;

const soon = (look) => expect.poll(look, { timeout: 40_000, interval: 200 });
const press = (name) => page.getByRole("button", { name }).click();
const text = (selector) => page.locator(selector).innerText();
const number = async (selector) => Number.parseFloat((await text(selector)).replace(/[^\d.]/g, ""));
const count = (selector) => page.locator(selector).count();
const shown = () => page.locator(".shows").allTextContents();

async function rename(name) {
  await page.getByLabel("New name").fill(name);
  await press("Rename");
}

/** The pixels of a chart that have the memory tier's colour. */
const memoryPixels = (selector) =>
  page.locator(`${selector} canvas`).evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xff6f8a0b).length;
  });

beforeAll(async () => {
  browser = await launchChromium();
  cloud = await startCloud();
  page = await browser.newPage({ viewport: { width: 1440, height: 800 } });
  page.on("pageerror", (error) => complaints.push(error.message));
  // Whatever the content security policy blocks shows here.
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await page.goto(cloud.consoleUrl);
});

afterEach(() => {
  expect(complaints.splice(0)).toEqual([]);
  expect([...origins]).toEqual([cloud.consoleUrl]);
});

afterAll(async () => {
  await browser?.close();
  await cloud?.stop();
});

test("every container follows an edit, whose markup stays text", async () => {
  await soon(shown).toEqual(Array(4).fill("Blue teapot"));
  const name = "<img src=x> & <b>Théière</b>";
  await rename(`  ${name} `);
  await soon(() => text("#outcome-rename")).toContain("4 of 4 containers showed the new name");
  expect(await shown()).toEqual(Array(4).fill(name));
  expect(await count("#lanes img, #lanes b")).toBe(0);
  expect(await number("#write-time")).toBeGreaterThanOrEqual(100);
});

test("a blank name is refused in words", async () => {
  await rename("   ");
  await soon(() => text("[role=alert]")).toMatch(/^name /);
  expect(complaints.splice(0)).toEqual([expect.stringContaining("400")]);
});

test("a stampede costs one table read, even if a container's last call to Redis failed", async () => {
  const reconnect = cloud.services.bridge.cutOff("api-2", "reset");
  await fetch(`${cloud.url}/products/kettle`, { headers: { "x-container": "api-2" } });
  reconnect();
  await press("Start a stampede");
  await soon(() => text("#outcome-stampede")).toContain("200 reads in 4 containers cost 1 table read,");
});

test("the filter keeps absent ids from the table", async () => {
  await press("Flood with absent ids");
  await soon(() => text("#outcome-flood")).toMatch(/^Of 600 made-up ids, a filter refused (59\d|600), and \d reached/);
  expect(await number("#share-filter")).toBeGreaterThan(50);
});

test("a flash sale sells exactly its stock", async () => {
  await press("Run a flash sale");
  await soon(() => text("#outcome-sale")).toBe("120 shoppers, 40 tickets: 40 sold, 80 told “sold out”, 0 left.");
});

test("traffic shows in the tiers, the leases, the charts and the queue", async () => {
  await press("Start traffic");
  await soon(() => number("#share-memory")).toBeGreaterThan(70);
  await soon(() => count(".lane:has(.lease):has(.memory)")).toBe(4);
  await soon(() => number("#queued")).toBeGreaterThan(0);
  expect(await text("#time-memory")).toMatch(/^in [\d.]+ ms$/);
  expect(await text("#stream-lag")).toMatch(/^≤ [\d,.]+ ms$/);
  expect(await memoryPixels("#share-chart")).toBeGreaterThan(100);
  expect(await memoryPixels("#time-chart")).toBeGreaterThan(0);
  expect(await text("#stale-unstale")).toBe("0");
});

test("without Redis the leases end and writes use the outbox, and no read is stale", async () => {
  await press("Cut Redis");
  await soon(() => number("#outbox")).toBeGreaterThan(0);
  await soon(() => number("#write-time")).toBeGreaterThan(2000);
  await soon(() => count("#lanes .lease")).toBe(0);
  await press("Reconnect Redis");
  await soon(() => count(".lane:has(.lease)")).toBe(4);
  expect([await text("#stale-unstale"), await text("#dead-letters")]).toEqual(["0", "0"]);
});

test("cache-aside serves stale reads under the same traffic, and switching back ends them", async () => {
  await press("Switch to cache-aside");
  await soon(() => number("#stale-cache-aside")).toBeGreaterThan(20);
  expect(await count("#lanes .lease")).toBe(0);
  expect(await page.getByRole("button", { name: "Run a flash sale" }).isDisabled()).toBe(true);
  await rename("Green teapot");
  await soon(() => text("#outcome-rename")).toMatch(/[1-3] of 4 containers showed the new name/);

  await press("Switch back to unstale");
  await soon(() => count(".lane:has(.lease)")).toBe(4);
  await rename("Yellow teapot");
  await soon(() => text("#outcome-rename")).toContain("4 of 4 containers");
  await press("Stop traffic");
  await soon(() => text("#traffic")).toBe("Start traffic");
  expect(await text("#stale-unstale")).toBe("0");
});

test("it fits a phone", async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  await soon(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test("another page cannot drive it", async () => {
  const site = await listen({ maxBytes: 0 }, async (_request, _body, response) => void response.end("Another site"));
  const other = await browser.newPage();
  await other.goto(site.url);
  const unread = other.waitForEvent("requestfailed");
  await other.evaluate(
    (url) => fetch(url, { method: "POST", mode: "no-cors", body: '{"action":"outage","on":true}' }).catch(() => {}),
    `${cloud.consoleUrl}/commands`,
  );
  // So the command did reach the console.
  expect((await unread).failure().errorText).toContain("BLOCKED_BY_RESPONSE");
  await site.close();
  await page.reload();
  await soon(() => text("#stale-unstale")).toBe("0");
  expect(await text("#outage")).toBe("Cut Redis");
});

test("the page says when the cloud has stopped", async () => {
  await cloud.stop();
  await soon(() => text("[role=alert]")).toContain("The local cloud has stopped");
  await page.close();
  expect(complaints.splice(0).filter((complaint) => !complaint.includes("net::ERR_"))).toEqual([]);
});
