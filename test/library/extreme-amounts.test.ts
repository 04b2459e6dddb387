import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { createWorld, useServices } from "./world.ts";

useServices();

test("a take of nothing is allowed once the limit is used up, and leaves 0", async () => {
  const world = await createWorld();
  const [a, b, c] = [..."abc"].map((caller) => world.cache(caller).limiter({ name: "api", limit: 100, window: "1h" }));
  // The first is within its container's block. The others leave no room in the shared count to charge it.
  await a.take("ann", 10);
  await b.take("ann", 90);
  await c.take("ann", 15);
  expect(await a.take("ann")).toMatchObject({ allowed: false, remaining: 0 });
  expect(await a.take("ann", 0)).toMatchObject({ allowed: true, remaining: 0 });
});

test("a timeout that is longer than Node's timers can be does not end at once", async () => {
  const cache = (await createWorld()).cache("a");
  const loader = cache.loader({ name: "r", timeout: "30d", load: () => setTimeout(30, "loaded") });
  expect(await loader.get("k")).toBe("loaded");
});
