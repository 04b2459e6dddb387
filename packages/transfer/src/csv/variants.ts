// Finds the product that a variant's row belongs to. A row points at its product by a parent's SKU or id, by a handle
// that they share, or by standing below it with options and no name.
import { digest } from "../../../functions/src/index.ts";
import { checkRowCount, detached } from "../row.ts";
import type { Layout } from "./layout.ts";
import type { CsvRecord } from "./records.ts";
import { ShopCells } from "./shop-cells.ts";

/** What a product's row hands down to its variants. */
export interface Parent {
  /** All that a variant may call it by. */
  readonly keys: readonly string[];
  readonly handle: string;
  readonly name: string;
  readonly category: string | undefined;
  readonly description: string | undefined;
}

/** What only the whole file can tell. */
export interface Relations {
  /** By key, the parents that do not stand just above their variants. */
  readonly distantParents: ReadonlyMap<string, Parent>;
  /** The SKUs that several variants have, and that so identify none. */
  readonly sharedSkus: ReadonlySet<string>;
}

/** Is shown every record in order, and remembers the last product's row. */
export class ParentFinder {
  readonly #distant: Relations["distantParents"];
  #above: Parent | undefined;

  constructor(distant: Relations["distantParents"] = new Map()) {
    this.#distant = distant;
  }

  /** A product's own row is its own parent. */
  parentOf(cells: ShopCells): Parent | undefined {
    const key = parentKeyOf(cells);
    if (key && this.#above?.keys.includes(key)) return this.#above;
    const distant = key ? this.#distant.get(key) : undefined;
    if (distant || cells.code("parent")) return distant;
    if (cells.name === "") return !key && cells.options.length > 0 ? this.#above : undefined;
    // A row whose name cannot be read may start a product, so the variants below must not take the one before it.
    this.#above = asParent(cells);
    return this.#above;
  }
}

function parentKeyOf(cells: ShopCells): string {
  return cells.code("parent").replace(/^id:\s+/, "id:") || (cells.code("handle") && `handle:${cells.code("handle")}`);
}

function asParent(cells: ShopCells): Parent | undefined {
  const { name, category } = cells;
  if (!name || cells.code("parent")) return undefined;
  const [handle, id] = [cells.code("handle"), cells.code("productId")];
  const keys = [handle && `handle:${handle}`, id && `id:${id}`, cells.code("sku") || id].filter(Boolean);
  return { keys, handle, name, category, description: cells.description };
}

/** Reads the file once, and once more if a variant stands apart from its product. */
export async function findRelations(records: () => AsyncIterable<CsvRecord>, layout: Layout): Promise<Relations> {
  const finder = new ParentFinder();
  const wanted = new Set<string>();
  const variantOfSku = new Map<string, string>();
  const sharedSkus = new Set<string>();
  let rows = 0;
  for await (const { cells: texts, fault } of records()) {
    checkRowCount(++rows);
    const cells = new ShopCells(texts, layout);
    const parent = finder.parentOf(cells);
    const [key, sku] = [parentKeyOf(cells), cells.code("sku")];
    if (key && !parent) wanted.add(detached(key));
    if (fault || !sku || cells.price === "") continue;
    const ids = [cells.code("variantId"), cells.code("productId")];
    const variant = digest(JSON.stringify([key || parent?.name, ids, cells.options]));
    if (!variantOfSku.has(sku)) variantOfSku.set(detached(sku), variant);
    else if (variantOfSku.get(sku) !== variant) sharedSkus.add(detached(sku));
  }

  const distantParents = new Map<string, Parent>();
  if (wanted.size === 0) return { distantParents, sharedSkus };
  for await (const { cells } of records()) {
    const parent = asParent(new ShopCells(cells, layout));
    for (const key of parent?.keys ?? []) {
      if (parent && wanted.delete(key)) distantParents.set(detached(key), detached(parent));
    }
  }
  return { distantParents, sharedSkus };
}
