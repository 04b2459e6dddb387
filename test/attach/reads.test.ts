import { createHash } from "node:crypto";
import {
  BatchGetItemCommand,
  DynamoDBClient,
  GetItemCommand,
  QueryCommand as RawQueryCommand,
} from "@aws-sdk/client-dynamodb";
import * as lib from "@aws-sdk/lib-dynamodb";
import { expect, test, vi } from "vitest";
import { Limiter } from "../../packages/cache/src/limiter/limiter.ts";
import { allWaiting, byId, services, useServices } from "../library/world.ts";
import { attachedWorld, bodyOf, clientOf, keyOf, onTheWire, outcomeOf, replyOf } from "./world.ts";

// A load that is held at a gate keeps its claim, however long this process is paused.
vi.mock("../../packages/cache/src/coherence/limits.ts", async (original) => ({
  ...(await original()),
  CLAIM_MS: 120_000,
  CLAIM_KEPT_MS: 120_000,
}));

useServices();

const { BatchGetCommand, GetCommand, PutCommand, QueryCommand, ScanCommand } = lib;
const Key = { pk: "a", sk: 1 };

test("one load serves every container, projection and kind of get", async () => {
  const { TableName, attached, outside, calls } = await attachedWorld();
  await outside.put({ ...Key, name: "n", parts: [{ x: 1, y: 2 }, 5, { x: 3 }] });
  const [a, b] = [attached("a"), attached("b")];

  await a.documents.send(new GetCommand({ TableName, Key }));
  const projection = { ProjectionExpression: "parts[2].x, #n,parts[0].y", ExpressionAttributeNames: { "#n": "name" } };
  const { Item } = await b.documents.send(new GetCommand({ TableName, Key, ...projection }));
  const batch = { RequestItems: { [TableName]: { Keys: [keyOf("a", "1.00")], AttributesToGet: ["name"] } } };
  const { Responses } = await b.client.send(new BatchGetItemCommand(batch));

  expect(Item).toEqual({ name: "n", parts: [{ y: 2 }, { x: 3 }] });
  expect(Responses).toEqual({ [TableName]: [{ name: { S: "n" } }] });
  expect([calls("GetItem"), calls("BatchGetItem")]).toEqual([1, 0]);
  expect(b.cache.stats()).toMatchObject({ redis: 1, memory: 1, origin: 0 });
});

test("each reply is the caller's own, with the fields of the SDK's", async () => {
  const { TableName, attached, outside, partition } = await attachedWorld();
  await outside.put({ ...Key, bytes: Uint8Array.of(1), tags: new Set(["x"]), nested: { list: [1] } });
  const { client, documents } = attached("a");
  const spoil = (value) => {
    if (value instanceof Uint8Array) value.fill(9);
    else if (value instanceof Set) value.clear();
    else if (typeof value === "object") Object.assign(value, { spoiled: Object.values(value).map(spoil) });
  };
  const plain = lib.DynamoDBDocumentClient.from(services.dynamo);
  const raw = { ...partition("a"), ExpressionAttributeValues: { ":pk": { S: "a" } } };

  for (const [own, command] of [
    [client, () => new GetItemCommand({ TableName, Key: keyOf("a", 1) })],
    [client, () => new RawQueryCommand(raw)],
    [client, () => new BatchGetItemCommand({ RequestItems: { [TableName]: { Keys: [keyOf("a", 1)] } } })],
    [documents, () => new GetCommand({ TableName, Key })],
    [documents, () => new QueryCommand(partition("a"))],
    [documents, () => new BatchGetCommand({ RequestItems: { [TableName]: { Keys: [Key] } } })],
  ]) {
    const expected = await plain.send(command());
    for (let i = 0; i < 3; i++) {
      const reply = await own.send(command());
      expect(reply).toStrictEqual({ ...expected, $metadata: { ...expected.$metadata, requestId: undefined } });
      spoil(reply);
    }
  }
});

