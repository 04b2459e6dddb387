import { describe, expect, test } from "vitest";
import { ANY_WRITE, sourceHash } from "../../packages/cache/src/coherence/digests.ts";
import { pass, whileTimePasses } from "./time.ts";
import {
  allWaiting,
  backgroundEnded,
  createWorld,
  eventually,
  freeze,
  origin,
  services,
  snapshot,
  useServices,
  useStoppedTime,
  watch,
} from "./world.ts";

useServices();
useStoppedTime();

const key = { id: "a" };
const version = async (table) => (await table.get(key))?.v;

test("every kind of write is seen by a container that held the item", async () => {
  const world = await createWorld({ lease: "100ms" });
  const [a, b] = [world.container("a"), world.container("b")];
  const writes = [
    [() => a.put({ ...key, v: 1 }), 1],
    [() => a.putMany([{ ...key, v: 2 }]), 2],
    [() => a.update(key, { v: 3 }), 3],
    [() => world.outside.put({ ...key, v: 4 }).then(() => a.invalidate(key)), 4],
    [() => world.outside.put({ ...key, v: 5 }).then(() => a.clear()), 5],
    [() => a.delete(key), undefined],
  ];
  for (const [write, expected] of writes) {
    await watch(b, key);
    await write();
    expect(await version(b)).toBe(expected);
  }
});

test("a container sees its own write even when it does not wait", async () => {
  const a = (await createWorld({ lease: "1m" })).container("a");
  const gate = services.table.hold("GetItem", "after");
  const slow = version(a);
  await gate.reached;
  await a.put({ ...key, v: 1 }, { wait: false });
  expect(await version(a)).toBe(1);
  gate.release();
  await slow;
  expect(await version(a)).toBe(1);
});

describe("late fill: a load that a write overtook is kept by neither tier", () => {
  const paths = {
    get: (table) => table.get(key),
    getMany: (table) => table.getMany([key, { id: "other" }]),
    warm: (table) => table.warm([key]),
  };
  test.each(
    Object.keys(paths).flatMap((path) => [
      [path, "an item"],
      [path, "absence"],
    ]),
  )("%s of %s", async (path, what) => {
    const world = await createWorld();
    if (what === "an item") await world.outside.put({ ...key, v: 1 });
    const [a, b] = [world.container("a"), world.container("b")];
    const gate = services.table.hold({ caller: "a" }, "after");
    const slow = paths[path](a);
    await gate.reached;
    await b.put({ ...key, v: 2 });
    gate.release();
    await slow;
    expect([await version(a), await version(world.container("c"))]).toEqual([2, 2]);
  });

  test("a refresh", async () => {
    const world = await createWorld();
    const rates = origin({ k: 1 });
    const refreshes = [];
    const loader = (caller) =>
      world
        .cache(caller, { waitUntil: (work) => refreshes.push(work) })
        .loader({ name: "r", load: rates.load, refreshAfter: "1ms" });
    const a = loader("a");
    await a.get("k");
    const gate = rates.hold();
    await eventually(async () => expect([await a.get("k"), refreshes.length]).toEqual([1, 1]));
    await gate.reached;
    rates.values.set("k", 2);
    await loader("b").invalidate("k");
    gate.release();
    await refreshes[0];
    expect([await a.get("k"), await loader("c").get("k")]).toEqual([2, 2]);
  });
});

test("old flight: a read that starts after a write neither shares nor waits for an earlier load", async () => {
  const world = await createWorld();
  await world.outside.put({ ...key, v: 1 });
  const a = world.container("a");
  const gate = services.table.hold({ caller: "a" }, "after");
  const slow = version(a);
  await gate.reached;
  await world.container("b").put({ ...key, v: 2 });
  expect(await whileTimePasses(version(a))).toBe(2);
  gate.release();
  expect([await slow, await version(a)]).toEqual([1, 2]);
});

