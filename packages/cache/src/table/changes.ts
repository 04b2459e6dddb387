import type { Attributes } from "../aws/ports.ts";
import { ABSENT } from "../protocol/entry.ts";
import type { Invalidation, KeyChange } from "../protocol/invalidation.ts";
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
  readonly tagsInvalidatedBy?: ((item: Attributes) => Promise<readonly string[]>) | undefined;
}

export function sourceOfTable(tableName: string): string {
  return `table/${tableName}`;
}

export async function invalidationOf(table: TableShape, changes: readonly ItemChange[]): Promise<Invalidation> {
  const source = sourceOfTable(table.name);
  const sortedNames = table.keyNames.toSorted();
  const keys: KeyChange[] = [];
  const partitions = new Set<string>();
  const tags = new Set<string>();
  let everyTag = false;
  for (const { key, fingerprint, images } of changes) {
    keys.push({ source, id: idOfAttributes(key, sortedNames), fingerprint });
    // The cached queries of a partition depend on its id. Without a sort key that is the item's own.
    if (sortedNames.length > 1) for (const name of table.partitionNames) partitions.add(idOfAttributes(key, [name]));
    if (!table.tagsInvalidatedBy || everyTag) continue;
    everyTag = !images;
    for (const image of images ?? []) {
      // An item that someone else wrote may be one that the caller's function cannot handle.
      const named = await table.tagsInvalidatedBy(image).catch(() => undefined);
      everyTag ||= !named;
      for (const tag of named ?? []) tags.add(tag);
    }
  }
  // No item has a partition's id, and saying so keeps it out of the Bloom filter.
  for (const id of partitions) keys.push({ source, id, fingerprint: ABSENT.fingerprint });
  return everyTag ? { keys, everyTag } : { keys, tags: [...tags] };
}

/** For when any item of the table may have changed. */
export function invalidationOfAll(table: Pick<TableShape, "name" | "tagsInvalidatedBy">): Invalidation {
  return { sources: [sourceOfTable(table.name)], everyTag: table.tagsInvalidatedBy !== undefined };
}

export function combine(invalidations: readonly Invalidation[]): Invalidation {
  return {
    keys: invalidations.flatMap(({ keys = [] }) => keys),
    tags: invalidations.flatMap(({ tags = [] }) => tags),
    sources: invalidations.flatMap(({ sources = [] }) => sources),
    everyTag: invalidations.some(({ everyTag }) => everyTag),
  };
}
