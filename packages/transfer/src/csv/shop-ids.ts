// An id depends on what the row says and not on its place, so that the next export finds the same product.
import { hash } from "node:crypto";
import { ID_PATTERN } from "../../../functions/src/index.ts";
import { isDamagedId } from "../cells.ts";
import type { ShopCells } from "./shop-cells.ts";
import type { Parent } from "./variants.ts";

const HASH_LENGTH = 12;
const READABLE_LENGTH = 50;

interface Id {
  readonly id: string;
  /** What the operator should know of it. */
  readonly remark?: string;
}

export function idOf(cells: ShopCells, parent: Parent | undefined, sharedSkus: ReadonlySet<string>): Id {
  const sku = cells.code("sku");
  if (sku && (!sharedSkus.has(sku) || isDamagedId(sku))) return idFrom(sku);
  const other = idWithoutSku(cells, parent);
  if (!other) return idFrom(sku);
  return sku ? { ...other, remark: "The SKU is shared with other rows, so it is not the id." } : other;
}

function idWithoutSku(cells: ShopCells, parent: Parent | undefined): Id | undefined {
  const { options } = cells;
  if (cells.code("variantId")) return idFrom(cells.code("variantId"));
  const product = cells.code("productId") || cells.code("handle") || parent?.handle;
  if (product) return idFrom(product, options);

  // A name and numbers alone are as likely a sheet's totals, and a SKU on two plain rows is a mistake.
  const isListing = !cells.code("sku") && (cells.description || cells.text("variantName"));
  const name = parent?.name ?? cells.name;
  if (!name || !(isListing || options.length > 0)) return undefined;
  return { ...idFrom(name, options), remark: "The id is made from the name, so a new name will make a new product." };
}

function idFrom(code: string, options: readonly string[] = []): Id {
  // These are left for the row's check to refuse.
  if (!code || isDamagedId(code)) return { id: code };
  const text = [code, ...options.map((option) => option.toLowerCase().replace(/\s+/g, "-"))].join("_").normalize();
  if (ID_PATTERN.test(text)) return { id: text };

  // The hash keeps A/1 apart from A-1, and one name in another script from the next.
  const words =
    text
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .match(/[A-Za-z\d][\w.]*/g) ?? [];
  const parts = [words.join("-").slice(0, READABLE_LENGTH), hash("sha256", text).slice(0, HASH_LENGTH)];
  return { id: parts.filter(Boolean).join("-"), remark: "The id is respelt with a hash, to fit the rule for ids." };
}
