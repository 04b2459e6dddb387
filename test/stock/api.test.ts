import { unmarshall } from "@aws-sdk/util-dynamodb";
import { afterEach, describe, expect, test, vi } from "vitest";
import { KEY, mug, openShop, TILL_KEY } from "../api/shop.ts";
import { freeze } from "../library/world.ts";
import { range } from "./counters.ts";
import { itemsIn } from "./items.ts";

const shop = await openShop();
const { services, stockTable: STOCK_TABLE } = shop;
const { handler: rollup } = await import("../../packages/functions/src/handlers/rollup.ts");
const { handler: sweep } = await import("../../packages/functions/src/handlers/sweep.ts");
const [api, other] = range(2).map(() => shop.container());
const asTill = { authorization: `Bearer ${TILL_KEY}` };
afterEach(() => vi.restoreAllMocks());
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
    confirm: (key, headers = {}) => api("POST", `${path}/reservations/${key}/confirm`, { headers }),
    read: (key, headers = asTill) => other("GET", `${path}/reservations/${key}`, { headers }),
    add: (key, add, headers = {}) =>
      api("PATCH", `${path}/stock`, { body: { add }, headers: { "idempotency-key": key, ...headers } }),
    exact: async () => (await other("GET", `${path}/stock`, { headers: asTill })).json,
    isPlain: async () => !(await shop.stored(id)).stockCounter,
    items: async () =>
      Object.values(await itemsIn(services.dynamo, STOCK_TABLE))
        .flat()
        .filter(({ counter }) => counter.split("/")[0] === id),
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
    const { replies, items } = await spentOn(() =>
      Promise.all(range(60).map((i) => visitors[i % 3]("GET", `${path}/stock`))),
    );
    expect(replies[59]).toMatchObject({ json: { stock: 500, segments: 100 }, headers: { "x-possibly-stale": "true" } });
    // Sixty visitors, at less than the price of three reads of the segments.
    expect(items).toBeLessThan(300);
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
    // The cached snapshot may run out meanwhile.
    expect([30, 34]).toContain(items);
  });

  test("a sweep with nothing to do calls Redis not at all", async () => {
    await sweep();
    services.bridge.resetCounts();
    expect(await sweep()).toEqual({ expired: 0, removed: 0, migrated: true });
    expect(services.bridge.calls()).toBe(0);
  });
});

describe("other programs' writes", () => {
  test.each(["before", "after"])("a PutItem in a sale changes nothing, %s the stream has told of it", async (when) => {
    const { id, path, reserve, release, exact, shown } = await product(5);
    await reserve("a", 2);
    await reserve("b", 1);
    await shop.deliverStream();
    await shop.putOutside({ id, ...mug, stock: 5 });
    if (when === "after") await shop.deliverStream();
    if (when === "after") expect(await shown()).toBe(2);
    await services.redis.flush();

    const fresh = shop.container();
    expect((await reserve("a", 2, fresh)).status).toBe(201);
    expect((await reserve("c", 3, fresh)).status).toBe(409);
    expect((await fresh("PATCH", path, { body: { stock: 50 } })).status).toBe(409);
    expect((await release("b")).status).toBe(204);
    expect((await exact()).stock).toBe(3);
    expect((await fresh("PUT", `${path}/stock`, { body: { stock: 8 } })).status).toBe(200);
    expect(await shown()).toBe(8);
  });

  test("a stock that is written beside the counter's name is put right", async () => {
    const { id, reserve, shown } = await product(5);
    await reserve("a");
    await shop.putOutside({ ...unmarshall(await shop.stored(id)), stock: 99 });
    await shop.deliverStream();
    expect(await shown()).toBe(4);
  });

  test("an item that is written back after a rollup has overtaken it is put right, and counts as a change", async () => {
    const { id, path, reserve, rollUp, shown } = await product(5);
    await reserve("a");
    await rollUp();
    const copy = unmarshall(await shop.stored(id));
    await reserve("b");
    await rollUp();
    await shop.deliverStream();
    await shop.putOutside({ ...copy, price: 1 });
    await shop.deliverStream();
    expect(await shown()).toBe(3);
    await expect.poll(async () => (await api("GET", path)).json.updateTime > copy.updateTime).toBe(true);
  });

  test.each(["the API", "another program"])("a product that %s deletes leaves no item behind", async (who) => {
    const { id, path, reserve, release, confirm, add, items } = await product(5, 3);
    await Promise.all([reserve("held"), reserve("paid"), release("barred"), add("delivery", 1)]);
    await confirm("paid");
    expect(await items()).toHaveLength(8);
    await (who === "the API" ? api("DELETE", path) : shop.deleteOutside(id));
    await shop.deliverStream();
    await sweep();
    expect(await items()).toEqual([]);
  });

  test.each(["the API", "another program"])(
    "one that %s makes again before the stream is read starts afresh",
    async (who) => {
      const { id, path, reserve, exact } = await product(5);
      await reserve("a", 4);
      await shop.deliverStream();
      await shop.deleteOutside(id);
      await (who === "the API"
        ? api("PUT", path, { body: { ...mug, stock: 3 } })
        : shop.putOutside({ id, ...mug, stock: 3 }));
      if (who === "the API") await reserve("a", 1);
      await shop.deliverStream();
      await expect.poll(async () => (await reserve("a", 1)).status).toBe(201);
      expect((await exact()).stock).toBe(2);
    },
  );

  test("an item that is put back after its counter has ended gets a new one", async () => {
    const { id, path, reserve, rollUp, exact } = await product(5);
    await reserve("a", 2);
    await rollUp();
    const item = unmarshall(await shop.stored(id));
    await api("DELETE", path);
    await shop.putOutside(item);
    await shop.deliverStream();
    await expect.poll(async () => (await reserve("b", 1)).status).toBe(201);
    await sweep();
    expect((await exact()).stock).toBe(2);
  });
});

describe("product writes", () => {
  test("answer with the stock that is there, just after a sale", async () => {
    const { path, reserve } = await product(10);
    await reserve("a", 3);
    const { json, headers } = await api("PUT", path, { body: { ...mug, stock: 10 } });
    expect(json.stock).toBe(7);
    expect(await other("GET", path)).toMatchObject({ json, headers: { etag: headers.etag } });
    await reserve("b", 3);
    expect((await api("PATCH", path, { body: { price: 1 } })).json.stock).toBe(4);
  });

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
    const heal = services.table.fail("error", ({ body }) => body.Item?.segments !== undefined);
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