test("attributes named like an object's own machinery come back as from a plain client", async () => {
  const { TableName, attached } = await attachedWorld();
  const odd = JSON.parse('{ "__proto__": { "M": { "toAttributeValue": { "S": "x" } } }, "constructor": { "N": "1" } }');
  const { client, cache } = attached("a");
  const texts = [];
  const plain = services.optionsFor("plain").dynamo;
  for (const one of [client, plain]) {
    // This stands in for the table's reply, so that the test does not rest on how the local table stores them.
    onTheWire(one, () => replyOf(200, { Item: { ...keyOf("a", 1), ...odd } }));
  }
  for (const one of [client, client, plain]) {
    texts.push(JSON.stringify((await one.send(new GetItemCommand({ TableName, Key: keyOf("a", 1) }))).Item));
  }
  expect(texts).toEqual([texts[2], texts[2], expect.stringContaining("constructor")]);
  expect(cache.stats()).toMatchObject({ origin: 1, memory: 1 });
});

test("a document client's marshalling options and errors hold", async () => {
  const { TableName, attached, outside } = await attachedWorld();
  await outside.put({ ...Key, price: lib.NumberValue.from("0.10000000000000000001") });
  const { documents } = attached("a", { translate: { unmarshallOptions: { wrapNumbers: true } } });
  for (let i = 0; i < 2; i++) {
    const { Item } = await documents.send(new GetCommand({ TableName, Key }));
    expect(Item.price).toStrictEqual(lib.NumberValue.from("0.10000000000000000001"));
  }
  const dated = new GetCommand({ TableName, Key: { pk: new Date(), sk: 1 } });
  await expect(documents.send(dated)).rejects.toThrow("convertClassInstanceToMap");
});

test("consistent reads, costed reads, scans, indexes, ARNs and other tables reach DynamoDB each time", async () => {
  const { TableName, attached, partition } = await attachedWorld();
  const other = await services.createTable(byId);
  const { cache, documents } = attached("direct");
  const commands = [
    new GetCommand({ TableName, Key, ConsistentRead: true }),
    new GetCommand({ TableName, Key, ReturnConsumedCapacity: "TOTAL" }),
    new GetCommand({ TableName: other, Key: { id: "x" } }),
    new GetCommand({ TableName: `arn:aws:dynamodb:us-east-1:111111111111:table/${TableName}`, Key }),
    new BatchGetCommand({ RequestItems: { [TableName]: { Keys: [Key], ConsistentRead: true } } }),
    new QueryCommand({ ...partition("a"), ConsistentRead: true }),
    new QueryCommand({
      ...partition("a"),
      IndexName: "byGroup",
      KeyConditionExpression: "#g = :pk",
      ExpressionAttributeNames: { "#g": "group" },
    }),
    new ScanCommand({ TableName }),
  ];
  for (const command of [...commands, ...commands]) await outcomeOf(documents.send(command));
  expect(services.table.calls({ caller: "direct" })).toBe(2 * commands.length);
  expect(cache.stats()).toMatchObject({ memory: 0, redis: 0, loads: 0 });
});

test("a batch takes from DynamoDB only the tables that are not cached, and keeps their unprocessed keys", async () => {
  const { TableName, attached, outside, keysRead } = await attachedWorld();
  const other = await services.createTable(byId);
  const { documents } = attached("a");
  await outside.put(Key);
  await documents.send(new PutCommand({ TableName: other, Item: { id: "x" } }));
  const RequestItems = {
    [TableName]: { Keys: [Key, { pk: "a", sk: 2 }] },
    [other]: { Keys: [{ id: "x" }, { id: "y" }] },
  };
  await documents.send(new BatchGetCommand({ RequestItems }));

  services.table.fail("unprocessed", "BatchGetItem");
  expect(await documents.send(new BatchGetCommand({ RequestItems }))).toMatchObject({
    Responses: { [TableName]: [Key], [other]: [{ id: "x" }] },
    UnprocessedKeys: { [other]: { Keys: [{ id: "y" }] } },
  });
  expect(keysRead()).toBe(2);
});

test("a key that DynamoDB leaves unprocessed is never taken for absent", async () => {
  const { TableName, attached, outside } = await attachedWorld();
  const Keys = [1, 2, 3, 4].map((sk) => ({ pk: "a", sk }));
  for (const item of Keys) await outside.put(item);
  const { documents } = attached("a", { cacheOptions: { tableTimeout: "300ms" } });
  const get = () => documents.send(new BatchGetCommand({ RequestItems: { [TableName]: { Keys } } }));

  const heal = services.table.fail("unprocessed", "BatchGetItem");
  expect((await get()).UnprocessedKeys[TableName].Keys).toEqual(Keys.slice(2));
  heal();
  expect((await get()).Responses[TableName].toSorted((x, y) => x.sk - y.sk)).toEqual(Keys);
});

