import type { Clock } from "../clock.ts";
import { keyDigest, placedBeside, sourceHash, writtenAt } from "../coherence/digests.ts";
import { ABSENT, type Body, type Lifetime } from "../coherence/entry.ts";
import type { LapseCover } from "../coherence/outbox.ts";
import type { Shard, Verdict, Watch } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { andThen, type Eventually } from "../eventually.ts";
import { Interest, Kinds, type Pace } from "./demand.ts";
import { type Copy, digestsOf, type Held, type HeldById, type Memory } from "./memory.ts";
import type { Miss } from "./miss.ts";
import type { Origin } from "./origin.ts";
import type { Policy } from "./policy.ts";
import { seal } from "./sealed.ts";

/** What one shard has said of some of a value's digests. */
export interface Confirmation extends Verdict {
  readonly shard: Shard;
  readonly digests: readonly string[];
}

/** What lets a value that Redis does not hold answer for a lease. It must have been in force when the load began. */
export interface Cover {
  readonly watch: Watch | undefined;
  /** The digests under that watch. */
  readonly watched: readonly string[];
  /** For each shard: until when it is sure to honour the watch, and what a lapse of it allows. */
  readonly shards: readonly { readonly holdsUntil: number; readonly lapse: LapseCover | undefined }[];
}

interface Parts {
  readonly shards: Shards;
  readonly memory: Memory;
  readonly clock: Clock;
}

/** One table's or loader's copies in memory. Nothing else puts a value there, or lets one answer alone. */
export class Copies<Value> {
  readonly origin: Origin<Value>;
  readonly source: string;
  readonly heldById: HeldById<Value> = new Map();
  readonly pace: Pace;
  readonly #parts: Parts;
  readonly #kinds = new Kinds();

  constructor(parts: Parts, origin: Origin<Value>, pace: Pace) {
    this.#parts = parts;
    this.origin = origin;
    this.source = sourceHash(origin.name);
    this.pace = pace;
  }

  /** A query's page is placed beside its partition, so that one shard can check it. */
  digestOf(id: string): string {
    const digest = keyDigest(this.source, id);
    const neighbour = this.origin.dependsOn?.(id)[0];
    return neighbour && writtenAt(neighbour) === "owner" ? placedBeside(digest, neighbour) : digest;
  }

