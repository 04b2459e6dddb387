import { isDate } from "node:util/types";
import { UnstaleError } from "../errors.ts";
import { lossIn } from "./losses.ts";

// Readers share one cached value, so none of them may change it. Objects and arrays are frozen. Dates, maps, sets and
// binary cannot be, so each reader gets its own copy of those, and of the containers that lead to them.

const MAX_DEPTH = 200;
const PLAIN_OBJECT_BYTES = 48;
const OTHER_OBJECT_BYTES = 200;
const SLOT_BYTES = 16;
const needsCopy = new WeakSet<object>();

function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  // A DynamoDB `NumberValue` is one string in a class.
  return prototype === Object.prototype || prototype === null || Array.isArray(value) || "toAttributeValue" in value;
}

function childrenOf(value: object): Iterable<unknown> {
  if (value instanceof Set) return value;
  if (value instanceof Map) return [...value].flat();
  if (isDate(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView))) return [];
  throw new UnstaleError(
    "UNSUPPORTED_VALUE",
    `a ${value.constructor?.name} cannot be cached; use plain objects, arrays, primitives, dates, maps, sets or typed arrays`,
  );
}

/** Makes `value` safe to `share`. Returns roughly the heap that its objects take beyond their text. */
export function seal(value: unknown, depth = 0): number {
  if (typeof value !== "object" || value === null) return 0;
  if (depth > MAX_DEPTH) {
    throw new UnstaleError(
      "UNSUPPORTED_VALUE",
      `a value that contains itself or nests over ${MAX_DEPTH} deep cannot be cached`,
    );
  }
  let frozen = isPlain(value);
  let bytes = frozen ? PLAIN_OBJECT_BYTES : OTHER_OBJECT_BYTES;
  for (const child of frozen ? Object.values(Object.freeze(value)) : childrenOf(value)) {
    bytes += SLOT_BYTES;
    if (typeof child !== "object") continue;
    bytes += seal(child, depth + 1);
    frozen &&= isShareable(child);
  }
  if (frozen) return bytes;
  // A schema may return anything, and each reader's copy must be the same as that.
  const loss = lossIn(value);
  if (loss) throw new UnstaleError("UNSUPPORTED_VALUE", `${loss} cannot be cached`);
  needsCopy.add(value);
  return bytes;
}

export function isShareable(value: unknown): boolean {
  return !needsCopy.has(value as object);
}

export function share<T>(value: T): T {
  return isShareable(value) ? value : (copy(value as object) as T);
}

function copy(value: object): object {
  if (isDate(value)) return new Date(value);
  if (value instanceof Set) return new Set([...value].map(share));
  if (value instanceof Map) return new Map([...value].map(([key, child]) => [share(key), share(child)]));
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if (ArrayBuffer.isView(value)) return (value as Uint8Array).slice();
  if (Array.isArray(value)) return Object.freeze(value.map(share));
  const fields: Record<string, unknown> = { ...value };
  for (const name in fields) fields[name] = share(fields[name]);
  if (Object.getPrototypeOf(value) === null) Object.setPrototypeOf(fields, null);
  return Object.freeze(fields);
}
