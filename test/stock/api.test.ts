import { describe, expect, test } from "vitest";
import { KEY, mug } from "../api/shop.ts";
import { freeze } from "../library/world.ts";
import { range } from "./counters.ts";
import { api, asTill, other, product, STOCK_TABLE, services, shop, sweep } from "./stocked-shop.ts";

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
    expect(await reserve("order 1%", 3)).toMatchObject({ status: 409, text: expect.stringContaining("was released;") });
    expect(await exact()).toEqual({ stock: 5, segments: 1 });
  });

  test("a checkout is read, confirmed or left to expire", async () => {
    const { id, path, reserve, confirm, release, read, exact } = await product(3);
    const hold = (key) =>
      api("POST", `${path}/reservations`, {
        body: { quantity: 1, expiresIn: 600 },
        headers: { "idempotency-key": key },
      });
    const { json: held } = await hold("paid");
    expect(held).toEqual({ productId: id, key: "paid", quantity: 1, state: "held", expireTime: expect.any(String) });
    expect(Date.parse(held.expireTime) - Date.now()).toBeCloseTo(600_000, -5);
    expect((await read("paid")).json).toEqual(held);
    const confirmed = { productId: id, key: "paid", quantity: 1, state: "confirmed" };
    for (const reply of [await confirm("paid", asTill), await confirm("paid"), await hold("paid")]) {
      expect(reply.json).toEqual(confirmed);
    }
    for (const key of ["abandoned", "declined"]) await hold(key);
    await release("declined");
    expect((await hold("last")).status).toBe(201);
    expect((await reserve("next")).status).toBe(409);

    freeze(601_000);
    expect((await confirm("last")).status).toBe(409);
    expect(await sweep()).toMatchObject({ expired: 1 });
    for (const [key, state, status] of [
      ["paid", "confirmed", 200],
      ["abandoned", "expired", 409],
      ["declined", "released", 409],
      ["unknown", undefined, 404],
    ]) {
      expect([(await read(key)).json.state, (await confirm(key)).status]).toEqual([state, status]);
    }
    expect([(await hold("abandoned")).status, (await release("abandoned")).status]).toEqual([409, 204]);
    expect((await exact()).stock).toBe(2);
    expect((await read("paid", {})).status).toBe(401);
  });

  test("a relative change counts once, beside a sale, and shows in the product", async () => {
    const { path, reserve, add } = await product(5);
    expect(await add("delivery", 2)).toMatchObject({ status: 200, json: { stock: 7, segments: 1 } });
    await reserve("delivery");
    expect((await add("delivery", " +2")).json.stock).toBe(6);
    expect([(await add("delivery", 3)).status, (await add("count", -7)).status]).toEqual([422, 409]);
    expect((await add("absurd", Number.MAX_SAFE_INTEGER)).status).toBe(409);
    expect((await add("count", "-6")).json.stock).toBe(0);
    expect((await other("GET", path)).json.stock).toBe(0);
    expect((await add("till", 1, asTill)).status).toBe(403);
  });

  test("a request that is refused leaves the stock a plain attribute", async () => {
    const { path, reserve, release, confirm, read, add, isPlain } = await product(5);
    const stale = { "if-match": '"stale"' };
    for (const [send, status] of [
      [() => release("a"), 404],
      [() => reserve("a"), 409],
      [() => confirm("a"), 404],
      [() => read("a"), 404],
      [() => reserve("b", 6), 409],
      [() => reserve("b", 1, api, stale), 412],
      [() => add("c", -6), 409],
      [() => add("c", 1, stale), 412],
      [() => api("PUT", `${path}/stock`, { body: { segments: 2 }, headers: stale }), 412],
    ]) {
      expect([(await send()).status, await isPlain()]).toEqual([status, true]);
    }
    expect((await api("PATCH", path, { body: { stock: 9 } })).json.stock).toBe(9);
    expect((await reserve("b", 9)).status).toBe(201);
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
    const { path, reserve, add } = await product(5);
    const fieldOf = async (reply) => (await reply).json.errors[0].field;
    for (const key of [undefined, "", "a/b", "order#17", "..", "é", "k".repeat(256)]) {
      expect(await fieldOf(reserve(key))).toBe("Idempotency-Key");
    }
    for (const quantity of [0, -1, 1.5, null]) expect(await fieldOf(reserve("a", quantity))).toBe("quantity");
    for (const [field, body] of Object.entries({ body: {}, segments: { segments: 101 }, stock: { stock: -1 } })) {
      expect(await fieldOf(api("PUT", `${path}/stock`, { body }))).toBe(field);
    }
    const headers = { "idempotency-key": "a", authorization: `Bearer ${KEY}` };
    for (const expiresIn of [0, -1, 0.5, "10m", 1e9]) {
      const body = { quantity: 1, expiresIn };
      expect(await fieldOf(api("POST", `${path}/reservations`, { body, headers }))).toBe("expiresIn");
    }
    for (const units of [undefined, 1.5, "1.000", "--1"]) expect(await fieldOf(add("a", units))).toBe("add");
    expect(await fieldOf(add(undefined, 1))).toBe("Idempotency-Key");
    for (const [method, route, body] of [
      ["GET", "stock"],
      ["PUT", "stock", { stock: 1 }],
      ["PUT", "stock", { segments: 2 }],
      ["POST", "reservations", { quantity: 1 }],
      ["DELETE", "reservations/a"],
      ["GET", "reservations/a"],
      ["POST", "reservations/a/confirm"],
      ["PATCH", "stock", { add: 1 }],
    ]) {
      expect((await api(method, `/products/absent/${route}`, { body, headers })).status).toBe(404);
    }
  });

  test("a key for reservations cannot restock", async () => {
    const { path, reserve, release } = await product(5);
    const headers = asTill;
    expect((await reserve("a", 1, api, headers)).status).toBe(201);
    expect((await release("a", headers)).status).toBe(204);
    expect((await api("PUT", `${path}/stock`, { body: { stock: 99 }, headers })).status).toBe(403);
    expect((await api("DELETE", `${path}/reservations/..`, { headers })).status).toBeGreaterThanOrEqual(400);
    expect((await api("GET", path)).json.stock).toBe(5);
  });
});

