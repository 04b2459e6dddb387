import { DescribedTable, type TableOption } from "../described-table.ts";
import { columns, type Outcome } from "../outcome.ts";
import type { Stage } from "../stage.ts";

const explanations = {
  item: "holds an item",
  absent: "holds that there is no such item",
  filtered: "holds nothing, and the Bloom filter says that there is no such item",
  nothing: "holds nothing that it would serve",
};

const iso = (ms: number): string | null => (ms > 0 ? new Date(ms).toISOString() : null);

export async function inspect(stage: Stage, key: string, options: TableOption & { value?: boolean }): Promise<Outcome> {
  const table = await DescribedTable.of(stage, options);
  const id = table.idOf(key);
  const report = await (await stage.admin()).inspect(table, id);
  const { shard, shards, redisKey, bypassed, cached, entry, cachedItem, tableItem, matches } = report;
  const data = {
    table: table.name,
    key: table.keyText(id),
    shard,
    redisKey,
    bypassed,
    cached,
    inTable: tableItem !== undefined,
    matches: matches ?? null,
    ...(entry && {
      bytes: entry.bytes,
      refreshAt: iso(entry.lifetime.freshUntil),
      expiresAt: iso(entry.lifetime.expiresAt),
    }),
    ...(options.value && { cachedValue: cachedItem ?? null, tableValue: tableItem ?? null }),
  };

  const verdict = data.matches ? "yes" : "NO; unless a write is under way, invalidate the key";
  const rows = {
    Key: `${data.key} in ${table.name}`,
    Shard: shards > 1 && `${shard} of ${shards}`,
    "Redis key": data.redisKey,
    Redis: explanations[data.cached] + (bypassed ? " (reads bypass it now)" : ""),
    Size: data.bytes && `${data.bytes} bytes`,
    Refresh: data.refreshAt,
    Expires: entry && (data.expiresAt ?? "never: it is pinned"),
    Table: data.inTable ? "has the item" : "has no such item",
    Agree: matches !== undefined && verdict,
    "Cached value": data.cachedValue && JSON.stringify(data.cachedValue),
    "Table value": data.tableValue && JSON.stringify(data.tableValue),
  };
  const lines = columns(Object.entries(rows).flatMap(([label, text]) => (text ? [[label, text]] : [])));
  return { data, lines, failed: data.matches === false };
}
