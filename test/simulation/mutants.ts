import {
  frozenRenewal,
  lostCreate,
  lostDelete,
  movedMeanwhile,
  pageOfOvertakenItem,
  repeatedBeginning,
  rollback,
} from "./directed.ts";
import type { Edit } from "./library.ts";
import { CALM, type Scenario } from "./scenario.ts";
import type { Run } from "./simulate.ts";
import type { World } from "./world.ts";

/** The library with one guard removed. */
interface Mutant {
  readonly edit: Edit;
  /** The conditions in which that guard matters. */
  readonly focus: Partial<Scenario>;
  /** In place of random traffic. */
  readonly story?: (run: Run) => Promise<World>;
  /** Default: a stale read. */
  readonly symptom?: RegExp;
}

/** No faults, and no feature that could repair a stale entry before it is seen. */
export const PLAIN: Partial<Scenario> = {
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
  controlTable: true,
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
const LOSSY = { ...CALM, loss: 0.1 };
const SLOW_REDIS = { redisWeather: SLOW, leasesMs: [30] };
const SLOW_TABLE = { tableWeather: { ...SLOW, longestStallMs: 400 }, leasesMs: [30] };
/** So that a reply about one key renews the lease on another. */
const SEVERAL_KEYS = { keys: 4, writeEveryMs: 50, readEveryMs: 100, lambdas: 4 };
const OUTBOX: Partial<Scenario> = { faults: ["cutWriters"], writeEveryMs: 400, spanMs: 4000, readEveryMs: 80 };
const NESTED = { invalidates: true };
const FILTER: Partial<Scenario> = { stream: true, streamLagMs: 9000, filter: true, writes: ["create"] };
const FILTER_COPY: Partial<Scenario> = { ...FILTER, reads: ["flood"], rebuildEveryMs: 9000 };

function mutant(edit: Edit, focus: Partial<Scenario> = {}, rest: Partial<Mutant> = {}): Mutant {
  return { edit, focus: { ...PLAIN, ...focus }, ...rest };
}

const INVALIDATOR = "writing/invalidator.ts";
const LOG = "protocol/log.ts";
const LOOKUP = "protocol/lookup.ts";
const FILL = "protocol/fill.ts";
const SOURCE = "reading/source.ts";
const COPY = "filter/copy.ts";
const FEEDING = "ipairs({'live', 'next'})";

export const MUTANTS: Record<string, Mutant> = {
  "writer-waits": mutant([INVALIDATOR, "waitMs: log.terms.leaseMs", "waitMs: 0"]),
  "fill-needs-claim": mutant([FILL, "if mine and through == head.seq", "if e"], SLOW_TABLE),
  "lease-from-send": mutant([LOG, "reply.sentAt + this", "this.#clock.now() + this"], SLOW_REDIS),
  "late-reply-not-kept": mutant(["reading/entries.ts", "!log.isAt(position)", "false"], SLOW_REDIS),
  "late-reply-not-followed": mutant([LOG, "if (late)", "if (false)"], SLOW_REDIS),
  "join-checks-age": mutant([SOURCE, "now < flight.joinUntil", "true"], SLOW_TABLE),
  "reset-on-new-epoch": mutant([LOG, "follower.voidAll()", "if (sameEpoch) $&"], {
    ...SEVERAL_KEYS,
    faults: ["flush"],
  }),
  "reset-on-log-gap": mutant([LOG, "follower.voidAll()", "if (!sameEpoch) $&"], {
    ...SEVERAL_KEYS,
    faults: ["logGap"],
  }),
  "brief-from-load-start": mutant(["reading/entries.ts", "loadStartedAt +", "clock.now() +"], {
    reads: ["rate"],
    writes: ["rateByKey"],
    originMs: 300,
    writeEveryMs: 80,
    leasesMs: [50],
  }),
  outbox: mutant([INVALIDATOR, "outbox.raise(", "Array.of("], OUTBOX),
  "outbox-wait": mutant([INVALIDATOR, "waitMs: log.terms.trustMs", "waitMs: 0"], OUTBOX),
  "trust-from-before-read": mutant(
    ["protocol/trust.ts", "input.asOf +", "clock() +"],
    { trustsMs: [2000] },
    { story: frozenRenewal },
  ),

  "voided-buckets": mutant([LOOKUP, "e.seq >= voidedAt(digests[i])", "true"], OUTBOX),
  "longest-terms": mutant([INVALIDATOR, "waitMs: log.terms.leaseMs", "waitMs: settings.leaseMs"], {
    leasesMs: [30, 400],
  }),
  "frozen-clock": mutant(["clock.ts", "monotonic + this.#frozenMs", "monotonic"], { lambdas: 5 }),
  offers: mutant([LOOKUP, "offer.seq >= waiting.seq", "true"], { ...SLOW_TABLE, writeEveryMs: 50 }),
  "unprocessed-keys": mutant(["table/store.ts", "if (left.length === 0)", ""], {
    keys: 4,
    reads: ["getMany"],
    faults: ["throttle"],
    writeEveryMs: 30,
  }),

  "nested-reads-skip-memory": mutant([SOURCE, "isVoid(held) || insideLoad()", "isVoid(held)"], NESTED, {
    story: pageOfOvertakenItem("after"),
  }),
  "nested-reads-skip-flights": mutant([SOURCE, "!flight || insideLoad()", "!flight"], NESTED, {
    story: pageOfOvertakenItem("during"),
  }),
  "tag-marks": mutant([LOOKUP, "e.seq < marks[tag]", "false"], { reads: ["quote"], writes: ["quoteByTag"] }),
  "tags-at-fill": mutant([FILL, "through = rightThrough(tag, through)", ""], {
    reads: ["quote"],
    writes: ["quoteByTag"],
  }),
  "clear-mark": mutant([LOOKUP, "e.seq >= cleared", "true"], { writes: ["outsideThenClear"] }),
  "clear-at-fill": mutant([FILL, "firstRecord[ask.input.source]", "nil"], { reads: ["rate"], writes: ["rateByClear"] }),

  "filter-feeding": mutant(["protocol/invalidation.ts", FEEDING, "ipairs({'next'})"], FILTER),
  "filter-feeding-in-rebuild": mutant(["protocol/invalidation.ts", FEEDING, "ipairs({'live'})"], {
    ...FILTER,
    rebuildEveryMs: 100,
    writeEveryMs: 50,
    readEveryMs: 200,
    tableWeather: SLOW,
  }),
  "filter-whole-mark": mutant(["protocol/filter-lua.ts", "bits[1] == 1", "true"], {
    ...FILTER,
    faults: ["evictFilter"],
    rebuildEveryMs: 100,
    writeEveryMs: 50,
    readEveryMs: 150,
  }),
  "filter-voided-buckets": mutant([LOOKUP, "filter.seq >= voidedAt(digests[i])", "true"], { ...OUTBOX, ...FILTER }),
  "filter-after-clear": mutant([LOOKUP, "filter.seq >= cleared", "true"], {
    ...FILTER,
    writes: ["create", "outsideThenClear"],
  }),
  "filter-copy-follows-log": mutant([COPY, "this.#bitmap?.add(digest)", ""], FILTER_COPY),
  "filter-copy-under-lease": mutant([COPY, "clock.now() < log.leaseUntil", "true"], FILTER_COPY),
  "filter-stamp": mutant(
    ["filter/scripts.ts", "filters.next.stamp ~= generation.stamp", "false"],
    { ...FILTER, writes: ["put"] },
    { story: repeatedBeginning },
  ),

  "rollback-behind-cursor": mutant(["protocol/log-lua.ts", "ask.seq > head.seq", "false"], {}, { story: rollback(0) }),
  "rollback-past-cursor": mutant(["protocol/log-lua.ts", "~= ask.record", "== ''"], {}, { story: rollback(3) }),
  "write-ids": mutant(
    ["table/commit.ts", "if (mayHaveApplied)", "if (false)"],
    { tableWeather: LOSSY, writes: ["increment"] },
    { symptom: /applied twice|false outcome/ },
  ),
  "batch-not-sent-again": mutant(
    ["table/batch-put.ts", "if (!notApplied)", "if (false)"],
    { tableWeather: { ...SLOW, loss: 0.1 }, writes: ["putMany"], writeEveryMs: 50, readEveryMs: 500 },
    { symptom: /applied twice/ },
  ),
  "create-once": mutant(
    [
      "table/commit.ts",
      "await dynamo.attempt(operation, input)",
      "await dynamo.attempt(operation, { ...input, ClientRequestToken: runtime.token() })",
    ],
    { writes: ["put"], controlTable: false },
    { story: lostCreate, symptom: /applied twice/ },
  ),
  "doubtful-delete": mutant(
    ["table/write-ids.ts", "historyOf(current).includes(NOTHING)", "true"],
    { writes: ["delete"], controlTable: false },
    { story: lostDelete, symptom: /false outcome/ },
  ),
  "replaced-image": mutant(
    ["table/commit.ts", '"Attributes" in reply', "false"],
    { invalidates: true },
    { story: movedMeanwhile },
  ),
};
