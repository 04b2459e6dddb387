import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { Scope } from "../../packages/cache/src/locks/scope.ts";
import { pass } from "../library/time.ts";
import { eventually, freeze, services, useServices, useStoppedTime } from "../library/world.ts";
import { holding, lockWorld, patient, script } from "./holders.ts";

useServices();
useStoppedTime();

test("a nested call needs no Promise.withResolvers, which Node 20 lacks", async () => {
  const scope = new Scope({}, "write", async () => {});
  const missing = vi.spyOn(Promise, "withResolvers").mockReturnValue(undefined);
  const [first, second] = [scope.takeTurn("write"), scope.takeTurn("write")];
  missing.mockRestore();
  await first.end();
  await expect(second.ready).resolves.toBeUndefined();
});

const nothing = () => {};

test("containers take turns, and each fence is higher than the last", async () => {
  const world = await lockWorld();
  const fences = [];
  let inside = 0;
  async function work({ fence }) {
    fences.push(fence.number);
    expect(++inside).toBe(1);
    await sleep(2);
    inside--;
  }
  const caches = [..."abcd"].map((caller) => world.cache(caller));
  await Promise.all(caches.flatMap((cache) => [1, 2, 3].map(() => cache.withLock("k", patient, work))));
  expect(fences).toEqual(Array.from({ length: 12 }, (_, i) => i + 1));
});

test("a callback's value or error comes back unchanged, and the lock is free either way", async () => {
  const a = (await lockWorld()).cache("a");
  const error = new Error("mine");
  await expect(a.withLock("k", {}, () => Promise.reject(error))).rejects.toBe(error);
  expect(await a.tryLock("k", {}, () => 7)).toEqual({ acquired: true, value: 7 });
});

test("a busy lock is an error, or in the try forms an answer, and leaves no place behind", async () => {
  const world = await lockWorld();
  const [a, b] = [world.cache("a"), world.cache("b")];
  await holding(a);
  const work = vi.fn();
  await expect(b.withLock("k", { wait: "30ms" }, work)).rejects.toMatchObject({ code: "LOCK_BUSY" });
  expect(await b.tryLock("k", {}, work)).toEqual({ acquired: false });
  expect(await b.tryReadLock("k", { wait: "30ms" }, work)).toEqual({ acquired: false });
  expect(work).not.toHaveBeenCalled();
  expect(await world.places()).toBe("W");
  // The callback's own failure to get another lock is not an answer about this one.
  await expect(b.tryLock("other", {}, () => b.withLock("k", { wait: "0s" }, work))).rejects.toThrow('lock "k"');
});

test("a wall clock that jumps does not end a wait", async () => {
  const world = await lockWorld();
  const holder = await holding(world.cache("a"), "withLock", { ttl: "1d" });
  const waiter = world.cache("b").withLock("k", patient, () => "mine");
  await world.untilPlaces("Ww");
  freeze(3_600_000);
  const polls = () => services.bridge.calls({ caller: "b" });
  const before = polls();
  await Promise.race([waiter, eventually(() => expect(polls()).toBeGreaterThan(before + 1))]);
  await holder.finish();
  expect(await waiter).toBe("mine");
});

test("readers share, and everyone is served in order of arrival", async () => {
  const world = await lockWorld();
  const first = await holding(world.cache("a"), "withReadLock");
  const second = await holding(world.cache("b"), "withReadLock");
  const order = [];
  const calls = [];
  for (const [i, method] of ["withLock", "withReadLock", "withLock"].entries()) {
    calls.push(world.cache(`c${i}`)[method]("k", patient, () => order.push(i)));
    await world.untilPlaces("RRwrw".slice(0, i + 3));
  }
  await first.finish();
  expect(order).toEqual([]);
  await second.finish();
  await Promise.all(calls);
  expect(order).toEqual([0, 1, 2]);
});

