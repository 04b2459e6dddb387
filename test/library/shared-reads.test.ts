import { expect, test } from "vitest";
import { pass } from "./time.ts";
import { allWaiting, createControlledWorld, freeze, origin, useServices, useStoppedTime } from "./world.ts";

useServices();
useStoppedTime();

test("a read that starts after a write does not get the error of a load from before it", async () => {
  const world = await createControlledWorld();
  const [reader, writer] = [world.container("reader"), world.container("writer")];
  const pause = origin();
  const page = () =>
    reader.cache.getOrSet("page", async () => {
      const product = await reader.get({ id: "kettle" });
      await pause.load("page");
      if (!product) throw new Error("no such product");
      return product.name;
    });
  const gate = pause.hold();
  const early = page().catch(({ message }) => message);
  await gate.reached;
  await writer.put({ id: "kettle", name: "Kettle" });
  const late = page();
  gate.release();
  expect([await early, await late]).toEqual(["no such product", "Kettle"]);
});

test("of two calls that load one key together, only the one with staleIfError gets a stale answer", async () => {
  const cache = (await createControlledWorld()).cache("a");
  const rates = origin({ k: 1 });
  const rate = (options) => cache.getOrSet("k", () => rates.load("k"), { ttl: "1s", ...options }).catch(() => "failed");
  await rate({ staleIfError: true });
  pass(1100);
  rates.values.set("k", new Error("origin down"));
  expect(await Promise.all([rate({ staleIfError: true }), rate({})])).toEqual([1, "failed"]);
  expect(await Promise.all([rate({}), rate({ staleIfError: true })])).toEqual(["failed", 1]);
});

test("a load that catches the error of a cycle is not stored", async () => {
  const cache = (await createControlledWorld()).cache("a");
  const a = cache.loader({ name: "a", load: (id) => b.get(id) });
  const b = cache.loader({ name: "b", load: (id) => a.get(id).catch(() => "fallback") });
  expect(await a.get("k")).toBe("fallback");
  expect([(await b.read("k")).tier, (await a.read("k")).tier]).toEqual(["origin", "origin"]);
});

test("a container whose idea of Redis's time is ahead does not take over a claim that still stands", async () => {
  const world = await createControlledWorld();
  const rates = origin({ k: 1 });
  const [holder, waiter] = ["holder", "waiter"].map((name) => world.cache(name));
  const [first, second] = [holder, waiter].map((cache) => cache.loader({ name: "r", load: rates.load, maxWait: "1m" }));
  await second.get("other");
  const gate = rates.hold();
  const holding = first.get("k");
  await gate.reached;
  // Only the containers' clocks move.
  freeze(5000);
  const waiting = second.get("k");
  await Promise.race([waiting, allWaiting([waiter])]);
  gate.release();
  expect([await holding, await waiting, rates.calls]).toEqual([1, 1, ["other", "k"]]);
});
