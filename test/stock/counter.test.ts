import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { eventually, freeze, services, useServices } from "../library/world.ts";
import { createCounters, range, total } from "./counters.ts";

useServices();

const granted = { granted: true, repeated: false };
const grantedBefore = { granted: true, repeated: true };
const refused = { granted: false, repeated: false };
const refusedBefore = { granted: false, repeated: true };
const transaction = (caller) => ({ operation: "TransactWriteItems", caller });
/** Keeps the cached state for the whole test, however slow the machine. */
const lasting = { trust: "1m" };

describe("reserving", () => {
  test("a crowd gets exactly what there is", async () => {
    const { container, reserve, left } = await createCounters({ left: 25, segments: 7 });
    const containers = range(4).map((i) => container(`c${i}`));
    const outcomes = await Promise.all(range(40).map((i) => reserve(`k${i}`, 1, containers[i % 4])));
    expect(outcomes.filter((outcome) => outcome.granted)).toHaveLength(25);
    expect(await left()).toBe(0);
  });

  test.each([3, 100])("a quantity may need every one of %i segments", async (segments) => {
    const { reserve, left, counter } = await createCounters({ left: segments, segments });
    expect(await reserve("too-many", segments + 1)).toEqual(refused);
    expect(await reserve("all", segments)).toEqual(granted);
    expect(await left()).toBe(0);
    await counter.release("tickets", "all");
    expect(await counter.read("tickets")).toEqual({ left: segments, segments });
  });

  test("no item is written by most reservations", async () => {
    const { reserve } = await createCounters({ left: 1000, segments: 10 });
    const writes = new Map();
    services.table.intercept(({ operation, body }) => {
      if (operation.includes("Get")) return;
      for (const write of body.TransactItems?.flatMap(Object.values) ?? [body]) {
        const id = (write.Key ?? write.Item).id.S;
        writes.set(id, (writes.get(id) ?? 0) + 1);
      }
    });
    for (const i of range(60)) await reserve(`k${i}`);
    expect(total([...writes.values()])).toBe(3 * 60);
    expect(Math.max(...writes.values())).toBeLessThan(25);
  });

  test("a key gives its first outcome, and an error with another quantity", async () => {
    const { counter, reserve, left } = await createCounters({ left: 5, segments: 2 });
    expect([await reserve("a", 2), await reserve("a", 2)]).toEqual([granted, grantedBefore]);
    expect([await reserve("b", 4), await reserve("b", 4)]).toEqual([refused, refusedBefore]);
    expect(await reserve("c", 9)).toEqual(refused);
    await counter.set("tickets", { left: 50 });
    expect([await reserve("b", 4), await reserve("c", 9)]).toEqual([refusedBefore, refusedBefore]);
    for (const [key, quantity] of [
      ["a", 1],
      ["a", 99],
      ["b", 1],
      ["c", 1],
    ]) {
      await expect(reserve(key, quantity)).rejects.toMatchObject({ code: "KEY_REUSED", written: "no" });
    }
    expect(await left()).toBe(50);
  });

  test("a transaction that lands after its key was refused takes nothing", async () => {
    const { container, counter, reserve, left } = await createCounters({ left: 1, segments: 1 });
    const gate = services.table.hold(transaction("slow"));
    const slow = reserve("a", 1, container("slow"));
    await gate.reached;
    await reserve("b");
    expect(await reserve("a")).toEqual(refused);
    await counter.release("tickets", "b");
    gate.release();
    expect(await slow).toEqual(refusedBefore);
    expect(await left()).toBe(1);
  });

  test("reads that are not a snapshot refuse nobody", async () => {
    const { reserve, calls, left } = await createCounters({ left: 2, segments: 2 });
    const heal = services.table.fail("conflict", "TransactGetItems");
    expect(await left()).toBe(2);
    const before = calls({ operation: "PutItem" });
    const reads = calls({ operation: "BatchGetItem" });
    const tooMany = reserve("a", 3);
    await eventually(() => expect(calls({ operation: "BatchGetItem" })).toBeGreaterThan(reads + 3));
    expect(calls({ operation: "PutItem" })).toBe(before);
    heal();
    expect(await tooMany).toEqual(refused);
  });

  test("a read that is not a snapshot counts no unit twice", async () => {
    const { container, counter, reserve } = await createCounters({ left: 2, segments: 2 }, lasting);
    const reader = container("reader");
    await reader.read("tickets");
    services.table.fail("conflict", { operation: "TransactGetItems", caller: "reader" });
    const batch = { operation: "BatchGetItem", caller: "reader" };
    const firstRead = services.table.hold(batch, "after");
    const reading = reader.read("tickets");
    await firstRead.reached;
    services.table.fail("unprocessed", batch, { times: 1 });
    const secondHalf = services.table.hold(
      ({ caller, body }) => caller === "reader" && Object.values(body.RequestItems ?? {})[0]?.Keys.length === 1,
    );
    firstRead.release();
    await secondHalf.reached;
    // The unit that was counted in the first segment ends up in the second.
    await reserve("a", 2);
    vi.spyOn(Math, "random").mockReturnValue(0.9);
    await counter.release("tickets", "a");
    secondHalf.release();
    // The segments add up to 3, less the 2 that came back meanwhile.
    expect(await reading).toEqual({ left: 1, segments: 2 });
  });

  test("a wall clock that jumps does not end the retries", async () => {
    const { reserve } = await createCounters({ left: 5, segments: 1 });
    const gate = services.table.hold(transaction("main"));
    services.table.fail("conflict", "TransactWriteItems", { times: 1 });
    const reservation = reserve("a");
    await gate.reached;
    freeze(3_600_000);
    gate.release();
    expect(await reservation).toEqual(granted);
  });

  test("an error says whether the units may have been taken", async () => {
    const { reserve, left } = await createCounters({ left: 5, segments: 1 });
    services.table.fail("drop-reply", "TransactWriteItems");
    await expect(reserve("a")).rejects.toMatchObject({ code: "UNAVAILABLE", written: "unknown" });
    services.heal();
    services.table.fail("error", "UpdateItem");
    await expect(reserve("b")).rejects.toMatchObject({ code: "UNAVAILABLE", written: "no" });
    services.heal();
    expect(await reserve("a")).toEqual(grantedBefore);
    expect(await left()).toBe(4);
  });

  test("bad input is named, and reaches no table", async () => {
    const { counter, reserve, calls } = await createCounters({ left: 5, segments: 1 });
    const before = calls();
    for (const quantity of [0, -1, 1.5, "1", Number.NaN])
      await expect(reserve("a", quantity)).rejects.toThrow(/quantity/);
    for (const key of ["", "é".repeat(128), "a\nb", "\ud800", 7])
      await expect(reserve(key)).rejects.toThrow(/key must/);
    await expect(counter.set("tickets", { segments: 101 })).rejects.toThrow(/segments must .* 1 to 100/);
    expect(calls()).toBe(before);
    await expect(counter.reserve("other", { key: "a", quantity: 1 })).rejects.toMatchObject({ code: "NOT_FOUND" });
    expect(await counter.read("other")).toBeUndefined();
  });
});

