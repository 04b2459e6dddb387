import { describe, expect, test } from "vitest";
import { keyDigest, sourceHash } from "../../packages/cache/src/coherence/digests.ts";
import { Bitmap } from "../../packages/cache/src/read/bitmap.ts";
import { pass } from "./time.ts";
import { backgroundEnded, createWorld, freeze, services, useServices, useStoppedTime } from "./world.ts";

useServices();
useStoppedTime();

const filtered = { stream: true, filter: true };
const keys = (prefix, count) => Array.from({ length: count }, (_, i) => ({ id: `${prefix}-${i}` }));
const tiers = async (table, wanted) => new Set((await table.readMany(wanted)).map(({ tier }) => tier));

async function built(options = {}) {
  const world = await createWorld(options);
  const a = world.container("a", filtered);
  const present = keys("näh", 200);
  await a.putMany(present, { wait: false });
  expect(await a.rebuildFilter()).toEqual({ outcome: "rebuilt", keys: 200 });
  const reader = (caller = "reader") => world.container(caller, filtered);
  return { world, a, present, reader };
}

test("absent keys are refused in the lookup's own round trip, and leave nothing behind", async () => {
  const { world, a, present, reader } = await built();
  const b = reader();
  services.bridge.resetCounts();
  expect(await tiers(b, keys("absent", 50))).toEqual(new Set(["filter"]));
  expect([services.bridge.calls(), world.keysRead("reader"), b.cache.stats().memoryItems]).toEqual([1, 0, 0]);
  expect(await world.redisKeys("entry:*")).toEqual([]);
  expect(await b.getMany(present)).toEqual(present);
  expect(await a.rebuildFilter()).toEqual({ outcome: "current", keys: 200 });
});

test("a container that sees many absent keys refuses them with no round trip, and follows the log", async () => {
  const { world, present, reader } = await built({ lease: "5s" });
  const b = reader();
  await b.getMany(keys("absent", 150));
  await backgroundEnded();
  services.bridge.resetCounts();
  expect(await tiers(b, keys("more", 1000))).toEqual(new Set(["filter"]));
  expect(services.bridge.calls()).toBe(0);
  await world.container("unfiltered").put({ id: "new" }, { wait: false });
  freeze(6000);
  await b.get({ id: "renews-the-lease" });
  expect(await b.getMany([{ id: "new" }, ...present])).toEqual([{ id: "new" }, ...present]);
});

test("100,000 keys that arrive by a write, a batch or the stream are all let through", async () => {
  const { world, a } = await built();
  const ids = keys("ключ", 100_000).map(({ id }) => id);
  const handler = a.cache.streamHandler();
  const record = (id) => ({
    eventName: "INSERT",
    eventSourceARN: `arn:aws:dynamodb:::table/${world.name}/stream/1`,
    dynamodb: { Keys: { id: { S: id } } },
  });
  await a.put({ id: ids[0] });
  await a.putMany(ids.slice(1, 100).map((id) => ({ id })));
  await handler({ Records: ids.slice(100).map(record) });
  const [described, text] = await services.redis.command(
    "MGET",
    ...(await world.redisKeys("filter:*")).filter((name) => /filter:\w+(:live)?$/.test(name)).sort(),
  );
  const copy = Bitmap.fromText(JSON.parse(described).live, text);
  const hash = sourceHash(`table/${world.name}`);
  expect(ids.filter((id) => !copy.has(keyDigest(hash, id)))).toEqual([]);
  const sample = ids.filter((_, i) => i % 200 === 0).map((id) => ({ id }));
  expect(await tiers(world.container("b", filtered), sample)).toEqual(new Set(["origin"]));
});

test("a key's bits are where stored filters have them", () => {
  const bitmap = Bitmap.empty({ bits: 48, hashes: 3 });
  // Hashes 1 and 7 give the places 1, 8 and 16.
  bitmap.add("ffffffff0000000100000007");
  expect(bitmap.toText()).toBe("@BDP@@@@@");
  expect(keyDigest(sourceHash("table/products"), "p1")).toBe("d8e9de7ff64551fcd6f07823");
});

