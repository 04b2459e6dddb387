import { describe, expect, test } from "vitest";
import { pass, whileTimePasses } from "./time.ts";
import {
  backgroundEnded,
  createWorld,
  eventually,
  freeze,
  services,
  useServices,
  useStoppedTime,
  watch,
} from "./world.ts";

useServices();
useStoppedTime();

const key = { id: "a" };
const version = async (table) => (await table.get(key))?.v;
const withOutbox = (options = {}) =>
  createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE, trust: "300ms", ...options });

async function comesFromMemory(table) {
  // Until the breaker's next probe is due.
  pass(1000);
  await eventually(async () => {
    await table.get(key);
    expect(table.cache.events.findLast(({ type }) => type === "breaker")?.open).not.toBe(true);
    expect((await table.read(key)).tier).toBe("memory");
  });
}

describe("without Redis", () => {
  test.each(["hang", "reset", "error", "quota"])(
    "reads fall through to the table on %s, and then stop asking",
    async (fault) => {
      const world = await createWorld({ redisTimeout: "200ms" });
      await world.outside.put({ ...key, v: 1 });
      const a = world.container("a");
      services.bridge.fail(fault);
      expect(await whileTimePasses(a.read(key))).toMatchObject({ value: { v: 1 }, tier: "origin" });
      expect(a.cache.events).toContainEqual({ type: "breaker", open: true });
      const errors = () => a.cache.events.filter(({ type }) => type === "error").length;
      // Had the next read asked Redis, it would have waited for one more error.
      services.bridge.heal();
      services.bridge.fail("hang");
      const before = errors();
      expect(await a.get({ id: "next" })).toBeUndefined();
      expect(errors()).toBe(before);
      services.bridge.heal();
      await comesFromMemory(a);
    },
  );

  test("a wrong token is named, and not quoted", async () => {
    const redis = { url: services.bridge.url, token: "mistyped" };
    const a = (await createWorld()).container("a", {}, { redis });
    expect(await a.get(key)).toBeUndefined();
    expect(a.cache.events.find(({ type }) => type === "error").error.message).toBe(
      "Upstash refused the token (HTTP 401)",
    );
  });

  test("a hot key costs one table read a lease", async () => {
    const world = await createWorld({ lease: "10s" });
    const a = world.container("a");
    await watch(a, key);
    services.table.resetCounts();
    services.bridge.fail("reset");
    freeze(11_000);
    for (let i = 0; i < 50; i++) await a.get(key);
    freeze(11_000);
    for (let i = 0; i < 50; i++) await a.get(key);
    expect(world.keysRead()).toBe(2);
  });

  test("the breaker follows the wall clock: a thawed container probes, and in time forgets the failure", async () => {
    const a = (await createWorld()).container("a");
    const heal = services.bridge.fail("error");
    await a.get(key);
    heal();
    const probe = services.bridge.hold();
    freeze(1500);
    expect((await a.read(key)).tier).toBe("origin");
    await probe.reached;
    expect(a.cache.stats().breakerOpen).toBe(true);
    freeze(30_000);
    expect(a.cache.stats().breakerOpen).toBe(false);
  });

  test("a stale socket does not open the breaker", async () => {
    const a = (await createWorld()).container("a");
    await Promise.all([..."xyz"].map((id) => a.get({ id })));
    await backgroundEnded();
    services.bridge.fail("reset", {}, { times: 1 });
    await a.get(key);
    expect(a.cache.events.map(({ type }) => type)).not.toContain("breaker");
  });

  test("a write with no control table says that it was stored, and names the remedy", async () => {
    const world = await createWorld();
    services.bridge.fail("error");
    await expect(world.container("a").put({ ...key, v: 1 })).rejects.toMatchObject({
      code: "INVALIDATION_FAILED",
      written: "yes",
      message: expect.stringContaining("UNSTALE_CONTROL_TABLE"),
    });
    expect(await world.outside.get(key)).toMatchObject({ v: 1 });
  });
});

