export { Cache, type CacheProps } from "./cache.ts";
export type { RedisProps } from "./redis.ts";
