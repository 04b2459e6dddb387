import { type Route, sourceOfLoader, sourceOfTable } from "../../../cache/src/admin/index.ts";
import { DescribedTable, type KeyOptions, type TableOption, typedKeys } from "../described-table.ts";
import { count, type Outcome, UsageError } from "../outcome.ts";
import type { Stage } from "../stage.ts";

interface LoaderOption {
  readonly loader?: string;
}

function outcomeOf(stage: Stage, through: Route, data: object, done: string): Outcome {
  const route = through === "outbox" ? " Redis was unreachable, so this went through the outbox." : "";
  return { data: { ...data, through }, lines: [`${done} in ${stage.name}.${route}`] };
}

export async function invalidate(
  stage: Stage,
  words: readonly string[],
  options: KeyOptions & LoaderOption & { tag?: boolean },
): Promise<Outcome> {
  const typed = [...new Set(await typedKeys(stage, words, options))];
  if (typed.length === 0) throw new UsageError("Name what to invalidate, on the command line or with --file.");
  if (options.tag) {
    const through = await (await stage.admin()).invalidateTags(typed);
    return outcomeOf(stage, through, { tags: typed.length }, `Invalidated ${count(typed.length, "tag")}`);
  }
  const report = (source: string, keys: number, through: Route) =>
    outcomeOf(stage, through, { source, keys }, `Invalidated ${count(keys, "key")} of ${source}`);
  const loader = options.loader?.trim();
  if (loader !== undefined) {
    return report(
      sourceOfLoader(loader),
      typed.length,
      await (await stage.admin()).invalidateLoaderKeys(loader, typed),
    );
  }
  const table = await DescribedTable.of(stage, options);
  const ids = [...new Set(typed.map((key) => table.idOf(key)))];
  return report(sourceOfTable(table.name), ids.length, await (await stage.admin()).invalidateItems(table, ids));
}

export async function clear(stage: Stage, options: TableOption & LoaderOption): Promise<Outcome> {
  const what = options.loader?.trim() ?? (await DescribedTable.of(stage, options));
  const source = typeof what === "string" ? sourceOfLoader(what) : sourceOfTable(what.name);
  const admin = await stage.admin();
  await stage.terminal.confirm(`Clear ${source} in ${stage.name}? Each of its keys will be loaded again.`);
  const through = await (typeof what === "string" ? admin.clearLoader(what) : admin.clearTable(what));
  return outcomeOf(stage, through, { source }, `Cleared ${source}`);
}
