import { expect, test } from "vitest";
import { mug, openShop } from "./shop.ts";

const { services, container } = await openShop();
const [writer, reader] = [container(), container()];
const list = () => reader("GET", "/products?category=lag");
const isCached = async () => (await list()).headers["x-cache"] !== "table";

test("a page that was read from a lagging index is right as soon as the index is", async () => {
  await expect.poll(isCached, { timeout: 20_000, interval: 250 }).toBe(true);
  services.table.indexLagMs = Infinity;
  await writer("PUT", "/products/lagging", { body: { ...mug, category: "lag" } });
  expect((await list()).json.items).toEqual([]);
  services.table.indexLagMs = 0;
  expect((await list()).json.items).toMatchObject([{ id: "lagging" }]);
});
