import type { Invalidation } from "../coherence/invalidation.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import { INDEX_LAG_MS } from "../coherence/limits.ts";
import { MESSAGE_FORMAT, type Message, type Queue } from "../coherence/queue.ts";
import type { ReadPaths } from "../read/read-paths.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import { sourceOfTable } from "../table/changes.ts";
import { type AbandonedBatch, type BatchHandler, type QueueRecord, tableNameIn } from "./lambda.ts";

const LONGEST_BACKOFF_SECONDS = 900;

interface Parts {
  readonly invalidator: Pick<Invalidator, "record">;
  readonly readPaths: Pick<ReadPaths, "reloadPinned" | "refresh">;
  readonly queue: Pick<Queue, "postpone"> | undefined;
  readonly runtime: Pick<Runtime, "random">;
  readonly settings: Pick<Settings, "namespace" | "secondInvalidationSeconds" | "emit">;
}

/** Handles the retry queue. A message that keeps failing ends in the dead-letter queue, keys and all. */
export function retryHandler({ invalidator, readPaths, queue, runtime, settings }: Parts): BatchHandler<QueueRecord> {
  const late = 1000 * settings.secondInvalidationSeconds >= INDEX_LAG_MS;

  async function invalidate(invalidation: Invalidation): Promise<void> {
    const recorded = await invalidator.record(invalidation, late);
    if (recorded.in !== "redis") throw new Error("Redis did not take the invalidation");
    await readPaths.reloadPinned(invalidation);
  }

  async function handle(body: string): Promise<void> {
    const message: Message & AbandonedBatch = JSON.parse(body);
    const abandoned = tableNameIn(message.DDBStreamBatchInfo?.streamArn);
    // Clearing works however old the message is; the records themselves are kept for only a day.
    if (abandoned) return invalidate({ sources: [sourceOfTable(abandoned)], everyTag: true });
    if (message.format !== MESSAGE_FORMAT) throw new Error("the message is not one that this version knows");
    if (message.namespace !== settings.namespace) {
      throw new Error(
        `the message is for namespace ${JSON.stringify(message.namespace)}; give each namespace its own queue`,
      );
    }
    if (message.invalidate) await invalidate(message.invalidate);
    if (!message.refresh) return;
    const { source, ids, claim } = message.refresh;
    // A claim without a position is another version's, which this Redis no longer honours.
    if (claim.position !== undefined) await readPaths.refresh(source, ids, claim);
  }

  async function failed({ body, receiptHandle, attributes }: QueueRecord): Promise<boolean> {
    try {
      await handle(body);
      return false;
    } catch (error) {
      settings.emit({ type: "error", during: "a queued message", error });
      const ceiling = Math.min(LONGEST_BACKOFF_SECONDS, 2 ** Number(attributes?.ApproximateReceiveCount ?? 1));
      await queue?.postpone(receiptHandle, Math.ceil(ceiling * (1 - runtime.random() / 2)));
      return true;
    }
  }

  return async ({ Records }) => {
    const failures = await Promise.all(Records.map(failed));
    return {
      batchItemFailures: Records.filter((_, i) => failures[i]).map(({ messageId }) => ({ itemIdentifier: messageId })),
    };
  };
}