test("a short reader that dies does not cut a long reader's life", async () => {
  const world = await lockWorld();
  const long = await holding(world.cache("long"), "withReadLock");
  await holding(world.cache("short"), "withReadLock", { ttl: "600ms" });
  services.bridge.cutOff("short", "reset");
  const writer = world.cache("writer");
  expect(await writer.tryLock("k", { wait: "800ms" }, nothing)).toEqual({ acquired: false });
  expect(await world.places()).toBe("R");
  await long.finish();
  expect(await writer.tryLock("k", {}, nothing)).toMatchObject({ acquired: true });
});

test("a writer gets in among endless overlapping readers", async () => {
  const world = await lockWorld();
  const reader = world.cache("reader");
  let current = await holding(reader, "withReadLock");
  let written = false;
  const writing = world.cache("writer").withLock("k", patient, () => {
    written = true;
  });
  // Each reader leaves only once the next is in or has had to queue, so without a line the lock would never be free.
  while (!written) {
    const next = holding(reader, "withReadLock");
    await eventually(async () => expect(await world.places()).toMatch(/^R.*[Rr]/));
    await current.finish();
    current = await next;
  }
  await writing;
});

test("a waiting writer that dies stops blocking readers", async () => {
  const world = await lockWorld();
  const reader = world.cache("reader");
  await holding(reader, "withReadLock");
  const dying = world.cache("writer").withLock("k", patient, nothing);
  await world.untilPlaces("Rw");
  expect(await reader.tryReadLock("k", {}, nothing)).toEqual({ acquired: false });
  services.bridge.cutOff("writer", "reset");
  await expect(dying).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
  expect(await reader.withReadLock("k", patient, () => "in")).toBe("in");
});

test("a line that is too long refuses at once", async () => {
  const world = await lockWorld();
  const a = world.cache("a");
  await holding(a);
  const [key] = await world.redisKeys("lock*");
  const waiters = Array.from({ length: 256 }, (_, i) => `,w${i}:${Date.now() + 60_000}`);
  await services.redis.command("APPEND", key, waiters.join(""));
  services.bridge.resetCounts();
  await expect(a.withLock("k", patient, nothing)).rejects.toMatchObject({ code: "LOCK_BUSY" });
  expect(services.bridge.calls()).toBe(1);
});

test("a lock is renewed past its ttl, through a failed renewal, and nothing runs after it returns", async () => {
  const world = await lockWorld();
  const holder = await holding(world.cache("a"), "withLock", { ttl: "1200ms" });
  services.bridge.fail("reset", script("a", "renew"), { times: 2 });
  expect(await world.cache("b").tryLock("k", { wait: "1400ms" }, nothing)).toEqual({ acquired: false });
  expect(await holder.finish("done")).toBe("done");
  services.bridge.resetCounts();
  pass(550);
  await sleep(50);
  expect(services.bridge.calls()).toBe(0);
  expect(holder.grant.signal.aborted).toBe(false);
});

test("a warm lock costs three Redis calls and one table call, and a read lock writes only after a writer", async () => {
  const a = (await lockWorld()).cache("a");
  async function cost(method) {
    for (const endpoint of [services.bridge, services.table]) endpoint.resetCounts();
    await a[method]("k", patient, nothing);
    return [services.bridge.calls(), services.table.calls("GetItem"), services.table.calls("UpdateItem")];
  }
  expect(await cost("withReadLock")).toEqual([2, 1, 0]);
  expect(await cost("withLock")).toEqual([4, 1, 1]);
  expect(await cost("withLock")).toEqual([3, 0, 1]);
  expect(await cost("withReadLock")).toEqual([3, 1, 1]);
  expect(await cost("withReadLock")).toEqual([2, 1, 0]);
  expect(await cost("withLock")).toEqual([3, 0, 1]);
});

