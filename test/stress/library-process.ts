/** A server that is never frozen, using the library on far more keys than its memory holds. It runs until SIGTERM. */
import { randomUUID } from "node:crypto";
import { createCache } from "unstale";
import { anyOf, keepDoing, numbered, popularOf } from "../../packages/demo/src/traffic/load.ts";

const [tableName] = process.argv.slice(2);
const cache = createCache({ namespace: "server", retryQueueUrl: false, memory: { maxItems: 500 }, onEvent() {} });
const orders = cache.table({ name: tableName, key: ["id"], ttl: "30s" });
const quotes = cache.loader({
  name: "quotes",
  load: (key: string) => ({ key, text: "x".repeat(2000) }),
  tags: ({ key }) => [`quotes-${key[0]}`],
  ttl: "10s",
});
const limiter = cache.limiter({ name: "callers", limit: 20, window: "1s" });

const keys = numbered("order", 3000).map((id) => ({ id }));
const callers = numbered("caller", 50);
const order = () => ({ ...popularOf(keys), note: randomUUID().repeat(30) });

/** Calls a second, and the call. */
const MIX: [number, () => Promise<unknown>][] = [
  [10, () => Promise.all(Array.from({ length: 200 }, () => orders.get(anyOf(keys.slice(0, 10)))))],
  [20, () => orders.get(popularOf(keys))],
  [2, () => orders.getMany(Array.from({ length: 20 }, () => popularOf(keys)))],
  [5, () => orders.get({ id: randomUUID() })],
  [5, () => quotes.getMany(Array.from({ length: 10 }, () => randomUUID()))],
  [3, () => orders.put(order())],
  [0.5, () => orders.putMany(keys.slice(100, 120).map((key) => ({ ...order(), ...key })))],
  [1, () => orders.delete(popularOf(keys))],
  [1, () => cache.invalidateTag(`quotes-${randomUUID()[0]}`)],
  [30, () => limiter.take(popularOf(callers))],
  [2, () => cache.tryLock(randomUUID(), { ttl: "5s" }, () => orders.get(popularOf(keys))).catch(unlessRedisIsDown)],
];

/** A lock, unlike the rest, cannot do without Redis. */
function unlessRedisIsDown(error): void {
  if (error.code !== "REDIS_UNAVAILABLE") throw error;
}

const stopped = new AbortController();
process.on("SIGTERM", () => stopped.abort());
const failures: string[] = [];
await Promise.all(
  MIX.map(([perSecond, call]) =>
    keepDoing(perSecond, stopped.signal, () => call().catch((error) => failures.push(String(error)))),
  ),
);
await cache.close();
const { memory, redis, origin } = cache.stats();
console.log(JSON.stringify({ reads: memory + redis + origin, failures }));
