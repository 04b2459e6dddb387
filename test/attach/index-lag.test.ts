import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { services, useServices } from "../library/world.ts";
import { product, shopWorld } from "./shop.ts";

useServices();

test("for 3 s after a write neither a page of a global index is kept, nor a value that is built from one", async () => {
  const { container, loads, TableName } = await shopWorld();
  const [reader, writer] = [container("reader"), container("writer")];
  const untold = container("untold", { indexes: undefined });
  const count = async () => (await reader.db.scan({ TableName, IndexName: "byCategory" })).Count;
  const reads = [
    () => reader.page("tea"),
    () => reader.cache.getOrSet("built", () => reader.page("tea")),
    () => untold.cache.getOrSet("built by the untold", () => untold.page("tea")),
    () => reader.cache.getOrSet("scanned", count),
  ];
  const readAll = () => Promise.all(reads.map((read) => read()));
  await readAll();
  await expect
    .poll(() => loads(() => Promise.all([readAll(), reader.page("jam")])), { timeout: 20_000, interval: 250 })
    .toBe(false);

  services.table.indexLagMs = Infinity;
  await writer.put(product("a", "tea"));
  expect(await readAll()).toEqual(["", "", "", 0]);
  expect(await reader.page("a", "byPrice")).toBe("a:1");
  expect(await loads(() => Promise.all([reader.page("a", "byPrice"), reader.page("jam")]))).toBe(false);

  services.table.indexLagMs = 0;
  expect(await readAll()).toEqual(["a:1", "a:1", "a:1", 1]);
  await sleep(3050);
  await readAll();
  expect(await loads(readAll)).toBe(false);
});
