import type { StandardSchemaV1 } from "@standard-schema/spec";
import { check, checkFunction, checkName, checkOptions, type OptionNames } from "../checks.ts";
import { sourceHash } from "../coherence/digests.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import { andThen, type Eventually } from "../eventually.ts";
import { type LockOptions, type LockTimes, lockTimesOf } from "../lock-contract.ts";
import type { Frozen, MaybeFrozen } from "../read/frozen.ts";
import type { Load } from "../read/origin.ts";
import { READ_OPTIONS, type ReadOptions } from "../read/policy.ts";
import type { Readers } from "../read/reader.ts";
import { View, WRITE_OPTIONS, type WriteOptions } from "../read/view.ts";
import type { Settings } from "../settings.ts";
import { toDocument } from "./attributes.ts";
import { invalidationOf, invalidationOfAll, sourceOfTable, type TableShape } from "./changes.ts";
import { type IndexOptions, indexesOf } from "./indexes.ts";
import { Keys, nameInId } from "./keys.ts";
import { decodeItem, decodePlain, encodeItem } from "./payload.ts";
import type { RebuildFilter, RebuildResult } from "./rebuild-filter.ts";
import type { TableRegistry } from "./registry.ts";
import { conform } from "./schema.ts";
import { Store } from "./store.ts";
import {
  type ConditionalWriteOptions,
  type FencedWriteOptions,
  type Update,
  Writer,
  type WriterParts,
} from "./writer.ts";

export type { Changes, ConditionalWriteOptions, FencedWriteOptions } from "./writer.ts";

const DEFAULT_FALSE_POSITIVE_RATE = 0.001;

type KeyValue = string | number | bigint | Uint8Array | { toAttributeValue(): { N: string } };

type KeyAttributes<Stored, Name extends keyof Stored> = {
  readonly [Attribute in Name]: unknown extends Stored[Attribute] ? KeyValue : Stored[Attribute];
};

// `Name` is never in `cache.table<Product>(...)`: given one type argument, TypeScript infers no other. Any attribute may
// then be part of the key, and a key that lacks one throws `INVALID_KEY`. `cache.table<Product, "pk" | "sk">` is exact.

export type KeyOf<Stored, Name extends keyof Stored> = [Name] extends [never]
  ? Partial<Frozen<Stored>>
  : KeyAttributes<Stored, Name>;

type KeyName<Stored, Name> = Name | NoInfer<[Name] extends [never] ? keyof Stored & string : never>;

export interface TableOptions<Stored, Item, Name extends keyof Stored & string>
  extends ReadOptions<NoInfer<KeyOf<Stored, Name>>, NoInfer<Frozen<Item>>> {
  /** The table's name in DynamoDB. */
  name: string;
  /** The partition key, and the sort key if there is one. */
  key: readonly [KeyName<Stored, Name>] | readonly [KeyName<Stored, Name>, KeyName<Stored, Name>];
  /** Describes the stored item: it checks what is written, and parses what is read. */
  schema?: StandardSchemaV1<Stored, Item>;
  /** Says that `cache.streamHandler()` receives this table's stream. */
  stream?: boolean;
  /** Refuses absent keys by a Bloom filter. Needs `stream`. Default rate: 0.001. */
  filter?: boolean | { falsePositiveRate: number };
  /** The tags that a write of this item invalidates. It is called for the old item and for the new. */
  invalidates?: (item: NoInfer<Stored>) => readonly string[];
  /** The indexes whose queries an attached client caches. Without them each write invalidates those indexes whole. */
  indexes?: IndexOptions;
  /** Loads under each item's read lock, and writes under its write lock. Both then fail while Redis is down. */
  lock?: boolean | LockOptions;
}

const TABLE_OPTIONS: OptionNames<TableOptions<never, never, never>> = {
  ...READ_OPTIONS,
  name: true,
  key: true,
  schema: true,
  stream: true,
  filter: true,
  invalidates: true,
  indexes: true,
  lock: true,
};

export interface TableParts extends Omit<WriterParts, "store"> {
  readonly dynamo: Dynamo;
  readonly tables: TableRegistry;
  readonly readPaths: Pick<Readers, "open">;
  readonly settings: Pick<Settings, "tableTimeoutMs">;
  readonly rebuildFilter: RebuildFilter;
  /** Throws `reason` if the cache needs a control table and has none. */
  needControlTable(reason: string): void;
}

function filterRateOf({
  filter,
  stream,
}: Pick<TableOptions<never, never, never>, "filter" | "stream">): number | undefined {
  if (!filter) return undefined;
  check(stream, "filter needs `stream: true` and a stream handler, or it would deny items that others have written");
  if (filter !== true) checkOptions(filter, { falsePositiveRate: true }, "filter");
  const rate = filter === true ? DEFAULT_FALSE_POSITIVE_RATE : filter.falsePositiveRate;
  check(rate >= 1e-6 && rate <= 0.5, `filter.falsePositiveRate must be from 0.000001 to 0.5; got ${rate}`);
  return rate;
}

function lockTimesFor(parts: TableParts, lock: boolean | LockOptions | undefined): LockTimes | undefined {
  if (!lock) return undefined;
  parts.needControlTable("lock needs the control table");
  return lockTimesOf(lock === true ? {} : lock);
}

