import { expect, test, vi } from "vitest";
import { mug, openShop } from "./shop.ts";

// However slowly the test runs, it reads within the lag that the cache allows for.
vi.mock("../../packages/cache/src/coherence/limits.ts", async (original) => ({
  ...(await original()),
  INDEX_LAG_MS: 60_000,
}));

const { services, container } = await openShop();
const [writer, reader] = [container(), container()];
const list = () => reader("GET", "/products?category=lag");
const isCached = async () => (await list()).headers["x-cache"] !== "table";

test("a page that was read from a lagging index is right as soon as the index is", async () => {
  await expect.poll(isCached).toBe(true);
  services.table.indexLagMs = Infinity;
  await writer("PUT", "/products/lagging", { body: { ...mug, category: "lag" } });
  expect((await list()).json.items).toEqual([]);
  services.table.indexLagMs = 0;
  expect((await list()).json.items).toMatchObject([{ id: "lagging" }]);
});
