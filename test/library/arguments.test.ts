import { inspect } from "node:util";
import { NumberValue } from "@aws-sdk/lib-dynamodb";
import { describe, expect, test } from "vitest";
import { createControlledWorld, eventually, useServices, useStoppedTime } from "./world.ts";

useServices();
useStoppedTime();

// The functions and values that callers hand to the cache.

const invalid = (option: string) => ({ code: "INVALID_OPTION", message: expect.stringContaining(option) });

describe("an option that must be a function", () => {
  test.each([false, null, 0, true, "attribute_exists(id)"])("`if: %j` lets no write through", async (condition) => {
    const world = await createControlledWorld();
    const table = world.container("a");
    const counter = table.cache.counter({ table: world.name });
    const [item, options] = [{ id: "order", paid: true }, { if: condition }];
    await world.outside.put(item);
    await counter.create("seats", 5);
    await counter.reserve("seats", { key: "held", quantity: 1 });
    for (const write of [
      () => table.put({ id: "order" }, options),
      () => table.update(item, { paid: false }, options),
      () => table.delete(item, options),
      () => counter.set("seats", { left: 9 }, options),
      () => counter.add("seats", { key: "more", units: 1 }, options),
      () => counter.reserve("seats", { key: "new", quantity: 1 }, options),
      () => counter.confirm("seats", "held", options),
      () => counter.release("seats", "held", options),
    ]) {
      await expect(write()).rejects.toMatchObject(invalid("`if`"));
    }
    expect(await world.outside.get({ id: "order" })).toEqual(item);
    expect(await counter.read("seats")).toMatchObject({ left: 4 });
  });

  test("`invalidates` and `loadMany` are checked where they are declared", async () => {
    const world = await createControlledWorld();
    expect(() => world.container("a", { invalidates: ["products"] })).toThrow(
      expect.objectContaining(invalid("`invalidates`")),
    );
    expect(() => world.cache("a").loader({ name: "rates", load: () => 1, loadMany: true })).toThrow(
      expect.objectContaining(invalid("`loadMany`")),
    );
  });
});

describe("getOrSet's functions", () => {
  /** A cache that answers 1 for "page" with no round trip, to calls that each bring new `options()`. */
  async function holding(options) {
    const cache = (await createControlledWorld({ lease: "1s" })).cache("a");
    await eventually(async () => {
      const before = cache.stats().withoutRoundTrip;
      await Promise.all([1, 2, 3].map(() => cache.getOrSet("page", () => 1, options())));
      await cache.getOrSet("page", () => 1, options());
      expect(cache.stats().withoutRoundTrip).toBeGreaterThan(before);
    });
    return cache;
  }
  const taggedAs = (tag: string) => ({ tags: () => [tag] });

  test("a call's tags hold for a value that was stored with other tags", async () => {
    const cache = await holding(() => taggedAs("old"));
    await cache.invalidateTag("new");
    expect(await cache.getOrSet("page", () => 2, taggedAs("new"))).toBe(2);
  });

  test("a call's life holds for a value that was stored for longer", async () => {
    const livingFor = (life: string) => ({ ttl: () => life });
    const cache = await holding(() => livingFor("1h"));
    await eventually(async () => expect(await cache.getOrSet("page", () => 2, livingFor("1ms"))).toBe(2));
  });
});

test("a value can hold an item with a decimal that is too long for a double", async () => {
  const world = await createControlledWorld();
  const item = { id: "mug", price: NumberValue.from("0.1000000000000000055511151231257827") };
  await world.outside.put(item);
  for (const caller of ["a", "b"]) {
    const table = world.container(caller);
    expect(await table.cache.getOrSet("page", () => table.getMany([item]))).toStrictEqual([item]);
  }
  expect(world.keysRead("b")).toBe(0);
});

test("an update that its schema refuses quotes the caller's values, and no stored one", async () => {
  const world = await createControlledWorld();
  // As Valibot does, it quotes the value and hands the whole input on.
  const validate = (input) => ({
    issues: ["card", "age"].map((key) => ({ message: `received ${input[key]}`, path: [{ key, input }] })),
  });
  const table = world.container("a", { schema: { "~standard": { version: 1, vendor: "test", validate } } });
  await world.outside.put({ id: "u1", card: "4111-1111" });
  const error = await table.update({ id: "u1" }, { age: "ten" }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "INVALID_ITEM", message: expect.stringMatching(/card.*age: received ten/) });
  expect(inspect(error, { depth: null })).not.toContain("4111-1111");
});
