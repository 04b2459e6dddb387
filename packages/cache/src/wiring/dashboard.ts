import type { MetricName } from "../metric-names.ts";
import { cacheMetric, functionMetric, type Metric, type Monitored, queueDepth, tableMetric } from "./metrics.ts";

/** Lines by their label. */
type Chart<Name> = Record<string, Metric<Name>>;

function charts<Name>(monitored: Monitored<Name>): Record<string, Chart<Name>> {
  const { namespace, tables, functions, streamFunction, retryQueue, deadLetterQueue } = monitored;
  const counts = (...names: MetricName[]): Chart<Name> =>
    Object.fromEntries(names.map((name) => [name, cacheMetric(namespace, name)]));
  const each = (
    resources: Record<string, Name>,
    metric: (resource: Name, name: string) => Metric<Name>,
    names: string[],
  ): Chart<Name> =>
    Object.fromEntries(
      Object.entries(resources).flatMap(([label, resource]) =>
        names.map((name) => [`${label} ${name}`, metric(resource, name)]),
      ),
    );

  return {
    "Reads, by who answered": counts("MemoryReads", "RedisReads", "OriginReads", "FilterReads"),
    "Reads with no round trip, and those that Redis confirmed": counts("ReadsWithoutRoundTrip", "ReadsConfirmed"),
    "Writes, and those that waited": counts("Writes", "WritesWaited"),
    "Loads, and waits for another's load": counts("Loads", "ClaimWaits"),
    "Invalidation lag (ms)": {
      Median: cacheMetric(namespace, "InvalidationLag", "p50"),
      "99th percentile": cacheMetric(namespace, "InvalidationLag", "p99"),
      "Stream age": functionMetric(streamFunction, "IteratorAge", "Maximum"),
    },
    "Outages and errors": counts("OutboxWrites", "BreakerOpen", "Errors"),
    "Messages waiting": { Retries: queueDepth(retryQueue), "Dead letters": queueDepth(deadLetterQueue) },
    Audit: counts("AuditChecked", "AuditMismatches"),
    "Billed use": counts("RedisCommands", "TableReadUnits", "TableWriteUnits"),
    "Function failures": each(functions, functionMetric, ["Errors", "Throttles"]),
    "Table throttles": each(tables, tableMetric, ["ReadThrottleEvents", "WriteThrottleEvents"]),
  };
}

/** The body of a CloudWatch dashboard, before it is turned into JSON. */
export function dashboardBody<Name>(monitored: Monitored<Name>, region: Name): { widgets: object[] } {
  const widgets = Object.entries(charts(monitored)).map(([title, chart]) => ({
    type: "metric",
    width: 8,
    height: 6,
    properties: {
      title,
      region,
      period: 60,
      metrics: Object.entries(chart).map(([label, metric]) => [
        metric.namespace,
        metric.name,
        ...Object.entries(metric.dimensions).flat(),
        { label, stat: metric.statistic },
      ]),
    },
  }));
  return { widgets };
}
