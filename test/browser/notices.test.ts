// What the console says when something is amiss, on a cloud with a low rate limit.
import { afterAll, expect, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { startConsole } from "../../packages/demo/src/console/server.ts";
import { launchChromium } from "./chromium.ts";
import { soon, visit } from "./visitor.ts";

const IDLE_MS = 8000;

const env = { KEY_RATE_LIMIT: "10/1s", REDIS_TIMEOUT: "5s" };
const [browser, cloud] = await Promise.all([launchChromium(), startCloud({ env })]);
const web = await startConsole(cloud, IDLE_MS);
const { page, text, press, notices } = await visit(browser, web.url);

const saying = (words) => expect.stringContaining(words);
const isReady = () => page.locator("#sale").isEnabled();
const isInTable = async () => (await fetch(`${cloud.url}/products/unstale-console.unstale.teapot`)).ok;
const setHidden = (value) =>
  page.evaluate((value) => Object.defineProperty(document, "hidden", { value, configurable: true }), value);

afterAll(async () => {
  await browser.close();
  await web.stop();
  await cloud.stop();
});

test("a sale waits for the rate limit, and the notice of a running step hides no warning and ends with the step", async () => {
  await press("Run a flash sale");
  await soon(isReady).toBe(false);
  // As a second page would that had not yet heard of the sale.
  await page.locator("#flood").evaluate((button) => {
    button.ariaDisabled = "false";
    button.click();
  });
  await soon(notices).toEqual(expect.arrayContaining([saying("Wait for the step"), saying("Raise KEY_RATE_LIMIT")]));

  await soon(() => text("#outcome-sale")).toContain("40 sold, 80 told “sold out”, 0 left.");
  await soon(isReady).toBe(true);
  expect(await notices()).not.toContainEqual(saying("Wait for the step"));
});

test("a server that does not answer is not taken for a live one", async () => {
  const { promise: resumed, resolve: resume } = Promise.withResolvers();
  await page.route("**/commands", (route) => resumed.then(() => route.continue()));
  await soon(notices).toContainEqual(saying("is not answering"));
  expect(await isReady()).toBe(false);

  resume(undefined);
  await soon(isReady).toBe(true);
  expect(await notices()).not.toContainEqual(saying("is not answering"));
});

test("a tab that was hidden for long says why its figures are gone", async () => {
  expect(await notices()).not.toContainEqual(saying("started afresh"));
  await setHidden(true);
  await soon(isInTable).toBe(false);
  await setHidden(false);
  await soon(notices).toContainEqual(saying("started afresh"));
  expect(await text("#outcome-sale")).toBe("");
});
