import { Dynamo } from "./aws/dynamo.ts";
import type { DynamoPort, LazyPort, QueuePort } from "./aws/ports.ts";
import { Clock } from "./clock.ts";
import { Limiter, type LimiterOptions } from "./limiter/limiter.ts";
import type { Locks } from "./locks/locks.ts";
import { Memory } from "./memory/memory.ts";
import type { Claim } from "./protocol/fill.ts";
import { Log } from "./protocol/log.ts";
import { Names } from "./protocol/names.ts";
import { Outbox } from "./protocol/outbox.ts";
import { Trust } from "./protocol/trust.ts";
import { RedisConnection } from "./redis/connection.ts";
import type { RedisPort } from "./redis/port.ts";
import type { Runtime } from "./runtime.ts";
import type { Settings } from "./settings.ts";
import { Invalidator } from "./writing/invalidator.ts";
import { Queue } from "./writing/queue.ts";

/** Everything outside the process. The simulation passes its own. */
export interface Ports {
  readonly runtime: Runtime;
  readonly redis: RedisPort;
  readonly dynamo: LazyPort<DynamoPort>;
  readonly queue: LazyPort<QueuePort>;
}

/** What the invalidation path and the retry handler need of a table or loader. */
export interface Reloadable {
  readonly name: string;
  readonly pinned: ReadonlySet<string>;
  reload(ids: readonly string[]): Promise<void>;
  refresh(ids: readonly string[], claim: Claim): Promise<void>;
}

/** The parts that one cache's tables, loaders and handlers share. */
export class Core {
  readonly counters = { memory: 0, redis: 0, origin: 0, filter: 0, stale: 0, loads: 0 };
  readonly sources = new Map<string, Reloadable>();
  readonly settings: Settings;
  readonly runtime: Runtime;
  readonly clock: Clock;
  readonly names: Names;
  readonly memory: Memory;
  readonly redis: RedisConnection;
  readonly log: Log;
  readonly dynamo: Dynamo;
  readonly outbox: Outbox | undefined;
  readonly trust: Trust;
  readonly queue: Queue | undefined;
  readonly invalidator: Invalidator;
  #locks: Promise<Locks> | undefined;

  constructor(settings: Settings, ports: Ports) {
    const { controlTable, retryQueueUrl } = settings;
    this.settings = settings;
    this.runtime = ports.runtime;
    this.clock = new Clock(ports.runtime);
    this.names = new Names(settings.namespace);
    this.memory = new Memory(settings.memory);
    this.redis = new RedisConnection(ports.redis, this.clock, settings);
    this.log = new Log(this.redis, this.names, this.clock, ports.runtime, settings);
    this.log.followers.add(this.memory);
    this.dynamo = new Dynamo(ports.dynamo, this.clock, ports.runtime, settings);
    this.outbox = controlTable ? new Outbox(this.dynamo, controlTable, settings) : undefined;
    this.trust = new Trust(this.log, this.outbox, this.redis.breaker, settings);
    this.queue = retryQueueUrl ? new Queue(retryQueueUrl, ports.queue, this.clock, settings) : undefined;
    this.invalidator = new Invalidator(this);
  }

  /** Loaded when first used, so that a cold start without locks does not pay for them. */
  locks(): Promise<Locks> {
    this.#locks ??= import("./locks/locks.ts").then(({ Locks }) => new Locks(this));
    return this.#locks;
  }

  limiter(options: LimiterOptions): Limiter {
    return new Limiter(options, {
      prefix: this.names.prefix,
      now: () => this.clock.now(),
      wallMs: () => this.runtime.wallMs(),
      redisIsUp: () => this.trust.worthAsking(),
      call: (send) => this.redis.call(send),
    });
  }
}
