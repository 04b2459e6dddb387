import "../no-index-lag.ts";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { GetCommand } from "@aws-sdk/lib-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { Clock } from "../../packages/cache/src/clock.ts";
import { eventually, freeze, services, useServices } from "../library/world.ts";
import { key, keyOf, product, queryOf, shopWorld } from "./shop.ts";
import { bodyOf, countScripts, onTheWire, replyOf } from "./world.ts";

useServices();

const Key = keyOf("a");
const ConsistentRead = true;
const ReturnConsumedCapacity = "TOTAL";

/** The local table lacks PartiQL, so each statement is answered with a scan. */
function answerStatements({ client }, TableName) {
  onTheWire(client, async (request, send) => {
    if (!request.headers["x-amz-target"].endsWith("ExecuteStatement")) return send();
    return replyOf(200, { Items: (await services.dynamo.send(new ScanCommand({ TableName }))).Items });
  });
}

const READS = {
  "a get": (db, TableName) => db.get({ TableName, Key }),
  "a consistent get": (db, TableName) => db.get({ TableName, Key, ConsistentRead }),
  "a get that asks for its cost": (db, TableName) => db.get({ TableName, Key, ReturnConsumedCapacity }),
  "a consistent batch": (db, table) => db.batchGet({ RequestItems: { [table]: { Keys: [Key], ConsistentRead } } }),
  "a transaction": (db, TableName) => db.transactGet({ TransactItems: [{ Get: { TableName, Key } }] }),
  "a consistent query": (db, table) =>
    db.query({ ...queryOf(table, "byPrice", "a"), IndexName: undefined, ConsistentRead }),
  "a consistent query of a local index": (db, table) => db.query({ ...queryOf(table, "byPrice", "a"), ConsistentRead }),
  "a page of a global index": (db, table) => db.query(queryOf(table, "byCategory", "tea")),
  "an uncached page of it": (db, table) => db.query({ ...queryOf(table, "byCategory", "tea"), ReturnConsumedCapacity }),
};
const WIDE_READS = {
  "a scan": (db, TableName) => db.scan({ TableName }),
  "a scan of an index": (db, TableName) => db.scan({ TableName, IndexName: "byCategory" }),
  "a statement": (db, table) => db.executeStatement({ Statement: `SELECT * FROM "${table}"` }),
};

/** A value that counts its loads, and holds the text of what `read` gave. */
function countedValue({ cache, db }, TableName, read) {
  const value = {
    loads: 0,
    get: () =>
      cache.getOrSet("value", async () => {
        value.loads++;
        const { Item, Items, Responses } = await read(db, TableName);
        return JSON.stringify({ Item, Items, Responses });
      }),
  };
  return value;
}

test.each(Object.entries({ ...READS, ...WIDE_READS }))(
  "a value follows %s, as narrowly as it can",
  async (name, read) => {
    const { container, TableName } = await shopWorld();
    const [reader, writer] = [container("reader"), container("writer")];
    answerStatements(reader, TableName);
    const value = countedValue(reader, TableName, read);
    expect(await value.get()).not.toContain("price");
    await value.get();
    expect(value.loads).toBe(1);
    await writer.put(product("z", "jam"));
    await value.get();
    expect(value.loads).toBe(name in WIDE_READS ? 2 : 1);
    for (const price of [7, 8]) {
      await writer.put(product("a", "tea", price));
      expect(await value.get()).toContain(`"price":${price}`);
    }
  },
);

test("a read that could miss a write is made consistent inside a load, and only there", async () => {
  const { container, TableName } = await shopWorld();
  const { cache, client, db } = container("reader");
  const sent = [];
  onTheWire(client, (request, send) => sent.push(JSON.parse(bodyOf(request)).ConsistentRead) && send());
  await db.scan({ TableName });
  await cache.getOrSet("count", async () => (await db.scan({ TableName })).Count);
  expect(sent).toEqual([undefined, true]);
});

test("a write that overtakes a load's scan keeps its value from being served", async () => {
  const { container, TableName } = await shopWorld();
  const value = countedValue(container("reader"), TableName, WIDE_READS["a scan"]);
  const gate = services.table.hold({ operation: "Scan", table: TableName }, "after");
  const slow = value.get();
  await gate.reached;
  await container("writer").put(product("a", "tea"));
  gate.release();
  expect([await slow, await value.get()]).toEqual(['{"Items":[]}', expect.stringContaining("tea")]);
});

test("a value whose load went on after a read failed is not kept", async () => {
  const { container, TableName } = await shopWorld();
  const value = countedValue(container("reader"), TableName, (db) => db.scan({ TableName }).catch(() => ({})));
  const heal = services.table.fail("throttle", { operation: "Scan", table: TableName });
  expect(await value.get()).toBe("{}");
  heal();
  expect(await value.get()).toBe('{"Items":[]}');
});

test("nor is one whose load gave up waiting for a read", async () => {
  const { container, TableName } = await shopWorld();
  const gate = services.table.hold({ operation: "Scan", table: TableName });
  let deadline = gate.reached.then(() => ({}));
  const value = countedValue(container("reader"), TableName, (db) => Promise.race([db.scan({ TableName }), deadline]));
  expect(await value.get()).toBe("{}");
  gate.release();
  deadline = new Promise(() => {});
  expect(await value.get()).toBe('{"Items":[]}');
});

