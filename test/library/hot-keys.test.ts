import { createCache } from "unstale";
import { describe, expect, test } from "vitest";
import { CLAIM_MS } from "../../packages/cache/src/coherence/limits.ts";
import { pass, whileTimePasses } from "./time.ts";
import {
  allWaiting,
  backgroundEnded,
  createWorld,
  eventually,
  freeze,
  origin,
  services,
  useServices,
  useStoppedTime,
  watch,
} from "./world.ts";

useServices();

async function fleet(size, rates, options = {}, cacheOptions = {}) {
  const world = await createWorld(cacheOptions);
  const caches = Array.from({ length: size }, (_, i) => world.cache(`c${i}`));
  const loaders = caches.map((cache) => cache.loader({ name: "r", load: rates.load, maxWait: "1m", ...options }));
  /** As PTTL, by the test's clock: -1 for no expiry, and -2 for no entry. */
  async function lifeInRedis(key) {
    const expiresAt = await services.redis.command("PEXPIRETIME", (await world.entryKey(key, "loader/r")) ?? "none");
    return expiresAt < 0 ? expiresAt : expiresAt - Date.now();
  }
  return { world, caches, loaders, lifeInRedis };
}

describe("one container loads while the others wait", () => {
  useStoppedTime();

  test("20 containers with 50 callers each make one load", async () => {
    const rates = origin({ k: 1 });
    const { loaders } = await fleet(20, rates);
    const values = await Promise.all(loaders.flatMap((loader) => Array.from({ length: 50 }, () => loader.get("k"))));
    expect([new Set(values), rates.calls]).toEqual([new Set([1]), ["k"]]);
  });

  test("a slow holder keeps its claim", async () => {
    const rates = origin({ k: 1 });
    const {
      loaders: [a, b],
    } = await fleet(2, rates);
    const gate = rates.hold();
    const holder = a.get("k");
    await gate.reached;
    const waiter = b.get("k");
    const pastTheFirstTurn = Date.now() + CLAIM_MS + 250;
    await eventually(() => expect(Date.now()).toBeGreaterThan(pastTheFirstTurn));
    gate.release();
    expect([await holder, await waiter, rates.calls.length]).toEqual([1, 1, 1]);
  });

  test("a dead holder is replaced by one waiter", async () => {
    const rates = origin({ k: 1 });
    const {
      loaders: [dead, ...others],
    } = await fleet(5, rates);
    const gate = rates.hold();
    const holder = dead.get("k");
    await gate.reached;
    services.bridge.cutOff("c0", "reset");
    expect(await Promise.all(others.map((loader) => loader.get("k")))).toEqual([1, 1, 1, 1]);
    expect(rates.calls).toHaveLength(2);
    gate.release();
    await holder;
  });

  test("a waiter goes ahead after maxWait", async () => {
    const rates = origin({ k: 1 });
    const {
      loaders: [a, b],
    } = await fleet(2, rates, { maxWait: "30ms" });
    const gate = rates.hold();
    const holder = a.get("k");
    await gate.reached;
    expect(await b.read("k")).toMatchObject({ value: 1, tier: "origin" });
    gate.release();
    await holder;
  });

  test("a failing origin is tried twice, and its error is not cached", async () => {
    const rates = origin({ k: new Error("origin down") });
    const {
      caches,
      loaders: [first, ...others],
    } = await fleet(10, rates);
    const gate = rates.hold();
    const holder = first.get("k").catch(({ message }) => message);
    await gate.reached;
    const waiters = Promise.allSettled(others.map((loader) => loader.get("k")));
    await allWaiting(caches.slice(1));
    gate.release();
    expect(await holder).toBe("origin down");
    expect((await waiters).map(({ status }) => status)).toEqual(Array(9).fill("rejected"));
    expect(rates.calls).toHaveLength(2);
    rates.values.set("k", 1);
    expect(await first.get("k")).toBe(1);
  });
});

