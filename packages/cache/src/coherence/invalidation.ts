import { keyDigest, partitionDigest, sourceHash, TAG_SOURCE, tagDigest, WHOLE_SOURCE } from "./digests.ts";
import { ABSENT } from "./entry.ts";

export interface KeyChange {
  readonly source: string;
  readonly id: string;
  /** Set if this is a partition and not an item: the attribute of which `id` is the value. */
  readonly partitionName?: string | undefined;
  /** Of the value that the write left, if known. An entry that already has that value is kept. */
  readonly fingerprint?: string | undefined;
  /** The digests of the global indexes that the writer was told of. Every other index of the table is voided whole. */
  readonly knownIndexes?: readonly string[] | undefined;
  /** The digests of what the write changed in those. */
  readonly indexChanges?: readonly string[] | undefined;
}

/** What has changed. It is safe to apply twice, late or out of order, and it travels through the queue as JSON. */
export interface Invalidation {
  readonly keys?: readonly KeyChange[];
  readonly tags?: readonly string[];
  /** Tables and loaders in which anything may have changed. */
  readonly sources?: readonly string[];
  /** For a write whose tags cannot be known. */
  readonly everyTag?: boolean;
}

export function combine(invalidations: readonly Invalidation[]): Invalidation {
  return {
    keys: invalidations.flatMap(({ keys = [] }) => keys),
    tags: invalidations.flatMap(({ tags = [] }) => tags),
    sources: invalidations.flatMap(({ sources = [] }) => sources),
    everyTag: invalidations.some(({ everyTag }) => everyTag),
  };
}

/** An invalidation as Redis takes it. */
export interface Targets {
  /** Digests, each with the fingerprint of the value that it was left with, or "". */
  readonly digests: ReadonlyMap<string, string>;
  /** The indexes that the writers of all its keys were told of. */
  readonly knownIndexes: readonly string[];
}

export function targetsOf({ keys = [], tags = [], sources = [], everyTag }: Invalidation): Targets {
  const digests = new Map<string, string>();
  const bySource = new Map<string, { readonly hash: string; known: readonly string[] }>();
  for (const { source, id, partitionName, fingerprint = "", knownIndexes = [], indexChanges = [] } of keys) {
    const seen = bySource.get(source) ?? { hash: sourceHash(source), known: knownIndexes };
    bySource.set(source, seen);
    seen.known = seen.known.filter((index) => knownIndexes.includes(index));
    const digest = partitionName ? partitionDigest(seen.hash, partitionName, id) : keyDigest(seen.hash, id);
    // Of two changes to one key, either may be the later one, so no entry is known to be right.
    digests.set(digest, (digests.get(digest) ?? fingerprint) === fingerprint ? fingerprint : "");
    for (const changed of indexChanges) digests.set(changed, ABSENT.fingerprint);
  }
  for (const tag of tags) digests.set(tagDigest(tag), "");
  for (const source of sources) digests.set(sourceHash(source) + WHOLE_SOURCE, "");
  if (everyTag) digests.set(TAG_SOURCE + WHOLE_SOURCE, "");
  return { digests, knownIndexes: [...bySource.values()].flatMap(({ known }) => known) };
}
