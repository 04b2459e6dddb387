// released-items.jsonl is a scan of both tables after 0.1.0 and then 0.1.1 had served requests on one DATA_DIR. Each made
// a mug with a stock of 10 in 3 segments, on which "held" took 2, "order#17" took 1, "released" took 3 and gave them back,
// and "overtaken" was released unused. The last ticket went to "held", and "refused" came too late for it.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import { startServices } from "unstale/local";
import { describe, expect, onTestFinished, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { KEY, mug, openShop } from "../api/shop.ts";
import { range } from "./counters.ts";
import { itemsIn } from "./items.ts";

const released = readFileSync(join(import.meta.dirname, "released-items.jsonl"), "utf8")
  .trim()
  .split("\n");
const authorization = `Bearer ${KEY}`;

async function store(services, tables) {
  for (const { TableName, Item } of released.map((line) => JSON.parse(line))) {
    await services.dynamo.send(new PutItemCommand({ TableName: tables[TableName], Item }));
  }
}

const shop = await openShop();
await store(shop.services, { products: shop.table, stock: shop.stockTable });
const api = shop.container();

describe("before the migration has run", () => {
  const call = (method, path, body, key) =>
    api(method, `/products/${path}`, { body, headers: { authorization, "idempotency-key": key } });

  test.each(["mug-0.1.0", "mug-0.1.1"])("the reservations and segments of %s go on working", async (id) => {
    const reserve = (key, quantity) => call("POST", `${id}/reservations`, { quantity }, key);
    expect((await call("GET", `${id}/stock`)).json).toEqual({ stock: 7, segments: 3 });
    expect((await reserve("held", 2)).json).toEqual({ productId: id, key: "held", quantity: 2, state: "held" });
    expect([(await reserve("released", 3)).status, (await reserve("overtaken", 1)).status]).toEqual([409, 409]);
    expect((await call("GET", `${id}/reservations/released`)).json.state).toBe("released");
    expect((await call("POST", `${id}/reservations/held/confirm`)).json.state).toBe("confirmed");

    const [rawPath] = decodeURIComponent((await reserve("order#17", 1)).headers.location).split("#");
    expect((await api("DELETE", "", { rawPath })).status).toBe(204);
    expect((await call("DELETE", `${id}/reservations/order#17`)).status).toBe(204);
    expect((await reserve("new", 8)).status).toBe(201);
    expect((await call("PATCH", `${id}/stock`, { add: 5 }, "delivery")).json).toEqual({ stock: 5, segments: 3 });
  });

  test("a product that another program rewrites keeps its counter", async () => {
    await shop.putOutside({ id: "ticket", ...mug, stock: 1 });
    await shop.deliverStream();
    expect((await call("POST", "ticket/reservations", { quantity: 1 }, "new")).status).toBe(409);
    expect((await call("DELETE", "ticket/reservations/held")).status).toBe(204);
    expect((await call("POST", "ticket/reservations", { quantity: 1 }, "refused")).status).toBe(409);
    expect((await call("POST", "ticket/reservations", { quantity: 1 }, "new")).status).toBe(201);
  });

  test("the migration goes on where it stopped, and then scans no more", async () => {
    const { handler: sweep } = await import("../../packages/functions/src/handlers/sweep.ts");
    const { table } = shop.services;
    await shop.putOutside({ id: "unlisted", ...mug, category: "Attic" });
    table.intercept(({ operation, body }) => {
      if (operation === "Scan" && body.TableName === shop.table) body.Limit = 3;
    });
    const runs = [];
    for (const _ of range(4)) runs.push((await sweep({ migrateSeconds: 0 })).migrated);
    expect([runs, table.calls({ operation: "Scan", table: shop.table })]).toEqual([[false, false, true, true], 3]);
    expect((await api("GET", "/products?category=attic")).json.items).toMatchObject([{ id: "unlisted" }]);
  });
});

test("a DATA_DIR of 0.1.1 gains the new indexes, and its products are in them from the first request", async () => {
  const dataDir = mkdtempSync(join(tmpdir(), "unstale-upgrade-"));
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  const old = await startServices({ dataDir });
  const byId = { fields: { id: "string" }, primaryIndex: { hashKey: "id" }, stream: "new-and-old-images" } as const;
  await old.createTable({ ...byId, name: "stock", ttl: "expiresAt" });
  await old.createTable({
    ...byId,
    name: "products",
    fields: { id: "string", listShard: "string", listOrder: "string" },
    globalIndexes: { byUpdateTime: { hashKey: "listShard", rangeKey: "listOrder" } },
  });
  await store(old, { products: "products", stock: "stock" });
  // As for products older than a day, no stream record tells of them.
  await old.table.streams.trim("products", 0);
  await old.stop();

  const env = { API_KEYS: KEY, REDIS_TIMEOUT: "5s" };
  const cloud = await startCloud({ dataDir, seed: false, scheduleSeconds: 0.2, env });
  onTestFinished(() => cloud.stop());
  const send = async (path, init) => (await fetch(`${cloud.url}/products${path}`, init)).json();
  const { items } = await send("?category=KITCHEN");
  expect(items.map(({ id }) => id)).toEqual(["mug-0.1.0", "plain-0.1.0", "mug-0.1.1", "plain-0.1.1"]);
  expect(items[0].updateTime).toBe(items[0].createTime);
  expect(await itemsIn(cloud.services.dynamo, "stock")).toMatchObject({
    page: [],
    link: { length: 3 },
    key: { length: 10 },
  });

  await cloud.services.dynamo.send(
    new PutItemCommand({ TableName: "products", Item: marshall({ id: "mug-0.1.1", ...mug }) }),
  );
  const cart = {
    method: "POST",
    headers: { authorization, "idempotency-key": "cart" },
    body: '{"quantity":7,"expiresIn":1}',
  };
  expect(await send("/mug-0.1.1/reservations", cart)).toMatchObject({ state: "held" });
  await expect.poll(async () => (await send("/mug-0.1.1/stock")).stock, { timeout: 20_000 }).toBe(7);
});
