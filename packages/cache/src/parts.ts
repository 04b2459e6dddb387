import { check } from "./checks.ts";
import { Clock } from "./clock.ts";
import { Invalidator } from "./coherence/invalidator.ts";
import { Queue } from "./coherence/queue.ts";
import { Shards } from "./coherence/shards.ts";
import { Dynamo } from "./dynamo/dynamo.ts";
import { type DynamoPort, LazyPort, type QueuePort } from "./dynamo/ports.ts";
import { Limiter, type LimiterOptions } from "./limiter/limiter.ts";
import { needsPacing, takePaced } from "./limiter/pace.ts";
import type { Locks } from "./locks/locks.ts";
import type { Budget } from "./read/loads.ts";
import { ReadPaths } from "./read/read-paths.ts";
import type { RedisPort } from "./redis/port.ts";
import type { Runtime } from "./runtime.ts";
import type { CacheOptions, Settings } from "./settings.ts";
import { expectNoWrites } from "./table/overtaking.ts";
import type { RebuildFilter } from "./table/rebuild-filter.ts";
import { TableRegistry } from "./table/registry.ts";

/** Everything outside the process. The simulation passes its own. */
export interface Ports {
  readonly runtime: Runtime;
  /** One for each shard. */
  readonly redis: readonly RedisPort[];
  readonly dynamo: LazyPort<DynamoPort>;
  readonly queue: LazyPort<QueuePort>;
}

/** Each loads the AWS SDK when first used. */
export function awsPorts({ dynamo, sqs }: CacheOptions): Pick<Ports, "dynamo" | "queue"> {
  return {
    dynamo: new LazyPort(async () => (await import("./dynamo/dynamo-client.ts")).dynamoPort(dynamo)),
    queue: new LazyPort(async () => (await import("./dynamo/queue-client.ts")).queuePort(sqs)),
  };
}

/** Wires one container's parts together. No part knows of this: each declares the few others that it uses. */
export function assemble(settings: Settings, ports: Ports) {
  const { runtime } = ports;
  const clock = new Clock(runtime);
  const dynamo = new Dynamo(ports.dynamo, clock, runtime, settings);
  const queue = settings.retryQueueUrl ? new Queue(settings.retryQueueUrl, ports.queue, clock, settings) : undefined;
  const shards = new Shards({ ports: ports.redis, dynamo, clock, runtime, settings });
  const { prefix } = shards.first;

  function limiter(options: LimiterOptions): Limiter {
    return new Limiter(options, {
      prefix,
      now: () => clock.now(),
      wallMs: () => runtime.wallMs(),
      redisIsUp: (client) => shards.placeOf(client).worthAsking(),
      call: (client, send) => shards.placeOf(client).connection.call(send),
    });
  }

  function budgetFor(name: string, limit: number): Budget {
    const budget = limiter({ name: "load-budget", limit, window: "1s" });
    return async (keys, readSize) =>
      needsPacing(budget, readSize) ? takePaced(budget, name, keys, clock) : (await budget.take(name, keys)).allowed;
  }

  let loadingLocks: Promise<Locks> | undefined;
  /** Loaded when first used, so that a cold start without locks does not pay for them. */
  function locks(): Promise<Locks> {
    const redisFor = (name: string) => shards.placeOf(name).connection;
    loadingLocks ??= import("./locks/locks.ts").then(
      ({ Locks }) => new Locks({ prefix, redisFor, dynamo, clock, runtime, settings }),
    );
    return loadingLocks;
  }

  function needControlTable(reason: string): void {
    check(settings.controlTable, `${reason}; set UNSTALE_CONTROL_TABLE, or pass \`controlTable\``);
  }

  const rebuildFilter: RebuildFilter = async (table, options) =>
    (await import("./table/rebuild-filter.ts")).rebuildFilter({ shards, dynamo, clock, runtime }, table, options);

  const readPaths = new ReadPaths({ shards, queue, clock, runtime, settings, budgetFor });
  const reloadPinned = readPaths.reloadPinned.bind(readPaths);
  const invalidator = new Invalidator({ shards, queue, clock, runtime, settings, reloadPinned });
  const tables = new TableRegistry();
  return {
    settings,
    runtime,
    clock,
    dynamo,
    queue,
    shards,
    readPaths,
    invalidator,
    tables,
    limiter,
    locks,
    needControlTable,
    rebuildFilter,
    expectNoWrites: (tableName: string, ids: readonly string[]) => expectNoWrites(shards, tableName, ids),
  };
}
