import { batches } from "../batches.ts";
import { positiveInteger } from "../checks.ts";
import type { Clock } from "../clock.ts";
import type { Claim } from "../coherence/entry.ts";
import type { Lease } from "../coherence/lease.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import { Copies } from "./copies.ts";
import type { Pace } from "./demand.ts";
import { Fetch, type FetchOptions, type FetchParts } from "./fetch.ts";
import { FilterCopies } from "./filter-copy.ts";
import { Flights } from "./flights.ts";
import type { Gifts } from "./gifts.ts";
import { Hits } from "./hits.ts";
import type { LeaseRenewal } from "./lease-renewal.ts";
import { currentLoad, type LoadScope, outsideLoads } from "./load-scope.ts";
import { type Budget, type LoadParts, Loads } from "./loads.ts";
import { Lookups } from "./lookups.ts";
import type { Held, HeldById, Memory } from "./memory.ts";
import type { Outcome, Recipe } from "./miss.ts";
import type { Load, Origin, Reading } from "./origin.ts";
import type { Policy } from "./policy.ts";
import { share } from "./sealed.ts";

/** A larger read is fetched in turns. */
const MAX_FETCH_KEYS = 1000;

const REFUSED: Reading<never> = Object.freeze({ value: undefined, tier: "filter", roundTrip: false, stale: false });

export interface WarmOptions {
  /** Keys a second. Default: 1,000. */
  perSecond?: number;
  onProgress?: (done: number, total: number) => void;
}

/** Reads by who answered, and more: see `Stats`. */
export type ReadCounts = Record<Reading<never>["tier"] | "withRoundTrip" | "confirmed" | "stale" | "loads", number>;

export interface ReadParts extends LoadParts {
  readonly memory: Memory;
  readonly gifts: Gifts;
  readonly leaseRenewal: LeaseRenewal;
  readonly runtime: Runtime;
  readonly counts: ReadCounts;
  readonly settings: LoadParts["settings"] & Pick<Settings, "memory">;
  readonly pace: Pace;
  readonly budget: Budget;
}

/** The read path of one table or loader: memory, and failing that a fetch, which other reads may share. */
export class ReadPath<Value> {
  readonly name: string;
  readonly policy: Policy<Value>;
  readonly #parts: FetchParts<Value>;
  readonly #namespace: string;
  readonly #recipe: Recipe<Value>;
  /** Calls of `getOrSet` may differ in whether they take a stale answer, and must then not share one. */
  readonly #flights: Readonly<Record<"strict" | "staleIfError", Flights<Value>>>;
  // What a hit needs, one step away.
  readonly #clock: Clock;
  readonly #heldById: HeldById<Value>;
  readonly #memory: Memory;
  readonly #lease: Lease;
  readonly #pace: Pace;
  readonly #counts: ReadCounts;

