// Copies a counter's total into its product's `stock`. Several containers may do so for one product at once.
//
// In order: a write holds only if `stockTime` is what it was before the counter was read, so each total is newer than
// the one that it replaces. `stockTime` also spaces the writes out.
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { counterOf, type Item, namingCounter, toProduct } from "./product.ts";

const PACE_MS = 350;

/** `paceMs` is the least time since the last write. Someone who is waiting for the result passes 0. */
export async function rollUp(
  { counter, products, readStored }: Catalog,
  name: string,
  paceMs = PACE_MS,
): Promise<void> {
  const { id } = namingCounter(name);
  // The second writer to get in first has read the counter after this call began, which is all that it is for.
  for (let overtaken = 0; overtaken < 2; ) {
    const item = await readStored(id);
    if (!item || counterOf(item) !== name) return;
    const shown = toProduct(item).stock;
    const lastTime = timeOf(item);
    await sleep(Math.max(0, Math.min(paceMs, lastTime + paceMs - Date.now())));
    const stock = (await counter.read(name))?.left;
    if (stock === undefined || stock === shown) return;

    const isAsRead = (now: Item | undefined) => !!now && counterOf(now) === name && timeOf(now) === lastTime;
    try {
      await products.update({ id }, showingStock(item, stock), { if: isAsRead, wait: false });
    } catch (error) {
      if (!hasCode(error, "CONDITION_FAILED")) throw error;
      overtaken++;
      continue;
    }
    // Undone change: A reads 5, a release makes it 6, B finds 6 shown and stops, A writes 5. So A looks again.
    if ((await counter.read(name))?.left !== shown) return;
    overtaken = 0;
  }
}

/** The changes that give the item a total which was read after it. */
export function showingStock(item: Item, stock: number): { stock: number; stockTime: number } {
  return { stock, stockTime: Math.max(Date.now(), timeOf(item) + 1) };
}

function timeOf({ stockTime }: Item): number {
  return Number(stockTime) || 0;
}
