import { cacheMetric, functionMetric, type Metric, type Monitored, queueDepth, tableMetric } from "./metrics.ts";

/** Enough bad minutes in the window to tell trouble from a blip that a retry has already absorbed. */
export const sustainedMinutes = 3;

export interface Alarm<Name> {
  readonly metric: Metric<Name>;
  readonly meaning: string;
  /** The least value that makes a minute bad. Default: 1. */
  readonly threshold?: number;
  /** How many bad minutes in the last five raise the alarm. Default: 1. */
  readonly minutes?: number;
}

/** Alarms by name. Each name starts with the `label` that the caller gave. */
export type AlarmSet<Name> = Record<string, Alarm<Name>>;

/** An alarm in CloudWatch's own terms, all but its dimensions, which each deployment tool spells in its own way. */
export function alarmSettings<Name>({ metric, meaning, threshold = 1, minutes = 1 }: Alarm<Name>, topicArn: Name) {
  return {
    alarmDescription: meaning,
    namespace: metric.namespace,
    metricName: metric.name,
    statistic: metric.statistic,
    period: 60,
    evaluationPeriods: 5,
    datapointsToAlarm: minutes,
    comparisonOperator: "GreaterThanOrEqualToThreshold",
    threshold,
    // An idle stage reports nothing, and is healthy.
    treatMissingData: "notBreaching",
    alarmActions: [topicArn],
    okActions: [topicArn],
  };
}

export function functionAlarms<Name>(label: string, functionName: Name): AlarmSet<Name> {
  return {
    [`${label}Errors`]: {
      metric: functionMetric(functionName, "Errors"),
      meaning: "The function threw, crashed or timed out. Its log has the cause.",
    },
    [`${label}Throttles`]: {
      metric: functionMetric(functionName, "Throttles"),
      meaning: "Lambda refused to run the function for lack of concurrency.",
    },
  };
}

export function streamAlarms<Name>(label: string, functionName: Name): AlarmSet<Name> {
  return {
    [`${label}Age`]: {
      metric: functionMetric(functionName, "IteratorAge", "Maximum"),
      meaning: "The function is a minute or more behind the table's stream, so changes take that long to show.",
      threshold: 60_000,
      minutes: sustainedMinutes,
    },
    [`${label}LostBatches`]: {
      metric: functionMetric(functionName, "DestinationDeliveryFailures"),
      meaning: "Lambda gave up on a stream batch and could not report it to the queue. Nothing will retry it.",
    },
  };
}

/** The retry handler deletes Lambda's notice once it has cleared the cache, so no dead letter tells of these. */
export function mappingAlarms<Name>(label: string, uuid: Name): AlarmSet<Name> {
  return {
    [`${label}AbandonedRecords`]: {
      metric: {
        namespace: "AWS/Lambda",
        name: "OnFailureDestinationDeliveredEventCount",
        dimensions: { EventSourceMappingUUID: uuid },
        statistic: "Sum",
      },
      meaning: "Lambda gave up on stream records. The cache is cleared, but any other work on them stays undone.",
    },
  };
}

/** Call it for each global index too. A table's metrics leave them out, though a throttled one holds up its writes. */
export function throttleAlarms<Name>(label: string, tableName: Name, index?: string): AlarmSet<Name> {
  const alarms: AlarmSet<Name> = {};
  for (const kind of ["Read", "Write"]) {
    alarms[`${label}${index ? `-${index}-` : ""}${kind}Throttles`] = {
      metric: tableMetric(tableName, `${kind}ThrottleEvents`, index),
      meaning: `DynamoDB keeps throttling ${kind.toLowerCase()}s of the ${index ? `index ${index}` : "table"}.`,
      minutes: sustainedMinutes,
    };
  }
  return alarms;
}

/** All of a cache's alarms but those of its mappings and its tables, which need more than a name. */
export function cacheAlarms<Name>(label: string, monitored: Monitored<Name>): AlarmSet<Name> {
  const { namespace, functions, streamFunction, deadLetterQueue } = monitored;
  const alarms: AlarmSet<Name> = {
    [`${label}DeadLetters`]: {
      metric: queueDepth(deadLetterQueue),
      meaning:
        "Work failed on every retry and waits in the dead-letter queue. Entries may be stale until it is redone.",
    },
    [`${label}OutboxWrites`]: {
      metric: cacheMetric(namespace, "OutboxWrites"),
      meaning: "A writer could not reach Redis. Reads stay fresh, but writes are slower, by seconds at first.",
    },
    [`${label}BreakerOpen`]: {
      metric: cacheMetric(namespace, "BreakerOpen"),
      meaning: "A container has stopped calling Redis after failures, and reads from the table.",
    },
    [`${label}Errors`]: {
      metric: cacheMetric(namespace, "Errors"),
      meaning: "The cache keeps reporting errors. The functions' logs name them.",
      minutes: sustainedMinutes,
    },
    [`${label}AuditMismatches`]: {
      metric: cacheMetric(namespace, "AuditMismatches"),
      meaning: "The audit found and repaired a cached entry that differed from the table.",
    },
    ...streamAlarms(`${label}Stream`, streamFunction),
  };
  for (const [role, name] of Object.entries(functions)) Object.assign(alarms, functionAlarms(label + role, name));
  return alarms;
}
