import { TransactWriteItemsCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { eventually, freeze, services, useServices } from "../library/world.ts";
import { granted, grantedBefore, lasting, refused, refusedBefore, transaction } from "./answers.ts";
import { createCounters, range, total } from "./counters.ts";

useServices();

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
    expect(total([...writes.values()])).toBe(2 * 60);
    expect(Math.max(...writes.values())).toBeLessThan(25);
  });

  test("a key takes once, gives an error with another quantity, and may try again after a shortage", async () => {
    const { counter, reserve, left } = await createCounters({ left: 5, segments: 2 });
    expect([await reserve("a", 2), await reserve("a", 2)]).toEqual([granted, grantedBefore]);
    expect([await reserve("b", 4), await reserve("b", 4)]).toEqual([refused, refused]);
    await counter.set("tickets", { left: 50 });
    expect(await reserve("b", 5)).toEqual(granted);
    for (const quantity of [1, 99]) {
      await expect(reserve("a", quantity)).rejects.toMatchObject({ code: "KEY_REUSED", written: "no" });
    }
    expect(await left()).toBe(45);
  });

  test("a released key is refused, so two buyers are never told that they hold one unit", async () => {
    const { counter, reserve } = await createCounters({ left: 1, segments: 1 });
    await reserve("order-1");
    await counter.release("tickets", "order-1");
    expect([await reserve("order-1"), await reserve("order-2")]).toEqual([refusedBefore, granted]);
    expect(await reserve("order-1")).toEqual(refusedBefore);
  });

  test("late transaction: one that lands after its caller was refused takes nothing", async () => {
    const { container, counter, reserve, left } = await createCounters({ left: 1, segments: 1 });
    let late;
    services.table.intercept(({ operation, body }) => {
      if (operation === "TransactWriteItems") late ??= body;
    });
    const gate = services.table.hold(transaction("slow"));
    services.table.fail("reset", transaction("slow"), { times: 1 });
    const slow = reserve("a", 1, container("slow"));
    await gate.reached;
    await reserve("b");
    gate.release();
    expect(await slow).toEqual(refused);
    await counter.release("tickets", "b");
    const { TransactItems } = late;
    expect(TransactItems[0].Put.Item.id.S).toContain('"a"');
    await expect(services.dynamo.send(new TransactWriteItemsCommand({ TransactItems }))).rejects.toThrow(/Conditional/);
    expect(await left()).toBe(1);
  });

  test("reads that are not a snapshot refuse nobody", async () => {
    const { reserve, calls, left } = await createCounters({ left: 2, segments: 2 });
    const heal = services.table.fail("conflict", "TransactGetItems");
    expect(await left()).toBe(2);
    const reads = calls({ operation: "BatchGetItem" });
    const answered = vi.fn((outcome) => outcome);
    const tooMany = reserve("a", 3).then(answered);
    await eventually(() => expect(calls({ operation: "BatchGetItem" })).toBeGreaterThan(reads + 3));
    expect(answered).not.toHaveBeenCalled();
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
    services.table.fail("error", "GetItem");
    await expect(reserve("b", 9)).rejects.toMatchObject({ code: "UNAVAILABLE", written: "no" });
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

test("set and add take their numbers as they are at the call", async () => {
  const { counter } = await createCounters({ left: 5, segments: 1 });
  const wanted = { left: 10 };
  const setting = counter.set("tickets", wanted);
  wanted.left = -1;
  expect(await setting).toEqual({ left: 10, segments: 1 });
  const request = { key: "first", units: 1 };
  const adding = counter.add("tickets", request);
  Object.assign(request, { key: "second", units: 2 });
  await adding;
  await counter.add("tickets", request);
  expect(await counter.read("tickets")).toEqual({ left: 13, segments: 1 });
});

describe("when sold out", () => {
  async function soldOut() {
    const counters = await createCounters({ left: 3, segments: 3 }, lasting);
    for (const key of ["a", "b", "c", "late"]) await counters.reserve(key);
    return counters;
  }

  test("an attempt costs one read of its record, no write and no room in Redis, and a restock is seen at once", async () => {
    const { container, counter, reserve, calls, table, namespace } = await soldOut();
    const containers = range(3).map((i) => container(`c${i}`));
    const spent = async () => [
      calls(),
      calls({ operation: "GetItem" }),
      services.table.keysRead({ table }),
      // The one set of watches appears whenever reads come quickly enough.
      (await services.redis.command("KEYS", `${namespace}*`)).filter((key) => !key.endsWith(":watches")).length,
    ];
    for (const by of containers) await reserve("warm", 1, by);
    const before = await spent();
    const flood = await Promise.all(range(90).map((i) => reserve(`flood-${i}`, 1, containers[i % 3])));
    expect(flood).toEqual(range(90).map(() => refused));
    expect((await spent()).map((after, i) => after - before[i])).toEqual([90, 90, 90, 0]);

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
    expect(await reserve("d", 1, alone)).toEqual(refused);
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
    expect(await reserve("a", 7)).toEqual(refusedBefore);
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

  test("a reservation that lands while its release is on its way is given back", async () => {
    const { container, reserve, left } = await createCounters({ left: 2, segments: 1 }, lasting);
    const gate = services.table.hold({ operation: "PutItem", caller: "slow" });
    const slow = container("slow").release("tickets", "a");
    await gate.reached;
    expect(await reserve("a", 2)).toEqual(granted);
    gate.release();
    expect([await slow, await left()]).toEqual(["released", 2]);
    expect([await reserve("b", 2), await reserve("c", 2)]).toEqual([granted, refused]);
  });

  test("a finished record is forgotten in time, and a held one never", async () => {
    const { counter, reserve, hold, stored } = await createCounters({ left: 5, segments: 1 });
    for (const key of ["stands", "released", "confirmed"]) await reserve(key);
    await hold("expired");
    await counter.confirm("tickets", "confirmed");
    await counter.add("tickets", { key: "added", units: 1 });
    for (const key of ["released", "unused"]) await counter.release("tickets", key);
    const keysAfter = async (hours) => {
      freeze(hours * 3_600_000);
      await counter.sweep();
      await services.table.expire();
      const { key, addition } = await stored();
      return [...key, ...addition].map(({ which }) => which).sort();
    };
    expect(await keysAfter(23)).toEqual(["added", "confirmed", "expired", "released", "stands", "unused"]);
    expect(await keysAfter(88 * 24)).toEqual(["confirmed", "stands"]);
    expect(await keysAfter(2 * 24)).toEqual(["stands"]);
  });
});

describe("expiring", () => {
  const PAST_ITS_TIME_MS = 61_000;

  test("sweeps that run at once give back what is due, once, and nothing else", async () => {
    const { container, counter, reserve, hold, stateOf, left } = await createCounters(
      { left: 125, segments: 3 },
      lasting,
    );
    const carts = range(120).map((i) => `cart-${i}`);
    for (const key of carts) await hold(key);
    const { expireTime } = await hold("paid", 2);
    expect(await hold("paid", 2)).toEqual({ ...grantedBefore, expireTime });
    expect(await counter.readReservation("tickets", "paid")).toEqual({ quantity: 2, state: "held", expireTime });
    expect(await counter.confirm("tickets", "paid")).toEqual({ quantity: 2, state: "confirmed" });
    await reserve("stands");
    await counter.reserve("tickets", { key: "later", quantity: 2, expiresIn: "1h" });
    expect([await reserve("next"), (await counter.sweep()).expired]).toEqual([refused, 0]);

    freeze(PAST_ITS_TIME_MS);
    const sweeps = await Promise.all(range(3).map((i) => container(`sweep-${i}`).sweep()));
    expect(total(sweeps.map(({ expired }) => expired))).toBe(120);
    expect(await reserve("next")).toEqual(granted);
    expect(await Promise.all(["cart-0", "paid", "stands", "later"].map(stateOf))).toEqual([
      "expired",
      "confirmed",
      "held",
      "held",
    ]);
    expect([await hold("cart-0"), await counter.release("tickets", "cart-0")]).toEqual([
      refusedBefore,
      "already-released",
    ]);
    expect(await left()).toBe(119);
    expect(await counter.release("tickets", "paid")).toBe("released");
    expect(await left()).toBe(121);
  });

  test("a reservation that is past its time is expired for whoever asks, before any sweep", async () => {
    const { counter, hold, stateOf, left } = await createCounters({ left: 3, segments: 1 });
    for (const key of ["read", "confirmed", "repeated"]) await hold(key);
    freeze(PAST_ITS_TIME_MS);
    expect(await stateOf("read")).toBe("expired");
    expect(await counter.confirm("tickets", "confirmed")).toMatchObject({ state: "expired" });
    expect(await hold("repeated")).toEqual(refusedBefore);
    expect([await left(), (await counter.sweep()).expired]).toEqual([3, 0]);
  });

  test.each(["confirmed", "expired"])("a confirmation races the expiry, and it ends %s", async (winner) => {
    const { container, hold, stateOf, left } = await createCounters({ left: 5, segments: 1 });
    await hold("raced", 2);
    await hold("abandoned", 1);
    const confirmation = services.table.hold({ operation: "PutItem", caller: "till" });
    const confirming = container("till").confirm("tickets", "raced");
    await confirmation.reached;
    freeze(PAST_ITS_TIME_MS);
    const expiry = services.table.hold(transaction("sweep"));
    const sweeping = container("sweep").sweep();
    await expiry.reached;
    const steps = [
      [confirmation, confirming],
      [expiry, sweeping],
    ];
    for (const [gate, call] of winner === "confirmed" ? steps : steps.toReversed()) {
      gate.release();
      await call;
    }
    expect([(await confirming).state, await stateOf("raced")]).toEqual([winner, winner]);
    expect(await left()).toBe(winner === "confirmed" ? 3 : 5);
  });

  test("a counter that fails does not keep the others' units back", async () => {
    const { counter, hold } = await createCounters({ left: 1, segments: 1 });
    await counter.create("seats", 1);
    await hold("a");
    await counter.reserve("seats", { key: "a", quantity: 1, expiresIn: "1m" });
    freeze(PAST_ITS_TIME_MS);
    services.table.fail("error", ({ body }) => JSON.stringify(body.TransactItems ?? "").includes("tickets"));
    await expect(counter.sweep()).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect((await counter.read("seats")).left).toBe(1);
  });
});
