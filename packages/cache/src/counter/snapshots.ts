import { asWriteError, UnstaleError } from "../errors.ts";
import type { Cached, CounterContext } from "./context.ts";
import { isShort, levelOf, type Segments, type Snapshot } from "./segments.ts";
import { Tries } from "./tries.ts";
import type { Level } from "./types.ts";

/**
 * A counter's segments, from the cache or from the table. A cached snapshot may show too much, but not too little: a
 * write that raises the total invalidates it. If that writer dies first, the next `level` or the entry's short life
 * ends the error.
 */
export class Snapshots {
  readonly #context: CounterContext;
  readonly #segments: Segments;
  readonly #snapshots: Cached<Snapshot>;
  /** By name and by the inexact snapshot that each stands in for, so that they go out of use together. */
  readonly #levels: Cached<Level>;

  constructor(context: CounterContext, table: string, segments: Segments) {
    this.#context = context;
    this.#segments = segments;
    this.#snapshots = context.cacheBriefly(`counter.${table}`, (name) => segments.read(new Tries(context), name));
    this.#levels = context.cacheBriefly(`counter-level.${table}`, (key) => {
      const [name, count] = JSON.parse(key) as [string, number];
      return segments.level(new Tries(context), name, count);
    });
  }

  /** Throws `NOT_FOUND`. */
  async cached(tries: Tries, name: string): Promise<Snapshot> {
    return (await this.#snapshots.get(name)) ?? this.fresh(tries, name);
  }

  /** Throws `NOT_FOUND`. */
  async fresh(tries: Tries, name: string, last?: Snapshot): Promise<Snapshot> {
    const snapshot = await this.#segments.read(tries, name, last?.parts.length);
    if (snapshot) return snapshot;
    throw new UnstaleError("NOT_FOUND", "no counter has this name; create it first");
  }

  async level(name: string): Promise<Level | undefined> {
    const cached = await this.#snapshots.get(name);
    const level = await this.#segments.level(new Tries(this.#context), name, cached?.parts.length);
    // Whoever is told of these units must not then be refused them.
    if (level && cached && isShort(cached, level.left)) await this.forget(name, { wait: true });
    return level;
  }

  async cachedLevel(name: string): Promise<Level | undefined> {
    const snapshot = await this.#snapshots.get(name);
    if (!snapshot) return this.level(name);
    if (snapshot.exact) return levelOf(snapshot);
    return this.#levels.get(JSON.stringify([name, snapshot.parts.length, snapshot.layout, snapshot.changes]));
  }

  /** Runs a write, and then makes every container see it. `mayHaveWritten` can rule that out from its result. */
  async publish<T>(
    name: string,
    write: (tries: Tries) => Promise<T>,
    mayHaveWritten: (result: T) => boolean = () => true,
  ): Promise<T> {
    const result = await Tries.write(this.#context, write).catch(async (error: unknown) => {
      if (error instanceof UnstaleError && error.written === "unknown") await this.forget(name, { wait: true });
      throw error;
    });
    if (!mayHaveWritten(result)) return result;
    await this.#snapshots.invalidate(name).catch((error: unknown) => {
      throw asWriteError(error, "yes");
    });
    return result;
  }

  /** Never throws. */
  async forget(name: string, options: { wait: boolean }): Promise<void> {
    await this.#snapshots
      .invalidate(name, options)
      .catch((error: unknown) => this.#context.report("invalidating a counter's snapshot", error));
  }
}

export function isNotFound(error: unknown): boolean {
  return error instanceof UnstaleError && error.code === "NOT_FOUND";
}
