import { AsyncLocalStorage } from "node:async_hooks";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import * as lib from "@aws-sdk/lib-dynamodb";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { freeze, services, useServices } from "../library/world.ts";
import { accessDenied, attachedWorld, bodyOf, byPartition, onTheWire, outcomeOf, withBody } from "./world.ts";

useServices();

// What a request holds, where it goes and who signs it can each be changed up to the last moment.

const Key = { pk: "a", sk: 1 };
const tenant = new AsyncLocalStorage<string>();
const TENANTS = ["x", "y", "z"];
const credentialsOf = (accessKeyId: string) => ({ accessKeyId, secretAccessKey: "local" });

/** Each tenant writes one key, and then reads it in every way, twice. Returns all that they saw. */
async function visit(send, TableName: string) {
  const query = { TableName, KeyConditionExpression: "pk = :pk", ExpressionAttributeValues: { ":pk": "a" } };
  const seen = [];
  for (const v of [1, 2]) {
    for (const name of TENANTS) {
      const put = new lib.PutCommand({ TableName, Item: { ...Key, note: `secret ${v} of ${name}` } });
      seen.push(await tenant.run(name, () => outcomeOf(send(put, name))));
    }
    for (const name of [...TENANTS, ...TENANTS]) {
      for (const command of [
        new lib.GetCommand({ TableName, Key }),
        new lib.BatchGetCommand({ RequestItems: { [TableName]: { Keys: [Key] } } }),
        new lib.QueryCommand(query),
      ]) {
        seen.push(await tenant.run(name, () => outcomeOf(send(command, name))));
      }
    }
  }
  return JSON.stringify(seen).replaceAll(TableName, "<table>");
}

describe("middleware", () => {
  const prefixed = (json: string) => json.replace(/"a"/g, `"${tenant.getStore()}/a"`);
  const shouted = (json: string) => json.replaceAll("secret", `SECRET (for ${tenant.getStore()})`);
  const edit = (value, change) => JSON.parse(change(JSON.stringify(value)));

  /** Gives each tenant keys of its own and changes the reply, by whatever it is shown at its position. */
  const meddling = (next) => async (call) => {
    const { request, input } = call;
    const result = await next(
      request
        ? { ...call, request: withBody(request, prefixed(bodyOf(request))) }
        : { ...call, input: edit(input, prefixed) },
    );
    if (result.output) return { ...result, output: edit(result.output, shouted) };
    const body = Readable.from([Buffer.from(shouted(await text(result.response.body)))]);
    return { response: { ...result.response, body } };
  };

  const positions = [
    ...["initialize", "serialize", "build", "finalizeRequest", "deserialize"].flatMap((step) =>
      ["high", "low"].map((priority) => ({ step, priority })),
    ),
    ...["DocumentMarshall", "serializerMiddleware", "httpSigningMiddleware", "deserializerMiddleware"].flatMap(
      (toMiddleware) => ["before", "after"].map((relation) => ({ relation, toMiddleware })),
    ),
  ];
  const ways = ["on the client before attach", "on the client after attach", "on each command"];

  test.each(positions)("at %j has the effect that it has on a plain client", async (position) => {
    const add = ({ middlewareStack }) => middlewareStack[position.step ? "add" : "addRelativeTo"](meddling, position);
    const world = await attachedWorld({ lease: "2ms" });
    const plain = lib.DynamoDBDocumentClient.from(services.optionsFor("plain").dynamo);
    add(plain);
    const expected = await visit((command) => plain.send(command), await services.createTable(byPartition));
    expect(expected).toContain("SECRET (for z) 2 of z");

    // Each tenant is served by a container of its own, which adds the middleware in one of the ways.
    const containers = ways.map((way) => {
      const cache = world.cache("app");
      const documents = lib.DynamoDBDocumentClient.from(services.optionsFor("app").dynamo);
      if (way === ways[0]) add(documents);
      cache.attach(documents, { tables: world.tables });
      if (way === ways[1]) add(documents);
      return (command) => {
        if (way === ways[2]) add(command);
        return documents.send(command);
      };
    });
    let turn = 0;
    // Two calls to each container in turn, so that each sends every kind of command, for several tenants.
    expect(await visit((command) => containers[(turn++ >> 1) % 3](command), world.TableName)).toBe(expected);
    expect(world.keysRead()).toBeLessThanOrEqual(12);
  });
});

/**
 * A cloud in which each region, port and account has its own table of one name. An access key's account is its text
 * before any "-", and a key that ends in "-banned" may not read.
 */
