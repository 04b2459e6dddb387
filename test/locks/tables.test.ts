import { UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test } from "vitest";
import { pass } from "../library/time.ts";
import { services, useServices, useStoppedTime } from "../library/world.ts";
import { holding, lockWorld, patient, script } from "./holders.ts";

useServices();
useStoppedTime();

const key = { id: "a" };
const increment = (current) => ({ count: (current?.count ?? 0) + 1 });

describe("a fenced write", () => {
  test("behaves as a plain one does, through clashes and throttling", async () => {
    const world = await lockWorld();
    const [a, b] = [world.container("a"), world.container("b")];
    const { fence } = (await holding(a.cache)).grant;
    services.table.fail("conflict", "TransactWriteItems", { times: 4 });
    services.table.fail("throttle", "TransactWriteItems", { times: 2 });
    expect(await b.get(key)).toBeUndefined();
    await a.putMany([{ ...key, v: 1, note: "old" }, { id: "b" }], { fence });
    expect(await b.get(key)).toEqual({ ...key, v: 1, note: "old" });
    expect(await a.update(key, { v: 2, note: undefined }, { fence })).toEqual({ ...key, v: 2 });
    expect(await b.get(key)).toEqual({ ...key, v: 2 });
    await expect(a.put(key, { fence, if: () => false })).rejects.toMatchObject({ code: "CONDITION_FAILED" });
    const tooLarge = a.put({ ...key, text: "x".repeat(410_000) }, { fence });
    await expect(tooLarge).rejects.toMatchObject({ code: "TABLE_REJECTED", written: "no" });
    expect([await a.delete(key, { fence }), await a.delete(key, { fence })]).toEqual([true, false]);
    expect(await b.getMany([key, { id: "b" }])).toEqual([undefined, { id: "b" }]);
  });

  test("takes a copy of the fence in another container, and nothing else", async () => {
    const world = await lockWorld();
    const b = world.container("b");
    const { fence } = (await holding(world.cache("a"))).grant;
    const foreign = (await holding(world.cache("c", { namespace: `${world.namespace}:x` }))).grant.fence;
    for (const wrong of [fence.number, undefined, null, foreign]) {
      await expect(b.put(key, { fence: wrong })).rejects.toMatchObject({ code: "INVALID_OPTION", written: "no" });
    }
    await b.put(key, { fence: JSON.parse(JSON.stringify(fence)) });
    expect(await b.get(key)).toEqual(key);
  });
});

describe("a table with `lock`", () => {
  async function containers(lock = patient) {
    const world = await lockWorld();
    return { world, a: world.container("a", { lock }), b: world.container("b", { lock }) };
  }

  test("runs each update function once, however many compete", async () => {
    const { a, b } = await containers();
    let runs = 0;
    const counted = (current) => {
      runs++;
      return increment(current);
    };
    await Promise.all([a, b, a, b, a, b].map((table) => table.update(key, counted)));
    expect([runs, await b.get(key)]).toEqual([6, { ...key, count: 6 }]);
  });

  test("makes a load wait for a write, and a write for a load", async () => {
    const { world, a, b } = await containers();
    const write = services.table.hold("TransactWriteItems");
    const writing = a.put({ ...key, v: 1 });
    await write.reached;
    const load = services.table.hold({ caller: "b", table: world.name }, "after");
    const reading = b.get(key);
    await world.untilPlaces("Wr");
    write.release();
    await Promise.all([writing, load.reached]);
    const deleting = a.delete(key);
    await world.untilPlaces("Rw");
    load.release();
    expect([await reading, await deleting, await b.get(key)]).toEqual([{ ...key, v: 1 }, true, undefined]);
  });

  test("does not deadlock on batches in opposite orders", async () => {
    const { world, a, b } = await containers();
    const items = Array.from({ length: 12 }, (_, i) => ({ id: `item-${i}` }));
    const reversed = items.toReversed();
    await Promise.all([a.putMany(items), b.getMany(items), b.putMany(reversed), a.getMany(reversed)]);
    expect([await b.getMany(items), await world.places()]).toEqual([items, ""]);
  });

  test("takes a thousand read locks in one call", async () => {
    const { a } = await containers();
    const keys = Array.from({ length: 1000 }, (_, i) => ({ id: `item-${i}` }));
    const acquires = [];
    services.bridge.intercept((call) => void (script("a", "acquire")(call) && acquires.push(call)));
    expect(await a.getMany(keys)).toEqual(keys.map(() => undefined));
    expect(acquires).toHaveLength(1);
  });

  test("lets an update function read its own item, while a load of it is waiting", async () => {
    const world = await lockWorld();
    const a = world.container("a", { lock: patient, maxWait: "20ms" }, { lease: "10s" });
    await world.outside.put({ ...key, count: 1 });
    const [inside, waiting] = [Promise.withResolvers(), Promise.withResolvers()];
    async function change() {
      inside.resolve();
      await waiting.promise;
      return increment(await a.get(key));
    }
    const updating = a.update(key, change, { wait: false });
    await inside.promise;
    const reading = a.get(key);
    await world.untilPlaces("Wr");
    waiting.resolve();
    expect([await updating, await reading]).toEqual(Array(2).fill({ ...key, count: 2 }));
  });

  test("refuses a write whose lock has passed on, and keeps one that got in first", async () => {
    const { world, a, b } = await containers();
    for (const when of ["before", "after"]) {
      const write = services.table.hold({ caller: "a", operation: "TransactWriteItems" }, when);
      const writing = a.put({ ...key, by: "a" }).catch((error) => error);
      await write.reached;
      await world.evictLocks();
      await b.put({ ...key, by: "b" });
      write.release();
      if (when === "before") expect(await writing).toMatchObject({ code: "LOCK_LOST", written: "no" });
      else expect(await writing).toBeUndefined();
      expect(await a.get(key)).toEqual({ ...key, by: "b" });
    }
  });

  test("checks the caller's fence as well as its own", async () => {
    const { a, b } = await containers();
    const old = await a.cache.withLock("k", {}, ({ fence }) => fence);
    await b.cache.withLock("k", {}, ({ fence }) => b.put({ ...key, by: "b" }, { fence }));
    await expect(a.put({ ...key, by: "a" }, { fence: old })).rejects.toMatchObject({ code: "LOCK_LOST" });
  });

  test("stops with Redis", async () => {
    const { world, a } = await containers();
    services.bridge.cutOff("a", "reset");
    const down = { code: "REDIS_UNAVAILABLE" };
    await expect(a.get(key)).rejects.toMatchObject(down);
    await expect(a.put(key)).rejects.toMatchObject({ ...down, written: "no" });
    await expect(a.putMany([key])).rejects.toMatchObject({ ...down, written: "no" });
    expect(services.table.calls({ caller: "a", table: world.name })).toBe(0);
  });
});

