import "../../no-index-lag.ts";
import { type Services, startServices } from "unstale/local";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";

let services: Services;
let shop: typeof import("./shop.ts");

function useShop(attached: boolean) {
  let cache;
  beforeAll(async () => {
    services = await startServices();
    await services.createTable({
      name: "shop",
      fields: { pk: "string", sk: "string", category: "string", price: "number" },
      primaryIndex: { hashKey: "pk", rangeKey: "sk" },
      globalIndexes: { byCategory: { hashKey: "category", rangeKey: "price" } },
    });
    for (const [name, value] of Object.entries(services.env)) vi.stubEnv(name, value);
    vi.resetModules();
    await import("../../long-deadlines.ts");
    if (attached) ({ cache } = await import("./cache.ts"));
    shop = await import("./shop.ts");
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await cache?.close();
    await services.stop();
  });
}

const save = (id, price, more = {}) => shop.saveProduct({ id, name: id, category: "other", price, stock: 3, ...more });

/** How many calls of the table `read` makes when it is repeated. */
async function callsOfRepeating(read) {
  await read();
  services.table.resetCounts();
  await read();
  return services.table.calls({ table: "shop" });
}

describe.each([
  ["on the plain SDK", false],
  ["with the cache attached", true],
])("the shop %s", (_, attached) => {
  useShop(attached);
  const idsIn = async (category) => (await shop.categoryPage(category)).map(({ id }) => id);

  test("a product's page appears with it, and follows its reviews", async () => {
    expect(await shop.productPage("pot")).toBeUndefined();
    await save("pot", 30);
    expect(await shop.productPage("pot")).toEqual({ name: "pot", price: 30, stock: 3, stars: [] });
    await shop.addReview("pot", "u1", 5);
    expect((await shop.productPage("pot")).stars).toEqual([5]);
  });

  test("category pages follow prices and moves", async () => {
    await Promise.all([save("green", 4, { category: "tea" }), save("black", 5, { category: "tea" })]);
    expect([await idsIn("tea"), await idsIn("sale")]).toEqual([["green", "black"], []]);
    await save("black", 3, { category: "tea" });
    expect(await idsIn("tea")).toEqual(["black", "green"]);
    await save("green", 1, { category: "sale" });
    expect([await idsIn("tea"), await idsIn("sale")]).toEqual([["black"], ["green"]]);
  });

  test("a checkout charges today's price, takes the stock and empties the cart", async () => {
    await save("mug", 9);
    await shop.addToCart("u1", "mug", 2);
    expect(await shop.cart("u1")).toEqual([{ id: "mug", quantity: 2, price: 9 }]);
    await save("mug", 10);
    expect((await shop.productPage("mug")).stock).toBe(3);
    expect(await shop.checkOut("u1", "1")).toBe(20);
    expect([(await shop.productPage("mug")).stock, await shop.cart("u1")]).toEqual([1, []]);
  });

  test("of two buyers of the last unit, one gets it and the other keeps the cart", async () => {
    await save("jar", 7, { stock: 1 });
    const buyers = ["u2", "u3"];
    await Promise.all(buyers.map((user) => shop.addToCart(user, "jar", 1)));
    expect((await Promise.all(buyers.map((user) => shop.checkOut(user, "1")))).sort()).toEqual([7, undefined]);
    expect((await Promise.all(buyers.map(shop.cart))).flat()).toHaveLength(1);
  });

  test(attached ? "only a cart's lines reach the table again" : "every read reaches the table", async () => {
    await save("tin", 2);
    await shop.addToCart("u4", "tin", 1);
    const browse = () => Promise.all([shop.productPage("tin"), shop.categoryPage("other"), shop.cart("u4")]);
    await expect.poll(() => callsOfRepeating(browse), { timeout: 20_000 }).toBe(attached ? 1 : 4);
  });
});

describe("a cached response", () => {
  useShop(true);

  async function fromHono(id) {
    const response = await (await import("./hono.ts")).app.request(`/products/${id}`);
    if (response.status === 500) throw new Error("status 500");
    if (response.ok) expect(response.headers.get("content-type")).toBe("application/json");
    return [response.status, response.ok ? (await response.json()).price : undefined];
  }

  async function fromMiddy(id) {
    const { handler } = await import("./middy.ts");
    const response = await handler({ rawPath: `/products/${id}`, pathParameters: { id } }, {});
    // Middleware changes a response in place, and the next caller must not get that.
    expect(response.headers).toBeUndefined();
    response.headers = { "set-cookie": "private" };
    return [response.statusCode, JSON.parse(response.body)?.price];
  }

  test.each([
    ["Hono", fromHono],
    ["Middy", fromMiddy],
  ])("of %s follows its product, is not rebuilt without a write, and is never an error", async (id, get) => {
    const quiet = vi.spyOn(console, "error").mockImplementation(() => {});
    onTestFinished(() => quiet.mockRestore());
    const heal = services.table.fail("throttle", { table: "shop" });
    await expect(get(id)).rejects.toThrow(/status 500|throughput|exceed/i);
    heal();
    await expect.poll(() => get(id), { timeout: 20_000 }).toEqual([404, undefined]);
    for (const price of [1, 2]) {
      await save(id, price);
      expect(await get(id)).toEqual([200, price]);
    }
    const queries = vi.spyOn(shop.db, "query").mockClear();
    await expect.poll(() => get(id).then(() => queries.mock.calls.splice(0).length), { timeout: 20_000 }).toBe(0);
  });
});
