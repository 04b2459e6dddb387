import type { Edit } from "../edits.ts";
import { CALM, type Scenario } from "../scenario.ts";
import type { Run } from "../simulate.ts";
import type { World } from "../world.ts";

/** The library with one guard removed. */
export interface Mutant {
  readonly edit: Edit;
  /** The conditions in which that guard matters. */
  readonly focus: Partial<Scenario>;
  /** In place of random traffic. */
  readonly story?: (run: Run) => Promise<World>;
  /** Where the search for a seed that catches it begins. Default: 1. */
  readonly seed?: number;
  /** Default: a stale read. */
  readonly symptom?: RegExp;
}

/** No faults, and no feature that could repair a stale entry before it is seen. */
export const PLAIN: Partial<Scenario> = {
  theme: "none",
  bursts: 1,
  spanMs: 2500,
  keys: 1,
  lambdas: 2,
  servers: 2,
  readEveryMs: 40,
  writeEveryMs: 150,
  faultEveryMs: 200,
  reads: ["get"],
  writes: ["put"],
  faults: [],
  withoutWaiting: 0,
  redisWeather: CALM,
  tableWeather: CALM,
  originFailures: 0,
  originMs: 60,
  leasesMs: [100],
  trustsMs: [400],
  memoryItems: 1000,
  memoryTtlMs: 180_000,
  tableLeasesMs: [],
  controlTable: true,
  shardLists: [[0]],
  attached: false,
  toldOfIndex: 1,
  indexLagMs: 0,
  queue: false,
  stream: false,
  filter: false,
  invalidates: false,
  ttlMs: 300_000,
  refreshAfterMs: 0,
  pinned: false,
  maxWaitMs: 1000,
  loadBudget: 30_000,
  staleIfError: false,
};

export const SLOW = { ...CALM, stall: 0.2, longestStallMs: 200 };
export const LOSSY = { ...CALM, loss: 0.1 };
export const SLOW_REDIS = { redisWeather: SLOW, leasesMs: [30] };
export const SLOW_TABLE = { tableWeather: { ...SLOW, longestStallMs: 400 }, leasesMs: [30] };
/** So that a reply about one key renews the lease on another. */
export const SEVERAL_KEYS = { keys: 4, writeEveryMs: 50, readEveryMs: 100, lambdas: 4 };
export const OUTBOX: Partial<Scenario> = { faults: ["cutWriters"], writeEveryMs: 400, spanMs: 4000, readEveryMs: 80 };
export const FILTER: Partial<Scenario> = { stream: true, streamLagMs: 9000, filter: true, writes: ["create"] };
export const FILTER_OF_K0: Partial<Scenario> = { ...FILTER, writes: ["put"] };
export const SHARDS: Partial<Scenario> = { shardLists: [[0, 1, 2]] };
export const BASKETS: Partial<Scenario> = { keys: 2, reads: ["basket"] };
export const LONG_TRUST = { trustsMs: [2000] };
export const DISAGREEING: Partial<Scenario> = { keys: 4, writeEveryMs: 300, spanMs: 5000, lambdas: 0, servers: 1 };

export function mutant(edit: Edit, focus: Partial<Scenario> = {}, rest: Partial<Mutant> = {}): Mutant {
  return { edit, focus: { ...PLAIN, ...focus }, ...rest };
}

export const told = (story: Mutant["story"]) => ({ story });
