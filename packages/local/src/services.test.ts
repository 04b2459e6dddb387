import { createCache } from "unstale";
import { expect, onTestFinished, test } from "vitest";
import { startServices } from "./services.ts";

test("a cache is spread over every shard, and all of them are healed", async () => {
  const services = await startServices({ shards: 3 });
  onTestFinished(services.stop);
  for (const { bridge } of services.shards) bridge.fail("error");
  services.heal();

  const cache = createCache({ ...services.optionsFor("shop"), redisTimeout: "10s", trust: "1m" });
  await Promise.all(Array.from({ length: 40 }, (_, i) => cache.getOrSet(`key-${i}`, () => i)));

  for (const { redis } of services.shards) expect(await redis.command("KEYS", "*entry:*")).not.toEqual([]);
  expect(services.env.UPSTASH_REDIS_REST_URL.split(",")).toEqual(services.shards.map(({ bridge }) => bridge.url));
  expect(services.bridge).toBe(services.shards[0].bridge);
});

test.each([0, 1.5, 65])("%d shards are refused", async (shards) => {
  await expect(startServices({ shards })).rejects.toThrow("from 1 to 64");
});
