import { createHash } from "node:crypto";
import {
  auditSchedule,
  cacheAlarms,
  cacheEnvironment,
  cacheFunctions,
  dashboardBody,
  describeHandler,
  filterSchedule,
  functionMemoryMb,
  type Grant,
  grants,
  type HandlerName,
  labelTables,
  pascalCase,
  retryMapping,
} from "../../cache/src/wiring.ts";
import { allow, type Permission } from "./access.ts";
import { Alarms } from "./alarms.ts";
import { createQueues, schedule, stageName, streamArnOf, subscribe, supportTableArgs } from "./resources.ts";

type Environment = Record<string, $util.Input<string>>;

export interface CacheArgs {
  /**
   * The cached tables, each under the environment variable that will hold its name: `{ ORDERS_TABLE: orders }`. A string
   * names an existing table. Each needs a stream.
   */
  tables: Record<string, sst.aws.Dynamo | string>;
  /**
   * Upstash's REST endpoint, or `false` if your code gives the cache a Redis client of its own. For several shards,
   * both are lists separated by commas.
   */
  redis: { url: $util.Input<string>; token: $util.Input<string> } | false;
  /** A module that exports `stream`, `retry`, `filter` and `audit`, or an SST handler path for each. */
  handlers: string | Record<HandlerName, string>;
  /** Settings for those four functions. `environment` and `permissions` add to the cache's own. */
  function?: Partial<sst.aws.FunctionArgs> & { environment?: Environment; permissions?: Permission[] };
  /** For the stream function alone, if its handler does more than invalidate. */
  streamPermissions?: Permission[];
  /** Subscribed to the alarms, once its owner has confirmed. */
  alarmEmail?: string;
}

export interface CacheResources {
  /** What `createCache()` reads, and the tables' names. */
  environment: Environment;
  /** For a function that reads and writes the tables through the cache. Scans are not included. */
  permissions: Permission[];
  /** For a function that only reads and invalidates. */
  readPermissions: Permission[];
  namespace: $util.Output<string>;
  controlTable: sst.aws.Dynamo;
  retryQueue: sst.aws.Queue;
  deadLetterQueue: sst.aws.Queue;
  alarmTopic: sst.aws.SnsTopic;
}

/** Adds all that keeps the tables' cache fresh to an SST app. Call it inside `run()`; `name` prefixes each resource. */
export function addCache(name: string, args: CacheArgs): CacheResources {
  const tables = resolveTables(name, args.tables);
  const controlTable = new sst.aws.Dynamo(`${name}Control`, supportTableArgs);
  const { retry: retryQueue, deadLetters: deadLetterQueue } = createQueues(name);
  const namespace = controlTable.arn.apply(namespaceFor);

  const environment: Environment = {
    ...Object.fromEntries(tables.map(({ variable, table }) => [variable, table.name])),
    ...cacheEnvironment<$util.Input<string>>({
      redis: args.redis && { url: args.redis.url, token: $util.secret(args.redis.token) },
      namespace,
      controlTable: controlTable.name,
      retryQueueUrl: retryQueue.url,
    }),
  };
  const arns = {
    tables: tables.map(({ table }) => table.arn),
    indexes: tables.map(({ table }) => table.arn.apply((arn) => `${arn}/index/*`)),
    streams: tables.map(({ streamArn }) => streamArn),
    controlTable: [controlTable.arn],
    retryQueue: [retryQueue.arn],
  };
  const permit = (granted: readonly Grant[]) => granted.map(({ on, actions }) => allow(actions, ...arns[on]));

  const createFunction = (role: HandlerName, further: Permission[] = []) =>
    new sst.aws.Function(name + pascalCase(role), {
      description: `${describeHandler(role)} ${stageName(name)}`,
      timeout: `${cacheFunctions[role].timeoutSeconds} seconds`,
      memory: `${functionMemoryMb} MB`,
      // Under `sst dev` a live function stops with the laptop, and invalidations would pile up behind it.
      dev: false,
      ...args.function,
      handler: handlerPath(args.handlers, role),
      environment: { ...args.function?.environment, ...environment },
      permissions: [...permit(grants[role]), ...further, ...(args.function?.permissions ?? [])],
    });
  const functions = {
    Stream: createFunction("stream", args.streamPermissions),
    Retry: createFunction("retry"),
    Filter: createFunction("filter"),
    Audit: createFunction("audit"),
  };

  const alarmTopic = new sst.aws.SnsTopic(`${name}Alarms`);
  const alarms = new Alarms(alarmTopic);
  for (const { label, streamArn } of tables) {
    const subscription = { streamArn, subscriber: functions.Stream, onFailure: retryQueue, countEvents: true };
    alarms.watchMapping(name + label, subscribe(`${name}${label}Subscription`, subscription).uuid);
  }
  new aws.lambda.EventSourceMapping(`${name}RetriesSubscription`, {
    ...retryMapping,
    functionResponseTypes: [...retryMapping.functionResponseTypes],
    eventSourceArn: retryQueue.arn,
    functionName: functions.Retry.arn,
  });
  schedule(`${name}FilterRuns`, functions.Filter, filterSchedule.everyMinutes);
  schedule(`${name}AuditRuns`, functions.Audit, auditSchedule.everyMinutes);

  if (args.alarmEmail) {
    const subscription = { topic: alarmTopic.arn, protocol: "email", endpoint: args.alarmEmail };
    new aws.sns.TopicSubscription(`${name}AlarmEmail`, subscription);
  }
  const allTables = { ...Object.fromEntries(tables.map(({ label, table }) => [label, table])), Control: controlTable };
  const monitored = {
    namespace,
    tables: namesOf(allTables),
    functions: namesOf(functions),
    streamFunction: functions.Stream.name,
    retryQueue: retryQueue.nodes.queue.name,
    deadLetterQueue: deadLetterQueue.nodes.queue.name,
  };
  alarms.add(cacheAlarms(name, monitored));
  for (const [label, table] of Object.entries(allTables)) alarms.watchTable(name + label, table);
  new aws.cloudwatch.Dashboard(`${name}Dashboard`, {
    dashboardName: stageName(name),
    dashboardBody: $jsonStringify(dashboardBody(monitored, aws.getRegionOutput().region)),
  });

  return {
    environment,
    permissions: permit(grants.writer),
    readPermissions: permit(grants.reader),
    namespace,
    controlTable,
    retryQueue,
    deadLetterQueue,
    alarmTopic,
  };
}

/**
 * Redis remembers what it has applied from the control table, so a namespace must live and die with that one table. Its ARN also
 * parts two caches in one app, and stages of the same name in two accounts that share a Redis.
 */
function namespaceFor(controlTableArn: string): string {
  return stageName(createHash("sha256").update(controlTableArn).digest("hex").slice(0, 8));
}

function resolveTables(name: string, tables: CacheArgs["tables"]) {
  return labelTables(name, tables).map(({ variable, label, table: given }) => {
    const table = typeof given === "string" ? sst.aws.Dynamo.get(name + label, given) : given;
    return { variable, label, table, streamArn: streamArnOf(table) };
  });
}

function handlerPath(handlers: CacheArgs["handlers"], role: HandlerName): string {
  return typeof handlers === "string" ? `${handlers.replace(/\.[cm]?[jt]s$/, "")}.${role}` : handlers[role];
}

function namesOf(resources: Record<string, { name: $util.Output<string> }>): Record<string, $util.Output<string>> {
  return Object.fromEntries(Object.entries(resources).map(([label, { name }]) => [label, name]));
}
