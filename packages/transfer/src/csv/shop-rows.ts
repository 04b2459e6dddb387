// Makes one product of each priced row in a shop's export.
import { type Row, shown } from "../row.ts";
import { excludesTax } from "./headings.ts";
import type { Layout } from "./layout.ts";
import type { CsvRecord } from "./records.ts";
import { ShopCells } from "./shop-cells.ts";
import { idOf } from "./shop-ids.ts";
import { type Parent, ParentFinder, type Relations } from "./variants.ts";

/** The API's limits. */
const MAX_LENGTHS = { name: 200, category: 100, description: 8000 } as const;
const VARIANT_ROLES = ["handle", "parent", "options", "variantName"] as const;
const UNCOUNTED_STOCK = /^(in[ _]?stock|unlimited|parent|not stocked)$/i;
const NO_STOCK = /^(out[ _]?of[ _]?stock|'?-\d+(\.0+)?)$/i;
/** As in BigCommerce's older export. */
const PRICE_RULE = /^\[(FIXED|ADD|REMOVE)\]/;
/** With three decimals, the mark could be one of thousands. */
const FRACTION_OF_A_CENT = /^(\d{1,8})([.,])(\d\d)(?!0+$)(\d)\d+$/;
const HIDDEN = /^(draft|archived|proposed|rejected|false|no|0|'?-1)$/i;

/** The function that it returns must be given every record, in order. */
export function shopRowReader(layout: Layout, relations: Relations): (record: CsvRecord) => Row {
  const finder = new ParentFinder(relations.distantParents);
  const isNet = layout.columns.price.some((column) => excludesTax(layout.headings[column] ?? ""));
  let skuAbove = "";
  return ({ line, cells: texts, fault }) => {
    const cells = new ShopCells(texts, layout);
    const parent = finder.parentOf(cells);
    if (fault) return { line, values: {}, fault };
    const reason = reasonToSkip(cells, layout, skuAbove);
    skuAbove = cells.code("sku");
    if (reason) return { line, values: {}, skipped: true, remarks: [reason] };
    const product = cells.code("parent") || cells.code("handle");
    if (product && cells.name === "" && !parent) {
      return { line, values: {}, fault: `has no name, and no other row gives one to its product ${shown(product)}` };
    }

    const { id, remark } = idOf(cells, parent, relations.sharedSkus);
    const remarks = [...(remark ? [remark] : []), ...remarksOn(cells, layout)];
    const values: Record<string, string | undefined> = {
      id,
      name: nameOf(cells, parent),
      price: isNet ? roundedPrice(cells, remarks) : cells.price,
      stock: stockOf(cells, remarks),
      category: cells.category === "" && parent ? parent.category : cells.category,
      description: cells.description === "" && parent ? parent.description : cells.description,
      updateTime: cells.text("updateTime"),
    };
    for (const [field, maxLength] of Object.entries(MAX_LENGTHS)) {
      const text = values[field] ?? "";
      if (text.length <= maxLength) continue;
      values[field] = `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, "")}…`;
      remarks.push(`The ${field} is cut to ${maxLength} characters.`);
    }
    return { line, values, remarks, currency: cells.text("currency") };
  };
}

function reasonToSkip(cells: ShopCells, { columns }: Layout, skuAbove: string): string | undefined {
  const { price, kind } = cells;
  const onlyGroups = "Skipped, as only adding an image or grouping variants.";
  // A group's price of zero stands for "that of its members".
  if (kind === "group" && price !== undefined && !cells.hasAmount("price")) return onlyGroups;
  if (cells.text("storeView") && skuAbove && cells.code("sku") === skuAbove) {
    return "Skipped, as repeating the product above for one store view.";
  }
  if (PRICE_RULE.test(price ?? "")) return "Skipped, as a rule that changes another row's price.";
  if (price) return undefined;
  const namesNothing = !cells.name && !cells.code("sku") && !cells.text("stock") && cells.options.length === 0;
  if (namesNothing) return onlyGroups;
  // In a plain list, a blank price is a mistake, and the row is refused.
  const hasVariants = kind !== undefined || VARIANT_ROLES.some((role) => columns[role].length > 0);
  return price === "" && hasVariants ? "Skipped, as having no price." : undefined;
}

function nameOf(cells: ShopCells, parent: Parent | undefined): string | undefined {
  const { name, options } = cells;
  const productName = name || parent?.name;
  if (!productName) return name;
  const namesItsOptions = cells.code("parent") && productName !== parent?.name;
  return options.length === 0 || namesItsOptions ? productName : `${productName} - ${options.join(" / ")}`;
}

/** A shop works a price without tax out from the one with it, and exports the quotient, such as 16.583333. */
function roundedPrice({ price }: ShopCells, remarks: string[]): string | undefined {
  const [, whole, mark = "", hundredths, next] = FRACTION_OF_A_CENT.exec(price ?? "") ?? [];
  const cents = Number(`${whole}${hundredths}`) + (Number(next) >= 5 ? 1 : 0);
  // What would become free is left for the row's check to refuse.
  if (!whole || cents === 0) return price;
  remarks.push("The price without tax is rounded to two decimals.");
  return (cents / 100).toFixed(2).replace(".", mark);
}

function stockOf(cells: ShopCells, remarks: string[]): string | undefined {
  const stock = cells.text("stock");
  if (UNCOUNTED_STOCK.test(stock ?? "")) {
    remarks.push("The stock is no number, and counts as blank.");
    return "";
  }
  if (!NO_STOCK.test(stock ?? "")) return stock;
  remarks.push("The stock is sold out or below zero, and counts as 0.");
  return "0";
}

function remarksOn(cells: ShopCells, { columns, headings }: Layout): string[] {
  const remarks: string[] = [];
  const [salePrice] = columns.salePrice;
  if (salePrice !== columns.price[0] && cells.hasAmount("salePrice")) {
    const option = `--column price=${shown(headings[salePrice ?? -1])}`;
    remarks.push(`The regular price is loaded, not the sale price. For that, pass ${option}.`);
  }
  if (cells.hasAmount("discount")) remarks.push("The price is loaded without its discount.");
  if (HIDDEN.test(cells.text("status") ?? "")) remarks.push("Not published in the shop, but loaded like any other.");
  return remarks;
}
