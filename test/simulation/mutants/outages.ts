import * as races from "../directed.ts";
import * as outages from "../directed-outages.ts";
import {
  BASKETS,
  DISAGREEING,
  FILTER,
  LONG_TRUST,
  type Mutant,
  mutant,
  OUTBOX,
  SEVERAL_KEYS,
  SHARDS,
  told,
} from "./mutant.ts";

export const OUTAGES: Record<string, Mutant> = {
  outbox: mutant(["few ? naming : clearing", "{ add: raises }"], OUTBOX),
  "outbox-wait": mutant(["state.shard(number).lapsed && !state.takingOver ? 0", "true ? 0"], OUTBOX),
  "outbox-is-logged": mutant(
    ["Void.apply(plan, values, digests, false) Change.log(Call, digests)", "Void.apply(plan, values, digests, false)"],
    {},
    told(outages.cutOffWriter),
  ),
  "trust-from-before-read": mutant(
    ["trustedUntil: askedAt +", "trustedUntil: this.#parts.redisClock.timeAt() +"],
    LONG_TRUST,
    told(outages.frozenRenewal("shared")),
  ),
  "own-trust-from-before-read": mutant(
    ["return state.sentAt + usable(", "return state.receivedAt + usable("],
    LONG_TRUST,
    told(outages.frozenRenewal("own")),
  ),
  "own-trust-needs-outbox-applied": mutant(
    ["if (!applied || record.epoch !== epoch", "if (record.epoch !== epoch"],
    {},
    told(outages.unappliedOutbox),
  ),
  "own-trust-needs-no-token": mutant(
    ["record.epoch !== epoch || record.token)", "record.epoch !== epoch)"],
    LONG_TRUST,
    told(outages.readUnderToken),
  ),
  "untrusted-write-waits": mutant(
    ["shard.trust.covers(reply) ? reply : await shard.trust.restore(reply)", "reply"],
    {},
    told(outages.writeAfterLapse("untrusted")),
  ),
  "grace-after-lapse": mutant(
    ["(facts.lapseEndedAt ?? 0) + GRACE_MS", "0"],
    {},
    told(outages.writeAfterLapse("renewed")),
  ),
  "lapse-cover-ends": mutant(
    ["until: state.sentAt + GRACE_MS", "until: Infinity"],
    {},
    told(outages.writeAfterLapse("renewed", 6000)),
  ),
  "lapse-waits-out-trust": mutant(
    [".sleep(terms.waitFor(TRUST, state.terms), {", ".sleep(0, {"],
    LONG_TRUST,
    told(outages.secondCutOffWriter),
  ),
  "lapse-needs-its-token": mutant(
    ["control.edit({ set: { [`lapsed", "((edit) => control.edit({ set: edit.set }))({ set: { [`lapsed"],
    LONG_TRUST,
    told(outages.cutOffWriter),
  ),
  "renewer-removes-token": mutant(
    ["if (enrolled && !foreign && !takenOver && !record.token", "if (enrolled && !foreign && !takenOver"],
    LONG_TRUST,
    told(outages.cutOffWriter),
  ),
  "lapsed-write-waits-lease": mutant(
    [
      "leaseMs: Math.max(...[...new Set(watched.map(sourceOf))]",
      "leaseMs: 0 * Math.max(...[...new Set(watched.map(sourceOf))]",
    ],
    {},
    told(outages.writeInLapse),
  ),
  "tidying-needs-no-change": mutant(
    [", remove, expect: { revision: state.revision }", ", remove"],
    {},
    told(outages.lateTidying),
  ),
  "brief-needs-cover": mutant(
    ["until = Math.min(until, Math.max(byWatch, byLapse));", ""],
    {},
    told(outages.cutOffReader({})),
  ),
  "cover-ends-after-grace": mutant(
    ["watch.until, holdsUntil)", "watch.until)"],
    {},
    told(outages.cutOffReader({ withWatch: true, flush: true, afterMs: 5500 })),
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

export const SHARDING: Record<string, Mutant> = {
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
  "tags-where-they-were-read": mutant(
    ["for (const shard of placed.keys()) place(tag, shard);", "place(tag, own);"],
    { ...SHARDS, writes: ["rateByTag"] },
    told(races.tagAtLateShard),
  ),
  "outbox-names-lone-index": mutant(
    ["|| !withKeys.has(sourceOf(digest))", ""],
    { ...SHARDS, attached: true, writes: ["attachedPut"] },
    told(races.unannouncedPage),
  ),
  "new-home-drops-watches": mutant(
    ["this.home = shardNumber; this.dropWatches();", "this.home = shardNumber;"],
    {
      ...SHARDS,
      ...SEVERAL_KEYS,
      faults: ["cutShard"],
      faultEveryMs: 400,
      spanMs: 6000,
    },
    { seed: 3 },
  ),
  "shards-wait-out-lost-watches": mutant(
    ["? GRACE_MS : GRACE_MS + WATCH_MS", "? GRACE_MS : GRACE_MS"],
    SHARDS,
    told(races.lostWatchesOfOwner),
  ),
  "dependencies-at-other-shards": mutant(["others.every(({ right, reply }) => right && reply) &&", ""], {
    ...SHARDS,
    ...BASKETS,
  }),
  "builder-has-the-same-list": mutant(
    ["if setUp and setUp ~= input.setUp then", "if false then"],
    { ...SHARDS, ...FILTER, ...LONG_TRUST },
    told(races.builderWithFewerShards),
  ),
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
