import { Cleanup } from "./cleanup.ts";
import type { CounterContext } from "./context.ts";
import { DueIndex } from "./due-index.ts";
import { Expiry } from "./expiry.ts";
import { Levels } from "./levels.ts";
import { Records } from "./records.ts";
import { Reservations } from "./reservations.ts";
import { Segments } from "./segments.ts";
import { Snapshots } from "./snapshots.ts";
import { Transfers } from "./transfers.ts";
import type { SweepResult } from "./types.ts";

export interface Parts {
  readonly snapshots: Snapshots;
  readonly levels: Levels;
  readonly reservations: Reservations;
  sweep(limitMs: number): Promise<SweepResult>;
}

export function assemble(context: CounterContext, table: string): Parts {
  const segments = new Segments(context, table);
  const records = new Records(context, table);
  const dueIndex = new DueIndex(context, table);
  const snapshots = new Snapshots(context, table, segments);
  const transfers = new Transfers(context, segments, snapshots);
  const expiry = new Expiry({ records, snapshots, transfers, dueIndex });
  const cleanup = new Cleanup(context, table, dueIndex);
  return {
    snapshots,
    levels: new Levels(context, { segments, records, snapshots, transfers }),
    reservations: new Reservations(context, { records, snapshots, transfers, expiry }),
    async sweep(limitMs) {
      const until = context.runtime.monotonicMs() + limitMs;
      const hasTime = (): boolean => context.runtime.monotonicMs() < until;
      return { expired: await expiry.expireDue(hasTime), removed: await cleanup.run(hasTime) };
    },
  };
}
