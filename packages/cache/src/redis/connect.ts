import { check, checkOptions } from "../checks.ts";
import { fromEnvironment } from "../settings.ts";
import type { RedisPort } from "./port.ts";
import { type IoredisClient, type NodeRedisClient, tcp } from "./tcp.ts";
import { upstash } from "./upstash.ts";

export type RedisOption = { url: string; token: string } | IoredisClient | NodeRedisClient;

export function connectRedis(option: RedisOption | undefined): RedisPort {
  if (option && typeof option === "object" && "eval" in option) {
    check(
      "defineCommand" in option || "evalSha" in option,
      "redis must be an ioredis or node-redis client; for Upstash pass `{ url, token }`",
    );
    return tcp(option);
  }
  if (option && typeof option === "object") checkOptions(option, { url: true, token: true }, "redis");
  const url = (option ? option.url : fromEnvironment("UPSTASH_REDIS_REST_URL"))?.trim();
  const token = (option ? option.token : fromEnvironment("UPSTASH_REDIS_REST_TOKEN"))?.trim();
  check(url, "set UPSTASH_REDIS_REST_URL, or pass `redis: { url, token }`");
  check(token, "set UPSTASH_REDIS_REST_TOKEN, or pass `redis: { url, token }`");
  check(
    /^https?:/i.test(url) && URL.canParse(url),
    "UPSTASH_REDIS_REST_URL (or redis.url) must be the database's REST address, which starts with https://",
  );
  return upstash(new URL(url), token);
}
