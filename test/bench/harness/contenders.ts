import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Redis } from "ioredis";
import { type Cache, type CacheOptions, createCache } from "unstale";
import { cacheAside } from "../../../packages/demo/src/traffic/cache-aside.ts";
import { type Catalog, idsOf, type Product } from "./catalog.ts";
import type { Link } from "./link.ts";

// unstale's defaults, given to everyone.
const MAX_ITEMS = 10_000;
const TTL_MS = 300_000;
const MEMORY_TTL_MS = 180_000;
const REDIS_TIMEOUT_MS = 250;

/** What all containers of one contender share. */
export interface Setting {
  readonly link: Link;
  readonly catalog: Catalog;
  readonly namespace: string;
  /** For an outage. A peer's deadline costs it CPU on every call, so other topics leave it off. */
  readonly deadlines?: boolean;
  /** Only unstale takes these. */
  readonly cacheOptions?: CacheOptions;
  readonly readOptions?: object;
  onClose(close: () => unknown): void;
}

export interface Container {
  get(id: string): Promise<Product | null | undefined>;
  put(product: Product): Promise<unknown>;
}

async function ioredis({ link, deadlines, onClose }: Setting): Promise<Redis> {
  const redis = new Redis(link.redisPort, "127.0.0.1", { commandTimeout: deadlines ? REDIS_TIMEOUT_MS : undefined });
  onClose(() => redis.disconnect());
  await once(redis, "ready");
  return redis;
}

async function keyvRedis({ link, namespace, onClose }: Setting) {
  const { createKeyv } = await import("@keyv/redis");
  const keyv = createKeyv(`redis://127.0.0.1:${link.redisPort}`, { namespace });
  const client = await keyv.store.getClient();
  onClose(() => client.destroy());
  return keyv;
}

/** Keeps values as they are, with no copy and no serialisation. */
async function keyvMemory() {
  return (await import("cacheable")).createKeyv({ lruSize: MAX_ITEMS, useClone: false });
}

async function unstaleCache(setting: Setting): Promise<Cache> {
  const { link, catalog, namespace, deadlines, cacheOptions } = setting;
  const cache = createCache({
    namespace,
    redis: cacheOptions?.redis ?? link.rest ?? (await ioredis({ ...setting, deadlines: false })),
    dynamo: catalog.client,
    controlTable: "control",
    retryQueueUrl: false,
    // A busy machine must not be taken for an outage, and a real one needs no warning.
    ...(deadlines ? { onEvent() {} } : { redisTimeout: "30s", tableTimeout: "30s" }),
    ...cacheOptions,
  });
  setting.onClose(() => cache.close());
  return cache;
}

async function unstale(setting: Setting) {
  const cache = await unstaleCache(setting);
  const table = cache.table<Product, "id">({ name: "products", key: ["id"], stream: true, ...setting.readOptions });
  return { cache, table, get: (id: string) => table.get({ id }), put: (product: Product) => table.put(product) };
}

async function unstaleLoader(setting: Setting) {
  const { catalog, readOptions } = setting;
  const cache = await unstaleCache(setting);
  const loader = cache.loader({ name: "products", load: (id) => catalog.get(id), ...readOptions });
  return {
    cache,
    loader,
    get: (id: string) => loader.get(id),
    put: (product: Product) => catalog.put(product).then(() => loader.invalidate(product.id)),
  };
}

/** Each value is built from twenty products, and holds the one that was asked for. */
async function unstaleGetOrSet(setting: Setting): Promise<Container> {
  const { cache, table, get, put } = await unstale(setting);
  const others = idsOf(19).map((id) => ({ id }));
  return { get: (id) => cache.getOrSet(id, () => table.getMany(others).then(() => get(id))), put };
}

