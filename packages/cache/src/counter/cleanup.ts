// Clears away the items of deleted counters. Nothing lists a counter's records, since a list would be one more write
// for every reservation. So one pass over the table serves all the deletions that are waiting, a little in each sweep.
import type { ConditionCheck, TransactWriteItem } from "@aws-sdk/client-dynamodb";
import { batches } from "../batches.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { CounterContext } from "./context.ts";
import { DELETION_PARTITION, type DueIndex, dueAtOf } from "./due-index.ts";
import { ID, keyOf, number, parseKey } from "./item-keys.ts";
import { TRANSACTION_ITEMS, Tries } from "./tries.ts";

/** Of 1 MB each, so a sweep spends about 2,000 read units on this at most. */
const MAX_SCANS = 8;
/** No counter can have this name. */
const PASS_KEY = keyOf("", "cleanup", 0);
/** Releases before 0.2.0 kept these for every counter. The first pass over a table removes them. */
const OBSOLETE_KIND = "page";

interface Pass {
  /** When each of its counters was deleted, by name. */
  readonly deletions: readonly (readonly [name: string, deletedAt: number])[];
  /** The last key that it has scanned. */
  readonly after?: Attributes | undefined;
}

export class Cleanup {
  readonly #context: CounterContext;
  readonly #table: string;
  readonly #dueIndex: DueIndex;

  constructor(context: CounterContext, table: string, dueIndex: DueIndex) {
    this.#context = context;
    this.#table = table;
    this.#dueIndex = dueIndex;
  }

  /** Goes on with the pass that is under way, or starts one if there is work. Returns how many items it removed. */
  async run(hasTime: () => boolean): Promise<number> {
    let pass = await this.#passToRun();
    let removed = 0;
    for (let scans = 0; pass && scans < MAX_SCANS && hasTime(); scans++) {
      const { Items = [], LastEvaluatedKey } = await this.#context.dynamo.call("Scan", {
        TableName: this.#table,
        ProjectionExpression: ID,
        ConsistentRead: true,
        ExclusiveStartKey: pass.after,
      });
      for (const transaction of this.#removalsAmong(Items, pass)) {
        // The next sweep scans this page again, and finds less on it.
        if (!hasTime()) return removed;
        removed += await this.#remove(transaction);
      }
      if (!LastEvaluatedKey) removed += await this.#removeTombstones(pass);
      pass = LastEvaluatedKey && { ...pass, after: LastEvaluatedKey };
      await this.#save(pass);
    }
    return removed;
  }

  async #passToRun(): Promise<Pass | undefined> {
    const [saved] = await this.#context.readItems(this.#table, [PASS_KEY]);
    if (saved?.pass?.S) return JSON.parse(saved.pass.S);
    const { items } = await this.#dueIndex.read(DELETION_PARTITION);
    if (saved && items.length === 0) return undefined;
    return { deletions: items.map((item) => [String(parseKey(item)?.counter), Number(dueAtOf(item))]) };
  }

  async #save(pass: Pass | undefined): Promise<void> {
    const Item = { ...PASS_KEY, ...(pass && { pass: { S: JSON.stringify(pass) } }) };
    await this.#context.dynamo.call("PutItem", { TableName: this.#table, Item });
  }

  /** Each checks its counter's tombstone. Another sweep may have finished this pass, and the name be in use again. */
  #removalsAmong(items: readonly Attributes[], { deletions }: Pass): TransactWriteItem[][] {
    const obsolete: TransactWriteItem[] = [];
    const byCounter = new Map(deletions.map(([name]) => [name, [] as TransactWriteItem[]]));
    for (const Key of items) {
      const key = parseKey(Key);
      if (!key || (key.kind === "segment" && key.which === "0")) continue;
      (key.kind === OBSOLETE_KIND ? obsolete : byCounter.get(key.counter))?.push({
        Delete: { TableName: this.#table, Key },
      });
    }
    const guarded = deletions.flatMap(([name, deletedAt]) =>
      batches(byCounter.get(name) ?? [], TRANSACTION_ITEMS - 1).map((deletes) => [
        { ConditionCheck: this.#tombstone(name, deletedAt) },
        ...deletes,
      ]),
    );
    return [...guarded, ...batches(obsolete, TRANSACTION_ITEMS)];
  }

  async #remove(TransactItems: TransactWriteItem[]): Promise<number> {
    const { kind } = await new Tries(this.#context).insist("TransactWriteItems", { TransactItems });
    return kind === "done" ? TransactItems.filter(({ Delete }) => Delete).length : 0;
  }

  async #removeTombstones({ deletions }: Pass): Promise<number> {
    let removed = 0;
    for (const [name, deletedAt] of deletions) {
      const { kind } = await new Tries(this.#context).insist("DeleteItem", this.#tombstone(name, deletedAt));
      if (kind === "done") removed++;
    }
    return removed;
  }

  #tombstone(name: string, deletedAt: number): ConditionCheck {
    return {
      TableName: this.#table,
      Key: keyOf(name, "segment", 0),
      ConditionExpression: "dueAt = :deletedAt",
      ExpressionAttributeValues: { ":deletedAt": number(deletedAt) },
    };
  }
}
