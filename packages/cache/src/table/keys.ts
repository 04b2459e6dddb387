import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import { check } from "../checks.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { isKeyValue } from "./key-values.ts";
import { canonicalNumber, isOrdinaryNumber } from "./numbers.ts";

// An id is a key as text: equal keys have one id, and no two keys share one. A lone string is its own id. Any other key
// is "[" and then each attribute, in the order of their names, as type, length, ":" and text: "[S4:shopN2:17".

const MAX_BYTES = [2048, 1024] as const;
const MAX_DIGITS = 38;

interface Part {
  readonly type: "S" | "N" | "B";
  readonly text: string;
}

export function base64(bytes: Uint8Array | string): string {
  // Stream records and cached payloads hold binary as base64 already.
  return typeof bytes === "string"
    ? bytes
    : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}

function invalid(name: string, problem: string): UnstaleError {
  return new UnstaleError("INVALID_KEY", `key attribute "${name}" ${problem}`);
}

function numberPart(name: string, value: unknown): Part {
  const text = canonicalNumber(String(value));
  if (text === undefined) throw invalid(name, "is not a finite number");
  return { type: "N", text };
}

function partOfValue(name: string, value: unknown): Part {
  if (typeof value === "string") return { type: "S", text: value };
  if (Number.isSafeInteger(value)) return { type: "N", text: String(value) };
  if (typeof value === "number" && Number.isInteger(value))
    throw invalid(name, "is too large to be exact; use a bigint");
  if (value instanceof Uint8Array) return { type: "B", text: base64(value) };
  if (value === undefined || value === null) throw invalid(name, "is missing");
  if (typeof value === "number" || typeof value === "bigint" || "toAttributeValue" in Object(value)) {
    return numberPart(name, value);
  }
  throw invalid(name, "must be a string, a number, a bigint or a Uint8Array");
}

function partOfAttribute(name: string, attribute: AttributeValue | undefined): Part {
  if (typeof attribute?.S === "string") return { type: "S", text: attribute.S };
  if (attribute?.N !== undefined) return numberPart(name, attribute.N);
  if (attribute?.B !== undefined) return { type: "B", text: base64(attribute.B) };
  throw invalid(name, attribute ? "must be a string, a number or binary" : "is missing");
}

function join(parts: readonly Part[]): string {
  const [only] = parts;
  if (parts.length === 1 && only?.type === "S" && !only.text.startsWith("[")) return only.text;
  let id = "[";
  for (const { type, text } of parts) id += `${type}${text.length}:${text}`;
  return id;
}

function split(id: string): Part[] {
  if (!id.startsWith("[")) return [{ type: "S", text: id }];
  const parts: Part[] = [];
  for (let at = 1; at < id.length; ) {
    const start = id.indexOf(":", at) + 1;
    const end = start + Number(id.slice(at + 1, start - 1));
    parts.push({ type: id[at] as Part["type"], text: id.slice(start, end) });
    at = start > 0 ? end : id.length;
  }
  return parts;
}

/** The id of the key made of just these attributes of `item`. */
export function idOfAttributes(item: Attributes, sortedNames: readonly string[]): string {
  return join(sortedNames.map((name) => partOfAttribute(name, item[name])));
}

/** A number that a double would change is a bigint or, with a fraction, text. */
function plainValue({ type, text }: Part): unknown {
  if (type !== "N") return type === "B" ? new Uint8Array(Buffer.from(text, "base64")) : text;
  return isOrdinaryNumber(text) ? Number(text) : text.includes(".") ? text : BigInt(text);
}

/** Those of these attributes that `item` has as proper key attributes, as their user would write them. */
export function plainKeyOf(item: Attributes, names: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(
    names.filter((name) => isKeyValue(item[name])).map((name) => [name, plainValue(partOfAttribute(name, item[name]))]),
  );
}

/** The text of an id's first attribute, which in most tables says what kind of item it names. */
export function nameInId(id: string): string {
  return id.startsWith("[") ? id.slice(id.indexOf(":") + 1) : id;
}

/** Turns one table's keys into ids and back. */
export class Keys {
  /** The partition key, then the sort key if there is one. */
  readonly names: readonly string[];
  readonly #sorted: readonly string[];
  readonly #onlyName: string | undefined;

  constructor(names: readonly string[]) {
    check(
      Array.isArray(names) &&
        (names.length === 1 || (names.length === 2 && names[0] !== names[1])) &&
        names.every((name) => typeof name === "string" && name !== ""),
      'key must name the partition key and, if there is one, the sort key: ["id"] or ["pk", "sk"]',
    );
    this.names = [...names];
    this.#sorted = names.toSorted();
    this.#onlyName = names.length === 1 ? names[0] : undefined;
  }

  /** Other attributes are ignored, so an item can stand for its key. */
  idOf(key: unknown): string {
    if (typeof key !== "object" || key === null) {
      throw new UnstaleError(
        "INVALID_KEY",
        `a key must be an object such as { ${this.names.join(", ")} }; got ${typeof key}`,
      );
    }
    const values = key as Record<string, unknown>;
    const only = this.#onlyName === undefined ? undefined : values[this.#onlyName];
    if (typeof only === "string" && only[0] !== "[") return only;
    return join(this.#sorted.map((name) => partOfValue(name, values[name])));
  }

  /** Makes a scan return only the key. */
  get projection(): { ProjectionExpression: string; ExpressionAttributeNames: Record<string, string> } {
    const names = Object.fromEntries(this.names.map((name, i) => [`#${i}`, name]));
    return { ProjectionExpression: Object.keys(names).join(","), ExpressionAttributeNames: names };
  }

  idOfItem(item: Attributes): string {
    return idOfAttributes(item, this.#sorted);
  }

  /** Refuses what DynamoDB would, before it can fail the batch that it is in. */
  check(id: string): void {
    for (const [i, { type, text }] of split(id).entries()) {
      const name = this.#sorted[i] as string;
      const maxBytes = MAX_BYTES[this.names.indexOf(name)] as number;
      const bytes = Buffer.byteLength(text, type === "B" ? "base64" : "utf8");
      if (bytes === 0 || bytes > maxBytes) throw invalid(name, `must be 1 to ${maxBytes} bytes; got ${bytes}`);
      if (!text.isWellFormed()) throw invalid(name, "is not valid Unicode");
      if (type === "N" && (/[1-9](\d*[1-9])?/.exec(text.replace(".", ""))?.[0].length ?? 0) > MAX_DIGITS) {
        throw invalid(name, `has more than ${MAX_DIGITS} digits`);
      }
    }
  }

  /** A key as its user would write it. */
  valuesOf(id: string): Record<string, unknown> {
    return Object.fromEntries(split(id).map((part, i) => [this.#sorted[i], plainValue(part)]));
  }

  attributesOf(id: string): Attributes {
    return Object.fromEntries(
      split(id).map(({ type, text }, i) => [
        this.#sorted[i],
        { [type]: type === "B" ? Buffer.from(text, "base64") : text },
      ]),
    );
  }
}
