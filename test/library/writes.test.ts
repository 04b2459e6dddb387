import { DynamoDBDocumentClient, NumberValue, UpdateCommand } from "@aws-sdk/lib-dynamodb";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { lossy } from "./lossy.ts";
import { pass } from "./time.ts";
import { createWorld, services, useServices, useStoppedTime } from "./world.ts";

useServices();
useStoppedTime();

const key = { id: "a" };
const increment = (current) => ({ count: (current?.count ?? 0) + 1 });
const isWrite = (caller) => (call) => call.caller === caller && /Put|Update|Delete|Write/.test(call.operation);

/** Lets the caller's next write reach the table, runs `meanwhile`, and then loses the reply. */
async function loseReply(caller, write, meanwhile = async () => {}) {
  services.table.fail("drop-reply", isWrite(caller), { times: 1 });
  const gate = services.table.hold(isWrite(caller), "after");
  const writing = write();
  await gate.reached;
  await meanwhile();
  gate.release();
  return writing;
}

test("update changes the given attributes, and keeps what the schema does not know", async () => {
  const world = await createWorld();
  const a = world.container("a", {
    schema: z.object({ id: z.string(), price: z.number(), note: z.string().optional() }),
  });
  await world.outside.put({ ...key, price: 1, note: "old", "size #:": new Set(["s"]) });
  expect(await a.update(key, { price: 2, note: undefined })).toEqual({ ...key, price: 2 });
  expect(await world.outside.get(key)).toEqual({
    ...key,
    price: 2,
    "size #:": new Set(["s"]),
    _unstale: expect.any(String),
  });
  await expect(a.update(key, { price: "free" })).rejects.toMatchObject({ code: "INVALID_ITEM", written: "no" });
  await expect(a.update(key, { id: "b" })).rejects.toThrow("cannot change the key");
  await expect(a.update({ id: "none" }, { price: 1 })).rejects.toMatchObject({ code: "NOT_FOUND", written: "no" });
});

test("a condition decides on the stored item, and a refusal shows the caller that item", async () => {
  const world = await createWorld();
  const a = world.container("a");
  await a.put({ ...key, v: 1 }, { if: (current) => current === undefined });
  await a.get(key);
  await world.outside.put({ ...key, v: 2 });
  await expect(a.delete(key, { if: ({ v }) => v === 1 })).rejects.toMatchObject({
    code: "CONDITION_FAILED",
    written: "no",
  });
  expect(await a.get(key)).toEqual({ ...key, v: 2 });
  expect([await a.delete(key, { if: ({ v }) => v === 2 }), await a.delete(key)]).toEqual([true, false]);
});

test("concurrent optimistic updates all count", async () => {
  const world = await createWorld();
  const containers = [..."abcde"].map((caller) => world.container(caller));
  await Promise.all(containers.flatMap((table) => [1, 2, 3, 4].map(() => table.update(key, increment))));
  expect(await containers[0].get(key)).toEqual({ ...key, count: 20 });
});

test("an optimistic update notices a writer that knows nothing of write ids", async () => {
  const world = await createWorld();
  const a = world.container("a");
  await a.put({ ...key, count: 1, list: [{ deep: new Set([1]) }], bytes: new Uint8Array([1]) });
  const gate = services.table.hold(isWrite("a"));
  const updating = a.update(key, increment);
  await gate.reached;
  const add = {
    UpdateExpression: "ADD #n :n",
    ExpressionAttributeNames: { "#n": "count" },
    ExpressionAttributeValues: { ":n": 10 },
  };
  await DynamoDBDocumentClient.from(services.dynamo).send(
    new UpdateCommand({ TableName: world.name, Key: key, ...add }),
  );
  gate.release();
  expect(await updating).toMatchObject({ count: 12 });
});

