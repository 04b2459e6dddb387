import type { Clock } from "../clock.ts";
import type { Reply } from "../coherence/channel.ts";
import { lastMomentOf, parseBody } from "../coherence/entry.ts";
import type { Found } from "../coherence/findings.ts";
import { readable } from "../coherence/names.ts";
import type { Shards } from "../coherence/shards.ts";
import { type Eventually, isPending } from "../eventually.ts";
import type { Confirmation, Copies } from "./copies.ts";
import { checkAtOtherShards } from "./foreign-checks.ts";
import { type Copy, digestsOf } from "./memory.ts";
import type { Answer, Miss } from "./miss.ts";

/** An entry that Redis has answered a key with. */
export interface Hit<Value> {
  readonly miss: Miss<Value>;
  readonly found: Found;
  readonly reply: Reply;
}

/** Turns what Redis holds into answers, if this container can use it. */
export class Hits<Value> {
  readonly #shards: Shards;
  readonly #clock: Clock;
  readonly #copies: Copies<Value>;

  constructor(parts: { readonly shards: Shards; readonly clock: Clock }, copies: Copies<Value>) {
    this.#shards = parts.shards;
    this.#clock = parts.clock;
    this.#copies = copies;
  }

  /** For each hit its answer, or undefined if the entry must be loaded again. */
  async accept(hits: readonly Hit<Value>[]): Promise<(Answer<Value> | undefined)[]> {
    const decoding = hits.map((hit) => this.copyOf(hit));
    const copies = (decoding.some(isPending) ? await Promise.all(decoding) : decoding) as (Copy<Value> | undefined)[];
    const elsewhere = copies.some((copy) => copy?.basis.positions) ? await this.#checkElsewhere(hits, copies) : [];
    const now = this.#clock.now();
    return hits.map((hit, i) => {
      const [copy, others = []] = [copies[i], elsewhere[i]];
      const right = copy && others.every(({ right, reply }) => right && reply) && this.#suits(hit, copy);
      return right ? this.#answer(hit, copy, others, now) : undefined;
    });
  }

  /** Takes a hot entry that came unasked into memory, unless that would need another round trip. */
  async adopt(hit: Hit<Value>): Promise<void> {
    const copy = await this.copyOf(hit);
    if (!copy || copy.basis.positions || !this.#suits(hit, copy)) return;
    this.#answer(hit, copy, [], this.#clock.now());
    hit.miss.interest.wasListed = true;
    // That others watch it and ask for it speaks for its kind.
    hit.miss.interest.kind.noteRead("unchanged");
  }

  /** Undefined if it cannot be decoded, perhaps under another schema. A load then gives the value, or the true error. */
  copyOf({ miss, found }: Hit<Value>): Eventually<Copy<Value> | undefined> {
    if (found.body === "") return miss.held?.copy;
    try {
      const body = parseBody(found.body);
      const copy = body?.id === readable(miss.id) ? this.#copies.decode(body) : undefined;
      return isPending(copy) ? copy.catch(() => undefined) : copy;
    } catch {
      return undefined;
    }
  }

  #checkElsewhere(
    hits: readonly Hit<Value>[],
    copies: readonly (Copy<Value> | undefined)[],
  ): Promise<Confirmation[][]> {
    const dependents = hits.map(({ miss: { shard, watchMs }, found }, i) => {
      const basis = copies[i]?.basis ?? { dependencies: [] };
      return { shard, basis, watchMs: basis.leaseMs === 0 ? 0 : watchMs, neededUntil: lastMomentOf(found.lifetime) };
    });
    return checkAtOtherShards(this.#shards, dependents);
  }

  /** Whoever stored the entry may have had other options. */
  #suits({ miss: { id, policy, held, shard }, found, reply }: Hit<Value>, copy: Copy<Value>): boolean {
    try {
      const checkedBefore = copy === held?.copy && held.options === policy.options;
      if (!checkedBefore && !policy.hasItsTags(id, copy.value, copy.basis.dependencies)) return false;
      return (
        found.kind === "offer" ||
        shard.redisClock.timeAt(reply.sentAt) <= policy.tooOldAt(id, copy.value, found.lifetime)
      );
    } catch {
      return false;
    }
  }

  #answer(
    { miss, found, reply }: Hit<Value>,
    copy: Copy<Value>,
    others: readonly Confirmation[],
    now: number,
  ): Answer<Value> {
    const { shard } = miss;
    const { value, basis } = copy;
    const expiresAt = shard.redisClock.localTimeOf(lastMomentOf(found.lifetime));
    // An offer was right when this fetch began to wait, and may not be by now.
    if (found.kind === "offer") return { value, tier: "redis", goodUntil: Number.NEGATIVE_INFINITY, basis, expiresAt };
    const tier = copy === miss.held?.copy && this.#copies.stillHolds(miss, now) ? "memory" : "redis";
    const own = { shard, reply, right: true, watchedUntil: found.watchedUntil, digests: digestsOf(miss.digest, basis) };
    const tooOldAt = shard.redisClock.localTimeOf(miss.policy.tooOldAt(miss.id, value, found.lifetime));
    return {
      value,
      tier,
      goodUntil: this.#copies.keep(miss, copy, found.lifetime, [own, ...others], now),
      basis,
      expiresAt: Math.min(expiresAt, tooOldAt),
    };
  }
}