describe("lives", () => {
  useStoppedTime();

  test("entries filled together expire apart, and absence has its own life", async () => {
    const keys = Array.from({ length: 200 }, (_, i) => `k${i}`);
    const {
      loaders: [a],
      lifeInRedis,
    } = await fleet(1, origin(Object.fromEntries(keys.map((key) => [key, 1]))), { ttl: "1h", absentTtl: "1m" });
    await a.getMany([...keys, "absent"]);
    const lives = await Promise.all(keys.map(lifeInRedis));
    expect(Math.max(...lives)).toBeLessThanOrEqual(3_601_000);
    expect(Math.max(...lives) - Math.min(...lives)).toBeGreaterThan(400_000);
    expect(await lifeInRedis("absent")).toBeLessThanOrEqual(61_000);
  });

  test.each([
    ["a value", { memoryTtl: "10s", ttl: "1h" }, "k", 11_000],
    ["absence", {}, "absent", 61_000],
  ])("memory asks Redis again for %s after its own life", async (_, options, key, afterMs) => {
    const {
      loaders: [a, b],
    } = await fleet(2, origin({ k: 1 }), options, { lease: "1h" });
    await a.get(key);
    expect([(await b.read(key)).tier, (await b.read(key)).tier]).toEqual(["redis", "memory"]);
    freeze(afterMs);
    expect((await b.read(key)).tier).toBe("redis");
  });

  test("a copy does not outlive the entry that it came from", async () => {
    const rates = origin({ k: 1 });
    const {
      loaders: [a, b],
      lifeInRedis,
    } = await fleet(2, rates, { ttl: "600ms" }, { lease: "1h" });
    await a.get("k");
    await backgroundEnded();
    pass(400);
    await watch(b, "k");
    expect(rates.calls).toHaveLength(1);
    pass(210);
    expect(await lifeInRedis("k")).toBe(-2);
    expect((await b.read("k")).tier).toBe("origin");
  });

  test("an entry that arrives with no life left is served once, and not kept", async () => {
    const {
      loaders: [a, b],
    } = await fleet(2, origin({ k: 1 }), { ttl: "1m" }, { lease: "1h" });
    await a.get("k");
    const reply = services.bridge.hold({ caller: "c1" }, "after");
    const reading = b.read("k");
    await reply.reached;
    freeze(60_000);
    reply.release();
    expect([(await reading).tier, (await b.read("k")).tier]).toEqual(["redis", "redis"]);
  });

  test("a life can be chosen from the value, and none at all caches nothing", async () => {
    const rates = origin({ long: "1h", none: "0ms" });
    const {
      loaders: [a],
      lifeInRedis,
    } = await fleet(1, rates, { ttl: (value) => value }, { lease: "1h" });
    await a.getMany(["long", "none"]);
    expect(await lifeInRedis("long")).toBeGreaterThan(3_000_000);
    await eventually(async () => expect((await a.read("none")).tier).toBe("origin"));
  });

  test("reads extend a hot entry up to its maximum age, but not a cold one or absence", async () => {
    const rates = origin({ hot: 1, cold: 1 });
    const {
      loaders: [a],
      lifeInRedis,
    } = await fleet(1, rates, { ttl: "1500ms", maxAge: "3s", extendOnRead: true });
    const loadsOf = (key) => rates.calls.filter((called) => called === key).length;
    await a.getMany(["hot", "cold", "absent"]);
    async function readFor(ms) {
      for (let left = ms; left > 0; left -= 100) {
        pass(100);
        await a.getMany(["hot", "absent"]);
      }
    }
    await readFor(1600);
    expect([loadsOf("hot"), loadsOf("absent"), await lifeInRedis("cold")]).toEqual([1, 2, -2]);
    await readFor(1500);
    expect(loadsOf("hot")).toBe(2);
  });

  test("past its soft life an entry is served at once while one caller refreshes it", async () => {
    const rates = origin({ k: 1 });
    const refreshes = [];
    const { loaders } = await fleet(5, rates, { refreshAfter: "200ms" }, { waitUntil: (work) => refreshes.push(work) });
    await loaders[0].get("k");
    rates.values.set("k", 2);
    const gate = rates.hold();
    const readAll = () => Promise.all(loaders.map((loader) => loader.get("k")));
    await eventually(async () => expect([await readAll(), refreshes.length]).toEqual([[1, 1, 1, 1, 1], 1]));
    await gate.reached;
    expect([await readAll(), rates.calls.length]).toEqual([[1, 1, 1, 1, 1], 2]);
    gate.release();
    await eventually(async () => expect(await readAll()).toEqual([2, 2, 2, 2, 2]));
  });

  test("a pinned key has no expiry, and its writer loads it again", async () => {
    const rates = origin({ k: 1 });
    const {
      loaders: [a, b],
      lifeInRedis,
    } = await fleet(2, rates, { pinned: ["k"] });
    await a.get("k");
    expect(await lifeInRedis("k")).toBe(-1);
    for (const [value, invalidate] of [
      [2, () => a.invalidate("k")],
      [3, () => a.clear()],
    ]) {
      rates.values.set("k", value);
      await invalidate();
      expect(await b.read("k")).toMatchObject({ value, tier: "redis" });
    }
  });
});

