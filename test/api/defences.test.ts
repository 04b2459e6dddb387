import { expect, onTestFinished, test, vi } from "vitest";
import { openCatalog } from "../../packages/functions/src/catalog/catalog.ts";
import { mug, openShop } from "./shop.ts";

const { services, table, container } = await openShop();
const api = container();
const put = (id) => api("PUT", `/products/${id}`, { body: mug });
const logged = vi.spyOn(console, "error").mockImplementation(() => {});
const unavailable = { status: 503, headers: { "retry-after": "1" } };

test("while the table throttles, cached products are served and the rest get 503", async () => {
  await put("cached");
  await api("GET", "/products/cached");
  services.table.fail("throttle", { table });
  expect((await api("GET", "/products/cached")).status).toBe(200);
  const replies = await Promise.all([api("GET", "/products/uncached"), api("GET", "/products"), put("cached")]);
  expect(replies).toMatchObject([unavailable, unavailable, { ...unavailable, json: { written: "no" } }]);
  expect(replies.map(({ text }) => text).join()).not.toContain(table);
  expect(logged).toHaveBeenCalledWith(expect.stringContaining('"status":503'));
});

test("a POST with an unknown outcome says so, and where to look", async () => {
  const write = { operation: "TransactWriteItems", table };
  services.table.fail("drop-reply", write, { times: 1 });
  const gate = services.table.hold(write, "after");
  const posted = api("POST", "/products", { body: mug });
  await gate.reached;
  services.table.fail("error", { table });
  gate.release();
  const reply = await posted;
  expect(reply).toMatchObject({ ...unavailable, json: { written: "unknown" } });
  services.heal();
  expect((await api("GET", reply.headers.location)).json.name).toBe("Mug");
});

test("misses past LOAD_BUDGET get 503", async () => {
  const frugal = container({ LOAD_BUDGET: "2" });
  const replies = await Promise.all(Array.from({ length: 20 }, (_, n) => frugal("GET", `/products/miss${n}`)));
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([404, 503]));
});

test("a container waits for Redis as long as REDIS_TIMEOUT says, and then reads the table", async () => {
  const onEvent = vi.fn();
  const { cache, products } = openCatalog({ ...process.env, REDIS_TIMEOUT: "30ms" }, { onEvent, controlTable: false });
  onTestFinished(() => cache.close());
  services.bridge.fail("hang");
  expect(await products.get({ id: "absent" })).toBeUndefined();
  expect(onEvent.mock.calls.map(([{ error }]) => error?.message).join()).toContain("no reply within 30ms");
});

test("a pinned product is reloaded by its write, and not by the next reader", async () => {
  await container({ PINNED_PRODUCTS: "other, star" })("PUT", "/products/star", { body: mug });
  expect((await api("GET", "/products/star")).headers["x-cache"]).toBe("redis");
});

test("once the filter function has run, an absent id costs no table read and a new product is found", async () => {
  const { handler } = await import("../../packages/functions/src/handlers/filter.ts");
  await handler();
  const itemReads = () => services.table.calls({ operation: "GetItem", table });
  const before = itemReads();
  expect(await api("GET", "/products/never")).toMatchObject({ status: 404, headers: { "x-cache": "filter" } });
  expect(itemReads()).toBe(before);
  await put("never");
  expect((await container()("GET", "/products/never")).status).toBe(200);
});

test("with Redis and DynamoDB both down, only STALE_IF_ERROR answers, and marks the answer", async () => {
  const lenient = container({ STALE_IF_ERROR: "True" });
  await put("held");
  for (const call of [api, lenient]) {
    expect((await call("GET", "/products/held")).headers).not.toHaveProperty("x-possibly-stale");
  }
  services.bridge.fail("reset");
  services.table.fail("error");
  await expect.poll(() => api("GET", "/products/held")).toMatchObject(unavailable);
  expect(await lenient("GET", "/products/held")).toMatchObject({
    status: 200,
    headers: { "x-possibly-stale": "true" },
  });
});
