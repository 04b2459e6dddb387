import { catchUp, fingerprintServed, peek } from "../../../cache/src/admin/peek.ts";
import { ABSENT, type Entry } from "../../../cache/src/coherence/entry.ts";
import { decodeItem, encodeItem, toJson } from "../../../cache/src/table/payload.ts";
import { Store } from "../../../cache/src/table/store.ts";
import { DescribedTable, type TableOption } from "../described-table.ts";
import { columns, type Outcome } from "../outcome.ts";
import type { Stage } from "../stage.ts";

const explanations = {
  item: "holds an item",
  absent: "holds that there is no such item",
  filtered: "holds nothing, and the Bloom filter says that there is no such item",
  nothing: "holds nothing that it would serve",
};

const parsed = (payload: string | undefined): object | null => (payload ? toJson(decodeItem(payload)) : null);

function timesOf({ freshUntil, expiresAt }: Entry): { refreshAt: string | null; expiresAt: string | null } {
  const iso = (ms: number) => (ms > 0 ? new Date(ms).toISOString() : null);
  return { refreshAt: iso(freshUntil), expiresAt: iso(expiresAt) };
}

export async function inspect(stage: Stage, key: string, options: TableOption & { value?: boolean }): Promise<Outcome> {
  const table = await DescribedTable.of(stage, options);
  const id = table.idOf(key);
  const core = await stage.join();
  const bypassed = !(await catchUp(core));
  const sighting = (await peek(core, table.source, [id])).get(id);
  const stored = encodeItem(await new Store(core.dynamo, table.name, table.keys).read(id));

  const filtered = sighting?.finding === "filtered";
  const served = filtered ? ABSENT.fingerprint : fingerprintServed(sighting?.entry);
  const entry = served ? sighting?.entry : undefined;
  const held = served === ABSENT.fingerprint ? "absent" : "item";
  const data = {
    table: table.name,
    key: table.keyText(id),
    redisKey: core.names.entry(table.source, id),
    bypassed,
    cached: filtered ? "filtered" : served ? held : "nothing",
    inTable: stored !== ABSENT,
    matches: served ? served === stored.fingerprint : null,
    ...(entry && { bytes: Buffer.byteLength(entry.payload ?? ""), ...timesOf(entry) }),
    ...(options.value && { cachedValue: parsed(entry?.payload), tableValue: parsed(stored.payload) }),
  } as const;

  const verdict = data.matches ? "yes" : "NO; unless a write is under way, invalidate the key";
  const rows = {
    Key: `${data.key} in ${table.name}`,
    "Redis key": data.redisKey,
    Redis: explanations[data.cached] + (bypassed ? " (reads bypass it now)" : ""),
    Size: data.bytes && `${data.bytes} bytes`,
    Refresh: data.refreshAt,
    Expires: entry && (data.expiresAt ?? "never: it is pinned"),
    Table: data.inTable ? "has the item" : "has no such item",
    Agree: served && verdict,
    "Cached value": data.cachedValue && JSON.stringify(data.cachedValue),
    "Table value": data.tableValue && JSON.stringify(data.tableValue),
  };
  const lines = columns(Object.entries(rows).flatMap(([label, text]) => (text ? [[label, text]] : [])));
  return { data, lines, failed: data.matches === false };
}
