import type { Origin } from "./origin.ts";
import type { Policy, ReadOptions } from "./policy.ts";
import type { ReadPath } from "./read-path.ts";

/** What tables, loaders and attached clients ask of a read path. A disabled cache answers all of it from the origin. */
export type Reader<Value> = Pick<
  ReadPath<Value>,
  "name" | "policy" | "get" | "getIfHeld" | "optionsOf" | "heldValueOf" | "read" | "readMany" | "warm"
>;

export interface Readers {
  policyFor<Value>(options: ReadOptions<string, Value>): Policy<Value>;
  open<Value>(origin: Origin<Value>, options: ReadOptions<string, Value>): Reader<Value>;
}
