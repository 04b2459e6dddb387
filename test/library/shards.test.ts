import { hash } from "node:crypto";
import { createCache } from "unstale";
import { describe, expect, test } from "vitest";
import { pass } from "./time.ts";
import {
  backgroundEnded,
  byId,
  createControlledWorld,
  eventually,
  services,
  useServices,
  useStoppedTime,
  watch,
} from "./world.ts";

useServices({ shards: 3 });
useStoppedTime();

/** A key's owner follows from its table's name, so a test gets the same name in every run. */
const shardedWorld = (options = {}) =>
  createControlledWorld(options, { ...byId, name: hash("sha1", expect.getState().currentTestName) });

const keys = (prefix, count) => Array.from({ length: count }, (_, i) => ({ id: `${prefix}-${i}` }));
const items = (count, v) => keys("item", count).map((key) => ({ ...key, v }));
const versions = async (table, count) => new Set((await table.getMany(keys("item", count))).map((item) => item?.v));
const tiers = async (view, wanted) => (await view.readMany(wanted)).map(({ tier }) => tier);
const redisFor = (caller, ...numbers) =>
  numbers.map((n) => ({ url: services.shards[n].bridge.url, token: services.shards[n].bridge.tokenFor(caller) }));

test("keys are spread over the shards, and a batch asks them all at once", async () => {
  const world = await shardedWorld();
  await world.container("a").putMany(items(90, 1));
  await world.container("a").getMany(keys("item", 90));
  for (const { redis } of services.shards) {
    expect((await redis.command("KEYS", `${world.namespace}:*:entry:*`)).length).toBeGreaterThan(15);
  }
  const gates = services.shards.map(({ bridge }) => bridge.hold({ caller: "b" }));
  const reading = tiers(world.container("b"), keys("item", 90));
  await Promise.all(gates.map(({ reached }) => reached));
  for (const gate of gates) gate.release();
  expect(new Set(await reading)).toEqual(new Set(["redis"]));
});

test("watched copies from every shard follow writes, tags and clears, under the lease of one", async () => {
  const world = await shardedWorld({ lease: "150ms" });
  const [writer, reader] = [world.container("writer"), world.container("reader", { tags: ["t"] })];
  const behindItsBack = (v) => Promise.all(items(9, v).map(world.outside.put));
  const writes = [
    (v) => writer.putMany(items(9, v)),
    (v) => behindItsBack(v).then(() => writer.cache.invalidateTag("t")),
    (v) => behindItsBack(v).then(() => writer.clear()),
  ];
  for (const [v, write] of writes.entries()) {
    for (const key of keys("item", 9)) await watch(reader, key);
    await write(v);
    expect(await versions(reader, 9)).toEqual(new Set([v]));
  }
});

test("a write of a key that nobody watches tells only its owner", async () => {
  const writer = (await shardedWorld({ trust: "1m" })).container("writer");
  await writer.putMany(items(30, 1));
  const calls = () => services.shards.reduce((sum, { bridge }) => sum + bridge.calls({ caller: "writer" }), 0);
  const before = calls();
  await writer.put({ id: "new" });
  expect([calls() - before, writer.cache.stats().writesWaited]).toEqual([1, 0]);
});

test("a value follows what it read at other shards, and is a hit in two round trips", async () => {
  const world = await shardedWorld({ trust: "1m" });
  const sum = (caller) => {
    const table = world.container(caller);
    const load = async () => (await table.getMany(keys("item", 12))).reduce((total, item) => total + (item?.v ?? 0), 0);
    return table.cache.loader({ name: "sum", load });
  };
  const [near, far] = [sum("near"), sum("far")];
  for (const [i, item] of items(12, 1).entries()) {
    await watch(near, "all");
    await world.container("writer").put(item);
    expect([await far.get("all"), await near.get("all")]).toEqual([i + 1, i + 1]);
  }
  await backgroundEnded();
  expect((await sum("cold").read("all")).tier).toBe("redis");
  expect(services.shards.map(({ bridge }) => bridge.calls({ caller: "cold" }))).toEqual([1, 1, 1]);
});

