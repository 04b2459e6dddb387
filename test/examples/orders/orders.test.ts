import { type Services, startServices } from "unstale/local";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";

describe.each([
  ["on the plain SDK", false],
  ["with the cache attached", true],
])("the order app %s", (_, attached) => {
  let services: Services;
  let app: typeof import("./orders.ts");

  beforeAll(async () => {
    services = await startServices();
    const fields = { pk: "string", sk: "string" } as const;
    await services.createTable({ name: "orders", fields, primaryIndex: { hashKey: "pk", rangeKey: "sk" } });
    for (const [name, value] of Object.entries(services.env)) vi.stubEnv(name, value);
    vi.resetModules();
    await import("../../long-deadlines.ts");
    if (attached) await import("../attach.ts");
    app = await import("./orders.ts");
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await services.stop();
  });

  test("an order is priced as of now, and takes its stock", async () => {
    await app.stockProducts([
      { sku: "tea", cents: 300, stock: 5 },
      { sku: "mug", cents: 900, stock: 1 },
    ]);
    expect(await app.placeOrder("ann", "1", { tea: 2, mug: 1 })).toBe(1500);
    await app.setPrice("tea", 400);
    expect(await app.placeOrder("ann", "2", { tea: 1 })).toBe(400);
    expect([await app.stockOf("tea"), await app.stockOf("mug")]).toEqual([2, 0]);
  });

  test("an order that cannot be filled changes nothing, and goes through after a restock", async () => {
    expect(await app.placeOrder("bob", "1", { pot: 2 })).toBeUndefined();
    await app.stockProducts([{ sku: "pot", cents: 50, stock: 1 }]);
    expect(await app.placeOrder("bob", "1", { pot: 2 })).toBeUndefined();
    expect([await app.getOrder("bob", "1"), await app.stockOf("pot")]).toEqual([undefined, 1]);
    await app.stockProducts([{ sku: "pot", cents: 50, stock: 2 }]);
    expect(await app.placeOrder("bob", "1", { pot: 2 })).toBe(100);
    expect(await app.getOrder("bob", "1")).toMatchObject({ basket: { pot: 2 }, status: "placed" });
  });

  test("lists are paged, and follow shipping and deleting", async () => {
    await app.stockProducts([{ sku: "jam", cents: 1, stock: 9 }]);
    for (const id of ["1", "2", "3"]) await app.placeOrder("cy", id, { jam: 1 });
    const first = await app.listOrders("cy", "placed");
    expect([first.ids, (await app.listOrders("cy", "placed", first.cursor)).ids]).toEqual([["3", "2"], ["1"]]);

    await app.shipOrder("cy", "3");
    await expect(app.shipOrder("cy", "3")).rejects.toMatchObject({ name: "ConditionalCheckFailedException" });
    expect((await app.listOrders("cy", "shipped")).ids).toEqual(["3"]);
    await app.deleteOrder("cy", "2");
    expect((await app.listOrders("cy", "placed")).ids).toEqual(["1"]);
  });

  test(attached ? "repeated reads spare the table" : "every read reaches the table", async () => {
    services.table.resetCounts();
    for (let i = 0; i < 10; i++) await Promise.all([app.getOrder("dee", "1"), app.listOrders("dee", "placed")]);
    const reads = services.table.calls({ table: "orders" });
    // The cache has its default trust here, and reads the table if a busy machine lets that run out.
    if (attached) expect(reads).toBeLessThan(10);
    else expect(reads).toBe(20);
  });
});
