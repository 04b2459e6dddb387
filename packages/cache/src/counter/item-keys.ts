import type { Attributes } from "../dynamo/ports.ts";
import { supportTable } from "../wiring.ts";

export const ID = supportTable.partitionKey;

/** "key" is the record of a reservation, and "addition" that of an addition. */
type Kind = "segment" | "key" | "addition" | "cleanup";

/** The key of one of a counter's items. As JSON, no name or key can run into another. */
export function keyOf(counter: string, kind: Kind, which: string | number): Attributes {
  return { [ID]: { S: JSON.stringify([counter, kind, which]) } };
}

const ID_PARTS = /^\[("(?:[^"\\]|\\.)*"),"(\w+)",("(?:[^"\\]|\\.)*"|\d+)\]$/;

/** The reverse of `keyOf`. Undefined for an item that is no counter's. */
export function parseKey(item: Attributes | undefined): { counter: string; kind: string; which: string } | undefined {
  const [id, counter = "", kind = "", which = ""] = ID_PARTS.exec(item?.[ID]?.S ?? "") ?? [];
  return id ? { counter: JSON.parse(counter), kind, which: String(JSON.parse(which)) } : undefined;
}

export function number(value: number): { N: string } {
  return { N: String(value) };
}
