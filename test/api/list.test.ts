import "../no-index-lag.ts";
import { UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { mug, openShop } from "./shop.ts";

const { services, table, container, putOutside, deleteOutside, stored, deliverStream, newRecords } = await openShop();
const [a, b] = [container(), container()];
const put = async (id, category) => (await a("PUT", `/products/${id}`, { body: { ...mug, category } })).json;
const list = (query) => b("GET", `/products?${query}`);
const ids = async (query) => (await list(query)).json.items.map(({ id }) => id);

const made = [];
for (let n = 0; n < 30; n += 3) {
  made.push(...(await Promise.all([put(`p${n}`, "Tea"), put(`p${n + 1}`, "Cups"), put(`p${n + 2}`, "Cups")])));
}
made.sort((x, y) => (`${x.updateTime}#${x.id}` < `${y.updateTime}#${y.id}` ? -1 : 1));

async function walk(query) {
  let { items, cursor } = (await list(`${query}&limit=7`)).json;
  while (cursor !== null) {
    const page = (await list(`limit=7&cursor=${cursor}`)).json;
    items = [...items, ...page.items];
    cursor = page.cursor;
  }
  return items;
}

test("pages follow update time, and the cursor keeps the filters", async () => {
  expect(await walk("updatedSince=&category=&cursor=&_=1")).toEqual(made);
  expect(await walk("category=+cUPS")).toEqual(made.filter(({ category }) => category === "Cups"));
  const { updateTime } = made[20];
  const since = `updatedSince=${updateTime.replace("Z", "+00:00")}`;
  expect(await walk(since)).toEqual(made.filter((product) => product.updateTime >= updateTime));
  const { cursor } = (await list("category=cups&limit=1")).json;
  expect((await list(`category=tea&cursor=${cursor}`)).json.detail).toMatch(/another category/);
});

test.each([
  ["category=nothing-of-the-kind&limit=100", 1, 0],
  ["category=tea&limit=3", 1, 4],
  ["limit=1", 8, 16],
  ["updatedSince=2999-01-01&limit=100", 8, 0],
])("%s costs %i queries and reads at most %i products", async (query, queries, products) => {
  services.table.resetCounts();
  await list(query);
  expect(services.table.calls({ table })).toBe(queries);
  expect(services.table.keysRead({ table })).toBeLessThanOrEqual(products);
});

test("a start that a caller invents costs a Redis call for each query and two more, and stores one page", async () => {
  const entries = async () => (await services.redis.command("KEYS", "*:entry:*")).length;
  const before = await entries();
  services.bridge.resetCounts();
  await list("updatedSince=2001-02-03&limit=100");
  // Two more may put the container's terms on record.
  expect(services.bridge.calls()).toBeLessThanOrEqual(8 + 2 + 2);
  expect((await entries()) - before).toBe(1);
});

test("a page is cached until a write enters or leaves its category", async () => {
  await put("mover", "old");
  expect([await ids("category=old"), await ids("category=new"), await ids("category=other")]).toEqual([
    ["mover"],
    [],
    [],
  ]);
  await put("mover", "new");
  expect([await ids("category=old"), await ids("category=new")]).toEqual([[], ["mover"]]);
  expect((await list("category=other")).headers["x-cache"]).not.toBe("table");
  await a("DELETE", "/products/mover");
  expect(await ids("category=new")).toEqual([]);
});

test("after a write the whole list repeats only the query of that product's partition", async () => {
  await list("limit=100");
  await put("p0", "Tea");
  services.table.resetCounts();
  expect((await ids("limit=100")).at(-1)).toBe("p0");
  expect(services.table.calls({ table })).toBe(1);
});

test.each([
  ["Tea\u00a0cups", "tea cups"],
  ["\ufdfa".repeat(100), "\ufdfa".repeat(100)],
  ["Ma\u00dfband", "MASSBAND"],
  ["Kad\u0131n", "KADIN"],
  ["Gro\u00dfe Tassen", "GRO\u1e9eE TASSEN"],
])("category %# is found in another Unicode form or case, page by page", async (given, asked) => {
  const both = [1, 2].map((n) => `form${given.length}-${n}`);
  for (const id of both) await put(id, given);
  const { items, cursor } = (await list(`limit=1&category=${encodeURIComponent(asked)}`)).json;
  expect([...items, ...(await list(`cursor=${cursor}`)).json.items].map(({ id }) => id)).toEqual(both);
});

describe("outside writes", () => {
  test("the API's own writes cost the upkeep function no write", async () => {
    const writes = () => services.table.calls({ operation: "UpdateItem", table });
    const before = writes();
    await deliverStream();
    expect(writes()).toBe(before);
  });

  test("a new product is listed, once, and a change moves it to the end", async () => {
    expect(await ids("category=outside")).toEqual([]);
    await putOutside({ id: "first", ...mug, category: "outside" });
    await deliverStream();
    await deliverStream();
    expect(await newRecords()).toEqual([]);
    await put("second", "outside");
    expect(await ids("category=outside")).toEqual(["first", "second"]);

    await putOutside({ ...unmarshall(await stored("first")), price: 1 });
    await deliverStream();
    await deliverStream();
    await expect.poll(() => ids("category=outside")).toEqual(["second", "first"]);
  });

  test("a changed or removed category takes the product to its list", async () => {
    const update = async (UpdateExpression, ExpressionAttributeValues) => {
      const Key = { id: { S: "restyled" } };
      await services.dynamo.send(
        new UpdateItemCommand({ TableName: table, Key, UpdateExpression, ExpressionAttributeValues }),
      );
      await deliverStream();
      await deliverStream();
      expect(await newRecords()).toEqual([]);
    };
    await put("restyled", "plain");
    await update("SET category = :c", { ":c": { S: "FANCY" } });
    await expect
      .poll(async () => [await ids("category=plain"), await ids("category=fancy")])
      .toEqual([[], ["restyled"]]);
    await update("SET category = :c", { ":c": { N: "7" } });
    expect(await stored("restyled")).not.toHaveProperty("listCategory");
  });

  test("a copy gets its own place, and a stated update time is kept", async () => {
    await putOutside({ ...unmarshall(await stored("p0")), id: "copy", updateTime: "2020-01-01T02:00:00+02:00" });
    await deliverStream();
    expect((await list("limit=2")).json.items[0]).toMatchObject({ id: "copy", updateTime: "2020-01-01T00:00:00.000Z" });
  });

  test("a late record neither revives a deleted product nor moves a newer one", async () => {
    await Promise.all([putOutside({ id: "gone", ...mug }), putOutside({ id: "newer", ...mug })]);
    await deleteOutside("gone");
    const { updateTime } = await put("newer");
    expect(await deliverStream()).toEqual([]);
    expect(await stored("gone")).toBeUndefined();
    expect((await stored("newer")).listOrder).toEqual({ S: `${updateTime}#newer` });
  });

  test("a write that repeats the name lists a product that the upkeep function did not", async () => {
    await putOutside({ id: "missed", ...mug, category: "missed" });
    expect((await a("PATCH", "/products/missed", { body: { name: mug.name } })).status).toBe(200);
    expect(await ids("category=missed")).toEqual(["missed"]);
    await deliverStream();
  });

  test("the stream function never waits for the listing, whose record comes again if the table refuses it", async () => {
    const { handler: invalidate } = await import("../../packages/functions/src/handlers/stream.ts");
    expect((await b("GET", "/products/late")).status).toBe(404);
    await putOutside({ id: "late", ...mug });
    services.table.resetCounts();
    const heal = services.table.fail("throttle", { operation: "UpdateItem", table });
    expect(await invalidate({ Records: await newRecords() })).toEqual({ batchItemFailures: [] });
    expect(services.table.calls({ table })).toBe(0);
    await expect.poll(async () => (await b("GET", "/products/late")).status).toBe(200);

    vi.spyOn(console, "error").mockImplementationOnce(() => {});
    expect(await deliverStream()).toHaveLength(1);
    heal();
    expect(await deliverStream()).toEqual([]);
    expect(await stored("late")).toHaveProperty("listOrder");
  });
});
