/** The catalog's tables and functions, as plain data. `stacks/` and the local cloud both build from it. */

// So that a deployment refuses the settings that a function would.
export { RESERVATIONS_SUFFIX, SECRET_PATTERN, SECRET_RULE } from "./http/secret.ts";
export { listSetting, setting } from "./settings.ts";

export const productsTable = {
  fields: { id: "string", listShard: "string", listOrder: "string", listCategory: "string" },
  primaryIndex: { hashKey: "id" },
  globalIndexes: {
    byUpdateTime: { hashKey: "listShard", rangeKey: "listOrder" },
    byCategory: { hashKey: "listCategory", rangeKey: "listOrder" },
  },
  stream: "new-and-old-images",
} as const;

export const stockTable = {
  fields: { id: "string", duePartition: "string", dueAt: "number" },
  primaryIndex: { hashKey: "id" },
  globalIndexes: { byDueTime: { hashKey: "duePartition", rangeKey: "dueAt" } },
  ttl: "expiresAt",
  stream: "new-and-old-images",
} as const;

/** Each module exports `handler`. Paths are from the repository's root, without the extension. */
export const handlers = {
  api: "packages/functions/src/handlers/api",
  stream: "packages/functions/src/handlers/stream",
  retry: "packages/functions/src/handlers/retry",
  filter: "packages/functions/src/handlers/filter",
  rollup: "packages/functions/src/handlers/rollup",
  upkeep: "packages/functions/src/handlers/upkeep",
  sweep: "packages/functions/src/handlers/sweep",
  audit: "packages/functions/src/handlers/audit",
} as const;

export const apiTimeoutSeconds = 25;

/** A deployment also runs it once with `deployEvent`, so that stored products are up to date before the API is. */
export const sweepSchedule = { everyMinutes: 1, timeoutSeconds: 900, deployEvent: { migrateSeconds: 780 } } as const;

/** Optional environment settings of the functions, passed on to them when set. docs/http-api.md describes each. */
export const apiSettings = [
  "CORS_ORIGINS",
  "RATE_LIMIT",
  "KEY_RATE_LIMIT",
  "TRUSTED_PROXY_HEADER",
  "TRUSTED_PROXY_SECRET",
  "STALE_IF_ERROR",
  "LOAD_BUDGET",
  "PINNED_PRODUCTS",
  "REDIS_TIMEOUT",
] as const;

/** How every function is bundled. Splitting keeps the AWS SDK unparsed until a request needs it. */
export const bundling = {
  minify: true,
  splitting: true,
  // Naming any condition drops esbuild's own "module", without which the SDK is bundled whole, as CommonJS.
  conditions: ["unstale-source", "module"],
  mainFields: ["module", "main"],
} as const;
