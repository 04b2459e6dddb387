import { type AuditOptions, type AuditResult, auditTermsOf } from "./admin/handler.ts";
import type { AttachableClient, AttachOptions } from "./attach/attach.ts";
import { checkOptions } from "./checks.ts";
import { CLUSTER_SHARDS } from "./coherence/names.ts";
import type { CounterContext } from "./counter/context.ts";
import { Counter } from "./counter/counter.ts";
import type { CounterOptions } from "./counter/types.ts";
import { disabledEngine } from "./disabled/engine.ts";
import { cachingEngine, type Engine, type Stats } from "./engine.ts";
import type { BatchHandler, QueueRecord, ReportingHandler, StreamRecord } from "./handlers/lambda.ts";
import type { Limiter, LimiterOptions } from "./limiter/limiter.ts";
import { GetOrSet, type GetOrSetOptions } from "./loader/get-or-set.ts";
import type { LoadContext } from "./loader/load-call.ts";
import { Loader, type LoaderOptions } from "./loader/loader.ts";
import type { Attempted, Grant, LockOptions, ReadGrant, Work } from "./lock-contract.ts";
import { awsPorts } from "./parts.ts";
import type { Frozen, MaybeFrozen } from "./read/frozen.ts";
import { checkTags } from "./read/policy.ts";
import { WRITE_OPTIONS, type WriteOptions } from "./read/view.ts";
import { connectRedis } from "./redis/connect.ts";
import { systemRuntime } from "./runtime.ts";
import { type CacheOptions, isEnabled, resolveSettings } from "./settings.ts";
import { Keys } from "./table/keys.ts";
import type { RebuildResult } from "./table/rebuild-filter.ts";
import { Store } from "./table/store.ts";
import { Table, type TableOptions } from "./table/table.ts";
import { supportTable } from "./wiring.ts";

export type { Stats };

type Parts = Engine["parts"];

const NO_OPTIONS = {};

export class Cache {
  readonly #parts: Parts;
  readonly #engine: Engine;
  #getOrSet: GetOrSet | undefined;

  constructor(engine: Engine) {
    this.#parts = engine.parts;
    this.#engine = engine;
  }

  get namespace(): string {
    return this.#parts.settings.namespace;
  }

