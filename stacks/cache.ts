import { handlers } from "../packages/functions/src/deployment.ts";
import { addCache, type CacheResources } from "../packages/sst/src/index.ts";
import type { RedisAddress } from "./redis.ts";
import { functionDefaults, setting, sharedSettings } from "./settings.ts";
import type { Tables } from "./tables.ts";

/** Its `environment` is all that the catalog's functions have in common. */
export function createCache({ products, stock }: Tables, redis: RedisAddress): CacheResources {
  const shared = { ...sharedSettings, STOCK_TABLE: stock.name };
  const cache = addCache("Cache", {
    tables: { PRODUCTS_TABLE: products },
    redis,
    handlers: {
      stream: `${handlers.stream}.handler`,
      retry: `${handlers.retry}.handler`,
      filter: `${handlers.filter}.handler`,
      audit: `${handlers.audit}.handler`,
    },
    function: { ...functionDefaults, environment: shared },
    alarmEmail: setting("ALARM_EMAIL"),
  });
  return { ...cache, environment: { ...shared, ...cache.environment } };
}
