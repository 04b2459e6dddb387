import { batches, groupBy } from "../batches.ts";
import type { Clock } from "../clock.ts";
import { NO_BASIS } from "../coherence/entry.ts";
import type { Finding } from "../coherence/findings.ts";
import { MAX_CALL_KEYS } from "../coherence/limits.ts";
import type { LookupOptions, Shard } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { UnstaleError } from "../errors.ts";
import type { Emit } from "../events.ts";
import type { Copies } from "./copies.ts";
import type { FilterCopies } from "./filter-copy.ts";
import type { Gifts } from "./gifts.ts";
import type { Hit, Hits } from "./hits.ts";
import type { LeaseRenewal } from "./lease-renewal.ts";
import type { Loads } from "./loads.ts";
import type { Lookups } from "./lookups.ts";
import type { Memory } from "./memory.ts";
import type { Miss, Outcome, Recipe } from "./miss.ts";
import { staleAnswers } from "./stale.ts";

const FIRST_POLL_MS = 4;
const LONGEST_POLL_MS = 50;
/** How far a container may be off in its reckoning of when an entry expires. */
const CLOCK_SLACK_MS = 250;

export interface FetchParts<Value> {
  readonly shards: Shards;
  readonly memory: Memory;
  readonly clock: Clock;
  readonly emit: Emit;
  readonly gifts: Gifts;
  readonly leaseRenewal: LeaseRenewal;
  readonly copies: Copies<Value>;
  readonly lookups: Lookups;
  readonly hits: Hits<Value>;
  readonly loads: Loads<Value>;
  readonly filter: FilterCopies | undefined;
}

export interface FetchOptions<Value> {
  readonly recipe: Recipe<Value>;
  /**
   * - `reader`: an ordinary read.
   * - `load`: a read inside a load, which must not be answered by the lease alone.
   * - `upkeep`: the same, to have Redis hold the keys. It gets no stale answer.
   */
  readonly purpose: "reader" | "load" | "upkeep";
  /** How many keys the whole read may have to load, over all of its batches. */
  readonly readSize: number;
}

/** What is left to do for the keys of one round of lookups. */
interface Round<Value> {
  readonly hits: Hit<Value>[];
  readonly toLoad: Miss<Value>[];
  readonly toAskAgain: Miss<Value>[];
  readonly busy: Miss<Value>[];
}

/**
 * Takes one batch of keys that memory could not answer alone through Redis to the origin:
 *
 * 1. A watched copy needs only a new lease. For the other keys it asks their shards, all at once.
 * 2. A hit is answered, and a key that this fetch has claimed is loaded and stored.
 * 3. A key that another container has claimed is asked for again, until `maxWait` is over. Then it is loaded too.
 *
 * Everything that it returns was learned after it began.
 */
export class Fetch<Value> {
  readonly #parts: FetchParts<Value>;
  readonly #options: FetchOptions<Value>;
  readonly #outcomes = new Map<string, Outcome<Value>>();
  /** All of it is awaited before the answer, since a container is frozen once it has replied. None of it throws. */
  readonly #work: Promise<unknown>[] = [];
  /** Only a busy container has a use for the hot set. */
  #busy = false;
  readonly #waiting = new Map<Shard, LookupOptions["waiting"]>();

  constructor(parts: FetchParts<Value>, options: FetchOptions<Value>) {
    this.#parts = parts;
    this.#options = options;
  }

