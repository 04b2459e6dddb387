import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import * as lib from "@aws-sdk/lib-dynamodb";
import { expect, onTestFinished, test, vi } from "vitest";
import { services, useServices } from "../library/world.ts";
import { attachedWorld, bodyOf, byPartition, onTheWire, replyOf, withBody } from "./world.ts";

useServices();

// What the cache must know of a request as it leaves a client, and of the reply as it arrives.

const Key = { pk: "a", sk: 1 };
const noteOf = async (documents, TableName) =>
  (await documents.send(new lib.GetCommand({ TableName, Key }))).Item?.note;

function clientWith(accessKeyId: string, secretAccessKey = "local") {
  const credentials = { accessKeyId, secretAccessKey };
  const client = new DynamoDBClient({ endpoint: services.table.url, region: "us-east-1", credentials });
  onTestFinished(() => client.destroy());
  return lib.DynamoDBDocumentClient.from(client);
}

/** Gives each of its tables' names another, on the way out only. */
const renaming = (client, from: string, to: (request) => string) =>
  onTheWire(client, (request, send) => send(withBody(request, bodyOf(request).replaceAll(from, to(request)))));

test.each([
  ["the cache's own", "app", {}],
  ["the process's", "process", {}],
  ["a tenant's", "tenant", { anyCredentials: true }],
])("%s access key gets no cached item without its secret", async (_, accessKeyId, options) => {
  vi.stubEnv("AWS_ACCESS_KEY_ID", "process");
  onTestFinished(() => vi.unstubAllEnvs());
  const { TableName, tables, outside, calls, ...world } = await attachedWorld();
  await outside.put({ ...Key, note: "private" });
  const cache = world.cache("app");
  const holder = cache.attach(clientWith(accessKeyId), { tables, ...options });
  // The local table does not check signatures.
  const refusal = () => replyOf(400, { __type: "x#IncompleteSignatureException", message: "wrong signature" });
  const mistyped = cache.attach(onTheWire(clientWith(accessKeyId, "mistyped"), refusal), { tables, ...options });

  await vi.waitFor(
    async () => {
      const before = calls("GetItem");
      expect([await noteOf(holder, TableName), calls("GetItem")]).toEqual(["private", before]);
    },
    { timeout: 20_000 },
  );
  await expect(noteOf(mistyped, TableName)).rejects.toMatchObject({ name: "IncompleteSignatureException" });
});

test("requests that differ in their query string do not share entries", async () => {
  const { TableName, tables, cache: cacheOf } = await attachedWorld();
  const cache = cacheOf("app");
  const real = { x: TableName, y: await services.createTable(byPartition) };
  const clients = Object.keys(real).map((tenant) => {
    const client = renaming(clientWith("app"), TableName, ({ query }) => real[query.tenant]);
    client.middlewareStack.add(
      (next) => (call) => next({ ...call, request: Object.assign(call.request, { query: { tenant } }) }),
      { step: "build" },
    );
    return cache.attach(client, { tables });
  });
  for (const [note, client] of clients.entries())
    await client.send(new lib.PutCommand({ TableName, Item: { ...Key, note } }));
  expect([await noteOf(clients[0], TableName), await noteOf(clients[1], TableName)]).toEqual([0, 1]);
});

test("a value follows its reads after other code has wrapped the request handler", async () => {
  const { TableName, attached } = await attachedWorld();
  const { cache, client, documents } = attached("app");
  await noteOf(documents, TableName);
  onTheWire(client, (request, send) => send({ ...request, headers: { ...request.headers, "x-trace": "1" } }));
  for (const note of [1, 2]) {
    await documents.send(new lib.PutCommand({ TableName, Item: { ...Key, note } }));
    expect(await cache.getOrSet("page", () => noteOf(documents, TableName))).toBe(note);
  }
});

test("a batch loses no item when its reply has another name for the table", async () => {
  const world = await attachedWorld();
  const real = await services.createTable(byPartition);
  let hasHeldBack = false;
  const throttlingOnce = onTheWire(services.optionsFor("app").dynamo, async (request, send) => {
    if (hasHeldBack || !request.headers["x-amz-target"].endsWith("BatchWriteItem")) return send();
    hasHeldBack = true;
    return replyOf(200, { UnprocessedItems: JSON.parse(bodyOf(request)).RequestItems });
  });
  const table = world.container("app", {}, { dynamo: renaming(throttlingOnce, world.name, () => real) });
  const items = [Key, { pk: "b", sk: 2 }];
  await table.putMany(items);
  expect([hasHeldBack, await table.getMany(items)]).toEqual([true, items]);
});
