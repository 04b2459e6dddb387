import { unmarshall } from "@aws-sdk/util-dynamodb";
import { describe, expect, test, vi } from "vitest";
import { mug } from "../api/shop.ts";
import { range } from "./counters.ts";
import { api, other, product, productWrite, services, shop, sweep } from "./stocked-shop.ts";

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
