import type { ScanCommandOutput } from "@aws-sdk/client-dynamodb";
import { DescribedTable, type TableOption } from "../described-table.ts";
import { count, type Outcome, UsageError } from "../outcome.ts";
import type { Stage } from "../stage.ts";

/** The scheduled rebuild replaces any filter whose rate is not the one in the code, so the rate on record is kept. */
function chooseRate(table: string, recorded: number | undefined, given: number | undefined): number {
  if (recorded !== undefined && given !== undefined && given !== recorded) {
    throw new UsageError(
      `The filter of ${table} has the rate ${recorded}, which the schedule would restore. Change it in the table's options.`,
    );
  }
  const rate = recorded ?? given;
  if (rate !== undefined) return rate;
  throw new UsageError(
    `Redis has no filter of ${table}. If the table's options ask for one, the schedule starts it on its next run. ` +
      "To build it now, pass their falsePositiveRate as --rate; `filter: true` means 0.001.",
  );
}

export async function rebuildFilter(stage: Stage, options: TableOption & { rate?: number }): Promise<Outcome> {
  const table = await DescribedTable.of(stage, options);
  const admin = await stage.admin();
  const recorded = await admin.filterOnRecord(table);
  const rate = chooseRate(table.name, recorded.rate, options.rate);

  const progress = stage.terminal.progress("Scanning", recorded.keys || table.description.ItemCount);
  let scanned = 0;
  stage.dynamo.middlewareStack.add((send) => async (call) => {
    const reply = await send(call);
    scanned += (reply.output as ScanCommandOutput).ScannedCount ?? 0;
    progress(scanned);
    return reply;
  });
  const { outcome, keys } = await admin.rebuildFilter(table, rate);
  const rebuilt = outcome === "rebuilt";
  const line = rebuilt
    ? `Rebuilt the filter of ${table.name} from ${count(keys, "key")}, at a false-positive rate of ${rate}.`
    : "The rebuild was lost to another one, or to a clear of the table. The schedule will finish the filter.";
  return { data: { table: table.name, outcome, keys, rate }, lines: [line], failed: !rebuilt };
}
