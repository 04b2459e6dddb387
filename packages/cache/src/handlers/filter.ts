import type { RebuildFilter, RebuildResult } from "../table/rebuild-filter.ts";
import type { TableRegistry } from "../table/registry.ts";
import type { ScheduleHandler } from "./lambda.ts";

/** The rest is for the last page and for saving the progress. */
const SHARE_OF_TIME = 0.75;

/** Keeps every registered table's filter in order. Run it on a schedule; a long rebuild goes on in the next run. */
export function filterHandler({
  tables,
  rebuildFilter,
}: {
  readonly tables: TableRegistry;
  readonly rebuildFilter: RebuildFilter;
}): ScheduleHandler<Record<string, RebuildResult>> {
  return async (_event, context) => {
    const limitMs = SHARE_OF_TIME * (context?.getRemainingTimeInMillis() ?? Number.POSITIVE_INFINITY);
    const rebuilds = tables.all.flatMap((table) => {
      const { name, filterRate: rate } = table;
      return rate === undefined
        ? []
        : rebuildFilter(table, { rate, force: false, limitMs }).then((result) => [name, result] as const);
    });
    await Promise.allSettled(rebuilds);
    return Object.fromEntries(await Promise.all(rebuilds));
  };
}
