import { type AttachableClient, Attachments, type AttachOptions } from "./attach/attach.ts";
import { type AuditOptions, type AuditResult, auditHandler } from "./audit/handler.ts";
import { LazyPort } from "./aws/ports.ts";
import { checkOptions } from "./checks.ts";
import { Core, type Ports } from "./core.ts";
import type { CounterContext } from "./counter/context.ts";
import { Counter } from "./counter/counter.ts";
import type { CounterOptions } from "./counter/types.ts";
import type { RebuildResult } from "./filter/rebuild.ts";
import { filterHandler } from "./handlers/filter.ts";
import type { BatchHandler, QueueRecord, ScheduleHandler, StreamRecord } from "./handlers/lambda.ts";
import { retryHandler } from "./handlers/retry.ts";
import { streamHandler } from "./handlers/stream.ts";
import type { Limiter, LimiterOptions } from "./limiter/limiter.ts";
import { Loader, type LoaderOptions } from "./loader/loader.ts";
import type { Attempted, Grant, LockOptions, ReadGrant, Work } from "./locks/options.ts";
import { checkTags } from "./reading/policy.ts";
import { WRITE_OPTIONS, type WriteOptions } from "./reading/view.ts";
import { connectRedis } from "./redis/connect.ts";
import { systemRuntime } from "./runtime.ts";
import { type CacheOptions, resolveSettings, type Settings } from "./settings.ts";
import { Keys } from "./table/keys.ts";
import { Store } from "./table/store.ts";
import { type RegisteredTable, Table, type TableOptions } from "./table/table.ts";
import { supportTable } from "./wiring.ts";

/** Counts since this container started. */
export interface Stats {
  /** Reads, by who answered. */
  readonly memory: number;
  readonly redis: number;
  readonly origin: number;
  readonly filter: number;
  /** Those of them that were answered under `staleIfError`. */
  readonly stale: number;
  /** Keys loaded from the origin. Reads that share a load count once. */
  readonly loads: number;
  /** What memory holds now. */
  readonly memoryItems: number;
  readonly memoryBytes: number;
  /** Whether this container has stopped asking Redis, after a failure. */
  readonly breakerOpen: boolean;
  /** How much longer memory may answer without asking Redis. */
  readonly leaseLeftMs: number;
}

export class Cache {
  readonly #core: Core;
  readonly #ports: Ports;
  readonly #attachments: Attachments;
  readonly #tables = new Map<string, RegisteredTable>();

  constructor(settings: Settings, ports: Ports) {
    this.#core = new Core(settings, ports);
    this.#ports = ports;
    this.#attachments = new Attachments(this.#core, this.#tables, ports.dynamo);
  }

  get namespace(): string {
    return this.#core.settings.namespace;
  }

