// A counter is up to 100 segment items, and one record for each key. test/stock/ holds each claim below.
//
// Nothing is lost or granted twice. Units leave or rejoin the segments only in a transaction that also writes the key's
// record, on condition that no segment goes below zero and that the record is as expected. Such a write can be sent any
// number of times, by any number of containers, and lands once. No step leaves work for a later one to finish.
//
// Nothing is refused while enough is left. A refusal needs a snapshot of all segments that holds too little. A cached
// snapshot will do: only a release or a `set` raises the total, and both invalidate it before they return. If one dies
// first, the next `read` or the entry's short life ends the error.
//
// No item is shared by all reservations. The cached state only suggests which segment to try.
import type { Core } from "../core.ts";
import { asWriteError, UnstaleError } from "../errors.ts";
import { Loader } from "../loader/loader.ts";
import type { Level, Release, Reservation } from "./counter.ts";
import { Door } from "./door.ts";
import { Effort } from "./effort.ts";
import { ANY_QUANTITY, type Outcome, outcomeIn, Records } from "./records.ts";
import { Segments, type State, sum } from "./segments.ts";

/** A transaction holds 100 items, and the record is one of them. */
const MAX_SHARES = 99;

interface Share {
  readonly index: number;
  readonly units: number;
}

export class Ledger {
  readonly #core: Core;
  readonly #segments: Segments;
  readonly #records: Records;
  readonly #door: Door;
  readonly #states: Loader<string, State>;