describe("a filter that has lost track says maybe, until it is rebuilt", () => {
  const drop = (pattern) => async (world) => services.redis.command("DEL", ...(await world.redisKeys(pattern)));
  test.each([
    ["its bitmap is evicted", drop("filter:*:live")],
    ["its description is evicted", drop("filter:????????")],
    ["the log is evicted", drop("head")],
    ["the table is cleared", (_, a) => a.clear()],
  ])("when %s", async (_, lose) => {
    const { world, a, present, reader } = await built();
    await lose(world, a);
    await a.put({ id: "new" });
    await world.outside.put({ id: "unannounced" });
    const all = [{ id: "new" }, { id: "unannounced" }, ...present];
    expect(await reader().getMany(all)).toEqual(all);
    expect(await a.cache.filterHandler()()).toEqual({ [world.name]: { outcome: "rebuilt", keys: 202 } });
    expect(await tiers(reader(), keys("absent", 20))).toEqual(new Set(["filter"]));
  });

  test("when a writer could not reach Redis", async () => {
    const { a, reader } = await built({ controlTable: services.env.UNSTALE_CONTROL_TABLE, trust: "300ms" });
    const b = reader();
    await b.getMany(keys("absent", 150));
    services.bridge.cutOff("a", "reset");
    await a.put({ id: "new" });
    expect([await b.get({ id: "new" }), await reader("cold").get({ id: "new" })]).toEqual([
      { id: "new" },
      { id: "new" },
    ]);
    expect(await tiers(reader("cold"), keys("absent", 20))).toEqual(new Set(["filter"]));
  });
});

describe("rebuilding", () => {
  const holdScans = (caller) =>
    Array.from({ length: 4 }, () => services.table.hold({ operation: "Scan", caller }, "after"));

  test("an item written behind the scan is in the new filter, and the old one answers meanwhile", async () => {
    const { world, a, reader } = await built();
    const gates = holdScans("a");
    const rebuilding = a.rebuildFilter({ force: true });
    await Promise.all(gates.map(({ reached }) => reached));
    await world.container("writer").put({ id: "new" });
    expect(await tiers(reader(), keys("absent", 20))).toEqual(new Set(["filter"]));
    expect(await reader().rebuildFilter()).toMatchObject({ outcome: "busy" });
    for (const gate of gates) gate.release();
    expect(await rebuilding).toEqual({ outcome: "rebuilt", keys: 200 });
    expect(await reader().get({ id: "new" })).toEqual({ id: "new" });
  });

  test.each([
    ["another has taken over", ({ reader }) => reader().rebuildFilter({ force: true })],
    [
      "its bitmap was evicted",
      async ({ world }) => services.redis.command("DEL", ...(await world.redisKeys("filter:*:next"))),
    ],
  ])("a rebuild is dropped when %s", async (_, interfere) => {
    const setUp = await built();
    const gates = holdScans("a");
    const rebuilding = setUp.a.rebuildFilter({ force: true });
    await Promise.all(gates.map(({ reached }) => reached));
    await setUp.world.container("writer").put({ id: "new" });
    await interfere(setUp);
    for (const gate of gates) gate.release();
    expect(await rebuilding).toMatchObject({ outcome: "busy" });
    expect(await setUp.reader().getMany([{ id: "new" }, ...setUp.present])).not.toContain(undefined);
  });

  test("a rebuild that runs out of time or fails goes on in another container", async () => {
    const world = await createWorld();
    const items = keys("large", 24).map((key) => ({ ...key, text: "x".repeat(350_000) }));
    await world.container("a").putMany(items);
    services.table.resetCounts();
    services.table.intercept(() => void pass(10));
    const rebuild = (caller) => world.container(caller, filtered).rebuildFilter({ timeLimit: "1ms" });
    expect(await rebuild("first")).toMatchObject({ outcome: "paused" });
    const heal = services.table.fail("throttle", "Scan");
    await expect(rebuild("second")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    heal();
    while ((await rebuild("later")).outcome === "paused");
    expect(world.keysRead()).toBe(24);
    const reader = world.container("reader", filtered);
    expect([await tiers(reader, items), await tiers(reader, keys("absent", 5))]).toEqual([
      new Set(["origin"]),
      new Set(["filter"]),
    ]);
  });
});