test("a batch that DynamoDB would refuse is refused though every key is cached", async () => {
  const { TableName, attached } = await attachedWorld();
  const { client } = attached("a");
  const keys = Array.from({ length: 101 }, (_, sk) => keyOf("a", sk));
  const batch = (Keys) => new BatchGetItemCommand({ RequestItems: { [TableName]: { Keys } } });
  await client.send(batch(keys.slice(1)));
  await client.send(batch(keys.slice(0, 1)));
  for (const Keys of [keys, [keys[1], keys[1]], []]) {
    const outcome = await outcomeOf(client.send(batch(Keys)));
    expect(outcome.name).toBe("ValidationException");
    expect(outcome).toEqual(await outcomeOf(services.dynamo.send(batch(Keys))));
  }
});

test.each(["pk = :p", "(#k=:p)", "sk >= :s and :p = #k", "(sk BETWEEN :s AND :s) And (pk\n=\t:p)"])(
  "the query %j is cached until its own partition is written",
  async (KeyConditionExpression) => {
    const { TableName, attached, calls } = await attachedWorld();
    const [a, b] = [attached("a"), attached("b")];
    const input = {
      TableName,
      KeyConditionExpression,
      ExpressionAttributeNames: KeyConditionExpression.includes("#k") ? { "#k": "pk" } : undefined,
      ExpressionAttributeValues: { ":p": "a", ...(KeyConditionExpression.includes(":s") && { ":s": 1 }) },
    };
    const items = async () => (await a.documents.send(new QueryCommand(input))).Items;
    expect(await items()).toEqual([]);
    await b.documents.send(new PutCommand({ TableName, Item: { pk: "elsewhere", sk: 1 } }));
    expect([await items(), calls("Query")]).toEqual([[], 1]);
    await b.documents.send(new PutCommand({ TableName, Item: Key }));
    expect([await items(), calls("Query")]).toEqual([[Key], 2]);
  },
);

test("on a table without a sort key, a query and an item follow the same write", async () => {
  const { TableName, attached } = await attachedWorld({}, byId);
  const [a, b] = [attached("a"), attached("b")];
  const query = { TableName, KeyConditionExpression: "id = :id", ExpressionAttributeValues: { ":id": "[Q" } };
  for (const Item of [1, 2].map((v) => ({ id: "[Q", v }))) {
    await b.documents.send(new PutCommand({ TableName, Item }));
    expect((await a.documents.send(new QueryCommand(query))).Items).toEqual([Item]);
    expect((await a.documents.send(new GetCommand({ TableName, Key: { id: "[Q" } }))).Item).toEqual(Item);
  }
});

test("a load that fails is retried as the SDK retries, and throws the SDK's error", async () => {
  const { TableName, attached, calls } = await attachedWorld();
  const get = (client) => outcomeOf(client.send(new GetItemCommand({ TableName, Key: keyOf("a", 1) })));
  services.table.fail("error", { table: TableName });
  const expected = await get(services.optionsFor("plain").dynamo);
  const attempts = calls();
  expect(await get(attached("a").client)).toEqual({ ...expected, name: "InternalServerError" });
  expect(calls()).toBe(2 * attempts);
});

test("a container that waits on others' failing loads reads the table itself", async () => {
  const { TableName, tables, outside, ...world } = await attachedWorld();
  await outside.put(Key);
  const containers = ["a", "b", "c"].map((caller) => {
    // One try each, since a later one might find what the third has stored by then.
    const client = clientOf(DynamoDBClient, { maxAttempts: 1 }, caller);
    const cache = world.cache(caller);
    return { cache, documents: lib.DynamoDBDocumentClient.from(cache.attach(client, { tables })) };
  });
  const [first, ...waiters] = containers;
  const get = ({ documents }) => outcomeOf(documents.send(new GetCommand({ TableName, Key })));
  const gate = services.table.hold({ table: TableName });
  // Two containers fail, whichever comes second, and the third is told so.
  const failing = new Set();
  services.table.intercept(({ tables, caller }) => {
    if (!tables.includes(TableName)) return undefined;
    if (failing.size < 2) failing.add(caller);
    return failing.has(caller) ? "error" : undefined;
  });

  const reads = [get(first)];
  await gate.reached;
  reads.push(...waiters.map(get));
  await allWaiting(waiters.map(({ cache }) => cache));
  gate.release();
  const results = (await Promise.all(reads)).map(({ name, output }) => name ?? output.Item.pk);
  expect(results.sort()).toEqual(["InternalServerError", "InternalServerError", "a"]);
});

