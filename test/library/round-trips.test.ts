import { describe, expect, test } from "vitest";
import { key, keys } from "./one-key.ts";
import {
  backgroundEnded,
  createControlledWorld,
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
useStoppedTime();

const scriptsRun = ({ cache }) => cache.events.filter(({ type }) => type === "redis").length;

describe("a lease that would be over by the next read", () => {
  /** A reader with 10 s of its lease left, which last read 50 s ago. */
  async function nearTheEnd() {
    const world = await createControlledWorld({ lease: "1m", trust: "1h" });
    const reader = world.container("reader");
    await world.outside.put({ ...key, v: 1 });
    await watch(reader, key);
    await backgroundEnded();
    freeze(50_000);
    return { world, reader };
  }
  const renewed = (reader) => eventually(() => expect(reader.cache.stats().leaseLeftMs).toBeGreaterThan(30_000));

  test("is renewed ahead by one call, for which no read waits", async () => {
    const { reader } = await nearTheEnd();
    const before = scriptsRun(reader);
    const renewal = services.bridge.hold();
    expect((await reader.read(key)).roundTrip).toBe(false);
    freeze(5000);
    expect((await reader.read(key)).roundTrip).toBe(false);
    await renewal.reached;
    renewal.release();
    await renewed(reader);
    freeze(20_000);
    expect((await reader.read(key)).roundTrip).toBe(false);
    expect(scriptsRun(reader) - before).toBe(1);
  });

  test("brings the writes of others, like any renewal", async () => {
    const { world, reader } = await nearTheEnd();
    await world.container("writer").put({ ...key, v: 2 }, { wait: false });
    await reader.get(key);
    await renewed(reader);
    expect(await reader.get(key)).toMatchObject({ v: 2 });
  });

  test("is not renewed while most of it is left, however long the pauses", async () => {
    const world = await createControlledWorld({ lease: "1m", trust: "1h" });
    const reader = world.container("reader");
    await watch(reader, key);
    freeze(30_000);
    await reader.get(key);
    freeze(31_000);
    expect((await reader.read(key)).roundTrip).toBe(true);
  });

  test("does not take Redis for down if that renewal fails", async () => {
    const { reader } = await nearTheEnd();
    services.bridge.fail("error", {}, { times: 1 });
    await reader.get(key);
    await backgroundEnded();
    freeze(11_000);
    expect(await reader.read(key)).toMatchObject({ tier: "memory", roundTrip: true });
    expect(reader.cache.events.filter(({ type }) => type === "error" || type === "breaker")).toEqual([]);
  });
});

describe("reads that are made in one go", () => {
  async function stocked(count) {
    const world = await createWorld();
    const items = keys("k", count);
    const filler = world.container("filler");
    await filler.putMany(items);
    await filler.getMany(items);
    const lookups = [];
    services.bridge.intercept(({ operation, body: [command] }) => {
      if (operation === "EVALSHA" && /claimant/.test(command.join())) lookups.push(command);
    });
    return { items, lookups, reader: world.container("reader") };
  }

  test("share their calls to Redis, each of a bounded size", async () => {
    const { items, lookups, reader } = await stocked(250);
    expect(await Promise.all(items.map((item) => reader.get(item)))).toEqual(items);
    expect(lookups).toHaveLength(2);
  });

  test("do so inside a load too, whose value follows each of them", async () => {
    const { items, lookups, reader } = await stocked(20);
    const page = () => reader.cache.getOrSet("page", () => Promise.all(items.map((item) => reader.get(item))));
    expect(await page()).toEqual(items);
    // One for the page, and one for all of its items.
    expect(lookups).toHaveLength(2);
    await reader.put({ ...items[7], v: 2 });
    expect((await page())[7]).toMatchObject({ v: 2 });
  });

  test("do not wait for each other's loads", async () => {
    const world = await createWorld();
    const rates = origin({ slow: 1, quick: 2 });
    const loader = world.cache("a").loader({ name: "rates", load: rates.load });
    const load = rates.hold();
    const [slow, quick] = [loader.get("slow"), loader.get("quick")];
    await load.reached;
    expect(await quick).toBe(2);
    load.release();
    expect(await slow).toBe(1);
  });

  test("load a key once, though a load reads it twice", async () => {
    const world = await createWorld();
    const rates = origin({ k: 1 });
    const cache = world.cache("a");
    const loader = cache.loader({ name: "rates", load: rates.load, maxWait: "1m" });
    expect(await cache.getOrSet("twice", () => Promise.all([loader.get("k"), loader.get("k")]))).toEqual([1, 1]);
    expect(rates.calls).toEqual(["k"]);
  });
});
