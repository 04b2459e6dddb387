import * as sdk from "@aws-sdk/client-dynamodb";
import * as lib from "@aws-sdk/lib-dynamodb";
import { expect, test, vi } from "vitest";
import { Clock } from "../../packages/cache/src/clock.ts";
import { eventually, services, useServices } from "../library/world.ts";
import { accessDenied, attachedWorld, byPartition, keyOf, onTheWire, outcomeOf, replyOf } from "./world.ts";

useServices();

const { BatchWriteCommand, GetCommand, PutCommand, QueryCommand } = lib;
const Key = { pk: "a", sk: 1 };

/** Two containers, of which the reader has cached version 1 as an item and in a query. */
async function warmWorld(writerOptions = {}, shared = {}) {
  const world = await attachedWorld(shared);
  const { TableName, partition } = world;
  await world.outside.put({ ...Key, v: 1 });
  const [reader, writer] = [world.attached("reader"), world.attached("writer", writerOptions)];
  const versions = async ({ documents } = reader) => [
    (await documents.send(new GetCommand({ TableName, Key }))).Item?.v,
    (await documents.send(new QueryCommand(partition("a")))).Items[0]?.v,
  ];
  expect(await versions()).toEqual([1, 1]);
  const put = (v, more = {}) => writer.documents.send(new PutCommand({ TableName, Item: { ...Key, v }, ...more }));
  return { ...world, reader, writer, versions, put };
}

/** The local table has neither PartiQL nor ARNs, so this answers writes in its place. */
function answerWrites({ client }) {
  const KeySchema = [
    { AttributeName: "pk", KeyType: "HASH" },
    { AttributeName: "sk", KeyType: "RANGE" },
  ];
  onTheWire(client, () => replyOf(200, { Table: { KeySchema } }));
}

test.each(["GetItem", "Query"])("late fill: a %s that read before a write is not kept after it", async (operation) => {
  const { TableName, partition, reader, attached, put } = await warmWorld();
  const read = async ({ documents }) =>
    operation === "Query"
      ? (await documents.send(new QueryCommand(partition("a")))).Items[0].v
      : (await documents.send(new GetCommand({ TableName, Key }))).Item.v;
  await put(2);
  const gate = services.table.hold({ operation, table: TableName }, "after");
  const slow = read(reader);
  await gate.reached;
  await put(3);

  const latecomer = attached("latecomer");
  const begunAfter = [read(reader), read(latecomer)];
  // A write voids an item's claim, but a query's stands, so there the latecomer waits for the old load.
  await eventually(() => expect(latecomer.cache.events.map(({ type }) => type).join()).toMatch(/claim-wait|load/));
  gate.release();
  expect(await Promise.all([slow, ...begunAfter])).toEqual([2, 3, 3]);
  expect([await read(reader), await read(attached("newcomer"))]).toEqual([3, 3]);
});

test("what is read while a write is on its way is not kept after it", async () => {
  const { versions, put } = await warmWorld();
  const gate = services.table.hold("PutItem");
  const writing = put(2);
  await gate.reached;
  expect(await versions()).toEqual([1, 1]);
  gate.release();
  await writing;
  expect(await versions()).toEqual([2, 2]);
});

test("the stream invalidates items and queries after a write from elsewhere", async () => {
  const { TableName, cache, outside, versions } = await warmWorld();
  await outside.put({ ...Key, v: 2 });
  expect(await versions()).toEqual([1, 1]);
  const mapping = services.connectStream(TableName, cache("stream").streamHandler());
  await eventually(async () => expect(await versions()).toEqual([2, 2]));
  await outside.put({ pk: "a", sk: 0, v: "new" });
  await eventually(async () => expect(await versions()).toEqual([2, "new"]));
  await mapping.stop();
});

test("a write whose replies are all lost invalidates, and throws the SDK's error", async () => {
  const { versions, put } = await warmWorld();
  services.table.fail("drop-reply", "PutItem");
  await expect(put(2)).rejects.toMatchObject({ code: "ECONNRESET", $metadata: { attempts: 4 } });
  expect(await versions()).toEqual([2, 2]);
});

