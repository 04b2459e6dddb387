import { createCache } from "unstale";
import { createMetrics } from "unstale/metrics";

const cache = createCache();
export const stream = createMetrics().watch(cache)(cache.streamHandler());
// @ts-expect-error: the declarations were found, so this is not `any`
cache.tabel;
