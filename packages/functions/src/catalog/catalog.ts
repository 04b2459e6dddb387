import { LRUCache } from "lru-cache";
import { type CacheOptions, type Counter, createCache, type Duration } from "unstale";
import { createMetrics } from "unstale/metrics";
import { badSetting, type Environment, listSetting, setting, switchSetting } from "../settings.ts";
import { LIST_INDEXES, LIST_PARTITIONS, LIST_TTL } from "./list-index.ts";
import type { Page, PageQuery } from "./list-page.ts";
import type { QueryPage } from "./list-query.ts";
import { ID_PATTERN, type Item } from "./product.ts";

export type Catalog = ReturnType<typeof openCatalog>;

/** For a function on a schedule. No request waits for it, and one late reply would cost its whole run. */
export const UNHURRIED = { redisTimeout: "5s", tableTimeout: "10s" } as const;

/** The cache and what it holds. Every function opens it the same way, so that they agree on indexes and filters. */
export function openCatalog(env: Environment, cacheOptions: CacheOptions = {}) {
  const tableName = setting(env, "PRODUCTS_TABLE") ?? badSetting("PRODUCTS_TABLE", "the name of the products table");
  const staleIfError = switchSetting(env, "STALE_IF_ERROR");
  const loadBudget = readLoadBudget(env);
  const redisTimeout = readRedisTimeout(env);
  const pinned = listSetting(env, "PINNED_PRODUCTS");
  if (!pinned.every((id) => ID_PATTERN.test(id))) badSetting("PINNED_PRODUCTS", "product ids, separated by commas");

  const metrics = createMetrics();
  const cache = createCache({ onEvent: metrics.onEvent, redisTimeout, ...cacheOptions });
  // No schema: one malformed item from an outside writer must not fail a batch, nor the write that would repair it.
  const products = cache.table({
    name: tableName,
    key: ["id"],
    stream: true,
    filter: true,
    refreshAfter: "4m",
    extendOnRead: true,
    pinned: pinned.map((id) => ({ id })),
    indexes: LIST_INDEXES,
    loadBudget,
    staleIfError,
  });

  let queryPage: QueryPage | undefined;
  // A page depends on the index queries that it is merged from, so it needs no tags.
  const pages = cache.loader({
    // Named after the table, so that a switch to a restored one does not serve the old one's pages.
    name: `pages.${tableName}`,
    load: async (key: string, { signal }): Promise<Page> => {
      const { openList } = await import("./list-query.ts");
      queryPage ??= openList(cache, tableName);
      return queryPage(JSON.parse(key), signal);
    },
    ttl: LIST_TTL,
    timeout: "5s",
    loadBudget: Math.ceil(loadBudget / LIST_PARTITIONS),
    staleIfError,
  });

  const readPage = ({ after, category, limit }: PageQuery) => pages.read(JSON.stringify({ after, category, limit }));
  const stockTableName = setting(env, "STOCK_TABLE");
  const stockTable = (): string => stockTableName ?? badSetting("STOCK_TABLE", "the name of the stock table");
  let counter: Counter | undefined;
  return {
    cache,
    measured: metrics.watch(cache),
    tableName,
    products,
    readPage,
    /** The client that a tool has brought for another stage than the environment's. */
    client: cacheOptions.dynamo,
    /** A consistent read that bypasses the cache. */
    readStored: async (id: string): Promise<Item | undefined> =>
      (await import("./dynamo.ts")).getItem(tableName, id, cacheOptions.dynamo),
    /** Products can be read and written without it. */
    hasStockTable: stockTableName !== undefined,
    stockTable,
    get counter(): Counter {
      counter ??= cache.counter({ table: stockTable() });
      return counter;
    },
    /** The counters whose links this container has seen. See `counter-links.ts`. */
    linkedCounters: new LRUCache<string, true>({ max: 1000 }),
  };
}

function readRedisTimeout(env: Environment): Duration | undefined {
  const text = setting(env, "REDIS_TIMEOUT");
  if (text === undefined) return undefined;
  return /^[1-9]\d{0,4} ?m?s$/i.test(text) ? (text as Duration) : badSetting("REDIS_TIMEOUT", 'a time such as "500ms"');
}

function readLoadBudget(env: Environment): number {
  const text = setting(env, "LOAD_BUDGET") ?? "10000";
  return /^[1-9]\d*$/.test(text) ? Number(text) : badSetting("LOAD_BUDGET", "a number of loads a second");
}
