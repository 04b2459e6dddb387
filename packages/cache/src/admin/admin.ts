import { sourceHash } from "../coherence/digests.ts";
import { SharedFilter } from "../coherence/filter.ts";
import type { Invalidation } from "../coherence/invalidation.ts";
import type { Duration } from "../duration.ts";
import { UnstaleError } from "../errors.ts";
import type { CacheEvent } from "../events.ts";
import { sourceOfLoader } from "../loader/loader.ts";
import { checkTags } from "../read/policy.ts";
import type { WarmOptions } from "../read/read-path.ts";
import { invalidationOf, invalidationOfAll, sourceOfTable, type TableShape } from "../table/changes.ts";
import type { Keys } from "../table/keys.ts";
import type { RebuildResult } from "../table/rebuild-filter.ts";
import { Store } from "../table/store.ts";
import { Table } from "../table/table.ts";
import { type AuditPlan, type AuditResult, auditTable } from "./audit.ts";
import { type Container, startContainer } from "./container.ts";
import type { Fleet } from "./fleet.ts";
import { inspectKey, type KeyReport } from "./inspect.ts";
import { catchUpAll } from "./peek.ts";

/** All that a tool can know of a table: the application's options for it are in code. */
export interface KnownTable {
  readonly name: string;
  readonly keys: Keys;
  /** Whether it has a stream. */
  readonly streamed: boolean;
}

/** How an invalidation reached the shards. It is `outbox` if any of them was unreachable. */
export type Route = "redis" | "outbox";

/** A tool has keys as ids, which keep the types and digits that JavaScript's values would lose. */
class TableOfIds extends Table<Record<string, unknown>, unknown, string> {
  warmIds(ids: readonly string[], options: WarmOptions): Promise<void> {
    return this.path.warm(ids, options);
  }
}

/** What an operator can do to a running cache. Each invalidation returns once no container can serve what it dropped. */
export class Admin {
  readonly #container: Container;
  readonly #happened = new Set<CacheEvent["type"]>();

  constructor({ toolOptions }: Fleet) {
    const onEvent = (event: CacheEvent): void => {
      this.#happened.add(event.type);
      toolOptions.onEvent?.(event);
    };
    this.#container = startContainer({ ...toolOptions, onEvent });
  }

  /** Throws unless every shard answers. */
  async isBypassed(): Promise<boolean> {
    return !(await catchUpAll(this.#container));
  }

  inspect({ name, keys }: KnownTable, id: string): Promise<KeyReport> {
    return inspectKey(this.#container, new Store(this.#container.dynamo, name, keys), id);
  }

  /** Undefined if the cache is bypassed. */
  async audit(table: KnownTable, plan: AuditPlan): Promise<AuditResult | undefined> {
    this.#declare(table);
    const result = await auditTable(this.#container, table, plan);
    return this.#happened.has("audit") ? result : undefined;
  }

  async invalidateItems(table: KnownTable, ids: readonly string[]): Promise<Route> {
    const changes = ids.map((id) => ({ key: table.keys.attributesOf(id) }));
    return this.#publish(await invalidationOf(this.#declare(table), changes));
  }

  invalidateLoaderKeys(loader: string, ids: readonly string[]): Promise<Route> {
    const source = sourceOfLoader(loader);
    return this.#publish({ keys: ids.map((id) => ({ source, id })) });
  }

  invalidateTags(tags: readonly string[]): Promise<Route> {
    return this.#publish({ tags: checkTags(tags) });
  }

  clearTable(table: KnownTable): Promise<Route> {
    return this.#publish(invalidationOfAll(this.#declare(table)));
  }

  clearLoader(loader: string): Promise<Route> {
    return this.#publish({ sources: [sourceOfLoader(loader)] });
  }

  /** Returns how many of the keys had to be loaded. */
  async warm(
    { name, keys }: KnownTable,
    ids: readonly string[],
    { ttl, perSecond, onProgress }: WarmOptions & { readonly ttl?: Duration | undefined },
  ): Promise<number> {
    const { shards, readPaths } = this.#container;
    const table = new TableOfIds(this.#container, { name, key: keys.names as [string], ttl, lease: "0ms" });
    await table.warmIds(ids, {
      perSecond,
      onProgress: (done, total) => {
        // The read path would carry on without Redis, reading the table for nothing.
        if (this.#happened.has("error") || shards.all.some((shard) => !shard.worthAsking())) {
          const message = `Redis failed after about ${done} of ${total} keys. Run it again: it skips what is cached.`;
          throw new UnstaleError("REDIS_UNAVAILABLE", message);
        }
        onProgress?.(done, total);
      },
    });
    return readPaths.counts.loads;
  }

  /** The rate of a table's latest filter, if a shard has one, and how many keys the live ones were built from. */
  async filterOnRecord({ name }: KnownTable): Promise<{ rate: number | undefined; keys: number }> {
    const source = sourceHash(sourceOfTable(name));
    const states = await Promise.all(
      this.#container.shards.all.map((shard) => new SharedFilter(shard, source).inspect()),
    );
    const [newest] = states.flatMap(({ latest }) => latest ?? []).sort((a, b) => b.startedAt - a.startedAt);
    return { rate: newest?.rate, keys: states.reduce((sum, { live }) => sum + (live?.count ?? 0), 0) };
  }

  async rebuildFilter({ name, keys, streamed }: KnownTable, falsePositiveRate: number): Promise<RebuildResult> {
    const options = { name, key: keys.names as [string], stream: streamed, filter: { falsePositiveRate } };
    return new TableOfIds(this.#container, options).rebuildFilter({ force: true });
  }

  close(): void {
    this.#container.close();
  }

  /** The application may derive tags from items. A table that has such a function, given no items, voids every tag. */
  #declare({ name, keys }: KnownTable): TableShape {
    const { tables } = this.#container;
    tables.declare(name, { keys, invalidates: () => [] });
    return tables.shapeOf(name, keys.names, keys.names.slice(0, 1));
  }

  async #publish(invalidation: Invalidation): Promise<Route> {
    await this.#container.invalidator.publish(invalidation);
    return this.#happened.has("outbox") ? "outbox" : "redis";
  }
}
