import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { NumberValueImpl } from "@aws-sdk/util-dynamodb";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { lossy } from "./lossy.ts";
import { backgroundEnded, createWorld, freeze, services, useServices, useStoppedTime, watch } from "./world.ts";

useServices();
useStoppedTime();

const tiers = (readings) => readings.map(({ tier }) => tier);

describe("tiers", () => {
  test("a read fills each tier on its way back, at the stated cost", async () => {
    const world = await createWorld({ lease: "1m" });
    await world.outside.put({ id: "a", price: 1 });
    const [a, b] = [world.container("a"), world.container("b")];
    await Promise.all([watch(a, { id: "warm-a" }), b.get({ id: "warm-b" })]);
    const cost = async (table) => {
      await backgroundEnded();
      services.bridge.resetCounts();
      const { value, tier } = await table.read({ id: "a" });
      expect(value).toEqual({ id: "a", price: 1 });
      return { tier, trips: services.bridge.calls(), billed: services.bridge.billedCommands() };
    };
    expect(await cost(a)).toEqual({ tier: "origin", trips: 2, billed: 6 });
    expect(await cost(b)).toEqual({ tier: "redis", trips: 1, billed: 2 });
    expect(await cost(b)).toEqual({ tier: "memory", trips: 1, billed: 2 });
    expect(b.cache.stats()).toMatchObject({ memory: 1, confirmed: 1, redis: 1, origin: 1, loads: 1, memoryItems: 2 });
    await watch(b, { id: "a" });
    expect(await cost(b)).toEqual({ tier: "memory", trips: 0, billed: 0 });
    expect(b.cache.stats().withoutRoundTrip).toBe(2);
  });

  test("a held value counts as memory after its lease is renewed, and is not sent again", async () => {
    const world = await createWorld();
    await world.outside.put({ id: "a" });
    const a = world.container("a");
    const first = await a.get({ id: "a" });
    await backgroundEnded();
    freeze(1000);
    services.bridge.resetCounts();
    const again = await a.read({ id: "a" });
    expect(again.tier).toBe("memory");
    expect(again.value).toBe(first);
    expect(services.bridge.calls()).toBe(1);
  });

  test("getMany keeps its order, with one lookup and one batched load", async () => {
    const world = await createWorld({ lease: "1m" });
    for (const id of "abcd") await world.outside.put({ id });
    const [a, b] = [world.container("a"), world.container("b")];
    await a.get({ id: "a" });
    await b.get({ id: "b" });
    services.table.resetCounts();
    const keys = [..."dabxcd"].map((id) => ({ id }));
    const readings = await a.readMany(keys);
    expect(readings.map(({ value }) => value?.id)).toEqual(["d", "a", "b", undefined, "c", "d"]);
    expect(tiers(readings)).toEqual(["origin", "memory", "redis", "origin", "origin", "origin"]);
    expect([services.table.calls(), world.keysRead()]).toEqual([1, 3]);
    await backgroundEnded();
    services.bridge.resetCounts();
    await world.container("c").getMany(keys);
    expect(services.bridge.calls()).toBe(1);
  });

  test("unprocessed keys are asked for again, and never cached as absent", async () => {
    const world = await createWorld({ tableTimeout: "1s" });
    const keys = [..."abcdef"].map((id) => ({ id }));
    for (const key of keys) await world.outside.put(key);
    const a = world.container("a");
    services.table.fail("unprocessed", "BatchGetItem", { times: 1 });
    const heal = services.table.fail("throttle", "BatchGetItem");
    await expect(a.getMany(keys)).rejects.toMatchObject({ code: "UNAVAILABLE" });
    heal();
    services.table.fail("unprocessed", "BatchGetItem", { times: 2 });
    expect(await a.getMany(keys)).toEqual(keys);
  });

  test("a batch larger than one call is read whole", async () => {
    const world = await createWorld();
    const loader = (caller) => world.cache(caller).loader({ name: "big", load: (key) => key.repeat(1000) });
    const keys = Array.from({ length: 2500 }, (_, i) => `key-${i}`);
    await loader("a").getMany(keys);
    const readings = await loader("b").readMany(keys);
    expect(new Set(tiers(readings))).toEqual(new Set(["redis"]));
    expect(readings.every(({ value }, i) => value === keys[i].repeat(1000))).toBe(true);
  });

  test("memory stays within its bounds", async () => {
    const world = await createWorld();
    const cache = world.cache("a", { memory: { maxItems: 50, maxBytes: 100_000 } });
    const loader = cache.loader({ name: "sized", load: (key) => "x".repeat(Number(key)) });
    await loader.getMany(Array.from({ length: 200 }, (_, i) => String(i)));
    expect(cache.stats().memoryItems).toBeLessThanOrEqual(50);
    await loader.getMany(Array.from({ length: 40 }, (_, i) => String(5000 + i)));
    expect(await loader.get("200000")).toHaveLength(200_000);
    expect(cache.stats().memoryBytes).toBeLessThanOrEqual(100_000);
    expect(cache.stats().memoryItems).toBeGreaterThan(0);
  });

  test("a value too large for Redis is still served", async () => {
    const world = await createWorld();
    const loader = world.cache("a").loader({ name: "huge", load: () => "x".repeat(11_000_000) });
    expect(await loader.get("k")).toHaveLength(11_000_000);
    expect(await world.redisKeys("entry:*")).toEqual([]);
  });
});

