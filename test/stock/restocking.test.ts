import { describe, expect, test } from "vitest";
import { freeze, services, useServices } from "../library/world.ts";
import { granted, lasting, refused, transaction } from "./answers.ts";
import { createCounters, range } from "./counters.ts";

useServices();

describe("adding", () => {
  const add = (counter, key, units, options) => counter.add("tickets", { key, units }, options);

  test("changes the total once for each key, never below zero, and spreads a delivery", async () => {
    const { counter, reserve, left, stored } = await createCounters({ left: 4, segments: 4 }, lasting);
    expect(await add(counter, "breakage", -5)).toEqual({ added: false, repeated: false });
    expect(await add(counter, "breakage", -4)).toEqual({ added: true, repeated: false });
    expect(await add(counter, "breakage", -4)).toEqual({ added: true, repeated: true });
    await expect(add(counter, "breakage", 1)).rejects.toMatchObject({ code: "KEY_REUSED" });
    expect(await reserve("delivery")).toEqual(refused);

    services.table.fail("drop-reply", "TransactWriteItems", { times: 1 });
    await add(counter, "delivery", 1);
    expect(await reserve("delivery")).toEqual(granted);
    await add(counter, "pallet", 40);
    expect((await stored()).segment.map(({ units }) => units)).toEqual([10, 10, 10, 10]);
    await expect(add(counter, "absurd", Number.MAX_SAFE_INTEGER)).rejects.toThrow(/the total must be/);
    expect(await left()).toBe(40);
  });

  test.each([3, 100])("a condition holds until the write, on %i segments", async (segments) => {
    const { container, counter, left } = await createCounters({ left: 100, segments });
    const ifUnchanged = { if: (level) => level.left === 100 };
    const gate = services.table.hold(transaction("slow"));
    const slow = add(container("slow"), "a", 1, ifUnchanged);
    await gate.reached;
    await add(counter, "b", -1, ifUnchanged);
    gate.release();
    await expect(slow).rejects.toMatchObject({ code: "CONDITION_FAILED", written: "no" });
    expect(await add(counter, "b", -1, ifUnchanged)).toEqual({ added: true, repeated: true });
    expect(await left()).toBe(99);
  });
});

describe("deleting", () => {
  test("ends the counter at once, and a sweep clears away its items and no others", async () => {
    const { container, counter, reserve, hold, stored } = await createCounters({ left: 9, segments: 3 }, lasting);
    await counter.create("seats", 1);
    await counter.reserve("seats", { key: "a", quantity: 1 });
    await Promise.all([reserve("a"), hold("b"), counter.add("tickets", { key: "c", units: 1 })]);
    await container("admin").delete("tickets");
    await expect(reserve("d")).rejects.toMatchObject({ code: "NOT_FOUND" });
    await expect(counter.confirm("tickets", "a")).rejects.toMatchObject({ code: "NOT_FOUND" });
    await expect(counter.create("tickets", 1)).rejects.toMatchObject({ code: "KEY_REUSED" });

    freeze(61_000);
    expect(await counter.sweep()).toEqual({ expired: 0, removed: 4 });
    const { segment, key, addition } = await stored();
    expect([...segment, ...key, ...addition].map((item) => item.counter)).toEqual(["seats", "seats"]);
    await counter.create("tickets", 1);
    expect(await reserve("a")).toEqual(granted);
  });

  test("a pass over a large table goes on in the next sweep, and an idle sweep scans nothing", async () => {
    const { counter, reserve, stored, calls } = await createCounters({ left: 20, segments: 1 });
    for (const i of range(20)) await reserve(`k${i}`);
    await counter.delete("tickets");
    const wholePages = services.table.intercept(({ operation, body }) => {
      if (operation === "Scan") body.Limit = 2;
    });
    const first = await counter.sweep();
    expect(first.removed).toBeLessThanOrEqual(16);
    expect(first.removed + (await counter.sweep()).removed).toBe(21);
    wholePages();
    expect((await stored()).key).toEqual([]);
    const scans = calls({ operation: "Scan" });
    await counter.sweep();
    expect(calls({ operation: "Scan" })).toBe(scans);
  });

  test("a slow sweep spares a counter that has taken the name since", async () => {
    const { container, counter, reserve, stateOf, left } = await createCounters({ left: 1, segments: 1 });
    await reserve("a");
    await counter.delete("tickets");
    const gate = services.table.hold(transaction("slow"));
    const slow = container("slow").sweep();
    await gate.reached;
    await counter.sweep();
    await counter.create("tickets", 5);
    await reserve("a");
    gate.release();
    await slow;
    expect([await stateOf("a"), await left()]).toEqual(["held", 4]);
  });
});

describe("setting", () => {
  test("a sale that gets in before the pause fails the condition, and goes on at once", async () => {
    const { container, reserve, left, stored } = await createCounters({ left: 5, segments: 1 });
    const gate = services.table.hold({ operation: "UpdateItem", caller: "admin" });
    const restock = container("admin").set("tickets", { left: 7 }, { if: (level) => level.left === 5 });
    await gate.reached;
    await reserve("a");
    gate.release();
    await expect(restock).rejects.toMatchObject({ code: "CONDITION_FAILED", written: "no" });
    expect([await left(), (await stored()).segment[0].pausedUntil]).toEqual([4, 0]);
  });

  test("a restock whose reply was lost does not bring back what was sold after it", async () => {
    const { container, reserve, left } = await createCounters({ left: 0, segments: 4 });
    services.table.fail("drop-reply", transaction("admin"), { times: 1 });
    const gate = services.table.hold(transaction("admin"), "after");
    const restock = container("admin").set("tickets", { left: 10 });
    await gate.reached;
    expect(await left()).toBe(10);
    await reserve("a", 3);
    gate.release();
    expect(await restock).toEqual({ left: 10, segments: 4 });
    expect(await left()).toBe(7);
  });

  test("a sale goes on after a split stalls, and the split then keeps the total", async () => {
    const { container, counter, reserve } = await createCounters({ left: 10, segments: 4 });
    const gate = services.table.hold(transaction("admin"));
    const split = container("admin").set("tickets", { segments: 2 });
    await gate.reached;
    freeze(10_001);
    expect(await reserve("a", 3)).toEqual(granted);
    gate.release();
    expect(await split).toEqual({ left: 7, segments: 2 });
    expect(await counter.read("tickets")).toEqual({ left: 7, segments: 2 });
  });
});
