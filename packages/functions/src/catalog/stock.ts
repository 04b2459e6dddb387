// Reads and changes what is left to sell. A request that is refused leaves a plain stock plain.
import type { ConditionOptions, Level } from "unstale";
import { conditionFailed, failWith, hasCode, Problem } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { countableStock, counterHolding, findProduct, reattachCounter, withCounter } from "./counters.ts";
import { counterOf, type Item, missing, toProduct } from "./product.ts";
import { saveProduct } from "./product-writes.ts";
import { rollUp } from "./rollup.ts";

export interface Stock {
  stock: number | undefined;
  segments: number;
}

/** Up to here, reading the segments costs about as much as asking Redis does. */
const MAX_SEGMENTS_FOR_ANYONE = 20;

/** For a reader without a key, a counter of many segments answers from the snapshot that all readers share. */
export async function readStock(
  catalog: Catalog,
  id: string,
  { hasApiKey }: { hasApiKey: boolean },
): Promise<{ value: Stock; possiblyStale: boolean }> {
  const item = await findProduct(catalog, id);
  const name = await counterHolding(catalog, item);
  const shared = name && !hasApiKey ? await catalog.counter.readCached(name) : undefined;
  if (shared && shared.segments > MAX_SEGMENTS_FOR_ANYONE) return { value: toStock(shared), possiblyStale: true };
  const level = name && (await catalog.counter.read(name));
  return { value: level ? toStock(level) : plainStock(item), possiblyStale: false };
}

export async function setStock(
  catalog: Catalog,
  id: string,
  { stock, segments }: Partial<Stock>,
  condition: ConditionOptions<Stock>,
): Promise<Stock> {
  const item = await findProduct(catalog, id);
  if (!(await counterHolding(catalog, item))) {
    if (segments !== undefined) check(condition, plainStock(item));
    else if (await setPlainStock(catalog, id, stock, condition)) return { stock, segments: 1 };
  }
  const set = async (name: string) => {
    const level = await catalog.counter.set(name, { left: stock, segments }, onLevel(condition));
    await showInProduct(catalog, id, name).catch(failWith("yes"));
    return toStock(level);
  };
  return withCounter(catalog, item, set, stock);
}

/** Returns the stock as it is afterwards. */
export async function addStock(
  catalog: Catalog,
  id: string,
  request: { key: string; units: number },
  condition: ConditionOptions<Stock>,
): Promise<Stock> {
  const tooFew = new Problem(409, `There is not enough stock to take ${-request.units} away`);
  const tooMany = new Problem(409, `The stock cannot be more than ${Number.MAX_SAFE_INTEGER}`);
  const item = await findProduct(catalog, id);
  if (!(await counterHolding(catalog, item))) {
    check(condition, plainStock(item));
    const total = Number(countableStock(item)) + request.units;
    if (total < 0) throw tooFew;
    if (total > Number.MAX_SAFE_INTEGER) throw tooMany;
  }
  return withCounter(catalog, item, async (name) => {
    const { added } = await catalog.counter.add(name, request, onLevel(condition)).catch((error: unknown) => {
      throw hasCode(error, "INVALID_OPTION") ? tooMany : error;
    });
    if (!added) throw tooFew;
    await showInProduct(catalog, id, name).catch(failWith("yes"));
    const level = await catalog.counter.read(name).catch(failWith("yes"));
    if (!level) throw new Problem(404, missing(id));
    return toStock(level);
  });
}

/** Returns false if a counter has the stock by now. */
async function setPlainStock(
  catalog: Catalog,
  id: string,
  stock: number | undefined,
  condition: ConditionOptions<Stock>,
): Promise<boolean> {
  const handedOver = new Error("handed over");
  const precondition = (current: Item | undefined): void => {
    if (!current) throw new Problem(404, missing(id));
    if (counterOf(current)) throw handedOver;
    check(condition, plainStock(current));
  };
  try {
    await saveProduct(catalog, id, { stock }, { precondition });
    return true;
  } catch (error) {
    if (error === handedOver) return false;
    throw error;
  }
}

/** The streams do this too, but whoever has changed the stock expects the next read of the product to show it. */
async function showInProduct(catalog: Catalog, id: string, name: string): Promise<void> {
  const stored = await catalog.readStored(id);
  if (stored && counterOf(stored) !== name) await reattachCounter(catalog, stored);
  await rollUp(catalog, name, 0);
  await catalog.products.invalidate({ id });
}

function check(condition: ConditionOptions<Stock>, current: Stock): void {
  if (condition.if && !condition.if(current)) throw conditionFailed();
}

function onLevel({ if: holds }: ConditionOptions<Stock>): ConditionOptions<Level> {
  return { if: holds && ((level) => holds(toStock(level))) };
}

function plainStock(item: Item): Stock {
  return { stock: toProduct(item).stock, segments: 1 };
}

function toStock({ left, segments }: Level): Stock {
  return { stock: left, segments };
}
