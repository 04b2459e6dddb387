import type { Invalidation } from "../../../cache/src/coherence/invalidation.ts";
import { sourceOfLoader } from "../../../cache/src/loader/loader.ts";
import { checkTags } from "../../../cache/src/read/policy.ts";
import { invalidationOf, invalidationOfAll } from "../../../cache/src/table/changes.ts";
import { DescribedTable, type KeyOptions, type TableOption, typedKeys } from "../described-table.ts";
import { count, type Outcome, UsageError } from "../outcome.ts";
import type { Stage } from "../stage.ts";

interface LoaderOption {
  readonly loader?: string;
}

/** Returns once no container can serve what was invalidated. */
async function publish(stage: Stage, invalidation: Invalidation, data: object, done: string): Promise<Outcome> {
  await (await stage.join({ needsRedis: false })).invalidator.publish(invalidation, {});
  const through = stage.events.some(({ type }) => type === "outbox") ? "outbox" : "redis";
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
    return publish(
      stage,
      { tags: checkTags(typed) },
      { tags: typed.length },
      `Invalidated ${count(typed.length, "tag")}`,
    );
  }
  const report = (source: string, keys: number, invalidation: Invalidation) =>
    publish(stage, invalidation, { source, keys }, `Invalidated ${count(keys, "key")} of ${source}`);
  if (options.loader !== undefined) {
    const source = sourceOfLoader(options.loader.trim());
    return report(source, typed.length, { keys: typed.map((id) => ({ source, id })) });
  }
  const table = await DescribedTable.of(stage, options);
  const changes = [...new Set(typed.map((key) => table.idOf(key)))].map((id) => ({ key: table.keys.attributesOf(id) }));
  return report(table.source, changes.length, await invalidationOf(table.shape, changes));
}

export async function clear(stage: Stage, options: TableOption & LoaderOption): Promise<Outcome> {
  const invalidation =
    options.loader === undefined
      ? invalidationOfAll(await DescribedTable.of(stage, options).then(({ shape }) => shape))
      : { sources: [sourceOfLoader(options.loader.trim())] };
  const [source] = invalidation.sources ?? [];
  await stage.terminal.confirm(`Clear ${source} in ${stage.name}? Each of its keys will be loaded again.`);
  return publish(stage, invalidation, { source }, `Cleared ${source}`);
}