  table<Stored = Record<string, unknown>, Name extends keyof Stored & string = keyof Stored & string, Item = Stored>(
    options: TableOptions<Stored, Item, Name>,
  ): Table<Stored, Item, Name> {
    return new Table(this.#core, this.#tables, options);
  }

  loader<Value, Key extends string = string>(options: LoaderOptions<Key, Value>): Loader<Key, Value> {
    return new Loader(this.#core, options);
  }

  /** Caches what an AWS SDK client reads from these tables, and invalidates what it writes. Returns the client. */
  attach<Client extends AttachableClient>(client: Client, options: AttachOptions): Client {
    this.#attachments.attach(client, options);
    return client;
  }

  /** Invalidates every entry that has one of these tags, at a cost that does not depend on how many there are. */
  async invalidateTag(tag: string | readonly string[], options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "invalidateTag");
    const tags = checkTags([tag].flat());
    if (tags.length > 0) await this.#core.invalidator.publish({ tags }, options);
  }

  /** Runs `work` while no one else holds `key`. Throws `LOCK_BUSY` if it never ran, `LOCK_LOST` if it outran the lock. */
  async withLock<T>(key: string, options: LockOptions, work: Work<Grant, T>): Promise<T> {
    return (await this.#core.locks()).with("write", key, options, work);
  }

  /** Shares `key` with other readers, and keeps `withLock` out. */
  async withReadLock<T>(key: string, options: LockOptions, work: Work<ReadGrant, T>): Promise<T> {
    return (await this.#core.locks()).with("read", key, options, work);
  }

  /** Like `withLock`, but a busy lock is an answer, and by default it does not wait. */
  async tryLock<T>(key: string, options: LockOptions, work: Work<Grant, T>): Promise<Attempted<T>> {
    return (await this.#core.locks()).try("write", key, options, work);
  }

  async tryReadLock<T>(key: string, options: LockOptions, work: Work<ReadGrant, T>): Promise<Attempted<T>> {
    return (await this.#core.locks()).try("read", key, options, work);
  }

  /** Quantities that many containers reserve from at once, kept in a table of their own. */
  counter(options: CounterOptions): Counter {
    return new Counter(counterContextOf(this.#core), options);
  }

  /** A rate limit that all containers share. */
  limiter(options: LimiterOptions): Limiter {
    return this.#core.limiter(options);
  }

  stats(): Stats {
    const { clock, counters, log, memory, redis } = this.#core;
    // Metrics call this on every invocation, and a spread would cost more than all the rest.
    return {
      memory: counters.memory,
      redis: counters.redis,
      origin: counters.origin,
      filter: counters.filter,
      stale: counters.stale,
      loads: counters.loads,
      memoryItems: memory.retention.items,
      memoryBytes: memory.retention.bytes,
      breakerOpen: redis.breaker.isOpen,
      leaseLeftMs: Math.max(0, log.leaseUntil - clock.now()),
    };
  }

  /** The Lambda handler for DynamoDB streams. */
  streamHandler(): BatchHandler<StreamRecord> {
    return streamHandler(this.#core, this.#tables);
  }

  /** The Lambda handler for the retry queue. */
  retryHandler(): BatchHandler<QueueRecord> {
    return retryHandler(this.#core);
  }

  /** The scheduled Lambda handler that rebuilds Bloom filters. */
  filterHandler(): ScheduleHandler<Record<string, RebuildResult>> {
    return filterHandler(this.#tables);
  }

  /** The scheduled Lambda handler that compares cached entries with their tables, and repairs those that differ. */
  auditHandler(options?: AuditOptions): ScheduleHandler<Record<string, AuditResult>> {
    return auditHandler(this.#core, this.#tables, options, this.#attachments.tables);
  }

  /** Detaches from every client, and closes the connections that the cache made itself. A process can exit without it. */
  async close(): Promise<void> {
    const { redis, dynamo, queue } = this.#ports;
    this.#attachments.close();
    redis.close();
    await Promise.all([dynamo.close(), queue.close()]);
  }
}

function counterContextOf(core: Core): CounterContext {
  const { dynamo, runtime, settings } = core;
  const keys = new Keys([supportTable.partitionKey]);
  return {
    dynamo,
    runtime,
    tableTimeoutMs: settings.tableTimeoutMs,
    readItems: (table, wanted) => new Store(dynamo, table, keys).readMany(wanted.map((key) => keys.idOfItem(key))),
    cacheBriefly: (name, load) => new Loader(core, { name, load, ttl: `${settings.trustMs}ms` }),
    report: (during, error) => settings.emit({ type: "error", during, error }),
  };
}

/** Make one for each process, outside the handler, so that its memory outlives the invocation. */
export function createCache(options: CacheOptions = {}): Cache {
  return new Cache(resolveSettings(options), {
    runtime: systemRuntime,
    redis: connectRedis(options.redis),
    dynamo: new LazyPort(async () => (await import("./aws/dynamo-client.ts")).dynamoPort(options.dynamo)),
    queue: new LazyPort(async () => (await import("./aws/queue-client.ts")).queuePort(options.sqs)),
  });
}