async function bentocache(setting: Setting, { serialize }) {
  const { catalog, namespace, deadlines } = setting;
  const { BentoCache, bentostore } = await import("bentocache");
  const { memoryDriver } = await import("bentocache/drivers/memory");
  const { redisBusDriver, redisDriver } = await import("bentocache/drivers/redis");
  const redis = await ioredis(setting);
  // Its bus makes two copies of the client, and does not say when it has subscribed. Here they are connected already.
  const [publisher, subscriber] = await Promise.all([ioredis(setting), ioredis(setting)]);
  const copies = [publisher, subscriber];
  redis.duplicate = () => copies.shift();
  const store = bentostore({ prefix: namespace })
    .useL1Layer(memoryDriver({ maxItems: MAX_ITEMS, serialize }))
    .useL2Layer(redisDriver({ connection: redis }))
    .useBus(redisBusDriver({ connection: redis }));
  const outage = deadlines && { l2CircuitBreakerDuration: "30s", suppressL2Errors: true };
  const bento = new BentoCache({ default: namespace, stores: { [namespace]: store }, ttl: TTL_MS, ...outage });
  setting.onClose(() => bento.disconnectAll());
  const cache = bento.use(namespace);
  await nextTurn();
  await subscriber.ping();
  return {
    cache,
    get: (key: string) => cache.getOrSet({ key, factory: () => catalog.get(key) }),
    put: (product: Product) => catalog.put(product).then(() => cache.delete({ key: product.id })),
  };
}

async function cacheable(setting: Setting, { tags }): Promise<Container> {
  const { catalog } = setting;
  const { Cacheable } = await import("cacheable");
  const cache = new Cacheable({ primary: await keyvMemory(), secondary: await keyvRedis(setting), ttl: TTL_MS, tags });
  return {
    get: (id) => cache.getOrSet(id, () => catalog.get(id), tags ? { tags: [id] } : undefined),
    async put(product) {
      await catalog.put(product);
      await (tags ? cache.tags.invalidateTag(product.id) : cache.delete(product.id));
    },
  };
}

async function cacheManager(setting: Setting): Promise<Container> {
  const { catalog } = setting;
  const { createCache } = await import("cache-manager");
  const cache = createCache({ stores: [await keyvMemory(), await keyvRedis(setting)], ttl: TTL_MS });
  return {
    get: (id) => cache.wrap(id, () => catalog.get(id)),
    put: (product) => catalog.put(product).then(() => cache.del(product.id)),
  };
}

async function byHand(setting: Setting, memoryTtlMs: number): Promise<Container> {
  const { catalog, namespace } = setting;
  const client = await ioredis(setting);
  const cache = cacheAside({
    redis: {
      get: (id) => client.get(`${namespace}:${id}`),
      set: (id, text, ms) => client.set(`${namespace}:${id}`, text, "PX", ms),
      del: (id) => client.del(`${namespace}:${id}`),
    },
    load: (id) => catalog.get(id),
    now: Date.now,
    ttlMs: TTL_MS,
    memoryTtlMs,
  });
  return {
    get: (id) => cache.read(id).then(({ value }) => value),
    put: (product) => cache.write(product.id, () => catalog.put(product)),
  };
}

/** Each opens one container. */
export const contenders = {
  unstale,
  "unstale, loader": unstaleLoader,
  "unstale, getOrSet of 20 reads": unstaleGetOrSet,
  bentocache: (setting: Setting) => bentocache(setting, { serialize: true }),
  // Faster on a memory hit, but it throws once a value has come from Redis, so only that topic uses it.
  "bentocache, unserialised": (setting: Setting) => bentocache(setting, { serialize: false }),
  cacheable: (setting: Setting) => cacheable(setting, { tags: false }),
  "cacheable, a tag per key": (setting: Setting) => cacheable(setting, { tags: true }),
  "cache-manager": cacheManager,
  "cache-aside by hand": (setting: Setting) => byHand(setting, MEMORY_TTL_MS),
  "Redis alone": (setting: Setting) => byHand(setting, 0),
  "table alone": async ({ catalog }: Setting): Promise<Container> => catalog,
};

export type Name = keyof typeof contenders;

export const LIBRARIES: Name[] = ["bentocache", "cacheable", "cacheable, a tag per key", "cache-manager"];

export const FIELD: Name[] = ["unstale", ...LIBRARIES, "cache-aside by hand", "Redis alone", "table alone"];
