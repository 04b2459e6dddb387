import { describe, expect, test, vi } from "vitest";
import { pass } from "../library/time.ts";
import { freeze, services, useServices, useStoppedTime } from "../library/world.ts";
import { aborted, holding, lockWorld, patient, script } from "./holders.ts";

useServices();
useStoppedTime();

const key = { id: "a" };
const lost = { code: "LOCK_LOST" };
const refused = { ...lost, written: "no" };
const numberOf = ({ fence }) => fence.number;

async function containers() {
  const world = await lockWorld();
  return { world, a: world.container("a"), b: world.container("b") };
}

describe("a holder that has lost its lock", () => {
  test("cannot renew, write or release, even before the new holder has written", async () => {
    const { world, a, b } = await containers();
    await b.put({ ...key, v: 0 });
    const frozen = await holding(a.cache, "withLock", { ttl: "800ms" });
    const renewal = services.bridge.hold(script("a", "renew"));
    const next = await holding(b.cache);
    renewal.release();

    const { fence, signal } = frozen.grant;
    expect(signal.reason).toMatchObject(lost);
    await expect(a.put({ ...key, v: 1 }, { fence })).rejects.toMatchObject(refused);
    await expect(a.putMany([{ ...key, v: 1 }], { fence })).rejects.toMatchObject(refused);
    await expect(a.update(key, { v: 1 }, { fence })).rejects.toMatchObject(refused);
    await expect(a.delete(key, { fence })).rejects.toMatchObject(refused);
    await expect(a.delete({ id: "absent" }, { fence })).rejects.toMatchObject(refused);
    await expect(frozen.finish()).rejects.toMatchObject(lost);

    expect(await world.places()).toBe("W");
    expect(await b.update(key, ({ v }) => ({ v: v + 2 }), { fence: next.grant.fence })).toEqual({ ...key, v: 2 });
    await next.finish();
  });

  test("cannot write under a reader either, and the refusal aborts its signal", async () => {
    const { world, a, b } = await containers();
    const { grant } = await holding(a.cache);
    await world.evictLocks();
    await holding(b.cache, "withReadLock");
    expect(grant.signal.aborted).toBe(false);
    await expect(a.put(key, { fence: grant.fence })).rejects.toMatchObject(refused);
    expect(grant.signal.aborted).toBe(true);
  });

  test("learns of a freeze in which the monotonic clock stood still", async () => {
    const { a } = await containers();
    const waiting = await holding(a.cache, "withLock", { ttl: "1h" });
    const finishing = await holding(a.cache, "withLock", { ttl: "1h" }, "other");
    freeze(3_600_000);
    await expect(finishing.finish()).rejects.toMatchObject(lost);
    await aborted(waiting.grant.signal);
  });

  test("learns of a flush when it renews or, at the latest, when it releases", async () => {
    const { a } = await containers();
    const renewing = await holding(a.cache, "withReadLock", { ttl: "1m" });
    const releasing = await holding(a.cache, "withLock", { ttl: "1h" }, "other");
    await services.redis.flush();
    freeze(20_000);
    await aborted(renewing.grant.signal);
    await expect(releasing.finish()).rejects.toThrow("Redis no longer has it");
    expect(await a.cache.withLock("other", patient, numberOf)).toBe(releasing.grant.fence.number + 1);
  });

  test("reports the loss whatever its callback throws, and starts nothing nested", async () => {
    const { a } = await containers();
    const [cause, nested] = [new Error("aborted"), vi.fn()];
    const call = a.cache.withLock("k", patient, async () => {
      freeze(60_000);
      await expect(a.cache.withLock("k", {}, nested)).rejects.toMatchObject(lost);
      throw cause;
    });
    await expect(call).rejects.toMatchObject({ ...lost, cause });
    expect(nested).not.toHaveBeenCalled();
  });
});

describe("a fence that is drawn late", () => {
  test.each([
    ["GetItem", "before"],
    ["GetItem", "after"],
    ["UpdateItem", "before"],
    ["UpdateItem", "after"],
  ])("(stalled at %s, %s it runs) neither starts its work nor cancels the next holder's", async (operation, when) => {
    const { world, a, b } = await containers();
    const draw = services.table.hold({ caller: "a", operation }, when);
    const work = vi.fn();
    const late = a.cache.tryLock("k", { ttl: "1m" }, work);
    await draw.reached;
    await world.evictLocks();
    const next = await holding(b.cache);
    draw.release();
    expect(await late).toEqual({ acquired: false });
    expect(work).not.toHaveBeenCalled();
    await b.put(key, { fence: next.grant.fence });
  });

  test("gets in line again while its wait lasts", async () => {
    const { world, a, b } = await containers();
    const draw = services.table.hold({ caller: "a", operation: "UpdateItem" });
    const late = a.cache.withLock("k", patient, numberOf);
    await draw.reached;
    await world.evictLocks();
    expect(await b.cache.withLock("k", patient, numberOf)).toBe(1);
    draw.release();
    expect(await late).toBe(2);
  });
});

