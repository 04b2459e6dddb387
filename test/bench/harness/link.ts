/** Added to each round trip. */
export const LATENCY = { redisMs: 2, tableMs: 5 };

// The library's defaults.
export const LEASE_MS = 100;
export const TRUST_MS = 2000;

/** Timers round up, and the library adds a margin for the readers' clocks. */
export const TIMER_SLACK_MS = 5;

/** How a container reaches Redis and the table. Plain data, so that it can be sent to another process. */
export interface Link {
  readonly redisPort: number;
  readonly tableMs: number;
  readonly rest?: { url: string; token: string };
}