  constructor(core: Core, table: string) {
    this.#core = core;
    this.#segments = new Segments(core, table);
    this.#records = new Records(core, table);
    this.#door = new Door(core, table, this.#segments);
    this.#states = new Loader(core, {
      name: `counter.${table}`,
      load: (name) => this.#segments.read(new Effort(core), name),
      ttl: `${core.settings.trustMs}ms`,
    });
  }

  async create(name: string, left: number): Promise<void> {
    await Effort.write(this.#core, (effort) => this.#segments.create(effort, name, left));
    await this.#forget(name, false);
  }

  async read(name: string): Promise<Level | undefined> {
    const cached = await this.#states.get(name);
    const level = await this.#segments.level(new Effort(this.#core), name, cached?.parts.length);
    // Whoever is told of these units must not then be refused them.
    if (level && cached && isShort(cached, level.left)) await this.#forget(name, true);
    return level;
  }

  async set(name: string, wanted: Partial<Level>): Promise<Level> {
    const layout = this.#core.runtime.token();
    return this.#raise(name, async (effort) => {
      let tried: { on: string; level: Level } | undefined;
      for (let state: State | undefined; ; await effort.backOff()) {
        state = await this.#fresh(effort, name, state);
        if (tried && state.layout === layout) return tried.level;
        if (effort.inDoubt && state.layout !== tried?.on) {
          // Trying again might set it a second time, and so bring back units that were taken in between.
          throw new UnstaleError("CONTENDED", "another writer set the counter before this write's outcome was known");
        }
        const old = await this.#segments.pause(effort, name, state);
        if (!old) continue;
        const left = wanted.left ?? sum(old.map(({ units }) => Number(units?.N)));
        const level = { left, segments: wanted.segments ?? old.length };
        // Any of several doubtful writes may be the one that landed. They differ only in what a sale had left.
        tried = { on: state.layout, level };
        const result = await effort.transact(this.#segments.replace(name, old, deal(level), layout));
        if (result.kind === "done") return level;
      }
    });
  }

  async reserve(name: string, key: string, quantity: number): Promise<Reservation> {
    return Effort.write(this.#core, async (effort) => {
      const known = await this.#known(effort, name);
      const admission = await this.#door.admit(name, key, quantity, isShort(known, quantity) ? known : undefined);
      if (admission.kind === "turned-away") return { granted: false, repeated: admission.repeated };

      const { refusedFor } = admission;
      if (refusedFor !== undefined) {
        const earlier = await this.#records.refuse(effort, name, key, refusedFor);
        return repeat(earlier ?? { standing: "refused", quantity: refusedFor }, quantity);
      }
      const taken = isShort(known, quantity) ? undefined : await this.#take(effort, name, key, quantity, known);
      if (taken) return taken;
      const earlier = await this.#records.refuse(effort, name, key, quantity);
      return earlier ? repeat(earlier, quantity) : { granted: false, repeated: false };
    });
  }

  async release(name: string, key: string): Promise<Release> {
    // Overtaken reservation: it stalls, its caller gives up and releases, and then it arrives. It must find a record.
    const record = await Effort.write(this.#core, (effort) => this.#records.refuse(effort, name, key, ANY_QUANTITY));
    if (!record || record.standing === "refused") return "not-reserved";
    // A repeat invalidates too, since the first release may have died before it could.
    return this.#raise(name, async (effort) => {
      if (record.standing === "released") return "already-released";
      for (let state = await this.#known(effort, name); ; await effort.backOff()) {
        const result = await effort.transact([
          this.#records.release(name, key, record.quantity),
          this.#segments.add(name, this.#anyOf([...state.parts.keys()]), record.quantity),
        ]);
        if (result.kind === "done") return "released";
        if (result.kind !== "unmet") continue;
        if (result.found) return effort.inDoubt ? "released" : "already-released";
        state = await this.#fresh(effort, name, state);
      }
    });
  }

  /** Returns undefined if there is not enough. */
  async #take(
    effort: Effort,
    name: string,
    key: string,
    quantity: number,
    known: State,
  ): Promise<Reservation | undefined> {
    await this.#door.enrol(effort, name, key);
    for (let state = known; !isShort(state, quantity); ) {
      const usable = state.left >= quantity && state.pausedUntil <= this.#core.runtime.wallMs();
      const shares = usable ? this.#sharesOf(state, quantity) : [];
      if (shares.length > MAX_SHARES) {
        const [into, from] = shares as [Share, Share];
        const move = [
          this.#segments.add(name, from.index, -from.units),
          this.#segments.add(name, into.index, from.units),
        ];
        await effort.transact(move);
      } else if (usable) {
        const result = await effort.transact([
          this.#records.reserve(name, key, quantity),
          ...shares.map(({ index, units }) => this.#segments.add(name, index, -units)),
        ]);
        if (result.kind === "done") return { granted: true, repeated: false };
        if (result.kind === "again") {
          await effort.backOff();
          continue;
        }
        if (result.found) return repeat(outcomeIn(result.found), quantity);
      }
      await effort.backOff();
      state = await this.#fresh(effort, name, state);
    }
    // Lets the door turn the next ones away.
    await this.#forget(name, false);
    return undefined;
  }

  /** Any one segment that has enough, or else as few as will do. */
  #sharesOf({ parts }: State, quantity: number): Share[] {
    const all = parts.map((units, index) => ({ index, units }));
    const ample = all.filter(({ units }) => units >= quantity);
    if (ample.length > 0) return [{ index: this.#anyOf(ample).index, units: quantity }];
    const shares: Share[] = [];
    let needed = quantity;
    for (const { index, units } of all.sort((a, b) => b.units - a.units)) {
      if (needed > 0) shares.push({ index, units: Math.min(units, needed) });
      needed -= units;
    }
    return shares;
  }

  #anyOf<T>(choices: readonly T[]): T {
    return choices[Math.floor(this.#core.runtime.random() * choices.length)] as T;
  }

  /** Runs a write that may raise the total, and then makes every container see that. */
  async #raise<T>(name: string, work: (effort: Effort) => Promise<T>): Promise<T> {
    const result = await Effort.write(this.#core, work).catch(async (error: unknown) => {
      if (error instanceof UnstaleError && error.written === "unknown") await this.#forget(name, true);
      throw error;
    });
    await this.#states.invalidate(name).catch((error: unknown) => {
      throw asWriteError(error, "yes");
    });
    return result;
  }

  async #forget(name: string, wait: boolean): Promise<void> {
    await this.#states
      .invalidate(name, { wait })
      .catch((error) => this.#core.settings.emit({ type: "error", during: "invalidating a counter's state", error }));
  }

  async #known(effort: Effort, name: string): Promise<State> {
    return (await this.#states.get(name)) ?? this.#fresh(effort, name, undefined);
  }

  async #fresh(effort: Effort, name: string, last: State | undefined): Promise<State> {
    const state = await this.#segments.read(effort, name, last?.parts.length);
    if (state) return state;
    throw new UnstaleError("NOT_FOUND", "no counter has this name; create it first");
  }
}

/** Scattered reads prove nothing: units can move to a segment that was already read from one that was not. */
function isShort(state: State, quantity: number): boolean {
  return state.exact && state.left < quantity;
}

function deal({ left, segments }: Level): number[] {
  const odd = left % segments;
  return Array.from({ length: segments }, (_, index) => (left - odd) / segments + (index < odd ? 1 : 0));
}

function repeat(earlier: Outcome, quantity: number): Reservation {
  if (earlier.quantity === quantity || earlier.quantity === ANY_QUANTITY) {
    return { granted: earlier.standing !== "refused", repeated: true };
  }
  throw new UnstaleError("KEY_REUSED", `this key was first used with a quantity of ${earlier.quantity}`);
}
