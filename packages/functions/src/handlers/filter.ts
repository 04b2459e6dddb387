import { openCatalog } from "../catalog/catalog.ts";

// No request waits for this function, and one late reply would cost the whole run.
const { cache, measured } = openCatalog(process.env, { redisTimeout: "5s" });

export const handler = measured(cache.filterHandler());
