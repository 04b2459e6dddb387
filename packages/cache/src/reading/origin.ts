import type { Eventually } from "../eventually.ts";
import type { Encoded } from "../protocol/entry.ts";

export interface Failure {
  readonly error: unknown;
}

/** Where a table's or loader's values come from. The read path knows keys only as ids, and values only as text. */
export interface Origin<Value> {
  /** `table/<name>` or `loader/<name>`. */
  readonly name: string;
  /** Whether to consult the Bloom filter. */
  readonly filtered?: boolean;
  /** Throws `INVALID_KEY`. Called on a miss only: an id that memory holds has passed. */
  checkId(id: string): void;
  /** Must see every write that has been committed. Answers in order, or throws for all. */
  load(ids: readonly string[]): Promise<(Encoded | Failure)[]>;
  decode(payload: string): Eventually<Value>;
  /** The digests of other keys whose change voids this entry too. */
  dependsOn?(id: string): string[];
}

export type Tier = "memory" | "redis" | "origin" | "filter";

export interface Reading<Value> {
  /** Undefined when the key is absent. */
  readonly value: Value | undefined;
  readonly tier: Tier;
  /** True only under `staleIfError`, for a value that may have been overwritten. */
  readonly stale: boolean;
}
