import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { DynamoDBRecord, StreamRecord } from "aws-lambda";
import { toItem } from "./dynamo.ts";
import { ID_PATTERN, type Item } from "./product.ts";

/** An image is missing where there was no item, or the stream has none. */
export interface Write {
  before?: Item;
  after?: Item;
}

/** A record of the products table's stream. */
export interface Change extends Write {
  id: string;
  sequenceNumber: string;
  deleted: boolean;
}

/** Leaves out what is no product's, and what cannot be read. */
export function changesIn(records: DynamoDBRecord[]): Change[] {
  return records.flatMap(({ eventName, dynamodb }) => {
    const { Keys, OldImage, NewImage, SequenceNumber: sequenceNumber } = dynamodb ?? {};
    const id = Keys?.id?.S ?? "";
    if (!sequenceNumber || !ID_PATTERN.test(id)) return [];
    try {
      const deleted = eventName === "REMOVE";
      return [{ id, sequenceNumber, deleted, before: fromImage(OldImage), after: fromImage(NewImage) }];
    } catch {
      console.error("Could not read a stream record", { sequenceNumber });
      return [];
    }
  });
}

/** The two types differ only in binary values, which a product does not show. */
function fromImage(image: StreamRecord["NewImage"]): Item | undefined {
  return image && toItem(image as Record<string, AttributeValue>);
}

/** Whether the write showed a counter's total in the product. An API write that did so has also moved it in the list. */
export function isRollup(before: Item | undefined, after: Item): boolean {
  // Another program that writes back what it read before a rollup moves the time backwards.
  const showsNewTotal = Number(after.stockTime) > (Number(before?.stockTime) || 0);
  return showsNewTotal && before?.listOrder === after.listOrder;
}
