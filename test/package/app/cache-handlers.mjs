import { createCache } from "unstale";

const cache = createCache();

export const stream = cache.streamHandler();
export const retry = cache.retryHandler();
export const filter = cache.filterHandler();
export const audit = cache.auditHandler();
