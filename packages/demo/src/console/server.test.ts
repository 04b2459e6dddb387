import { once } from "node:events";
import { request } from "node:http";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startCloud } from "../catalog/cloud.ts";
import { startConsole } from "./server.ts";
import { TimedSwitch } from "./timed-switch.ts";

const patiently = { timeout: 40_000 };
/** No other timer has this length, and no test waits it out. */
const IDLE_MS = 654_321;
let cloud;
let web;

beforeAll(async () => {
  cloud = await startCloud({ maxContainers: 1, scheduleSeconds: false, env: { REDIS_TIMEOUT: "5s" } });
  web = await startConsole(cloud, IDLE_MS);
});

afterAll(async () => {
  await web.stop();
  await cloud.stop();
});

const post = (body, headers = { origin: web.url }) => fetch(`${web.url}/commands`, { method: "POST", headers, body });
const send = async (command) => (await post(JSON.stringify(command))).json();
const stored = async () =>
  (await cloud.services.dynamo.send(new ScanCommand({ TableName: cloud.productsTable }))).Items;

test("only its own page may send commands, and a refused one starts nothing", async () => {
  const look = '{"action":"look"}';
  for (const headers of [{}, { origin: "null" }, { origin: cloud.url }]) {
    expect((await post(look, headers)).status).toBe(403);
  }
  const host = `shop.example:${new URL(web.url).port}`;
  const renamed = request(`${web.url}/commands`, { method: "POST", headers: { host, origin: `http://${host}` } });
  const [response] = await once(renamed.end(look), "response");
  expect(response.resume().statusCode).toBe(403);

  expect(await (await post("{")).text()).toBe("The body is not JSON.");
  expect(await (await post('{"action":"traffic"}')).text()).toMatch(/^on /);
  expect((await post(" ".repeat(5000))).status).toBe(413);
  expect((await fetch(`${web.url}/commands`)).status).toBe(404);
  expect(cloud.functions.api.list()).toMatchObject([{ invocations: 0 }]);
});

test("once the page has gone, Redis is back and the table is as it was", async () => {
  const before = await stored();
  await expect.poll(async () => (await send({ action: "look" })).busy, patiently).toBeUndefined();
  await send({ action: "traffic", on: true });
  const timers = vi.spyOn(globalThis, "setTimeout");
  await send({ action: "outage", on: true });
  const [endIdleTime] = timers.mock.calls.find(([, ms]) => ms === IDLE_MS);
  timers.mockRestore();
  expect((await stored()).length).toBeGreaterThan(before.length);

  endIdleTime();
  await expect.poll(stored, patiently).toEqual(before);
  const timing = async () => (await fetch(`${cloud.url}/products/kettle`)).headers.get("server-timing");
  await expect.poll(timing, patiently).toMatch(/lease;dur=[1-9]/);
});

test("a stampede is out of reach of the second invalidation of the one before it, and no request of it fails", async () => {
  const written = new Set();
  onTestFinished(
    cloud.services.table.intercept(({ operation, body }) => {
      const id = /UpdateItem|TransactWrite/.test(operation) && (body.TransactItems?.[0].Update ?? body).Key?.id.S;
      if (String(id).includes(".hot")) written.add(id);
    }),
  );
  for (const action of ["look", "stampede", "stampede"]) {
    await send({ action });
    await expect.poll(async () => (await send({ action: "look" })).busy, patiently).toBeUndefined();
  }
  expect(written.size).toBe(2);
  expect((await send({ action: "look" })).trouble).toBeUndefined();
});

test("a switch turns itself off", () => {
  vi.useFakeTimers();
  const signals = [];
  const timed = new TimedSwitch(20, (off) => signals.push(off));
  timed.set(true);
  vi.advanceTimersByTime(19_000);
  expect([timed.secondsLeft, signals[0].aborted]).toEqual([1, false]);
  vi.advanceTimersByTime(1000);
  expect([timed.secondsLeft, signals[0].aborted]).toEqual([0, true]);
  vi.useRealTimers();
});
