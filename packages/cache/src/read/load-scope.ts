import { AsyncLocalStorage } from "node:async_hooks";
import { ANY_WRITE, sourceOf } from "../coherence/digests.ts";
import type { Position } from "../coherence/entry.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { UnstaleError } from "../errors.ts";
import { processWide } from "../process-wide.ts";

// A value depends on whatever its load reads. Those reads always ask Redis or the origin: memory may lag Redis by a
// lease, which is good enough for a reader, but a load that used it would store that lag for a whole life.

/** Past this, a value depends on every write of the table that it read most from. */
const MAX_DEPENDENCIES = 200;
const MAX_NESTING = 100;

/** A load may read through another copy of the library, which must note that read in its scope. */
const loads = processWide("loads.1", {
  current: new AsyncLocalStorage<LoadScope | undefined>(),
  /** Spares a memory hit the look at its context while no load is under way. */
  unfinished: 0,
});
const { current } = loads;

/** The scope of the load that the running code is part of. */
export function currentLoad(): LoadScope | undefined {
  const scope = loads.unfinished > 0 ? current.getStore() : undefined;
  return scope?.state === "finished" ? undefined : scope;
}

/** Runs `work` as part of this load, or of none, whichever code calls it. */
export function partOf<T>(scope: LoadScope | undefined, work: () => T): T {
  return currentLoad() === scope ? work() : current.run(scope, work);
}

/** For work that a load sets off, but whose reads are not the load's. */
export function outsideLoads<T>(work: () => T): T {
  return partOf(undefined, work);
}

/** Runs `work` so that its reads neither use memory nor wait for each other's loads. */
export function readingAfresh<T>(work: () => Promise<T>): Promise<T> {
  return new LoadScope(undefined, []).run(work);
}

interface Surroundings {
  readonly shards: Shards;
  readonly namespace: string;
  /** The shards of the keys that are loaded under a claim, which says where each stood. Empty if nothing will be stored. */
  readonly claimedAt: readonly Shard[];
}

/** What one call of a load function has read. */
export class LoadScope {
  /** An abandoned load has timed out, and is still running. */
  state: "running" | "abandoned" | "finished" = "running";
  /** The shortest lease of what was read. */
  leaseMs: number | undefined;
  /** When the first of what was read expires, on the container's clock. */
  expiresAt = Number.POSITIVE_INFINITY;
  /** False once something was read whose changes the cache would not hear of, or that may be out of date already. */
  storable = true;
  stale = false;
  /** A load that ends before one of its reads has given up on it, and does not know what its value depends on. */
  readsUnderWay = 0;
  /** By shard number: where it stood before the first read. */
  readonly positions: Record<number, Position> = {};
  // Not private, since the outer scope may be of another copy's class.
  readonly digests: readonly string[];
  readonly outer = currentLoad();
  readonly #surroundings: Surroundings | undefined;
  readonly #bySource = new Map<string, Set<string>>();
  #count = 0;
  #ready: Promise<unknown> | undefined;

  /** `digests` are those of the keys that are being loaded. */
  constructor(surroundings: Surroundings | undefined, digests: readonly string[]) {
    this.#surroundings = surroundings;
    this.digests = digests;
  }

  get dependencies(): string[] {
    return [...this.#bySource.values()].flatMap((digests) => [...digests]).sort();
  }

  async run<T>(work: () => T | Promise<T>): Promise<T> {
    loads.unfinished++;
    try {
      // A query builder reads only once it is awaited, so that must happen inside too.
      return await current.run(this, async () => await work());
    } finally {
      this.state = "finished";
      loads.unfinished--;
      if (this.readsUnderWay > 0) this.storable = false;
      // No cache carries this scope's reads over to the load around it.
      if (!this.#surroundings && !this.storable && this.outer) this.outer.storable = false;
    }
  }

  abandon(): void {
    if (this.state === "running") this.state = "abandoned";
  }

  /** Another cache's writes are not heard of here, so a value that was read through it cannot be stored. */
  notesReadsOf(namespace: string): boolean {
    return this.#surroundings?.namespace === namespace;
  }

  /** Throws if loading these keys of `source` could never end, or is of no more use to anyone. */
  checkNested(source: string, digests: readonly string[]): void {
    let depth = 0;
    for (let scope: LoadScope | undefined = this; scope; scope = scope.outer) {
      const loading = scope.digests;
      if (scope.state === "abandoned")
        throw new UnstaleError("UNAVAILABLE", "the load that made this read has timed out");
      // A batch may read some of its own keys, such as a parent for its child. They are loaded apart after `maxWait`.
      const startsOver = loading.length > 0 && loading.every((digest) => digests.includes(digest));
      if (++depth > MAX_NESTING || startsOver) {
        throw new UnstaleError(
          "INVALID_OPTION",
          `a load of ${source} reads its own key, itself or through other loads, or nests over ${MAX_NESTING} deep; break the cycle`,
        );
      }
    }
  }

  /** Must be awaited before each read. A dependency at another shard is judged from where that shard stood before. */
  ready(): Promise<unknown> | undefined {
    const { shards, claimedAt = [] } = this.#surroundings ?? {};
    if (!shards || shards.all.length === 1 || claimedAt.length === 0) return undefined;
    this.#ready ??= Promise.all(
      shards.all.map(async (shard) => {
        const reply = claimedAt.every((own) => own === shard) ? undefined : await shard.ask("sync");
        if (reply) this.positions[shard.number] = { epoch: reply.epoch, position: reply.position };
      }),
    );
    return this.#ready;
  }

  /**
   * Must be awaited before a read of a global index, which lags. What is read soon after a write of `digests` is not
   * stored. `index` is the index's own digest, if it is among them.
   */
  async readyForIndex(digests: readonly string[], index?: string): Promise<void> {
    await this.ready();
    const shards = this.#surroundings?.shards.all ?? [];
    const replies = await Promise.all(
      shards.map((shard) => shard.ask("begin-index-read", { input: { digests, index } })),
    );
    if (replies.some((reply) => reply?.results[0] !== "current")) this.storable = false;
  }

  dependOn(digests: Iterable<string>, leaseMs: number): void {
    this.leaseMs = Math.min(leaseMs, this.leaseMs ?? leaseMs);
    for (const digest of digests) {
      const source = sourceOf(digest);
      const known = this.#bySource.get(source) ?? new Set<string>();
      this.#bySource.set(source, known);
      if (known.has(source + ANY_WRITE) || known.has(digest)) continue;
      known.add(digest);
      this.#count++;
      if (digest === source + ANY_WRITE) this.#widen(source);
      else if (this.#count > MAX_DEPENDENCIES) this.#widen(this.#largestSource());
    }
  }

  #largestSource(): string {
    return [...this.#bySource].reduce((most, one) => (one[1].size > most[1].size ? one : most))[0];
  }

  #widen(source: string): void {
    this.#count -= (this.#bySource.get(source) as Set<string>).size - 1;
    this.#bySource.set(source, new Set([source + ANY_WRITE]));
  }
}
