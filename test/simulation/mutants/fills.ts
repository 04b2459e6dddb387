import * as races from "../directed.ts";
import {
  BASKETS,
  FILTER,
  FILTER_OF_K0,
  LONG_TRUST,
  LOSSY,
  type Mutant,
  mutant,
  OUTBOX,
  SLOW,
  SLOW_TABLE,
  told,
} from "./mutant.ts";

export const FILLS: Record<string, Mutant> = {
  "fill-needs-claim": mutant(["local stored = mine and", "local stored ="], SLOW_TABLE),
  "claim-names-position": mutant(
    [
      "local mine = held and held.claim == claim.token .. claim.position",
      "local mine = held and held.claim:sub(1, 16) == claim.token",
    ],
    {},
    told(races.repeatedClaim),
  ),
  "kept-entry-has-no-claim": mutant(
    ['entry and entry.claim == "" and', "entry and"],
    { refreshAfterMs: 250, ...LONG_TRUST },
    told(races.refreshOfKeptEntry),
  ),
  offers: mutant(["offer.position >= waiting.position", "true"], { ...SLOW_TABLE, writeEveryMs: 50 }),
  "unprocessed-keys": mutant(["if (left.length === 0) return;", "return;"], {
    keys: 4,
    reads: ["getMany"],
    faults: ["throttle"],
    writeEveryMs: 30,
  }),
  "tag-marks": mutant(["Marks.parse(marks[digest]) > one.entry.position", "false"], {
    reads: ["quote"],
    writes: ["quoteByTag"],
  }),
  "tags-at-fill": mutant(["through = math.min(through, Journal.unwrittenThrough(digest, since.position))", ""], {
    reads: ["quote"],
    writes: ["quoteByTag"],
  }),
  "clear-mark": mutant(["if entry and entry.position < clearedAt then", "if false then"], {
    writes: ["outsideThenClear"],
  }),
  "clear-at-fill": mutant(["{ sourceDigest, unpack(load.dependencies) }", "{ unpack(load.dependencies) }"], {
    reads: ["rate"],
    writes: ["rateByClear"],
    leasesMs: [30],
  }),
  "unwatched-writes-move-position": mutant(
    [
      "Void.apply(plan, values, digests, input.late)",
      "local before = Call.head.position $& if #logged == 0 then Call.head.position = before end",
    ],
    { writes: ["outsideThenClear"], tableLeasesMs: [0] },
  ),
  "lost-journal": mutant(["not first[UNKNOWN] and first or nil", "first"], {
    ...BASKETS,
    originMs: 400,
    faults: ["evictEntry"],
    faultEveryMs: 15,
  }),
};

export const DERIVED: Record<string, Mutant> = {
  "nested-reads-skip-memory": mutant(
    ["leaseLeftMs <= 0 || currentLoad()", "leaseLeftMs <= 0"],
    {},
    told(races.pageOfOvertakenItem("after")),
  ),
  "nested-reads-skip-flights": mutant(
    ["if (scope) return this.#fetchInside(", "if (scope && !this.name.startsWith('table')) return this.#fetchInside("],
    {},
    told(races.pageOfOvertakenItem("during")),
  ),
  "load-depends-on-key": mutant(
    ["scope.dependOn([...own, ...dependencies]", "scope.dependOn([...dependencies]"],
    BASKETS,
  ),
  "load-depends-on-nested": mutant(["scope.dependOn([...own, ...dependencies]", "scope.dependOn([...own]"], {
    keys: 2,
    reads: ["total"],
  }),
  "dependency-on-clear": mutant([".add(digest).add(sourceOf(digest) + WHOLE_SOURCE)", ".add(digest)"], {
    ...BASKETS,
    writes: ["outsideThenClear"],
  }),
  "dependencies-widen": mutant(["new Set([source + ANY_WRITE])", "new Set()"], {}, told(races.wideBasket)),
  "stale-parts-are-not-stored": mutant(
    ["sound: scope?.storable ?? true", "sound: true"],
    {
      ...BASKETS,
      staleIfError: true,
      ttlMs: 700,
      writes: ["put", "outside"],
      stream: true,
      streamLagMs: 100,
      faults: ["throttle"],
      spanMs: 6000,
    },
    { seed: 4 },
  ),
};

const FEEDING = 'ipairs({ "live", "next" })';

export const FILTERS: Record<string, Mutant> = {
  "filter-feeding": mutant([FEEDING, 'ipairs({ "next" })'], FILTER),
  "filter-feeding-in-rebuild": mutant([FEEDING, 'ipairs({ "live" })'], {
    ...FILTER,
    rebuildEveryMs: 100,
    writeEveryMs: 50,
    readEveryMs: 200,
    tableWeather: SLOW,
  }),
  "filter-is-whole": mutant(["local whole = bits[1] == 1", "local whole = true"], {
    ...FILTER,
    faults: ["evictFilter"],
    rebuildEveryMs: 100,
    writeEveryMs: 50,
    readEveryMs: 150,
  }),
  "filter-fed-from-outbox": mutant(["Void.apply(plan, values, digests, false)", "plan.sources = {} $&"], {
    ...OUTBOX,
    ...FILTER,
  }),
  "filter-after-clear": mutant(["if not live or live.position < clearedAt", "if not live"], {
    ...FILTER,
    writes: ["create", "outsideThenClear"],
  }),
  "filter-copy-follows-log": mutant(["this.#copy?.bitmap.add(digest);", ""], FILTER_OF_K0, told(races.filterCopied(0))),
  "filter-copy-is-watch": mutant(
    ["or watched[string.sub(digest, 1, SOURCE_CHARS) .. ANY_WRITE]", ""],
    FILTER_OF_K0,
    told(races.filterCopied(0)),
  ),
  "filter-copy-ends": mutant(
    [
      "const { bitmap, watch } = this.#copy;",
      "const { bitmap } = this.#copy, watch = { ...this.#copy.watch, until: Infinity };",
    ],
    FILTER_OF_K0,
    told(races.filterCopied(23_000)),
  ),
  "filter-copy-under-lease": mutant(["now < this.#parts.shards.lease.syncedAt + watch.leaseMs", "true"], {
    ...FILTER,
    reads: ["flood"],
    rebuildEveryMs: 9000,
  }),
  "filter-stamp": mutant(
    ["filters.next.stamp ~= generation.stamp", "false"],
    FILTER_OF_K0,
    told(races.repeatedBeginning),
  ),
};

export const COMMITS: Record<string, Mutant> = {
  "write-ids": mutant(
    ["if (mayHaveApplied) doubtful", "if (false) doubtful"],
    { tableWeather: LOSSY, writes: ["increment"] },
    { symptom: /applied twice|false outcome/ },
  ),
  "batch-not-sent-again": mutant(
    ["if (!notApplied) throw", "if (false) throw"],
    { tableWeather: { ...SLOW, loss: 0.1 }, writes: ["putMany"], writeEveryMs: 50, readEveryMs: 500 },
    { symptom: /applied twice/ },
  ),
  "create-once": mutant(
    [
      "await dynamo.attempt(operation, input)",
      "await dynamo.attempt(operation, { ...input, ClientRequestToken: runtime.token() })",
    ],
    { controlTable: false },
    { story: races.lostCreate, symptom: /applied twice/ },
  ),
  "doubtful-delete": mutant(
    ["historyOf(current).includes(NOTHING)", "true"],
    { writes: ["delete"], controlTable: false },
    { story: races.lostDelete, symptom: /false outcome/ },
  ),
  "replaced-image": mutant(['"Attributes" in reply', "false"], { invalidates: true }, told(races.movedMeanwhile)),
};