describe("the outbox", () => {
  const outages = {
    "the writer is cut off": () => services.bridge.cutOff("writer", "reset"),
    "everyone is cut off": () => services.bridge.fail("reset"),
    "Redis is over its quota": () => services.bridge.fail("quota"),
    "Redis is full": () => services.redis.fill(),
  };

  test.each(Object.keys(outages))("no read is stale, during or after, when %s", async (outage) => {
    const world = await withOutbox();
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await writer.put({ ...key, v: 1 });
    await watch(reader, key);
    await outages[outage]();
    await writer.put({ ...key, v: 2 });
    expect(await version(reader)).toBe(2);
    await writer.put({ ...key, v: 3 });
    services.heal();
    await services.redis.fill(false);
    expect([await version(world.container("cold")), await version(reader)]).toEqual([3, 3]);
    await comesFromMemory(reader);
    expect(await version(reader)).toBe(3);
  });

  test("covers tags and clear, and spares other keys", async () => {
    const world = await withOutbox();
    const loader = (caller) => {
      const cache = world.cache(caller);
      return Object.assign(
        cache.loader({ name: "r", load: (id) => id, tags: (id) => (id === "tagged" ? ["t"] : []) }),
        { cache },
      );
    };
    const [writer, reader] = [loader("writer"), loader("reader")];
    const keys = ["tagged", ...Array.from({ length: 100 }, (_, i) => `k${i}`)];
    const reloaded = async () =>
      (await reader.readMany(keys)).filter(({ tier }) => tier === "origin").map(({ value }) => value);
    await reloaded();
    services.bridge.cutOff("writer", "reset");
    await writer.cache.invalidateTag("t");
    const afterTag = await reloaded();
    expect(afterTag).toEqual(["tagged"]);
    await writer.clear();
    expect(await reloaded()).toEqual(keys);
  });

  test("a Redis that comes back with its old data serves none of what changed", async () => {
    const world = await withOutbox();
    const [writer, reader] = [world.container("writer", {}, { redisTimeout: "100ms" }), world.container("reader")];
    await world.outside.put({ ...key, v: 1 });
    await version(reader);
    services.bridge.fail("hang");
    await whileTimePasses(writer.put({ ...key, v: 2 }));
    services.heal();
    expect(await version(reader)).toBe(2);
  });

  test("a write throws when neither Redis nor the control table can be reached", async () => {
    const world = await withOutbox();
    services.bridge.fail("reset");
    services.table.fail("error", { table: services.env.UNSTALE_CONTROL_TABLE });
    await expect(world.container("a").put(key)).rejects.toMatchObject({ code: "INVALIDATION_FAILED", written: "yes" });
  });

  test("while the control table is unreadable, reads go to the table", async () => {
    const world = await withOutbox();
    const a = world.container("a");
    await world.outside.put({ ...key, v: 1 });
    await version(a);
    services.table.fail("error", { table: services.env.UNSTALE_CONTROL_TABLE });
    await world.outside.put({ ...key, v: 2 });
    await eventually(async () => expect(await version(a)).toBe(2));
  });
});

describe("without the table", () => {
  test("cached items are served, and the rest fail clearly", async () => {
    const world = await createWorld({ tableTimeout: "500ms" });
    await world.outside.put({ ...key, v: 1 });
    await version(world.container("a", {}, { tableTimeout: "10s" }));
    const b = world.container("b");
    for (const fault of ["throttle", "hang"]) {
      const heal = services.table.fail(fault);
      expect(await version(b)).toBe(1);
      await expect(whileTimePasses(b.get({ id: fault }))).rejects.toMatchObject({ code: "UNAVAILABLE" });
      heal();
    }
  });

  test("staleIfError serves what memory or Redis holds, marked, unless it is known to be overwritten", async () => {
    const world = await withOutbox();
    const [a, b] = [world.container("a", { staleIfError: true }), world.container("b", { staleIfError: true })];
    await a.putMany([
      { ...key, v: 1 },
      { id: "changed", v: 1 },
    ]);
    await a.getMany([key, { id: "changed" }]);
    await a.put({ id: "changed", v: 2 });
    services.table.fail("error");
    await eventually(async () =>
      expect(await a.read(key)).toEqual({ value: { ...key, v: 1 }, tier: "memory", roundTrip: true, stale: true }),
    );
    expect(await b.read(key)).toEqual({ value: { ...key, v: 1 }, tier: "redis", roundTrip: true, stale: true });
    await expect(a.get({ id: "changed" })).rejects.toMatchObject({ code: "UNAVAILABLE" });
    await expect(world.container("strict").get(key)).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });
});
