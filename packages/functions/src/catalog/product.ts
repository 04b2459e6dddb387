import { hash } from "node:crypto";
import { listedAt } from "./list-index.ts";

export const ID_PATTERN = /^[A-Za-z0-9][\w.-]{0,63}$/;

/** What a product cannot do without, besides its id. */
export const REQUIRED = ["name", "price", "stock"] as const;
export const ID_RULE = 'must be 1 to 64 letters, digits, ".", "_" or "-", starting with a letter or digit';

/** An item of the products table. Anyone may write there, so nothing is assumed of its attributes. */
export type Item = Record<string, unknown>;

/** A field is missing where an outside writer left it out or gave it a type that it cannot have. */
export interface Product {
  id: string;
  name?: string;
  price?: string;
  stock?: number;
  category?: string;
  description?: string;
  createTime?: string;
  updateTime?: string;
}

export function missing(id: string): string {
  return `No product has the id "${id}"`;
}

/** The counter that the item names. With the id in its name, a copied item has its own. */
export function counterOf({ id, stockCounter }: Item): string | undefined {
  return typeof stockCounter === "string" ? `${id}/${stockCounter}` : undefined;
}

/** The attributes from which `counterOf` gives this name. */
export function namingCounter(name: string): { id: string; stockCounter: string } {
  const slash = name.indexOf("/");
  return slash < 0 ? { id: name, stockCounter: "" } : { id: name.slice(0, slash), stockCounter: name.slice(slash + 1) };
}

export function toProduct(item: Item): Product {
  const stock = decimal(item.stock);
  return {
    id: String(item.id),
    name: text(item.name),
    // Padded but never rounded: a price stored with three decimals is shown with three.
    price: decimal(item.price)
      ?.replace(/^-?\d+$/, "$&.00")
      .replace(/\.\d$/, "$&0"),
    stock: stock === undefined ? undefined : Number(stock),
    category: text(item.category),
    description: text(item.description),
    createTime: text(item.createTime),
    updateTime: listedAt(item) ?? text(item.updateTime),
  };
}

/** A digest of the product as its writer left it. Giving it a place in the list afterwards does not change this. */
export function revisionOf(item: Item): string {
  return digest(JSON.stringify({ ...toProduct(item), updateTime: text(item.updateTime) }));
}

export function digest(content: string): string {
  return hash("sha256", content, "base64url").slice(0, 16);
}

function text(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

/** A number comes as a number, a bigint or the SDK's NumberValue, and each prints its exact digits. */
function decimal(value: unknown): string | undefined {
  const isNumberValue = typeof value === "object" && value !== null && "toAttributeValue" in value;
  if (typeof value === "object" && !isNumberValue) return undefined;
  const digits = String(value).trim();
  return /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(digits) ? digits : undefined;
}
