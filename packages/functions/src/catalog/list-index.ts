import { hash } from "node:crypto";
import { productsTable } from "../deployment.ts";

/** As the cache takes them. Told of these, a write invalidates only the partitions that its product is in. */
export const LIST_INDEXES = Object.fromEntries(
  Object.entries(productsTable.globalIndexes).map(([name, { hashKey, rangeKey }]) => [
    name,
    { key: [hashKey, rangeKey] },
  ]),
);

/** Anyone can ask for a page that nobody will want again. */
export const LIST_TTL = "1m";

/** Update times only rise, so one index partition would take every write. Changing this needs every item rewritten. */
export const LIST_PARTITIONS = 8;

/** Sorts before every time. */
export const LIST_START = "0";

const MAX_CLOCK_SKEW_MS = 60_000;
const LIST_ORDER = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)#(.+)$/;

/** The attributes that put a product in the list at this time. */
export function listAttributes(id: string, time: string): { listShard: string; listOrder: string } {
  const partition = hash("sha256", id, "buffer").readUInt8() % LIST_PARTITIONS;
  return { listShard: String(partition), listOrder: `${time}#${id}` };
}

/** The time at which the item is listed. An item copied from another product has that one's place, which is none. */
export function listedAt(item: Record<string, unknown> | undefined): string | undefined {
  const parts = typeof item?.listOrder === "string" ? LIST_ORDER.exec(item.listOrder) : null;
  return parts?.[2] === item?.id ? parts?.[1] : undefined;
}

/** Now, but after the item's last change even if that came in this millisecond or from a clock that runs ahead. */
export function nextUpdateTime(current: Record<string, unknown> | undefined): string {
  const now = Date.now();
  const ahead = Date.parse(listedAt(current) ?? "") - now;
  return new Date(ahead >= 0 && ahead < MAX_CLOCK_SKEW_MS ? now + ahead + 1 : now).toISOString();
}

/** Categories that differ only in case, outer spaces or Unicode form (a no-break space) are one category. */
export function foldCategory(category: string): string {
  // By way of upper case, where "ß" is "SS" and "ı" is "I". Lower case comes first, since "ẞ" is upper case already.
  return category.normalize("NFKC").trim().toLowerCase().toUpperCase().toLowerCase();
}

/** The attribute `listCategory` of a product with this category. A digest, since folding can make it too long for a key. */
export function listCategoryOf(category: unknown): string | undefined {
  const folded = typeof category === "string" && foldCategory(category);
  return folded ? hash("sha256", folded, "base64url").slice(0, 16) : undefined;
}
