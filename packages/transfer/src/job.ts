import { setTimeout as sleep } from "node:timers/promises";
import type { Stage } from "../../cli/src/index.ts";
import { UsageError } from "../../cli/src/index.ts";

/** A timer that fires late may be made up for, but a stall earns no burst. */
const CATCH_UP_MS = 50;

/** What import and export both work with. */
export interface Job {
  readonly stage: Stage;
  readonly path: string;
  /** Asks the work to save its place and stop. */
  readonly signal: AbortSignal;
}

export interface Result {
  readonly summary: string;
  readonly counts: object;
  readonly refused?: boolean;
  /** Why it did not reach the end. */
  readonly stoppedBy?: unknown;
  readonly resumable: boolean;
}

export function productsTableOf({ target }: Stage): string {
  if (target.table) return target.table;
  throw new UsageError(`No products table is named in ${target.from}. Set PRODUCTS_TABLE, or pass --stack.`);
}

/** Tells one table from another, for a checkpoint. A local stack's ports change at each start, so they are left out. */
export function identityOf({ target: { from, region, namespace, table } }: Stage): string {
  return JSON.stringify([from, region, namespace, table]);
}

/** Returns a function that waits until the rows taken so far are due, and takes more. It returns early on `signal`. */
export function pace(rowsPerSecond: number, signal: AbortSignal): (rows: number) => Promise<void> {
  let due = performance.now();
  return async (rows) => {
    const now = performance.now();
    const turn = Math.max(due, now - CATCH_UP_MS);
    due = turn + (rows * 1000) / rowsPerSecond;
    if (turn > now) await sleep(turn - now, undefined, { signal }).catch(() => {});
  };
}
