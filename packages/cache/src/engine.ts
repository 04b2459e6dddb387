import { type AuditResult, type AuditTerms, auditHandler } from "./admin/handler.ts";
import { type AttachableClient, Attachments, type AttachOptions } from "./attach/attach.ts";
import type { Invalidator } from "./coherence/invalidator.ts";
import { filterHandler } from "./handlers/filter.ts";
import type { BatchHandler, QueueRecord, ScheduleHandler, StreamRecord } from "./handlers/lambda.ts";
import { retryHandler } from "./handlers/retry.ts";
import { streamHandler } from "./handlers/stream.ts";
import type { Limiter, LimiterOptions } from "./limiter/limiter.ts";
import type { LoaderParts } from "./loader/loader.ts";
import type { Locks } from "./locks/locks.ts";
import { assemble, type Ports } from "./parts.ts";
import type { Settings } from "./settings.ts";
import type { RebuildResult } from "./table/rebuild-filter.ts";
import type { TableParts } from "./table/table.ts";

/** Counts since this container started. */
export interface Stats {
  /** Reads, by who answered. */
  readonly memory: number;
  readonly redis: number;
  readonly origin: number;
  readonly filter: number;
  /** Those of them that needed no round trip. */
  readonly withoutRoundTrip: number;
  /** Those from memory that Redis had to confirm first. */
  readonly confirmed: number;
  /** Those that were answered under `staleIfError`. */
  readonly stale: number;
  /** Keys loaded from the origin. Reads that share a load count once. */
  readonly loads: number;
  /** Writes and invalidations, a batch as one, and those of them that had to wait for other containers. */
  readonly writes: number;
  readonly writesWaited: number;
  /** What memory holds now. */
  readonly memoryItems: number;
  readonly memoryBytes: number;
  /** Whether this container has stopped asking Redis, or one of its shards, after a failure. */
  readonly breakerOpen: boolean;
  /** How much longer watched values may answer without asking Redis. */
  readonly leaseLeftMs: number;
}

/** All that differs between a cache and a disabled one. `Cache` and its tables and loaders do not know which they have. */
export interface Engine {
  readonly parts: Omit<TableParts, "locks"> &
    LoaderParts & {
      readonly settings: Settings;
      readonly invalidator: Pick<Invalidator, "settled">;
      limiter(options: LimiterOptions): Limiter;
      locks(): Promise<Locks>;
    };
  attach(client: AttachableClient, options: AttachOptions): void;
  stats(): Stats;
  streamHandler(): BatchHandler<StreamRecord>;
  retryHandler(): BatchHandler<QueueRecord>;
  filterHandler(): ScheduleHandler<Record<string, RebuildResult>>;
  auditHandler(terms: AuditTerms): ScheduleHandler<Record<string, AuditResult>>;
  close(): Promise<void>;
}

export function cachingEngine(settings: Settings, ports: Ports): Engine {
  const parts = assemble(settings, ports);
  const attachments = new Attachments(parts, ports.dynamo);
  return {
    parts,
    attach: (client, options) => attachments.attach(client, options),
    stats: () => statsOf(parts),
    streamHandler: () => streamHandler(parts),
    retryHandler: () => retryHandler(parts),
    filterHandler: () => filterHandler(parts),
    auditHandler: (terms) => auditHandler(parts, terms),
    async close() {
      attachments.close();
      for (const { connection } of parts.shards.all) connection.close();
      await Promise.all([ports.dynamo.close(), ports.queue.close()]);
    },
  };
}

function statsOf({ clock, readPaths, invalidator, shards, settings }: ReturnType<typeof assemble>): Stats {
  const { counts, memory, gifts } = readPaths;
  // Metrics call this on every invocation, and a spread would cost more than all the rest.
  return {
    memory: counts.memory,
    redis: counts.redis,
    origin: counts.origin,
    filter: counts.filter,
    withoutRoundTrip: counts.memory + counts.redis + counts.origin + counts.filter - counts.withRoundTrip,
    confirmed: counts.confirmed,
    stale: counts.stale,
    loads: counts.loads,
    writes: invalidator.counts.writes,
    writesWaited: invalidator.counts.writesWaited,
    memoryItems: memory.retention.items,
    memoryBytes: memory.retention.bytes + gifts.bytes,
    breakerOpen: shards.all.some(({ connection }) => connection.breaker.isOpen),
    leaseLeftMs: Math.max(0, shards.lease.syncedAt + settings.leaseMs - clock.now()),
  };
}
