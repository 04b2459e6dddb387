// The parts of Lambda's events that the handlers read. `@types/aws-lambda`'s types fit them.

type Image = Record<string, unknown>;

export interface StreamRecord {
  readonly eventName?: string | undefined;
  readonly eventSourceARN?: string | undefined;
  readonly dynamodb?:
    | {
        readonly Keys?: Image | undefined;
        readonly NewImage?: Image | undefined;
        readonly OldImage?: Image | undefined;
        readonly SequenceNumber?: string | undefined;
        readonly ApproximateCreationDateTime?: number | undefined;
      }
    | undefined;
}

export interface QueueRecord {
  readonly messageId: string;
  readonly receiptHandle: string;
  readonly body: string;
  readonly attributes?: { readonly ApproximateReceiveCount?: string };
}

/** What Lambda sends when it gives up on a stream batch. It holds no keys. */
export interface AbandonedBatch {
  readonly requestContext?: { readonly functionArn?: string };
  readonly DDBStreamBatchInfo?: { readonly streamArn?: string; readonly batchSize?: number };
}

interface BatchResponse {
  batchItemFailures: { itemIdentifier: string }[];
}

export type BatchHandler<Item> = (event: { readonly Records: readonly Item[] }) => Promise<BatchResponse>;

export type ScheduleHandler<Result> = (
  event?: unknown,
  context?: { getRemainingTimeInMillis(): number },
) => Promise<Result>;

/** A result for each table. Lambda drops it, and `& void` lets the handler pass as a `ScheduledHandler` all the same. */
// biome-ignore lint/suspicious/noConfusingVoidType: that type wants a Promise<void>
export type ReportingHandler<Result> = ScheduleHandler<Record<string, Result> & void>;

/** Takes the ARN of a table or of its stream. */
export function tableNameIn(arn: unknown): string | undefined {
  return typeof arn === "string" ? /:table\/([^/]+)/.exec(arn)?.[1] : undefined;
}
