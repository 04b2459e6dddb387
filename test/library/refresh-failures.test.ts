import { expect, test } from "vitest";
import { pass } from "./time.ts";
import { createWorld, eventually, origin, useServices, useStoppedTime } from "./world.ts";

useServices();
useStoppedTime();

/** A loader whose key "k" is due for a refresh, which will find 2 in place of 1. */
async function dueForRefresh(cacheOptions, options = {}) {
  const rates = origin({ k: 1 });
  const cache = (await createWorld()).cache("a", cacheOptions);
  const loader = cache.loader({ name: "r", load: rates.load, refreshAfter: "1s", ...options });
  await loader.get("k");
  rates.values.set("k", 2);
  pass(1100);
  return { loader, errors: () => cache.events.filter(({ type }) => type === "error") };
}

test("a waitUntil that throws is reported, and stops neither the read nor the refresh", async () => {
  const error = new Error("called outside a request");
  const { loader, errors } = await dueForRefresh({
    waitUntil() {
      throw error;
    },
  });
  expect(await loader.get("k")).toBe(1);
  expect(errors()).toEqual([{ type: "error", during: "waitUntil", error }]);
  await eventually(async () => expect(await loader.get("k")).toBe(2));
});

test("a ttl function that throws after the value was stored is reported, and rejects nothing", async () => {
  const error = new Error("it has expired meanwhile");
  const refreshes = [];
  let asked = 0;
  function ttl(value) {
    if (value === 2 && ++asked > 1) throw error;
    return "1m";
  }
  const { loader, errors } = await dueForRefresh({ waitUntil: (work) => refreshes.push(work) }, { ttl });
  expect(await loader.get("k")).toBe(1);
  expect(await Promise.all(refreshes)).toEqual([false]);
  expect(errors()).toEqual([{ type: "error", during: "a refresh", error }]);
});
