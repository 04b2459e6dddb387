// What callers and tables know of locks. Only the cache's assembly knows `locks/`, which is loaded when first used.
import type { ConditionCheck } from "@aws-sdk/client-dynamodb";
import { check, checkOptions } from "./checks.ts";
import { type Duration, parseDuration, positiveDuration } from "./duration.ts";
import type { UnstaleError } from "./errors.ts";

const LONGEST_WAIT_MS = 86_400_000;

export type Mode = "read" | "write";

export interface LockOptions {
  /** How long the lock outlives a holder that has died or is frozen. A running holder renews it. Default: 10s. */
  ttl?: Duration;
  /** How long to wait for it. Default: 2s, and not at all in the try forms. */
  wait?: Duration;
}

/** Proof of a grant, for the `fence` option of a write. It is plain data, so another process can use a copy. */
export interface Fence {
  /** Its record in the control table. */
  readonly id: string;
  /** Higher than that of every earlier grant of this lock. */
  readonly number: number;
}

export interface ReadGrant {
  /** Aborted, with a `LOCK_LOST` error, when the lock is found to be lost. */
  readonly signal: AbortSignal;
}

export interface Grant extends ReadGrant {
  readonly fence: Fence;
}

export type Work<Given, T> = (grant: Given) => T | Promise<T>;

export type Attempted<T> = { readonly acquired: true; readonly value: T } | { readonly acquired: false };

export interface LockTimes {
  readonly ttlMs: number;
  readonly waitMs: number;
}

/** One lock, or several that are taken together. */
export interface LockRequest extends LockTimes {
  /** In Redis. */
  readonly keys: readonly string[];
  readonly mode: Mode;
  /** What errors call it. */
  readonly label: string;
}

/** What a write needs of a fence. */
export interface Guard {
  readonly check: ConditionCheck;
  /** Tells the fence's holder that the check has failed, and returns the error for the write. */
  refuse(): UnstaleError;
}

/** What a table needs of locks. */
export interface ItemLocks {
  /** Runs `work` under the write lock of one of a table's items. */
  writingItem<T>(table: string, id: string, times: LockTimes, work: Work<Grant, T>): Promise<T>;
  /** Runs `load` under these items' read locks. */
  readingItems<T>(table: string, ids: readonly string[], times: LockTimes, load: () => Promise<T>): Promise<T>;
  guard(fence: Fence): Guard;
}

export function lockTimesOf(options: LockOptions, defaultWait: Duration = "2s"): LockTimes {
  check(typeof options === "object" && options !== null, 'a lock needs options, such as {} or { ttl: "10s" }');
  checkOptions(options, { ttl: true, wait: true }, "a lock");
  const waitMs = parseDuration(options.wait ?? defaultWait, "a lock's wait");
  check(waitMs <= LONGEST_WAIT_MS, `a lock's wait must not exceed 1d; got ${options.wait}`);
  return { ttlMs: positiveDuration(options.ttl ?? "10s", "a lock's ttl"), waitMs };
}