describe("a decision guards what it looked at", () => {
  const fields = (count) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`f${i}`, i]));
  const cancel = (isPaid) => (order) => ({ status: isPaid(order) ? "paid" : "cancelled" });

  /** Another program sets `paidAt` between the read and the write. */
  async function paidMeanwhile(write, { item = {}, ...tableOptions } = {}) {
    const world = await createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE });
    const a = world.container("a", tableOptions);
    await a.put({ ...key, status: "open", ...item });
    const gate = services.table.hold((call) => isWrite("a")(call) && call.tables.includes(world.name));
    const writing = write(a).catch(({ code, written }) => ({ code, written }));
    await gate.reached;
    const pay = { UpdateExpression: "SET paidAt = :at", ExpressionAttributeValues: { ":at": 5 } };
    await DynamoDBDocumentClient.from(services.dynamo).send(
      new UpdateCommand({ TableName: world.name, Key: key, ...pay }),
    );
    const lists = a.cache.loader({ name: "lists", load: () => 1, tags: ["paid"] });
    await lists.get("paid");
    gate.release();
    return { outcome: await writing, stored: await world.outside.get(key), lists };
  }

  test.each([
    ["a read", (order) => !order.paidAt, {}],
    ["in", (order) => !("paidAt" in order), {}],
    ["hasOwn", (order) => !Object.hasOwn(order, "paidAt"), {}],
    ["a read of a wide item", (order) => !order.paidAt, { item: fields(400) }],
    ["a read under a lock", (order) => !order.paidAt, { item: fields(400), lock: true }],
  ])("`if`, by %s", async (_, isUnpaid, options) => {
    const { outcome, stored } = await paidMeanwhile((a) => a.delete(key, { if: isUnpaid }), options);
    expect([outcome, stored.paidAt]).toEqual([{ code: "CONDITION_FAILED", written: "no" }, 5]);
  });

  test("an update function", async () => {
    const { stored } = await paidMeanwhile((a) =>
      a.update(
        key,
        cancel((order) => order.paidAt),
      ),
    );
    expect(stored.status).toBe("paid");
  });

  test("a schema", async () => {
    const schema = z
      .object({ id: z.string(), status: z.string(), paidAt: z.number().optional() })
      .refine(({ status, paidAt }) => !(paidAt && status === "cancelled"));
    const { outcome, stored } = await paidMeanwhile((a) => a.update(key, { status: "cancelled" }), { schema });
    expect([outcome, stored.status]).toEqual([{ code: "INVALID_ITEM", written: "no" }, "open"]);
  });

  test("the tags of a fenced write", async () => {
    const invalidates = (order) => (order.paidAt ? ["paid"] : []);
    const { lists } = await paidMeanwhile((a) => a.delete(key), { lock: true, invalidates });
    expect((await lists.read("paid")).tier).toBe("origin");
  });

  test.each([false, true])(
    "an update function may copy the item, and says if that misled it (lock: %s)",
    async (lock) => {
      const copying = (order) => ({ ...structuredClone(order), status: "sent" });
      const harmless = await paidMeanwhile((a) => a.update(key, copying), { lock });
      expect([harmless.outcome.status, harmless.stored.paidAt]).toEqual(["sent", 5]);
      const misled = await paidMeanwhile(
        (a) =>
          a.update(
            key,
            cancel((order) => ({ ...order }).paidAt),
          ),
        { lock },
      );
      expect(misled.outcome).toEqual({ code: "CONDITION_FAILED", written: "yes" });
    },
  );

  test("what cannot be guarded, or does not fit 4 KB, is refused before the write", async () => {
    const a = (await createWorld()).container("a");
    await a.put(key);
    const lacks = (count) => ({ if: (item) => Object.keys(fields(count)).every((name) => !(name in item)) });
    const refusals = [
      [() => a.delete(key, { if: (item) => Object.keys(item).length === 1 }), /lists or copies the item/],
      [() => a.delete(key, lacks(131)), /looked at 131 attributes/],
      [() => a.update(key, fields(600)), /does not fit DynamoDB's 4 KB/],
    ];
    for (const [write, message] of refusals)
      await expect(write()).rejects.toMatchObject({ written: "no", message: expect.stringMatching(message) });
    expect(await a.update(key, fields(500), lacks(130))).toEqual({ ...key, ...fields(500) });
  });
});

test("a write takes its arguments as they are at the call, so a loop may use one object again", async () => {
  const world = await createWorld();
  const a = world.container("a", { schema: z.looseObject({ id: z.string() }) });
  const eachWithOneObject = (ids, write) => {
    const [reusedKey, item] = [{}, { nested: {} }];
    return Promise.all(
      ids.map((id) => {
        reusedKey.id = item.id = item.nested.id = id;
        return write(reusedKey, item);
      }),
    );
  };
  await eachWithOneObject(["p1", "p2"], (_, item) => a.put(item));
  await eachWithOneObject(["m1", "m2"], (_, item) => a.putMany([key, item]));
  await a.putMany([{ id: "u1" }, { id: "u2" }]);
  await eachWithOneObject(["u1", "u2"], (reusedKey, item) => a.update(reusedKey, item));
  await eachWithOneObject(["f1", "f2"], (reusedKey, { id }) => a.update(reusedKey, () => ({ nested: { id } })));
  const ids = ["p1", "p2", "m1", "m2", "u1", "u2", "f1", "f2"];
  expect(await a.getMany(ids.map((id) => ({ id })))).toEqual(ids.map((id) => ({ id, nested: { id } })));
});

