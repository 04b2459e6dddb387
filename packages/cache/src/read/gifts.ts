import { LRUCache } from "lru-cache";
import type { Reply } from "../coherence/channel.ts";
import { sourceOf, splitDigests } from "../coherence/digests.ts";
import { type Found, giftsIn } from "../coherence/findings.ts";
import type { Lease } from "../coherence/lease.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Memory } from "./memory.ts";
import type { RetentionLimits } from "./retention.ts";

const MAX_WISHES_A_CALL = 100;
const MAX_LISTED = 1000;
/** Besides its text. */
const GIFT_OVERHEAD_BYTES = 400;
const SHARE_OF_MEMORY = 0.25;
/** A memory that holds this share of what it may is sent nothing. */
const NEARLY_FULL = 0.94;

/** A container may wish for this many of a source's entries at first, and a few more for each that it turns out to need. */
const FULL_CREDIT = 1000;
const CREDIT_PER_NEED = 6;

/** A hot entry that a reply brought unasked. It is a hit that nobody has read yet. */
export interface Gift {
  readonly found: Found;
  readonly reply: Reply;
}

/** How much of one shard's list of hot entries has been heard, and which of them have yet to be considered. */
interface Listening {
  epoch: string | undefined;
  heard: number;
  readonly listed: Set<string>;
}

/**
 * Hot entries that this container has not asked for: see lua/sharing.lua. They are kept as text, in room that memory is
 * not using, and enter memory like any other hit when they are first read.
 */
export class Gifts {
  readonly #memory: Memory;
  readonly #lease: Lease;
  readonly #limits: RetentionLimits;
  readonly #unread: LRUCache<string, Gift>;
  readonly #listening = new Map<Shard, Listening>();
  /** By source. One that is not here is of no use to this container. */
  readonly #credit = new Map<string, number>();

  constructor(memory: Memory, lease: Lease, limits: RetentionLimits) {
    this.#memory = memory;
    this.#lease = lease;
    this.#limits = limits;
    this.#unread = new LRUCache({
      maxSize: Math.ceil(SHARE_OF_MEMORY * limits.maxBytes),
      sizeCalculation: ({ found }) => 2 * found.body.length + GIFT_OVERHEAD_BYTES,
    });
  }

  get bytes(): number {
    return this.#unread.calculatedSize;
  }

  /** For keys of `source` that a busy container's memory did not have. */
  noteNeed(source: string, keys: number): void {
    // What was listed of a source before it was of use has been passed over.
    if (!this.#credit.has(source)) for (const listening of this.#listening.values()) listening.heard = 0;
    const credit = this.#credit.get(source) ?? FULL_CREDIT;
    this.#credit.set(source, Math.min(FULL_CREDIT, credit + CREDIT_PER_NEED * keys));
  }

  take(digest: string): Gift | undefined {
    const gift = this.#unread.peek(digest);
    if (!gift) return undefined;
    this.#unread.delete(digest);
    this.noteNeed(sourceOf(digest), 1);
    return gift;
  }

  /** Gives way to what memory holds. */
  makeRoom(): void {
    const { maxBytes, maxItems } = this.#limits;
    const roomInBytes = maxBytes - this.#memory.retention.bytes;
    while (this.bytes > Math.max(0, roomInBytes) || this.#unread.size > maxItems) this.#unread.pop();
  }

  /** What a busy container's next call to `shard` asks for. */
  request(shard: Shard, now: number): string {
    const { heard, listed } = this.#listeningTo(shard);
    const wishes: string[] = [];
    for (const digest of listed) {
      if (wishes.length === MAX_WISHES_A_CALL) break;
      listed.delete(digest);
      const credit = this.#credit.get(sourceOf(digest)) ?? 0;
      if (!this.#lacks(digest, now) || credit < 1) continue;
      wishes.push(digest);
      this.#credit.set(sourceOf(digest), credit - 1);
    }
    return `${heard} ${wishes.join("")}`;
  }

  /** For a reply that may be believed. */
  receive(shard: Shard, reply: Reply): void {
    const listening = this.#listeningTo(shard);
    if (listening.epoch !== reply.epoch) Object.assign(listening, { epoch: reply.epoch, heard: 0 });
    if (!reply.hotSet) return;
    const [heard, listed = "", ...sent] = reply.hotSet;
    // Unread gifts keep their reply, but not each other through it.
    const bare = { ...reply, results: [], hotSet: undefined };
    for (const [digest, found] of giftsIn(sent)) this.#unread.set(digest, { found, reply: bare });
    this.makeRoom();
    listening.heard = Number(heard);
    for (const digest of splitDigests(listed)) {
      const held = this.#memory.retention.peek(digest);
      if (held) held.interest.wasListed = true;
      if (this.#credit.has(sourceOf(digest)) && listening.listed.size < MAX_LISTED) listening.listed.add(digest);
    }
  }

  #lacks(digest: string, now: number): boolean {
    const { retention } = this.#memory;
    const held = retention.peek(digest);
    if (held && now < this.#memory.check(held).aloneUntil) return false;
    const gift = this.#unread.peek(digest);
    if (gift && !this.#lease.hasDropped([digest], gift.reply.drops)) return false;
    const { maxBytes, maxItems } = this.#limits;
    const hasPlace = held !== undefined || retention.items + this.#unread.size < NEARLY_FULL * maxItems;
    return hasPlace && retention.bytes < NEARLY_FULL * maxBytes;
  }

  #listeningTo(shard: Shard): Listening {
    const listening = this.#listening.get(shard) ?? { epoch: undefined, heard: 0, listed: new Set() };
    this.#listening.set(shard, listening);
    return listening;
  }
}
