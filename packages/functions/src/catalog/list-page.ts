import { LIST_PARTITIONS, listCategoryOf } from "./list-index.ts";
import { ID_PATTERN, type Item, type Product, toProduct } from "./product.ts";

export interface PageQuery {
  /** The page starts past this `listOrder`. A bare time sorts just before the products updated at it. */
  after: string;
  /** As `foldCategory` gives it. */
  category?: string;
  limit: number;
}

export interface Page {
  items: Product[];
  category?: string;
  /** Where the next page starts, if there may be one. */
  next?: string;
}

export interface Partition {
  index: "byUpdateTime" | "byCategory";
  value: string;
}

/** Up to `count` items in order, and the last `listOrder` read unless the partition has ended. */
type Query = (partition: Partition, after: string, count: number) => Promise<{ items: Item[]; last?: string }>;

/** Bounds what one request can cost. Past it a page is short, with a cursor to go on from. */
const MAX_EXTRA_QUERIES = 4;

/** A category is one partition of its index. The whole list is merged from all partitions of the other. */
export async function readPage(query: Query, { after, category, limit }: PageQuery): Promise<Page> {
  const listCategory = listCategoryOf(category);
  const partitions: Partition[] = listCategory
    ? [{ index: "byCategory", value: listCategory }]
    : Array.from({ length: LIST_PARTITIONS }, (_, number) => ({ index: "byUpdateTime", value: String(number) }));
  // One more than is needed shows whether the list goes on. Some partitions hold more than their share of a page.
  const count = 1 + (listCategory ? limit : Math.ceil((1.5 * limit) / LIST_PARTITIONS));
  const read: Item[] = [];
  const readTo = new Map<Partition, string>();

  async function advance(partition: Partition, from: string): Promise<void> {
    const { items, last } = await query(partition, from, count);
    read.push(...items);
    if (last === undefined) readTo.delete(partition);
    else readTo.set(partition, last);
  }

  const firstQueries = partitions.map((partition) => advance(partition, after));
  // After a failure the others would go on retrying past the reply, on a table that is already throttling.
  await Promise.allSettled(firstQueries);
  await Promise.all(firstQueries);
  for (let extra = 0; ; extra++) {
    // Only products up to the point that every partition has been read to are known to be in order.
    const [behind] = [...readTo].sort(([, a], [, b]) => (a < b ? -1 : 1));
    const settled = read.filter((item) => !behind || orderOf(item) <= behind[1]).sort(byOrder);
    const isFull = settled.length > limit;
    if (behind && !isFull && extra < MAX_EXTRA_QUERIES) {
      await advance(...behind);
      continue;
    }
    const items = settled.slice(0, limit);
    const next = isFull ? orderOf(items.at(-1) as Item) : behind?.[1];
    return { items: productsAmong(items, listCategory), category, next };
  }
}

function orderOf({ listOrder }: Item): string {
  return String(listOrder);
}

function byOrder(a: Item, b: Item): number {
  return orderOf(a) < orderOf(b) ? -1 : 1;
}

/** Another program's change of a category reaches the index a moment later, and an updated product may be read twice. */
function productsAmong(items: Item[], listCategory: string | undefined): Product[] {
  return items
    .filter((item, position) => items.findLastIndex(({ id }) => id === item.id) === position)
    .map(toProduct)
    .filter(({ id, category }) => ID_PATTERN.test(id) && (!listCategory || listCategoryOf(category) === listCategory));
}
