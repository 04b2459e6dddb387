import { type MetricName, metricDimension, metricNamespace } from "../../cache/src/metric-names.ts";

export interface Metric {
  readonly namespace: string;
  readonly name: string;
  readonly dimensions: Record<string, $util.Input<string>>;
  readonly statistic: "Sum" | "Maximum" | "p50" | "p99";
}

/** What the dashboard and the alarms cover. Tables and functions are keyed by the name that their alarms carry. */
export interface Monitored {
  readonly namespace: $util.Output<string>;
  readonly tables: Record<string, sst.aws.Dynamo>;
  readonly functions: Record<string, sst.aws.Function>;
  readonly streamFunction: sst.aws.Function;
  readonly retryQueue: sst.aws.Queue;
  readonly deadLetterQueue: sst.aws.Queue;
}

type Statistic = Metric["statistic"];

export function cacheMetric(namespace: $util.Input<string>, name: MetricName, statistic: Statistic = "Sum"): Metric {
  return { namespace: metricNamespace, name, dimensions: { [metricDimension]: namespace }, statistic };
}

export function functionMetric(target: sst.aws.Function, name: string, statistic: Statistic = "Sum"): Metric {
  return { namespace: "AWS/Lambda", name, dimensions: { FunctionName: target.name }, statistic };
}

export function tableMetric(table: sst.aws.Dynamo, name: string, index?: string): Metric {
  const dimensions = { TableName: table.name, ...(index && { GlobalSecondaryIndexName: index }) };
  return { namespace: "AWS/DynamoDB", name, dimensions, statistic: "Sum" };
}

export function queueDepth(queue: sst.aws.Queue): Metric {
  const dimensions = { QueueName: queue.nodes.queue.name };
  return { namespace: "AWS/SQS", name: "ApproximateNumberOfMessagesVisible", dimensions, statistic: "Maximum" };
}
