import { LRUCache } from "lru-cache";

interface CacheAsideOptions<Value> {
  readonly redis: {
    get(key: string): Promise<string | null>;
    set(key: string, text: string, ttlMs: number): Promise<unknown>;
    del(key: string): Promise<unknown>;
  };
  /** A consistent read. */
  load(key: string): Promise<Value | undefined>;
  now(): number;
  readonly ttlMs: number;
  /** 0 for no memory tier. */
  readonly memoryTtlMs: number;
}

/** The usual recipe, as a baseline: fill on a miss, delete after a write, and carry on when Redis fails. */
export function cacheAside<Value>({ redis, load, now, ttlMs, memoryTtlMs }: CacheAsideOptions<Value>) {
  const memory = new LRUCache<string, { value: Value | undefined; until: number }>({ max: 10_000 });
  const ignore = () => null;
  return {
    async read(key: string): Promise<{ value: Value | undefined; tier: "memory" | "redis" | "origin" }> {
      const held = memory.get(key);
      if (held && now() < held.until) return { value: held.value, tier: "memory" };
      const text = await redis.get(key).catch(ignore);
      const value: Value | undefined = text === null ? await load(key) : JSON.parse(text).value;
      if (text === null) await redis.set(key, JSON.stringify({ value }), ttlMs).catch(ignore);
      memory.set(key, { value, until: now() + memoryTtlMs });
      return { value, tier: text === null ? "origin" : "redis" };
    },

    async write(key: string, commit: () => Promise<unknown>): Promise<void> {
      await commit();
      memory.delete(key);
      await redis.del(key).catch(ignore);
    },
  };
}