/** A cache in front of one DynamoDB table. A read that starts after one of its writes has returned sees that write. */
export class Table<Stored, Item, Name extends keyof Stored & string> extends View<KeyOf<Stored, Name>, Frozen<Item>> {
  readonly #parts: TableParts;
  readonly #name: string;
  readonly #keys: Keys;
  readonly #writer: Writer<Stored, Item>;

  constructor(parts: TableParts, options: TableOptions<Stored, Item, Name>) {
    checkOptions(options, TABLE_OPTIONS, "a table");
    const { dynamo, tables, readPaths, settings } = parts;
    const { schema, invalidates, tags } = options;
    const name = checkName(options.name, "a table's name");
    const keys = new Keys(options.key);
    const store = new Store(dynamo, name, keys);
    const filterRate = filterRateOf(options);
    check(!schema || schema["~standard"], "schema must be a Standard Schema, such as one from Zod, Valibot or ArkType");
    checkFunction(invalidates, "invalidates");
    const lock = lockTimesFor(parts, options.lock);
    const indexes = indexesOf(sourceHash(sourceOfTable(name)), options.indexes);
    const read: Load = async (ids, scopeFor) =>
      (await store.readMany(ids)).map((item, i) => {
        const id = ids[i] as string;
        if (!tables.leavesAlone(name, keys.attributesOf(id))) return encodeItem(item);
        // An attached client writes this item without telling anyone.
        const scope = scopeFor([id]);
        scope.storable = false;
        return { ...encodeItem(item), scope };
      });
    const load: Load = async (ids, scopeFor) =>
      lock ? (await parts.locks()).readingItems(name, ids, lock, () => read(ids, scopeFor)) : read(ids, scopeFor);
    const origin = {
      name: sourceOfTable(name),
      filtered: filterRate !== undefined,
      patienceMs: 2 * settings.tableTimeoutMs + (lock?.waitMs ?? 0),
      checkId: (id: string) => keys.check(id),
      nameIn: nameInId,
      load,
      decode: (payload: string) =>
        andThen(decodePlain(payload) ?? toDocument(decodeItem(payload)), (item) => conform(schema, item)) as Eventually<
          Frozen<Item>
        >,
    };
    super(
      readPaths.open(origin, {
        ...options,
        pinned: options.pinned?.map((key) => keys.idOf(key)),
        tags: typeof tags === "function" ? (item, id) => tags(item, keys.valuesOf(id) as KeyOf<Stored, Name>) : tags,
      }),
    );
    this.#parts = parts;
    this.#name = name;
    this.#keys = keys;
    this.#writer = new Writer({ ...parts, store }, { schema, streamed: options.stream ?? false, lock });
    tables.declare(name, { keys, invalidates, filterRate, indexes });
  }

  get #shape(): TableShape {
    return this.#parts.tables.shapeOf(this.#name, this.#keys.names);
  }

  protected idOf(key: KeyOf<Stored, Name>): string {
    return this.#keys.idOf(key);
  }

  /** Creates or replaces the item. */
  put(item: MaybeFrozen<Stored>, options: ConditionalWriteOptions<Stored> = {}): Promise<void> {
    return this.#writer.put(item, options);
  }

  /** Creates or replaces many items, which share one wait. Of two with the same key, the later one is written. */
  putMany(items: readonly MaybeFrozen<Stored>[], options: FencedWriteOptions = {}): Promise<void> {
    return this.#writer.putMany(items, options);
  }

  /**
   * Changes the given attributes, leaves the others, and returns the item. A function is called with the stored item,
   * and again if another writer gets in first; only a function can create an item.
   */
  update(
    key: KeyOf<Stored, Name>,
    changes: Update<Stored>,
    options: ConditionalWriteOptions<Stored> = {},
  ): Promise<Item> {
    return this.#writer.update(key, changes, options);
  }

  /** Returns whether there was an item to delete. */
  delete(key: KeyOf<Stored, Name>, options: ConditionalWriteOptions<Stored> = {}): Promise<boolean> {
    return this.#writer.delete(key, options);
  }

  async invalidate(
    keys: KeyOf<Stored, Name> | readonly KeyOf<Stored, Name>[],
    options: WriteOptions = {},
  ): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "invalidate");
    const changes = [keys].flat().map((key) => ({ key: this.#keys.attributesOf(this.#writer.checkedId(key)) }));
    if (changes.length > 0) await this.#parts.invalidator.publish(await invalidationOf(this.#shape, changes), options);
  }

  async clear(options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "clear");
    return this.#parts.invalidator.publish(invalidationOfAll(this.#shape), options);
  }

  /**
   * Rebuilds the Bloom filter if it is missing, full or old, or if `force` is set. It stops at `timeLimit`, and a
   * later call goes on from there.
   */
  async rebuildFilter(options: { force?: boolean; timeLimit?: Duration } = {}): Promise<RebuildResult> {
    checkOptions(options, { force: true, timeLimit: true }, "rebuildFilter");
    const rate = this.#parts.tables.get(this.#name)?.filterRate;
    check(rate, `${this.#name} has no \`filter\` to rebuild`);
    const limitMs = options.timeLimit ? positiveDuration(options.timeLimit, "timeLimit") : Number.POSITIVE_INFINITY;
    return this.#parts.rebuildFilter(
      { name: this.#name, keys: this.#keys },
      { rate, force: options.force ?? false, limitMs },
    );
  }
}
