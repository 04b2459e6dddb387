import { supportTableDefinition } from "unstale/local";
import { describe, expect, test, vi } from "vitest";
import { mug, openShop, TILL_KEY } from "../api/shop.ts";
import { range } from "./counters.ts";

const shop = await openShop();
const { services } = shop;
const STOCK_TABLE = await services.createTable({ ...supportTableDefinition, stream: "new-and-old-images" });
vi.stubEnv("STOCK_TABLE", STOCK_TABLE);
const { handler: rollup } = await import("../../packages/functions/src/handlers/rollup.ts");
const [api, other] = range(2).map(() => shop.container({ STOCK_TABLE }));
const productWrite = { operation: "UpdateItem", table: shop.table };

let made = 0;
async function product(stock, segments) {
  const id = `p${made++}`;
  const path = `/products/${id}`;
  await api("PUT", path, { body: { ...mug, stock } });
  if (segments) await api("PUT", `${path}/stock`, { body: { segments } });
  const checkpoint = (await services.table.streams.read(STOCK_TABLE, "")).at(-1)?.dynamodb.SequenceNumber ?? "";
  return {
    id,
    path,
    reserve: (key, quantity = 1, by = api, headers = {}) =>
      by("POST", `${path}/reservations`, { body: { quantity }, headers: { "idempotency-key": key, ...headers } }),
    release: (key, headers = {}) => api("DELETE", `${path}/reservations/${key}`, { headers }),
    exact: async () => (await other("GET", `${path}/stock`)).json,
    shown: async () => Number((await shop.stored(id)).stock.N),
    rollUp: async () => rollup({ Records: await services.table.streams.read(STOCK_TABLE, checkpoint) }),
  };
}

describe("routes", () => {
  test("reserve, repeat, refuse and release", async () => {
    const { id, path, reserve, release, exact } = await product(5);
    expect(await exact()).toEqual({ stock: 5, segments: 1 });
    const first = await reserve("order 1%", 3);
    expect(first).toMatchObject({ status: 201, json: { productId: id, key: "order 1%", quantity: 3 } });
    expect(first.headers.location).toBe(`${path}/reservations/order%201%25`);
    expect(await exact()).toEqual({ stock: 2, segments: 1 });
    expect(await reserve(' "order 1%"', "3", other)).toMatchObject({ status: 201, text: first.text });
    expect(await reserve("order 1%", 2)).toMatchObject({ status: 422, json: { written: "no" } });
    expect((await reserve("order-2", 3)).status).toBe(409);
    for (const [key, status] of [
      ["order 1%", 204],
      ["order 1%", 204],
      ["order-2", 404],
      ["unknown", 404],
    ]) {
      expect((await release(key)).status).toBe(status);
    }
    expect((await reserve("order-2", 3)).status).toBe(409);
    expect(await exact()).toEqual({ stock: 5, segments: 1 });
  });

  test("Location leads back to a key that has quotes of its own", async () => {
    const { reserve, exact } = await product(5);
    const { headers } = await reserve('""a""');
    expect((await api("DELETE", decodeURIComponent(headers.location))).status).toBe(204);
    expect((await exact()).stock).toBe(5);
  });

  test("setting the stock shows in the next read, and alone leaves it a plain attribute", async () => {
    const { path } = await product(5);
    const put = async (body) => (await api("PUT", `${path}/stock`, { body })).json;
    expect(await put({ stock: 8 })).toEqual({ stock: 8, segments: 1 });
    expect((await api("PATCH", path, { body: { stock: 9 } })).status).toBe(200);
    expect(await put({ segments: 100 })).toEqual({ stock: 9, segments: 100 });
    expect((await other("GET", path)).json.stock).toBe(9);
    expect(await put({ stock: 250 })).toEqual({ stock: 250, segments: 100 });
    expect((await other("GET", path)).json.stock).toBe(250);
  });

  test("bad input is named, and an absent product is 404", async () => {
    const { path, reserve } = await product(5);
    const fieldOf = async (reply) => (await reply).json.errors[0].field;
    for (const key of [undefined, "", "a/b", "..", "é", "k".repeat(256)]) {
      expect(await fieldOf(reserve(key))).toBe("Idempotency-Key");
    }
    for (const quantity of [0, -1, 1.5, null]) expect(await fieldOf(reserve("a", quantity))).toBe("quantity");
    for (const [field, body] of Object.entries({ body: {}, segments: { segments: 101 }, stock: { stock: -1 } })) {
      expect(await fieldOf(api("PUT", `${path}/stock`, { body }))).toBe(field);
    }
    const headers = { "idempotency-key": "a" };
    for (const [method, route, body] of [
      ["GET", "stock"],
      ["PUT", "stock", { stock: 1 }],
      ["PUT", "stock", { segments: 2 }],
      ["POST", "reservations", { quantity: 1 }],
      ["DELETE", "reservations/a"],
    ]) {
      expect((await api(method, `/products/absent/${route}`, { body, headers })).status).toBe(404);
    }
  });

  test("a key for reservations cannot restock", async () => {
    const { path, reserve, release } = await product(5);
    const headers = { authorization: `Bearer ${TILL_KEY}` };
    expect((await reserve("a", 1, api, headers)).status).toBe(201);
    expect((await release("a", headers)).status).toBe(204);
    expect((await api("PUT", `${path}/stock`, { body: { stock: 99 }, headers })).status).toBe(403);
    expect((await api("DELETE", `${path}/reservations/..`, { headers })).status).toBeGreaterThanOrEqual(400);
    expect((await api("GET", path)).json.stock).toBe(5);
  });
});

