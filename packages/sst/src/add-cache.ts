import { createHash } from "node:crypto";
import {
  auditSchedule,
  filterSchedule,
  functionMemoryMb,
  handlerTimeoutSeconds,
  retryMapping,
} from "../../cache/src/wiring.ts";
import { actions, allow, type Permission } from "./access.ts";
import { Alarms } from "./alarms.ts";
import { createDashboard } from "./dashboard.ts";
import { createQueues, schedule, stageName, streamArnOf, subscribe, supportTableArgs } from "./resources.ts";

type Role = "stream" | "retry" | "filter" | "audit";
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
  handlers: string | Record<Role, string>;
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
  /** For a function that reads and writes the tables through the cache. Scans and indexes are not included. */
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
  const tableArns = tables.map(({ table }) => table.arn);
  const controlTable = new sst.aws.Dynamo(`${name}Control`, supportTableArgs);
  const { retry: retryQueue, deadLetters: deadLetterQueue } = createQueues(name);
  const namespace = controlTable.arn.apply(namespaceFor);

  const environment: Environment = {
    ...Object.fromEntries(tables.map(({ variable, table }) => [variable, table.name])),
    ...(args.redis && {
      UPSTASH_REDIS_REST_URL: args.redis.url,
      UPSTASH_REDIS_REST_TOKEN: $util.secret(args.redis.token),
    }),
    UNSTALE_NAMESPACE: namespace,
    UNSTALE_CONTROL_TABLE: controlTable.name,
    UNSTALE_RETRY_QUEUE_URL: retryQueue.url,
  };
  // A reader writes too: it renews trust, and leaves word of an outage.
  const control = allow(actions.keepControlItems, controlTable.arn);
  const readPermissions = [
    allow([...actions.readItems, ...actions.query], ...tableArns),
    control,
    allow(actions.send, retryQueue.arn),
  ];
  const permissions = [
    ...readPermissions,
    allow([...actions.writeItems, ...actions.writeBatches], ...tableArns),
    allow(actions.checkFences, controlTable.arn),
  ];

  const createFunction = (role: Role, timeoutSeconds: number, granted: Permission[]) =>
    new sst.aws.Function(name + pascalCase(role), {
      description: `The ${role} handler of ${stageName(name)}`,
      timeout: `${timeoutSeconds} seconds`,
      memory: `${functionMemoryMb} MB`,
      // Under `sst dev` a live function stops with the laptop, and invalidations would pile up behind it.
      dev: false,
      ...args.function,
      handler: handlerPath(args.handlers, role),
      environment: { ...args.function?.environment, ...environment },
      permissions: [...granted, ...(args.function?.permissions ?? [])],
    });
  const functions = {
    Stream: createFunction("stream", handlerTimeoutSeconds, [
      ...readPermissions,
      allow(actions.readStream, ...tables.map(({ streamArn }) => streamArn)),
      ...(args.streamPermissions ?? []),
    ]),
    Retry: createFunction("retry", handlerTimeoutSeconds, [...readPermissions, allow(actions.receive, retryQueue.arn)]),
    Filter: createFunction("filter", filterSchedule.timeoutSeconds, [control, allow(actions.scan, ...tableArns)]),
    Audit: createFunction("audit", auditSchedule.timeoutSeconds, readPermissions),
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
  const monitored = {
    namespace,
    tables: { ...Object.fromEntries(tables.map(({ label, table }) => [label, table])), Control: controlTable },
    functions,
    streamFunction: functions.Stream,
    retryQueue,
    deadLetterQueue,
  };
  alarms.watchCache(name, monitored);
  createDashboard(name, monitored);

  return {
    environment,
    permissions,
    readPermissions,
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
  const entries = Object.entries(tables ?? {});
  if (entries.length === 0)
    throw new Error(`The cache "${name}" needs a table, as in tables: { ORDERS_TABLE: orders }.`);

  return entries.map(([variable, given]) => {
    if (!/^[a-z]\w+$/i.test(variable)) {
      throw new Error(
        `The cache "${name}" needs each table under a variable name like ORDERS_TABLE, not "${variable}".`,
      );
    }
    if (!given) throw new Error(`The cache "${name}" was given no table for ${variable}.`);
    const label = pascalCase(variable);
    const table = typeof given === "string" ? sst.aws.Dynamo.get(name + label, given) : given;
    return { variable, label, table, streamArn: streamArnOf(table) };
  });
}

function handlerPath(handlers: CacheArgs["handlers"], role: Role): string {
  return typeof handlers === "string" ? `${handlers.replace(/\.[cm]?[jt]s$/, "")}.${role}` : handlers[role];
}

function pascalCase(words: string): string {
  return words.toLowerCase().replace(/(?:^|_+)(.)/g, (_, initial: string) => initial.toUpperCase());
}