test.each([
  [
    "an update",
    async (db, TableName) => {
      const update = { UpdateExpression: "REMOVE nothing", ReturnValues: "ALL_NEW" };
      return { Item: (await db.update({ TableName, Key, ...update })).Attributes };
    },
  ],
  [
    "a refused put",
    (db, TableName) =>
      db
        .put({
          TableName,
          Item: Key,
          ConditionExpression: "price = nothing",
          ReturnValuesOnConditionCheckFailure: "ALL_OLD",
        })
        .catch((error) => error),
  ],
  [
    "a statement that is not known to be a read",
    (db, table) => db.executeStatement({ Statement: `-- all of it\nSELECT * FROM "${table}"` }),
  ],
])("nor one that holds what %s returned", async (_, read) => {
  const { container, TableName } = await shopWorld();
  const [reader, writer] = [container("reader"), container("writer")];
  answerStatements(reader, TableName);
  const value = countedValue(reader, TableName, read);
  for (const category of ["tea", "jam"]) {
    await writer.put(product("a", category));
    expect(await value.get()).toContain(category);
  }
});

test.each(["a get", "a consistent get"])("nor one that made %s through another cache's client", async (name) => {
  const { container, TableName, bareCache } = await shopWorld();
  const { db, put } = container("reader");
  const value = countedValue({ cache: bareCache("other", { namespace: "elsewhere" }), db }, TableName, READS[name]);
  await value.get();
  await put(product("a", "tea"));
  expect(await value.get()).toContain("tea");
});

test("a read belongs to the load that made it, also behind middleware that queues requests", async () => {
  const { container, TableName } = await shopWorld();
  const { cache, client, db, put } = container("reader");
  const queue = [];
  client.middlewareStack.add(
    (next) => (args) =>
      new Promise((resolve) => {
        queue.push(() => resolve(next(args)));
        if (queue.length >= 2) for (const send of queue.splice(0)) send();
      }),
    { name: "inPairs" },
  );
  const categoryOf = (pk) =>
    cache.getOrSet(pk, async () => (await db.get({ TableName, Key: keyOf(pk) })).Item?.category ?? null);
  await Promise.all(["a", "b"].map(categoryOf));
  client.middlewareStack.remove("inPairs");
  await put(product("a", "tea"));
  await put(product("b", "jam"));
  expect(await Promise.all(["a", "b"].map(categoryOf))).toEqual(["tea", "jam"]);
});

test("a load that hangs loses its claim, and the key is then cached for everyone", async () => {
  const { attached, TableName, loads } = await shopWorld();
  const get = ({ documents }) => documents.send(new GetCommand({ TableName, Key }));
  const gate = services.table.hold({ operation: "GetItem", table: TableName });
  const hung = get(attached("hung", { cacheOptions: { tableTimeout: "100ms" } }));
  await gate.reached;
  const other = attached("other", { cacheOptions: { tableTimeout: "200ms" } });
  await eventually(async () => expect(await loads(() => get(other))).toBe(false));
  gate.release();
  expect((await hung).Item).toBeUndefined();
});

describe("`lease`", () => {
  /** How many of 30 reads asked Redis, and whether a write then waited. */
  async function costsWith(lease) {
    const { container, TableName } = await shopWorld({ lease });
    const [reader, writer] = [container("reader"), container("writer")];
    const questions = countScripts("lookup", "sync");
    for (let i = 0; i < 30; i++) await reader.db.get({ TableName, Key });
    const asked = questions();
    // The write's wait moves every container's clock on, and takes no time.
    vi.spyOn(Clock.prototype, "sleep").mockImplementation(async (ms) => freeze(ms));
    await writer.put(product("a", "tea"));
    expect((await reader.db.get({ TableName, Key })).Item.category).toBe("tea");
    return { asked, waited: writer.cache.stats().writesWaited };
  }

  test("with none, every read asks Redis and no write waits", async () => {
    const { asked, waited } = await costsWith("0ms");
    expect([asked >= 30, waited]).toEqual([true, 0]);
  });

  test("with a long one, hot reads ask nobody and a write waits", async () => {
    const { asked, waited } = await costsWith("20s");
    expect([asked < 15, waited]).toEqual([true, 1]);
  });
});

