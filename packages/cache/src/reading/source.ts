import { batches } from "../batches.ts";
import { positiveInteger } from "../checks.ts";
import type { Core, Reloadable } from "../core.ts";
import { FilterCopy } from "../filter/copy.ts";
import { type Held, isVoid, type Shelf } from "../memory/memory.ts";
import { share } from "../memory/sealed.ts";
import type { Claim } from "../protocol/fill.ts";
import { Entries } from "./entries.ts";
import { Fetch, type Outcome, type ReadPath } from "./fetch.ts";
import { Loads } from "./loads.ts";
import { insideLoad } from "./nesting.ts";
import type { Origin, Reading } from "./origin.ts";
import { Policy, type ReadOptions } from "./policy.ts";

/** A script holds up all of Redis while it runs, and Lua unpacks about 8,000 values at most. */
const MAX_LOOKUP_KEYS = 1000;

const FILTERED: Reading<never> = Object.freeze({ value: undefined, tier: "filter", stale: false });

export interface WarmOptions {
  /** Keys a second. Default: 1,000. */
  perSecond?: number;
  onProgress?: (done: number, total: number) => void;
}

/** A fetch under way, which other reads in this process may share. */
interface Flight<Value> {
  readonly joinUntil: number;
  readonly ownWrites: number;
  readonly outcomes: Promise<Map<string, Outcome<Value>>>;
}

/** The read path of one table or loader: memory, then a shared fetch. */
export class Source<Value> implements Reloadable {
  readonly name: string;
  readonly pinned: ReadonlySet<string>;
  readonly #core: Core;
  readonly #path: ReadPath<Value>;
  readonly #shelf: Shelf<Value>;
  readonly #flights = new Map<string, Flight<Value>>();

  constructor(core: Core, origin: Origin<Value>, options: ReadOptions<string, Value>) {
    const entries = new Entries(core, origin, new Policy(options, core.runtime));
    const filter = origin.filtered ? new FilterCopy(core, entries.digest) : undefined;
    this.name = origin.name;
    this.pinned = entries.policy.pinned;
    this.#core = core;
    this.#shelf = entries.shelf;
    this.#path = { core, entries, loads: new Loads(core, entries), filter };
    for (const id of this.pinned) origin.checkId(id);
  }

  get(id: string): Promise<Value | undefined> {
    const held = this.#hit(id, this.#core.clock.now());
    if (held) return held.promise ?? Promise.resolve(share(held.copy.value));
    return this.read(id).then(({ value }) => value);
  }

  async read(id: string): Promise<Reading<Value>> {
    const now = this.#core.clock.now();
    const held = this.#hit(id, now);
    if (held) return fromMemory(held);
    this.#path.entries.origin.checkId(id);
    if (this.#refused(id)) return FILTERED;
    return this.#deliver(id, await (this.#joinable(id, now) ?? this.#start([id])).outcomes);
  }

  async readMany(ids: readonly string[]): Promise<Reading<Value>[]> {
    const now = this.#core.clock.now();
    const answers = ids.map((id) => {
      const held = this.#hit(id, now);
      if (held) return fromMemory(held);
      this.#path.entries.origin.checkId(id);
      return this.#refused(id) ? FILTERED : undefined;
    });
    const flights = new Map<string, Flight<Value>>();
    const unasked = new Set<string>();
    for (const [i, id] of ids.entries()) {
      if (answers[i]) continue;
      const flight = this.#joinable(id, now);
      if (flight) flights.set(id, flight);
      else unasked.add(id);
    }
    const outcomes = new Map<string, Map<string, Outcome<Value>>>();
    for (const batch of batches(unasked, MAX_LOOKUP_KEYS)) {
      const fetched = await this.#start(batch, unasked.size).outcomes;
      for (const id of batch) outcomes.set(id, fetched);
    }
    for (const [id, flight] of flights) outcomes.set(id, await flight.outcomes);
    return ids.map((id, i) => answers[i] ?? this.#deliver(id, outcomes.get(id)));
  }

  async warm(ids: readonly string[], { perSecond = 1000, onProgress }: WarmOptions = {}): Promise<void> {
    const { clock } = this.#core;
    const step = Math.min(MAX_LOOKUP_KEYS, Math.ceil(positiveInteger(perSecond, "perSecond") / 10));
    for (const id of ids) this.#path.entries.origin.checkId(id);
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
    for (const batch of batches(ids, MAX_LOOKUP_KEYS)) {
      for (const outcome of (await new Fetch(this.#path, true, ids.length).run(batch)).values()) {
        if ("error" in outcome) throw outcome.error;
      }
    }
  }

  refresh(ids: readonly string[], claim: Claim): Promise<void> {
    const { entries, loads } = this.#path;
    return loads.refresh(
      ids.map((id) => entries.want(id)),
      claim,
    );
  }

  #hit(id: string, now: number): Held<Value> | undefined {
    const held = this.#shelf.get(id);
    const core = this.#core;
    if (held === undefined || now >= held.until || (held.leased && now >= core.log.leaseUntil)) return undefined;
    if (isVoid(held) || insideLoad()) return undefined;
    core.memory.retention.touch(held);
    core.counters.memory++;
    return held;
  }

  #refused(id: string): boolean {
    const refused = this.#path.filter?.denies(id) === true && !insideLoad();
    if (refused) this.#core.counters.filter++;
    return refused;
  }

  /** Old flight: A's fetch reads v1 and stalls, B's write of v2 returns, and a new read in A joins that fetch. */
  #joinable(id: string, now: number): Flight<Value> | undefined {
    const flight = this.#flights.get(id);
    if (!flight || insideLoad()) return undefined;
    return now < flight.joinUntil && flight.ownWrites === this.#core.invalidator.count ? flight : undefined;
  }

  #start(ids: readonly string[], readSize = ids.length): Flight<Value> {
    const { clock, settings, invalidator } = this.#core;
    const flight: Flight<Value> = {
      joinUntil: clock.now() + settings.leaseMs,
      ownWrites: invalidator.count,
      outcomes: new Fetch(this.#path, insideLoad(), readSize).run(ids).finally(() => {
        for (const id of ids) if (this.#flights.get(id) === flight) this.#flights.delete(id);
      }),
    };
    for (const id of ids) this.#flights.set(id, flight);
    return flight;
  }

  #deliver(id: string, outcomes: Map<string, Outcome<Value>> | undefined): Reading<Value> {
    const outcome = outcomes?.get(id) as Outcome<Value>;
    if ("error" in outcome) throw outcome.error;
    const { counters } = this.#core;
    counters[outcome.tier]++;
    if (outcome.stale) counters.stale++;
    return { value: share(outcome.value), tier: outcome.tier, stale: outcome.stale };
  }
}

function fromMemory<Value>({ copy, promise }: Held<Value>): Reading<Value> {
  return { value: promise ? copy.value : share(copy.value), tier: "memory", stale: false };
}
