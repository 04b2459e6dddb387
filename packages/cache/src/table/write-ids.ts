import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { WRITE_IDS } from "./attributes.ts";
import { fingerprintItem } from "./payload.ts";

// An item lists its latest writes, newest first, so that a writer whose reply was lost can see what became of its
// write even after others have written. A short list ends with what was there before the first: nothing, or an item
// from elsewhere.

const KEPT = 8;
const ID_CHARS = 10;
const NOTHING = "-";
const ELSEWHERE = "?";

export function newWriteId(token: string): string {
  return token.slice(0, ID_CHARS);
}

function historyOf(item: Attributes | undefined): string[] {
  return item ? (item[WRITE_IDS]?.S?.split(" ") ?? [ELSEWHERE]) : [NOTHING];
}

export function historyAfter(base: Attributes | undefined, writeId: string): AttributeValue {
  return { S: [writeId, ...historyOf(base)].slice(0, KEPT).join(" ") };
}

export function wasWrittenBy(item: Attributes | undefined, writeId: string): boolean {
  return historyOf(item).includes(writeId);
}

export function sameHistory(a: Attributes | undefined, b: Attributes | undefined): boolean {
  return historyOf(a)[0] === historyOf(b)[0];
}

export function hasWriteIds(item: Attributes | undefined): boolean {
  return item?.[WRITE_IDS] !== undefined;
}

/**
 * Whether `current` accounts for every write since `base`. If so, a write that it does not list was not applied.
 * Absence, or an item from elsewhere, can come about again, and then no list shows what happened in between.
 */
export function descendsFrom(current: Attributes | undefined, base: Attributes | undefined): boolean {
  if (hasWriteIds(base)) return wasWrittenBy(current, historyOf(base)[0] as string);
  return base !== undefined && !hasWriteIds(current) && fingerprintItem(current) === fingerprintItem(base);
}

export function wasDeletedSince(current: Attributes | undefined, base: Attributes | undefined): boolean {
  return !descendsFrom(current, base) && historyOf(current).includes(NOTHING);
}
