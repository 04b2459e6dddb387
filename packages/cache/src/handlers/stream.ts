import type { Attributes } from "../aws/ports.ts";
import type { Core } from "../core.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import { ABSENT } from "../protocol/entry.ts";
import type { Invalidation } from "../protocol/invalidation.ts";
import { combine, type ItemChange, invalidationOf, invalidationOfAll, type TableShape } from "../table/changes.ts";
import { idOfAttributes } from "../table/keys.ts";
import { fingerprintItem, fromJson } from "../table/payload.ts";
import type { RegisteredTable } from "../table/table.ts";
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

/** Invalidates what a DynamoDB stream reports. A table needs registering only for its `invalidates` and pinned keys. */
export function streamHandler(core: Core, tables: ReadonlyMap<string, RegisteredTable>): BatchHandler<StreamRecord> {
  const { invalidator, queue, runtime, settings } = core;

  async function invalidationFor(name: string, records: readonly StreamRecord[]): Promise<Invalidation> {
    const registered = tables.get(name)?.shape;
    try {
      const changes = records.map((record) => changeIn(record, registered?.tagsInvalidatedBy !== undefined));
      const keyNames = Object.keys(changes[0]?.key ?? {});
      const shape: TableShape = registered ?? { name, keyNames, partitionNames: keyNames };
      return await invalidationOf(shape, changes);
    } catch (cause) {
      // Nobody can tell which item a bad record meant. Clearing covers it, and lets the shard move on.
      const error = new Error(`set aside a record of ${name}, and cleared that table's cache: ${messageOf(cause)}`);
      settings.emit({ type: "error", during: "reading a stream record", error });
      return invalidationOfAll(registered ?? { name });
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
    const recorded = await invalidator.record(invalidation);
    const [queued] = await Promise.all([
      queue?.sendInvalidation(invalidation),
      recorded.in === "redis" && invalidator.reloadPinned(invalidation),
    ]);
    const { SequenceNumber, ApproximateCreationDateTime } = Records[0]?.dynamodb ?? {};
    const failed = queue ? !queued : recorded.in === "nowhere";
    if (failed) return { batchItemFailures: [{ itemIdentifier: SequenceNumber ?? "" }] };
    const lagMs = ApproximateCreationDateTime ? Math.max(0, runtime.wallMs() - 1000 * ApproximateCreationDateTime) : 0;
    settings.emit({ type: "stream", records: Records.length, lagMs });
    return { batchItemFailures: [] };
  };
}
