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
  if (overwrite || holdsOnlyStock(row)) return undefined;

  const fix = "Pass --overwrite-stock if the file's is right";
  if (row.updateTime) {
    return hasChangedSince(current, row.updateTime) ? `has changed since the row was exported. ${fix}` : undefined;
  }
  return repeatsLastImport(row, current)
    ? `has changed since an import set it to ${row.fields.stock}. ${fix}`
    : undefined;
}

/** Whether a row that changes nothing would undo a sale if it were loaded again later, unless its stock is noted now. */
export function mustNoteStock(row: ProductRow, current: Item, { counted }: StockRules): boolean {
  if (counted || row.updateTime || row.fields.stock === undefined) return false;
  return !holdsOnlyStock(row) && !repeatsLastImport(row, current);
}

/** Such a row was written to set the stock. */
function holdsOnlyStock({ fields }: ProductRow): boolean {
  return Object.keys(fields).length === 1;
}

function repeatsLastImport({ fields }: ProductRow, { importedStock }: Item): boolean {
  return String(importedStock) === String(fields.stock);
}

const Instant = z.iso.datetime({ offset: true });

/** A time that a spreadsheet has rewritten has lost its zone, and so proves nothing. */
function hasChangedSince(current: Item, exportedVersion: unknown): boolean {
  const time = Instant.safeParse(exportedVersion);
  return !time.success || Date.parse(toProduct(current).updateTime ?? "") > Date.parse(time.data);
}