test("a write that fails its condition against its own first attempt invalidates", async () => {
  const { versions, put } = await warmWorld();
  services.table.fail("drop-reply", "PutItem", { times: 1 });
  const guarded = put(2, { ConditionExpression: "v = :v", ExpressionAttributeValues: { ":v": 1 } });
  await expect(guarded).rejects.toBeInstanceOf(sdk.ConditionalCheckFailedException);
  expect(await versions()).toEqual([2, 2]);
});

test("a write that is tried three times invalidates once", async () => {
  const { versions, put } = await warmWorld({}, { retryQueueUrl: services.env.UNSTALE_RETRY_QUEUE_URL });
  services.table.fail("drop-reply", "PutItem", { times: 2 });
  expect((await put(2)).$metadata.attempts).toBe(3);
  expect([await versions(), services.queue.calls({ caller: "writer" })]).toEqual([[2, 2], 1]);
});

test("middleware that reads after its write sees it", async () => {
  const { writer, versions, put } = await warmWorld();
  let seen;
  const readAfter = (next) => async (call) => {
    const result = await next(call);
    seen = await versions();
    return result;
  };
  writer.client.middlewareStack.add(readAfter, { step: "deserialize", priority: "low" });
  await put(2);
  expect(seen).toEqual([2, 2]);
});

test("a write that middleware sends some other way invalidates", async () => {
  const { writer, outside, versions, put } = await warmWorld();
  writer.client.middlewareStack.add(() => async (call) => ({ output: await outside.put(call.input.Item) }));
  await put(2);
  expect(await versions()).toEqual([2, 2]);
});

/** Refuses these operations, as IAM would. */
function deny({ client }, operations: string[]) {
  const refused = (request) => operations.includes(request.headers["x-amz-target"].split(".")[1]);
  onTheWire(client, (request, send) => (refused(request) ? accessDenied() : send()));
}

const keyErrors = ({ cache }) => cache.events.filter(({ type }) => type === "error").map(({ error }) => error.message);

test.each([
  [["pk"], [], 'but its key is ["pk","sk"]'],
  [["sk", "pk"], [], 'but its key is ["pk","sk"]'],
  [["pk", "v"], [], 'but its key is ["pk","sk"]'],
  [["id"], [], 'but its key is ["pk","sk"]'],
  [["pk"], ["DescribeTable"], "did not confirm the key"],
  [["pk", "v"], ["DescribeTable"], "did not confirm the key"],
  [["sk", "pk"], ["DescribeTable"], undefined],
  [["pk", "sk"], ["DescribeTable", "GetItem"], "allow dynamodb:DescribeTable"],
])("a writer with key %j that is denied %j leaves no reader stale", async (key, denied, told) => {
  const { TableName, attached, versions } = await warmWorld();
  const writer = attached("odd", { tables: { [TableName]: { key } } });
  deny(writer, denied);
  await writer.documents.send(new PutCommand({ TableName, Item: { ...Key, v: 2 } }));
  expect(await versions()).toEqual([2, 2]);
  await writer.documents.send(new lib.DeleteCommand({ TableName, Key }));
  expect(await versions()).toEqual([undefined, undefined]);
  expect(keyErrors(writer)).toEqual(told ? [expect.stringContaining(told)] : []);
});

test.each([[[]], [["DescribeTable"]]])(
  "a right key is checked once and clears nothing, when denied %j",
  async (denied) => {
    const { TableName, writer, outside, versions } = await warmWorld();
    deny(writer, denied);
    await outside.put({ ...Key, v: 2 });
    for (const sk of [1, 2]) await writer.documents.send(new PutCommand({ TableName, Item: { pk: "b", sk } }));
    expect(await versions()).toEqual([1, 1]);
    expect([services.table.calls({ caller: "writer", table: TableName }), keyErrors(writer)]).toEqual([3, []]);
  },
);

test("a first write that fails while DynamoDB is down does not clear the table", async () => {
  const { TableName, writer, versions } = await warmWorld();
  services.table.fail("error", { table: TableName });
  await expect(writer.documents.send(new PutCommand({ TableName, Item: { pk: "b", sk: 1 } }))).rejects.toThrow();
  expect(await versions()).toEqual([1, 1]);
});

