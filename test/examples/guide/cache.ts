import { createCache } from "unstale";
import { createMetrics } from "unstale/metrics";
import { db } from "./shop.ts";

const metrics = createMetrics();
export const cache = createCache({ onEvent: metrics.onEvent });
export const measured = metrics.watch(cache);

cache.attach(db, { tables: { shop: { key: ["pk"], stream: true } } });

export const stream = measured(cache.streamHandler());
export const retry = measured(cache.retryHandler());
export const filter = measured(cache.filterHandler());
export const audit = measured(cache.auditHandler());
