import { groupBy } from "../batches.ts";
import type { Clock } from "../clock.ts";
import type { Lease } from "../coherence/lease.ts";
import type { Outcome } from "./miss.ts";

/** A read waits this long at most for a fetch that began before it, whose answer it may not be able to use. */
const JOIN_MS = 100;

type Outcomes<Value> = Map<string, Outcome<Value>>;

/** A fetch under way. */
interface Flight<Value> {
  /** Infinite until it has begun. */
  startedAt: number;
  readonly ownWrites: number;
  readonly outcomes: Promise<Outcomes<Value>>;
  /** For reads that came later: the outcomes, or nothing once they have waited long enough. */
  forLatecomers?: Promise<Outcomes<Value> | undefined>;
}

/** An error may be a load's verdict on old data, such as "no such product", so it is good for no later read. */
function goodUntilOf(outcome: Outcome<unknown>): number {
  return "error" in outcome ? Number.NEGATIVE_INFINITY : outcome.goodUntil;
}

/** Lets the reads of one table or loader in this process share their fetches. */
export class Flights<Value> {
  readonly #clock: Clock;
  readonly #lease: Pick<Lease, "ownWrites">;
  readonly #byId = new Map<string, Flight<Value>>();

  constructor(clock: Clock, lease: Pick<Lease, "ownWrites">) {
    this.#clock = clock;
    this.#lease = lease;
  }

  /**
   * The outcome of each of `ids`, for a read that began at `startedAt`.
   *
   * Old flight: A's fetch reads v1, B's write of v2 returns, and a new read in A joins that fetch. So a shared answer is
   * used only by the reads that it is good for. The others ask again, together.
   */
  async share(
    ids: readonly string[],
    startedAt: number,
    fetch: (ids: readonly string[]) => Promise<Outcomes<Value>>,
  ): Promise<Outcomes<Value>> {
    const outcomes: Outcomes<Value> = new Map();
    for (let pending = ids; pending.length > 0; pending = pending.filter((id) => !outcomes.has(id))) {
      const groups = groupBy(pending, (id) => this.#joinable(id, startedAt));
      if (pending === ids && groups.size === 1 && groups.has(undefined)) return this.#start(ids, fetch).outcomes;
      await Promise.all(
        [...groups].map(async ([joined, share]) => {
          const flight = joined ?? this.#start(share, fetch);
          const found = await (flight.startedAt >= startedAt ? flight.outcomes : this.#waitBriefly(flight));
          for (const id of share) {
            const outcome = found?.get(id);
            if (outcome && startedAt <= Math.max(flight.startedAt, goodUntilOf(outcome))) outcomes.set(id, outcome);
          }
        }),
      );
    }
    return outcomes;
  }

  #joinable(id: string, startedAt: number): Flight<Value> | undefined {
    const flight = this.#byId.get(id);
    if (!flight || flight.startedAt >= startedAt) return flight;
    const worthWaitingFor =
      this.#clock.now() < flight.startedAt + JOIN_MS && flight.ownWrites === this.#lease.ownWrites;
    return worthWaitingFor ? flight : undefined;
  }

  #waitBriefly(flight: Flight<Value>): Promise<Outcomes<Value> | undefined> {
    const leftMs = flight.startedAt + JOIN_MS - this.#clock.now();
    flight.forLatecomers ??= this.#clock.within(leftMs, flight.outcomes).catch(() => {
      for (const [id, one] of this.#byId) if (one === flight) this.#byId.delete(id);
      return undefined;
    });
    return flight.forLatecomers;
  }

  #start(ids: readonly string[], fetch: (ids: readonly string[]) => Promise<Outcomes<Value>>): Flight<Value> {
    const fly = async (): Promise<Outcomes<Value>> => {
      // Reads that are made in one go all begin before the question is sent.
      await undefined;
      flight.startedAt = this.#clock.now();
      try {
        return await fetch(ids);
      } finally {
        for (const id of ids) if (this.#byId.get(id) === flight) this.#byId.delete(id);
      }
    };
    const flight: Flight<Value> = {
      startedAt: Number.POSITIVE_INFINITY,
      ownWrites: this.#lease.ownWrites,
      outcomes: fly(),
    };
    for (const id of ids) this.#byId.set(id, flight);
    return flight;
  }
}