describe("`only`", () => {
  const only = ({ pk }) => pk.startsWith("product");
  const cart = { pk: "cart", sk: "1" };
  const [mug, mugKey] = [product("product1", "cups"), keyOf("product1")];

  test("other items cost no Redis call, whatever is done with them", async () => {
    const { container, TableName, partition, deliverStream, redisKeys } = await shopWorld({ only });
    const own = container("carts");
    const { db, put } = own;
    const add = { TableName, Key: cart, UpdateExpression: "ADD n :n", ExpressionAttributeValues: { ":n": 1 } };
    await put({ ...cart, n: 1 });
    await db.update(add);
    await db.transactWrite({ TransactItems: [{ Update: add }] });
    const found = [
      (await db.get({ TableName, Key: cart })).Item,
      ...(await db.query(partition("cart"))).Items,
      ...(await db.batchGet({ RequestItems: { [TableName]: { Keys: [cart] } } })).Responses[TableName],
    ];
    await db.batchWrite({ RequestItems: { [TableName]: [{ DeleteRequest: { Key: cart } }] } });
    await deliverStream(own);
    expect(found.map(({ n }) => n)).toEqual([3, 3, 3]);
    expect([services.bridge.calls({ caller: "carts" }), await redisKeys()]).toEqual([0, []]);
  });

  test("two functions that differ only in what they close over both count", async () => {
    const { TableName, outside, deliverStream, attached } = await shopWorld();
    const tablesFor = (prefix) => ({ [TableName]: { key, only: ({ pk }) => pk.startsWith(prefix) } });
    const { cache, documents } = attached("a", { tables: tablesFor("product") });
    cache.attach(services.optionsFor("a").dynamo, { tables: tablesFor("cart") });
    const get = async () => (await documents.send(new GetCommand({ TableName, Key: mugKey }))).Item;
    await get();
    await outside.put(mug);
    await deliverStream({ cache });
    expect(await get()).toEqual(mug);
  });

  test("a batch of both kinds takes only the others from the table", async () => {
    const { container, TableName, keysRead } = await shopWorld({ only });
    const { db, put } = container("a");
    await Promise.all([put(mug), put(cart)]);
    const both = async () => (await db.batchGet({ RequestItems: { [TableName]: { Keys: [mugKey, cart] } } })).Responses;
    await both();
    const before = keysRead();
    expect([await both(), keysRead() - before]).toEqual([{ [TableName]: [mug, cart] }, 1]);
  });

  test.each([
    ["a get", ({ db }, TableName) => db.get({ TableName, Key: cart })],
    ["a transaction", ({ db }, TableName) => db.transactGet({ TransactItems: [{ Get: { TableName, Key: cart } }] })],
    ["a scan", ({ db }, TableName) => db.scan({ TableName })],
    ["an index", ({ db }, TableName) => db.query(queryOf(TableName, "byCategory", "carts"))],
    ["a table handle", async ({ cache }, name) => ({ Item: await cache.table({ name, key }).get(cart) })],
  ])("a value that read another item by %s is not stored, nor one that is built from it", async (_, read) => {
    const { container, TableName, redisKeys } = await shopWorld({ only });
    const reader = container("reader");
    const inner = countedValue(reader, TableName, () => read(reader, TableName));
    for (const secret of ["first secret", "second secret"]) {
      await container("writer").put({ ...cart, category: "carts", price: 1, secret });
      expect(await reader.cache.getOrSet("outer", inner.get)).toContain(secret);
    }
    const stored = await Promise.all((await redisKeys("entry:*")).map((one) => services.redis.command("GET", one)));
    expect(stored.join()).not.toContain("secret");
  });

  test("a cached page of an index is invalidated when another item enters it", async () => {
    const { container, loads } = await shopWorld({ only });
    const [reader, writer] = [container("reader"), container("writer")];
    await writer.put(mug);
    await reader.page("cups");
    expect(await loads(() => reader.page("cups"))).toBe(false);
    await writer.put({ ...cart, category: "cups", price: 2 });
    expect(await reader.page("cups")).toBe("product1:1,cart:2");
  });

  test.each([
    [() => JSON.parse("{"), "threw"],
    [async () => true, "returned a promise"],
    [({ category }) => category === "cups", "not a key attribute"],
  ])("a faulty one caches nothing, and is reported once: %s", async (faulty, message) => {
    const { container, TableName, loads } = await shopWorld({ only: faulty });
    const { db, cache } = container("a");
    const get = () => db.get({ TableName, Key: mugKey });
    expect([await loads(get), await loads(get)]).toEqual([true, true]);
    const errors = cache.events.filter(({ type }) => type === "error");
    expect(errors.map(({ error }) => error.message)).toEqual([expect.stringContaining(message)]);
  });
});

test("with staleIfError, a wrapped read outlives all of DynamoDB, unless it is known to be overwritten", async () => {
  const { container, TableName, redisKeys } = await shopWorld();
  const [warm, cold] = [container("warm"), container("cold")];
  const priceOf = ({ cache, db }, pk) =>
    cache.getOrSet(pk, async () => (await db.get({ TableName, Key: keyOf(pk) })).Item.price, { staleIfError: true });
  for (const pk of ["kept", "changed"]) {
    await warm.put(product(pk, "tea", 1));
    await priceOf(warm, pk);
  }
  await warm.put(product("changed", "tea", 2));

  services.table.fail("error");
  // Trust runs out, in Redis and in the containers.
  await services.redis.command("DEL", ...(await redisKeys("trust")));
  freeze(61_000);
  expect([await priceOf(warm, "kept"), warm.cache.stats().stale]).toEqual([1, 1]);
  expect(await priceOf(cold, "kept")).toBe(1);
  await expect(priceOf(warm, "changed")).rejects.toThrow();
  await expect(priceOf(cold, "changed")).rejects.toThrow();
});