describe.each([
  ["plain", {}],
  ["fenced", { lock: patient }],
])("a %s write", (_, options) => {
  const isWrite = ({ caller, operation }) => caller === "a" && /PutItem|DeleteItem|Transact/.test(operation);
  const setShelf = (TableName, shelf) =>
    services.dynamo.send(
      new UpdateItemCommand({
        TableName,
        Key: { id: { S: key.id } },
        UpdateExpression: "SET shelf = :shelf",
        ExpressionAttributeValues: { ":shelf": { S: shelf } },
      }),
    );

  test("invalidates the tags of the item that it replaced, not of the one that it read", async () => {
    const world = await lockWorld();
    const shelves = [];
    const invalidates = ({ shelf }) => {
      shelves.push(shelf);
      return [shelf];
    };
    await world.outside.put({ ...key, shelf: "x" });
    const write = services.table.hold(isWrite);
    const writing = world.container("a", { ...options, invalidates }).put({ ...key, shelf: "z" });
    await write.reached;
    await setShelf(world.name, "y");
    write.release();
    await writing;
    expect(shelves.slice(-2)).toEqual(["y", "z"]);
  });

  test("does not take another's change for its own lost delete", async () => {
    const world = await lockWorld();
    await world.outside.put({ ...key, shelf: "x" });
    const write = services.table.hold(isWrite);
    services.table.fail("reset", isWrite, { times: 1 });
    const deleting = world.container("a", options).delete(key);
    await write.reached;
    await setShelf(world.name, "y");
    write.release();
    await expect(deleting).rejects.toMatchObject({ written: "unknown" });
  });
});

test("putMany does not say that it has written while a batch of it may still arrive", async () => {
  const a = (await lockWorld()).container("a", {}, { tableTimeout: "500ms" });
  const batch = services.table.hold("BatchWriteItem");
  const writing = a.putMany([key]);
  await batch.reached;
  pass(500);
  await expect(writing).rejects.toMatchObject({ code: "UNAVAILABLE", written: "unknown" });
});

test("putMany sends a lost batch again, but not one that a delete may have followed", async () => {
  const world = await lockWorld();
  const [a, b] = [world.container("a"), world.container("b")];
  await a.put(key);
  services.table.fail("reset", "BatchWriteItem", { times: 1 });
  await a.putMany([{ ...key, v: 1 }]);
  services.table.fail("drop-reply", "BatchWriteItem", { times: 1 });
  const reply = services.table.hold("BatchWriteItem", "after");
  const writing = a.putMany([{ ...key, v: 2 }]);
  await reply.reached;
  await b.delete(key);
  reply.release();
  await expect(writing).rejects.toMatchObject({ written: "unknown" });
  expect(await b.get(key)).toBeUndefined();
});
