import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { startServices } from "../index.ts";

const services = await startServices();
const { table } = services;
const { region, credentials } = services.dynamo.config;
const dynamo = new DynamoDB({ endpoint: table.url, region, credentials, maxAttempts: 1 });
const shape = { fields: { id: "string" }, primaryIndex: { hashKey: "id" } } as const;
let TableName: string;

const key = (id: string) => ({ id: { S: id } });
const put = (id: string, more = {}) => dynamo.putItem({ TableName, Item: { ...key(id), ...more } });
const get = async (id: string) => (await dynamo.getItem({ TableName, Key: key(id), ConsistentRead: true })).Item;
const add = (id: string, amount: number | string, more = {}) => ({
  TableName,
  Key: key(id),
  UpdateExpression: "ADD n :amount",
  ExpressionAttributeValues: { ":amount": { N: String(amount) } },
  ...more,
});
const events = async () => (await table.streams.read(TableName)).map(({ eventName }) => eventName);

afterAll(() => services.stop());
beforeEach(async () => {
  services.heal();
  table.resetCounts();
  TableName = await services.createTable({ ...shape, stream: "new-and-old-images", ttl: "expiresAt" });
});

describe("the stream", () => {
  test.each([
    ["keys-only", [[], [], []]],
    ["new-image", [["NewImage"], ["NewImage"], []]],
    ["old-image", [[], ["OldImage"], ["OldImage"]]],
    ["new-and-old-images", [["NewImage"], ["NewImage", "OldImage"], ["OldImage"]]],
  ] as const)("with the view %s holds its images and no others", async (stream, images) => {
    TableName = await services.createTable({ ...shape, stream });
    await put("a");
    await dynamo.updateItem(add("a", 1));
    await dynamo.batchWriteItem({ RequestItems: { [TableName]: [{ DeleteRequest: { Key: key("a") } }] } });
    const records = await table.streams.read(TableName);
    expect(await events()).toEqual(["INSERT", "MODIFY", "REMOVE"]);
    expect(records.map(({ dynamodb }) => Object.keys(dynamodb).filter((name) => name.endsWith("Image")))).toEqual(
      images,
    );
    expect(records[2].dynamodb).toMatchObject({ Keys: key("a"), SequenceNumber: expect.stringMatching(/^\d{21}$/) });
  });

  test("has no record of a write that changed nothing", async () => {
    await put("a", { tags: { SS: ["x", "y"] }, n: { N: "1" } });
    await put("a", { n: { N: "1.0" }, tags: { SS: ["y", "x"] } });
    await dynamo.updateItem(add("a", 0));
    await dynamo.deleteItem({ TableName, Key: key("absent") });
    expect(await events()).toEqual(["INSERT"]);
  });

  test("shows an expired item as removed by DynamoDB", async () => {
    await put("old", { expiresAt: { N: String(Math.floor(Date.now() / 1000) - 1) } });
    await put("young", { expiresAt: { N: "9999999999" } });
    await put("lasting");
    await table.expire();
    expect((await table.streams.read(TableName)).slice(3)).toMatchObject([
      { eventName: "REMOVE", dynamodb: { Keys: key("old") }, userIdentity: { principalId: "dynamodb.amazonaws.com" } },
    ]);
    expect(await get("old")).toBeUndefined();
  });
});

