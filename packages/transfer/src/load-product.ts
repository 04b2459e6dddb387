import { GetItemCommand } from "@aws-sdk/client-dynamodb";
import { UnstaleError } from "unstale";
import type { Stage } from "../../cli/src/index.ts";
import type { Catalog } from "../../functions/src/index.ts";
import {
  type ChooseFields,
  counterOf,
  type Fields,
  type Item,
  listAttributes,
  listCategoryOf,
  listedAt,
  missing,
  saveProduct,
  toItem,
  toProduct,
} from "../../functions/src/index.ts";
import type { ProductRow } from "./check-row.ts";
import { productsTableOf } from "./job.ts";
import { mustNoteStock, reasonToKeepStock, type StockRules } from "./stock-rule.ts";

/** A stock that is missing is 0. */
export const NEEDED_TO_CREATE = ["name", "price"] as const;

export interface Outcome {
  readonly kind: "created" | "updated" | "unchanged" | "repeated" | "skipped" | "refused";
  /** Why it was refused. */
  readonly cause?: string;
  /** Why the row's stock was not written, although it differs. */
  readonly stockKept?: string;
  readonly stockReplaced?: boolean;
}

/** Throws only for a fault that other rows would meet too. */
export type LoadProduct = (row: ProductRow) => Promise<Outcome>;

/** `importedStock` is no field of the API. It lets a later import see that a row's stock is old news. */
type Changes = Fields & { importedStock?: number };

/** Whether the item has its place in the list, and in its category's. */
function isListed(item: Item): boolean {
  const time = listedAt(item);
  if (time === undefined || item.listCategory !== listCategoryOf(item.category)) return false;
  return item.listShard === listAttributes(String(item.id), time).listShard;
}

/** What the row does to the product as it is now. */
function plan(row: ProductRow, current: Item | undefined, rules: StockRules): Outcome & { changes: Changes } {
  const { id, fields } = row;
  const { stock, ...others } = fields;
  const withStock = stock === undefined ? others : { ...fields, importedStock: stock };
  if (!current) {
    const absent = NEEDED_TO_CREATE.filter((field) => fields[field] === undefined);
    if (absent.length === 0) return { kind: "created", changes: { stock: 0, ...withStock } };
    return { kind: "refused", cause: `${missing(id)}, and making one also takes ${absent.join(" and ")}`, changes: {} };
  }

  const product = toProduct(current);
  const stockDiffers = stock !== undefined && stock !== product.stock;
  const stockKept = stockDiffers ? reasonToKeepStock(row, current, rules) : undefined;
  const stockReplaced = stockDiffers && !stockKept;
  const stored: Item = { ...product, price: product.price && Number(product.price) };
  const othersSame = Object.entries(others).every(([field, value]) => (value ?? undefined) === stored[field]);
  const kind = othersSame && !stockReplaced && isListed(current) ? "unchanged" : "updated";
  return { kind, stockKept, stockReplaced, changes: stockKept ? others : withStock };
}

/** Its writes skip the lease wait, so the caller waits once for them all. */
export function writeTo(catalog: Catalog, overwriteStock: boolean): LoadProduct {
  const holdBack = new Error("not written");
  return async (row) => {
    let outcome: Outcome = { kind: "unchanged" };
    let onlyNotesStock = false;
    const choose: ChooseFields = (current, counted) => {
      const rules = { counted, overwrite: overwriteStock };
      const planned = plan(row, current, rules);
      outcome = planned;
      onlyNotesStock = planned.kind === "unchanged" && mustNoteStock(row, current as Item, rules);
      if (planned.kind === "unchanged" || planned.kind === "refused") throw holdBack;
      return planned.changes;
    };
    try {
      await saveProduct(catalog, row.id, choose, { wait: false }).catch(async (error: unknown) => {
        if (error !== holdBack) throw error;
        if (onlyNotesStock) await noteStock(catalog, row);
      });
    } catch (error) {
      if (isAboutOneItem(error)) return { kind: "refused", cause: error.message };
      throw error;
    }
    return outcome;
  };
}

/** No field changes, so the product keeps its `updateTime` and its `ETag`. */
async function noteStock({ products }: Catalog, { id, fields }: ProductRow): Promise<void> {
  const exists = (current: Item | undefined) => current !== undefined;
  await products
    .update({ id }, { importedStock: fields.stock }, { if: exists, wait: false })
    .catch((error: unknown) => {
      if (!(error instanceof UnstaleError && error.code === "CONDITION_FAILED")) throw error;
    });
}

export function previewOn(stage: Stage, overwriteStock: boolean): LoadProduct {
  return async (row) => {
    const read = new GetItemCommand({
      TableName: productsTableOf(stage),
      Key: { id: { S: row.id } },
      ConsistentRead: true,
    });
    const { Item } = await stage.dynamo.send(read);
    const current = Item && toItem(Item);
    return plan(row, current, { counted: counterOf(current ?? {}) !== undefined, overwrite: overwriteStock });
  };
}

/** Stopping for these would stop every resumed run at the same row. */
function isAboutOneItem(error: unknown): error is Error {
  if (!(error instanceof UnstaleError) || error.written !== "no") return false;
  return error.code === "CONTENDED" || (error.code === "TABLE_REJECTED" && /item size/i.test(error.message));
}
