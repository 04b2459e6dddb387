import pMap from "p-map";
import { batches } from "../batches.ts";
import { DeadlineError } from "../clock.ts";
import { failureOf, tableError } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { Written } from "../errors.ts";
import { WRITE_IDS } from "./attributes.ts";
import { MAX_WRITE_MS, type TableAccess } from "./commit.ts";
import { soleShareOf } from "./store.ts";
import { descendsFrom, newWriteId, wasWrittenBy } from "./write-ids.ts";

const BATCH_WRITE_ITEMS = 25;
const BATCHES_AT_ONCE = 8;

interface BatchPut {
  readonly written: Written;
  readonly error?: unknown;
}

/**
 * Writes items with different keys, in batches and without conditions. It stops at a failure, and never throws.
 * `onRead` is told what each item is about to replace.
 */
export async function batchPut(
  { store, dynamo, runtime }: TableAccess,
  items: readonly Attributes[],
  onRead: (item: Attributes, before: Attributes | undefined) => void,
): Promise<BatchPut> {
  const writeId = newWriteId(runtime.token());
  let touched = false;
  let failure: { error: unknown } | undefined;

  const read = (some: readonly Attributes[]) => store.readMany(some.map((item) => store.keys.idOfItem(item)));

  /** Returns the items that DynamoDB left unprocessed. `before` holds them by id, as they were before the batch. */
  async function send(batch: Attributes[], before: ReadonlyMap<string, Attributes | undefined>): Promise<Attributes[]> {
    const retries = dynamo.retries(MAX_WRITE_MS);
    for (let pending = batch; pending.length > 0 && !failure; ) {
      // With no condition, an item cannot vouch for the writes before it, so it lists only its own.
      const requests = pending.map((item) => ({ PutRequest: { Item: { ...item, [WRITE_IDS]: { S: writeId } } } }));
      try {
        const reply = await dynamo.attempt("BatchWriteItem", { RequestItems: { [store.tableName]: requests } });
        const left = soleShareOf(reply.UnprocessedItems) ?? [];
        touched ||= left.length < pending.length;
        return left.map(({ PutRequest }) => PutRequest?.Item as Attributes);
      } catch (error) {
        const { kind, mayHaveApplied } = failureOf(error);
        touched ||= mayHaveApplied;
        if (kind === "rejected" || !(await retries.afterFailure())) throw tableError("BatchWriteItem", error);
        if (!mayHaveApplied) continue;
        const stored = await read(pending);
        pending = pending.filter((item, i) => {
          if (wasWrittenBy(stored[i], writeId)) return false;
          // Sending it again could undo a write that followed it, and a batch that timed out may yet arrive.
          const notApplied =
            !(error instanceof DeadlineError) && descendsFrom(stored[i], before.get(store.keys.idOfItem(item)));
          if (!notApplied) throw tableError("BatchWriteItem", error);
          return true;
        });
      }
    }
    return [];
  }

  async function write(batch: Attributes[]): Promise<void> {
    if (failure) return;
    const stored = await read(batch);
    for (const [i, item] of batch.entries()) onRead(item, stored[i]);
    const before = new Map(batch.map((item, i) => [store.keys.idOfItem(item), stored[i]]));
    await store.untilProcessed(batch, (pending) => send(pending, before));
  }

  // Every batch under way must end before the invalidation, so a failure is noted rather than thrown.
  const note = (error: unknown): void => {
    failure ??= { error };
  };
  await pMap(batches(items, BATCH_WRITE_ITEMS), (batch) => write(batch).catch(note), { concurrency: BATCHES_AT_ONCE });
  return failure ? { written: touched ? "unknown" : "no", error: failure.error } : { written: "yes" };
}
