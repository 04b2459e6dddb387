// The protocol's fixed times and sizes. The Lua scripts use them under the same names.

/** The longest that a watch lasts. */
export const WATCH_MS = 180_000;
/** How long, besides a lease, everything counts as watched after Redis may have missed something. */
export const GRACE_MS = 5000;
/** A holder of a claim that goes quiet for this long is replaced. */
export const CLAIM_MS = 750;
/** A claim outlasts its turn, so that a holder who is slow but was not replaced can still store its value. */
export const CLAIM_KEPT_MS = 30_000;
/** How far a global index is taken to lag behind its table, at most. */
export const INDEX_LAG_MS = 3000;

/** A script holds up all of Redis while it runs, so a larger batch is sent as several calls. */
export const MAX_CALL_KEYS = 200;
/** An invalidation moves no values, so it can take more. */
export const MAX_INVALIDATION_KEYS = 500;
/** Upstash refuses replies over 10 MB, and escaping can double a payload. */
export const MAX_CALL_BYTES = 2_000_000;
/** In one command of a script. Upstash's Lua overflows its stack at about twice this. */
export const MAX_VALUES = 1000;
