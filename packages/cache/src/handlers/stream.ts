import { ABSENT } from "../coherence/entry.ts";
import { combine, type Invalidation } from "../coherence/invalidation.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import type { Queue } from "../coherence/queue.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import type { Emit } from "../events.ts";
import type { ReadPaths } from "../read/read-paths.ts";
import type { Runtime } from "../runtime.ts";
import { changesNothing, type ItemChange, invalidationOf, invalidationOfAll, needsImages } from "../table/changes.ts";
import { idOfAttributes } from "../table/keys.ts";
import { fingerprintItem, fromJson } from "../table/payload.ts";
import type { TableRegistry } from "../table/registry.ts";
import { type BatchHandler, type StreamRecord, tableNameIn } from "./lambda.ts";

/** Throws if the record has no usable key. */
function changeIn({ eventName, dynamodb }: StreamRecord, withImages: boolean): ItemChange {
  const {
    Keys: key = {},
    NewImage: after,
    OldImage: before,
  } = (dynamodb ?? {}) as Record<string, Attributes | undefined>;
  const names = Object.keys(key);
  if (names.length < 1 || names.length > 2)
    throw new UnstaleError("INVALID_KEY", `it has ${names.length} key attributes`);
  idOfAttributes(key, names);
  const knowsAfter = after !== undefined || eventName === "REMOVE";
  const knowsBefore = before !== undefined || eventName === "INSERT";
  return {
    key,
    fingerprint: eventName === "REMOVE" ? ABSENT.fingerprint : after && fingerprintItem(after),
    images:
      withImages && knowsAfter && knowsBefore
        ? [before, after].filter((image) => image !== undefined).map(fromJson)
        : undefined,
  };
}

interface Parts {
  readonly invalidator: Pick<Invalidator, "record">;
  readonly readPaths: Pick<ReadPaths, "reloadPinned">;
  readonly tables: Pick<TableRegistry, "shapeOf" | "leavesAlone">;
  readonly queue: Pick<Queue, "sendInvalidation"> | undefined;
  readonly runtime: Pick<Runtime, "wallMs">;
  readonly settings: { readonly emit: Emit };
}

/** Invalidates what a DynamoDB stream reports. A table needs registering only for `invalidates`, `indexes`, `only` and pinned keys. */
export function streamHandler({
  invalidator,
  readPaths,
  tables,
  queue,
  runtime,
  settings,
}: Parts): BatchHandler<StreamRecord> {
  async function invalidationFor(name: string, records: readonly StreamRecord[]): Promise<Invalidation> {
    const shape = tables.shapeOf(name, Object.keys(records[0]?.dynamodb?.Keys ?? {}));
    const withImages = needsImages(shape);
    try {
      return await invalidationOf(
        shape,
        records
          .map((record) => changeIn(record, withImages))
          .map((change) => ({ ...change, leftAlone: tables.leavesAlone(name, change.key) })),
      );
    } catch (cause) {
      // Nobody can tell which item a bad record meant. Clearing covers it, and lets the shard move on.
      const error = new Error(`set aside a record of ${name}, and cleared that table's cache: ${messageOf(cause)}`);
      settings.emit({ type: "error", during: "reading a stream record", error });
      return invalidationOfAll(shape);
    }
  }

  return async ({ Records }) => {
    const byTable = new Map<string, StreamRecord[]>();
    for (const record of Records) {
      const name = tableNameIn(record?.eventSourceARN);
      if (!name) {
        const error = new Error("set aside a record that names no table");
        settings.emit({ type: "error", during: "reading a stream record", error });
        continue;
      }
      const records = byTable.get(name) ?? [];
      records.push(record);
      byTable.set(name, records);
    }
    if (byTable.size === 0) return { batchItemFailures: [] };

    const invalidation = combine(
      await Promise.all([...byTable].map(([name, records]) => invalidationFor(name, records))),
    );
    if (changesNothing(invalidation)) return { batchItemFailures: [] };
    const recorded = await invalidator.record(invalidation);
    const [queued] = await Promise.all([
      queue?.sendInvalidation(invalidation),
      recorded.in === "redis" && readPaths.reloadPinned(invalidation),
    ]);
    const { SequenceNumber, ApproximateCreationDateTime } = Records[0]?.dynamodb ?? {};
    const failed = queue ? !queued : recorded.in === "nowhere";
    if (failed) return { batchItemFailures: [{ itemIdentifier: SequenceNumber ?? "" }] };
    const lagMs = ApproximateCreationDateTime ? Math.max(0, runtime.wallMs() - 1000 * ApproximateCreationDateTime) : 0;
    settings.emit({ type: "stream", records: Records.length, lagMs });
    return { batchItemFailures: [] };
  };
}