describe("when sold out", () => {
  async function soldOut() {
    const counters = await createCounters({ left: 3, segments: 3 }, lasting);
    for (const key of ["a", "b", "c", "late"]) await counters.reserve(key);
    return counters;
  }

  test("a flood costs almost no table calls, and a restock is seen at once", async () => {
    const { container, counter, reserve, calls } = await soldOut();
    const containers = range(3).map((i) => container(`c${i}`));
    const before = calls();
    const flood = await Promise.all(range(300).map((i) => reserve(`flood-${i}`, 1, containers[i % 3])));
    expect(flood).toEqual(range(300).map(() => refused));
    expect(calls() - before).toBeLessThan(15);

    await counter.set("tickets", { left: 1 });
    expect(await reserve("d", 1, containers[0])).toEqual(granted);
    expect(await reserve("e", 1, containers[1])).toEqual(refused);
    await counter.release("tickets", "d");
    expect(await reserve("f", 1, containers[1])).toEqual(granted);
  });

  test("a granted key keeps its outcome when Redis is emptied or gone", async () => {
    const { container, reserve } = await soldOut();
    await services.redis.command("FLUSHALL");
    expect(await reserve("a", 1, container("after-flush"))).toEqual(grantedBefore);
    services.bridge.fail("reset");
    const alone = container("without-redis");
    expect(await reserve("b", 1, alone)).toEqual(grantedBefore);
    expect([await reserve("d", 1, alone), await reserve("d", 1, alone)]).toEqual([refused, refusedBefore]);
  });

  test.each(["down", "bypassed"])("while Redis is %s, a refusal reads no pages", async (state) => {
    const { container, reserve, table, namespace } = await createCounters({ left: 0, segments: 1 });
    const controlTable = services.env.UNSTALE_CONTROL_TABLE;
    const Item = { id: { S: `${namespace}:outbox` }, bypass: { BOOL: true } };
    if (state === "down") services.bridge.fail("reset");
    else await services.dynamo.send(new PutItemCommand({ TableName: controlTable, Item }));
    expect(await reserve("a", 1, container("alone", { controlTable }))).toEqual(refused);
    expect(services.table.keysRead({ table, caller: "alone" })).toBe(1);
  });

  test("units released by a container that then died are sold once anyone has seen them", async () => {
    const { container, reserve, left } = await soldOut();
    expect(await reserve("d")).toEqual(refused);
    services.bridge.cutOff("dying", "reset");
    await expect(container("dying").release("tickets", "a")).rejects.toMatchObject({ written: "yes" });
    expect(await left()).toBe(1);
    expect(await reserve("e")).toEqual(granted);
  });
});

