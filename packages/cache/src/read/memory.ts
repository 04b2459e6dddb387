import { sourceOf, WHOLE_SOURCE } from "../coherence/digests.ts";
import type { Basis } from "../coherence/entry.ts";
import type { Follower } from "../coherence/lease.ts";
import type { Watch } from "../coherence/shard.ts";
import type { Interest } from "./demand.ts";
import { Retention, type RetentionLimits } from "./retention.ts";
import { isShareable } from "./sealed.ts";

/** What an entry costs besides its value, as measured in a full memory: its objects, its names and two ghosts. */
const ENTRY_OVERHEAD_BYTES = 1400;
const DEPENDENCY_BYTES = 200;

/** A digest that entries depend on. Dropping it costs the same however many do. */
interface Dependency {
  readonly digest: string;
  dropped: boolean;
  entries: number;
}

/** A sealed value, and what identifies it. */
export interface Copy<Value> {
  readonly value: Value | undefined;
  readonly fingerprint: string;
  readonly bytes: number;
  readonly basis: Basis;
}

/** One table's or loader's entries by id, so that a hit builds and hashes no key. */
export type HeldById<Value> = Map<string, Held<Value>>;

/** Times are the container's. */
export interface Held<Value = unknown> {
  readonly id: string;
  readonly digest: string;
  readonly heldById: HeldById<Value>;
  readonly copy: Copy<Value>;
  /** Saves a hit from allocating. Missing where each reader needs its own copy. */
  readonly promise: Promise<Value | undefined> | undefined;
  readonly bytes: number;
  readonly dependencies: readonly Dependency[];
  readonly interest: Interest;
  /** The options that it was kept under. */
  readonly options: object;
  /** When its life in memory ends, and when that of its entry in Redis does. */
  readonly until: number;
  readonly expiresAt: number;
  /** Until when it may answer without asking Redis, for `leaseMs` after each renewal of the lease. */
  aloneUntil: number;
  leaseMs: number;
  /** On all of its digests. A write does not end it, so it also covers the next load of this key. */
  watch: Watch | undefined;
  /** It is known to have been overwritten. */
  dropped: boolean;
  /** The counts of `Memory` that the fields above take account of. */
  checkedAt: number;
  era: number;
  lastUse: number;
}

export type NewHeld<Value> = Pick<
  Held<Value>,
  "id" | "digest" | "heldById" | "copy" | "interest" | "options" | "until" | "expiresAt"
>;

/** The digests whose writes change a value: its own, its dependencies, and the clears of their sources. */
export function digestsOf(digest: string, { dependencies }: Basis): string[] {
  if (dependencies.length === 0) return [digest, sourceOf(digest) + WHOLE_SOURCE];
  const named = [digest, ...dependencies];
  return [...new Set([...named, ...named.map((one) => sourceOf(one) + WHOLE_SOURCE)])];
}

/**
 * The container's tier. An entry that may not answer stays until it is replaced or evicted: the key keeps its history,
 * and if Redis turns out to hold the same value it is not sent and decoded again.
 */
export class Memory implements Follower {
  readonly retention: Retention<Held>;
  readonly #dependencies = new Map<string, Dependency>();
  /** Rises when entries are dropped that are not visited for it. Until then a hit need not look at its dependencies. */
  #changes = 0;
  /** Rises when all watches are lost. */
  #era = 0;

  constructor(limits: RetentionLimits) {
    this.retention = new Retention(limits, (held) => this.#forget(held));
  }

  /** It has no watch at first. */
  hold<Value>({ id, digest, heldById, copy, interest, options, until, expiresAt }: NewHeld<Value>): Held<Value> {
    const dependencies = digestsOf(digest, copy.basis).slice(1);
    const held: Held<Value> = {
      id,
      digest,
      heldById,
      copy,
      promise: isShareable(copy.value) ? Promise.resolve(copy.value) : undefined,
      bytes: copy.bytes + 2 * id.length + ENTRY_OVERHEAD_BYTES + DEPENDENCY_BYTES * (dependencies.length - 1),
      dependencies: dependencies.map((one) => this.#enter(one)),
      interest,
      options,
      until,
      expiresAt,
      aloneUntil: Number.NEGATIVE_INFINITY,
      leaseMs: 0,
      watch: undefined,
      dropped: false,
      checkedAt: this.#changes,
      era: this.#era,
      lastUse: 0,
    };
    heldById.set(id, held);
    this.retention.add(held);
    return held;
  }

  /** Brings an entry's fields up to date with all that has been dropped. */
  check<Value>(held: Held<Value>): Held<Value> {
    if (held.checkedAt === this.#changes) return held;
    held.checkedAt = this.#changes;
    if (held.dependencies.some(({ dropped }) => dropped)) this.dropEntry(held);
    if (held.era !== this.#era) {
      held.era = this.#era;
      held.watch = undefined;
      held.aloneUntil = Number.NEGATIVE_INFINITY;
    }
    return held;
  }

  dropEntry(held: Held): void {
    held.dropped = true;
    held.aloneUntil = Number.NEGATIVE_INFINITY;
  }

  drop(digest: string, own: boolean): void {
    const held = this.retention.peek(digest);
    if (held) this.dropEntry(held);
    if (own) held?.interest.kind.noteOwnWrite();
    const dependency = this.#dependencies.get(digest);
    if (!dependency) return;
    dependency.dropped = true;
    this.#changes++;
    this.#dependencies.delete(digest);
  }

  dropWatches(): void {
    this.#era++;
    this.#changes++;
  }

  #enter(digest: string): Dependency {
    let dependency = this.#dependencies.get(digest);
    if (!dependency) {
      dependency = { digest, dropped: false, entries: 0 };
      this.#dependencies.set(digest, dependency);
    }
    dependency.entries++;
    return dependency;
  }

  #forget(held: Held): void {
    if (held.heldById.get(held.id) === held) held.heldById.delete(held.id);
    for (const dependency of held.dependencies) {
      if (--dependency.entries === 0 && !dependency.dropped) this.#dependencies.delete(dependency.digest);
    }
  }
}
