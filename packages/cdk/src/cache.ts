import { Duration, Stack } from "aws-cdk-lib";
import type { ITable, Table } from "aws-cdk-lib/aws-dynamodb";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import { type Function as LambdaFunction, Runtime } from "aws-cdk-lib/aws-lambda";
import { NodejsFunction, type NodejsFunctionProps } from "aws-cdk-lib/aws-lambda-nodejs";
import type { Topic } from "aws-cdk-lib/aws-sns";
import { EmailSubscription } from "aws-cdk-lib/aws-sns-subscriptions";
import type { Queue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import {
  auditSchedule,
  cacheEnvironment,
  cacheFunctions,
  describeHandler,
  filterSchedule,
  functionMemoryMb,
  type Grant,
  grants,
  type HandlerName,
  type LabelledTable,
  labelTables,
  mappingAlarms,
  pascalCase,
} from "../../cache/src/wiring.ts";
import { Monitoring } from "./monitoring.ts";
import { type RedisProps, redisAddress } from "./redis.ts";
import {
  createControlTable,
  createQueues,
  namespaceOf,
  schedule,
  streamArnOf,
  subscribeToRetries,
  subscribeToStream,
} from "./resources.ts";

export interface CacheProps {
  /**
   * The cached tables, each under the environment variable that will hold its name: `{ ORDERS_TABLE: orders }`. Each
   * needs a stream.
   */
  readonly tables: Record<string, ITable>;
  /** Upstash's REST endpoint, or `false` if your code gives the cache a Redis client of its own. */
  readonly redis: RedisProps | false;
  /**
   * The file that exports `stream`, `retry`, `filter` and `audit`, which esbuild bundles. With `function.code`, it is
   * that module's path inside your code.
   */
  readonly handlers: string;
  /** Settings for those four functions. `environment` adds to the cache's own. */
  readonly function?: Omit<NodejsFunctionProps, "entry" | "handler" | "functionName">;
  /** Default: the control table's name. Change it whenever that table is replaced. */
  readonly namespace?: string;
  /** Subscribed to the alarms, once its owner has confirmed. */
  readonly alarmEmail?: string;
}

type CachedTable = LabelledTable<ITable> & { readonly streamArn: string };

/** All that keeps the tables' cache fresh: a control table, two queues, four functions, alarms and a dashboard. */
export class Cache extends Construct {
  /** What `createCache()` reads, and the tables' names. */
  readonly environment: Readonly<Record<string, string>>;
  readonly namespace: string;
  readonly controlTable: Table;
  readonly retryQueue: Queue;
  readonly deadLetterQueue: Queue;
  readonly alarmTopic: Topic;
  readonly functions: Readonly<Record<HandlerName, LambdaFunction>>;
  private readonly tables: readonly CachedTable[];

  constructor(scope: Construct, id: string, props: CacheProps) {
    super(scope, id);
    if (!props.handlers || typeof props.handlers !== "string") {
      throw new Error(`The cache "${id}" needs the file that exports its handlers, as in handlers: "src/cache.ts".`);
    }
    const redis = redisAddress(Stack.of(this), props.redis);
    this.tables = labelTables(id, props.tables).map((given) => ({ ...given, streamArn: streamArnOf(given.table) }));

    this.controlTable = createControlTable(this);
    this.namespace = props.namespace ?? namespaceOf(this.controlTable);
    const queues = createQueues(this);
    this.retryQueue = queues.retry;
    this.deadLetterQueue = queues.deadLetters;
    this.environment = {
      ...Object.fromEntries(this.tables.map(({ variable, table }) => [variable, table.tableName])),
      ...cacheEnvironment({
        redis,
        namespace: this.namespace,
        controlTable: this.controlTable.tableName,
        retryQueueUrl: this.retryQueue.queueUrl,
      }),
    };

    this.functions = {
      stream: this.createFunction("stream", props),
      retry: this.createFunction("retry", props),
      filter: this.createFunction("filter", props),
      audit: this.createFunction("audit", props),
    };
    subscribeToRetries(this, this.retryQueue, this.functions.retry);
    schedule(this, "FilterRuns", this.functions.filter, filterSchedule.everyMinutes);
    schedule(this, "AuditRuns", this.functions.audit, auditSchedule.everyMinutes);

    const monitoring = this.monitor();
    for (const { label, streamArn } of this.tables) {
      const subscription = { streamArn, subscriber: this.functions.stream, onFailure: this.retryQueue };
      monitoring.addAlarms(mappingAlarms(label, subscribeToStream(this, `${label}Subscription`, subscription)));
    }
    this.alarmTopic = monitoring.topic;
    if (props.alarmEmail) this.alarmTopic.addSubscription(new EmailSubscription(props.alarmEmail));
  }

  /** Gives a function the cache's settings, and lets it read and write the tables. Scans are not included. */
  grantReadWrite(target: LambdaFunction): void {
    this.equip(target, grants.writer);
  }

  /** The same for a function that only reads and invalidates. */
  grantRead(target: LambdaFunction): void {
    this.equip(target, grants.reader);
  }

  private equip(target: LambdaFunction, granted: readonly Grant[]): void {
    const arns = {
      tables: this.tables.map(({ table }) => table.tableArn),
      indexes: this.tables.map(({ table }) => `${table.tableArn}/index/*`),
      streams: this.tables.map(({ streamArn }) => streamArn),
      controlTable: [this.controlTable.tableArn],
      retryQueue: [this.retryQueue.queueArn],
    };
    for (const [name, value] of Object.entries(this.environment)) target.addEnvironment(name, value);
    for (const { on, actions } of granted) {
      target.addToRolePolicy(new PolicyStatement({ actions: [...actions], resources: arns[on] }));
    }
    for (const { table } of this.tables) table.encryptionKey?.grantDecrypt(target);
  }

  private createFunction(name: HandlerName, { handlers, function: settings }: CacheProps): LambdaFunction {
    const source = settings?.code
      ? { handler: `${handlers.replace(/\.[cm]?[jt]s$/, "")}.${name}` }
      : { entry: handlers, handler: name };
    const created = new NodejsFunction(this, pascalCase(name), {
      description: `${describeHandler(name)} ${this.node.path}`,
      runtime: Runtime.NODEJS_24_X,
      memorySize: functionMemoryMb,
      timeout: Duration.seconds(cacheFunctions[name].timeoutSeconds),
      ...settings,
      ...source,
      bundling: {
        // The runtime's own SDK changes without notice. From its ES modules, esbuild takes only the commands in use.
        bundleAwsSDK: !settings?.bundling?.externalModules,
        mainFields: ["module", "main"],
        minify: true,
        ...settings?.bundling,
      },
    });
    this.equip(created, grants[name]);
    return created;
  }

  private monitor(): Monitoring {
    const tables = [...this.tables, { label: "Control", table: this.controlTable }];
    const monitoring = new Monitoring(this);
    monitoring.watchCache({
      namespace: this.namespace,
      tables: Object.fromEntries(tables.map(({ label, table }) => [label, table.tableName])),
      functions: Object.fromEntries(
        Object.entries(this.functions).map(([name, { functionName }]) => [pascalCase(name), functionName]),
      ),
      streamFunction: this.functions.stream.functionName,
      retryQueue: this.retryQueue.queueName,
      deadLetterQueue: this.deadLetterQueue.queueName,
    });
    for (const { label, table } of tables) monitoring.watchTable(label, table);
    return monitoring;
  }
}
