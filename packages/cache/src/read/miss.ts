import type { Basis, Claim } from "../coherence/entry.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Interest } from "./demand.ts";
import type { Held } from "./memory.ts";
import type { Failure, Load, Tier } from "./origin.ts";
import type { Policy } from "./policy.ts";

/** How a read's keys are loaded and kept. Usually all reads of a table or loader have the same. */
export interface Recipe<Value> {
  readonly policy: Policy<Value>;
  readonly load: Load;
  /** How long a load may keep its claim, if not as long as its origin allows. */
  readonly patienceMs?: number | undefined;
}

/** One key that memory could not answer alone, on its way through the tiers. */
export interface Miss<Value> {
  readonly id: string;
  readonly digest: string;
  readonly shard: Shard;
  readonly policy: Policy<Value>;
  /** What memory had when the read began, good or not. */
  readonly held: Held<Value> | undefined;
  readonly interest: Interest;
  /** For how long to ask for a watch, or 0. */
  readonly watchMs: number;
  /** Whether to use a watch that others have asked for. */
  readonly takesWatch: boolean;
  /** When the entry was loaded that turned out to be of no use, or 0. */
  rejectedAt: number;
  claim: Claim | undefined;
}

export interface Answer<Value> {
  readonly value: Value | undefined;
  readonly tier: Tier;
  /** It is good for any read that began by then. */
  readonly goodUntil: number;
  readonly stale?: boolean;
  /** For a load that reads it. Undefined if what is built from it must not be stored. */
  readonly basis: Basis | undefined;
  readonly expiresAt: number;
}

export type Outcome<Value> = Answer<Value> | Failure;
