import { Duration, Stack, Token } from "aws-cdk-lib";
import { AttributeType, BillingMode, type CfnTable, type ITable, Table } from "aws-cdk-lib/aws-dynamodb";
import { Rule, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import { CfnEventSourceMapping, type IFunction } from "aws-cdk-lib/aws-lambda";
import { Queue } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";
import {
  deadLetterQueue,
  maxNamespaceLength,
  retryMapping,
  retryQueue,
  streamMapping,
  supportTable,
} from "../../cache/src/wiring.ts";

/** CloudFormation names a table `<stack>-<logical id>-<up to 13 random characters>`. */
const ADDED_TO_A_NAME = 15;

export function createControlTable(scope: Construct): Table {
  return new Table(scope, "Control", {
    partitionKey: { name: supportTable.partitionKey, type: AttributeType.STRING },
    timeToLiveAttribute: supportTable.ttlAttribute,
    billingMode: BillingMode.PAY_PER_REQUEST,
  });
}

/**
 * Redis remembers what it has applied from the control table, so a namespace must live and die with that one table.
 * The name that CloudFormation gives it does.
 */
export function namespaceOf(controlTable: Table): string {
  const stack = Stack.of(controlTable);
  const names = stack.stackName + stack.getLogicalId(controlTable.node.defaultChild as CfnTable);
  if (!Token.isUnresolved(names) && names.length + ADDED_TO_A_NAME > maxNamespaceLength) {
    throw new Error(
      `The name of ${controlTable.node.path} will be too long to serve as the cache's namespace. Pass \`namespace\`.`,
    );
  }
  return controlTable.tableName;
}

export function createQueues(scope: Construct): { retry: Queue; deadLetters: Queue } {
  const deadLetters = new Queue(scope, "DeadLetters", {
    retentionPeriod: Duration.seconds(deadLetterQueue.retentionSeconds),
  });
  const retry = new Queue(scope, "Retries", {
    visibilityTimeout: Duration.seconds(retryQueue.visibilityTimeoutSeconds),
    retentionPeriod: Duration.seconds(retryQueue.retentionSeconds),
    deadLetterQueue: { queue: deadLetters, maxReceiveCount: retryQueue.maxReceiveCount },
  });
  return { retry, deadLetters };
}

export function streamArnOf(table: ITable): string {
  // A TableV2 gives an ARN whether or not it has a stream.
  const resource = table.node.defaultChild as CfnTable | undefined;
  const isOff = resource !== undefined && !Stack.of(table).resolve(resource.streamSpecification);
  if (table.tableStreamArn && !isOff) return table.tableStreamArn;
  throw new Error(
    `The table ${table.node.path} has no stream, so the cache would miss what others write to it. Give it one with ` +
      "NEW_AND_OLD_IMAGES, or import an existing table with its `tableStreamArn`.",
  );
}

// CDK's own event sources would add rights beyond those of `grants`.

/** Returns the mapping's UUID. `onFailure` is told of each batch that Lambda gives up on. */
export function subscribeToStream(
  scope: Construct,
  id: string,
  { streamArn, subscriber, onFailure }: { streamArn: string; subscriber: IFunction; onFailure: Queue },
): string {
  return new CfnEventSourceMapping(scope, id, {
    ...streamMapping,
    functionResponseTypes: [...streamMapping.functionResponseTypes],
    metricsConfig: { metrics: ["EventCount"] },
    eventSourceArn: streamArn,
    functionName: subscriber.functionName,
    destinationConfig: { onFailure: { destination: onFailure.queueArn } },
  }).ref;
}

export function subscribeToRetries(scope: Construct, queue: Queue, subscriber: IFunction): void {
  new CfnEventSourceMapping(scope, "RetriesSubscription", {
    ...retryMapping,
    functionResponseTypes: [...retryMapping.functionResponseTypes],
    eventSourceArn: queue.queueArn,
    functionName: subscriber.functionName,
  });
}

export function schedule(scope: Construct, id: string, target: IFunction, everyMinutes: number): void {
  new Rule(scope, id, {
    schedule: Schedule.rate(Duration.minutes(everyMinutes)),
    targets: [new LambdaFunction(target)],
  });
}