test("an attribute named __proto__ is refused, and one that another program wrote harms no call", async () => {
  const world = await createWorld();
  const a = world.container("a");
  const odd = JSON.parse('{ "__proto__": { "admin": true } }');
  const refused = { code: "INVALID_ITEM", written: "no", message: expect.stringContaining("__proto__") };
  await expect(a.put({ ...key, ...odd })).rejects.toMatchObject(refused);
  await expect(a.put({ ...key, list: [odd] })).rejects.toMatchObject(refused);
  await expect(a.update(key, () => odd)).rejects.toMatchObject(refused);

  await DynamoDBDocumentClient.from(services.dynamo).send(
    new UpdateCommand({
      TableName: world.name,
      Key: key,
      UpdateExpression: "SET #odd = :odd",
      ExpressionAttributeNames: { "#odd": "__proto__" },
      ExpressionAttributeValues: { ":odd": { admin: true } },
    }),
  );
  expect(await a.getMany([key, { id: "b" }])).toEqual([key, undefined]);
  expect(await a.update(key, (current) => ({ ...current, v: 1 }))).toEqual({ ...key, v: 1 });
  expect(await a.delete(key)).toBe(true);
});

test("an item is stored as it is, or refused", async () => {
  const a = (await createWorld()).container("a");
  const cycle = {};
  cycle.self = cycle;
  const unfit = [
    ...lossy,
    ...[new Map([["a", 1]]), new Date(), Int16Array.of(300), new ArrayBuffer(1), Object("text"), cycle, 2 ** 53],
    ...[new Set(), new Set(["a", 1]), new Set([1, undefined]), new Set([{}]), [1, undefined, 3], Array(2), [() => 1]],
  ];
  await a.put(key);
  const refused = { code: "INVALID_ITEM", written: "no" };
  for (const [i, value] of unfit.entries()) {
    await expect(a.put({ ...key, deep: { value } }), `${i}`).rejects.toMatchObject(refused);
    await expect(a.update(key, { value }), `${i}`).rejects.toMatchObject(refused);
  }
  await expect(a.put(Object.assign(new (class Order {})(), key))).rejects.toMatchObject(refused);
  const long = NumberValue.from("0.12345678901234567890123");
  const item = { ...key, map: { constructor: "x" }, numbers: new Set([1, 10n ** 20n, long]) };
  await a.put({ ...item, zero: -0, bare: Object.create(null), bytes: Buffer.of(1), absent: undefined });
  expect(await a.get(key)).toEqual({ ...item, zero: 0, bare: {}, bytes: Uint8Array.of(1) });
});