describe("a transaction", () => {
  test("that fails stores nothing, and gives a reason for each entry", async () => {
    await put("a", { n: { N: "1" } });
    const check = { ConditionExpression: "attribute_not_exists(id)", ReturnValuesOnConditionCheckFailure: "ALL_OLD" };
    const TransactItems = [{ Update: add("b", 1) }, { ConditionCheck: { TableName, Key: key("a"), ...check } }];
    await expect(dynamo.transactWriteItems({ TransactItems })).rejects.toMatchObject({
      name: "TransactionCanceledException",
      CancellationReasons: [{ Code: "None" }, { Code: "ConditionalCheckFailed", Item: { n: { N: "1" } } }],
    });
    await expect(dynamo.updateItem(add("a", 1, check))).rejects.toMatchObject({ Item: { n: { N: "1" } } });
    expect([await get("b"), await events()]).toEqual([undefined, ["INSERT"]]);
  });

  test("runs once for a token, although its reply was lost", async () => {
    const request = { ClientRequestToken: TableName, TransactItems: [{ Update: add("a", 1) }] };
    table.fail("drop-reply", "TransactWriteItems", { times: 1 });
    await expect(dynamo.transactWriteItems(request)).rejects.toThrow();
    await dynamo.transactWriteItems(request);
    expect((await get("a")).n.N).toBe("1");
    const other = dynamo.transactWriteItems({ ...request, TransactItems: [{ Update: add("a", 2) }] });
    await expect(other).rejects.toMatchObject({ name: "IdempotentParameterMismatchException" });
  });

  test("is never seen half done, and loses no concurrent write", async () => {
    await Promise.all([put("a", { n: { N: "0" } }), put("b", { n: { N: "0" } })]);
    const gets = ["a", "b"].map((id) => ({ Get: { TableName, Key: key(id) } }));
    const worker = async () => {
      for (let round = 0; round < 5; round++) {
        await dynamo.transactWriteItems({ TransactItems: [{ Update: add("a", -1) }, { Update: add("b", 1) }] });
        await dynamo.updateItem(add("a", 1, { UpdateExpression: "ADD plain :amount" }));
        const [a, b] = (await dynamo.transactGetItems({ TransactItems: gets })).Responses;
        expect(Number(a.Item.n.N) + Number(b.Item.n.N)).toBe(0);
      }
    };
    await Promise.all(Array.from({ length: 8 }, worker));
    expect(await get("a")).toMatchObject({ n: { N: "-40" }, plain: { N: "40" } });
  });

  test("can be made to conflict", async () => {
    table.fail("conflict");
    await expect(dynamo.transactWriteItems({ TransactItems: [{ Update: add("a", 1) }] })).rejects.toMatchObject({
      CancellationReasons: [{ Code: "TransactionConflict" }],
    });
    await expect(put("a")).rejects.toMatchObject({ name: "TransactionConflictException" });
  });
});

describe("values", () => {
  const bytes = (...values: number[]) => Uint8Array.from(values);
  const digits = "1234567890123456789012345678901234567";

  test.each([
    [
      "v = :v",
      { L: [{ M: { a: { SS: ["x", "y"] } } }] },
      { L: [{ M: { a: { SS: ["y", "x"] } } }] },
      { L: [{ M: {} }] },
    ],
    ["v = :v", { M: { a: { N: "1.0" }, b: { NULL: true } } }, { M: { b: { NULL: true }, a: { N: "1" } } }, { M: {} }],
    ["v = :v", { NS: ["1", "2"] }, { NS: ["2.0", "1"] }, { NS: ["1"] }],
    ["v = :v", { N: `${digits}8` }, { N: `${digits}8` }, { N: `${digits}9` }],
    ["v <> :v", { L: [{ S: "a" }] }, { L: [{ S: "b" }] }, { L: [{ S: "a" }] }],
    ["v IN (:v)", { M: {} }, { M: {} }, { L: [] }],
    ["contains(v, :v)", { BS: [bytes(255)] }, { B: bytes(255) }, { B: bytes(254) }],
    ["begins_with(v, :v)", { B: bytes(255, 1) }, { B: bytes(255) }, { B: bytes(254) }],
  ])("%s on %j holds in a condition and a filter", async (expression, stored, passing, failing) => {
    await put("a", { v: stored });
    for (const [value, count] of [
      [failing, 0],
      [passing, 1],
    ]) {
      const request = { TableName, ExpressionAttributeValues: { ":v": value } };
      expect((await dynamo.scan({ ...request, FilterExpression: expression })).Count).toBe(count);
      await dynamo.deleteItem({ ...request, Key: key("a"), ConditionExpression: expression }).catch(() => {});
      expect((await dynamo.scan({ TableName })).Count).toBe(1 - count);
    }
  });

  test("a sum keeps 38 digits, and more are refused", async () => {
    await dynamo.updateItem(add("a", `${digits}8`));
    await dynamo.updateItem(add("a", 1));
    expect((await get("a")).n.N).toBe(`${digits}9`);
    await expect(dynamo.updateItem(add("a", "0.5"))).rejects.toThrow("38 significant digits");
  });

  test("an item's size is counted in bytes", async () => {
    await expect(put("a", { text: { S: "é".repeat(210_000) } })).rejects.toThrow("maximum allowed size");
  });

  test("number and binary keys work, and an index follows its table", async () => {
    TableName = await services.createTable({
      fields: { n: "number", b: "binary", group: "string" },
      primaryIndex: { hashKey: "n", rangeKey: "b" },
      globalIndexes: { byGroup: { hashKey: "group" } },
    });
    await dynamo.putItem({ TableName, Item: { n: { N: "1.0" }, b: { B: bytes(255) }, group: { S: "old" } } });
    await dynamo.putItem({ TableName, Item: { n: { N: "1e0" }, b: { B: bytes(255) }, group: { S: "new" } } });
    expect((await dynamo.scan({ TableName, IndexName: "byGroup" })).Items).toMatchObject([{ group: { S: "new" } }]);
  });
});