describe("conditions", () => {
  test.each([undefined, 4])("a restock on %s segments does not lose a sale", async (segments) => {
    const { path, reserve, add, exact } = await product(5, segments);
    const stock = (method, headers, body) => api(method, `${path}/stock`, { headers, body });
    const { etag } = (await stock("GET")).headers;
    expect((await stock("GET", { "if-none-match": etag })).status).toBe(304);
    expect((await stock("PUT", { "if-none-match": "*" }, { stock: 9 })).status).toBe(412);
    expect(await stock("PUT", { "if-match": etag }, { stock: 5 })).toMatchObject({ status: 200, headers: { etag } });

    await reserve("a");
    expect(await stock("PUT", { "if-match": etag }, { stock: 7 })).toMatchObject({
      status: 412,
      json: { written: "no" },
    });
    expect((await add("delivery", 2, { "if-match": etag })).status).toBe(412);
    const current = { "if-match": (await stock("GET")).headers.etag };
    for (const _ of range(2)) expect((await add("delivery", 2, current)).status).toBe(200);
    expect((await exact()).stock).toBe(6);
  });

  test("a reservation's routes compare the reservation's tag", async () => {
    const { reserve, confirm, release, read, exact } = await product(5);
    const onlyNew = { "if-none-match": "*" };
    const held = { "if-match": (await reserve("a", 1, api, onlyNew)).headers.etag };
    expect((await reserve("a", 1, api, onlyNew)).status).toBe(412);
    expect((await reserve("b", 1, api, { "if-match": "*" })).status).toBe(412);
    expect((await confirm("a", { "if-match": '"other"' })).status).toBe(412);
    expect((await confirm("a", held)).status).toBe(200);
    expect((await release("a", held)).status).toBe(412);
    expect((await exact()).stock).toBe(4);
    expect((await release("a", { "if-match": (await read("a")).headers.etag })).status).toBe(204);
  });

  test("POST /products applies them to the product that it makes", async () => {
    const post = (headers) => api("POST", "/products", { body: { id: "posted", ...mug }, headers });
    expect((await post({ "if-match": "*" })).status).toBe(412);
    expect((await post({ "if-none-match": "*" })).status).toBe(201);
    expect((await post({ "if-none-match": "*" })).status).toBe(412);
  });
});

describe("what a request can spend", () => {
  async function spentOn(requests) {
    services.table.resetCounts();
    const replies = await requests();
    const { table } = services;
    const items = table.keysRead({ table: STOCK_TABLE }) + table.keysRead({ table: shop.table });
    // An emptied Redis has its new epoch noted in the control table, whatever the request.
    const writes = ["PutItem", "UpdateItem", "TransactWriteItems"].map(
      (operation) => table.calls({ operation, table: STOCK_TABLE }) + table.calls({ operation, table: shop.table }),
    );
    expect(writes).toEqual([0, 0, 0]);
    return { replies, items };
  }

  test("visitors share one read of 100 segments, and a key gets the exact number", async () => {
    const { path, reserve, exact } = await product(500, 100);
    await services.redis.flush();
    const visitors = range(3).map(() => shop.container());
    const visit = (i) => visitors[i % 3]("GET", `${path}/stock`);
    // One comes first, since the others would wait only so long for its load.
    const { replies, items } = await spentOn(() => visit(0).then(() => Promise.all(range(60).map(visit))));
    expect(replies[59]).toMatchObject({ json: { stock: 500, segments: 100 }, headers: { "x-possibly-stale": "true" } });
    // Sixty visitors, at less than the price of two reads of the segments.
    expect(items).toBeLessThan(200);
    await reserve("a");
    expect((await exact()).stock).toBe(499);
  });

  test("a visitor gets the exact number of 20 segments, for 43 items at most", async () => {
    const { path, reserve } = await product(500, 20);
    await reserve("a");
    await services.redis.flush();
    const { replies, items } = await spentOn(() => shop.container()("GET", `${path}/stock`));
    expect([replies.json.stock, replies.headers["x-possibly-stale"], items]).toEqual([499, undefined, 43]);
  });

  test.each([
    [20, 103, 10],
    [100, 303, 6],
  ])(
    "a read of %i segments in a heavy sale costs %i items and %i cancelled transactions",
    async (segments, ...cost) => {
      const { path } = await product(500, segments);
      await services.redis.flush();
      services.table.fail("conflict", "TransactGetItems");
      const { replies, items } = await spentOn(() => shop.container()("GET", `${path}/stock`));
      expect([replies.json.stock, items, services.table.calls("TransactGetItems")]).toEqual([500, ...cost]);
    },
  );

  test.each([undefined, 3])("a sold-out attempt on %s segments reads one item", async (segments) => {
    const { reserve } = await product(0, segments);
    await reserve("warm");
    const { replies, items } = await spentOn(() => Promise.all(range(30).map((i) => reserve(`k${i}`))));
    expect(replies.map(({ status }) => status)).toEqual(range(30).map(() => 409));
    expect(items).toBe(30);
  });

  test("a sweep with nothing to do calls Redis not at all", async () => {
    await sweep();
    services.bridge.resetCounts();
    expect(await sweep()).toEqual({ expired: 0, removed: 0, migrated: true });
    expect(services.bridge.calls() - services.bridge.calls({ caller: "api" })).toBe(0);
  });
});
