import { execFileSync } from "node:child_process";
import { DynamoDB, DynamoDBClient, GetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument, DynamoDBDocumentClient, GetCommand, PutCommand, paginateQuery } from "@aws-sdk/lib-dynamodb";
import { expect, test } from "vitest";
import { byId, services, useServices } from "../library/world.ts";
import { attachedWorld, clientOf, countScripts, keyOf } from "./world.ts";

useServices();

const Key = { pk: "a", sk: 1 };

test.each([
  ["the client, before its document client is made", ["client", "make"]],
  ["the client, after its document client is made", ["make", "client"]],
  ["the document client", ["make", "documents"]],
  ["both, twice", ["client", "make", "documents", "client", "documents"]],
])("attaching %s covers both, once", async (_, steps) => {
  const { TableName, tables, calls, ...world } = await attachedWorld();
  const cache = world.cache("a");
  const clients = { client: clientOf(DynamoDBClient) };
  for (const step of steps) {
    if (step === "make") clients.documents = DynamoDBDocumentClient.from(clients.client);
    else expect(cache.attach(clients[step], { tables })).toBe(clients[step]);
  }
  for (const v of [1, 2]) {
    await clients.documents.send(new PutCommand({ TableName, Item: { ...Key, v } }));
    expect((await clients.documents.send(new GetCommand({ TableName, Key }))).Item.v).toBe(v);
    expect((await clients.client.send(new GetItemCommand({ TableName, Key: keyOf("a", 1) }))).Item.v.N).toBe(`${v}`);
  }
  expect(calls("GetItem")).toBe(2);
  expect(cache.stats()).toMatchObject({ origin: 2, memory: 2 });
});

test("a second call adds tables", async () => {
  const { TableName, attached } = await attachedWorld();
  const other = await services.createTable(byId);
  const { cache, documents } = attached("a");
  cache.attach(documents, { tables: { [other]: { key: ["id"] } } });
  await documents.send(new GetCommand({ TableName, Key }));
  await documents.send(new GetCommand({ TableName: other, Key: { id: "x" } }));
  expect(cache.stats().origin).toBe(2);
});

test("the aggregated classes, callbacks and paginators are cached", async () => {
  const { TableName, tables, partition, calls, ...world } = await attachedWorld();
  const client = world.cache("a").attach(clientOf(DynamoDB), { tables });
  const documents = DynamoDBDocument.from(client);
  const items = [1, 2, 3].map((sk) => ({ pk: "a", sk }));
  for (const Item of items) await documents.put({ TableName, Item });

  for (let i = 0; i < 2; i++) {
    const pages = await Array.fromAsync(paginateQuery({ client: documents, pageSize: 2 }, partition("a")));
    expect(pages.map(({ Items }) => Items)).toEqual([items.slice(0, 2), items.slice(2)]);
    const reply = await new Promise((resolve) =>
      client.getItem({ TableName, Key: keyOf("a", 1) }, (_, got) => resolve(got)),
    );
    expect(reply.Item).toEqual(keyOf("a", 1));
  }
  expect([calls("Query"), calls("GetItem")]).toEqual([2, 1]);
});

test("a client with cacheMiddleware is covered, also for commands that it sent before", async () => {
  const { TableName, tables, calls, ...world } = await attachedWorld();
  const client = clientOf(DynamoDBClient, { cacheMiddleware: true });
  const put = (sk, v) => client.send(new PutItemCommand({ TableName, Item: { ...keyOf("a", sk), v: { S: v } } }));
  const get = async (sk) => (await client.send(new GetItemCommand({ TableName, Key: keyOf("a", sk) }))).Item?.v.S;
  await put(1, "old");
  await get(1);
  world.cache("a").attach(client, { tables });

  expect([await get(1), await get(2), await get(1), await get(2)]).toEqual(["old", undefined, "old", undefined]);
  expect(calls("GetItem")).toBe(3);
  await put(1, "new");
  await put(2, "two");
  expect([await get(1), await get(2)]).toEqual(["new", "two"]);
});

test("the cache's own client can be attached, and a table's write then invalidates once", async () => {
  const { TableName, tables, ...world } = await attachedWorld({ retryQueueUrl: services.env.UNSTALE_RETRY_QUEUE_URL });
  const dynamo = clientOf(DynamoDBClient);
  const cache = world.cache("a", { dynamo });
  const documents = DynamoDBDocumentClient.from(cache.attach(dynamo, { tables }));
  expect((await documents.send(new GetCommand({ TableName, Key }))).Item).toBeUndefined();
  await cache.table({ name: TableName, key: ["pk", "sk"] }).put(Key);
  expect((await documents.send(new GetCommand({ TableName, Key }))).Item).toEqual(Key);
  expect(services.queue.calls({ caller: "a" })).toBe(1);
});

