import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { pass } from "./time.ts";
import {
  backgroundEnded,
  createControlledWorld,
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

/** A container whose pages are built by `render` from the world's table. */
function shop(world, caller, render, tableOptions = {}, loaderOptions = {}) {
  const items = world.container(caller, tableOptions);
  const pages = items.cache.loader({ name: "pages", load: (id) => render(items, id), ...loaderOptions });
  return { items, pages, cache: items.cache };
}

const priceOf = async (items, id) => (await items.get({ id }))?.price ?? null;
const tiersOf = async (pages, ids) => (await pages.readMany(ids)).map(({ tier }) => tier);

describe("a value follows what its load read", () => {
  test("an item, written by a container that has never heard of the loader, and no other item", async () => {
    const world = await createControlledWorld({ lease: "200ms" });
    const writer = world.container("writer");
    await writer.putMany([
      { id: "a", price: 1 },
      { id: "b", price: 1 },
    ]);
    const [near, far] = [shop(world, "near", priceOf), shop(world, "far", priceOf)];
    await Promise.all([watch(near.pages, "a"), far.pages.getMany(["a", "b"])]);
    await writer.put({ id: "a", price: 2 });
    expect([await near.pages.get("a"), await far.pages.get("a")]).toEqual([2, 2]);
    expect(await tiersOf(far.pages, ["b"])).toEqual(["memory"]);
  });

  test.each([
    ["an absent item", {}],
    ["the filter's refusal", { stream: true, filter: true }],
  ])("%s", async (_, options) => {
    const world = await createControlledWorld();
    const { items, pages } = shop(world, "a", async (table, id) => (await table.get({ id }))?.price, options);
    if (options.filter) await items.rebuildFilter();
    expect(await watch(pages, "new")).toBeUndefined();
    await world.container("writer").put({ id: "new", price: 1 });
    expect(await pages.get("new")).toBe(1);
  });

  test("a clear, and a write from outside through the stream", async () => {
    const world = await createControlledWorld();
    const { pages } = shop(world, "a", priceOf);
    await watch(pages, "a");
    await world.outside.put({ id: "a", price: 1 });
    await world.container("writer").clear();
    expect(await watch(pages, "a")).toBe(1);
    await world.outside.put({ id: "a", price: 2 });
    const record = {
      eventSourceARN: `arn:aws:dynamodb:::table/${world.name}/stream/1`,
      dynamodb: { Keys: { id: { S: "a" } } },
    };
    await world.cache("stream").streamHandler()({ Records: [record] });
    freeze(100);
    expect(await pages.get("a")).toBe(2);
  });

  test("another loader: its key, its tags, and what it read, also when that was a hit", async () => {
    const world = await createControlledWorld();
    const rates = origin({ a: 10 });
    const container = (caller) => {
      const inner = shop(
        world,
        caller,
        async (items, id) => (await priceOf(items, id)) * (await rates.load(id)),
        {},
        { tags: ["rates"] },
      );
      return { ...inner, outer: inner.cache.loader({ name: "outer", load: (id) => inner.pages.get(id) }) };
    };
    const [reader, writer] = [container("reader"), container("writer")];
    const changes = [
      [() => writer.items.put({ id: "a", price: 1 }), 10],
      [() => writer.items.put({ id: "a", price: 2 }), 20],
      [() => rates.values.set("a", 20) && writer.pages.invalidate("a"), 40],
      [() => rates.values.set("a", 30) && writer.cache.invalidateTag("rates"), 60],
    ];
    for (const [change, expected] of changes) {
      await change();
      await writer.pages.get("a");
      expect(await reader.outer.get("a")).toBe(expected);
      await watch(reader.outer, "a");
    }
  });

  test("it expires with a loader that it read", async () => {
    const cache = (await createControlledWorld()).cache("a");
    const rates = origin({ k: 1 });
    const inner = cache.loader({ name: "inner", load: rates.load, ttl: "200ms" });
    const outer = cache.loader({ name: "outer", load: (id) => inner.get(id), ttl: "1h" });
    await outer.get("k");
    rates.values.set("k", 2);
    await eventually(async () => expect(await outer.get("k")).toBe(2));
  });

  test("and by the life that it asked of that value, though another reader stored it for longer", async () => {
    const cache = (await createControlledWorld()).cache("a");
    let rate = 1;
    const inner = (ttl) => cache.getOrSet("inner", () => rate, { ttl });
    const outer = () => cache.getOrSet("outer", () => inner("300ms"));
    await inner("1h");
    await outer();
    rate = 2;
    await eventually(async () => expect(await outer()).toBe(2));
  });

  test("past a bound it follows the whole table, and still no other", async () => {
    const world = await createControlledWorld();
    const many = Array.from({ length: 300 }, (_, i) => ({ id: `item-${i}` }));
    const { pages, cache } = shop(world, "a", async (items) => (await items.getMany(many)).filter(Boolean).length);
    await watch(pages, "count");
    await cache.loader({ name: "other", load: () => 1 }).invalidate("k");
    expect(await tiersOf(pages, ["count"])).toEqual(["memory"]);
    for (const [i, item] of [many[0], many[299]].entries()) {
      await world.container("writer").put(item);
      expect(await watch(pages, "count")).toBe(i + 1);
    }
  });

  test("a write that overtakes the load keeps its value out of every tier", async () => {
    const world = await createControlledWorld();
    const slow = origin();
    const render = async (items, id) => [await priceOf(items, id), await slow.load(id)][0];
    const [a, b] = [shop(world, "a", render), shop(world, "b", render)];
    const gate = slow.hold();
    const loading = a.pages.get("a");
    await gate.reached;
    await b.items.put({ id: "a", price: 1 });
    gate.release();
    expect([await loading, await b.pages.get("a"), await a.pages.get("a")]).toEqual([null, 1, 1]);
  });

  test("loads that run at once do not mix their reads", async () => {
    const world = await createControlledWorld();
    const { pages, items } = shop(world, "a", priceOf);
    await Promise.all([pages.get("a"), pages.get("b"), pages.getMany(["c", "d"]), items.get({ id: "e" })]);
    await items.putMany([{ id: "a" }, { id: "c" }, { id: "e" }]);
    expect(await tiersOf(pages, [..."abcd"])).toEqual(["origin", "memory", "origin", "memory"]);
  });

  test("it takes the shortest lease of what it read, so a cart in it is never watched", async () => {
    const world = await createControlledWorld();
    const { pages, items, cache } = shop(world, "a", priceOf, { lease: "0ms" });
    for (let i = 0; i < 50; i++) expect((await pages.read("cart")).roundTrip).toBe(true);
    await items.put({ id: "cart", price: 1 });
    expect([await pages.get("cart"), cache.stats().writesWaited]).toEqual([1, 0]);
  });

  test("also if the load returns a query that runs only when it is awaited, or a batch returns promises", async () => {
    const world = await createControlledWorld();
    const items = world.container("a");
    // biome-ignore lint/suspicious/noThenProperty: query builders are made so.
    const lazily = (id) => ({ then: (resolve, reject) => priceOf(items, id).then(resolve, reject) });
    const later = (id) => setImmediate().then(() => priceOf(items, id));
    const batched = items.cache.loader({ name: "batched", load: later, loadMany: (ids) => ids.map(later) });
    const read = async () => [await items.cache.getOrSet("a", () => lazily("a")), await batched.getMany(["a", "b"])];
    await read();
    await items.put({ id: "a", price: 2 });
    expect(await read()).toEqual([2, [2, null]]);
    expect(await tiersOf(batched, ["a", "b"])).toEqual(["memory", "memory"]);
  });

  test("a Redis hit is one round trip", async () => {
    const world = await createControlledWorld();
    const render = (items) => items.getMany(Array.from({ length: 20 }, (_, i) => ({ id: `item-${i}` })));
    await shop(world, "a", render).pages.get("page");
    await backgroundEnded();
    const { tier } = await shop(world, "b", render).pages.read("page");
    expect([tier, services.bridge.calls({ caller: "b" })]).toEqual(["redis", 1]);
  });
});

describe("a value that may not be right is not stored", () => {
  test("one that was built from a stale answer is marked stale itself", async () => {
    const world = await createControlledWorld();
    await world.outside.put({ id: "a", price: 1 });
    const { items, pages } = shop(world, "a", priceOf, { staleIfError: true, ttl: "100ms" });
    await items.get({ id: "a" });
    await eventually(async () => expect(await world.entryKey("a")).toBeUndefined());
    await world.outside.put({ id: "a", price: 2 });
    const heal = services.table.fail("error", { table: world.name });
    expect(await pages.read("a")).toMatchObject({ value: 1, stale: true });
    heal();
    expect(await pages.read("a")).toMatchObject({ value: 2, stale: false });
  });

  test("nor is one whose load caught a failed read", async () => {
    const world = await createControlledWorld();
    await world.outside.put({ id: "a", price: 1 });
    const { pages } = shop(world, "a", (items, id) => priceOf(items, id).catch(() => "fallback"));
    const heal = services.table.fail("error", { table: world.name });
    expect(await pages.get("a")).toBe("fallback");
    heal();
    expect(await pages.get("a")).toBe(1);
  });

  test("nor one whose load gave up waiting for a read", async () => {
    const world = await createControlledWorld();
    await world.outside.put({ id: "a", price: 1 });
    const gate = services.table.hold({ operation: "GetItem", table: world.name });
    let deadline = gate.reached.then(() => "fallback");
    const { pages } = shop(world, "a", (items, id) => Promise.race([priceOf(items, id), deadline]));
    expect(await pages.get("a")).toBe("fallback");
    gate.release();
    deadline = new Promise(() => {});
    expect(await pages.get("a")).toBe(1);
  });

  test("nor one that may hold what an update returned, though a put is no obstacle", async () => {
    const items = (await createControlledWorld()).container("a");
    const getOrCreate = () => items.update({ id: "a" }, (item) => ({ price: item?.price ?? 1 }));
    const price = () => items.cache.getOrSet("price", async () => (await getOrCreate()).price);
    await price();
    await items.put({ id: "a", price: 2 });
    expect(await price()).toBe(2);
    await items.cache.getOrSet("logged", () => items.put({ id: "log" }).then(() => "first"));
    expect(await items.cache.getOrSet("logged", () => "second")).toBe("first");
  });

  test.each([
    ["of another namespace", { namespace: "elsewhere" }, (other, _, name) => other.table({ name, key: ["id"] })],
    [
      "that is disabled",
      { enabled: false },
      (other, items) => ({ get: (key) => other.getOrSet("a", () => items.get(key)), put: (item) => items.put(item) }),
    ],
  ])("nor one that was read through a cache %s", async (_, options, viewOf) => {
    const world = await createControlledWorld();
    const items = world.container("a");
    const view = viewOf(world.cache("other", options), items, world.name);
    const price = () => items.cache.getOrSet("price", () => priceOf(view, "a"));
    await price();
    await view.put({ id: "a", price: 2 });
    expect(await price()).toBe(2);
  });
});

describe("loads that could never end", () => {
  test("a cycle throws at once, and loads no more", async () => {
    const cache = (await createControlledWorld()).cache("a");
    const a = cache.loader({ name: "a", load: (id) => b.get(id), maxWait: "1m" });
    const b = cache.loader({ name: "b", load: (id) => a.get(id), maxWait: "1m" });
    await expect(a.get("k")).rejects.toMatchObject({
      code: "INVALID_OPTION",
      message: expect.stringContaining("cycle"),
    });
    expect(cache.stats().loads).toBe(2);
  });

  test("a batch that reads one of its keys for another is no cycle, but hides none", async () => {
    const cache = (await createControlledWorld()).cache("a");
    const parents = { child: "root", loop: "loop" };
    const load = async (id) => (parents[id] ? `${await paths.get(parents[id])}/${id}` : id);
    const paths = cache.loader({ name: "paths", load, loadMany: (ids) => Promise.all(ids.map(load)), maxWait: "10ms" });
    expect(await paths.getMany(["root", "child"])).toEqual(["root", "root/child"]);
    await expect(paths.getMany(["other", "loop"])).rejects.toThrow("cycle");
  });

  test("a recursion with no end throws too", async () => {
    const cache = (await createControlledWorld()).cache("a");
    const deeper = cache.loader({ name: "deeper", load: (n) => deeper.get(String(Number(n) + 1)), timeout: "1m" });
    await expect(deeper.get("0")).rejects.toThrow("nests over 100 deep");
  });

  test("a load that has timed out can read no more", async () => {
    const world = await createControlledWorld();
    const [slow, late] = [origin(), Promise.withResolvers()];
    const render = (items, id) => slow.load(id).then(() => late.resolve(items.get({ id: "a" })));
    const gate = slow.hold();
    const loading = shop(world, "a", render, {}, { timeout: "20ms" }).pages.get("k");
    await gate.reached;
    pass(20);
    await expect(loading).rejects.toThrow("timeout");
    gate.release();
    await expect(late.promise).rejects.toThrow("has timed out");
  });
});

describe("tags", () => {
  test("a tags function gets the key, and an absent value does not outlive a tag that it would have had", async () => {
    const world = await createControlledWorld();
    const rates = origin({ present: { group: "g" } });
    const cache = world.cache("a");
    const loader = cache.loader({ name: "r", load: rates.load, tags: ({ group }, id) => [group, `key:${id}`] });
    const table = cache.table({ name: world.name, key: ["id"], tags: (_, { id }) => [`key:${id}`] });
    await table.put({ id: "present" });
    await Promise.all([watch(loader, "absent"), loader.get("present"), table.get({ id: "present" })]);
    rates.values.set("absent", { group: "new" });
    await world.cache("b").invalidateTag("new");
    expect([await loader.get("absent"), ...(await tiersOf(loader, ["present"]))]).toEqual([{ group: "new" }, "memory"]);
    await cache.invalidateTag("key:present");
    expect([await tiersOf(loader, ["present"]), await tiersOf(table, [{ id: "present" }])]).toEqual([
      ["origin"],
      ["origin"],
    ]);
  });
});

describe("getOrSet", () => {
  test("loads once for all containers, follows its reads, and can be invalidated", async () => {
    const world = await createControlledWorld();
    const [a, b] = [world.container("a"), world.container("b")];
    let loads = 0;
    const page = (items) =>
      items.cache.getOrSet("page:a", async () => [++loads, await priceOf(items, "a")], { ttl: "10m" });
    expect(await Promise.all([page(a), page(a), page(b)])).toEqual(Array(3).fill([1, null]));
    await eventually(async () => {
      for (let i = 0; i < 10; i++) await page(a);
      expect(a.cache.stats().withoutRoundTrip).toBeGreaterThan(0);
    });
    await b.put({ id: "a", price: 1 });
    expect(await page(a)).toEqual([2, 1]);
    await b.cache.invalidate("page:a");
    expect(await page(a)).toEqual([3, 1]);
  });

  test("a call's own life and tags hold for a value that another call stored", async () => {
    const cache = (await createControlledWorld({ lease: "1m" })).cache("a");
    let loads = 0;
    const get = (options) => cache.getOrSet("k", () => ++loads, options);
    for (let i = 0; i < 20; i++) await get({ ttl: "1h" });
    freeze(2000);
    expect([await get({ ttl: "1h" }), await get({ ttl: "1s" }), await get({ tags: ["t"] })]).toEqual([1, 2, 3]);
    await cache.invalidateTag("t", { wait: false });
    expect(await get({ tags: ["t"] })).toBe(4);
  });

  test("bad input is named", async () => {
    const cache = (await createControlledWorld()).cache("a");
    await expect(cache.getOrSet(7, () => 1)).rejects.toMatchObject({ code: "INVALID_KEY" });
    await expect(cache.getOrSet("k", 1)).rejects.toThrow("needs a function");
    await expect(cache.getOrSet("k", () => 1, { tll: "1s" })).rejects.toThrow('"ttl"');
  });
});

test("an async function that names tags is refused, and its rejection does not end the process", async () => {
  const cache = (await createControlledWorld()).cache("a");
  const tags = () => Promise.reject(new Error("no tags"));
  await expect(cache.getOrSet("k", () => 1, { tags })).rejects.toThrow("cannot be async");
});
