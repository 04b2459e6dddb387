import { Aspects, Stack } from "aws-cdk-lib";
import { CfnAlarm, CfnDashboard } from "aws-cdk-lib/aws-cloudwatch";
import type { CfnTable, ITable } from "aws-cdk-lib/aws-dynamodb";
import { Topic } from "aws-cdk-lib/aws-sns";
import type { Construct } from "constructs";
import {
  type AlarmSet,
  alarmSettings,
  cacheAlarms,
  dashboardBody,
  type Monitored,
  throttleAlarms,
} from "../../cache/src/wiring.ts";

/** Makes a dashboard, and alarms that report to one topic when they are raised and when they clear. */
export class Monitoring {
  readonly topic: Topic;
  readonly #scope: Construct;

  constructor(scope: Construct) {
    this.#scope = scope;
    this.topic = new Topic(scope, "Alarms");
  }

  addAlarms(alarms: AlarmSet<string>): void {
    for (const [label, alarm] of Object.entries(alarms)) {
      new CfnAlarm(this.#scope, `${label}Alarm`, {
        ...alarmSettings(alarm, this.topic.topicArn),
        dimensions: Object.entries(alarm.metric.dimensions).map(([name, value]) => ({ name, value })),
      });
    }
  }

  watchCache(monitored: Monitored<string>): void {
    const stack = Stack.of(this.#scope);
    this.addAlarms(cacheAlarms("", monitored));
    const body = dashboardBody(monitored, stack.region);
    new CfnDashboard(this.#scope, "Dashboard", { dashboardBody: stack.toJsonString(body) });
  }

  watchTable(label: string, table: ITable): void {
    this.addAlarms(throttleAlarms(label, table.tableName));
    // An aspect runs at synthesis, and so also sees an index that the app adds after it has made the cache.
    Aspects.of(this.#scope).add({
      visit: (node) => {
        if (node !== this.#scope) return;
        for (const index of indexNamesOf(table)) this.addAlarms(throttleAlarms(label, table.tableName, index));
      },
    });
  }
}

/** None for an imported table, whose indexes CDK does not know. */
function indexNamesOf(table: ITable): string[] {
  const resource = table.node.defaultChild as CfnTable | undefined;
  const indexes: { indexName: string }[] = Stack.of(table).resolve(resource?.globalSecondaryIndexes) ?? [];
  return indexes.map(({ indexName }) => indexName);
}
