import { vi } from "vitest";

// Import this first to have the cache allow global indexes no lag, as the local table's have none. A page is then kept at
// once, and a test need not wait 3 s after each write. test/attach/index-lag.test.ts runs with the real allowance.
vi.mock("../packages/cache/src/coherence/limits.ts", async (original) => ({ ...(await original()), INDEX_LAG_MS: 0 }));
