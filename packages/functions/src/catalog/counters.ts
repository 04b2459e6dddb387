// A product's stock is a plain attribute until it is handed over to a counter, in three steps:
//
// 1. The product's link fixes the counter's name. A key can be released under that name before the counter exists.
// 2. A conditional write names the counter in the product. From then on product writes leave `stock` alone.
// 3. The counter is made from that number, which the rollup cannot change before the counter exists.
//
// Whoever finds a step missing takes it, so a container can die anywhere in between.
import { randomUUID } from "node:crypto";
import { UnstaleError } from "unstale";
import { failWith, hasCode, Problem } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { counterOf, type Item, missing, namingCounter, toProduct } from "./product.ts";

/** Each round that fails has lost to another request's step, and there are few steps. */
const MAX_ROUNDS = 6;

/** Loaded when first used, as all that needs the AWS SDK is. */
const links = () => import("./counter-links.ts");

interface Names {
  /** What the product's counter is or will be called. */
  name: string | undefined;
  linked: string | undefined;
}

/** From the cache, unless that cannot tell whether its copy is current. */
export async function findProduct(catalog: Catalog, id: string): Promise<Item> {
  const { value, stale } = await catalog.products.read({ id });
  return existing(id, stale ? await catalog.readStored(id) : value);
}

/** Undefined if the stock is a plain attribute. */
export async function counterHolding(catalog: Catalog, item: Item): Promise<string | undefined> {
  const { name } = await namesOf(catalog, item);
  // A product that names no counter has one only if another program has replaced its item.
  return name && (counterOf(item) || (await catalog.counter.readCached(name))) ? name : undefined;
}

/** The first step of the hand-over, which leaves the stock a plain attribute. Returns the name. */
export async function linkCounter(catalog: Catalog, product: Item): Promise<string> {
  const id = String(product.id);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    // Only the first round goes by the cache, and it writes nothing.
    const item = round === 0 ? product : existing(id, await catalog.readStored(id));
    const { name, linked } = await namesOf(catalog, item);
    if (name && name === linked) return name;
    if (round > 0) await relink(catalog, id, linked, name ?? newName(id));
  }
  throw contended();
}

/** Runs `work` on the product's counter, which is made if need be. `replacement` stands in for an unusable stock. */
export async function withCounter<T>(
  catalog: Catalog,
  product: Item,
  work: (name: string) => Promise<T>,
  replacement?: number,
): Promise<T> {
  for (let round = 0, item = product; round < MAX_ROUNDS; round++) {
    const name = await linkCounter(catalog, item).catch(failWith("no"));
    try {
      return await work(name);
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    }
    item = await handOver(catalog, name, replacement).catch(failWith("no"));
  }
  throw contended();
}

/**
 * Names the counter in a product whose item another program has replaced, and returns the name if there is a counter.
 * `former` is what the replaced item named, for a product from before there were links.
 */
export async function reattachCounter(catalog: Catalog, item: Item, former?: string): Promise<string | undefined> {
  const { name = former, linked } = await namesOf(catalog, item);
  if (!name || !(await catalog.counter.readCached(name))) return undefined;
  if (name !== linked) await relink(catalog, String(item.id), linked, name);
  if (name !== counterOf(item)) await nameInProduct(catalog, item, () => namingCounter(name));
  return name;
}

/** The link is read first. If the product is missing after that, the counter cannot be a newer product's. */
export async function endCounterIfDeleted(catalog: Catalog, id: string): Promise<void> {
  const linked = await (await links()).readLink(catalog, id);
  if (linked && !(await catalog.readStored(id))) await endCounter(catalog, linked);
}

export async function endCounter(catalog: Catalog, name: string): Promise<void> {
  await catalog.counter.delete(name).catch(failWith("no"));
  await relink(catalog, namingCounter(name).id, name, undefined);
}

/** Undefined if another program has left something there that cannot be sold. */
export function countableStock(item: Item): number | undefined {
  const { stock = -1 } = toProduct(item);
  return Number.isSafeInteger(stock) && stock >= 0 ? stock : undefined;
}

async function namesOf(catalog: Catalog, item: Item): Promise<Names> {
  const named = counterOf(item);
  if (named && catalog.linkedCounters.get(named)) return { name: named, linked: named };
  const linked = await (await links()).readLink(catalog, String(item.id));
  if (named && named === linked) catalog.linkedCounters.set(named, true);
  if (!named || !linked || named === linked) return { name: linked ?? named, linked };
  // An old copy of the item names a counter that is gone. One that is there was made by a release without links.
  return { name: (await catalog.counter.readCached(named)) ? named : linked, linked };
}

/** The second and third steps. It stops early if another request gets in first, and returns the product as last seen. */
async function handOver(catalog: Catalog, name: string, replacement: number | undefined): Promise<Item> {
  const { id } = namingCounter(name);
  catalog.linkedCounters.delete(name);
  const stored = existing(id, await catalog.readStored(id));
  if ((await (await links()).readLink(catalog, id)) !== name) return stored;

  const stockOf = (item: Item): number => {
    const stock = countableStock(item) ?? replacement;
    if (stock === undefined) throw new Problem(409, "The product's stock is not a whole number from 0; set it first");
    return stock;
  };
  const freeze = (current: Item): Item => ({ ...namingCounter(name), stock: stockOf(current) });
  const item = counterOf(stored) === name ? stored : await nameInProduct(catalog, stored, freeze);
  if (!item) return stored;
  await catalog.counter.create(name, stockOf(item)).catch(async (error: unknown) => {
    // The name is a deleted counter's, as when a deleted product's item has been put back.
    if (!hasCode(error, "KEY_REUSED")) throw error;
    await relink(catalog, id, name, newName(id));
  });
  return item;
}

/** Undefined if the product has been deleted or has named another counter since it was `seen`. */
async function nameInProduct(
  catalog: Catalog,
  seen: Item,
  changes: (current: Item) => Item,
): Promise<Item | undefined> {
  const isAsSeen = (current: Item | undefined): boolean =>
    !!current && counterOf(current) === counterOf(seen) && String(current.createTime) === String(seen.createTime);
  return catalog.products
    .update({ id: String(seen.id) }, (current) => changes(current as Item), { if: isAsSeen, wait: false })
    .catch((error: unknown) => {
      if (hasCode(error, "CONDITION_FAILED")) return undefined;
      throw error;
    });
}

async function relink(catalog: Catalog, id: string, from: string | undefined, to: string | undefined): Promise<void> {
  if (from) catalog.linkedCounters.delete(from);
  await (await links()).changeLink(catalog, id, { from, to });
}

/** A product that is made again owes nothing to the one before it. */
function newName(id: string): string {
  return counterOf({ id, stockCounter: randomUUID() }) as string;
}

function existing(id: string, item: Item | undefined): Item {
  if (!item) throw new Problem(404, missing(id));
  return item;
}

function contended(): UnstaleError {
  return new UnstaleError("CONTENDED", "other writers kept changing the product's counter", { written: "no" });
}