describe("values", () => {
  const item = {
    id: "a",
    digits: "123456789012345678901",
    texts: ["123", "null", '{"a":1}', '"q"', "", "é 😀 \u0000\n", '{"B":"AA=="}'],
    big: 12345678901234567890123456789012345678n,
    exact: NumberValueImpl.from("0.12345678901234567890123456789012345678"),
    small: [1e-7, 19.9, -0.5, 0],
    nested: { none: null, flag: false, set: new Set(["x", "y"]), numbers: new Set([1, 2]) },
    bytes: new Uint8Array([0, 255, 128]),
    byteSet: new Set([new Uint8Array([1]), new Uint8Array([2])]),
  };

  test("every tier returns an equal item", async () => {
    const world = await createWorld();
    const [a, b] = [world.container("a"), world.container("b")];
    await a.put(item);
    const readings = [await a.read(item), await b.read(item), await b.read(item)];
    expect(tiers(readings)).toEqual(["origin", "redis", "memory"]);
    for (const { value } of readings) expect(value).toStrictEqual(item);
  });

  test("no caller can alter the cached copy", async () => {
    const world = await createWorld({ lease: "1m" });
    const a = world.container("a");
    await a.put(item, { wait: false });
    for (const read of await Promise.all([a.get(item), a.get(item)]).then(async (both) => [
      ...both,
      await a.get(item),
    ])) {
      expect(read).toStrictEqual(item);
      expect(() => read.texts.push("more")).toThrow(TypeError);
      expect(() => Object.assign(read.nested, { flag: true })).toThrow(TypeError);
      read.nested.set.clear();
      read.bytes.fill(7);
      for (const bytes of read.byteSet) bytes.fill(7);
    }
    expect(await a.get(item)).toStrictEqual(item);
  });

  test("a loader's values keep their types, and its own objects are left alone", async () => {
    const world = await createWorld();
    const value = {
      at: new Date(5),
      map: new Map([[1n, { list: [undefined, Number.NaN] }]]),
      buffer: Buffer.from("hi"),
      none: null,
      odd: [-0, Object.assign(Array(3), { 1: "gaps" }), "\ud800", Uint8Array.of(1, 2, 3).subarray(1)],
      bare: Object.assign(Object.create(null), { at: new Date(1) }),
    };
    const loader = (caller) =>
      world.cache(caller).loader({ name: "typed", load: (key) => (key === "null" ? null : value) });
    const b = loader("b");
    for (const read of [await loader("a").get("k"), await b.get("k"), await b.get("k")]) {
      expect(read).toStrictEqual(value);
      expect([Object.getPrototypeOf(read.bare), read.odd[3].buffer.byteLength]).toEqual([null, 2]);
      read.at.setTime(9);
      read.map.clear();
    }
    expect(Object.isFrozen(value)).toBe(false);
    expect(await b.get("null")).toBeNull();
  });

  const cycle = {};
  cycle.self = cycle;
  test.each([
    [{ owner: new (class Person {})() }, /value\.owner cannot be cached/],
    [{ run: () => 1 }, /value\.run cannot be cached/],
    [/pattern/, /value cannot be cached: it is an instance of RegExp/],
    [cycle, /contains itself/],
  ])("a value that would not come back the same is refused: %#", async (value, message) => {
    const loader = (await createWorld()).cache("a").loader({ name: "odd", load: () => value });
    await expect(loader.get("k")).rejects.toMatchObject({
      code: "UNSUPPORTED_VALUE",
      message: expect.stringMatching(message),
    });
  });

  test("so is one of which a copy would lose a part, from a loader or from a schema", async () => {
    const world = await createWorld();
    const loader = world.cache("a").loader({ name: "lossy", load: (i) => ({ list: [lossy[i]] }) });
    for (const i of lossy.keys())
      await expect(loader.get(`${i}`), `${i}`).rejects.toThrow("value.list[0] cannot be cached: it is");
    await world.outside.put({ id: "a" });
    const validate = () => ({ value: new (class Prices extends Map {})() });
    const table = world.container("a", { schema: { "~standard": { validate } } });
    await expect(table.get({ id: "a" })).rejects.toThrow("an instance of Prices cannot be cached");
  });

  test("a damaged entry is a miss", async () => {
    const world = await createWorld();
    await world.outside.put({ id: "a", price: 12345 });
    const a = world.container("a");
    await a.get({ id: "a" });
    const key = await world.entryKey("a");
    const entry = await services.redis.command("GET", key);
    const damage = fc.tuple(fc.nat(entry.length), fc.nat(entry.length), fc.string({ maxLength: 3, unit: "binary" }));
    const staysRight = fc.asyncProperty(damage, async ([at, length, text]) => {
      await services.redis.command(
        "SET",
        key,
        entry.slice(0, at) + text + entry.slice(at + length ** 2 / entry.length),
      );
      const fresh = a.cache.table({ name: world.name, key: ["id"], maxWait: "0ms" });
      expect(await fresh.get({ id: "a" })).toEqual({ id: "a", price: 12345 });
    });
    await fc.assert(staysRight, { seed: 1, numRuns: 300 });
    expect(a.cache.events.filter(({ type }) => type === "error")).toEqual([]);
    await services.redis.command("SET", key, `v4 ${entry}`);
    expect((await world.container("b").read({ id: "a" })).tier).toBe("origin");
  });

  test("a schema that answers later is waited for, and its refusal of an entry leads to the table", async () => {
    const world = await createWorld();
    await world.outside.put({ id: "a", price: 1 });
    await world.container("a").get({ id: "a" });
    const costing = (price) => ({ schema: z.object({ price: z.number().refine(async (found) => found === price) }) });
    expect(await world.container("b", costing(1)).read({ id: "a" })).toMatchObject({
      tier: "redis",
      value: { price: 1 },
    });
    await world.outside.put({ id: "a", price: 2 });
    expect(await world.container("c", costing(2)).read({ id: "a" })).toMatchObject({
      tier: "origin",
      value: { price: 2 },
    });
  });

  test("a schema parses what is read, and its error holds no stored value", async () => {
    const world = await createWorld();
    const a = world.container("a", {
      schema: z.object({ id: z.string(), at: z.iso.date().transform((text) => new Date(text)) }),
    });
    await a.put({ id: "good", at: "2027-01-02" });
    await world.outside.put({ id: "bad", at: "secret" });
    const [many, good] = await Promise.allSettled([a.getMany([{ id: "good" }, { id: "bad" }]), a.get({ id: "good" })]);
    expect(many.reason).toMatchObject({
      code: "INVALID_ITEM",
      message: "a stored item does not fit the schema at: at",
    });
    expect(good.value).toEqual({ id: "good", at: new Date("2027-01-02") });
  });
});