describe("releasing", () => {
  test("gives back once, also to segments that were made since", async () => {
    const { container, counter, reserve, left } = await createCounters({ left: 20, segments: 10 });
    await reserve("a", 7);
    await reserve("too-many", 99);
    await counter.set("tickets", { segments: 2 });
    const results = await Promise.all(range(5).map((i) => container(`c${i}`).release("tickets", "a")));
    expect(results.toSorted()).toEqual([...range(4).map(() => "already-released"), "released"]);
    expect(await counter.release("tickets", "too-many")).toBe("not-reserved");
    expect(await counter.release("tickets", "unknown")).toBe("not-reserved");
    expect(await reserve("a", 7)).toEqual(grantedBefore);
    expect(await left()).toBe(20);
  });

  test("a release that overtakes its reservation has it refused, for any quantity", async () => {
    const { container, counter, reserve, left } = await createCounters({ left: 5, segments: 1 });
    const gate = services.table.hold(transaction("slow"));
    const slow = reserve("a", 2, container("slow"));
    await gate.reached;
    for (const _ of range(2)) expect(await counter.release("tickets", "a")).toBe("not-reserved");
    gate.release();
    expect([await slow, await reserve("a", 1)]).toEqual([refusedBefore, refusedBefore]);
    expect(await left()).toBe(5);
  });

  test("a reservation that lands while its release is on its way is given back, and stays granted", async () => {
    const { container, reserve, left } = await createCounters({ left: 2, segments: 1 }, lasting);
    const gate = services.table.hold({ operation: "PutItem", caller: "slow" });
    const slow = container("slow").release("tickets", "a");
    await gate.reached;
    expect(await reserve("a", 2)).toEqual(granted);
    gate.release();
    expect([await slow, await left()]).toEqual(["released", 2]);
    expect([await reserve("b", 2), await reserve("c", 2)]).toEqual([granted, refused]);
    expect(await reserve("a", 2)).toEqual(grantedBefore);
  });

  test("a key is forgotten a day after its release, and never before it", async () => {
    const { counter, reserve, stored } = await createCounters({ left: 5, segments: 1 });
    await reserve("stands");
    await reserve("released");
    for (const key of ["released", "unused"]) await counter.release("tickets", key);
    const keysAfter = async (hours) => {
      freeze(hours * 3_600_000);
      await services.table.expire();
      return (await stored()).key.map(({ which }) => which).sort();
    };
    expect(await keysAfter(23)).toEqual(["released", "stands", "unused"]);
    expect(await keysAfter(1000)).toEqual(["stands"]);
  });
});

describe("setting", () => {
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
