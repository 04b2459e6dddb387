import "../no-index-lag.ts";
import { describe, expect, test } from "vitest";
import { services, useServices } from "../library/world.ts";
import { indexes, key, keyOf, product, queryOf, shopWorld } from "./shop.ts";
import { accessDenied, bodyOf, onTheWire, outcomeOf, replyOf } from "./world.ts";

useServices();

const CATEGORIES = ["tea", "cups", "jam"];

/** The reader has cached three categories. `a` is in the first and `z` in the last. */
async function warmShop(writerOptions = {}) {
  const world = await shopWorld();
  await Promise.all([product("a", "tea"), product("z", "jam")].map(world.outside.put));
  const [reader, writer] = [world.container("reader"), world.container("writer", writerOptions)];
  /** What the pages hold now, and which of them had to be loaded. */
  async function look() {
    const [pages, loaded] = [[], []];
    for (const category of CATEGORIES) {
      if (await world.loads(async () => pages.push(await reader.page(category)))) loaded.push(category);
    }
    return { pages, loaded };
  }
  expect(await look()).toEqual({ pages: ["a:1", "", "z:1"], loaded: CATEGORIES });
  const handle = (options = { indexes }) => world.cache("handle").table({ name: world.name, key, ...options });
  return { ...world, ...writer, reader, writer, handle, look };
}

const Key = keyOf("a");
const moved = product("a", "cups");
const update = (UpdateExpression, ExpressionAttributeValues) => ({ Key, UpdateExpression, ExpressionAttributeValues });
const move = update("SET category = :c", { ":c": "cups" });
const reprice = update("ADD price :n", { ":n": 1 });
const transact = ({ db, TableName }, kind, write) =>
  db.transactWrite({ TransactItems: [{ [kind]: { TableName, ...write } }] });

const MOVED = { pages: ["", "a:1", "z:1"], loaded: ["tea", "cups"] };
const REPRICED = { pages: ["a:2", "", "z:1"], loaded: ["tea"] };
const DELETED = { pages: ["", "", "z:1"], loaded: ["tea"] };
const CREATED = { pages: ["a:1", "b:1", "z:1"], loaded: ["cups"] };
const MOVED_UNSEEN = { ...MOVED, loaded: CATEGORIES };

describe("a write invalidates the partitions that its item left, entered or changed in", () => {
  test.each([
    ["a put", MOVED, ({ put }) => put(moved)],
    ["a put of a new item", CREATED, ({ put }) => put(product("b", "cups"))],
    ["an update that moves", MOVED, ({ db, TableName }) => db.update({ TableName, ...move })],
    ["an update in place", REPRICED, ({ db, TableName }) => db.update({ TableName, ...reprice })],
    ["an update that removes", DELETED, ({ db, TableName }) => db.update({ TableName, ...update("REMOVE category") })],
    [
      "an update that computes the partition",
      MOVED,
      ({ db, TableName }) =>
        db.update({ TableName, ...update("SET category = if_not_exists(x, :c)", { ":c": "cups" }) }),
    ],
    [
      "an update that returns the new item",
      REPRICED,
      ({ db, TableName }) => db.update({ TableName, ...reprice, ReturnValues: "ALL_NEW" }),
    ],
    ["a delete", DELETED, ({ db, TableName }) => db.delete({ TableName, Key })],
    ["a transaction's update in place", REPRICED, (shop) => transact(shop, "Update", reprice)],
    [
      "a transaction's create",
      CREATED,
      (shop) => transact(shop, "Put", { Item: product("b", "cups"), ConditionExpression: "attribute_not_exists(pk)" }),
    ],
    ["a handle's put", MOVED, ({ handle }) => handle().put(moved)],
    ["a handle's update", REPRICED, ({ handle }) => handle().update(Key, { price: 2 })],
    ["a handle's delete", DELETED, ({ handle }) => handle().delete(Key)],
    ["a handle's batch", MOVED, ({ handle }) => handle().putMany([moved])],
  ])("%s", async (_, expected, write) => {
    const shop = await warmShop();
    await write(shop);
    expect(await shop.look()).toEqual(expected);
  });

  test("an outside write, through the stream", async () => {
    const { outside, deliverStream, writer, look } = await warmShop();
    await deliverStream(writer);
    await look();
    await outside.put(moved);
    await deliverStream(writer);
    expect(await look()).toEqual(MOVED);
  });

  test("a refused write invalidates none", async () => {
    const { db, TableName, look } = await warmShop();
    const refused = db.put({ TableName, Item: moved, ConditionExpression: "attribute_not_exists(pk)" });
    await expect(refused).rejects.toMatchObject({ name: "ConditionalCheckFailedException" });
    expect((await look()).loaded).toEqual([]);
  });

  test("a batch tells the partitions of an index that is keyed by the table's key", async () => {
    const { db, TableName, reader, loads } = await warmShop();
    await Promise.all(["item", "review"].map((sk) => reader.page(sk, "inverted")));
    await db.batchWrite({ RequestItems: { [TableName]: [{ PutRequest: { Item: { ...moved, sk: "review" } } }] } });
    expect(await loads(() => reader.page("item", "inverted"))).toBe(false);
    expect(await reader.page("review", "inverted")).toBe("a:1");
  });
});