describe("keys", () => {
  test("equal numbers are one key, and composite keys do not run together", async () => {
    const world = await createWorld(
      {},
      { fields: { pk: "string", sk: "number" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } },
    );
    const a = world.container("a");
    await services.dynamo.send(
      new PutItemCommand({ TableName: world.name, Item: { pk: { S: "a1" }, sk: { N: "1.0" } } }),
    );
    for (const sk of [1, 1n, NumberValueImpl.from("1e0"), NumberValueImpl.from("10.0E-1")]) {
      expect(await a.get({ sk, pk: "a1" })).toEqual({ pk: "a1", sk: 1 });
    }
    expect(world.keysRead()).toBe(1);
    expect(
      await a.getMany([
        { pk: "a", sk: 11 },
        { pk: "a1", sk: 1 },
        { pk: "a1N1:1", sk: 1 },
      ]),
    ).toEqual([undefined, { pk: "a1", sk: 1 }, undefined]);
  });

  test("binary, long and odd keys", async () => {
    const world = await createWorld(
      {},
      { fields: { pk: "string", sk: "binary" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } },
    );
    const items = ["[S1:a", "{tag} *", "é".repeat(1000), `${"é".repeat(999)}e`].map((pk, i) => ({
      pk,
      sk: new Uint8Array([0, i, 255]),
    }));
    await world.container("a").putMany(items);
    expect(await world.container("b").getMany(items)).toEqual(items);
    expect(await world.container("c").getMany(items)).toEqual(items);
    expect(world.keysRead("c")).toBe(0);
  });

  test.each([
    [{}, /"id" is missing/],
    [{ id: "" }, /"id" must be 1 to 2048 bytes/],
    [{ id: "x".repeat(2049) }, /"id" must be 1 to 2048 bytes/],
    [{ id: "\ud800" }, /not valid Unicode/],
    [{ id: Number.NaN }, /not a finite number/],
    [{ id: true }, /must be a string, a number/],
    ["a", /must be an object such as \{ id \}/],
  ])("a bad key is refused before any call: %#", async (key, message) => {
    const a = (await createWorld()).container("a");
    await expect(a.get(key)).rejects.toMatchObject({ code: "INVALID_KEY", message: expect.stringMatching(message) });
    await expect(a.delete(key)).rejects.toMatchObject({ code: "INVALID_KEY", written: "no" });
    expect(services.bridge.calls() + services.table.calls()).toBe(0);
  });
});
