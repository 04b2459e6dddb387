import { createHook } from "node:async_hooks";
import { GetItemCommand } from "@aws-sdk/client-dynamodb";
import { createCache } from "unstale";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { byId, createControlledWorld, createWorld, services, useServices, watch } from "./world.ts";

useServices();

const SETTINGS = ["ENABLED", "NAMESPACE", "CONTROL_TABLE", "RETRY_QUEUE_URL"].map((name) => `UNSTALE_${name}`);

beforeEach(() => {
  for (const name of [...SETTINGS, "UPSTASH_REDIS_REST_URL", "UPSTASH_REDIS_REST_TOKEN"]) vi.stubEnv(name, undefined);
});

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

const disabled = () => createCache({ enabled: false, dynamo: services.dynamo, tableTimeout: "10s" });
const needsRedis = { code: "INVALID_OPTION", message: expect.stringMatching(/needs Redis.*enabled: false/) };

test.each(["false", " FALSE ", "False\n", "0", "no", "Off"])("UNSTALE_ENABLED=%j disables the cache", async (text) => {
  vi.stubEnv("UNSTALE_ENABLED", text);
  const [cache, load] = [createCache(), vi.fn(() => 1)];
  await cache.getOrSet("key", load);
  await cache.getOrSet("key", load);
  expect(load).toHaveBeenCalledTimes(2);
  expect(() => createCache({ enabled: true })).toThrow("set UNSTALE_NAMESPACE");
});

test.each([undefined, "", " True ", "1"])("with UNSTALE_ENABLED=%j a missing setting is an error", (text) => {
  vi.stubEnv("UNSTALE_ENABLED", text);
  for (const options of [{}, { namespace: "n" }, { namespace: "n", redis: { url: services.bridge.url } }]) {
    expect(() => createCache(options)).toThrow(/^set U.*UNSTALE_ENABLED=false.*`enabled: false`/);
  }
});

test("a value that could mean either is refused", () => {
  for (const enabled of ["false", 0, null]) expect(() => createCache({ enabled })).toThrow("must be true or false");
  for (const text of ["flase", "undefined", "2", "true false"]) {
    vi.stubEnv("UNSTALE_ENABLED", text);
    expect(() => createCache()).toThrow(`UNSTALE_ENABLED must be true or false; got "${text}"`);
  }
});

test("a table writes, and reads the table each time, without a call to Redis, the queue or the control table", async () => {
  const world = await createWorld({ ...services.optionsFor("a"), enabled: false });
  const table = world.container("a", { stream: true, filter: true, pinned: [{ id: "a" }] });
  await table.put({ id: "a", price: 1 });
  await table.putMany([{ id: "b" }, { id: "c" }]);
  expect(await table.update({ id: "a" }, ({ price }) => ({ price: price + 1 }))).toEqual({ id: "a", price: 2 });
  await expect(table.put({ id: "a" }, { if: (item) => !item })).rejects.toMatchObject({ code: "CONDITION_FAILED" });
  expect(await table.delete({ id: "c" })).toBe(true);
  expect(await table.get({ id: "a" })).toEqual({ id: "a", price: 2 });
  await world.outside.put({ id: "a", price: 3 });
  const [a, b, c] = [{ id: "a" }, { id: "b" }, { id: "c" }];
  expect(await table.read(a)).toEqual({ value: { ...a, price: 3 }, tier: "origin", roundTrip: true, stale: false });
  expect(await table.getMany([b, c, b])).toEqual([b, undefined, b]);
  await Promise.all([table.warm([a]), table.invalidate(a), table.clear(), table.cache.invalidateTag("sale")]);
  await table.cache.settled();

  expect(table.cache.stats()).toMatchObject({ origin: 5, loads: 4, writes: 8, writesWaited: 0, memoryItems: 0 });
  const control = services.table.calls({ table: services.env.UNSTALE_CONTROL_TABLE });
  expect([services.bridge.calls(), services.queue.calls(), control]).toEqual([0, 0, 0]);
});

test("values and errors are those of an enabled cache", async () => {
  const failure = new Error("the origin's own");
  for (const cache of [disabled(), (await createWorld()).cache("a")]) {
    const value = await cache.getOrSet("list", () => ({ list: [2, 1], at: new Date(5) }));
    expect([value, Object.isFrozen(value.list)]).toEqual([{ list: [2, 1], at: new Date(5) }, true]);
    await expect(cache.getOrSet("url", () => new (class Own {})())).rejects.toMatchObject({
      code: "UNSUPPORTED_VALUE",
    });
    await expect(cache.getOrSet("fails", () => Promise.reject(failure))).rejects.toBe(failure);
    await expect(cache.getOrSet(5, () => 1)).rejects.toMatchObject({ code: "INVALID_KEY" });
    await expect(cache.getOrSet("ttl", () => 1, { ttl: "soon" })).rejects.toMatchObject({ code: "INVALID_OPTION" });
    const hangs = cache.getOrSet("hangs", () => new Promise(() => {}), { timeout: "1ms" });
    await expect(hangs).rejects.toMatchObject({ code: "UNAVAILABLE" });
    const loop = cache.loader({ name: "loop", load: (key) => loop.get(key) });
    await expect(loop.get("a")).rejects.toThrow("break the cycle");
    const loadMany = vi.fn((keys) => keys.map((key) => key.length));
    const lengths = cache.loader({ name: "lengths", load: () => 0, loadMany });
    expect([await lengths.getMany(["a", "bb", "a"]), loadMany.mock.calls.length]).toEqual([[1, 2, 1], 1]);
    expect(await lengths.getMany([])).toEqual([]);
  }
});

