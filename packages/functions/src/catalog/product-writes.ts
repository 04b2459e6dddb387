// Every write of a product is decided here, against a consistent read that the cache repeats on a conflict.
import { Problem } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { counterHolding, endCounterIfDeleted } from "./counters.ts";
import { listAttributes, listCategoryOf, nextUpdateTime } from "./list-index.ts";
import { counterOf, type Item, missing, REQUIRED, toProduct } from "./product.ts";
import { showingStock } from "./rollup.ts";

/** Null removes a field. */
export interface Fields {
  name?: string;
  price?: number;
  stock?: number;
  category?: string | null;
  description?: string | null;
}

/** Throws if the write must not go ahead on the item as it is now. */
export type Precondition = (current: Item | undefined) => void;

/** Chooses the fields by the item as it is now. `stockIsCounted` says that a counter holds its stock. */
export type ChooseFields = (current: Item | undefined, stockIsCounted: boolean) => Fields;

/** Sets the given fields and leaves every other attribute alone. Makes the product if they are enough for one. */
export async function saveProduct(
  catalog: Catalog,
  id: string,
  given: Fields | ChooseFields,
  { precondition, wait }: { precondition?: Precondition; wait?: boolean },
): Promise<{ item: Item; created: boolean }> {
  let created = false;
  const decide = async (current: Item | undefined) => {
    precondition?.(current);
    created = current === undefined;
    const counted = current && (await countedStock(catalog, current));
    const fields = typeof given === "function" ? given(current, counted !== undefined) : given;
    if (created && REQUIRED.some((field) => fields[field] === undefined)) {
      throw new Problem(404, `${missing(id)}; making one takes name, price and stock`);
    }
    // The product that had this id may have been deleted a moment ago, by a writer that leaves the rest to the stream.
    if (created && catalog.hasStockTable) await endCounterIfDeleted(catalog, id);

    const { stock: _counted, ...others } = fields;
    if (counted) checkStockUnchanged(id, counted, fields);
    const changes = Object.fromEntries(
      Object.entries(counted ? others : fields).map(([field, value]) => [field, value ?? undefined]),
    );
    const updateTime = nextUpdateTime(current);
    return {
      ...changes,
      ...(counted?.left !== undefined && counted.left !== counted.shown && showingStock(current as Item, counted.left)),
      ...(created && { createTime: updateTime }),
      updateTime,
      ...listAttributes(id, updateTime),
      listCategory: listCategoryOf("category" in changes ? changes.category : current?.category),
    };
  };
  const item = await catalog.products.update({ id }, decide, { wait });
  return { item, created };
}

interface CountedStock {
  /** What the product says, which lags behind a sale. */
  shown: number | undefined;
  /** What the counter says, if it has been made and can be read. */
  left: number | undefined;
}

/** Undefined if the stock is a plain attribute. */
async function countedStock(catalog: Catalog, item: Item): Promise<CountedStock | undefined> {
  const shown = toProduct(item).stock;
  if (!catalog.hasStockTable) return counterOf(item) ? { shown, left: undefined } : undefined;
  const name = await counterHolding(catalog, item);
  return name ? { shown, left: (await catalog.counter.read(name))?.left } : undefined;
}

/** A write may repeat stock that a counter holds, so that a product that was read can be sent back, but not change it. */
function checkStockUnchanged(id: string, { shown, left = shown }: CountedStock, { stock, ...others }: Fields): void {
  if (stock === undefined || stock === left) return;
  // Sent alone, the number is meant, even if the product still shows it.
  if (stock === shown && Object.keys(others).length > 0) return;
  throw new Problem(
    409,
    `The product has reservations or segments, so stock is set by PUT /products/${id}/stock; PATCH changes the rest`,
  );
}

export async function deleteProduct(catalog: Catalog, id: string, precondition: Precondition): Promise<void> {
  const allowed = (current: Item | undefined) => {
    precondition(current);
    return true;
  };
  if (!(await catalog.products.delete({ id }, { if: allowed }))) throw new Problem(404, missing(id));
  if (!catalog.hasStockTable) return;
  await endCounterIfDeleted(catalog, id).catch((error: unknown) => {
    console.error("Left a deleted product's counter to the upkeep function", { id, error: String(error) });
  });
}
