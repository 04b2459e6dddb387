/** The cache's CloudWatch metrics. The code that emits them and the dashboard and alarms that read them share this. */

export const metricNamespace = "unstale";

/** The only dimension. Its value is the cache's namespace. */
export const metricDimension = "Namespace";

/** Each metric's name, with its CloudWatch unit. */
export const metricUnits = {
  MemoryReads: "Count",
  RedisReads: "Count",
  OriginReads: "Count",
  FilterReads: "Count",
  ReadsWithoutRoundTrip: "Count",
  ReadsConfirmed: "Count",
  Writes: "Count",
  WritesWaited: "Count",
  Loads: "Count",
  ClaimWaits: "Count",
  InvalidationLag: "Milliseconds",
  OutboxWrites: "Count",
  BreakerOpen: "Count",
  RedisCommands: "Count",
  TableReadUnits: "Count",
  TableWriteUnits: "Count",
  AuditChecked: "Count",
  AuditMismatches: "Count",
  Errors: "Count",
} as const;

export type MetricName = keyof typeof metricUnits;
