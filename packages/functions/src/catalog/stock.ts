// A product's stock is a plain attribute until its first reservation, release or split, and then a counter's.
//
// The hand-over is one conditional write, which names a new counter in the product. From then on product writes leave
// `stock` alone, and the rollup cannot change it before the counter exists. So whoever finds the counter missing makes
// it from that number, and a container can die anywhere in between. A product that is made again gets another counter.
import { randomUUID } from "node:crypto";
import type { Level, Release, Reservation } from "unstale";
import { hasCode, Problem, toProblem } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { counterOf, type Item, missing, toProduct } from "./product.ts";
import { saveProduct } from "./product-writes.ts";

export interface Stock {
  stock: number | undefined;
  segments: number;
}

export async function readStock(catalog: Catalog, id: string): Promise<Stock> {
  const item = await productNow(catalog, id);
  const name = counterOf(item);
  const level = name && (await catalog.counter.read(name));
  return level ? toStock(level) : { stock: toProduct(item).stock, segments: 1 };
}

export async function setStock(catalog: Catalog, id: string, { stock, segments }: Partial<Stock>): Promise<Stock> {
  if (segments === undefined && (await setPlainStock(catalog, id, stock))) return { stock, segments: 1 };
  const item = await handOver(catalog, id, stock);
  const level = await withCounter(catalog, item, (name) => catalog.counter.set(name, { left: stock, segments }));
  try {
    // The stream does this too, but whoever has set the stock expects the next read of the product to show it.
    await (await import("./rollup.ts")).rollUp(catalog, counterOf(item) as string);
    await catalog.products.invalidate({ id });
  } catch (error) {
    throw asProblem(error, "yes");
  }
  return toStock(level);
}

export async function reserve(catalog: Catalog, id: string, key: string, quantity: number): Promise<Reservation> {
  const item = await handOver(catalog, id);
  return withCounter(catalog, item, (name) => catalog.counter.reserve(name, { key, quantity })).catch((error) => {
    throw hasCode(error, "KEY_REUSED") ? new Problem(422, `Idempotency-Key: ${error.message}`) : error;
  });
}

export async function release(catalog: Catalog, id: string, key: string): Promise<Release> {
  const item = await productNow(catalog, id);
  if (!counterOf(item) && countableStock(item) === undefined) return "not-reserved";
  // The product's first reservation may still be on its way, and only a counter can refuse it.
  const name = counterOf(item) ?? (counterOf(await handOver(catalog, id)) as string);
  return catalog.counter.release(name, key);
}

/** The cache will do for a product that has its counter. Any other may have been handed over a moment ago. */
async function productNow(catalog: Catalog, id: string): Promise<Item> {
  const { value, stale } = await catalog.products.read({ id });
  const item = stale || (value && !counterOf(value)) ? await catalog.readStored(id) : value;
  if (!item) throw new Problem(404, missing(id));
  return item;
}

/** Returns false if a counter has the stock. */
async function setPlainStock(catalog: Catalog, id: string, stock: number | undefined): Promise<boolean> {
  if (counterOf(await productNow(catalog, id))) return false;
  const handedOver = new Error("handed over");
  try {
    await saveProduct(catalog, id, { stock }, (current) => {
      if (!current) throw new Problem(404, missing(id));
      if (counterOf(current)) throw handedOver;
    });
    return true;
  } catch (error) {
    if (error === handedOver) return false;
    throw error;
  }
}

/** `replacement` stands in for a stock that an outside writer has left unusable. */
async function handOver(catalog: Catalog, id: string, replacement?: number): Promise<Item> {
  const nameCounter = (current: Item | undefined) => {
    const stock = (current && countableStock(current)) ?? replacement;
    if (stock === undefined) throw new Problem(409, "The product's stock is not a whole number from 0; set it first");
    return { stock, stockCounter: randomUUID() };
  };
  const isPlain = (current: Item | undefined) => current !== undefined && !counterOf(current);
  for (;;) {
    try {
      const item = await productNow(catalog, id);
      if (counterOf(item)) return item;
      return await catalog.products.update({ id }, nameCounter, { if: isPlain, wait: false });
    } catch (error) {
      if (!hasCode(error, "CONDITION_FAILED")) throw asProblem(error, "no");
    }
  }
}

async function withCounter<T>({ counter }: Catalog, item: Item, work: (name: string) => Promise<T>): Promise<T> {
  const name = counterOf(item) as string;
  try {
    return await work(name);
  } catch (error) {
    if (!hasCode(error, "NOT_FOUND")) throw error;
  }
  await counter.create(name, countableStock(item) ?? 0).catch((error) => {
    throw asProblem(error, "no");
  });
  return work(name);
}

function countableStock(item: Item): number | undefined {
  const { stock = -1 } = toProduct(item);
  return Number.isSafeInteger(stock) && stock >= 0 ? stock : undefined;
}

function toStock({ left, segments }: Level): Stock {
  return { stock: left, segments };
}

/** `written` speaks of what the caller asked for, not of the steps around it. */
function asProblem(error: unknown, written: "yes" | "no"): Problem {
  const problem = toProblem(error);
  problem.particulars.written = written;
  return problem;
}
