import type { Core } from "../core.ts";
import { UnstaleError } from "../errors.ts";
import { andThen, type Eventually, isPending } from "../eventually.ts";
import type { FilterCopy } from "../filter/copy.ts";
import { type Copy, isVoid } from "../memory/memory.ts";
import { type Entry, parseEntry } from "../protocol/entry.ts";
import type { Claim } from "../protocol/fill.ts";
import type { Position, Reply } from "../protocol/log.ts";
import { DISTRUST, type Finding, LOOKUP, type LookupInput } from "../protocol/lookup.ts";
import type { Entries, Wanted } from "./entries.ts";
import type { Loads } from "./loads.ts";
import type { Failure, Reading, Tier } from "./origin.ts";

/** Longer than a renewal's claim, so that a dead renewer is replaced before anyone gives up on Redis. */
const TRUST_WAIT_MS = 700;
const FIRST_POLL_MS = 4;
const LONGEST_POLL_MS = 50;

export type Outcome<Value> = Reading<Value> | Failure;

export interface ReadPath<Value> {
  readonly core: Core;
  readonly entries: Entries<Value>;
  readonly loads: Loads<Value>;
  readonly filter: FilterCopy | undefined;
}

/**
 * Takes one batch of keys that memory could not answer through Redis to the origin. Everything it returns was learned
 * after it began, so it is good for any read that starts within a lease of that.
 */
export class Fetch<Value> {
  readonly #path: ReadPath<Value>;
  readonly #nested: boolean;
  readonly #readSize: number;
  readonly #outcomes = new Map<string, Outcome<Value>>();
  /** All of it is awaited before the answer, since a container is frozen once it has replied. None of it throws. */
  readonly #work: Promise<unknown>[] = [];
  #waiting: LookupInput["waiting"];
  #bypassed = false;

  constructor(path: ReadPath<Value>, nested: boolean, readSize: number) {
    this.#readSize = readSize;
    this.#path = path;
    this.#nested = nested;
  }

  async run(ids: readonly string[]): Promise<Map<string, Outcome<Value>>> {
    const { entries } = this.#path;
    const pending = ids.map((id) => entries.want(id));
    this.#load(await this.#askRedis(pending));
    if (this.#work.length > 0) await Promise.all(this.#work);
    if (entries.policy.staleIfError && !this.#nested) await this.#fallBack(pending);
    return this.#outcomes;
  }

  /** Returns the keys that Redis could not settle in time. */
  async #askRedis(wanted: Wanted<Value>[]): Promise<Wanted<Value>[]> {
    const { core, entries } = this.#path;
    let pending = wanted;
    let giveUpAt: number | undefined;
    for (let polls = 0; pending.length > 0; ) {
      const reply = await this.#trustedLookup(pending);
      if (!reply) break;
      const { unsettled, busy } = await this.#settle(pending, reply);
      pending = unsettled;
      if (busy === 0 || busy < pending.length) continue;
      giveUpAt ??= core.clock.now() + entries.policy.maxWaitMs;
      if (core.clock.now() >= giveUpAt) break;
      if (!this.#waiting) core.settings.emit({ type: "claim-wait", source: entries.origin.name, keys: busy });
      this.#waiting ??= { epoch: reply.epoch, seq: reply.seq, time: core.log.redisTime(reply.sentAt) };
      await this.#pause(polls++);
    }
    return pending;
  }

  async #trustedLookup(wanted: readonly Wanted<Value>[]): Promise<Reply | undefined> {
    const { trust, clock, redis } = this.#path.core;
    let giveUpAt: number | undefined;
    for (let polls = 0; trust.worthAsking(); polls++) {
      const reply = await this.#lookup(wanted, false);
      if (!reply) break;
      this.#bypassed = reply.role === "bypass";
      if (this.#bypassed) break;
      if (reply.trusted) {
        if (reply.role === "renew") this.#work.push(trust.renewIfAsked(reply));
        return reply;
      }
      const tooLong = giveUpAt !== undefined && clock.now() >= giveUpAt;
      if (tooLong) redis.breaker.open();
      await (reply.role === "renew" ? trust.renewIfAsked(reply) : tooLong || this.#pause(polls));
      giveUpAt ??= clock.now() + TRUST_WAIT_MS;
    }
    return undefined;
  }

  #pause(polls: number): Promise<void> {
    return this.#path.core.clock.sleep(Math.min(LONGEST_POLL_MS, FIRST_POLL_MS * 1.5 ** polls));
  }

  #lookup(wanted: readonly Wanted<Value>[], peek: boolean): Promise<Reply | undefined> {
    const { core, entries, loads, filter } = this.#path;
    const input: LookupInput = {
      source: entries.digest,
      filter: filter !== undefined,
      peek,
      refreshMs: loads.refreshMs,
      waiting: this.#waiting,
    };
    return core.log.tryRun(LOOKUP, {
      input,
      keys: wanted.map(({ redisKey }) => redisKey),
      args: wanted.map(
        ({ digest, held, distrusted }) => digest + (distrusted ? DISTRUST : (held?.copy.fingerprint ?? "")),
      ),
    });
  }

  /** Acts on what Redis said of each key. */
  async #settle(
    pending: readonly Wanted<Value>[],
    reply: Reply,
  ): Promise<{ unsettled: Wanted<Value>[]; busy: number }> {
    const { entries, loads, filter } = this.#path;
    const found: Partial<Record<Finding, Wanted<Value>[]>> = {};
    for (let i = 0; i < pending.length; i++) {
      const wanted = pending[i] as Wanted<Value>;
      let finding = reply.results[2 * i] as Finding;
      const text = reply.results[2 * i + 1];
      if (text) {
        const accepting = this.#accept(wanted, text, finding === "offer" ? undefined : reply);
        if (!(isPending(accepting) ? await accepting : accepting)) finding = "again";
      }
      if (finding === "hit") continue;
      found[finding] ??= [];
      found[finding]?.push(wanted);
    }
    const { claimed, oversize, refresh, filtered, failed = [], busy = [], again = [] } = found;
    const claim: Claim = { epoch: reply.epoch, seq: reply.seq, token: reply.token };
    if (claimed) this.#load(claimed, claim);
    if (oversize) this.#load(oversize);
    if (refresh) this.#work.push(loads.refreshLater(refresh, claim));
    if (filtered && filter) {
      for (const wanted of filtered) this.#answer(wanted, undefined, "filter");
      this.#work.push(filter.noteRefusals(filtered.length));
    }
    for (const { id } of failed) {
      const error = new UnstaleError(
        "UNAVAILABLE",
        `other containers have just failed twice to load from ${entries.origin.name}`,
      );
      this.#outcomes.set(id, { error });
    }
    return { unsettled: [...busy, ...again], busy: busy.length };
  }

