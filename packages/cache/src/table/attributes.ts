import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { andThen, type Eventually } from "../eventually.ts";
import { builtInOf, lossIn } from "../read/losses.ts";
import { canonicalNumber, isOrdinaryNumber } from "./numbers.ts";

// Between DynamoDB's attributes and plain values. The SDK's `marshall` drops or alters what it cannot store, and
// refuses a field named "constructor", so only the way out is the SDK's.

export type Document = Record<string, unknown>;
type Sdk = typeof import("@aws-sdk/util-dynamodb");

/** Where an item records the ids of its latest writes. Readers never see it. */
export const WRITE_IDS = "_unstale";
const PROTO = "__proto__";
const MAX_DEPTH = 32;

let sdk: Sdk | undefined;

/** Also without an attribute named `__proto__`, if the SDK has returned its name with no value. */
export function withoutWriteIds({ [WRITE_IDS]: _, ...item }: Attributes): Attributes {
  if (item[PROTO] === undefined) delete item[PROTO];
  return item;
}

/** As the document client does, except that a decimal is never rounded. */
function exactNumber(text: string, { NumberValueImpl }: Sdk): unknown {
  const number = Number(text);
  if (isOrdinaryNumber(text)) return number;
  const canonical = canonicalNumber(text) as string;
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER && canonicalNumber(String(number)) === canonical) return number;
  return canonical.includes(".") ? NumberValueImpl.from(canonical) : BigInt(canonical);
}

/** Imports the SDK when first called, so that loaders and most Redis hits never load it. */
export function withSdk<T>(work: (loaded: Sdk) => T): Eventually<T> {
  return andThen(sdk ?? import("@aws-sdk/util-dynamodb"), (loaded) => {
    sdk = loaded;
    return work(loaded);
  });
}

export function toDocument(item: Attributes): Eventually<Document> {
  return withSdk((loaded) =>
    loaded.unmarshall(withoutWriteIds(item), { wrapNumbers: (text) => exactNumber(text, loaded) as number }),
  );
}

/** Throws `INVALID_ITEM` unless `value` is an item, or changes to one, that would be read back as it was written. */
export function checkDocument(value: unknown): asserts value is Document {
  const isObject = typeof value === "object" && value !== null;
  const problem = isObject ? (lossIn(value) ?? builtInOf(value)) : String(value === null ? value : typeof value);
  if (problem !== "Object") throw new UnstaleError("INVALID_ITEM", `expected an object of attributes; got ${problem}`);
  if (Object.hasOwn(value as Document, PROTO))
    throw new UnstaleError(
      "INVALID_ITEM",
      `an attribute cannot be named ${PROTO}, since the SDK does not read it back`,
    );
  for (const [name, attribute] of Object.entries(value as Document)) {
    const unfit = attribute === undefined ? undefined : unfitIn(attribute, 1);
    if (unfit) throw new UnstaleError("INVALID_ITEM", `attribute "${name}" holds ${unfit}, which a table cannot store`);
  }
}

/** A checked copy, which nothing that the caller does later can change. */
export function copyOfDocument(value: unknown): Document {
  checkDocument(value);
  return copyOf(value) as Document;
}

export function copyOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null || isNumberValue(value)) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  if (ArrayBuffer.isView(value)) return Uint8Array.prototype.slice.call(value);
  if (Symbol.iterator in value) return new Set(Array.from(value as Set<unknown>, copyOf));
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, copyOf(field)]));
}

/** Describes the first thing in `value` that would not come back from a table. */
function unfitIn(value: unknown, depth: number): string | undefined {
  if (depth > MAX_DEPTH) return `a cycle, or nesting over ${MAX_DEPTH} deep`;
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    return "NaN, an infinity or a number too large to be exact";
  }
  if (value === undefined) return "undefined, or a gap, in a list or set";
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (typeof value !== "object" || value === null || isNumberValue(value)) return undefined;
  const [builtIn, loss] = [builtInOf(value), lossIn(value)];
  if (loss || builtIn === "Uint8Array") return loss;
  if (!["Object", "Array", "Set"].includes(builtIn)) return `a ${builtIn}`;
  if (Object.hasOwn(value, PROTO)) return `a field named ${PROTO}`;
  const members = builtIn === "Object" ? fieldsOf(value).map(([, field]) => field) : (value as Iterable<unknown>);
  for (const member of members) {
    const unfit = unfitIn(member, depth + 1);
    if (unfit) return unfit;
  }
  if (builtIn !== "Set") return undefined;
  const types = new Set(Array.from(members, (member) => Object.keys(attributeOf(member))[0]));
  return /^[SNB]$/.test([...types].join()) ? undefined : "a set that is empty, or not all strings, numbers or binary";
}

/** By its method, since each copy of the SDK has a class of its own. */
export function isNumberValue(value: object): value is { toAttributeValue(): AttributeValue } {
  return "toAttributeValue" in value && typeof value.toAttributeValue === "function";
}

/** A field that is undefined counts as absent. */
export function fieldsOf(document: object): [string, unknown][] {
  return Object.entries(document).filter(([, field]) => field !== undefined);
}

function attributeOf(value: unknown): AttributeValue {
  if (typeof value === "string") return { S: value };
  if (typeof value === "number" || typeof value === "bigint") return { N: String(value) };
  if (typeof value === "boolean") return { BOOL: value };
  if (typeof value !== "object" || value === null) return { NULL: true };
  if (Array.isArray(value)) return { L: value.map(attributeOf) };
  if (ArrayBuffer.isView(value)) return { B: value as Uint8Array };
  if (isNumberValue(value)) return value.toAttributeValue();
  if (!(Symbol.iterator in value)) return { M: toAttributes(value as Document) };
  const members = Array.from(value as Set<unknown>, attributeOf);
  const [type] = Object.keys(members[0] as AttributeValue) as ["S" | "N" | "B"];
  return { [`${type}S`]: members.map((member) => member[type]) } as unknown as AttributeValue;
}

/** For what `checkDocument` has passed, or what was once an item. */
export function toAttributes(document: Document): Attributes {
  return Object.fromEntries(fieldsOf(document).map(([name, field]) => [name, attributeOf(field)]));
}
