// The table's one index holds only what a sweep has to do: reservations that will expire, and deleted counters.
import { hash } from "node:crypto";
import type { Attributes } from "../dynamo/ports.ts";
import type { CounterContext } from "./context.ts";
import { number } from "./item-keys.ts";

const INDEX = "byDueTime";
const PAGE_ITEMS = 500;

/** Each takes 1,000 writes a second, and a reservation enters once and leaves once. More can be added, but none removed. */
export const EXPIRY_PARTITIONS = Array.from({ length: 32 }, (_, index) => `expiry-${index}`);
export const DELETION_PARTITION = "deletion";

export function expiryPartitionOf(key: string): string {
  return EXPIRY_PARTITIONS[hash("sha256", key, "buffer").readUInt8() % EXPIRY_PARTITIONS.length] as string;
}

/** The attributes that put an item in the index. Without a partition it keeps its time, and stays out. */
export function dueAttributes(dueAt: number, partition?: string): Attributes {
  return { dueAt: number(dueAt), ...(partition && { duePartition: { S: partition } }) };
}

export function dueAtOf(item: Attributes): number | undefined {
  return item.dueAt && Number(item.dueAt.N);
}

export interface DuePage {
  readonly items: readonly Attributes[];
  readonly next: Attributes | undefined;
}

export class DueIndex {
  readonly #context: CounterContext;
  readonly #table: string;

  constructor(context: CounterContext, table: string) {
    this.#context = context;
    this.#table = table;
  }

  /** What is due by now, oldest first. An index lags, so an item may have changed since. */
  async read(partition: string, after?: Attributes): Promise<DuePage> {
    const { Items = [], LastEvaluatedKey } = await this.#context.dynamo.call("Query", {
      TableName: this.#table,
      IndexName: INDEX,
      KeyConditionExpression: "duePartition = :partition AND dueAt <= :now",
      ExpressionAttributeValues: { ":partition": { S: partition }, ":now": number(this.#context.runtime.wallMs()) },
      ExclusiveStartKey: after,
      Limit: PAGE_ITEMS,
    });
    return { items: Items, next: LastEvaluatedKey };
  }
}