test("late reply: an answer from Redis that a delete overtook does not enter memory", async () => {
  const world = await createWorld();
  const [a, b] = [world.container("a"), world.container("b")];
  await b.put({ ...key, v: 1 });
  await Promise.all([watch(b, key), watch(a, { id: "other" })]);
  // Only a container that reads without pause takes the watch that another has asked for.
  for (let reads = 0; reads < 30; reads++, pass(10)) await a.get({ id: "other" });
  await backgroundEnded();
  const gate = services.bridge.hold({ caller: "a" }, "after");
  const slow = Promise.all([version(a), version(a)]);
  await gate.reached;
  await b.delete(key);
  await a.get({ id: "other" });
  gate.release();
  expect(await slow).toEqual([1, 1]);
  expect(await version(a)).toBeUndefined();
});

describe("a container that thaws drops what it held", () => {
  const others = (count) => Array.from({ length: count }, (_, i) => ({ id: `other-${i}` }));
  /** Only watched keys go into the log. */
  const logOthers = async (world, count) => {
    const [name] = await world.redisKeys("watches");
    const anyWrite = sourceHash(`table/${world.name}`) + ANY_WRITE;
    await services.redis.command("ZADD", name, Date.now() + 600_000, anyWrite);
    await world.container("other").invalidate(others(count));
  };

  test.each([
    ["the record has moved to an older page", (world) => logOthers(world, 500)],
    ["the record has left the log", (world) => logOthers(world, 17_000)],
    ["Redis was flushed", () => services.redis.flush()],
    [
      "the older pages were evicted",
      async (world) => {
        await logOthers(world, 500);
        await services.redis.command("DEL", ...(await world.redisKeys("log:*")));
      },
    ],
  ])("when %s", async (_, meanwhile) => {
    const world = await createWorld();
    const [a, b] = [world.container("a"), world.container("b")];
    await b.put({ ...key, v: 1 });
    await watch(a, key);
    await b.put({ ...key, v: 2 });
    await meanwhile(world);
    await a.get({ id: "renews-the-lease" });
    expect(await version(a)).toBe(2);
  });

  test.each([0, 10])("when Redis rolled back, and its log has since grown by %i", async (growth) => {
    const world = await createWorld();
    const [a, b] = [world.container("a"), world.container("b")];
    await b.put({ ...key, v: 1 });
    const rollBack = await snapshot(services.redis, `${world.namespace}:*`);
    await b.invalidate(others(3));
    await version(a);
    await world.outside.put({ ...key, v: 2 });
    await rollBack();
    await world.container("c").invalidate(others(growth));
    freeze(1000);
    expect([await version(a), await version(world.container("d"))]).toEqual([2, 2]);
  });

  test("when only the wall clock has moved", async () => {
    const world = await createWorld({ lease: "1m" });
    const a = world.container("a");
    await watch(a, key);
    await world.container("b").put({ ...key, v: 1 }, { wait: false });
    expect(await version(a)).toBeUndefined();
    freeze(3_600_000);
    expect(await version(a)).toBe(1);
  });
});

test("a writer waits out a longer lease of another deployment, and reports it", async () => {
  const world = await createWorld();
  const [old, fresh] = [world.container("old", {}, { lease: "400ms" }), world.container("new")];
  await watch(old, key);
  await fresh.put({ ...key, v: 1 });
  expect(await version(old)).toBe(1);
  await fresh.put({ ...key, v: 2 });
  expect(await version(old)).toBe(2);
  expect(fresh.cache.events).toContainEqual({ type: "settings-mismatch", leaseMs: 400, trustMs: 2000 });
});

test("a read inside a load does not use memory", async () => {
  const world = await createWorld({ lease: "1m" });
  const [a, b] = [world.container("a"), world.container("b")];
  await b.put({ ...key, v: 1 }, { wait: false });
  await watch(a, key);
  const summary = a.cache.loader({ name: "summary", load: () => version(a) });
  await b.put({ ...key, v: 2 }, { wait: false });
  expect(await summary.get("all")).toBe(2);
});

test("scripts that Redis forgets are sent again, and one that runs twice does no harm", async () => {
  const world = await createWorld();
  const [a, b] = [world.container("a", { maxWait: "1m" }), world.container("b")];
  const sent = new Set();
  services.bridge.intercept(async ({ operation, body }) => {
    await services.redis.command("SCRIPT", "FLUSH");
    const isRepeat = sent.has(String(body));
    sent.add(String(body));
    return operation === "EVAL" && !isRepeat ? "drop-reply" : undefined;
  });
  for (const v of [1, 2]) {
    await b.put({ ...key, v });
    expect(await a.read(key)).toMatchObject({ value: { v }, tier: "origin" });
    expect(await b.read(key)).toMatchObject({ value: { v }, tier: "redis" });
  }
  expect(a.cache.events.map(({ type }) => type)).not.toContain("claim-wait");
  // The read-only forms could reach a lagging replica of Upstash.
  expect(services.bridge.calls("EVAL") + services.bridge.calls("EVALSHA")).toBe(services.bridge.calls());
});