test("an abort fails that call as the SDK does, and not one that shares its load", async () => {
  const { TableName, attached, outside } = await attachedWorld();
  await outside.put(Key);
  const { documents } = attached("a");
  const get = (abortSignal) => documents.send(new GetCommand({ TableName, Key }), { abortSignal });
  const controller = new AbortController();
  const gate = services.table.hold({ table: TableName });
  const [aborted, patient] = [get(controller.signal), get(new AbortController().signal)];
  await gate.reached;
  controller.abort();

  await expect(aborted).rejects.toMatchObject({ name: "AbortError" });
  gate.release();
  expect((await patient).Item).toEqual(Key);
  await expect(get(controller.signal)).rejects.toMatchObject({ name: "AbortError" });
});

test.each([
  ["its requestTimeout", { requestTimeout: 50 }, "2m"],
  ["tableTimeout", {}, "200ms"],
])("a call that has joined a hung load sends its own request after %s", async (_, options, tableTimeout) => {
  const { TableName, attached, outside } = await attachedWorld();
  await outside.put(Key);
  const { documents } = attached("a", { cacheOptions: { tableTimeout } });
  const get = (options) => documents.send(new GetCommand({ TableName, Key }), options);
  const sent = [];
  services.table.intercept(({ body }) => void sent.push(body));
  const gate = services.table.hold({ table: TableName });
  const first = get({});
  await gate.reached;

  expect((await get(options)).Item).toEqual(Key);
  // A load would ask for a consistent read.
  expect(sent).toContainEqual({ TableName, Key: keyOf("a", 1) });
  gate.release();
  expect((await first).Item).toEqual(Key);
});

test("a load that hangs ends with its caller's requestTimeout, after the SDK's retries", async () => {
  const { TableName, attached } = await attachedWorld();
  services.table.fail("hang", { table: TableName });
  const outcomes = [];
  for (const client of [services.optionsFor("plain").dynamo, attached("a").client]) {
    client.config.requestHandler.updateHttpClientConfig("throwOnRequestTimeout", true);
    const sending = client.send(new GetItemCommand({ TableName, Key: keyOf("a", 1) }), { requestTimeout: 100 });
    outcomes.push(await outcomeOf(sending));
  }
  expect(outcomes).toEqual([expect.objectContaining({ name: "TimeoutError" }), outcomes[0]]);
});

test("a load is signed for its own body", async () => {
  const { TableName, attached } = await attachedWorld();
  const { client, documents } = attached("a");
  const sent = [];
  onTheWire(client, (request, send) => sent.push(request) && send());
  await documents.send(new GetCommand({ TableName, Key: { pk: "é", sk: 1 }, ProjectionExpression: "v" }));

  const [{ headers, ...load }] = sent;
  expect(JSON.parse(bodyOf(load))).toEqual({ TableName, Key: keyOf("é", 1), ConsistentRead: true });
  const { "x-amz-content-sha256": digest, ...others } = headers;
  expect(digest).toBe(createHash("sha256").update(bodyOf(load)).digest("hex"));
  const signingDate = headers["x-amz-date"].replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:");
  const signed = await (await client.config.signer()).sign({ ...load, headers: others }, { signingDate });
  expect(signed.headers).toEqual(headers);
});

test("past the load budget, and without Redis, a read goes to the table", async () => {
  const { TableName, attached, outside, partition } = await attachedWorld();
  await outside.put(Key);
  const [cutOff, overBudget] = [attached("cut-off"), attached("over-budget")];
  async function expectItem({ documents }) {
    expect((await documents.send(new GetCommand({ TableName, Key }))).Item).toEqual(Key);
    expect((await documents.send(new QueryCommand(partition("a")))).Items).toEqual([Key]);
  }
  services.bridge.cutOff("cut-off", "reset");
  await expectItem(cutOff);
  const take = vi.spyOn(Limiter.prototype, "take").mockResolvedValue({ allowed: false });
  await expectItem(overBudget);
  expect([take.mock.calls.length, overBudget.cache.stats().loads]).toEqual([2, 0]);
});
