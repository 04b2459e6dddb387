// A file's stock is a count from the day that it was made. These rules keep it from undoing the sales since.
import * as z from "zod";
import { type Item, toProduct } from "../../functions/src/index.ts";
import type { ProductRow } from "./check-row.ts";

export interface StockRules {
  /** A counter holds the product's stock. */
  readonly counted: boolean;
  readonly overwrite: boolean;
}

/** Why the product keeps its stock although the row has another, or undefined if the row's stock is written. */
export function reasonToKeepStock(
  row: ProductRow,
  current: Item,
  { counted, overwrite }: StockRules,
): string | undefined {
  if (counted) return "has reservations or segments";
  // A row that holds nothing but a stock was written to set it.
  if (overwrite || Object.keys(row.fields).length === 1) return undefined;

  const fix = "Pass --overwrite-stock if the file's is right";
  if (row.updateTime) {
    return hasChangedSince(current, row.updateTime) ? `has changed since the row was exported. ${fix}` : undefined;
  }
  const repeatsLastImport = String(current.importedStock) === String(row.fields.stock);
  return repeatsLastImport ? `has changed since an import set it to ${row.fields.stock}. ${fix}` : undefined;
}

const Instant = z.iso.datetime({ offset: true });

/** A time that a spreadsheet has rewritten has lost its zone, and so proves nothing. */
function hasChangedSince(current: Item, exportedVersion: unknown): boolean {
  const time = Instant.safeParse(exportedVersion);
  return !time.success || Date.parse(toProduct(current).updateTime ?? "") > Date.parse(time.data);
}