  async run(ids: readonly string[]): Promise<Map<string, Outcome<Value>>> {
    const { shards, clock, copies, leaseRenewal } = this.#parts;
    const { recipe, purpose } = this.#options;
    const startedAt = clock.now();
    const misses = ids.map((id) => copies.missOf(id, recipe.policy, purpose === "reader", startedAt));
    this.#busy = purpose === "reader" && recipe.policy.watchMs > 0 && copies.pace.isBusy(startedAt);
    const isWatched = (miss: Miss<Value>): boolean => purpose === "reader" && this.#isWatched(miss, startedAt);
    const watched = misses.filter(isWatched);
    if (watched.length === 0) {
      await this.#ask(misses);
    } else {
      const others = misses.filter((miss) => !isWatched(miss));
      const asksHome = others.some(({ shard }) => shard === shards.home);
      await Promise.all([
        this.#ask(others),
        asksHome || leaseRenewal.run(startedAt, recipe.policy.leaseMs, this.#busy),
      ]);
      await this.#ask(watched.filter((miss) => !this.#answerUnderLease(miss, startedAt)));
    }
    if (this.#work.length > 0) await Promise.all(this.#work);
    if (recipe.policy.staleIfError && purpose !== "upkeep") {
      const failed = misses.filter(({ id }) => "error" in (this.#outcomes.get(id) as Outcome<Value>));
      for (const [id, answer] of await staleAnswers(this.#parts, failed)) this.#outcomes.set(id, answer);
    }
    this.#parts.gifts.makeRoom();
    return this.#outcomes;
  }

  #isWatched(miss: Miss<Value>, now: number): boolean {
    return this.#parts.copies.stillHolds(miss, now) && now < (miss.held?.aloneUntil ?? now);
  }

  #answerUnderLease(miss: Miss<Value>, startedAt: number): boolean {
    const { shards, memory } = this.#parts;
    const { held } = miss;
    if (!held || !this.#isWatched(miss, startedAt)) return false;
    const goodUntil = Math.min(shards.lease.syncedAt + held.leaseMs, held.aloneUntil);
    if (startedAt >= goodUntil) return false;
    memory.retention.touch(held);
    held.interest.noteAnswer(startedAt, false);
    const { value, basis } = held.copy;
    this.#outcomes.set(miss.id, { value, tier: "memory", goodUntil, basis, expiresAt: held.expiresAt });
    return true;
  }

  /** Settles every key, or starts its load. */
  async #ask(misses: readonly Miss<Value>[]): Promise<void> {
    const { clock, copies, emit } = this.#parts;
    let giveUpAt: number | undefined;
    for (let pending = misses, polls = 0; pending.length > 0; ) {
      const round: Round<Value> = { hits: [], toLoad: [], toAskAgain: [], busy: [] };
      await Promise.all(this.#callsFor(pending).map((batch) => this.#lookUp(batch, round)));
      await this.#acceptHits(round);
      const { toLoad, toAskAgain, busy } = round;
      if (busy.length > 0 && giveUpAt === undefined) {
        giveUpAt = clock.now() + this.#options.recipe.policy.maxWaitMs;
        if (clock.now() < giveUpAt) emit({ type: "claim-wait", source: copies.origin.name, keys: busy.length });
      }
      if (giveUpAt !== undefined && clock.now() >= giveUpAt) toLoad.push(...busy.splice(0));
      this.#load(toLoad, polls > 0);
      pending = [...toAskAgain, ...busy];
      if (busy.length > 0 && toAskAgain.length === 0)
        await clock.sleep(Math.min(LONGEST_POLL_MS, FIRST_POLL_MS * 1.5 ** polls++));
    }
  }

  #callsFor(misses: readonly Miss<Value>[]): (readonly Miss<Value>[])[] {
    if (misses.length === 1) return [misses];
    return [...groupBy(misses, ({ shard }) => shard).values()].flatMap((share) => batches(share, MAX_CALL_KEYS));
  }

  /** Asks one shard, and sorts its keys by what it said. */
  async #lookUp(misses: readonly Miss<Value>[], round: Round<Value>): Promise<void> {
    const { shards, memory, copies, lookups, filter } = this.#parts;
    const { policy } = this.#options.recipe;
    const { shard } = misses[0] as Miss<Value>;
    shards.terms.use(copies.source, policy.leaseMs);
    const questions = misses.map(({ digest, watchMs, rejectedAt, held }) => ({
      digest,
      watchMs,
      rejectedAt,
      fingerprint: held?.copy.fingerprint ?? "",
    }));
    const looked = await lookups.ask(shard, questions, this.#busy, this.#waiting.get(shard));
    if (!looked) return void round.toLoad.push(...misses);
    const { reply, findings, claim } = looked;
    const onRecord = shard.leaseOnRecord(reply, copies.source, policy.leaseMs) > 0;
    if (!onRecord && misses.some(({ watchMs }) => watchMs > 0)) this.#work.push(shard.trust.renewalEnded());
    let refusals = 0;
    for (const [i, miss] of misses.entries()) {
      const finding = findings[i] as Finding;
      miss.claim = finding.kind === "claimed" || finding.kind === "refresh" ? claim : undefined;
      // An entry that is gone before its time has been overwritten, though no log said so.
      const gone = finding.kind !== "hit" && finding.kind !== "refresh" && finding.kind !== "again";
      if (gone && miss.held && reply.sentAt < miss.held.expiresAt - CLOCK_SLACK_MS) memory.dropEntry(miss.held);
      switch (finding.kind) {
        case "hit":
        case "refresh":
        case "offer":
          round.hits.push({ miss, found: finding, reply });
          break;
        case "claimed":
        case "unstorable":
          round.toLoad.push(miss);
          break;
        case "busy":
          round.busy.push(miss);
          if (!this.#waiting.has(shard))
            this.#waiting.set(shard, { ...claim, time: shard.redisClock.timeAt(reply.sentAt) });
          break;
        case "again":
          round.toAskAgain.push(miss);
          break;
        case "filtered":
          refusals++;
          this.#outcomes.set(miss.id, {
            value: undefined,
            tier: "filter",
            goodUntil: reply.sentAt,
            basis: NO_BASIS,
            expiresAt: Number.POSITIVE_INFINITY,
          });
          break;
        case "failed": {
          const message = `other containers have just failed twice to load from ${copies.origin.name}`;
          this.#outcomes.set(miss.id, { error: new UnstaleError("UNAVAILABLE", message) });
        }
      }
    }
    if (refusals > 0 && filter) this.#work.push(filter.noteRefusals(shard, refusals));
  }

  /** An entry that is of no use is claimed at the next lookup. If the next one is no better, the key is simply loaded. */
  async #acceptHits({ hits, toLoad, toAskAgain }: Round<Value>): Promise<void> {
    if (hits.length === 0) return;
    const answers = await this.#parts.hits.accept(hits);
    const toRefresh: Miss<Value>[] = [];
    for (const [i, { miss, found }] of hits.entries()) {
      const answer = answers[i];
      if (answer) {
        this.#outcomes.set(miss.id, answer);
        if (miss.claim) toRefresh.push(miss);
      } else {
        (miss.rejectedAt > 0 ? toLoad : toAskAgain).push(miss);
        miss.rejectedAt = found.lifetime.loadedAt;
      }
    }
    if (toRefresh.length > 0) this.#work.push(this.#parts.loads.refreshLater(toRefresh, this.#options.recipe));
  }

  #load(misses: readonly Miss<Value>[], afterWaiting: boolean): void {
    if (misses.length === 0) return;
    const { recipe, readSize } = this.#options;
    const options = { load: recipe.load, patienceMs: recipe.patienceMs, readSize, afterWaiting };
    const loading = this.#parts.loads.load(misses, options).then((outcomes) => {
      for (const [i, { id }] of misses.entries()) this.#outcomes.set(id, outcomes[i] as Outcome<Value>);
    });
    this.#work.push(loading);
  }
}
