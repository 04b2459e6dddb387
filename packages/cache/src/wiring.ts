/** What a deployment gives the cache, as plain data. The SST call, the CDK construct and the local cloud build from it. */

export * from "./wiring/access.ts";
export * from "./wiring/alarms.ts";
export * from "./wiring/dashboard.ts";
export * from "./wiring/metrics.ts";
export * from "./wiring/names.ts";

/** The shape of the control table and of a counter's table. */
export const supportTable = { partitionKey: "id", ttlAttribute: "expiresAt" } as const;

export const handlerTimeoutSeconds = 30;

/** Lambda gives CPU in proportion to memory. At its default of 128 MB a first TLS handshake takes half a second. */
export const functionMemoryMb = 1024;

export const streamMapping = {
  // LATEST can skip records while a mapping is created or updated. A replay does no harm.
  startingPosition: "TRIM_HORIZON",
  batchSize: 1000,
  maximumBatchingWindowInSeconds: 0,
  functionResponseTypes: ["ReportBatchItemFailures"],
  bisectBatchOnFunctionError: true,
  // A batch that Lambda gives up on is reported to the retry queue, whose handler clears the table's cache.
  maximumRetryAttempts: 5,
  maximumRecordAgeInSeconds: -1,
} as const;

export const retryQueue = {
  visibilityTimeoutSeconds: 6 * handlerTimeoutSeconds,
  retentionSeconds: 4 * 86_400,
  maxReceiveCount: 8,
} as const;

export const retryMapping = {
  batchSize: 10,
  maximumBatchingWindowInSeconds: 0,
  functionResponseTypes: ["ReportBatchItemFailures"],
} as const;

/** A message keeps its age when it moves here, so this outlasts the retry queue. */
export const deadLetterQueue = { retentionSeconds: 14 * 86_400 } as const;

/** These two are all that an idle stage asks of Redis, which must stay under 100,000 commands a month. */
export const filterSchedule = { everyMinutes: 3, timeoutSeconds: 300 } as const;
export const auditSchedule = { everyMinutes: 30, timeoutSeconds: 60 } as const;

export const cacheFunctions = {
  stream: { timeoutSeconds: handlerTimeoutSeconds },
  retry: { timeoutSeconds: handlerTimeoutSeconds },
  filter: filterSchedule,
  audit: auditSchedule,
} as const;

/** The most Redis databases that one cache is spread over. */
export const maxShards = 64;

export const maxNamespaceLength = 128;
