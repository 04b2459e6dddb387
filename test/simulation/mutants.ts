import { attachMutants } from "./attach-mutants.ts";
import * as races from "./directed.ts";
import type { Edit } from "./edits.ts";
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
  /** Where the search for a seed that catches it begins. Default: 1. */
  readonly seed?: number;
  /** Default: a stale read. */
  readonly symptom?: RegExp;
}

/** No faults, and no feature that could repair a stale entry before it is seen. */
export const PLAIN: Partial<Scenario> = {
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
const LOSSY = { ...CALM, loss: 0.1 };
const SLOW_REDIS = { redisWeather: SLOW, leasesMs: [30] };
const SLOW_TABLE = { tableWeather: { ...SLOW, longestStallMs: 400 }, leasesMs: [30] };
/** So that a reply about one key renews the lease on another. */
const SEVERAL_KEYS = { keys: 4, writeEveryMs: 50, readEveryMs: 100, lambdas: 4 };
const OUTBOX: Partial<Scenario> = { faults: ["cutWriters"], writeEveryMs: 400, spanMs: 4000, readEveryMs: 80 };
const FILTER: Partial<Scenario> = { stream: true, streamLagMs: 9000, filter: true, writes: ["create"] };
const FILTER_OF_K0: Partial<Scenario> = { ...FILTER, writes: ["put"] };
const SHARDS: Partial<Scenario> = { shardLists: [[0, 1, 2]] };
const BASKETS: Partial<Scenario> = { keys: 2, reads: ["basket"] };
const LONG_TRUST = { trustsMs: [2000] };
const DISAGREEING: Partial<Scenario> = { keys: 4, writeEveryMs: 300, spanMs: 5000, lambdas: 0, servers: 1 };

function mutant(edit: Edit, focus: Partial<Scenario> = {}, rest: Partial<Mutant> = {}): Mutant {
  return { edit, focus: { ...PLAIN, ...focus }, ...rest };
}

const told = (story: Mutant["story"]) => ({ story });

const LEASES: Record<string, Mutant> = {
  "writer-waits": mutant(["waits && clock.sleep(waitMs)", "false"]),
  "lease-from-send": mutant(["lease.extend(reply.sentAt)", "lease.extend(reply.receivedAt)"], SLOW_REDIS),
  "late-reply-not-kept": mutant(["lease.hasDropped(digests, reply?.drops ?? 0)", "false"], SLOW_REDIS),
  "late-reply-not-followed": mutant(["if (late) return false;", ""], SLOW_REDIS),
  "join-checks-answer": mutant(["startedAt <= Math.max(flight.startedAt, outcome.goodUntil)", "true"], {
    ...SLOW_REDIS,
    tableLeasesMs: [0],
    readEveryMs: 15,
  }),
  "reset-on-new-epoch": mutant(['sameEpoch && log !== "gap"', "(current && !sameEpoch) || ($&)"], {
    ...SEVERAL_KEYS,
    faults: ["flush"],
  }),
  "reset-on-log-gap": mutant(['sameEpoch && log !== "gap"', "sameEpoch"], { ...SEVERAL_KEYS, faults: ["logGap"] }),
  "longest-lease": mutant(["longestOnRecord(reply.facts.terms, sourceOf(digest))", "terms.waitFor(sourceOf(digest))"], {
    leasesMs: [30, 400],
  }),
  "lease-on-record": mutant(
    ["return usable(facts.terms, source, leaseMs, time)", "return leaseMs"],
    {
      leasesMs: [30, 400],
      faults: ["controlDown"],
      faultEveryMs: 20,
      trustsMs: [2000],
    },
    { seed: 27 },
  ),
  "frozen-clock": mutant(["return monotonic + this.#frozenMs", "return monotonic"], { lambdas: 5 }),
  "rollback-behind-cursor": mutant(
    [
      "cursor.proofCount > call.head.proofCount then return true",
      "cursor.proofCount > call.head.proofCount then return false",
    ],
    LONG_TRUST,
    told(races.rollback(0)),
  ),
  "rollback-past-cursor": mutant(
    ["return proof ~= nil and not proven", "return false"],
    LONG_TRUST,
    told(races.rollback(3)),
  ),
};

const WATCHES: Record<string, Mutant> = {
  "memory-needs-watch": mutant(
    ["if (!watch) return askedAt;", "if (!watch) Object.assign(held, { aloneUntil: held.until, leaseMs: 100 }); $&"],
    { writes: ["create"] },
  ),
  "watch-ends": mutant(
    ["held.aloneUntil = Math.min(held.until, watch.until)", "held.aloneUntil = Infinity"],
    { memoryTtlMs: 3000 },
    told(races.watchedThenWritten({ afterMs: 5500 })),
  ),
  "watch-from-send": mutant(
    ["this.redisClock.localTimeOf(watchedUntil)", "$& + reply.receivedAt - reply.sentAt"],
    { memoryTtlMs: 3000 },
    told(races.watchOutlivedByReply),
  ),
  "watch-outlives-write": mutant(
    ["watched[digests[i]] = watchedUntil + SLACK_MS > Call.time()", '$& redis.call("ZREM", key, digests[i])'],
    {},
    told(races.twoWriters),
  ),
  "watch-covers-clear": mutant(
    ["watches.grant(sourceDigest, watchedUntil)", ""],
    { writes: ["outsideThenClear"] },
    told(races.watchedThenWritten({})),
  ),
  "watch-covers-dependencies": mutant(
    ["watches.grant(digest, watchedUntil)", ""],
    {},
    told(races.watchedThenWritten({ source: "pages" })),
  ),
  "watch-at-fill-covers-dependencies": mutant(
    ["Watches.grant(digest, load.watchedUntil)", ""],
    { leasesMs: [300] },
    told(races.watchedAtFill),
  ),
  "lost-watches-are-noticed": mutant(
    ["if not scores[1] then", "if false then"],
    {},
    told(races.watchedThenWritten({ evicted: /:watches$/ })),
  ),
  "grace-after-loss": mutant(
    ["facts.lostAt + shard.lossGraceMs", "0"],
    {},
    told(races.watchedThenWritten({ evicted: /:watches$/ })),
  ),
  "cursor-proves-watch": mutant(["sweep() end Change.save(Call)", "sweep() end"], LONG_TRUST, told(races.lostWatch)),
  "hot-entries-are-checked": mutant(['require("upkeep").dropOutdated(asked) local room', "local room"], {
    ...BASKETS,
    lambdas: 6,
    servers: 3,
    keys: 4,
    writeEveryMs: 300,
    memoryItems: 2,
  }),
};

const FILLS: Record<string, Mutant> = {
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

const DERIVED: Record<string, Mutant> = {
  "nested-reads-skip-memory": mutant(
    ["+ held.leaseMs || currentLoad()", "+ held.leaseMs"],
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
  "stale-parts-are-not-stored": mutant(["sound: scope?.storable ?? true", "sound: true"], {
    ...BASKETS,
    staleIfError: true,
    ttlMs: 700,
    writes: ["put", "outside"],
    stream: true,
    streamLagMs: 100,
    faults: ["throttle"],
    spanMs: 6000,
  }),
};

const OUTAGES: Record<string, Mutant> = {
  outbox: mutant(["few ? naming : clearing", "{ add: raises }"], OUTBOX),
  "outbox-wait": mutant(["state.shard(number).lapsed && !state.takingOver ? 0", "true ? 0"], OUTBOX),
  "outbox-is-logged": mutant(
    ["Void.apply(plan, values, digests, false) Change.log(Call, digests)", "Void.apply(plan, values, digests, false)"],
    {},
    told(races.cutOffWriter),
  ),
  "trust-from-before-read": mutant(
    ["trustedUntil: askedAt +", "trustedUntil: this.#parts.redisClock.timeAt() +"],
    LONG_TRUST,
    told(races.frozenRenewal("shared")),
  ),
  "own-trust-from-before-read": mutant(
    ["return state.sentAt + usable(", "return state.receivedAt + usable("],
    LONG_TRUST,
    told(races.frozenRenewal("own")),
  ),
  "own-trust-needs-outbox-applied": mutant(
    ["if (!applied || record.epoch !== epoch", "if (record.epoch !== epoch"],
    {},
    told(races.unappliedOutbox),
  ),
  "own-trust-needs-no-token": mutant(
    ["record.epoch !== epoch || record.token)", "record.epoch !== epoch)"],
    LONG_TRUST,
    told(races.readUnderToken),
  ),
  "untrusted-write-waits": mutant(
    ["shard.trust.covers(reply) ? reply : await shard.trust.restore(reply)", "reply"],
    {},
    told(races.writeAfterLapse("untrusted")),
  ),
  "grace-after-lapse": mutant(
    ["(facts.lapseEndedAt ?? 0) + GRACE_MS", "0"],
    {},
    told(races.writeAfterLapse("renewed")),
  ),
  "lapse-cover-ends": mutant(
    ["until: state.sentAt + GRACE_MS", "until: Infinity"],
    {},
    told(races.writeAfterLapse("renewed", 6000)),
  ),
  "lapse-waits-out-trust": mutant(
    [".sleep(terms.waitFor(TRUST, state.terms), {", ".sleep(0, {"],
    LONG_TRUST,
    told(races.secondCutOffWriter),
  ),
  "lapse-needs-its-token": mutant(
    ["control.edit({ set: { [`lapsed", "((edit) => control.edit({ set: edit.set }))({ set: { [`lapsed"],
    LONG_TRUST,
    told(races.cutOffWriter),
  ),
  "renewer-removes-token": mutant(
    ["if (enrolled && !foreign && !takenOver && !record.token", "if (enrolled && !foreign && !takenOver"],
    LONG_TRUST,
    told(races.cutOffWriter),
  ),
  "lapsed-write-waits-lease": mutant(
    [
      "leaseMs: Math.max(...[...new Set(watched.map(sourceOf))]",
      "leaseMs: 0 * Math.max(...[...new Set(watched.map(sourceOf))]",
    ],
    {},
    told(races.writeInLapse),
  ),
  "tidying-needs-no-change": mutant(
    [", remove, expect: { revision: state.revision }", ", remove"],
    {},
    told(races.lateTidying),
  ),
  "brief-needs-cover": mutant(
    ["until = Math.min(until, Math.max(byWatch, byLapse));", ""],
    {},
    told(races.cutOffReader({})),
  ),
  "cover-ends-after-grace": mutant(
    ["watch.until, holdsUntil)", "watch.until)"],
    {},
    told(races.cutOffReader({ withWatch: true, flush: true, afterMs: 5500 })),
  ),
  "brief-from-load-start": mutant(
    ["const { cover, startedAt } = load;", "const { cover } = load, startedAt = clock.now();"],
    {
      reads: ["rate"],
      writes: ["rateByKey"],
      originMs: 300,
      writeEveryMs: 80,
      leasesMs: [50],
      faults: ["cutAll"],
      spanMs: 6000,
    },
  ),
};

const FEEDING = 'ipairs({ "live", "next" })';

const FILTERS: Record<string, Mutant> = {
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

const SHARDING: Record<string, Mutant> = {
  "every-shard-is-told": mutant(["if (news.size === 0) return [];", "return [];"], SHARDS),
  "owner-first": mutant(
    ["if (trustMs > 0) await clock.sleep(trustMs + MARGIN_MS);", ""],
    { ...SHARDS, ...LONG_TRUST },
    told(races.ownerCutOff),
  ),
  "tags-at-every-shard": mutant(["for (const shard of shards.all) give(shard, digest)", "give(shards.first, digest)"], {
    ...SHARDS,
    keys: 4,
    reads: ["quote"],
    writes: ["quoteByTag"],
  }),
  "new-home-drops-watches": mutant(["this.home = shardNumber; this.dropWatches();", "this.home = shardNumber;"], {
    ...SHARDS,
    ...SEVERAL_KEYS,
    faults: ["cutShard"],
    faultEveryMs: 400,
    spanMs: 6000,
  }),
  "shards-wait-out-lost-watches": mutant(
    ["? GRACE_MS : GRACE_MS + WATCH_MS", "? GRACE_MS : GRACE_MS"],
    SHARDS,
    told(races.lostWatchesOfOwner),
  ),
  "dependencies-at-other-shards": mutant(["others.every(({ right, reply }) => right && reply) &&", ""], {
    ...SHARDS,
    ...BASKETS,
  }),
  "another-list-takes-over": mutant(["...(foreign && control.takeover()),", ""], {
    ...DISAGREEING,
    shardLists: [[0], [1]],
  }),
  "takeover-settles": mutant(
    [
      "const takenOver = state.takingOver && !foreign && this.#hasTakenOver(state, time)",
      "const takenOver = state.takingOver",
    ],
    {
      ...DISAGREEING,
      shardLists: [
        [0, 1],
        [0, 1, 2],
      ],
    },
  ),
  "writer-waits-for-takeover": mutant(["state?.takingOver && !trusted ?", "false ?"], {
    ...DISAGREEING,
    ...LONG_TRUST,
    shardLists: [[0], [1]],
  }),
};

const COMMITS: Record<string, Mutant> = {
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

export const MUTANTS: Record<string, Mutant> = {
  ...LEASES,
  ...WATCHES,
  ...FILLS,
  ...DERIVED,
  ...OUTAGES,
  ...FILTERS,
  ...SHARDING,
  ...COMMITS,
  ...attachMutants(mutant),
};
