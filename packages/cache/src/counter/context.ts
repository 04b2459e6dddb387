import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { Frozen } from "../read/frozen.ts";
import type { Runtime } from "../runtime.ts";

export interface Cached<Value> {
  get(key: string): Promise<Value | undefined>;
  invalidate(key: string, options?: { wait?: boolean }): Promise<void>;
}

/** All that a counter uses of its cache. */
export interface CounterContext {
  readonly dynamo: Pick<Dynamo, "attempt" | "call" | "retries">;
  readonly runtime: Runtime;
  readonly tableTimeoutMs: number;
  /** Consistent reads, in the order of `keys`. */
  readItems(table: string, keys: readonly Attributes[]): Promise<(Attributes | undefined)[]>;
  /** A loader whose entries live for a moment. */
  cacheBriefly<Value>(name: string, load: (key: string) => Promise<Value | undefined>): Cached<Frozen<Value>>;
  /** For an error that does not fail the call. */
  report(during: string, error: unknown): void;
}
