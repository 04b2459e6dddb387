// Other programs know nothing of counters. This keeps a product and its counter together, whatever they write.
import type { Catalog } from "./catalog.ts";
import { type Change, isRollup } from "./changes.ts";
import { endCounter, endCounterIfDeleted, reattachCounter } from "./counters.ts";
import { counterOf, type Item, toProduct } from "./product.ts";
import { rollUp } from "./rollup.ts";

/** Takes one product's changes, in order. They may be late or repeated, so each step goes by the product as it is now. */
export async function keepCounterInStep(catalog: Catalog, id: string, changes: readonly Change[]): Promise<void> {
  const deletions = changes.filter(({ deleted }) => deleted);
  if (deletions.length > 0) await endCounterIfDeleted(catalog, id);
  for (const former of new Set(deletions.flatMap(({ before = {} }) => counterOf(before) ?? []))) {
    // The product may have been made again since. Only the same item, put back, keeps the counter.
    if (counterOf((await catalog.readStored(id)) ?? {}) !== former) await endCounter(catalog, former);
  }

  const { before: replaced } = changes.findLast(overwritesCounter) ?? {};
  const item = replaced && (await catalog.readStored(id));
  if (!item) return;
  // A product without a link whose stock has been set again since has gone on without its counter.
  const isUntouched = hasSameStock(item, changes.at(-1)?.after ?? {});
  const name = await reattachCounter(catalog, item, isUntouched ? counterOf(replaced) : undefined);
  if (name) await rollUp(catalog, name);
}

/** Whether the write dropped the counter's name, or set a stock that may not be the counter's. */
function overwritesCounter({ before, after }: Change): boolean {
  if (!before || !after || !counterOf(before)) return false;
  return counterOf(after) !== counterOf(before) || !(hasSameStock(before, after) || isRollup(before, after));
}

function hasSameStock(a: Item, b: Item): boolean {
  return toProduct(a).stock === toProduct(b).stock;
}