test.each([
  [["pk"], 1],
  [["sk", "pk"], 0],
  [["id", "at"], 1],
])("a reader with key %j is never stale", async (key, told) => {
  const { TableName, attached, versions, writer } = await warmWorld();
  const reader = attached("odd", { tables: { [TableName]: { key } } });
  const exact = new QueryCommand({
    TableName,
    KeyConditionExpression: "sk = :sk AND pk = :pk",
    ExpressionAttributeValues: { ":pk": "a", ":sk": 1 },
  });
  const table = writer.cache.table({ name: TableName, key: ["pk", "sk"] });
  for (const v of [2, 3]) {
    await table.put({ ...Key, v });
    expect([...(await versions(reader)), (await reader.documents.send(exact)).Items[0].v]).toEqual([v, v, v]);
  }
  expect(keyErrors(reader)).toEqual(Array(told).fill(expect.stringContaining("consists of pk and sk")));
});

test("a get by the wrong names of a wrong key is refused, though their values match an entry", async () => {
  const { TableName, attached } = await warmWorld();
  const { documents } = attached("odd", { tables: { [TableName]: { key: ["a", "b"] } } });
  const outcome = await outcomeOf(documents.send(new GetCommand({ TableName, Key: { a: "a", b: 1 } })));
  expect(outcome.name).toBe("ValidationException");
});

test("a partly processed batch invalidates, and reports what is left", async () => {
  const { TableName, writer, versions } = await warmWorld();
  services.table.fail("unprocessed", "BatchWriteItem");
  const requests = [{ PutRequest: { Item: { ...Key, v: 2 } } }, { DeleteRequest: { Key: { pk: "b", sk: 1 } } }];
  const reply = await writer.documents.send(new BatchWriteCommand({ RequestItems: { [TableName]: requests } }));
  expect(reply.UnprocessedItems).toEqual({ [TableName]: requests.slice(1) });
  expect(await versions()).toEqual([2, 2]);
});

test("a writer that cannot reach Redis returns normally, and is seen", async () => {
  const { versions, put, writer } = await warmWorld({}, { trust: "300ms" });
  services.bridge.cutOff("writer", "reset");
  await put(2);
  expect(writer.cache.events).toContainEqual({ type: "outbox" });
  expect(await versions()).toEqual([2, 2]);
});

test("a stored write that can tell neither Redis nor the control table throws, and is not sent again", async () => {
  const { put, outside, calls } = await warmWorld();
  await put(1);
  services.table.resetCounts();
  services.bridge.cutOff("writer", "reset");
  // The SDK retries an error whose cause is a reset.
  services.table.fail("reset", { caller: "writer", table: services.env.UNSTALE_CONTROL_TABLE });
  await expect(put(2)).rejects.toMatchObject({ code: "INVALIDATION_FAILED", written: "yes" });
  expect([(await outside.get(Key)).v, calls("PutItem")]).toEqual([2, 1]);
});

test("a misspelt control table refuses each write before it is sent, and the SDK does not try again", async () => {
  const { TableName, attached, calls } = await attachedWorld({ controlTable: "contorl" });
  // A first write waits only briefly for the control table, and goes ahead if that is slow.
  vi.spyOn(Clock.prototype, "within").mockImplementation((_ms, work) => work);
  const { documents } = attached("a");
  for (const _ of [1, 2]) {
    await expect(documents.send(new PutCommand({ TableName, Item: Key }))).rejects.toMatchObject({
      name: "UnstaleError",
      code: "INVALID_OPTION",
      written: "no",
      message: expect.stringContaining("contorl"),
      $metadata: { attempts: 1 },
    });
  }
  expect(calls()).toBe(0);
});

test("with wait: false a write returns within the lease, and its own container sees it", async () => {
  const { writer, versions, put } = await warmWorld({ wait: false }, { lease: "5m", trust: "10m" });
  expect(await versions(writer)).toEqual([1, 1]);
  await put(2);
  expect(await versions(writer)).toEqual([2, 2]);
});

test("a write queues its second invalidation unless a stream will", async () => {
  const { TableName, tables, attached } = await attachedWorld({ retryQueueUrl: services.env.UNSTALE_RETRY_QUEUE_URL });
  const streamed = attached("streamed", { tables: { [TableName]: { ...tables[TableName], stream: true } } });
  for (const { documents } of [streamed, attached("alone")])
    await documents.send(new PutCommand({ TableName, Item: Key }));
  expect(["streamed", "alone"].map((caller) => services.queue.calls({ caller }))).toEqual([0, 1]);
});