  /** Answers from an entry, and keeps it if `storedAt` is given. Returns false if the entry cannot be used. */
  #accept(wanted: Wanted<Value>, text: string, storedAt: Position | undefined): Eventually<boolean> {
    const entry = parseEntry(text);
    return andThen(entry && this.#copyOf(wanted, entry), (copy) => this.#take(wanted, entry, copy, storedAt));
  }

  /** Undefined if it cannot be decoded, perhaps under another schema. A load then gives the value, or the true error. */
  #copyOf({ id, held }: Wanted<Value>, { payload, fingerprint }: Entry): Eventually<Copy<Value> | undefined> {
    if (held?.copy.fingerprint === fingerprint) return held.copy;
    try {
      const copy = payload === undefined ? undefined : this.#path.entries.decode(id, payload, fingerprint);
      return isPending(copy) ? copy.catch(() => undefined) : copy;
    } catch {
      return undefined;
    }
  }

  #take(wanted: Wanted<Value>, entry: Entry | undefined, copy: Copy<Value> | undefined, storedAt?: Position): boolean {
    const { core, entries } = this.#path;
    const { held } = wanted;
    // An entry stored by code that knew fewer tags would survive the invalidation of the others.
    if (!entry || !copy?.tags.every((tag) => entry.tags.includes(tag))) {
      wanted.distrusted = true;
      return false;
    }
    const stillHeld =
      copy === held?.copy && !isVoid(held) && core.clock.now() < held.until && entries.shelf.get(held.id) === held;
    if (stillHeld && held.leased) core.memory.retention.touch(held);
    else if (storedAt) entries.keep(wanted, copy, entry, storedAt);
    this.#answer(wanted, copy.value, stillHeld ? "memory" : "redis");
    return true;
  }

  #load(wanted: readonly Wanted<Value>[], claim?: Claim): void {
    if (wanted.length === 0) return;
    const how = {
      claim,
      afterWaiting: this.#waiting !== undefined,
      bypassed: this.#bypassed,
      readSize: this.#readSize,
    };
    const loading = this.#path.loads.load(wanted, how).then((results) => {
      for (const result of results) {
        if ("error" in result) this.#outcomes.set(result.wanted.id, result);
        else this.#answer(result.wanted, result.copy.value, "origin");
      }
    });
    this.#work.push(loading);
  }

  /** Replaces failures with whatever is still held and not known to be overwritten. */
  async #fallBack(wanted: readonly Wanted<Value>[]): Promise<void> {
    const failed = wanted.filter(({ id }) => "error" in (this.#outcomes.get(id) as Outcome<Value>));
    const missing: Wanted<Value>[] = [];
    for (const one of failed) {
      if (one.held && !isVoid(one.held)) this.#answer(one, one.held.copy.value, "memory");
      else missing.push(one);
    }
    const reply = missing.length > 0 && !this.#bypassed ? await this.#lookup(missing, true) : undefined;
    for (const [i, one] of missing.entries()) {
      if (reply?.results[2 * i] === "hit") await this.#accept(one, reply.results[2 * i + 1] as string, undefined);
    }
    for (const { id } of failed) {
      const outcome = this.#outcomes.get(id) as Outcome<Value>;
      if ("tier" in outcome) this.#outcomes.set(id, { ...outcome, stale: true });
    }
  }

  #answer({ id }: Wanted<Value>, value: Value | undefined, tier: Tier): void {
    this.#outcomes.set(id, { value, tier, stale: false });
  }
}