describe("a write invalidates the whole index where its partitions cannot be known", () => {
  test.each([
    [
      "a batch",
      ({ db, TableName }) => db.batchWrite({ RequestItems: { [TableName]: [{ PutRequest: { Item: moved } }] } }),
    ],
    ["a transaction that moves", (shop) => transact(shop, "Update", move)],
    [
      "a move that returns only what it changed",
      ({ db, TableName }) => db.update({ TableName, ...move, ReturnValues: "UPDATED_NEW" }),
    ],
    [
      "PartiQL, which the local table lacks",
      async ({ db, client, outside, TableName }) => {
        onTheWire(client, () => outside.put(moved).then(() => replyOf(200, {})));
        await db.executeStatement({ Statement: `UPDATE "${TableName}" SET category = 'cups' WHERE pk = 'a'` });
      },
    ],
    [
      "a role that may not ask for the old item",
      ({ client, put }) => {
        onTheWire(client, (request, send) => (bodyOf(request).includes("ALL_OLD") ? accessDenied() : send()));
        return put(moved);
      },
    ],
    [
      "a put that is sent again after its reply was lost",
      ({ client, put }) => {
        let lost = false;
        onTheWire(client, async (request, send) => {
          const reply = await send();
          if (lost || !bodyOf(request).includes("ALL_OLD")) return reply;
          lost = true;
          reply.response.body.resume();
          return replyOf(500, { __type: "x#InternalServerError" });
        });
        return put(moved);
      },
    ],
    ["a client that was not told of it", ({ container }) => container("untold", { indexes: undefined }).put(moved)],
    [
      "a client that was told another key",
      ({ container }) => container("misled", { indexes: { byCategory: { key: ["price"] } } }).put(moved),
    ],
    ["a handle that was not told of it", ({ handle }) => handle({}).put(moved)],
    [
      "a stream handler that was not told of it",
      ({ outside, deliverStream, bareCache }) =>
        outside.put(moved).then(() => deliverStream({ cache: bareCache("bare") })),
    ],
  ])("%s", async (_, write) => {
    const shop = await warmShop();
    await write(shop);
    expect(await shop.look()).toEqual(MOVED_UNSEEN);
  });

  test("a handle's batch that another write overtakes", async () => {
    const { handle, put, look, TableName } = await warmShop();
    const gate = services.table.hold({ operation: "BatchWriteItem", table: TableName });
    const writing = handle().putMany([moved]);
    await gate.reached;
    await put(product("a", "jam"));
    expect((await look()).pages[2]).toContain("a:1");
    gate.release();
    await writing;
    expect((await look()).pages).toEqual(MOVED.pages);
  });
});

test("the caller's reply has the old item only if it asked", async () => {
  const { db, TableName } = await warmShop();
  const replies = [
    await outcomeOf(db.put({ TableName, Item: moved })),
    await outcomeOf(db.update({ TableName, ...reprice })),
    await outcomeOf(db.put({ TableName, Item: moved, ReturnValues: "ALL_OLD" })),
    await outcomeOf(db.delete({ TableName, Key, ReturnValues: "NONE" })),
  ];
  expect(replies.map(({ output }) => output.Attributes)).toEqual([
    undefined,
    undefined,
    { ...moved, price: 2 },
    undefined,
  ]);
});

