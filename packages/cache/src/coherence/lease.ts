// The promise: a read that starts after a write has returned sees that write, in every container.
//
// The argument. A writer commits, and then voids its key in Redis (lua/invalidate.lua). A reader that asks Redis
// afterwards finds no old value, because Redis stores a load only if nothing overtook it (lua/fill.lua). A container
// answers without asking only under a watch, which is Redis's promise to log each write of that key and to make its
// writer wait a lease (invalidator.ts), and only within one lease of sending a question whose reply brought it the whole
// log (this file). So either that reply had the writer's record and the key was dropped, or the writer is still waiting.
// A writer that cannot reach Redis leaves word in the control table, and waits until Redis is no longer trusted without
// that word (trust.ts).
//
// Assumed: clocks run at about the same rate, table reads are consistent, and Redis does not lose a write that it
// acknowledged while keeping older ones. docs/promise.md says what is not promised.
//
// test/simulation checks every read against this, and must fail with any one guard removed.
import { EVERYTHING } from "./digests.ts";

/** How many dropped digests are remembered, for replies that are still on their way or have not been read yet. */
const RECENT_DROPS = 8192;

/** Anything in the container that the log keeps right. */
export interface Follower {
  /** `own` says that this container made the write. */
  drop(digest: string, own: boolean): void;
  /** Writes may have been missed, so no watch can be counted on. */
  dropWatches(): void;
}

/** What a call tells Redis that its container holds. See lua/call.lua. */
export type Holding = "log" | "watches" | "";

/** One container's lease: how far it has followed the log of one shard, its home. */
export class Lease {
  readonly followers = new Set<Follower>();
  /** When the latest question was sent whose reply brought the whole log. A lease is counted from here. */
  syncedAt = Number.MIN_SAFE_INTEGER;
  /** The number of the shard whose log is followed. */
  home: number;
  /** How many times something has been dropped. */
  drops = 0;
  /** How many writes this container has made, so that it sees them even when they do not wait. */
  ownWrites = 0;
  /** When each digest was last dropped, by that count. What came before `#forgottenUpTo` is not here. */
  readonly #droppedAt = new Map<string, number>();
  #forgottenUpTo = 0;
  #watchesLostAt = 0;
  #lastWatchEndsAt = Number.NEGATIVE_INFINITY;

  constructor(home: number) {
    this.home = home;
  }

  /** A container without a watch has no use for the log, and is not sent it. */
  holdingAt(shardNumber: number, now: number, asksForWatch: boolean): Holding {
    if (!asksForWatch && now >= this.#lastWatchEndsAt) return "";
    return shardNumber === this.home ? "log" : "watches";
  }

  noteWatch(until: number): void {
    this.#lastWatchEndsAt = Math.max(this.#lastWatchEndsAt, until);
  }

  /** For a trusted reply of the home. A write that Redis saw after the question was sent waits at least a lease. */
  extend(sentAt: number): void {
    this.syncedAt = Math.max(this.syncedAt, sentAt);
  }

  moveHome(shardNumber: number): void {
    this.home = shardNumber;
    this.dropWatches();
  }

  drop(digest: string, own = false): void {
    if (this.#droppedAt.size >= RECENT_DROPS || digest === EVERYTHING) {
      this.#droppedAt.clear();
      this.#forgottenUpTo = this.drops + 1;
    }
    // A slice would keep the whole reply alive that it came in.
    this.#droppedAt.set(Buffer.from(digest).toString(), ++this.drops);
    if (digest === EVERYTHING) this.#watchesLostAt = this.drops;
    for (const follower of this.followers) {
      if (digest === EVERYTHING) follower.dropWatches();
      else follower.drop(digest, own);
    }
  }

  dropWatches(): void {
    this.drop(EVERYTHING);
  }

  /** Whether Redis may have lost its watches since `drops` was counted. Those of a reply from before then cover nothing. */
  hasLostWatches(drops: number): boolean {
    return drops < this.#watchesLostAt;
  }

  /**
   * Whether one of `digests` may have been dropped since `drops` was counted.
   * Late reply: Redis answers v1, B writes v2, a second reply drops the key, and only then the first one arrives.
   */
  hasDropped(digests: readonly string[], drops: number): boolean {
    return drops < this.#forgottenUpTo || this.hasSurelyDropped(digests, drops);
  }

  hasSurelyDropped(digests: readonly string[], drops: number): boolean {
    return drops < this.drops && digests.some((digest) => (this.#droppedAt.get(digest) ?? 0) > drops);
  }
}