describe("a lost reply", () => {
  async function containers() {
    const world = await createWorld();
    return { world, a: world.container("a"), b: world.container("b") };
  }

  test("does not apply an update twice, even after another write", async () => {
    const { a, b } = await containers();
    expect(
      await loseReply(
        "a",
        () => a.update(key, increment),
        () => b.update(key, increment),
      ),
    ).toEqual({ ...key, count: 1 });
    expect(await b.get(key)).toEqual({ ...key, count: 2 });
  });

  test("does not report a false conflict, or undo a later write", async () => {
    const { a, b } = await containers();
    await loseReply(
      "a",
      () => a.put({ ...key, v: 1 }, { if: (current) => !current }),
      () => b.put({ ...key, v: 2 }),
    );
    expect(await b.get(key)).toEqual({ ...key, v: 2 });
  });

  test("does not delete an item that was made again", async () => {
    const { a, b } = await containers();
    await b.put({ ...key, v: 1 });
    expect(
      await loseReply(
        "a",
        () => a.delete(key, { if: Boolean }),
        () => b.put({ ...key, v: 2 }),
      ),
    ).toBe(true);
    expect(await b.get(key)).toEqual({ ...key, v: 2 });
  });

  test("says unknown when another writer has erased the evidence, and still invalidates", async () => {
    const { world, a, b } = await containers();
    await b.put({ ...key, count: 1 });
    await b.get(key);
    const writing = loseReply(
      "a",
      () => a.update(key, increment),
      () => world.outside.put({ ...key, count: 7 }),
    );
    await expect(writing).rejects.toMatchObject({ written: "unknown" });
    expect(await b.get(key)).toEqual({ ...key, count: 7 });
  });

  test.each([
    ["a conditional put", (a) => a.put(key, { if: (current) => !current }), "yes"],
    ["a put", (a) => a.put(key), "yes"],
    ["an update", (a) => a.update(key, increment), "yes"],
    ["a fenced put", (a) => a.cache.withLock("job", {}, ({ fence }) => a.put(key, { fence })), "yes"],
    ["putMany", (a) => a.putMany([key]), "unknown"],
  ])("does not let %s create again what was deleted meanwhile", async (_, create, expected) => {
    const world = await createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE });
    const isCreate = (call) => isWrite("a")(call) && call.tables.includes(world.name);
    services.table.fail("drop-reply", isCreate, { times: 1 });
    const gate = services.table.hold(isCreate, "after");
    const outcome = create(world.container("a")).then(
      () => "yes",
      ({ written }) => written,
    );
    await gate.reached;
    await world.outside.delete(key);
    gate.release();
    expect([await outcome, await world.outside.get(key)]).toEqual([expected, undefined]);
  });

  test("does not apply a write twice to an item that others replace", async () => {
    const { world, a, b } = await containers();
    await world.outside.put({ ...key, count: 1 });
    const replace = () => world.outside.put({ ...key, count: 2 }).then(() => b.update(key, increment));
    await expect(loseReply("a", () => a.update(key, increment), replace)).rejects.toMatchObject({ written: "unknown" });
    expect(await b.get(key)).toEqual({ ...key, count: 3 });
  });

  test("does not make putMany undo a later write", async () => {
    const { a, b } = await containers();
    await loseReply(
      "a",
      () => a.putMany([{ ...key, v: 1 }, { id: "b" }]),
      () => b.put({ ...key, v: 2 }),
    );
    expect(await b.getMany([key, { id: "b" }])).toEqual([{ ...key, v: 2 }, { id: "b" }]);
  });
});

test("a write that may still land is never reported as not written", async () => {
  const a = (await createWorld({ tableTimeout: "300ms" })).container("a");
  await a.put(key);
  const gate = services.table.hold("UpdateItem");
  const decisions = [increment, () => a.update({ id: "none" }, {})];
  const updating = a.update(key, (current) => decisions.shift()(current));
  await gate.reached;
  pass(300);
  await expect(updating).rejects.toMatchObject({ written: "unknown" });
  gate.release();
});

test("a write is retried through a reset and a throttle, and says no when it never got in", async () => {
  const a = (await createWorld()).container("a");
  services.table.fail("reset", isWrite("a"), { times: 1 });
  services.table.fail("throttle", isWrite("a"), { times: 1 });
  await a.put({ ...key, v: 1 });
  await expect(a.put({ ...key, text: "x".repeat(410_000) })).rejects.toMatchObject({
    code: "TABLE_REJECTED",
    written: "no",
  });
  await expect(a.put({ ...key, at: new Date() })).rejects.toMatchObject({ code: "INVALID_ITEM", written: "no" });
  services.table.fail("throttle", isWrite("a"));
  await expect(a.put({ ...key, v: 2 })).rejects.toMatchObject({ code: "UNAVAILABLE", written: "no" });
  expect(await a.get(key)).toEqual({ ...key, v: 1 });
});

test("putMany writes unprocessed items again, lets the later of two win, and invalidates once", async () => {
  const world = await createWorld();
  const a = world.container("a");
  const items = Array.from({ length: 120 }, (_, i) => ({ id: `item-${i}`, v: 1 }));
  services.table.fail("unprocessed", "BatchWriteItem", { times: 6 });
  await a.putMany([{ id: "item-0", v: 0 }, ...items]);
  expect(services.bridge.calls()).toBe(1);
  expect(await a.getMany(items)).toEqual(items);
});

test("putMany checks every item first, and invalidates what it wrote before a failure", async () => {
  const world = await createWorld();
  const a = world.container("a");
  const items = Array.from({ length: 30 }, (_, i) => ({ id: `item-${i}` }));
  await expect(a.putMany([...items, { name: "no id" }])).rejects.toMatchObject({ code: "INVALID_KEY", written: "no" });
  expect(await a.get(items[0])).toBeUndefined();
  await expect(a.putMany([...items, { id: "big", text: "x".repeat(410_000) }])).rejects.toMatchObject({
    written: "unknown",
  });
  expect(await a.get(items[0])).toEqual(items[0]);
});
