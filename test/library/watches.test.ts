import { GetItemCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { systemRuntime } from "../../packages/cache/src/runtime.ts";
import {
  createControlledWorld,
  createWorld,
  eventually,
  freeze,
  origin,
  services,
  snapshot,
  useServices,
  watch,
} from "./world.ts";

useServices();

const key = { id: "a" };
const version = async (table) => (await table.get(key))?.v;
const keys = (prefix, count) => Array.from({ length: count }, (_, i) => ({ id: `${prefix}-${i}` }));
const control = () => ({ table: services.env.UNSTALE_CONTROL_TABLE });

/** Whether a write had to wait for other containers. */
async function waited(table, write) {
  const before = table.cache.stats().writesWaited;
  await write();
  return table.cache.stats().writesWaited > before;
}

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
    const timers = vi.spyOn(systemRuntime, "after").mockImplementationOnce(() => () => {});
    writer.cache.settled();
    expect(timers.mock.calls[0][0]).toBeGreaterThan(110_000);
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

describe("trust", () => {
  test("after a pause a hit asks Redis and the control table at once, and nothing more", async () => {
    const world = await createControlledWorld({ trust: "200ms" });
    const reader = world.container("reader");
    await reader.get(key);
    await eventually(async () => expect(await world.redisKeys("trust")).toEqual([]));
    services.bridge.resetCounts();
    const [lookup, look] = [services.bridge.hold(), services.table.hold(control())];
    const reading = reader.read(key);
    await Promise.all([lookup.reached, look.reached]);
    for (const gate of [lookup, look]) gate.release();
    expect([(await reading).tier, services.bridge.calls()]).toEqual(["memory", 1]);
  });

  test("after a pause a write does not wait", async () => {
    const world = await createControlledWorld({ trust: "200ms" });
    const writer = world.container("writer");
    await writer.put(key);
    await eventually(async () => expect(await world.redisKeys("trust")).toEqual([]));
    expect(await waited(writer, () => writer.put(key))).toBe(false);
  });

  test("the cache goes on answering while DynamoDB takes a second", async () => {
    const world = await createControlledWorld();
    const reader = world.container("reader");
    await watch(reader, key);
    services.table.latencyMs = 1000;
    const tiers = new Set();
    for (const until = performance.now() + 4500; performance.now() < until; await new Promise(setImmediate)) {
      tiers.add((await reader.read(key)).tier);
    }
    services.table.latencyMs = 0;
    expect(tiers).toEqual(new Set(["memory"]));
  });

  test("a misspelt control table is refused before anything is written", async () => {
    const world = await createWorld({ controlTable: "contrl" });
    await expect(world.container("a").put(key)).rejects.toMatchObject({
      code: "INVALID_OPTION",
      written: "no",
      message: expect.stringContaining('"contrl"'),
    });
    expect(await world.outside.get(key)).toBeUndefined();
  });

  test("a container that lacks the others' control table caches nothing, and says why", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const [writer, odd] = [world.container("writer"), world.container("odd", {}, { controlTable: false })];
    await writer.put({ ...key, v: 1 });
    await version(writer);
    await version(odd);
    services.bridge.cutOff("writer", "reset");
    await writer.put({ ...key, v: 2 });
    expect(await version(odd)).toBe(2);
    expect(odd.cache.events.find(({ type }) => type === "error").error.message).toContain(control().table);
  });

  test("a container sees its own write that went to the outbox, though Redis is still trusted without it", async () => {
    const world = await createControlledWorld({ trust: "1m" });
    const a = world.container("a");
    await a.put({ ...key, v: 1 });
    await watch(a, key);
    const heal = services.bridge.fail("error");
    await a.put({ ...key, v: 2 }, { wait: false });
    heal();
    freeze(30_001);
    expect([await version(a), await version(a)]).toEqual([2, 2]);
  });
});

