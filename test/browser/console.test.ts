// One visit to the console, in the order in which a person would try it.
import { afterAll, afterEach, expect, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { listen } from "../../packages/local/src/http.ts";
import { launchChromium } from "./chromium.ts";
import { soon, visit } from "./visitor.ts";

const [browser, cloud] = await Promise.all([launchChromium(), startCloud({ env: { REDIS_TIMEOUT: "5s" } })]);
const { page, complaints, origins, text, press, number, count, rename } = await visit(browser, cloud.consoleUrl);

const shown = () => page.locator(".shows").allTextContents();
const outcomes = (experiment) => page.locator(`#outcome-${experiment} .outcome`).allTextContents();

/** How many pixels of a chart have a colour, as ABGR. */
const pixels = (selector, colour) =>
  page.locator(`${selector} canvas`).evaluate((canvas, wanted) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === wanted).length;
  }, colour);
const MEMORY = { light: 0xff6f8a0b, dark: 0xffa3c734 };

/** The shading of the seconds on cache-aside is all that is red and translucent. */
const shadedPixels = () =>
  page.locator("#time-chart canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel >>> 24 === 0x22 && (pixel & 0xf0c0) === 0x20c0).length;
  });

afterEach(() => {
  expect(complaints.splice(0)).toEqual([]);
  expect([...origins]).toEqual([cloud.consoleUrl]);
});

afterAll(async () => {
  await browser.close();
  await cloud.stop();
});

test("every container follows an edit, whose markup stays text", async () => {
  await soon(shown).toEqual(Array(4).fill("Blue teapot"));
  const name = "<img src=x> & <b>Théière</b>";
  await rename(`  ${name} `);
  await soon(() => text("#outcome-rename")).toContain("4 of 4 containers showed the new name");
  expect(await shown()).toEqual(Array(4).fill(name));
  expect(await count("#lanes img, #lanes b")).toBe(0);
  expect(await text("#waited-product")).toBe("1 of 1");
  expect(await number("#write-time-product")).toBeGreaterThanOrEqual(100);
});

test("a cart's write does not wait, and its button keeps the keyboard's focus", async () => {
  await soon(() => page.locator("#cart").isEnabled()).toBe(true);
  const loads = Promise.withResolvers();
  cloud.services.table.intercept(({ tables }) => (tables.includes(cloud.productsTable) ? loads.promise : undefined));
  await page.locator("#cart").press("Enter");
  await soon(() => page.locator("#cart").isDisabled()).toBe(true);
  loads.resolve(undefined);
  await soon(() => text("#outcome-cart")).toMatch(/did not wait.* 4 of 4 containers showed the new cart/);
  expect(await text("#waited-cart")).toBe("0 of 1");
  expect(await page.evaluate(() => document.activeElement.id)).toBe("cart");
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
  await soon(() => text("#outcome-flood")).toMatch(/Of 600 made-up ids, a filter refused (59\d|600), and \d reached/);
  expect(await number("#share-filter")).toBeGreaterThan(50);
});

test("a flash sale sells exactly its stock", async () => {
  await press("Run a flash sale");
  await soon(() => text("#outcome-sale")).toBe(
    "unstale: 120 shoppers, 40 tickets: 40 sold, 80 told “sold out”, 0 left.",
  );
});

test("traffic shows in the tiers, the leases, the charts and the queue", async () => {
  await press("Start traffic");
  await soon(() => number("#share-memory")).toBeGreaterThan(50);
  await soon(() => number("#alone-product")).toBeGreaterThan(60);
  await soon(async () => (await number("#confirmed-cart")) - (await number("#alone-cart"))).toBeGreaterThan(0);
  await soon(() => count(".lane:has(.lease):has(.memory)")).toBe(4);
  await soon(() => number("#queued")).toBeGreaterThan(0);
  expect(await text("#time-memory")).toMatch(/^in [\d.]+ ms$/);
  expect(await text("#stream-lag")).toMatch(/^≤ [\d,.]+ ms$/);
  expect(await pixels("#share-chart", MEMORY.light)).toBeGreaterThan(100);
  expect(await pixels("#time-chart", MEMORY.light)).toBeGreaterThan(0);
  expect(await text("#stale-unstale")).toBe("0");
});

test("someone else's edit of a product is no stale read", async () => {
  const response = await fetch(`${cloud.url}/products/unstale-console.unstale.teapot`, {
    method: "PATCH",
    headers: { authorization: `Bearer ${cloud.apiKey}` },
    body: JSON.stringify({ name: "Borrowed teapot" }),
  });
  expect(response.status).toBe(200);
  await soon(shown).toEqual(Array(4).fill("Borrowed teapot"));
  expect(await text("#stale-unstale")).toBe("0");
});

test("without Redis the leases end and writes use the outbox, and no read is stale", async () => {
  await press("Cut Redis");
  await soon(() => number("#outbox")).toBeGreaterThan(0);
  await soon(() => count("#lanes .lease")).toBe(0);
  await press("Flood with absent ids");
  await soon(() => text("#outcome-flood")).toContain("The filter is kept in Redis, which was cut off.");
  // The outage ends by itself, and on a slow machine may have.
  await page.getByRole("button", { name: "Reconnect Redis" }).evaluateAll(([button]) => button?.click());
  await soon(() => count(".lane:has(.lease)")).toBe(4);
  expect([await text("#stale-unstale"), await text("#dead-letters")]).toEqual(["0", "0"]);
});

test("cache-aside serves stale reads under the same traffic, and switching back ends them", async () => {
  expect(await shadedPixels()).toBeLessThan(50);
  await press("Switch to cache-aside");
  await soon(() => number("#stale-cache-aside")).toBeGreaterThan(20);
  expect(await count("#lanes .lease")).toBe(0);
  expect(await page.getByRole("button", { name: "Run a flash sale" }).isDisabled()).toBe(true);
  await rename("Green teapot");
  await soon(() => text("#outcome-rename")).toMatch(/cache-aside: .* [1-3] of 4 containers showed the new name/);
  await soon(shadedPixels).toBeGreaterThan(500);

  await press("Switch back to unstale");
  await soon(() => count(".lane:has(.lease)")).toBe(4);
  await rename("Yellow teapot");
  await soon(shown).toEqual(Array(4).fill("Yellow teapot"));
  await press("Stop traffic");
  await soon(() => text("#traffic")).toBe("Start traffic");
  expect(await text("#stale-unstale")).toBe("0");
});

test("each cache keeps its own results and its own last write", async () => {
  await rename("Copper teapot");
  await soon(shown).toEqual(Array(4).fill("Copper teapot"));
  await soon(() => page.locator("#rename").isEnabled()).toBe(true);
  const [results, lastWrite] = [await outcomes("rename"), await text("#write-time-product")];
  expect(results).toEqual([expect.stringMatching(/^unstale: .* 4 of 4/), expect.stringMatching(/^cache-aside: /)]);

  await press("Switch to cache-aside");
  await soon(() => text("#waited-product")).toMatch(/^0 of/);
  await press("Switch back to unstale");
  await soon(() => text("#waited-product")).toMatch(/^[1-9]/);
  expect([await outcomes("rename"), await text("#write-time-product")]).toEqual([results, lastWrite]);
});

test("the page and its charts follow a dark theme", async () => {
  await page.emulateMedia({ colorScheme: "dark" });
  await soon(() => pixels("#share-chart", MEMORY.dark)).toBeGreaterThan(0);
  expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe("rgb(16, 21, 28)");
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
