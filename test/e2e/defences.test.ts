import { readFileSync } from "node:fs";
import pMap from "p-map";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { CLAIM_MS } from "../../packages/cache/src/coherence/limits.ts";
import { openSite, patiently, type Site } from "./site.ts";

const LIMIT = 30;
const PROXY_SECRET = "the-proxy-has-a-secret";

let site: Site;
beforeAll(async () => {
  const limits = { RATE_LIMIT: `${LIMIT}/1h`, KEY_RATE_LIMIT: "off" };
  const proxy = { TRUSTED_PROXY_HEADER: "x-client", TRUSTED_PROXY_SECRET: PROXY_SECRET };
  site = await openSite(10, { scheduleSeconds: false, env: { ...limits, ...proxy, REDIS_TIMEOUT: "5s" } });
});
afterEach(() => {
  site.services.heal();
  site.retries.paused = false;
});
afterAll(() => site.stop());

test("the filter is built at the start, with no run of the schedule", async () => {
  await expect.poll(() => site.seen(crypto.randomUUID(), "tier"), patiently).toEqual(["filter"]);
  expect(await site.seen("kettle", "status")).toEqual([200]);
});

/**
 * A container that a busy machine makes miss a deadline rightly fends for itself. Counts that depend on containers
 * working together say nothing then, so `attempt` is repeated until it gives a result with no trouble logged.
 */
async function undisturbed<T>(attempt: () => Promise<T | undefined>): Promise<T> {
  const troubles = () => readFileSync(site.logFile, "utf8").match(/"level":"(WARN|ERROR)"/g)?.length;
  for (;;) {
    await site.cacheEverywhere("kettle");
    const before = troubles();
    const result = await attempt();
    if (result && troubles() === before) return result;
  }
}

test("ten containers that miss one product together read the table once", async () => {
  const { bridge, table } = site.services;
  const lookUps = { operation: "GetItem", table: site.productsTable };
  // A write's second invalidation would cancel the load.
  site.retries.paused = true;
  // The container that takes the claim must not spend the others' patience on loading the AWS SDK.
  for (const container of site.names) await site.read(container, await uncached());

  const { reads, statuses } = await undisturbed(async () => {
    const id = await uncached();
    table.resetCounts();
    const load = table.hold(lookUps, "after");
    const asking = new Set(site.names);
    const stopWatching = bridge.intercept(({ caller }) => {
      if (asking.delete(caller) && asking.size === 0) load.reached.then(load.release);
      return undefined;
    });
    const startedAt = performance.now();
    const statuses = await site.seen(id, "status");
    stopWatching();
    load.release();
    const reads = table.calls(lookUps);
    // A holder that is kept quiet for so long is rightly replaced, and nothing is logged.
    const mayBeReplaced = reads > 1 && performance.now() - startedAt >= CLAIM_MS;
    return mayBeReplaced ? undefined : { reads, statuses };
  });
  expect({ reads, statuses }).toEqual({ reads: 1, statuses: [200] });
});

async function uncached(): Promise<string> {
  const id = crypto.randomUUID();
  await site.write("api-1", id);
  await Promise.all([site.stream.drain(), site.upkeep.drain()]);
  return id;
}

test("a flood over ten containers gets its limit and at most as much again, and a key is still served", async () => {
  let client = 0;
  const statuses = await undisturbed(async () => {
    const headers = { "x-client": `192.0.2.${++client}`, "x-proxy-secret": PROXY_SECRET };
    const flood = Array(LIMIT / 2)
      .fill(site.names)
      .flat();
    const replies = await pMap(flood, (container) => site.send(container, "/health", { headers }), { concurrency: 4 });
    return Object.groupBy(replies, ({ status }) => status);
  });
  expect(Object.keys(statuses)).toEqual(["200", "429"]);
  expect(statuses[200].length).toBeGreaterThanOrEqual(LIMIT);
  expect(statuses[200].length).toBeLessThanOrEqual(2 * LIMIT);
  expect(await site.seen("kettle", "status")).toEqual([200]);
});

test("the minified SDK's throttling error becomes 503, and a new container still serves from Redis", async () => {
  const replies = await undisturbed(async () => {
    await site.functions.api.kill("api-1");
    const heal = site.services.table.fail("throttle", { table: site.productsTable });
    return [await site.read("api-1", "kettle"), await site.read("api-1", "flask").finally(heal)];
  });
  expect(replies).toMatchObject([{ status: 200, tier: "redis" }, { status: 503 }]);
  expect(replies[1].headers.get("retry-after")).toBe("1");
  await expect.poll(() => site.seen("flask", "status"), patiently).toEqual([200]);
});