  /** `forReader` is false for a read that no reader's lease could spare, such as one inside a load. */
  missOf(id: string, policy: Policy<Value>, forReader: boolean, now: number): Miss<Value> {
    const { shards, memory } = this.#parts;
    const found = this.heldById.get(id);
    const held = found && memory.check(found);
    const digest = held?.digest ?? this.digestOf(id);
    const interest = held?.interest ?? new Interest(this.#kinds.of(this.origin.nameIn?.(id) ?? id), now);
    const busy = forReader && policy.watchMs > 0 && this.pace.isBusy(now);
    const hot = forReader && held !== undefined && interest.isHot(now, busy, policy.leaseMs);
    // Writers of a key that is watched already lose nothing if its next version is watched as long.
    const leftMs = forReader && held?.watch ? Math.max(0, Math.floor(held.watch.until - now)) : 0;
    const watchMs = hot || (busy && interest.kind.steady) ? policy.watchMs : leftMs;
    const shard = shards.ownerOf(digest);
    return {
      id,
      digest,
      shard,
      policy,
      held,
      interest,
      watchMs,
      takesWatch: busy || watchMs > 0,
      rejectedAt: 0,
      claim: undefined,
    };
  }

  decode({ payload, fingerprint, basis }: Body): Eventually<Copy<Value>> {
    return andThen(payload === ABSENT.payload ? undefined : this.origin.decode(payload), (value) => ({
      value,
      fingerprint,
      basis,
      bytes: 2 * payload.length + seal(value),
    }));
  }

  /** Whether memory still has the very copy that a read began with, and knows nothing against it. */
  stillHolds({ held, policy }: Miss<Value>, now: number): boolean {
    if (!held || this.#parts.memory.check(held).dropped) return false;
    return now < held.until && held.options === policy.options && this.heldById.get(held.id) === held;
  }

  /**
   * Keeps a value that each of its shards has just confirmed, under their watch if all gave one.
   * Returns the time up to which reads may have begun that it answers.
   */
  keep(
    miss: Miss<Value>,
    copy: Copy<Value>,
    lifetime: Lifetime,
    confirmations: readonly Confirmation[],
    now: number,
  ): number {
    const { lease } = this.#parts.shards;
    const held = this.#hold(miss, copy, lifetime, now);
    // A gift or a late reply may bring a value that is known to be overwritten, which `staleIfError` must not serve.
    if (confirmations.some(({ reply, digests }) => reply && lease.hasSurelyDropped(digests, reply.drops)))
      this.#parts.memory.dropEntry(held);
    const watch = this.#watchFrom(miss, copy, confirmations);
    const askedAt = Math.min(...confirmations.map(({ reply }) => reply?.sentAt ?? Number.NEGATIVE_INFINITY));
    if (!watch) return askedAt;
    held.watch = watch;
    lease.noteWatch(watch.until);
    if (!confirmations.some(({ reply, digests }) => lease.hasDropped(digests, reply?.drops ?? 0))) {
      held.aloneUntil = Math.min(held.until, watch.until);
      held.leaseMs = watch.leaseMs;
    }
    return Math.min(askedAt + watch.leaseMs, watch.until);
  }

  coverOf({ held }: Miss<Value>): Cover {
    const { shards, memory } = this.#parts;
    const watch = held && memory.check(held).watch;
    return {
      watch,
      watched: watch && held ? digestsOf(held.digest, held.copy.basis) : [],
      shards: shards.all.map((shard) => ({ holdsUntil: shard.watchesHoldUntil, lapse: shard.outbox?.cover() })),
    };
  }

  /**
   * Keeps a value that Redis does not hold. Under cover, a write that its load missed is still waiting a lease after the
   * load began, so it may answer until then. Returns that time. `granted` is a watch that covers the next load.
   */
  keepUnstored(
    miss: Miss<Value>,
    copy: Copy<Value>,
    lifetime: Lifetime,
    load: {
      readonly startedAt: number;
      readonly ownWrites: number;
      readonly cover: Cover;
      readonly granted: readonly Confirmation[];
    },
  ): number {
    const { shards, clock } = this.#parts;
    const { cover, startedAt } = load;
    const inherited = digestsOf(miss.digest, copy.basis).every((digest) => cover.watched.includes(digest))
      ? cover.watch
      : undefined;
    const goodUntil = Math.max(startedAt, this.#coveredUntil(miss, copy, cover, inherited, startedAt));
    const stillWatched = inherited && miss.held && this.#parts.memory.check(miss.held).watch;
    const held = this.#hold(miss, copy, lifetime, clock.now());
    held.watch = this.#watchFrom(miss, copy, load.granted) ?? stillWatched;
    if (load.ownWrites === shards.lease.ownWrites) {
      held.aloneUntil = Math.min(held.until, goodUntil);
      held.leaseMs = Number.POSITIVE_INFINITY;
    }
    return goodUntil;
  }

  #coveredUntil(
    { shard, digest, policy }: Miss<Value>,
    { basis }: Copy<Value>,
    cover: Cover,
    watch: Watch | undefined,
    startedAt: number,
  ): number {
    const wantedMs = Math.min(policy.leaseMs, basis.leaseMs ?? policy.leaseMs);
    let until = startedAt + wantedMs;
    for (const [{ number }, digests] of this.#parts.shards.placeDependencies(shard, basis.dependencies)) {
      const { holdsUntil, lapse } = cover.shards[number] as Cover["shards"][number];
      const byWatch = watch ? Math.min(startedAt + watch.leaseMs, watch.until, holdsUntil) : startedAt;
      const all = number === shard.number ? [digest, ...digests] : digests;
      const byLapse = lapse ? Math.min(startedAt + lapse.leaseOf(all, wantedMs), lapse.until) : startedAt;
      until = Math.min(until, Math.max(byWatch, byLapse));
    }
    return until;
  }

  #watchFrom(
    { takesWatch, policy }: Miss<Value>,
    { basis }: Copy<Value>,
    confirmations: readonly Confirmation[],
  ): Watch | undefined {
    if (!takesWatch || confirmations.length === 0) return undefined;
    const { lease } = this.#parts.shards;
    let until = Number.POSITIVE_INFINITY;
    let leaseMs = Math.min(policy.leaseMs, basis.leaseMs ?? policy.leaseMs);
    for (const { shard, reply, watchedUntil, digests } of confirmations) {
      if (!reply || lease.hasLostWatches(reply.drops)) return undefined;
      const watch = shard.watchFrom(reply, watchedUntil, digests, leaseMs);
      if (!watch) return undefined;
      until = Math.min(until, watch.until);
      leaseMs = watch.leaseMs;
    }
    return { until, leaseMs };
  }

  #hold(miss: Miss<Value>, copy: Copy<Value>, lifetime: Lifetime, now: number): Held<Value> {
    const { memory } = this.#parts;
    const { id, digest, held, interest, policy, shard } = miss;
    if (held) interest.noteAnswer(now, held.copy.fingerprint !== copy.fingerprint);
    if (held?.copy === copy && this.stillHolds(miss, now)) {
      memory.retention.touch(held);
      return held;
    }
    const until = now + policy.memoryLifeOf(id, copy.value, lifetime, shard.redisClock.timeAt(now));
    const expiresAt =
      lifetime.expiresAt > 0 ? shard.redisClock.localTimeOf(lifetime.expiresAt) : Number.POSITIVE_INFINITY;
    return memory.hold({
      id,
      digest,
      heldById: this.heldById,
      copy,
      interest,
      options: policy.options,
      until,
      expiresAt,
    });
  }
}