describe("a lost reply", () => {
  test.each(["acquire", "renew", "release"])("to %s does no harm", async (name) => {
    const { world, a } = await containers();
    services.bridge.fail("drop-reply", script("a", name), { times: 1 });
    expect(await a.cache.tryLock("k", {}, numberOf)).toEqual({ acquired: true, value: 1 });
    expect([services.bridge.calls(), await world.places()]).toEqual([5, ""]);
  });

  test("to release does not free the next holder's lock", async () => {
    const { world, a, b } = await containers();
    const first = await holding(a.cache);
    services.bridge.fail("drop-reply", script("a", "release"), { times: 1 });
    const reply = services.bridge.hold(script("a", "release"), "after");
    const finishing = first.finish("done");
    await holding(b.cache);
    reply.release();
    expect([await finishing, await world.places()]).toEqual(["done", "W"]);
  });

  test("to every try at acquiring leaves no lock behind", async () => {
    const { world, a } = await containers();
    services.bridge.fail("drop-reply", script("a", "acquire"));
    await expect(a.cache.withLock("k", patient, numberOf)).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
    expect(await world.places()).toBe("");
  });

  test("to the draw skips a number", async () => {
    const { a } = await containers();
    services.table.fail("drop-reply", "UpdateItem", { times: 1 });
    const { fence } = (await holding(a.cache)).grant;
    expect(fence.number).toBe(2);
    await a.put(key, { fence });
  });

  test("to a fenced write is settled by its write id, though the lock has moved on", async () => {
    const { world, a, b } = await containers();
    const { fence } = (await holding(a.cache)).grant;
    services.table.fail("drop-reply", "TransactWriteItems", { times: 1 });
    const reply = services.table.hold("TransactWriteItems", "after");
    const updating = a.update(key, (item) => ({ count: (item?.count ?? 0) + 1 }), { fence });
    await reply.reached;
    await world.evictLocks();
    await holding(b.cache);
    reply.release();
    expect([await updating, await b.get(key)]).toEqual(Array(2).fill({ ...key, count: 1 }));
  });
});

test("an acquire that arrives after its owner gave up takes nothing", async () => {
  const world = await lockWorld();
  const a = world.cache("a", { redisTimeout: "300ms" });
  const request = services.bridge.hold(script("a", "acquire"));
  const released = services.bridge.hold(script("a", "release"), "after");
  const locking = a.withLock("k", patient, numberOf);
  await request.reached;
  pass(301);
  await released.reached;
  released.release();
  await expect(locking).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
  const reply = services.bridge.hold(script("a", "acquire"), "after");
  request.release();
  await reply.reached;
  expect(await world.places()).toBe("");
});

test("a fenced write that was in doubt is known not to be written once its fence is refused", async () => {
  const { world, a, b } = await containers();
  const { fence } = (await holding(a.cache)).grant;
  await world.evictLocks();
  await holding(b.cache);
  services.table.fail("reset", "TransactWriteItems", { times: 1 });
  await expect(a.put(key, { fence })).rejects.toMatchObject(refused);
});

test("a lock is refused while Redis is down or full, or the control table fails", async () => {
  const { world, a } = await containers();
  const work = vi.fn();
  services.bridge.cutOff("a", "reset");
  await expect(a.cache.tryLock("k", {}, work)).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
  services.heal();
  await services.redis.fill();
  await expect(a.cache.withReadLock("k", {}, work)).rejects.toThrow("capacity");
  await services.redis.fill(false);
  services.table.fail("throttle");
  await expect(a.cache.withLock("k", {}, work)).rejects.toMatchObject({ code: "UNAVAILABLE" });
  expect([work.mock.calls, await world.places()]).toEqual([[], ""]);
});

test("work that finished in time stands, though Redis is down for the release", async () => {
  const { a } = await containers();
  const holder = await holding(a.cache);
  services.bridge.cutOff("a", "reset");
  expect(await holder.finish("done")).toBe("done");
});

test("a failed lock call keeps no read from Redis, while a failed read does", async () => {
  const { a, b } = await containers();
  await b.getMany([key, { id: "b" }]);
  services.bridge.fail("error", script("a", "acquire"));
  await expect(a.cache.tryLock("k", {}, numberOf)).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
  expect([(await a.read(key)).tier, (await a.read({ id: "b" })).tier]).toEqual(["redis", "redis"]);
  expect(a.cache.events.filter(({ type }) => type === "breaker")).toEqual([]);

  services.bridge.cutOff("b", "reset");
  await expect(b.cache.tryLock("k", {}, numberOf)).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
  expect(b.cache.stats().breakerOpen).toBe(false);
  await b.get(key);
  expect(b.cache.stats().breakerOpen).toBe(true);
});