async function cloudWorld() {
  const world = await attachedWorld({ lease: "2ms" });
  const { TableName } = world;
  const home = new URL(services.table.url);
  const tables = new Map([[`app us-east-1 ${home.port}`, Promise.resolve(TableName)]]);

  async function route(request, send) {
    const [, accessKeyId, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(request.headers.authorization);
    if (accessKeyId.endsWith("-banned") && /Get|Query/.test(request.headers["x-amz-target"])) return accessDenied();
    const [arn = TableName, account = accessKeyId.split("-")[0]] =
      /arn:[^"]*:(\d{12}):[^"]*/.exec(bodyOf(request)) ?? [];
    const place = `${account} ${region} ${request.port}`;
    if (!tables.has(place)) tables.set(place, services.createTable(byPartition));
    const real = await tables.get(place);
    const { response } = await send({ ...withBody(request, bodyOf(request).replaceAll(arn, real)), port: home.port });
    return { response: { ...response, body: Buffer.from((await text(response.body)).replaceAll(real, arn)) } };
  }

  function client(settings = {}) {
    const made = new DynamoDBClient({
      endpoint: home.href,
      region: "us-east-1",
      credentials: credentialsOf("app"),
      ...settings,
    });
    onTestFinished(() => made.destroy());
    return lib.DynamoDBDocumentClient.from(onTheWire(made, route));
  }

  return {
    ...world,
    client,
    /** How many gets and queries reached any table of that name. */
    async reads() {
      const names = await Promise.all(tables.values());
      const operations = ["GetItem", "BatchGetItem", "Query"];
      const counts = names.flatMap((table) =>
        operations.map((operation) => services.table.calls({ table, operation })),
      );
      return counts.reduce((sum, count) => sum + count);
    },
  };
}

const atEnd = (client, change) => {
  const middleware = (next) => async (call) => next({ ...call, request: await change(call.request) });
  client.middlewareStack.add(middleware, { step: "finalizeRequest", priority: "low" });
  return client;
};
const portOf = (name) => 1 + TENANTS.indexOf(name);
/** The SDK asks again for credentials that are about to expire. */
const perRequest = async () => ({ ...credentialsOf(tenant.getStore() ?? "app"), expiration: new Date() });
const resigning = (client) =>
  atEnd(client(), async (request) => {
    const { config } = client({ credentials: credentialsOf(tenant.getStore() ?? "app") });
    return (await config.signer()).sign(request);
  });
const toldOfForeign = (cache) => cache.events.filter(({ type }) => type === "foreign-credentials").length;

const [CACHED, UNCACHED] = [12, 36];
const regions = { x: "us-east-1", y: "eu-west-1", z: "eu-north-1" };

test.each([
  ["a client for each region", (client, name) => client({ region: regions[name] }), {}, CACHED, 0],
  [
    "a client for each endpoint",
    (client, name) => client({ endpoint: `http://127.0.0.1:${portOf(name)}` }),
    {},
    CACHED,
    0,
  ],
  [
    "middleware that picks the endpoint",
    (client) => atEnd(client(), (request) => ({ ...request, port: portOf(tenant.getStore()) })),
    {},
    CACHED,
    0,
  ],
  ["a client for each account", (client, name) => client({ credentials: credentialsOf(name) }), {}, UNCACHED, 1],
  [
    "the same, with anyCredentials",
    (client, name) => client({ credentials: credentialsOf(name) }),
    { anyCredentials: true },
    CACHED,
    0,
  ],
  ["credentials for each request", (client) => client({ credentials: perRequest }), {}, UNCACHED, 1],
  [
    "the same, with anyCredentials",
    (client) => client({ credentials: perRequest }),
    { anyCredentials: true },
    CACHED,
    0,
  ],
  ["middleware that signs again", resigning, {}, UNCACHED, 1],
  ["the same, with anyCredentials", resigning, { anyCredentials: true }, UNCACHED, 0],
])("%s: each tenant has its own table", async (_, clientFor, options, reads, told) => {
  const [world, plainWorld] = [await cloudWorld(), await cloudWorld()];
  const plain = (command, name) => clientFor(plainWorld.client, name).send(command);
  const expected = await visit(plain, plainWorld.TableName);
  expect(expected).toContain("secret 2 of x");

  const cache = world.cache("app");
  const attach = (name) => [name, cache.attach(clientFor(world.client, name), { tables: world.tables, ...options })];
  const clients = Object.fromEntries(TENANTS.map(attach));
  expect(await visit((command, name) => clients[name].send(command), world.TableName)).toBe(expected);
  expect([await world.reads(), toldOfForeign(cache)]).toEqual([reads, told]);
});

test.each([
  ["a provider", (client) => client({ credentials: perRequest })],
  ["middleware", resigning],
])("tenants stay apart when %s gives the cache's own client their credentials", async (_, clientFor) => {
  const world = await cloudWorld();
  const containers = Object.fromEntries(
    TENANTS.map((name) => {
      const dynamo = clientFor(world.client);
      return [name, world.cache(name, { dynamo }).attach(dynamo, { tables: world.tables })];
    }),
  );
  const plainWorld = await cloudWorld();
  const plain = clientFor(plainWorld.client);
  expect(await visit((command, name) => containers[name].send(command), world.TableName)).toBe(
    await visit((command) => plain.send(command), plainWorld.TableName),
  );
});

test("tables of one name, attached by their ARNs and by the name, stay apart", async () => {
  const { TableName, tables, client, cache, reads } = await cloudWorld();
  const arns = ["111111111111", "222222222222"].map((id) => `arn:aws:dynamodb:us-east-1:${id}:table/${TableName}`);
  const addresses = [TableName, ...arns];
  const documents = cache("app").attach(client(), {
    tables: Object.fromEntries(addresses.map((address) => [address, tables[TableName]])),
  });
  for (const v of addresses)
    await documents.send(new lib.PutCommand({ TableName: v, Item: { ...Key, v: addresses.indexOf(v) } }));
  for (const v of [0, 1, 2, 0, 1, 2]) {
    expect((await documents.send(new lib.GetCommand({ TableName: addresses[v], Key }))).Item.v).toBe(v);
  }
  expect(await reads()).toBe(3);
});

test.each([false, true])(
  "a role that may not read is refused, and its writes invalidate (anyCredentials: %s)",
  async (anyCredentials) => {
    const { TableName, tables, client, ...world } = await cloudWorld();
    const cache = world.cache("app");
    const own = cache.attach(client(), { tables });
    const role = cache.attach(client({ credentials: credentialsOf("app-banned") }), { tables, anyCredentials });
    for (const v of [1, 2]) {
      await role.send(new lib.PutCommand({ TableName, Item: { ...Key, v } }));
      expect((await own.send(new lib.GetCommand({ TableName, Key }))).Item.v).toBe(v);
      await expect(role.send(new lib.GetCommand({ TableName, Key }))).rejects.toMatchObject({
        name: "AccessDeniedException",
      });
    }
  },
);

test("the process's credentials get cached reads beside the cache's own, and see a table's writes", async () => {
  const { TableName, tables, client, reads, ...world } = await cloudWorld();
  vi.stubEnv("AWS_ACCESS_KEY_ID", "app-process");
  onTestFinished(() => vi.unstubAllEnvs());
  const cache = world.cache("app");
  const documents = cache.attach(client({ credentials: credentialsOf("app-process") }), { tables });
  const table = world.container("app-elsewhere");
  for (const v of [1, 2]) {
    await table.put({ ...Key, v });
    services.table.resetCounts();
    for (let i = 0; i < 2; i++) expect((await documents.send(new lib.GetCommand({ TableName, Key }))).Item.v).toBe(v);
    expect(await reads()).toBe(1);
  }
});

test("containers share the entries of another region, though each has an access key of its own", async () => {
  const { TableName, tables, client, cache, reads } = await cloudWorld();
  for (const key of ["app-1", "app-2"]) {
    const documents = cache(key).attach(client({ region: "eu-west-1", credentials: credentialsOf(key) }), { tables });
    await documents.send(new lib.GetCommand({ TableName, Key }));
  }
  expect(await reads()).toBe(1);
});

test("reads stay cached when the cache's own credentials are renewed", async () => {
  const { TableName, tables, client, cache, reads } = await cloudWorld();
  const HOUR_MS = 3_600_000;
  let renewals = 0;
  const dynamo = client({
    credentials: async () => ({ ...credentialsOf(`app-${renewals++}`), expiration: new Date(Date.now() + HOUR_MS) }),
  });
  const own = cache("app", { dynamo });
  own.attach(dynamo, { tables });
  const get = () => dynamo.send(new lib.GetCommand({ TableName, Key }));
  await get();
  freeze(HOUR_MS);
  await get();
  await get();
  expect([renewals, await reads(), toldOfForeign(own)]).toEqual([2, 1, 0]);
});
