import { cacheMetric, functionMetric, type Metric, type Monitored, queueDepth, tableMetric } from "./metrics.ts";
import { stageName } from "./resources.ts";

const WINDOW_MINUTES = 5;
/** Enough bad minutes in the window to tell trouble from a blip that a retry has already absorbed. */
export const SUSTAINED_MINUTES = 3;

interface Alarm {
  readonly metric: Metric;
  readonly meaning: string;
  /** The least value that makes a minute bad. Default: 1. */
  readonly threshold?: number;
  /** How many bad minutes in the window raise the alarm. Default: 1. */
  readonly minutes?: number;
}

/** Makes alarms that report to one topic, when they are raised and when they clear. */
export class Alarms {
  readonly #topic: sst.aws.SnsTopic;

  constructor(topic: sst.aws.SnsTopic) {
    this.#topic = topic;
  }

  add(name: string, { metric, meaning, threshold = 1, minutes = 1 }: Alarm): void {
    new aws.cloudwatch.MetricAlarm(`${name}Alarm`, {
      name: stageName(name),
      alarmDescription: meaning,
      namespace: metric.namespace,
      metricName: metric.name,
      dimensions: metric.dimensions,
      statistic: metric.statistic,
      period: 60,
      evaluationPeriods: WINDOW_MINUTES,
      datapointsToAlarm: minutes,
      comparisonOperator: "GreaterThanOrEqualToThreshold",
      threshold,
      // An idle stage reports nothing, and is healthy.
      treatMissingData: "notBreaching",
      alarmActions: [this.#topic.arn],
      okActions: [this.#topic.arn],
    });
  }

  watchFunction(name: string, target: sst.aws.Function): void {
    this.add(`${name}Errors`, {
      metric: functionMetric(target, "Errors"),
      meaning: "The function threw, crashed or timed out. Its log has the cause.",
    });
    this.add(`${name}Throttles`, {
      metric: functionMetric(target, "Throttles"),
      meaning: "Lambda refused to run the function for lack of concurrency.",
    });
  }

  watchStream(name: string, subscriber: sst.aws.Function): void {
    this.add(`${name}Age`, {
      metric: functionMetric(subscriber, "IteratorAge", "Maximum"),
      meaning: "The function is a minute or more behind the table's stream, so changes take that long to show.",
      threshold: 60_000,
      minutes: SUSTAINED_MINUTES,
    });
    this.add(`${name}LostBatches`, {
      metric: functionMetric(subscriber, "DestinationDeliveryFailures"),
      meaning: "Lambda gave up on a stream batch and could not report it to the queue. Nothing will retry it.",
    });
  }

  /** The retry handler deletes Lambda's notice once it has cleared the cache, so no dead letter tells of these. */
  watchMapping(name: string, uuid: $util.Output<string>): void {
    this.add(`${name}AbandonedRecords`, {
      metric: {
        namespace: "AWS/Lambda",
        name: "OnFailureDestinationDeliveredEventCount",
        dimensions: { EventSourceMappingUUID: uuid },
        statistic: "Sum",
      },
      meaning: "Lambda gave up on stream records. The cache is cleared, but any other work on them stays undone.",
    });
  }

  watchTable(name: string, table: sst.aws.Dynamo): void {
    this.#watchThrottles(name, table);
    // A table's metrics leave out its global indexes, although a throttled index holds up the table's writes.
    table.nodes.table.globalSecondaryIndexes.apply((indexes) => {
      for (const index of indexes ?? []) this.#watchThrottles(`${name}-${index.name}-`, table, index.name);
    });
  }

  #watchThrottles(name: string, table: sst.aws.Dynamo, index?: string): void {
    for (const kind of ["Read", "Write"]) {
      this.add(`${name}${kind}Throttles`, {
        metric: tableMetric(table, `${kind}ThrottleEvents`, index),
        meaning: `DynamoDB keeps throttling ${kind.toLowerCase()}s of the ${index ? `index ${index}` : "table"}.`,
        minutes: SUSTAINED_MINUTES,
      });
    }
  }

  watchCache(name: string, { namespace, tables, functions, streamFunction, deadLetterQueue }: Monitored): void {
    this.add(`${name}DeadLetters`, {
      metric: queueDepth(deadLetterQueue),
      meaning:
        "Work failed on every retry and waits in the dead-letter queue. Entries may be stale until it is redone.",
    });
    this.add(`${name}OutboxWrites`, {
      metric: cacheMetric(namespace, "OutboxWrites"),
      meaning: "A writer could not reach Redis. Reads stay fresh, but writes are slower, by seconds at first.",
    });
    this.add(`${name}BreakerOpen`, {
      metric: cacheMetric(namespace, "BreakerOpen"),
      meaning: "A container has stopped calling Redis after failures, and reads from the table.",
    });
    this.add(`${name}Errors`, {
      metric: cacheMetric(namespace, "Errors"),
      meaning: "The cache keeps reporting errors. The functions' logs name them.",
      minutes: SUSTAINED_MINUTES,
    });
    this.add(`${name}AuditMismatches`, {
      metric: cacheMetric(namespace, "AuditMismatches"),
      meaning: "The audit found and repaired a cached entry that differed from the table.",
    });
    this.watchStream(`${name}Stream`, streamFunction);
    for (const [label, target] of Object.entries(functions)) this.watchFunction(name + label, target);
    for (const [label, table] of Object.entries(tables)) this.watchTable(name + label, table);
  }
}