test("a query of an index that the client was not told of always goes to the table", async () => {
  const { container, loads } = await warmShop();
  const { page } = container("untold", { indexes: { inverted: indexes.inverted } });
  expect([await loads(() => page("tea")), await loads(() => page("tea"))]).toEqual([true, true]);
});

test("a local index is loaded consistently, and any writer invalidates only the item's partition", async () => {
  const { container, reader, loads, db, TableName } = await warmShop();
  const consistent = [];
  services.table.intercept(({ operation, body }) => {
    if (operation === "Query") consistent.push(body.ConsistentRead);
  });
  await Promise.all(["a", "z"].map((pk) => reader.page(pk, "byPrice")));
  await container("untold", { indexes: undefined }).put(product("a", "tea", 5));
  expect(await reader.page("a", "byPrice")).toBe("a:5");
  expect(await loads(() => reader.page("z", "byPrice"))).toBe(false);
  expect(consistent).toEqual([true, true, true]);
  const consistentlyOfGlobal = db.query({ ...queryOf(TableName, "byCategory", "tea"), ConsistentRead: true });
  await expect(consistentlyOfGlobal).rejects.toMatchObject({ name: "ValidationException" });
});

test("an item whose sort key is another's partition key spares that partition, by stream or by handle", async () => {
  const { reader, writer, outside, handle, deliverStream, loads, TableName } = await warmShop();
  const query = { TableName, KeyConditionExpression: "pk = :a", ExpressionAttributeValues: { ":a": "a" } };
  const count = async () => (await reader.db.query(query)).Count;
  await deliverStream(writer);
  expect(await count()).toBe(1);
  await outside.put({ pk: "order", sk: "a" });
  await deliverStream(writer);
  await handle().put({ pk: "other order", sk: "a" });
  expect(await loads(count)).toBe(false);
  await outside.put({ pk: "a", sk: "order" });
  await deliverStream(writer);
  expect(await count()).toBe(2);
});

test("an index with a wrong key, or that the table lacks, is reported at the first write", async () => {
  const { cache, put } = (await shopWorld()).container("a", {
    indexes: { byCategory: { key: ["price"] }, nope: { key } },
  });
  await put(moved);
  expect(cache.events.filter(({ type }) => type === "error").map(({ error }) => error.message)).toEqual([
    expect.stringContaining('that key is ["category","price"]'),
    expect.stringContaining("no such index"),
  ]);
});

test.each([
  [{ indexes: ["byCategory"] }, /each index by its name/],
  [{ indexes: { byCategory: { keys: ["category"] } } }, /keys/],
  [{ indexes: { byCategory: { key: "category" } } }, /key must name/],
  [{ only: "PRODUCT#" }, /only must be a function/],
  [{ lease: "soon" }, /lease/],
])("%j is refused", async (options, message) => {
  const { container } = await shopWorld();
  expect(() => container("a", options)).toThrow(message);
});

describe("an attached write to a table with `invalidates`", () => {
  test.each([
    ["a put", ["tea", "cups"], ({ put }) => put(moved)],
    ["a session", [], ({ put }) => put({ pk: "session", sk: "1" })],
    ["an update", ["tea"], ({ db, TableName }) => db.update({ TableName, ...reprice, ReturnValues: "UPDATED_NEW" })],
    ["a transaction", ["tea", "cups"], (shop) => transact(shop, "Update", move)],
    [
      "a batch",
      ["tea"],
      ({ db, TableName }) => db.batchWrite({ RequestItems: { [TableName]: [{ DeleteRequest: { Key } }] } }),
    ],
  ])("%s invalidates the tags %j and no others", async (_, expected, write) => {
    const shop = await warmShop();
    shop.cache.table({ name: shop.name, key, invalidates: ({ category }) => (category ? [category] : []) });
    const loaded = [];
    const banners = shop.reader.cache.loader({
      name: "banners",
      tags: (tag) => [tag],
      load: (tag) => loaded.push(tag) && tag,
    });
    for (const tag of CATEGORIES) await banners.get(tag);
    await write(shop);
    for (const tag of CATEGORIES) await banners.get(tag);
    expect(loaded.slice(CATEGORIES.length)).toEqual(expected);
  });
});
