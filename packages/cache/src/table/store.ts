import pMap from "p-map";
import { batches } from "../batches.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes, Input, Output } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { Keys } from "./keys.ts";

const BATCH_GET_KEYS = 100;
const BATCHES_AT_ONCE = 10;

interface Reader {
  call<Name extends "GetItem" | "BatchGetItem">(operation: Name, input: Input<Name>): Promise<Output<Name>>;
}

/** From the reply to a batch of one table. It may not name the table as the caller did, as when middleware renames it. */
export function soleShareOf<Share>(byTable: Record<string, Share> = {}): Share | undefined {
  return Object.values(byTable)[0];
}

/** Reads one table, always consistently: a refill must see the write that caused it. */
export class Store {
  readonly tableName: string;
  readonly keys: Keys;
  readonly #dynamo: Pick<Dynamo, "retries">;
  readonly #reader: Reader;

  constructor(dynamo: Dynamo, tableName: string, keys: Keys, reader: Reader = dynamo) {
    this.#dynamo = dynamo;
    this.#reader = reader;
    this.tableName = tableName;
    this.keys = keys;
  }

  async read(id: string): Promise<Attributes | undefined> {
    const input = { TableName: this.tableName, Key: this.keys.attributesOf(id), ConsistentRead: true };
    return (await this.#reader.call("GetItem", input)).Item;
  }

  /** In the order of `ids`, which must differ. */
  async readMany(ids: readonly string[]): Promise<(Attributes | undefined)[]> {
    if (ids.length === 1) return [await this.read(ids[0] as string)];
    const found = await pMap(batches(ids, BATCH_GET_KEYS), (batch) => this.#readBatch(batch), {
      concurrency: BATCHES_AT_ONCE,
    });
    const items = new Map(found.flat().map((item) => [this.keys.idOfItem(item), item]));
    return ids.map((id) => items.get(id));
  }

  /** A key that DynamoDB left unprocessed is not absent: it is asked for again, or the whole read fails. */
  async #readBatch(ids: readonly string[]): Promise<Attributes[]> {
    const items: Attributes[] = [];
    const keys = ids.map((id) => this.keys.attributesOf(id));
    await this.untilProcessed(keys, async (Keys) => {
      const reply = await this.#reader.call("BatchGetItem", {
        RequestItems: { [this.tableName]: { Keys, ConsistentRead: true } },
      });
      items.push(...(soleShareOf(reply.Responses) ?? []));
      return soleShareOf(reply.UnprocessedKeys)?.Keys ?? [];
    });
    return items;
  }

  /** Sends a batch, and then whatever `send` returns as left undone, for as long as it makes progress. */
  async untilProcessed(batch: Attributes[], send: (pending: Attributes[]) => Promise<Attributes[]>): Promise<void> {
    let retries = this.#dynamo.retries();
    for (let pending = batch; ; ) {
      const left = await send(pending);
      if (left.length === 0) return;
      if (left.length < pending.length) retries = this.#dynamo.retries();
      if (!(await retries.afterContention())) {
        throw new UnstaleError(
          "UNAVAILABLE",
          `DynamoDB is throttling ${this.tableName}: ${left.length} items of a batch were left undone`,
        );
      }
      pending = left;
    }
  }
}