describe("tags", () => {
  const tagged = (world, caller, rates, options = {}) => {
    const cache = world.cache(caller);
    return Object.assign(cache.loader({ name: "r", load: rates.load, tags: ({ group }) => [group], ...options }), {
      cache,
    });
  };

  test("a tag invalidates its entries and no others", async () => {
    const world = await createWorld();
    const rates = origin({ x: { group: "one" }, y: { group: "one" }, z: { group: "two" } });
    const [a, b] = [tagged(world, "a", rates), tagged(world, "b", rates)];
    await a.getMany([..."xyz"]);
    await b.cache.invalidateTag("one");
    expect((await a.readMany([..."xyz"])).map(({ tier }) => tier)).toEqual(["origin", "origin", "memory"]);
    expect((await b.readMany([..."xyz"])).map(({ tier }) => tier)).toEqual(["redis", "redis", "redis"]);
  });

  test.each([
    ["invalidateTag", (loader) => loader.cache.invalidateTag("one")],
    ["clear", (loader) => loader.clear()],
  ])("%s overtakes a load in flight", async (_, invalidate) => {
    const world = await createWorld();
    const rates = origin({ x: { group: "one", v: 1 } });
    const [a, b] = [tagged(world, "a", rates), tagged(world, "b", rates)];
    const gate = rates.hold();
    const slow = a.get("x");
    await gate.reached;
    rates.values.set("x", { group: "one", v: 2 });
    await invalidate(b);
    const later = b.get("x");
    gate.release();
    await slow;
    expect([(await later).v, (await a.get("x")).v]).toEqual([2, 2]);
  });

  test("an evicted mark, or an entry stored without the tag, is a miss", async () => {
    const world = await createWorld();
    const rates = origin({ x: { group: "one" } });
    await tagged(world, "untagged", rates, { tags: undefined }).get("x");
    expect((await tagged(world, "a", rates).read("x")).tier).toBe("origin");
    expect((await tagged(world, "b", rates).read("x")).tier).toBe("redis");
    await services.redis.command("DEL", ...(await world.redisKeys("mark:aaaaaaaa*")));
    expect((await tagged(world, "c", rates).read("x")).tier).toBe("origin");
  });

  test("a write invalidates the tags of the old item and of the new", async () => {
    const world = await createWorld();
    const a = world.container("a", { invalidates: ({ group }) => [group] });
    await a.put({ ...key, group: "old" });
    const lists = tagged(world, "b", { load: (group) => ({ group }) });
    await lists.getMany(["old", "new", "other"]);
    await a.update(key, { group: "new" });
    expect((await lists.readMany(["old", "new", "other"])).map(({ tier }) => tier)).toEqual([
      "origin",
      "origin",
      "memory",
    ]);
    await a.putMany([{ ...key, group: "newer" }]);
    expect((await lists.read("new")).tier).toBe("origin");
  });
});

test("whoever began to wait before a write may still have the overtaken load", async () => {
  const world = await createWorld();
  const rates = origin({ k: 1 });
  const caches = [world.cache("a"), world.cache("b"), world.cache("c")];
  // A lease would be put on record in the background, and the gate below might catch that call in place of a poll.
  const [a, b, c] = caches.map((cache) => cache.loader({ name: "r", load: rates.load, maxWait: "1m", lease: "0ms" }));
  const load = rates.hold();
  const holder = a.get("k");
  await load.reached;
  const waiter = b.read("k");
  await allWaiting([caches[1]]);
  const poll = services.bridge.hold({ caller: "b" });
  await poll.reached;
  rates.values.set("k", 2);
  await c.invalidate("k");
  load.release();
  await holder;
  poll.release();
  expect(await waiter).toMatchObject({ value: 1, tier: "redis" });
  expect(await b.get("k")).toBe(2);
});