test.each([false, true])(
  "close detaches, and leaves a newer cache attached (cacheMiddleware: %s)",
  async (cacheMiddleware) => {
    const { TableName, tables, calls, ...world } = await attachedWorld();
    const client = clientOf(DynamoDBClient, { cacheMiddleware });
    const use = async () => {
      await client.send(new PutItemCommand({ TableName, Item: keyOf("a", 1) }));
      for (let i = 0; i < 3; i++) await client.send(new GetItemCommand({ TableName, Key: keyOf("a", 1) }));
    };
    const [old, reloaded] = [world.cache("a"), world.cache("a")];
    old.attach(client, { tables });
    reloaded.attach(client, { tables });
    await use();
    await old.close();
    const { memory, writes } = old.stats();
    await use();
    expect([calls("GetItem"), old.stats()]).toMatchObject([2, { memory, writes }]);

    await reloaded.close();
    // A renewal that began in the background may still arrive, so this counts what reads and writes send.
    const sent = countScripts("lookup", "invalidate");
    await use();
    expect([calls("GetItem"), sent()]).toEqual([5, 0]);
  },
);

test("clients that are made for each request share their memory entries", async () => {
  const { TableName, tables, ...world } = await attachedWorld();
  const cache = world.cache("a");
  for (let i = 0; i < 3; i++) {
    await cache
      .attach(clientOf(DynamoDBClient), { tables })
      .send(new GetItemCommand({ TableName, Key: keyOf("a", 1) }));
  }
  expect(cache.stats()).toMatchObject({ origin: 1, memory: 2 });
});

test("a table attached by its ARN is read by that ARN", async () => {
  const { TableName, tables, attached, outside, calls } = await attachedWorld();
  const arn = `arn:aws:dynamodb:us-east-1:111111111111:table/${TableName}`;
  const { documents } = attached("a", { tables: { [arn]: tables[TableName] } });
  // The local table knows only names.
  const stop = services.table.intercept(({ body }) => {
    if (body.TableName === arn) body.TableName = TableName;
  });
  await outside.put(Key);
  for (let i = 0; i < 2; i++) expect((await documents.send(new GetCommand({ TableName: arn, Key }))).Item).toEqual(Key);
  stop();
  expect([services.table.calls({ table: arn }), calls("GetItem")]).toEqual([1, 0]);
});

test("attach refuses at once what it cannot keep right", async () => {
  const { TableName, tables, ...world } = await attachedWorld();
  const cache = world.cache("a");
  const client = clientOf(DynamoDBClient);
  const closed = world.cache("closed");
  await closed.close();
  for (const [attach, message] of [
    [() => world.cache("b", { controlTable: false }).attach(client, { tables }), "UNSTALE_CONTROL_TABLE"],
    [() => cache.attach(services.sqs, { tables }), "takes a DynamoDBClient"],
    [() => cache.attach(undefined, { tables }), "takes a DynamoDBClient"],
    [() => cache.attach(client), "needs the tables"],
    [() => cache.attach(client, { tables: [TableName] }), "needs the tables"],
    [() => cache.attach(client, { tables: { orders: { key: "id" } } }), "key must name"],
    [() => cache.attach(client, { tables: { [undefined]: { key: ["id"] } } }), "environment variable"],
    [() => cache.attach(client, { tables, wiat: false }), 'no option "wiat"; the nearest that it has is "wait"'],
    [() => cache.attach(client, { tabels: tables }), 'the nearest that it has is "tables"'],
    [() => cache.attach(client, { tables: { orders: { key: ["id"], invalidates: () => [] } } }), '"invalidates"'],
    [() => cache.attach(client, { tables: { orders: { key: ["id"], memoryTTL: "1s" } } }), 'is "memoryTtl"'],
    [() => cache.attach(client, { tables: { orders: ["id"] } }), "must be an object"],
    [() => closed.attach(client, { tables }), "is closed"],
  ]) {
    expect(attach).toThrow(
      expect.objectContaining({ code: "INVALID_OPTION", message: expect.stringContaining(message) }),
    );
  }
});

test("importing the library loads none of the AWS SDK", () => {
  const program = `
    const loaded = [];
    (await import("node:module")).registerHooks({ load: (url, context, next) => (loaded.push(url), next(url, context)) });
    await import("unstale");
    console.log(loaded.join("\\n"));`;
  const flags = ["--conditions=unstale-source", "--input-type=module"];
  const loaded = execFileSync(process.execPath, [...flags, "-e", program], { encoding: "utf8" });
  expect(loaded).toContain("attach/interceptor.ts");
  expect(loaded).not.toMatch(/@aws-sdk|@smithy/);
});
