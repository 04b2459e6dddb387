import { hash } from "node:crypto";

// Redis knows keys, tags and indexes only by digest: 8 characters for the source, which is a table, a loader or "all
// tags", then 16 for the key. A collision costs a miss and never changes a value, since an entry's body names its key.

export const SOURCE_CHARS = 8;
export const DIGEST_CHARS = 24;

const KEY_CHARS = DIGEST_CHARS - SOURCE_CHARS;
/** The last characters of a digest choose its shard. */
const PLACING_CHARS = 4;
const INDEX_SIGN = "x";

/** After a source's hash: written by a clear. Every entry of the source depends on it. */
export const WHOLE_SOURCE = "0".repeat(KEY_CHARS);
/** After a source's hash: written by every write to the source. */
export const ANY_WRITE = "1".repeat(KEY_CHARS);
/** In the log: nothing from before can be believed. */
export const EVERYTHING = "0".repeat(DIGEST_CHARS);
export const TAG_SOURCE = "a".repeat(SOURCE_CHARS);

/** `name` is `table/<name>` or `loader/<name>`. */
export function sourceHash(name: string): string {
  return hash("sha256", name).slice(0, SOURCE_CHARS);
}

export function sourceOf(digest: string): string {
  return digest.slice(0, SOURCE_CHARS);
}

export function keyDigest(source: string, id: string): string {
  return source + hash("sha256", id).slice(0, KEY_CHARS);
}

export function tagDigest(tag: string): string {
  return keyDigest(TAG_SOURCE, tag);
}

/** Names all of a global index or, with `partition`, one of its partitions. */
export function indexDigest(source: string, index: string, partition = ""): string {
  return source + INDEX_SIGN + hash("sha256", `${index} ${partition}`).slice(0, KEY_CHARS - 1);
}

/** `digest`, changed so that it has the same shard as `neighbour`. */
export function placedBeside(digest: string, neighbour: string): string {
  return digest.slice(0, -PLACING_CHARS) + neighbour.slice(-PLACING_CHARS);
}

/**
 * Names the items whose `attribute` has the value `id`, in a table with a sort key. A writer may not know which of its two
 * attributes is the partition key. With the name in the digest, an order's line for a product spares that product's partition.
 */
export function partitionDigest(source: string, attribute: string, id: string): string {
  // No key's id starts with "[=".
  return placedBeside(keyDigest(source, `[=${JSON.stringify(attribute)}${id}`), keyDigest(source, id));
}

export function shardNumberOf(digest: string, shardCount: number): number {
  return shardCount === 1 ? 0 : Number.parseInt(digest.slice(-PLACING_CHARS), 16) % shardCount;
}

/**
 * Where a digest is written, and so where a value that depends on it must be checked.
 *
 * - `owner`: a key, at the one shard that owns it.
 * - `every shard`: a tag or a clear. A value is checked at its own shard, and at those of its other dependencies.
 * - `any shard`: an index or "any write", at the owner of the item that was written. A value is checked at all of them.
 */
export function writtenAt(digest: string): "owner" | "every shard" | "any shard" {
  if (digest.startsWith(TAG_SOURCE) || digest.endsWith(WHOLE_SOURCE)) return "every shard";
  return digest[SOURCE_CHARS] === INDEX_SIGN || digest.endsWith(ANY_WRITE) ? "any shard" : "owner";
}

export function splitDigests(text: string): string[] {
  const digests: string[] = [];
  for (let at = 0; at < text.length; at += DIGEST_CHARS) digests.push(text.slice(at, at + DIGEST_CHARS));
  return digests;
}
