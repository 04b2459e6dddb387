import type { StandardSchemaV1 } from "@standard-schema/spec";
import { check, checkName, checkOptions, type OptionNames } from "../checks.ts";
import type { Core } from "../core.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import { andThen } from "../eventually.ts";
import type { RebuildResult } from "../filter/rebuild.ts";
import { type LockOptions, type Terms, termsOf } from "../locks/options.ts";
import { checkTags, READ_OPTIONS, type ReadOptions } from "../reading/policy.ts";
import { Source } from "../reading/source.ts";
import { View, WRITE_OPTIONS, type WriteOptions } from "../reading/view.ts";
import { toDocument } from "./attributes.ts";
import { invalidationOf, invalidationOfAll, sourceOfTable, type TableShape } from "./changes.ts";
import { Keys } from "./keys.ts";
import { decodeItem, decodePlain, encodeItem } from "./payload.ts";
import { conform } from "./schema.ts";
import { Store } from "./store.ts";
import { type ConditionalWriteOptions, type FencedWriteOptions, type Update, Writer } from "./writer.ts";

export type { Changes, ConditionalWriteOptions, FencedWriteOptions } from "./writer.ts";

const DEFAULT_FALSE_POSITIVE_RATE = 0.001;

type KeyValue = string | number | bigint | Uint8Array | { toAttributeValue(): { N: string } };

export type KeyOf<Stored, Name extends keyof Stored> = {
  readonly [Attribute in Name]: unknown extends Stored[Attribute] ? KeyValue : Stored[Attribute];
};

export interface TableOptions<Stored, Item, Name extends keyof Stored & string>
  extends ReadOptions<NoInfer<KeyOf<Stored, Name>>, NoInfer<Item>> {
  /** The table's name in DynamoDB. */
  name: string;
  /** The partition key, and the sort key if there is one. */
  key: readonly [Name] | readonly [Name, Name];
  /** Describes the stored item: it checks what is written, and parses what is read. */
  schema?: StandardSchemaV1<Stored, Item>;
  /** Says that `cache.streamHandler()` receives this table's stream. */
  stream?: boolean;
  /** Refuses absent keys by a Bloom filter. Needs `stream`. Default rate: 0.001. */
  filter?: boolean | { falsePositiveRate: number };
  /** The tags that a write of this item invalidates. It is called for the old item and for the new. */
  invalidates?: (item: NoInfer<Stored>) => readonly string[];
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
  lock: true,
};

/** What the handlers need of a table. */
export interface RegisteredTable {
  readonly shape: TableShape;
  readonly filterRate: number | undefined;
  rebuildFilter(options: { timeLimit?: Duration }): Promise<RebuildResult>;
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

function lockTermsOf(controlTable: string | undefined, lock: boolean | LockOptions | undefined): Terms | undefined {
  if (!lock) return undefined;
  check(controlTable, "lock needs the control table; set UNSTALE_CONTROL_TABLE, or pass `controlTable`");
  return termsOf(lock === true ? {} : lock);
}

/** A cache in front of one DynamoDB table. A read that starts after one of its writes has returned sees that write. */
export class Table<Stored, Item, Name extends keyof Stored & string> extends View<KeyOf<Stored, Name>, Item> {
  readonly #core: Core;
  readonly #keys: Keys;
  readonly #store: Store;
  readonly #shape: TableShape;
  readonly #writer: Writer<Stored, Item>;
  readonly #filterRate: number | undefined;

  constructor(core: Core, registry: Map<string, RegisteredTable>, options: TableOptions<Stored, Item, Name>) {
    checkOptions(options, TABLE_OPTIONS, "a table");
    const { clock, dynamo, invalidator, runtime, settings } = core;
    const { schema, invalidates } = options;
    const name = checkName(options.name, "a table's name");
    const keys = new Keys(options.key);
    const store = new Store(dynamo, name, keys);
    const filterRate = filterRateOf(options);
    check(!schema || schema["~standard"], "schema must be a Standard Schema, such as one from Zod, Valibot or ArkType");
    const lock = lockTermsOf(settings.controlTable, options.lock);
    const read = async (ids: readonly string[]) => (await store.readMany(ids)).map(encodeItem);
    const origin = {
      name: sourceOfTable(name),
      filtered: filterRate !== undefined,
      checkId: (id: string) => keys.check(id),
      load: async (ids: readonly string[]) =>
        lock ? (await core.locks()).readingItems(name, ids, lock, () => read(ids)) : read(ids),
      decode: (payload: string) =>
        andThen(decodePlain(payload) ?? toDocument(decodeItem(payload)), (item) => conform(schema, item, "read")),
    };
    super(new Source(core, origin, { ...options, pinned: options.pinned?.map((key) => keys.idOf(key)) }));
    this.#core = core;
    this.#keys = keys;
    this.#store = store;
    this.#filterRate = filterRate;
    this.#shape = {
      name,
      keyNames: keys.names,
      partitionNames: keys.names.slice(0, 1),
      tagsInvalidatedBy: invalidates && (async (item) => checkTags(invalidates((await toDocument(item)) as Stored))),
    };
    this.#writer = new Writer(
      { store, dynamo, clock, runtime, invalidator, locks: () => core.locks() },
      { shape: this.#shape, schema, invalidates, streamed: options.stream ?? false, lock },
    );
    core.sources.set(origin.name, this.source);
    registry.set(name, { shape: this.#shape, filterRate, rebuildFilter: (how) => this.rebuildFilter(how) });
  }

  protected idOf(key: KeyOf<Stored, Name>): string {
    return this.#keys.idOf(key);
  }

  /** Creates or replaces the item. */
  put(item: Stored, options: ConditionalWriteOptions<Stored> = {}): Promise<void> {
    return this.#writer.put(item, options);
  }

  /** Creates or replaces many items, which share one wait. Of two with the same key, the later one is written. */
  putMany(items: readonly Stored[], options: FencedWriteOptions = {}): Promise<void> {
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
    if (changes.length > 0) await this.#core.invalidator.publish(await invalidationOf(this.#shape, changes), options);
  }

  async clear(options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "clear");
    return this.#core.invalidator.publish(invalidationOfAll(this.#shape), options);
  }

  /**
   * Rebuilds the Bloom filter if it is missing, degraded or old, or if `force` is set. It stops at `timeLimit`, and a
   * later call goes on from there.
   */
  async rebuildFilter(options: { force?: boolean; timeLimit?: Duration } = {}): Promise<RebuildResult> {
    checkOptions(options, { force: true, timeLimit: true }, "rebuildFilter");
    check(this.#filterRate, `${this.#shape.name} has no \`filter\` to rebuild`);
    const limitMs = options.timeLimit ? positiveDuration(options.timeLimit, "timeLimit") : Number.POSITIVE_INFINITY;
    const { rebuildFilter } = await import("../filter/rebuild.ts");
    return rebuildFilter(this.#core, this.#store, { rate: this.#filterRate, force: options.force ?? false, limitMs });
  }
}
