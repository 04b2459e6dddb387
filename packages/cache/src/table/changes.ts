import { ABSENT } from "../coherence/entry.ts";
import type { Invalidation, KeyChange } from "../coherence/invalidation.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { Index } from "./indexes.ts";
import { idOfAttributes } from "./keys.ts";

/** Stands for any item that `only` leaves alone, whose key is not to be sent anywhere. No item has this id. */
const LEFT_ALONE = "[-";

/** One changed item, as far as it is known. */
export interface ItemChange {
  /** Holds at least the key attributes. */
  readonly key: Attributes;
  /** Of the item that the change left. */
  readonly fingerprint?: string | undefined;
  /** The item before and after, where it existed. Missing if either is unknown. */
  readonly images?: readonly Attributes[] | undefined;
  /** Attributes that may have had other values than the images show. */
  readonly uncertain?: ReadonlySet<string> | undefined;
  /** `only` leaves the item alone. Nothing cached holds it, but a cached page of an index may now lack it. */
  readonly leftAlone?: boolean | undefined;
}

/** What must be known of a table to tell what a change to it invalidates. */
export interface TableShape {
  readonly name: string;
  readonly keyNames: readonly string[];
  /** The partition key or, where that is not known, each attribute that may be it. */
  readonly partitionNames: readonly string[];
  /** Those that the writer was told of. */
  readonly indexes: readonly Index[];
  /** Gives undefined if the tags depend on an attribute that is uncertain. */
  readonly tagsInvalidatedBy?:
    | ((item: Attributes, uncertain?: ReadonlySet<string>) => Promise<readonly string[] | undefined>)
    | undefined;
}

export function sourceOfTable(tableName: string): string {
  return `table/${tableName}`;
}

/** Whether an item's key says which partition of the index it is in, so that no write can move it to another. */
export function followsKey({ keyNames }: Pick<TableShape, "keyNames">, { partitionName }: Index): boolean {
  return keyNames.includes(partitionName);
}

/** Whether a change can be narrowed by more than its key. */
export function needsImages(table: TableShape): boolean {
  return table.tagsInvalidatedBy !== undefined || table.indexes.some((index) => !followsKey(table, index));
}

/** The partitions that an item left, entered or changed in. An index in which they are not certain is not known. */
function indexChangesOf(
  table: TableShape,
  { key, images, uncertain, leftAlone }: ItemChange,
): Pick<KeyChange, "knownIndexes" | "indexChanges"> {
  if (table.indexes.length === 0) return {};
  const knownIndexes: string[] = [];
  const changed = new Set<string | undefined>();
  for (const index of table.indexes) {
    const byKey = followsKey(table, index);
    if (!byKey && (!images || uncertain?.has(index.partitionName))) continue;
    knownIndexes.push(index.digest);
    // A partition that follows the key is cached only if none of its items is left alone.
    if (byKey && leftAlone) continue;
    for (const image of images ?? [key]) changed.add(index.partitionDigestOf(image));
  }
  return { knownIndexes, indexChanges: [...changed].filter((digest) => digest !== undefined) };
}

/** Undefined if they may be any. */
async function tagsOf(table: TableShape, { images, uncertain, leftAlone }: ItemChange): Promise<string[] | undefined> {
  if (!table.tagsInvalidatedBy || leftAlone) return [];
  const tags: string[] = [];
  for (const image of images ?? []) {
    // An item that someone else wrote may be one that the caller's function cannot handle.
    const named = await table.tagsInvalidatedBy(image, uncertain).catch(() => undefined);
    if (!named) return undefined;
    for (const tag of named) tags.push(tag);
  }
  return images && tags;
}

/** Whether enough is known of a change that it invalidates neither a whole index nor every tag. */
export async function isNarrow(table: TableShape, change: ItemChange): Promise<boolean> {
  const { knownIndexes = [] } = indexChangesOf(table, change);
  return knownIndexes.length === table.indexes.length && (await tagsOf(table, change)) !== undefined;
}

export async function invalidationOf(table: TableShape, changes: readonly ItemChange[]): Promise<Invalidation> {
  const source = sourceOfTable(table.name);
  const sortedNames = table.keyNames.toSorted();
  const keys: KeyChange[] = [];
  const partitions = new Map<string, KeyChange>();
  const tags = new Set<string>();
  let everyTag = false;
  for (const change of changes) {
    const { key, fingerprint } = change;
    const { knownIndexes, indexChanges } = indexChangesOf(table, change);
    if (change.leftAlone) {
      const reachesIndex = indexChanges?.length || (knownIndexes?.length ?? 0) < table.indexes.length;
      if (reachesIndex)
        keys.push({ source, id: LEFT_ALONE, fingerprint: ABSENT.fingerprint, knownIndexes, indexChanges });
      continue;
    }
    keys.push({ source, id: idOfAttributes(key, sortedNames), fingerprint, knownIndexes, indexChanges });
    // The cached queries of a partition depend on its id. Without a sort key that is the item's own.
    for (const name of sortedNames.length > 1 ? table.partitionNames : []) {
      const id = idOfAttributes(key, [name]);
      // No item has a partition's id, and saying so keeps it out of the Bloom filter.
      partitions.set(`${name} ${id}`, {
        source,
        id,
        partitionName: name,
        fingerprint: ABSENT.fingerprint,
        knownIndexes,
      });
    }
    if (!table.tagsInvalidatedBy || everyTag) continue;
    const named = await tagsOf(table, change);
    everyTag = !named;
    for (const tag of named ?? []) tags.add(tag);
  }
  for (const partition of partitions.values()) keys.push(partition);
  return everyTag ? { keys, everyTag } : { keys, tags: [...tags] };
}

/** For when any item of the table may have changed. */
export function invalidationOfAll(table: Pick<TableShape, "name" | "tagsInvalidatedBy">): Invalidation {
  return { sources: [sourceOfTable(table.name)], everyTag: table.tagsInvalidatedBy !== undefined };
}

/** True of changes to items that are left alone, of which nobody need be told. */
export function changesNothing({ keys, sources }: Invalidation): boolean {
  return !keys?.length && !sources?.length;
}