test("a value follows a tag of what it read, also if that shard hears of the tag after its own", async () => {
  const world = await shardedWorld({ trust: "1m" });
  const [writer, reader] = [world.cache("writer"), world.cache("reader")];
  const ids = keys("price", 20).map(({ id }) => id);
  let rate = 1;
  const rates = reader.loader({ name: "rates", tags: ["bank"], load: () => rate });
  const prices = reader.loader({ name: "prices", load: (id) => rates.get(`${id} rate`) });
  const rateIds = ids.map((id) => `${id} rate`);
  await rates.getMany(rateIds);
  rate = 2;
  const gates = services.shards.slice(1).map(({ bridge }) => bridge.hold({ caller: "writer" }));
  const invalidating = writer.invalidateTag("bank");
  await eventually(async () => expect(await rates.getMany(rateIds)).toContain(2));
  expect(await prices.getMany(ids)).toContain(1);
  for (const gate of gates) gate.release();
  await invalidating;
  expect(new Set(await prices.getMany(ids))).toEqual(new Set([2]));
});

test("the filter, locks and limits work, and the filter takes one scan", async () => {
  const world = await shardedWorld();
  const [a, b] = ["a", "b"].map((caller) => world.container(caller, { stream: true, filter: true }));
  await a.putMany(items(60, 1));
  services.table.resetCounts();
  expect([await a.rebuildFilter(), world.keysRead()]).toEqual([{ outcome: "rebuilt", keys: 60 }, 60]);
  expect(await versions(b, 60)).toEqual(new Set([1]));
  expect(new Set(await tiers(b, keys("absent", 600)))).toEqual(new Set(["filter"]));
  await a.putMany(keys("absent", 9));
  expect(await b.getMany(keys("absent", 9))).toEqual(keys("absent", 9));

  for (const name of "pqrstu") {
    expect(await a.cache.withLock(name, {}, () => b.cache.tryLock(name, {}, () => 1))).toEqual({ acquired: false });
    const take = ({ cache }) => cache.limiter({ name: "once", limit: 1, window: "1m" }).take(name);
    expect([(await take(a)).allowed, (await take(b)).allowed]).toEqual([true, false]);
  }
});

test.each([0, 1, 2])("shard %i being down costs its share of the hits, and fails no request", async (down) => {
  const world = await shardedWorld({ trust: "300ms" });
  const [writer, reader] = [world.container("writer"), world.container("reader")];
  await writer.putMany(items(60, 1));
  for (const key of keys("item", 6)) await watch(reader, key);
  services.shards[down].bridge.fail("reset");
  await writer.putMany(items(60, 2));
  expect(await versions(reader, 60)).toEqual(new Set([2]));
  const cached = (await tiers(reader, keys("item", 60))).map((tier) => tier !== "origin");
  expect(cached.filter(Boolean).length).toBeGreaterThan(25);
  // Whichever shard was its home, it answers alone again.
  await watch(reader, keys("item", 60)[cached.indexOf(true)]);
  await writer.putMany(items(60, 3));
  services.heal();
  expect([await versions(reader, 60), await versions(world.container("cold"), 60)]).toEqual([
    new Set([3]),
    new Set([3]),
  ]);
});

describe("containers that disagree on the shards never read stale, and cache again once they agree", () => {
  test.each([
    ["one is added", [0, 1], [0, 1, 2]],
    ["one becomes several", [0], [0, 1]],
    ["their order differs", [0, 1], [1, 0]],
    ["one is replaced", [0, 1], [0, 2]],
    ["the only one is replaced", [0], [1]],
  ])("when %s", async (_, oldList, newList) => {
    const world = await shardedWorld({ trust: "150ms" });
    const [old, fresh] = [
      ["old", oldList],
      ["fresh", newList],
    ].map(([caller, list]) => world.container(caller, {}, { redis: redisFor(caller, ...list) }));
    await old.putMany(items(6, 0));
    for (let v = 1; v <= 3; v++) {
      const [reader, writer] = v % 2 ? [old, fresh] : [fresh, old];
      for (const key of keys("item", 6)) await watch(reader, key);
      await writer.putMany(items(6, v));
      expect(await versions(reader, 6)).toEqual(new Set([v]));
    }
  });
});

