import { type AttributeValue, DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import { UnstaleError } from "unstale";
import type { Item } from "./product.ts";

const TIMEOUT_MS = 2000;

export function newClient(): DynamoDBClient {
  return new DynamoDBClient({ maxAttempts: 2 });
}

/** For the calls that the cache does not see. The API reaches this module only by `import()`, to start faster. */
export const dynamo = newClient();

/** The options of one call. */
export function inTime(ms = TIMEOUT_MS): { abortSignal: AbortSignal } {
  return { abortSignal: AbortSignal.timeout(ms) };
}

export async function getItem(TableName: string, id: string, client = dynamo): Promise<Item | undefined> {
  const command = new GetItemCommand({ TableName, Key: { id: { S: id } }, ConsistentRead: true });
  const { Item } = await client.send(command, inTime()).catch(classify(`reading from ${TableName}`));
  return Item && toItem(Item);
}

/** For a conditional write that has nothing left to do if another writer got in first. */
export function unlessOvertaken(call: string): (cause: Error) => void {
  return (cause) => {
    if (cause.name !== "ConditionalCheckFailedException") classify(call)(cause);
  };
}

/** A missing table, index or permission does not pass with time, so callers are not told to try again. */
export function classify(call: string): (cause: Error) => never {
  return (cause) => {
    const code = /^(Validation|ResourceNotFound|AccessDenied)/.test(cause.name) ? "TABLE_REJECTED" : "UNAVAILABLE";
    throw new UnstaleError(code, `${call} failed: ${cause.message}`, { cause });
  };
}

/** Numbers keep their digits, so that no price is rounded and no oversized number throws. */
export function toItem(attributes: Record<string, AttributeValue>): Item {
  return unmarshall(attributes, { wrapNumbers: true });
}