  constructor(parts: ReadParts, origin: Origin<Value>, policy: Policy<Value>) {
    const { shards, memory, gifts, leaseRenewal, clock, settings, pace } = parts;
    const copies = new Copies(parts, origin, pace);
    const filter = origin.filtered ? new FilterCopies(parts, copies.source, policy.leaseMs) : undefined;
    const [hits, loads] = [new Hits(parts, copies), new Loads(parts, copies, parts.budget)];
    this.name = origin.name;
    this.policy = policy;
    this.#parts = {
      shards,
      memory,
      gifts,
      leaseRenewal,
      clock,
      emit: settings.emit,
      copies,
      lookups: new Lookups(parts, { filtered: filter && true, refreshMs: loads.refreshMs }),
      hits,
      loads,
      filter,
    };
    this.#namespace = settings.namespace;
    this.#recipe = { policy, load: origin.load as Load };
    this.#flights = { strict: new Flights(clock, shards.lease), staleIfError: new Flights(clock, shards.lease) };
    this.#clock = clock;
    this.#heldById = copies.heldById;
    this.#memory = memory;
    this.#lease = shards.lease;
    this.#pace = pace;
    this.#counts = parts.counts;
    for (const id of policy.pinned) origin.checkId(id);
    shards.terms.declare(copies.source, policy.leaseMs);
  }

  get(id: string): Promise<Value | undefined> {
    return this.getIfHeld(id) ?? this.read(id).then(({ value }) => value);
  }

  /** The value, if memory may answer alone. */
  getIfHeld(id: string): Promise<Value | undefined> | undefined {
    const held = this.#heldById.get(id);
    if (held === undefined || !this.#answersAlone(held, this.#beginRead())) return undefined;
    return held.promise ?? Promise.resolve(share(held.copy.value));
  }

  /** Whether memory has a copy that needs only a lease to answer. */
  isWatched(id: string): boolean {
    const held = this.#heldById.get(id);
    return held !== undefined && this.#clock.now() < this.#memory.check(held).aloneUntil;
  }

  /** The options that a key's copy was kept under, for callers that bring their own. */
  optionsOf(id: string): object | undefined {
    return this.#heldById.get(id)?.options;
  }

  /** The value of a key's copy, which may be out of date. */
  heldValueOf(id: string): Value | undefined {
    return share(this.#heldById.get(id)?.copy.value);
  }

  async read(id: string, recipe = this.#recipe): Promise<Reading<Value>> {
    const now = this.#beginRead();
    const reading = this.#readAlone(id, now, recipe);
    if (reading) return reading;
    const opening = this.#openGift(id, now, recipe);
    return (opening && (await opening)) ?? this.#deliver((await this.#fetch([id], now, recipe)).get(id));
  }

  async readMany(ids: readonly string[], recipe = this.#recipe): Promise<Reading<Value>[]> {
    const now = this.#beginRead();
    const readings = ids.map((id) => this.#readAlone(id, now, recipe));
    for (let i = 0; i < ids.length && this.#parts.gifts.bytes > 0; i++) {
      const opening = readings[i] ? undefined : this.#openGift(ids[i] as string, now, recipe);
      if (opening) readings[i] = await opening;
    }
    const lacking = new Set(ids.filter((_, i) => !readings[i]));
    const outcomes = new Map<string, Outcome<Value>>();
    for (const batch of batches(lacking, MAX_FETCH_KEYS)) {
      for (const [id, outcome] of await this.#fetch(batch, now, recipe, lacking.size)) outcomes.set(id, outcome);
    }
    return ids.map((id, i) => readings[i] ?? this.#deliver(outcomes.get(id)));
  }

  async warm(ids: readonly string[], { perSecond = 1000, onProgress }: WarmOptions = {}): Promise<void> {
    const clock = this.#clock;
    const step = Math.min(MAX_FETCH_KEYS, Math.ceil(positiveInteger(perSecond, "perSecond") / 10));
    for (const id of ids) this.#parts.copies.origin.checkId(id);
    for (let done = 0; done < ids.length; ) {
      const batch = ids.slice(done, done + step);
      const nextAt = clock.now() + (1000 * batch.length) / perSecond;
      await this.reload([...new Set(batch)]);
      done += batch.length;
      onProgress?.(done, ids.length);
      if (done < ids.length) await clock.sleep(nextAt - clock.now());
    }
  }

  /** Makes sure that Redis holds these keys, whatever memory holds. */
  async reload(ids: readonly string[]): Promise<void> {
    const options = { recipe: this.#recipe, purpose: "upkeep", readSize: ids.length } as const;
    for (const batch of batches(ids, MAX_FETCH_KEYS)) {
      for (const outcome of (await outsideLoads(() => new Fetch(this.#parts, options).run(batch))).values()) {
        if ("error" in outcome) throw outcome.error;
      }
    }
  }

  /** Carries out a refresh that another container claimed. Returns whether every key was loaded. */
  refresh(ids: readonly string[], claim: Claim): Promise<boolean> {
    const { copies, loads } = this.#parts;
    const misses = ids.map((id) => ({ ...copies.missOf(id, this.policy, false, this.#clock.now()), claim }));
    return loads.refresh(misses, this.#recipe);
  }

  /** Returns the time. */
  #beginRead(): number {
    const now = this.#clock.now();
    this.#pace.noteRead(now);
    return now;
  }

  /** A copy answers alone only under a watch, and within a lease of the last word from Redis. */
  #answersAlone(held: Held<Value>, now: number): boolean {
    if (now >= this.#memory.check(held).aloneUntil) return false;
    const leaseLeftMs = this.#lease.syncedAt + held.leaseMs - now;
    if (leaseLeftMs <= 0 || currentLoad()) return false;
    if (this.#pace.expectsNoReadWithin(leaseLeftMs))
      this.#parts.leaseRenewal.runAhead(now, held.leaseMs, this.#pace.isBusy(now));
    this.#memory.retention.touch(held);
    held.interest.noteAnswer(now, false);
    this.#counts.memory++;
    return true;
  }

  #readAlone(id: string, now: number, { policy }: Recipe<Value>): Reading<Value> | undefined {
    const held = this.#heldById.get(id);
    if (held && (policy === this.policy || held.options === policy.options) && this.#answersAlone(held, now))
      return {
        value: held.promise ? held.copy.value : share(held.copy.value),
        tier: "memory",
        roundTrip: false,
        stale: false,
      };
    const { copies, filter } = this.#parts;
    copies.origin.checkId(id);
    if (!filter?.refuses(id, now) || currentLoad()) return undefined;
    this.#counts.filter++;
    return REFUSED;
  }

  /** If a reply has brought this key unasked, it enters memory now, and may then answer like any copy there. */
  #openGift(id: string, now: number, recipe: Recipe<Value>): Promise<Reading<Value> | undefined> | undefined {
    const { gifts, copies, hits } = this.#parts;
    const held = this.#heldById.get(id);
    const needed = gifts.bytes > 0 && !(held && now < held.aloneUntil) && !currentLoad();
    const gift = needed ? gifts.take(held?.digest ?? copies.digestOf(id)) : undefined;
    if (!gift) return undefined;
    const miss = { ...copies.missOf(id, recipe.policy, false, now), takesWatch: true };
    return hits.adopt({ miss, ...gift }).then(() => this.#readAlone(id, now, recipe));
  }

  #fetch(
    ids: readonly string[],
    startedAt: number,
    recipe: Recipe<Value>,
    readSize = ids.length,
  ): Promise<Map<string, Outcome<Value>>> {
    const scope = currentLoad();
    if (scope) return this.#fetchInside(scope, ids, { recipe, purpose: "load", readSize });
    return this.#flights[recipe.policy.staleIfError ? "staleIfError" : "strict"].share(ids, startedAt, (own) =>
      new Fetch(this.#parts, { recipe, purpose: "reader", readSize }).run(own),
    );
  }

  /** A read inside a load shares no fetch, and becomes a dependency of the value that is being built. */
  async #fetchInside(
    scope: LoadScope,
    ids: readonly string[],
    options: FetchOptions<Value>,
  ): Promise<Map<string, Outcome<Value>>> {
    const { copies } = this.#parts;
    const digests = ids.map((id) => copies.digestOf(id));
    // A read that throws here never ends, so a load that catches the error is not stored.
    scope.readsUnderWay++;
    scope.checkNested(this.name, digests);
    await scope.ready();
    const outcomes = await new Fetch(this.#parts, options).run(ids);
    scope.readsUnderWay--;
    for (const [i, id] of ids.entries()) {
      const outcome = outcomes.get(id) as Outcome<Value>;
      // The load may catch the error and carry on, but its value is then not the one that the data would give.
      if ("error" in outcome || !outcome.basis || !scope.notesReadsOf(this.#namespace)) {
        scope.storable = false;
        scope.stale ||= "stale" in outcome && outcome.stale === true;
      } else {
        const { dependencies, leaseMs = Number.POSITIVE_INFINITY } = outcome.basis;
        const own = copies.origin.dependsOn?.(id).length ? [] : [digests[i] as string];
        scope.dependOn([...own, ...dependencies], Math.min(leaseMs, options.recipe.policy.leaseMs));
        if (copies.origin.changesUnseen) scope.expiresAt = Math.min(scope.expiresAt, outcome.expiresAt);
      }
    }
    return outcomes;
  }

  #deliver(outcome: Outcome<Value> | undefined): Reading<Value> {
    if (!outcome || "error" in outcome) throw outcome?.error;
    const { tier, stale = false } = outcome;
    const counts = this.#counts;
    counts[tier]++;
    counts.withRoundTrip++;
    if (stale) counts.stale++;
    else if (tier === "memory") counts.confirmed++;
    return { value: share(outcome.value), tier, roundTrip: true, stale };
  }
}
