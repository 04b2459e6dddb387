import type { Message as QueueMessage } from "@aws-sdk/client-sqs";
import { type AbandonedBatch, type Message, tableNameIn } from "../../cache/src/admin/index.ts";
import { count } from "./outcome.ts";
import type { Target } from "./target.ts";

export interface DeadLetter {
  readonly id: string;
  readonly sentAt: string;
  readonly kind: "invalidation" | "refresh" | "stream-batch" | "unknown";
  readonly summary: string;
  /** Whether the retry handler can do the work that it stands for. */
  readonly redrivable: boolean;
  readonly body: string;
}

type Reading = Pick<DeadLetter, "kind" | "summary" | "redrivable">;

function read({ Body = "", Attributes }: QueueMessage, target: Target): Reading {
  const { namespace, invalidate, refresh, requestContext, DDBStreamBatchInfo }: Message & AbandonedBatch =
    JSON.parse(Body);
  const table = tableNameIn(DDBStreamBatchInfo?.streamArn);
  if (table) {
    // The retry handler takes any notice for a cached table's, clears that cache and deletes it. One that Lambda put
    // here directly stands for another function's work, which would be lost without a trace.
    const redrivable = Attributes?.DeadLetterQueueSourceArn !== undefined || table === target.table;
    const handler = requestContext?.functionArn?.split(":")[6] ?? "a function";
    const summary = `${handler} gave up on ${count(Number(DDBStreamBatchInfo?.batchSize), "record")} of ${table}`;
    return { kind: "stream-batch", summary, redrivable };
  }
  const redrivable = namespace === target.namespace;
  const whose = redrivable ? "" : `, for the namespace ${namespace}`;
  if (refresh) {
    return { kind: "refresh", summary: `${count(refresh.ids.length, "key")} of ${refresh.source}${whose}`, redrivable };
  }
  if (!invalidate) throw new Error("not a message of the cache");
  const { keys = [], tags = [], sources = [], everyTag } = invalidate;
  const parts = [
    keys.length > 0 &&
      `${count(keys.length, "key")} of ${[...new Set(keys.map(({ source }) => source))].join(" and ")}`,
    everyTag ? "every tag" : tags.length > 0 && count(tags.length, "tag"),
    ...sources.map((source) => `all of ${source}`),
  ];
  return { kind: "invalidation", summary: parts.filter(Boolean).join(", ") + whose, redrivable };
}

export function describeLetter(message: QueueMessage, target: Target): DeadLetter {
  const id = `${message.MessageId}`;
  const sentAt = new Date(Number(message.Attributes?.SentTimestamp)).toISOString();
  const body = message.Body ?? "";
  try {
    return { id, sentAt, ...read(message, target), body };
  } catch {
    return { id, sentAt, kind: "unknown", summary: "not a message of the cache", redrivable: false, body };
  }
}
