import * as races from "../directed.ts";
import { LONG_TRUST, type Mutant, mutant, SEVERAL_KEYS, SLOW_REDIS, told } from "./mutant.ts";

export const LEASES: Record<string, Mutant> = {
  "writer-waits": mutant(["waits && clock.sleep(waitMs)", "false"]),
  "lease-from-send": mutant(["lease.extend(reply.sentAt)", "lease.extend(reply.receivedAt)"], SLOW_REDIS),
  "late-reply-not-kept": mutant(["lease.hasDropped(digests, reply?.drops ?? 0)", "false"], SLOW_REDIS),
  "late-reply-not-followed": mutant(["if (late) return false;", ""], SLOW_REDIS),
  "join-checks-answer": mutant(["startedAt <= Math.max(flight.startedAt, goodUntilOf(outcome))", "true"], {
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

export const WATCHES: Record<string, Mutant> = {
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
  "hot-entries-are-checked": mutant(
    ['require("upkeep").dropOutdated(asked) local room', "local room"],
    {},
    told(races.outdatedGift),
  ),
  "lost-watch-is-no-cover": mutant(["lease.hasLostWatches(reply.drops)", "false"], {}, told(races.giftWithLostWatch)),
};