test("without a control table a lock works, and asking for its fence says what is missing", async () => {
  const world = await lockWorld();
  const a = world.cache("a", { controlTable: false });
  expect(await a.withLock("k", {}, ({ signal }) => signal.aborted)).toBe(false);
  await expect(a.withLock("k", {}, ({ fence }) => fence)).rejects.toThrow("UNSTALE_CONTROL_TABLE");
  expect(() => a.table({ name: world.name, key: ["id"], lock: true })).toThrow("UNSTALE_CONTROL_TABLE");
  expect([services.table.calls("UpdateItem"), await world.places()]).toEqual([0, ""]);
});

test("any text is a key of its own, and bad input is named", async () => {
  const a = (await lockWorld()).cache("a");
  const keys = ["k", "K", "k ", "{k}", "1;Wa:9,", "锁".repeat(1024), `${"锁".repeat(1023)}x`];
  for (const key of keys) await holding(a, "withLock", { wait: "0s" }, key);
  for (const key of ["", 7, "x".repeat(1025), "\ud800"]) {
    await expect(a.withLock(key, {}, nothing)).rejects.toMatchObject({ code: "INVALID_KEY" });
  }
  await expect(a.withLock("x", { ttl: 10 }, nothing)).rejects.toThrow("a lock's ttl must be a number with a unit");
  await expect(a.withLock("x", { wait: "2d" }, nothing)).rejects.toThrow("must not exceed 1d");
  await expect(a.withLock("x", nothing)).rejects.toThrow("a lock needs options");
  await expect(a.withLock("x", {})).rejects.toThrow("a lock needs a callback");
});

describe("nesting", () => {
  test("re-enters with the same fence and no round trip, and keeps the lock afterwards", async () => {
    const world = await lockWorld();
    const a = world.cache("a");
    await a.withLock("k", patient, async ({ fence }) => {
      services.bridge.resetCounts();
      expect(await a.tryLock("k", {}, (inner) => inner.fence)).toEqual({ acquired: true, value: fence });
      expect(await a.withReadLock("k", {}, () => a.withReadLock("k", {}, () => "read"))).toBe("read");
      expect([services.bridge.calls(), await world.places()]).toEqual([0, "W"]);
    });
  });

  test("an upgrade fails at once, and a nested reader does not queue behind a writer", async () => {
    const world = await lockWorld();
    const a = world.cache("a");
    let writing;
    await a.withReadLock("k", patient, async () => {
      await expect(a.withLock("k", { wait: "1h" }, nothing)).rejects.toMatchObject({ code: "LOCK_UPGRADE" });
      writing = world.cache("b").withLock("k", patient, nothing);
      await world.untilPlaces("Rw");
      await a.withReadLock("k", { wait: "0s" }, nothing);
    });
    await writing;
  });

  test("calls in parallel take turns, except that readers share", async () => {
    const a = (await lockWorld()).cache("a");
    const steps = [];
    const nested = (method, name) =>
      a[method]("k", patient, async () => {
        steps.push(`+${name}`);
        await sleep(1);
        steps.push(`-${name}`);
      });
    const kinds = Object.entries({ a: "withLock", b: "withReadLock", c: "withReadLock", d: "withLock", e: "withLock" });
    await a.withLock("k", patient, () => Promise.all(kinds.map(([name, method]) => nested(method, name))));
    expect(steps.join("")).toBe("+a-a+b+c-b-c+d-d+e-e");
  });

  test("a call that outlives its parent keeps the lock, and one that starts later takes its own", async () => {
    const world = await lockWorld();
    const a = world.cache("a");
    const signal = Promise.withResolvers();
    let [straggler, later] = [];
    await a.withLock("k", patient, async () => {
      straggler = await holding(a);
      expect(await a.tryLock("k", {}, nothing)).toEqual({ acquired: false });
      later = signal.promise.then(() => a.withLock("k", patient, ({ fence }) => fence.number));
    });
    signal.resolve();
    await world.untilPlaces("Ww");
    await straggler.finish();
    expect(await later).toBe(straggler.grant.fence.number + 1);
    expect(await world.places()).toBe("");
  });
});
