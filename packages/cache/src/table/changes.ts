import { indexDigest, sourceHash } from "../coherence/digests.ts";
import { ABSENT } from "../coherence/entry.ts";
import type { Invalidation, KeyChange } from "../coherence/invalidation.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { idOfAttributes } from "./keys.ts";

/** One changed item, as far as it is known. */
export interface ItemChange {
  /** Holds at least the key attributes. */
  readonly key: Attributes;
  /** Of the item that the change left. */
  readonly fingerprint?: string | undefined;
  /** The item before and after, where it existed. Missing if either is unknown. */
  readonly images?: readonly Attributes[] | undefined;
}

/** What must be known of a table to tell what a change to it invalidates. */
export interface TableShape {
  readonly name: string;
  readonly keyNames: readonly string[];
  /** The partition key or, where that is not known, each attribute that may be it. */
  readonly partitionNames: readonly string[];
  /** The partition key of each global index that the writer was told of, by the index's name. */
  readonly indexes: Readonly<Record<string, string>>;
  readonly tagsInvalidatedBy?: ((item: Attributes) => Promise<readonly string[]>) | undefined;
}

export function sourceOfTable(tableName: string): string {
  return `table/${tableName}`;
}

/** What the pages of one partition of a global index depend on. Undefined if `item` is not in that index. */
export function indexPartitionDigest(
  source: string,
  index: string,
  attribute: string,
  item: Attributes,
): string | undefined {
  const { S, N, B } = item[attribute] ?? {};
  return (S ?? N ?? B) === undefined ? undefined : indexDigest(source, index, idOfAttributes(item, [attribute]));
}

/** The partitions that an item left, entered or changed in. Without its images, none of its indexes counts as known. */
function indexChangesOf(
  { name, indexes }: TableShape,
  images: ItemChange["images"],
): Pick<KeyChange, "knownIndexes" | "indexChanges"> {
  const named = Object.entries(indexes);
  if (!images || named.length === 0) return {};
  const source = sourceHash(sourceOfTable(name));
  const changed = named.flatMap(([index, attribute]) =>
    images.flatMap((image) => indexPartitionDigest(source, index, attribute, image) ?? []),
  );
  return { knownIndexes: named.map(([index]) => indexDigest(source, index)), indexChanges: [...new Set(changed)] };
}

export async function invalidationOf(table: TableShape, changes: readonly ItemChange[]): Promise<Invalidation> {
  const source = sourceOfTable(table.name);
  const sortedNames = table.keyNames.toSorted();
  const keys: KeyChange[] = [];
  const partitions = new Map<string, KeyChange>();
  const tags = new Set<string>();
  let everyTag = false;
  for (const { key, fingerprint, images } of changes) {
    const { knownIndexes, indexChanges } = indexChangesOf(table, images);
    keys.push({ source, id: idOfAttributes(key, sortedNames), fingerprint, knownIndexes, indexChanges });
    // The cached queries of a partition depend on its id. Without a sort key that is the item's own.
    for (const name of sortedNames.length > 1 ? table.partitionNames : []) {
      const id = idOfAttributes(key, [name]);
      // No item has a partition's id, and saying so keeps it out of the Bloom filter.
      partitions.set(id, { source, id, fingerprint: ABSENT.fingerprint, knownIndexes });
    }
    if (!table.tagsInvalidatedBy || everyTag) continue;
    everyTag = !images;
    for (const image of images ?? []) {
      // An item that someone else wrote may be one that the caller's function cannot handle.
      const named = await table.tagsInvalidatedBy(image).catch(() => undefined);
      everyTag ||= !named;
      for (const tag of named ?? []) tags.add(tag);
    }
  }
  for (const partition of partitions.values()) keys.push(partition);
  return everyTag ? { keys, everyTag } : { keys, tags: [...tags] };
}

/** For when any item of the table may have changed. */
export function invalidationOfAll(table: Pick<TableShape, "name" | "tagsInvalidatedBy">): Invalidation {
  return { sources: [sourceOfTable(table.name)], everyTag: table.tagsInvalidatedBy !== undefined };
}