describe("loads", () => {
  useStoppedTime();

  test("warm fills Redis in steps of a tenth of its rate", async () => {
    const {
      loaders: [a, b],
    } = await fleet(2, origin());
    const keys = Array.from({ length: 25 }, (_, i) => `k${i}`);
    const progress = [];
    await a.warm(keys, { perSecond: 100, onProgress: (done) => progress.push(done) });
    expect(progress).toEqual([10, 20, 25]);
    expect((await b.readMany(keys)).every(({ tier }) => tier === "redis")).toBe(true);
  });

  test("past the budget misses are shed, and hits go on", async () => {
    const {
      loaders: [a],
    } = await fleet(1, origin({ k: 1 }), { loadBudget: 10 });
    await a.get("k");
    const misses = Promise.all(Array.from({ length: 50 }, (_, i) => a.get(`miss${i}`)));
    await expect(misses).rejects.toMatchObject({ code: "OVERLOADED" });
    expect(await a.get("k")).toBe(1);
  });

  test("loadMany answers with a list or a map, and a short list is refused", async () => {
    const answers = [["A", undefined], new Map([["d", "D"]]), ["E"]];
    const {
      loaders: [a],
    } = await fleet(1, origin(), { loadMany: () => answers.shift() });
    expect([await a.getMany(["a", "b"]), await a.getMany(["c", "d"])]).toEqual([
      ["A", undefined],
      [undefined, "D"],
    ]);
    await expect(a.getMany(["e", "f"])).rejects.toThrow("one value for each of its 2 keys");
  });

  test("a load that times out is aborted", async () => {
    let signal;
    const load = (_, context) => new Promise(() => ({ signal } = context));
    const {
      loaders: [a],
    } = await fleet(1, { load }, { timeout: "20ms" });
    await expect(whileTimePasses(a.get("k"))).rejects.toMatchObject({
      code: "UNAVAILABLE",
      message: expect.stringContaining("timeout"),
    });
    expect(signal.aborted).toBe(true);
  });
});

test.concurrent.for([
  [10, 13],
  [1000, 1010],
])("with a budget of %i, a getMany that misses %i keys is paced", async ([loadBudget, count], { expect }) => {
  const cache = createCache({ ...services.optionsFor("paced"), namespace: `paced-${count}`, redisTimeout: "10s" });
  const keys = Array.from({ length: count }, (_, i) => `k${i}`);
  const startedAt = performance.now();
  const values = await cache.loader({ name: "n", load: (key) => key, loadBudget }).getMany(keys);
  await cache.close();
  expect(values).toEqual(keys);
  expect(performance.now() - startedAt).toBeGreaterThan(900);
});
