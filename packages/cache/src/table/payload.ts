import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import { ABSENT, type Encoded, fingerprintOf } from "../coherence/entry.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { type Document, toAttributes, withoutWriteIds } from "./attributes.ts";
import { base64 } from "./keys.ts";
import { canonicalNumber, isOrdinaryNumber } from "./numbers.ts";

// Most items are cached as "=" and plain JSON, which one `JSON.parse` turns into what the reader gets. One with a
// set, binary or a number that a double would change is cached as DynamoDB's own JSON, which loses nothing.

const PLAIN = "=";

/** The same text for equal values, however their maps and sets are ordered and their numbers spelled. */
function canonical(value: AttributeValue): string {
  if (value.S !== undefined) return JSON.stringify(value.S);
  if (value.N !== undefined) return `N${canonicalNumber(value.N)}`;
  if (value.M) {
    const fields = Object.entries(value.M).map(([name, field]) => `${JSON.stringify(name)}:${canonical(field)}`);
    return `{${fields.sort()}}`;
  }
  if (value.L) return `[${value.L.map(canonical)}]`;
  if (value.B !== undefined) return `B${base64(value.B)}`;
  if (value.SS) return `SS${JSON.stringify(value.SS.toSorted())}`;
  if (value.NS) return `NS[${value.NS.map(canonicalNumber).sort()}]`;
  if (value.BS) return `BS[${value.BS.map(base64).sort()}]`;
  return JSON.stringify(value);
}

export function fingerprintItem(item: Attributes | undefined): string {
  return item ? fingerprintOf(canonical({ M: withoutWriteIds(item) })) : ABSENT.fingerprint;
}

/** A copy of `value` with each piece of binary replaced. */
function mapBinary(value: AttributeValue, convert: (binary: Uint8Array | string) => unknown): AttributeValue {
  if (value.B !== undefined) return { B: convert(value.B) as Uint8Array };
  if (value.BS) return { BS: value.BS.map(convert) as Uint8Array[] };
  if (value.L) return { L: value.L.map((element) => mapBinary(element, convert)) };
  if (!value.M) return value;
  return { M: Object.fromEntries(Object.entries(value.M).map(([name, field]) => [name, mapBinary(field, convert)])) };
}

function fitsPlainJson(value: AttributeValue): boolean {
  if (value.N !== undefined) return isOrdinaryNumber(value.N);
  if (value.M) return Object.values(value.M).every(fitsPlainJson);
  return value.L?.every(fitsPlainJson) ?? (value.S ?? value.BOOL ?? value.NULL) !== undefined;
}

function plainJson(value: AttributeValue): string {
  if (value.L) return `[${value.L.map(plainJson)}]`;
  if (!value.M) return value.N ?? JSON.stringify(value.S ?? value.BOOL ?? null);
  return `{${Object.entries(value.M).map(([name, field]) => `${JSON.stringify(name)}:${plainJson(field)}`)}}`;
}

export function toJson(item: Attributes): Attributes {
  return mapBinary({ M: item }, base64).M as Attributes;
}

export function encodeItem(item: Attributes | undefined): Encoded {
  if (!item) return ABSENT;
  const M = withoutWriteIds(item);
  const payload = fitsPlainJson({ M }) ? PLAIN + plainJson({ M }) : JSON.stringify(toJson(M));
  return { payload, fingerprint: fingerprintItem(item) };
}

/** Turns DynamoDB's JSON, as cached or as a stream delivers it, into what the SDK would return. */
export function fromJson(item: Attributes): Attributes {
  return mapBinary({ M: item }, (text) => new Uint8Array(Buffer.from(base64(text), "base64"))).M as Attributes;
}

/** Undefined for a payload that only `decodeItem` can read. */
export function decodePlain(payload: string): Document | undefined {
  return payload.startsWith(PLAIN) ? JSON.parse(payload.slice(PLAIN.length)) : undefined;
}

export function decodeItem(payload: string): Attributes {
  const plain = decodePlain(payload);
  if (plain) return toAttributes(plain);
  const item: Attributes = JSON.parse(payload);
  return payload.includes('{"B') ? fromJson(item) : item;
}
