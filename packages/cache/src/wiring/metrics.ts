import { type MetricName, metricDimension, metricNamespace } from "../metric-names.ts";

type Statistic = "Sum" | "Maximum" | "p50" | "p99";

/** `Name` is a string, or what a deployment tool has in place of one until the resource exists. */
export interface Metric<Name> {
  readonly namespace: string;
  readonly name: string;
  readonly dimensions: Record<string, Name | string>;
  readonly statistic: Statistic;
}

/** The names of what the dashboard and the alarms cover. Tables and functions are keyed by their alarms' label. */
export interface Monitored<Name> {
  readonly namespace: Name;
  readonly tables: Record<string, Name>;
  readonly functions: Record<string, Name>;
  readonly streamFunction: Name;
  readonly retryQueue: Name;
  readonly deadLetterQueue: Name;
}

export function cacheMetric<Name>(namespace: Name, name: MetricName, statistic: Statistic = "Sum"): Metric<Name> {
  return { namespace: metricNamespace, name, dimensions: { [metricDimension]: namespace }, statistic };
}

export function functionMetric<Name>(FunctionName: Name, name: string, statistic: Statistic = "Sum"): Metric<Name> {
  return { namespace: "AWS/Lambda", name, dimensions: { FunctionName }, statistic };
}

export function tableMetric<Name>(TableName: Name, name: string, index?: string): Metric<Name> {
  const dimensions = { TableName, ...(index && { GlobalSecondaryIndexName: index }) };
  return { namespace: "AWS/DynamoDB", name, dimensions, statistic: "Sum" };
}

export function queueDepth<Name>(QueueName: Name): Metric<Name> {
  const dimensions = { QueueName };
  return { namespace: "AWS/SQS", name: "ApproximateNumberOfMessagesVisible", dimensions, statistic: "Maximum" };
}