test.each([
  ["a statement", (name) => new lib.ExecuteStatementCommand({ Statement: ` update "${name}" SET v = 2` })],
  [
    "a batch of statements",
    (name) => new sdk.BatchExecuteStatementCommand({ Statements: [{ Statement: `DELETE FROM "${name}"` }] }),
  ],
  [
    "a transaction of statements",
    (name) =>
      new lib.ExecuteTransactionCommand({
        TransactStatements: [
          { Statement: 'UPDATE "other" SET v = 2' },
          { Statement: `INSERT INTO "${name}" VALUE {}` },
        ],
      }),
  ],
  [
    "a write through an ARN",
    (name) => new PutCommand({ TableName: `arn:aws:dynamodb:us-east-1:111111111111:table/${name}`, Item: Key }),
  ],
  [
    "a key that is oddly written",
    (TableName) => new sdk.DeleteItemCommand({ TableName, Key: { pk: { S: "a" }, sk: { N: 1 } } }),
  ],
])("%s invalidates", async (_, command) => {
  const { TableName, writer, outside, versions } = await warmWorld();
  await outside.put({ ...Key, v: 2 });
  answerWrites(writer);
  await writer.documents.send(command(TableName));
  expect(await versions()).toEqual([2, 2]);
});

test("a SELECT, a statement on another table and an invalid write clear nothing", async () => {
  const { TableName, writer, outside, versions } = await warmWorld();
  await outside.put({ ...Key, v: 2 });
  const keyless = await outcomeOf(writer.client.send(new sdk.PutItemCommand({ TableName, Item: { v: { N: "1" } } })));
  expect(keyless.name).toBe("ValidationException");
  answerWrites(writer);
  for (const Statement of [`\n Select * FROM "${TableName}"`, `DELETE FROM "${TableName}_old"`]) {
    await writer.client.send(new sdk.ExecuteStatementCommand({ Statement }));
  }
  expect(await versions()).toEqual([1, 1]);
});

test("a table that is deleted and made again starts empty", async () => {
  const { TableName, reader, writer, versions } = await warmWorld();
  await writer.client.send(new sdk.DeleteTableCommand({ TableName }));
  const get = () => reader.client.send(new sdk.GetItemCommand({ TableName, Key: keyOf("a", 1) }));
  await expect(get()).rejects.toBeInstanceOf(sdk.ResourceNotFoundException);
  await services.createTable({ ...byPartition, name: TableName });
  expect(await versions()).toEqual([undefined, undefined]);
});

test("cache.table shares its entries, its writes and its `invalidates` with an attached client", async () => {
  const { TableName, reader, writer, versions, put, calls, outside, partition } = await warmWorld();
  const options = { name: TableName, key: ["pk", "sk"], invalidates: ({ pk }) => [`total/${pk}`] };
  const [table, ownTable] = [writer.cache.table(options), reader.cache.table(options)];
  const totals = reader.cache.loader({
    name: "totals",
    tags: ["total/a"],
    load: async () => (await outside.get(Key)).v,
  });
  expect([await ownTable.get(Key), calls("GetItem")]).toEqual([{ ...Key, v: 1 }, 1]);
  expect(await totals.get("a")).toBe(1);

  await put(2);
  expect([await totals.get("a"), (await ownTable.get(Key)).v, ...(await versions())]).toEqual([2, 2, 2, 2]);

  await table.put({ ...Key, v: 3 });
  expect((await ownTable.get(Key)).v).toBe(3);
  expect(await outside.get(Key)).toHaveProperty("_unstale");
  expect((await reader.documents.send(new GetCommand({ TableName, Key }))).Item).toEqual({ ...Key, v: 3 });
  expect((await reader.documents.send(new QueryCommand(partition("a")))).Items).toEqual([{ ...Key, v: 3 }]);
});

test("a table's invalidate and clear reach an attached client's items and queries", async () => {
  const { TableName, writer, outside, versions } = await warmWorld();
  const table = writer.cache.table({ name: TableName, key: ["pk", "sk"] });
  await outside.put({ ...Key, v: 2 });
  await table.invalidate(Key);
  expect(await versions()).toEqual([2, 2]);
  await outside.put({ ...Key, v: 3 });
  await table.clear();
  expect(await versions()).toEqual([3, 3]);
});