describe("outages", () => {
  async function controlItem(world) {
    const Key = { id: { S: `${world.namespace}:outbox` } };
    return (await services.dynamo.send(new GetItemCommand({ TableName: control().table, Key }))).Item;
  }
  const lapsed = (world) => eventually(async () => expect(await controlItem(world)).toHaveProperty("lapsed0"));

  test("once a reader's failure has become a lapse, a new container's write neither asks Redis nor waits out trust", async () => {
    const world = await createControlledWorld({ trust: "300ms", redisTimeout: "100ms" });
    const reader = world.container("reader");
    await watch(reader, key);
    services.bridge.fail("hang");
    await reader.get({ id: "fails" });
    await lapsed(world);
    // With these, either of the two would outlast the test.
    const writer = world.container("new", {}, { trust: "10m", redisTimeout: "10m" });
    await writer.put({ ...key, v: 1 });
    expect(await version(reader)).toBe(1);
  });

  test("a write whose own probe ends the lapse does not wait out trust, and leaves no token to start another", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const reader = world.container("reader");
    await watch(reader, key);
    const heal = services.bridge.fail("error");
    await reader.get({ id: "fails" });
    await lapsed(world);
    heal();
    const raise = services.table.hold(({ body }) => JSON.stringify(body).includes("raises0"));
    const writing = world.container("new", {}, { trust: "10m" }).put({ ...key, v: 1 });
    await eventually(async () => expect(await controlItem(world)).not.toHaveProperty("lapsed0"));
    raise.release();
    await writing;
    expect(await controlItem(world)).not.toHaveProperty("token0");
    expect(await version(reader)).toBe(1);
  });

  test("under a lapse even a new container reads a hot key once a lease", async () => {
    const world = await createControlledWorld({ trust: "300ms", lease: "2s" });
    services.bridge.fail("reset");
    const reader = world.container("reader");
    await reader.get(key);
    await lapsed(world);
    await eventually(async () => expect((await reader.read(key)).roundTrip).toBe(false));
    services.table.resetCounts();
    for (let i = 0; i < 50; i++) await reader.get(key);
    expect(world.keysRead()).toBeLessThanOrEqual(1);
  });

  test("a container that is cut off alone, with no watch, keeps nothing: writers that reach Redis do not wait", async () => {
    const world = await createControlledWorld({ lease: "1m" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await writer.put({ ...key, v: 1 });
    services.bridge.cutOff("reader", "reset");
    await version(reader);
    await writer.put({ ...key, v: 2 });
    expect(await version(reader)).toBe(2);
  });

  test("one quick failure is tried again, and reaches no outbox", async () => {
    const writer = (await createControlledWorld()).container("writer");
    await writer.put(key);
    services.bridge.fail("error", {}, { times: 1 });
    await writer.put(key);
    expect(writer.cache.events.map(({ type }) => type)).not.toContain("outbox");
  });

  test("a batch that misses Redis costs its own keys, and spares the rest, other tables, tags and the filter", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const filtered = { stream: true, filter: true };
    const [writer, reader] = [world.container("writer", filtered), world.container("reader", filtered)];
    const [written, spared] = [keys("written", 300), keys("spared", 300)];
    const tagged = reader.cache.loader({ name: "tagged", load: (id) => id, tags: ["t"] });
    await writer.putMany([...written, ...spared]);
    await writer.rebuildFilter();
    await Promise.all([reader.getMany([...written, ...spared]), tagged.get("k")]);
    services.bridge.cutOff("writer", "reset");
    await writer.putMany([...written, { id: "new" }].map((item) => ({ ...item, v: 2 })));
    services.heal();
    const reloaded = (await reader.readMany([...written, ...spared])).filter(({ tier }) => tier === "origin");
    expect(reloaded.map(({ value }) => value)).toEqual(written.map((item) => ({ ...item, v: 2 })));
    expect([(await tagged.read("k")).tier, (await reader.get({ id: "new" })).v]).toEqual(["memory", 2]);
    expect(await reader.rebuildFilter()).toMatchObject({ outcome: "current" });
  });

  test("when the keys are too many to name, their table is voided and others are spared", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    const other = reader.cache.loader({ name: "other", load: (id) => id });
    await Promise.all([version(reader), other.get("k")]);
    await world.outside.put({ ...key, v: 1 });
    services.bridge.cutOff("writer", "reset");
    await writer.invalidate([key, ...keys("many", 1500)]);
    expect([await version(reader), (await other.read("k")).tier]).toEqual([1, "memory"]);
  });

  test("a large call that fails does not keep reads from Redis", async () => {
    const a = (await createWorld()).container("a");
    await a.get(key);
    services.bridge.fail("error", ({ body }) => body[0].length > 100);
    await a.getMany(keys("large", 100));
    expect([(await a.read(key)).tier, a.cache.stats().breakerOpen]).toEqual(["memory", false]);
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
  freeze(61_000);
  services.bridge.resetCounts();
  const readings = await Promise.all(many.map((one) => table.read(one)));
  expect(readings).toEqual(many.map((value) => ({ value, tier: "memory", roundTrip: true, stale: false })));
  expect(services.bridge.calls()).toBe(1);
});