describe("faults and counts", () => {
  test("half of a batch is left unprocessed, and only the rest is counted as read", async () => {
    table.fail("unprocessed", { table: TableName });
    const puts = ["a", "b"].map((id) => ({ PutRequest: { Item: key(id) } }));
    const written = await dynamo.batchWriteItem({ RequestItems: { [TableName]: puts } });
    expect(written.UnprocessedItems).toEqual({ [TableName]: [puts[1]] });
    const read = await dynamo.batchGetItem({ RequestItems: { [TableName]: { Keys: [key("a"), key("b")] } } });
    expect([read.Responses[TableName], read.UnprocessedKeys[TableName].Keys]).toEqual([[key("a")], [key("b")]]);
    expect(await get("b")).toBeUndefined();
    expect([table.calls(), table.keysRead({ table: TableName }), table.keysRead("GetItem")]).toEqual([3, 2, 1]);
  });

  test("the write cap throttles one item and not its neighbour", async () => {
    table.maxItemWritesPerSecond = 2;
    const outcomes = await Promise.allSettled([...Array.from({ length: 10 }, () => put("hot")), put("cold")]);
    expect(outcomes.map(({ reason }) => reason?.name)).toContain("ProvisionedThroughputExceededException");
    expect(await get("cold")).toEqual(key("cold"));
  });
});

test("a table that exists gains a new global index, with the items that fit it", async () => {
  await Promise.all([put("early", { kind: { S: "tea" } }), put("unfit", { kind: { N: "1" } }), put("without")]);
  const indexed = { fields: { id: "string", kind: "string" }, globalIndexes: { byKind: { hashKey: "kind" } } } as const;
  await services.createTable({ ...shape, ...indexed, name: TableName });
  await put("late", { kind: { S: "tea" } });
  const { Items } = await dynamo.scan({ TableName, IndexName: "byKind" });
  expect(Items.map(({ id }) => id.S).sort()).toEqual(["early", "late"]);
});

test("an expression may have 4 KB, alone, in a transaction or in a batch", async () => {
  const update = (bytes) => add("a", 1, { ConditionExpression: "attribute_not_exists(b)".padEnd(bytes) });
  await dynamo.updateItem(update(4096));
  const RequestItems = { [TableName]: { Keys: [key("a")], ProjectionExpression: "n".padEnd(4097) } };
  for (const call of [
    () => dynamo.updateItem(update(4097)),
    () => dynamo.transactWriteItems({ TransactItems: [{ Update: update(4097) }] }),
    () => dynamo.batchGetItem({ RequestItems }),
  ]) {
    await expect(call()).rejects.toThrow("Expression size has exceeded");
  }
});

test("a global index lags by indexLagMs and keeps the order of writes, and a local one does not lag", async () => {
  TableName = await services.createTable({
    fields: { id: "string", at: "number", group: "string" },
    primaryIndex: { hashKey: "id", rangeKey: "at" },
    globalIndexes: { global: { hashKey: "group" } },
    localIndexes: { local: { rangeKey: "group" } },
  });
  const move = (group) => put("a", { at: { N: "1" }, group: { S: group } });
  const groups = async (IndexName) => (await dynamo.scan({ TableName, IndexName })).Items.map(({ group }) => group.S);
  await move("first");
  table.indexLagMs = Infinity;
  await move("second");
  expect([await groups("global"), await groups("local")]).toEqual([["first"], ["second"]]);
  table.indexLagMs = 0;
  await move("third");
  expect(await groups("global")).toEqual(["third"]);

  table.indexLagMs = 100;
  const startedAt = performance.now();
  await move("fourth");
  await expect.poll(() => groups("global"), { interval: 10 }).toEqual(["fourth"]);
  expect(performance.now() - startedAt).toBeGreaterThanOrEqual(100);
});
