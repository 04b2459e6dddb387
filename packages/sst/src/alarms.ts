import {
  type AlarmSet,
  alarmSettings,
  functionAlarms,
  mappingAlarms,
  streamAlarms,
  throttleAlarms,
} from "../../cache/src/wiring.ts";
import { stageName } from "./resources.ts";

/** Makes alarms that report to one topic, when they are raised and when they clear. */
export class Alarms {
  readonly #topic: sst.aws.SnsTopic;

  constructor(topic: sst.aws.SnsTopic) {
    this.#topic = topic;
  }

  add(alarms: AlarmSet<$util.Output<string>>): void {
    for (const [name, alarm] of Object.entries(alarms)) {
      new aws.cloudwatch.MetricAlarm(`${name}Alarm`, {
        ...alarmSettings(alarm, this.#topic.arn),
        name: stageName(name),
        dimensions: alarm.metric.dimensions,
      });
    }
  }

  watchFunction(name: string, target: sst.aws.Function): void {
    this.add(functionAlarms(name, target.name));
  }

  watchStream(name: string, subscriber: sst.aws.Function): void {
    this.add(streamAlarms(name, subscriber.name));
  }

  watchMapping(name: string, uuid: $util.Output<string>): void {
    this.add(mappingAlarms(name, uuid));
  }

  watchTable(name: string, table: sst.aws.Dynamo): void {
    this.add(throttleAlarms(name, table.name));
    table.nodes.table.globalSecondaryIndexes.apply((indexes) => {
      for (const index of indexes ?? []) this.add(throttleAlarms(name, table.name, index.name));
    });
  }
}
