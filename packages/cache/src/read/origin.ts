import type { Encoded } from "../coherence/entry.ts";
import type { Eventually } from "../eventually.ts";
import type { LoadScope } from "./load-scope.ts";

export interface Failure {
  readonly error: unknown;
}

export interface Loaded extends Encoded {
  /** What was read to build it. */
  readonly scope?: LoadScope | undefined;
}

/**
 * Must see every write that has been committed. Answers in order, or throws for all.
 * One that runs the user's code takes a scope for each call of it, in which that code's reads are noted.
 */
export type Load = (
  ids: readonly string[],
  scopeFor: (ids: readonly string[]) => LoadScope,
) => Promise<(Loaded | Failure)[]>;

/** Where a table's or loader's values come from. The read path knows keys only as ids, and values only as text. */
export interface Origin<Value> {
  /** `table/<name>` or `loader/<name>`. */
  readonly name: string;
  /** Whether to consult the Bloom filter. */
  readonly filtered?: boolean;
  /** Whether its values can change unseen, so that whatever is built from one must expire with it. */
  readonly changesUnseen?: boolean;
  /** Others stop waiting for a load that has taken this long. */
  readonly patienceMs: number;
  /** Missing where each read brings its own. */
  readonly load?: Load;
  /** Throws `INVALID_KEY`. Called on a miss only: an id that memory holds has passed. */
  checkId(id: string): void;
  decode(payload: string): Eventually<Value>;
  /** For an id that no write names: the digests whose writes change its value. */
  dependsOn?(id: string): readonly string[];
  /** The part of an id that says what kind of thing it names. Default: all of it. */
  nameIn?(id: string): string;
}

export type Tier = "memory" | "redis" | "origin" | "filter";

export interface Reading<Value> {
  /** Undefined when the key is absent. */
  readonly value: Value | undefined;
  /** Who had the value. A copy that this container held is `memory`, also when Redis had to confirm it. */
  readonly tier: Tier;
  /** Whether the read had to wait for Redis or the origin. */
  readonly roundTrip: boolean;
  /** True only under `staleIfError`, for a value that may have been overwritten. */
  readonly stale: boolean;
}