test("several shards need a control table, and each URL its token", () => {
  expect(() => createCache({ ...services.optionsFor("a"), namespace: "n", controlTable: false })).toThrow(
    "UNSTALE_CONTROL_TABLE",
  );
  expect(() => createCache({ namespace: "n", redis: [] })).toThrow("1 to 64 shards");
});

describe("the hot set", () => {
  /** Reads in several requests, until it is busy, and has learned that these keys seldom change. */
  async function busy(world, caller, options = {}) {
    const table = world.container(caller, {}, { lease: "1s", ...options });
    const warm = keys("item-warm", 6);
    await table.getMany(warm);
    for (let round = 0; round < 6; round++) {
      pass(60);
      await table.getMany(warm);
    }
    await backgroundEnded();
    return table;
  }

  let misses = 0;

  async function hotWorld() {
    misses = 0;
    const world = await shardedWorld({ trust: "1m" });
    await world.container("writer").putMany(items(30, 1));
    const fleet = [];
    for (const caller of "abcde") fleet.push(await busy(world, caller));
    for (const table of fleet) await table.getMany(keys("item", 30));
    return { world, fleet };
  }

  /** Each shard's replies must list the hot entries, and then bring them. */
  async function missAFewTimes(table) {
    for (let i = 0; i < 3; i++) await table.getMany(keys(`miss${misses++}`, 20));
  }

  test("reaches a busy container before it asks, and is then kept right like any copy", async () => {
    const { world } = await hotWorld();
    const newcomer = await busy(world, "new");
    await missAFewTimes(newcomer);
    await world.container("writer").put({ id: "item-0", v: 2 });
    await newcomer.get({ id: "item-warm-0" });
    const [changed, ...others] = await newcomer.readMany(keys("item", 30));
    expect(changed.value.v).toBe(2);
    expect(others.filter(({ tier, roundTrip }) => tier !== "memory" || roundTrip)).toEqual([]);
  });

  test("gives staleIfError nothing that is known to be overwritten", async () => {
    const { world } = await hotWorld();
    const newcomer = await busy(world, "new");
    await missAFewTimes(newcomer);
    await newcomer.put({ id: "item-0", v: 2 });
    for (const endpoint of [services.table, ...services.shards.map(({ bridge }) => bridge)]) endpoint.fail("error");
    const lenient = newcomer.cache.table({ name: world.name, key: ["id"], staleIfError: true });
    await expect(lenient.get({ id: "item-0" })).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });

  test("a changed entry comes back with one load, and no miss in the other containers", async () => {
    const { world, fleet } = await hotWorld();
    for (const table of fleet) await missAFewTimes(table);
    await world.container("writer").put({ id: "item-0", v: 2 });
    const [first, second] = fleet;
    await first.get({ id: "item-0" });
    await missAFewTimes(second);
    expect(await second.read({ id: "item-0" })).toMatchObject({ value: { v: 2 }, roundTrip: false });
  });

  test("goes neither to a quiet container, nor to one that reads other things, nor to one whose memory is full", async () => {
    const { world } = await hotWorld();
    const quiet = world.container("quiet", {}, { lease: "1ms" });
    const other = world.cache("other", { lease: "300ms" });
    const words = other.loader({ name: "words", load: (id) => id });
    for (let i = 0; i < 20; i++, pass(20)) await words.get(String(i));
    const full = await busy(world, "full", { memory: { maxBytes: 20_000 } });
    const crowded = await busy(world, "crowded", { memory: { maxItems: 6 } });
    await Promise.all([quiet, full, crowded].map(missAFewTimes));
    for (const table of [quiet, crowded, other.table({ name: world.name, key: ["id"] })]) {
      expect(new Set(await tiers(table, keys("item", 30)))).toEqual(new Set(["redis"]));
    }
    expect(full.cache.stats().memoryBytes).toBeLessThanOrEqual(20_000);
  });
});