  table<Stored = Record<string, unknown>, Name extends keyof Stored & string = never, Item = Stored>(
    options: TableOptions<Stored, Item, Name>,
  ): Table<Stored, Item, Name> {
    return new Table(this.#parts, options);
  }

  loader<Value, Key extends string = string>(options: LoaderOptions<Key, Value>): Loader<Key, Value> {
    return new Loader(this.#parts, options);
  }

  /** The cached value of `key`, or else what `load` returns. The value follows whatever `load` reads through this cache. */
  getOrSet<Value>(
    key: string,
    load: (context: LoadContext) => MaybeFrozen<Value> | Promise<MaybeFrozen<Value>>,
    options: GetOrSetOptions<NoInfer<Frozen<NonNullable<Value>>>> = NO_OPTIONS,
  ): Promise<Frozen<Value>> {
    this.#getOrSet ??= new GetOrSet(this.#parts);
    return this.#getOrSet.get(key, load, options as GetOrSetOptions<unknown>) as Promise<Frozen<Value>>;
  }

  /** Invalidates keys of `getOrSet`, after a change that the cache could not see. */
  invalidate(keys: string | readonly string[], options: WriteOptions = {}): Promise<void> {
    this.#getOrSet ??= new GetOrSet(this.#parts);
    return this.#getOrSet.invalidate(keys, options);
  }

  /** Resolves once every container sees the writes that this one has made with `wait: false`. */
  settled(): Promise<void> {
    return this.#parts.invalidator.settled();
  }

  /** Caches what an AWS SDK client reads from these tables, and invalidates what it writes. Returns the client. */
  attach<Client extends AttachableClient>(client: Client, options: AttachOptions): Client {
    this.#engine.attach(client, options);
    return client;
  }

  /** Invalidates every entry that has one of these tags, at a cost that does not depend on how many there are. */
  async invalidateTag(tag: string | readonly string[], options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "invalidateTag");
    const tags = checkTags([tag].flat());
    if (tags.length > 0) await this.#parts.invalidator.publish({ tags }, options);
  }

  /** Runs `work` while no one else holds `key`. Throws `LOCK_BUSY` if it never ran, `LOCK_LOST` if it outran the lock. */
  async withLock<T>(key: string, options: LockOptions, work: Work<Grant, T>): Promise<T> {
    return (await this.#parts.locks()).with("write", key, options, work);
  }

  /** Shares `key` with other readers, and keeps `withLock` out. */
  async withReadLock<T>(key: string, options: LockOptions, work: Work<ReadGrant, T>): Promise<T> {
    return (await this.#parts.locks()).with("read", key, options, work);
  }

  /** Like `withLock`, but a busy lock is an answer, and by default it does not wait. */
  async tryLock<T>(key: string, options: LockOptions, work: Work<Grant, T>): Promise<Attempted<T>> {
    return (await this.#parts.locks()).try("write", key, options, work);
  }

  async tryReadLock<T>(key: string, options: LockOptions, work: Work<ReadGrant, T>): Promise<Attempted<T>> {
    return (await this.#parts.locks()).try("read", key, options, work);
  }

  /** Quantities that many containers reserve from at once, kept in a table of their own. */
  counter(options: CounterOptions): Counter {
    return new Counter(counterContextOf(this.#parts), options);
  }

  /** A rate limit that all containers share. */
  limiter(options: LimiterOptions): Limiter {
    return this.#parts.limiter(options);
  }

  stats(): Stats {
    return this.#engine.stats();
  }

  /** The Lambda handler for DynamoDB streams. */
  streamHandler(): BatchHandler<StreamRecord> {
    return this.#engine.streamHandler();
  }

  /** The Lambda handler for the retry queue. */
  retryHandler(): BatchHandler<QueueRecord> {
    return this.#engine.retryHandler();
  }

  /** The scheduled Lambda handler that rebuilds Bloom filters. */
  filterHandler(): ReportingHandler<RebuildResult> {
    return this.#engine.filterHandler() as ReportingHandler<RebuildResult>;
  }

  /** The scheduled Lambda handler that compares cached entries with their tables, and repairs those that differ. */
  auditHandler(options?: AuditOptions): ReportingHandler<AuditResult> {
    return this.#engine.auditHandler(auditTermsOf(options)) as ReportingHandler<AuditResult>;
  }

  /** Detaches from every client, and closes the connections that the cache made itself. A process can exit without it. */
  close(): Promise<void> {
    return this.#engine.close();
  }
}

function counterContextOf(parts: Parts): CounterContext {
  const { dynamo, runtime, settings } = parts;
  const keys = new Keys([supportTable.partitionKey]);
  return {
    dynamo,
    runtime,
    tableTimeoutMs: settings.tableTimeoutMs,
    readItems: (table, wanted) => new Store(dynamo, table, keys).readMany(wanted.map((key) => keys.idOfItem(key))),
    cacheBriefly: (name, load) => new Loader(parts, { name, load, ttl: `${settings.trustMs}ms` }),
    report: (during, error) => settings.emit({ type: "error", during, error }),
  };
}

/** Make one for each process, outside the handler, so that its memory outlives the invocation. */
export function createCache(options: CacheOptions = {}): Cache {
  const enabled = isEnabled(options);
  const settings = resolveSettings(options, enabled ? undefined : "disabled");
  const ports = { runtime: systemRuntime, ...awsPorts(options) };
  if (!enabled) return new Cache(disabledEngine(settings, ports));
  const redis = connectRedis(options.redis, settings.controlTable ? CLUSTER_SHARDS : 1);
  return new Cache(cachingEngine(settings, { ...ports, redis }));
}