describe("product writes", () => {
  test("may repeat counted stock, but not change it", async () => {
    const { path, reserve, exact } = await product(10);
    await reserve("a", 3);
    const { json: read } = await api("GET", path);
    expect(read.stock).toBe(10);
    for (const [method, body, status] of [
      ["PATCH", { stock: 50 }, 409],
      ["PATCH", { stock: 10 }, 409],
      ["PUT", { ...read, stock: 50 }, 409],
      ["PUT", { ...read, price: 1 }, 200],
      ["PUT", { ...read, stock: 7 }, 200],
      ["PATCH", { price: 2 }, 200],
    ]) {
      expect((await api(method, path, { body })).status).toBe(status);
    }
    expect((await exact()).stock).toBe(7);
  });

  test("one that is overtaken by the hand-over is refused, and one that overtakes it counts", async () => {
    const late = await product(10);
    let gate = services.table.hold(productWrite);
    const patch = api("PATCH", late.path, { body: { stock: 50 } });
    await gate.reached;
    await late.reserve("a", 1, other);
    gate.release();
    expect((await patch).status).toBe(409);
    expect((await late.exact()).stock).toBe(9);

    const early = await product(10);
    gate = services.table.hold(productWrite);
    const reservation = early.reserve("a", 1, other);
    await gate.reached;
    await api("PATCH", early.path, { body: { stock: 50 } });
    gate.release();
    expect((await reservation).status).toBe(201);
    expect((await early.exact()).stock).toBe(49);
  });

  test("a hand-over that stopped halfway is finished once by those who come next", async () => {
    const { path, reserve, exact } = await product(10);
    const heal = services.table.fail("error", { operation: "PutItem", table: STOCK_TABLE });
    expect(await reserve("a")).toMatchObject({ status: 503, json: { written: "no" } });
    heal();
    expect((await api("PATCH", path, { body: { stock: 50 } })).status).toBe(409);
    expect((await exact()).stock).toBe(10);
    await Promise.all(range(6).map((i) => reserve(`k${i}`, 1, i % 2 ? api : other)));
    expect((await exact()).stock).toBe(4);
  });

  test("a product that is made again owes nothing to the old one", async () => {
    const { path, reserve, release, exact, rollUp, shown } = await product(10, 4);
    for (const key of ["a", "b"]) await reserve(key, 3);
    await api("DELETE", path);
    await rollUp();
    expect((await api("GET", path)).status).toBe(404);
    await api("PUT", path, { body: { ...mug, stock: 2 } });
    await rollUp();
    expect(await shown()).toBe(2);
    expect((await release("b")).status).toBe(404);
    expect((await reserve("a", 1, other)).status).toBe(201);
    expect(await exact()).toEqual({ stock: 1, segments: 1 });
  });

  test("a release that overtakes a product's first reservation has it refused", async () => {
    const { reserve, release, exact } = await product(10);
    const gate = services.table.hold(productWrite);
    const slow = reserve("a", 3, other);
    await gate.reached;
    expect((await release("a")).status).toBe(404);
    gate.release();
    expect((await slow).status).toBe(409);
    expect((await exact()).stock).toBe(10);
  });

  test("stock that an outside writer left unusable must be set first", async () => {
    const { id, path, reserve } = await product(1);
    await shop.putOutside({ id, ...mug, stock: -2.5 });
    expect(await reserve("a")).toMatchObject({ status: 409, json: { detail: expect.stringMatching(/whole number/) } });
    await api("PUT", `${path}/stock`, { body: { stock: 4, segments: 2 } });
    expect((await reserve("a")).status).toBe(201);
  });
});

describe("the rollup", () => {
  test("writes once for many reservations, keeps updateTime, and writes nothing on a replay", async () => {
    const { path, reserve, rollUp } = await product(30, 3);
    await shop.deliverStream();
    const { json: before } = await other("GET", path);
    const writes = services.table.calls(productWrite);
    for (const i of range(10)) await reserve(`k${i}`);
    expect((await other("GET", path)).headers["x-cache"]).toBe("memory");
    for (const _ of range(2)) expect(await rollUp()).toEqual({ batchItemFailures: [] });
    await shop.deliverStream();
    expect(services.table.calls(productWrite) - writes).toBe(1);
    await expect.poll(async () => (await other("GET", path)).json).toEqual({ ...before, stock: 20 });
  });

  test("an older total never replaces a newer one", async () => {
    const { reserve, rollUp, shown } = await product(10, 2);
    await reserve("a");
    const gate = services.table.hold(productWrite);
    const slow = rollUp();
    await gate.reached;
    await reserve("b");
    await rollUp();
    gate.release();
    await slow;
    expect(await shown()).toBe(8);
  });

  test("undone change: a late write is put right", async () => {
    const { reserve, release, rollUp, shown } = await product(6, 2);
    await reserve("a");
    const gate = services.table.hold(productWrite);
    const slow = rollUp();
    await gate.reached;
    await release("a");
    await rollUp();
    gate.release();
    await slow;
    expect(await shown()).toBe(6);
  });

  test("a failure has its record delivered again", async () => {
    const { reserve, rollUp, shown } = await product(6, 2);
    await reserve("a");
    vi.spyOn(console, "error").mockImplementationOnce(() => {});
    const heal = services.table.fail("throttle", productWrite);
    expect((await rollUp()).batchItemFailures).toEqual([{ itemIdentifier: expect.stringMatching(/^\d+$/) }]);
    heal();
    await rollUp();
    expect(await shown()).toBe(5);
  });
});
