import { convertToAttr, NumberValueImpl, unmarshall } from "@aws-sdk/util-dynamodb";
import type { Attributes } from "../aws/ports.ts";
import { UnstaleError } from "../errors.ts";
import { canonicalNumber, isOrdinaryNumber } from "./numbers.ts";
import { WRITE_IDS, withoutWriteIds } from "./payload.ts";

// Between DynamoDB's attributes and plain values.

export type Document = Record<string, unknown>;

/** As the document client does, except that a decimal is never rounded. */
function exactNumber(text: string): number | bigint | NumberValueImpl {
  const number = Number(text);
  if (isOrdinaryNumber(text)) return number;
  const canonical = canonicalNumber(text) as string;
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER && canonicalNumber(String(number)) === canonical) return number;
  return canonical.includes(".") ? NumberValueImpl.from(canonical) : BigInt(canonical);
}

export function toDocument(item: Attributes): Document {
  return unmarshall(WRITE_IDS in item ? withoutWriteIds(item) : item, { wrapNumbers: exactNumber });
}

/** Leaves out attributes that are undefined. */
export function toAttributes(document: Document): Attributes {
  const attributes = Object.entries(document).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    attributes.map(([name, value]) => {
      try {
        return [name, convertToAttr(value, { removeUndefinedValues: true })];
      } catch (cause) {
        throw new UnstaleError(
          "INVALID_ITEM",
          `attribute "${name}" holds what DynamoDB cannot store, such as a Date, a class instance, an empty set, NaN, a cycle, or a number too large to be exact`,
          { cause },
        );
      }
    }),
  );
}
