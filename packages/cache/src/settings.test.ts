import { beforeEach, expect, test, vi } from "vitest";
import { createCache, parseDuration } from "./index.ts";
import { createMetrics } from "./observe/metrics.ts";
import { createTelemetry } from "./observe/opentelemetry.ts";

const valid = { namespace: "shop", redis: { url: "http://127.0.0.1:1", token: "secret" } };
const load = () => 1;

beforeEach(() => {
  for (const name of ["UNSTALE_NAMESPACE", "UPSTASH_REDIS_REST_URL", "UPSTASH_REDIS_REST_TOKEN"]) vi.stubEnv(name, "");
});

test.each([
  [{ namespace: undefined }, "set UNSTALE_NAMESPACE"],
  [{ namespace: "a{b}" }, "namespace must be"],
  [{ redis: undefined }, "set UPSTASH_REDIS_REST_URL"],
  [{ redis: { url: valid.redis.url } }, "set UPSTASH_REDIS_REST_TOKEN"],
  [{ redis: { url: "rediss://default:secret@127.0.0.1", token: "t" } }, /^(?!.*secret).*REST address/],
  [{ lease: 100 }, "lease must be a number with a unit"],
  [{ lease: "0ms" }, "lease must be at least 1ms"],
  [{ memory: { maxItems: 0 } }, "memory.maxItems must be a whole number"],
  [{ secondInvalidation: "1h" }, "must not exceed 15m"],
])("a bad setting is named: %j", (options, message) => {
  expect(() => createCache({ ...valid, ...options })).toThrow(message);
});

test.each([
  [{ key: [] }, "key must name the partition key"],
  [{ key: "id" }, "key must name the partition key"],
  [{ name: undefined }, "a table's name must be"],
  [{ filter: true }, "filter needs `stream: true`"],
  [{ stream: true, filter: { falsePositiveRate: 1 } }, "falsePositiveRate must be from"],
  [{ schema: {} }, "Standard Schema"],
  [{ ttl: "5m", memoryTtl: "10m" }, "memoryTtl (10m) must not exceed ttl (5m)"],
  [{ ttl: "1m", refreshAfter: "2m" }, "refreshAfter (2m) must be shorter than ttl (1m)"],
  [{ tags: "sale" }, "tags must be a list"],
])("a bad table option is named: %j", (options, message) => {
  expect(() => createCache(valid).table({ name: "products", key: ["id"], ...options })).toThrow(message);
});

test("every call refuses an option that it does not have, before it reaches a server", async () => {
  const cache = createCache(valid);
  const [key, products] = [{ id: "a" }, { name: "products", key: ["id"], stream: true, filter: true }];
  const [table, loader] = [cache.table(products), cache.loader({ name: "rates", load })];
  const calls = [
    (odd) => createCache({ ...valid, ...odd }),
    (odd) => createCache({ ...valid, memory: odd }),
    (odd) => createCache({ ...valid, redis: { ...valid.redis, ...odd } }),
    (odd) => cache.table({ ...products, ...odd }),
    (odd) => cache.table({ ...products, filter: odd }),
    (odd) => createCache({ ...valid, controlTable: "control" }).table({ ...products, lock: odd }),
    (odd) => cache.loader({ name: "rates", load, ...odd }),
    (odd) => cache.limiter({ name: "logins", limit: 1, window: "1s", ...odd }),
    (odd) => cache.invalidateTag("sale", odd),
    (odd) => cache.withLock("job", odd, load),
    (odd) => cache.tryReadLock("job", odd, load),
    (odd) => cache.auditHandler(odd),
    (odd) => table.put(key, odd),
    (odd) => table.putMany([key], odd),
    (odd) => table.update(key, {}, odd),
    (odd) => table.delete(key, odd),
    (odd) => table.invalidate(key, odd),
    (odd) => table.clear(odd),
    (odd) => table.warm([key], odd),
    (odd) => table.rebuildFilter(odd),
    (odd) => loader.invalidate("a", odd),
    (odd) => loader.clear(odd),
    createMetrics,
    createTelemetry,
  ];
  for (const call of calls) await expect(async () => call({ odd: 1 }), String(call)).rejects.toThrow('no option "odd"');
  await expect(table.putMany([key], { if: () => false })).rejects.toMatchObject({
    code: "INVALID_OPTION",
    written: "no",
  });
});

test("settings come from the environment, whatever spaces surround them", () => {
  vi.stubEnv("UNSTALE_NAMESPACE", " shop\n");
  vi.stubEnv("UPSTASH_REDIS_REST_URL", " HTTP://127.0.0.1:1/ ");
  vi.stubEnv("UPSTASH_REDIS_REST_TOKEN", "secret\r\n");
  expect(() => createCache().loader({ name: "rates", load })).not.toThrow();
});

test("durations are read as people type them", () => {
  expect(["250ms", " 1.5 S ", "5m", "1H", "2d"].map((text) => parseDuration(text))).toEqual([
    250, 1500, 300_000, 3_600_000, 172_800_000,
  ]);
  for (const text of ["5", "-1s", "1,5s", "", "1e3s", "9999d"])
    expect(() => parseDuration(text)).toThrow("a number with a unit");
});
