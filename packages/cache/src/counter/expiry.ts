import pMap from "p-map";
import { batches } from "../batches.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { type DueIndex, EXPIRY_PARTITIONS } from "./due-index.ts";
import { parseKey } from "./item-keys.ts";
import { type KeyRecord, type Records, recordIn } from "./records.ts";
import { sum } from "./shares.ts";
import { isNotFound, type Snapshots } from "./snapshots.ts";
import type { Transfers } from "./transfers.ts";
import { TRANSACTION_ITEMS, type Tries } from "./tries.ts";

const BATCHES_AT_ONCE = 8;

interface Uses {
  readonly records: Records;
  readonly snapshots: Snapshots;
  readonly transfers: Transfers;
  readonly dueIndex: DueIndex;
}

/** Gives back the units of reservations that are past their time. Any number of containers may do so at once. */
export class Expiry {
  readonly #uses: Uses;

  constructor(uses: Uses) {
    this.#uses = uses;
  }

  /** Returns how many it expired. A counter that fails does not keep the others waiting: its error comes last. */
  async expireDue(hasTime: () => boolean): Promise<number> {
    const errors: unknown[] = [];
    let expired = 0;
    const expireBatch = async ([name, records]: Batch): Promise<void> => {
      if (!hasTime()) return;
      await this.expire(name, records).then(
        (count) => (expired += count),
        (error: unknown) => errors.push(error),
      );
    };

    let unread = new Map<string, Attributes | undefined>(EXPIRY_PARTITIONS.map((partition) => [partition, undefined]));
    while (unread.size > 0 && hasTime()) {
      const pages = await Promise.all(
        Array.from(unread, async ([partition, after]) => ({
          partition,
          ...(await this.#uses.dueIndex.read(partition, after)),
        })),
      );
      await pMap(batchesOf(pages.flatMap(({ items }) => items)), expireBatch, { concurrency: BATCHES_AT_ONCE });
      unread = new Map(pages.flatMap(({ partition, next }) => (next ? [[partition, next]] : [])));
    }
    if (errors.length > 0) throw errors[0];
    return expired;
  }

  /** Takes as many held records as fit in a transaction. Leaves out any that has changed, and counts the rest. */
  expire(name: string, due: readonly KeyRecord[]): Promise<number> {
    const write = (tries: Tries): Promise<number> => this.#giveBack(tries, name, due);
    return this.#uses.snapshots.publish(name, write);
  }

  async #giveBack(tries: Tries, name: string, due: readonly KeyRecord[]): Promise<number> {
    const { records, snapshots, transfers } = this.#uses;
    const puts = due.map((record) => records.change(name, record, "expired"));
    const transfer = { name, units: sum(due.map(({ quantity }) => quantity)), records: puts };
    try {
      const result = await transfers.run(tries, transfer, await snapshots.cached(tries, name));
      if (result.kind !== "records-differ") return due.length;
      const rest = due.filter((_, position) => !result.positions.includes(position));
      return rest.length === 0 ? 0 : await this.#giveBack(tries, name, rest);
    } catch (error) {
      if (!isNotFound(error)) throw error;
      // The counter was deleted, so the units have nowhere to go. The records must still leave the index.
      await tries.transact(puts.map((Put) => ({ Put })));
      return 0;
    }
  }
}

type Batch = readonly [name: string, records: readonly KeyRecord[]];

/** Each is of one counter, and leaves room in its transaction for a segment. */
function batchesOf(items: readonly Attributes[]): Batch[] {
  const byCounter = new Map<string, KeyRecord[]>();
  for (const item of items) {
    const key = parseKey(item);
    if (!key) continue;
    if (!byCounter.has(key.counter)) byCounter.set(key.counter, []);
    byCounter.get(key.counter)?.push(recordIn(key.which, item));
  }
  return [...byCounter].flatMap(([name, records]) =>
    batches(records, TRANSACTION_ITEMS - 1).map((batch): Batch => [name, batch]),
  );
}