test("attach checks its options, and leaves the client's calls as they are", async () => {
  const [cache, TableName] = [disabled(), await services.createTable(byId)];
  const { dynamo } = services.optionsFor("attached");
  expect(() => cache.attach(dynamo, { tables: { [TableName]: { key: ["id"], tll: "1m" } } })).toThrow('"ttl"');
  expect(cache.attach(dynamo, { tables: { [TableName]: { key: ["id"] } } })).toBe(dynamo);
  for (let i = 0; i < 3; i++) await dynamo.send(new GetItemCommand({ TableName, Key: { id: { S: "a" } } }));
  expect([services.table.calls({ caller: "attached" }), cache.stats().loads]).toEqual([3, 0]);
});

test("handlers have nothing to do, a counter counts, and a limit holds for the process", async () => {
  const cache = disabled();
  cache.table({ name: "products", key: ["id"], stream: true, filter: true });
  const Records = [{ eventSourceARN: "arn:aws:dynamodb:r:1:table/products/stream/1", body: "{}" }];
  for (const handler of [cache.streamHandler(), cache.retryHandler()]) {
    expect(await handler({ Records })).toEqual({ batchItemFailures: [] });
  }
  expect([await cache.filterHandler()(), await cache.auditHandler()()]).toEqual([{}, {}]);

  const counter = cache.counter({ table: await services.createTable(byId) });
  await counter.create("seats", 3);
  await counter.reserve("seats", { key: "order", quantity: 2 });
  expect(await counter.read("seats")).toMatchObject({ left: 1 });

  const limiter = cache.limiter({ name: "logins", limit: 2, window: "1h" });
  const takes = [await limiter.take("a"), await limiter.take("a"), await limiter.take("a")];
  expect(takes.map(({ allowed }) => allowed)).toEqual([true, true, false]);
});

test("locks and filters can be declared, and say that they need Redis when they are used", async () => {
  const [cache, name, work] = [disabled(), await services.createTable(byId), vi.fn()];
  for (const method of ["withLock", "withReadLock", "tryLock", "tryReadLock"]) {
    await expect(cache[method]("job", {}, work)).rejects.toMatchObject(needsRedis);
  }
  expect(work).not.toHaveBeenCalled();
  const table = cache.table({ name, key: ["id"], lock: true, stream: true, filter: true });
  await expect(table.put({ id: "a" })).rejects.toMatchObject({ ...needsRedis, written: "no" });
  await expect(table.rebuildFilter()).rejects.toMatchObject(needsRedis);
});

test("no timer outlives the call that set it", async () => {
  const timers = [];
  const hook = createHook({ init: (_id, type, _cause, timer) => type === "Timeout" && timers.push(timer) }).enable();
  const cache = disabled();
  const rates = cache.loader({ name: "rates", load: () => 1, refreshAfter: "1s", pinned: ["EUR"] });
  await rates.get("EUR");
  await rates.invalidate("EUR", { wait: false });
  hook.disable();
  expect(timers.filter((timer) => !timer._destroyed)).toEqual([]);
});

test.each([false, true])("fake timers see no timer, and hold up no call (enabled: %s)", async (enabled) => {
  const world = await createControlledWorld({ enabled });
  const [reader, writer] = [world.container("a"), world.container("b")];
  await writer.put({ id: "a", count: 0 });
  if (enabled) await watch(reader, { id: "a" });
  // The local table runs in this process, and needs the real setImmediate.
  vi.useFakeTimers({ toNotFake: ["setImmediate", "nextTick", "queueMicrotask"] });
  expect(await reader.cache.getOrSet("timers", () => vi.getTimerCount())).toBe(0);
  // They contend, and so pause between tries.
  await Promise.all([1, 2, 3].map(() => writer.update({ id: "a" }, ({ count }) => ({ count: count + 1 }))));
  await writer.cache.settled();
  expect(await reader.get({ id: "a" })).toEqual({ id: "a", count: 3 });
});

test.each([
  ["fake timers", () => vi.useFakeTimers({ toFake: ["Date"] })],
  ["a date that is set", () => vi.setSystemTime(1)],
])("under %s a date is still a date, and a subclass is still refused", async (_, fake) => {
  const cache = (await createWorld()).cache("a");
  const dateAt = (key) => cache.getOrSet(key, () => new Date(5));
  await dateAt("before");
  const odd = new (class Day extends Date {})(5);
  fake();
  expect([(await dateAt("before")).getTime(), (await dateAt("during")).getTime()]).toEqual([5, 5]);
  await expect(cache.getOrSet("subclass", () => odd)).rejects.toThrow("an instance of Day");
});
