import { setImmediate } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { key, keys, version, waited } from "./one-key.ts";
import { pass } from "./time.ts";
import {
  backgroundEnded,
  createControlledWorld,
  createWorld,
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

describe("a write waits only for a key that is watched", () => {
  test("not for a new key, nor for one that was read once or twice, whatever else is hot", async () => {
    const world = await createControlledWorld({ lease: "200ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await writer.put({ id: "hot", v: 1 });
    await watch(reader, { id: "hot" });
    await writer.put({ id: "cart#1", v: 1 });
    await reader.get({ id: "cart#1" });
    await reader.get({ id: "cart#1" });
    await writer.put({ id: "cart#1", v: 2 });
    expect(await reader.get({ id: "cart#1" })).toMatchObject({ v: 2 });
    expect(writer.cache.stats()).toMatchObject({ writes: 3, writesWaited: 0 });

    expect(await waited(writer, () => writer.put({ id: "hot", v: 2 }))).toBe(true);
    expect(await reader.get({ id: "hot" })).toMatchObject({ v: 2 });
  });

  test("a write does not end the watch, so a second writer waits too", async () => {
    const world = await createControlledWorld({ lease: "300ms" });
    const [first, second, reader] = ["first", "second", "reader"].map((name) => world.container(name));
    await watch(reader, key);
    await first.put({ ...key, v: 1 }, { wait: false });
    expect(await waited(second, () => second.put({ ...key, v: 2 }))).toBe(true);
    expect(await version(reader)).toBe(2);
  });

  test("a quiet container asks for no watch, however often it reads a key", async () => {
    const world = await createControlledWorld({ lease: "100ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    for (let i = 0; i < 30; i++) {
      freeze(150);
      expect((await reader.read(key)).roundTrip).toBe(true);
    }
    expect(await waited(writer, () => writer.put(key))).toBe(false);
  });

  test("a table's own lease is waited, and one of 0ms is never watched", async () => {
    const world = await createControlledWorld();
    const [slow, never] = [world.container("slow", { lease: "400ms" }), world.container("never", { lease: "0ms" })];
    for (let i = 0; i < 50; i++) expect((await never.read(key)).roundTrip).toBe(true);
    expect(await waited(never, () => never.put({ ...key, v: 1 }))).toBe(false);
    await watch(slow, key);
    await never.put({ ...key, v: 2 });
    expect(await version(slow)).toBe(2);
  });

  test("a lease that was shortened is still waited, for as long as a container may read by it", async () => {
    const world = await createControlledWorld();
    await watch(world.container("old", {}, { lease: "2m" }), key);
    const writer = world.container("new");
    await writer.put(key, { wait: false });
    freeze(63_000);
    await writer.put(key, { wait: false });
    const ended = vi.fn();
    const settling = writer.cache.settled().then(ended);
    pass(110_000);
    await setImmediate();
    expect(ended).not.toHaveBeenCalled();
    pass(11_000);
    await settling;
    expect(writer.cache.events).toContainEqual({ type: "settings-mismatch", leaseMs: 120_000, trustMs: 2000 });
  });

  test("settled() ends the waits that were skipped", async () => {
    const world = await createControlledWorld({ lease: "300ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await watch(reader, key);
    await writer.put({ ...key, v: 1 }, { wait: false });
    await writer.cache.settled();
    expect(await version(reader)).toBe(1);
  });

  test.each([
    ["the watches are evicted", async (world) => services.redis.command("DEL", ...(await world.redisKeys("watches")))],
    ["the facts are evicted", async (world) => services.redis.command("DEL", ...(await world.redisKeys("facts")))],
    ["Redis is flushed", () => services.redis.flush()],
  ])("every write waits for a while after %s", async (_, lose) => {
    const world = await createControlledWorld({ lease: "300ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await watch(reader, key);
    await lose(world);
    expect(await waited(writer, () => writer.put({ ...key, v: 1 }))).toBe(true);
    expect(await version(reader)).toBe(1);
  });

  test("a container's cursor proves a watch that a failover lost", async () => {
    const world = await createControlledWorld();
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await reader.get({ id: "first" });
    const rollBack = await snapshot(services.redis, `${world.namespace}:*`);
    await watch(reader, key);
    await rollBack();
    for (let i = 0; i < 10; i++) await world.container(`newcomer${i}`).invalidate({ id: "other" });
    await writer.put({ ...key, v: 1 });
    freeze(100);
    expect(await version(reader)).toBe(1);
  });

  test("writes that nobody watches neither grow a reply nor drop anything", async () => {
    const world = await createControlledWorld();
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await watch(reader, key);
    await writer.invalidate(keys("unread", 20_000));
    await backgroundEnded();
    freeze(100);
    services.bridge.resetCounts();
    await reader.get(key);
    expect(services.bridge.bytes({ caller: "reader" }).sent / services.bridge.calls({ caller: "reader" })).toBeLessThan(
      600,
    );
    expect(world.keysRead("reader")).toBe(1);
    expect((await reader.read(key)).tier).toBe("memory");
  });
});

describe("handles and options that differ", () => {
  test("a second handle of a table adds to the first one's tags, pinned keys and filter", async () => {
    const world = await createWorld();
    const first = world.container("a", { invalidates: () => ["list"], pinned: [key], stream: true, filter: true });
    const second = first.cache.table({ name: world.name, key: ["id"] });
    const rates = origin({ list: 1 });
    const lists = world.cache("b").loader({ name: "lists", load: rates.load, tags: ["list"] });
    await lists.get("list");
    rates.values.set("list", 2);
    await second.put({ ...key, v: 1 });
    expect([await lists.get("list"), (await world.container("c").read(key)).tier]).toEqual([2, "redis"]);
    expect(await first.cache.filterHandler()()).toMatchObject({ [world.name]: { outcome: "rebuilt" } });
  });

  test.each([
    ["a value", "k", { ttl: "1s" }],
    ["a life chosen from the value", "k", { ttl: () => "1s" }],
    ["absence", "absent", { absentTtl: "1s" }],
  ])("a reader does not serve %s that is older than its own life for it", async (_, id, options) => {
    const world = await createWorld();
    const rates = origin({ k: 1 });
    await world.cache("long").loader({ name: "r", load: rates.load, ttl: "1h" }).get(id);
    const short = world.cache("short").loader({ name: "r", load: rates.load, ...options });
    expect((await short.read(id)).tier).toBe("redis");
    freeze(1100);
    expect([(await short.read(id)).tier, rates.calls.length]).toEqual(["origin", 2]);
  });

  test("an item with an empty tag or very many fails no batch, and still follows its tags", async () => {
    const world = await createWorld();
    const a = world.container("a", { tags: (item) => item.tags });
    const many = Array.from({ length: 101 }, (_, i) => `t${i}`);
    const items = [
      { id: "empty", tags: ["", "t0"] },
      { id: "many", tags: many },
      { id: "plain", tags: [] },
    ];
    await a.putMany(items);
    expect(await a.getMany(items)).toEqual(items);
    await a.cache.invalidateTag("t0");
    expect((await a.readMany(items)).map(({ tier }) => tier)).toEqual(["origin", "origin", "memory"]);
  });

  test("no script is given more than a bounded share of a large batch with many tags", async () => {
    const world = await createWorld();
    const tags = (_, id) => Array.from({ length: 30 }, (_, i) => `${id}:${i}`);
    const loader = (caller) => world.cache(caller).loader({ name: "r", load: (id) => id, tags });
    const ids = keys("k", 400).map(({ id }) => id);
    const first = world.cache("a");
    await first.loader({ name: "r", load: (id) => id, tags }).getMany(ids);
    expect(Math.max(...first.events.map(({ commands = 0 }) => commands))).toBeLessThan(1100);
    expect(new Set((await loader("b").readMany(ids)).map(({ tier }) => tier))).toEqual(new Set(["redis"]));
  });
});

test("reads of many watched keys that find the lease over share one renewal", async () => {
  const world = await createControlledWorld({ lease: "1m", trust: "10m" });
  const table = world.container("a");
  const many = keys("k", 20);
  await Promise.all(many.map(world.outside.put));
  for (const one of many) await watch(table, one);
  await backgroundEnded();
  freeze(61_000);
  services.bridge.resetCounts();
  const readings = await Promise.all(many.map((one) => table.read(one)));
  expect(readings).toEqual(many.map((value) => ({ value, tier: "memory", roundTrip: true, stale: false })));
  expect(services.bridge.calls()).toBe(1);
});
