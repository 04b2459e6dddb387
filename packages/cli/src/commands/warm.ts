import { paginateScan } from "@aws-sdk/client-dynamodb";
import type { Duration } from "../../../cache/src/index.ts";
import { DescribedTable, type KeyOptions, typedKeys } from "../described-table.ts";
import { count, type Outcome, UsageError } from "../outcome.ts";
import type { Stage } from "../stage.ts";

const SCAN_PAGE_KEYS = 1000;

async function scanIds(stage: Stage, table: DescribedTable, limit: number): Promise<string[]> {
  const progress = stage.terminal.progress("Keys found");
  const ids: string[] = [];
  const input = { TableName: table.name, ...table.keys.projection };
  for await (const { Items = [] } of paginateScan(
    { client: stage.dynamo, pageSize: Math.min(limit, SCAN_PAGE_KEYS) },
    input,
  )) {
    ids.push(...Items.map((item) => table.keys.idOfItem(item)));
    progress(ids.length);
    if (ids.length >= limit) break;
  }
  return ids.slice(0, limit);
}

export async function warm(
  stage: Stage,
  words: readonly string[],
  options: KeyOptions & { scan?: number; perSecond: number; ttl?: Duration },
): Promise<Outcome> {
  const { scan, perSecond, ttl } = options;
  const typed = await typedKeys(stage, words, options);
  if (typed.length === 0 && !scan) throw new UsageError("Name the keys to warm, or pass --file or --scan.");
  const table = await DescribedTable.of(stage, options);
  const named = typed.map((key) => table.idOf(key));
  const admin = await stage.admin();
  if (await admin.isBypassed())
    throw new Error("The cache is bypassed, so nothing would be stored. Turn that off first.");
  const ids = [...new Set([...named, ...(scan ? await scanIds(stage, table, scan) : [])])];

  const onProgress = stage.terminal.progress("Warming", ids.length);
  const loads = await admin.warm(table, ids, { ttl, perSecond, onProgress });
  return {
    data: { table: table.name, keys: ids.length, loaded: loads },
    lines: [`Warmed ${count(ids.length, "key")} of ${table.name}; ${loads} had to be read from the table.`],
  };
}
