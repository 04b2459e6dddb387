import type { Clock } from "../clock.ts";
import { keyDigest, sourceOf, WHOLE_SOURCE, writtenAt } from "../coherence/digests.ts";
import { CHUNK_CHARS, CHUNK_TIMEOUT_MS, type Generation } from "../coherence/filter.ts";
import type { Follower } from "../coherence/lease.ts";
import type { Shard, Watch } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Settings } from "../settings.ts";
import type { Bitmap } from "./bitmap.ts";

/** Every write of the table waits while a copy lasts. So it takes a flood to get one, and it does not last long. */
const COPY_AFTER_REFUSALS = 100;
const REFUSALS_WITHIN_MS = 10_000;
const COPY_MS = 20_000;
/** Copying this much costs about as much as one refusal by Redis, which sets the price of each later copy. */
const CHARS_PER_REFUSAL = 4000;
const BITS_PER_CHAR = 6;

interface Parts {
  readonly shards: Shards;
  readonly clock: Clock;
  readonly settings: Pick<Settings, "memory">;
}

interface Downloaded {
  readonly bitmap: Bitmap;
  readonly watch: Watch;
}

/** A container's own copy of one shard's filter of a table. It is a watch on every write of that table. */
class FilterCopy implements Follower {
  readonly #parts: Parts;
  readonly #shard: Shard;
  readonly #source: string;
  readonly #leaseMs: number;
  #copy: Downloaded | undefined;
  /** Set during a download: the keys that the log has named since it began. */
  #meanwhile: string[] | undefined;
  #refusals = 0;
  #countingSince = Number.NEGATIVE_INFINITY;
  #worthCopyingAt = COPY_AFTER_REFUSALS;

  constructor(parts: Parts, shard: Shard, source: string, leaseMs: number) {
    this.#parts = parts;
    this.#shard = shard;
    this.#source = source;
    this.#leaseMs = leaseMs;
  }

  get isHeld(): boolean {
    return this.#copy !== undefined;
  }

  /** Like memory, the copy answers only under its watch and the lease. */
  refuses(digest: string, now: number): boolean {
    if (!this.#copy) return false;
    const { bitmap, watch } = this.#copy;
    if (now >= watch.until) this.dropWatches();
    return now < watch.until && now < this.#parts.shards.lease.syncedAt + watch.leaseMs && !bitmap.has(digest);
  }

  /** Never throws. */
  async noteRefusals(count: number): Promise<void> {
    const { shards, clock } = this.#parts;
    if (this.#copy || this.#meanwhile || this.#leaseMs === 0) return;
    if (clock.now() - this.#countingSince > REFUSALS_WITHIN_MS)
      [this.#refusals, this.#countingSince] = [0, clock.now()];
    this.#refusals += count;
    if (this.#refusals < this.#worthCopyingAt) return;
    this.#refusals = 0;
    const meanwhile: string[] = [];
    this.#meanwhile = meanwhile;
    shards.lease.followers.add(this);
    const copy = await this.#download();
    if (this.#meanwhile !== meanwhile) return;
    this.#meanwhile = undefined;
    this.#copy = copy;
    for (const digest of meanwhile) copy?.bitmap.add(digest);
  }

  drop(digest: string): void {
    if (digest === this.#source + WHOLE_SOURCE) {
      this.dropWatches();
    } else if (sourceOf(digest) === this.#source && writtenAt(digest) === "owner") {
      this.#copy?.bitmap.add(digest);
      this.#meanwhile?.push(digest);
    }
  }

  dropWatches(): void {
    this.#copy = undefined;
    this.#meanwhile = undefined;
    this.#parts.shards.lease.followers.delete(this);
  }

  async #download(): Promise<Downloaded | undefined> {
    const { shards, settings } = this.#parts;
    const { Bitmap } = await import("./bitmap.ts");
    await this.#shard.trust.renewalEnded();
    const source = this.#source + WHOLE_SOURCE;
    const mostBits = (BITS_PER_CHAR * settings.memory.maxBytes) / 4;
    let first: { readonly token: string; readonly watch: Watch | undefined } | undefined;
    for (let text = ""; ; ) {
      const input = { step: "download", source, offset: text.length, chars: CHUNK_CHARS, mostBits, watchMs: COPY_MS };
      const call = { input, timeoutMs: CHUNK_TIMEOUT_MS, tentative: true, asksForWatch: true };
      const reply = await this.#shard.ask("filter-build", call);
      const [described, chunk, watchedUntil] = reply?.results ?? [];
      if (!reply || !described || !chunk) return undefined;
      const generation: Generation = JSON.parse(described);
      const chars = 1 + generation.bits / BITS_PER_CHAR;
      this.#worthCopyingAt = Math.max(COPY_AFTER_REFUSALS, chars / CHARS_PER_REFUSAL);
      first ??= {
        token: generation.token,
        watch: this.#shard.watchFrom(reply, Number(watchedUntil), [source], this.#leaseMs),
      };
      if (generation.token !== first.token || !first.watch) return undefined;
      shards.lease.noteWatch(first.watch.until);
      text += chunk;
      if (text.length >= chars) return { bitmap: Bitmap.fromText(generation, text), watch: first.watch };
    }
  }
}

/** A table's filter as one container has it: a copy from each shard that has refused enough keys to be worth it. */
export class FilterCopies {
  readonly #shards: Shards;
  readonly #source: string;
  readonly #copies: readonly FilterCopy[];

  constructor(parts: Parts, source: string, leaseMs: number) {
    this.#shards = parts.shards;
    this.#source = source;
    this.#copies = parts.shards.all.map((shard) => new FilterCopy(parts, shard, source, leaseMs));
  }

  refuses(id: string, now: number): boolean {
    if (!this.#copies.some(({ isHeld }) => isHeld)) return false;
    const digest = keyDigest(this.#source, id);
    return this.#copyOf(this.#shards.ownerOf(digest)).refuses(digest, now);
  }

  /** Never throws. */
  noteRefusals(shard: Shard, count: number): Promise<void> {
    return this.#copyOf(shard).noteRefusals(count);
  }

  #copyOf({ number }: Shard): FilterCopy {
    return this.#copies[number] as FilterCopy;
  }
}
