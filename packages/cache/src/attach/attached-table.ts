import { checkName, checkOptions, type OptionNames } from "../checks.ts";
import { sourceHash, WHOLE_SOURCE } from "../coherence/digests.ts";
import type { Duration } from "../duration.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { tableNameIn } from "../handlers/lambda.ts";
import type { LoadScope } from "../read/load-scope.ts";
import { sourceOfTable, type TableShape } from "../table/changes.ts";
import { type Index, type IndexOptions, indexesOf } from "../table/indexes.ts";
import { Keys, nameInId } from "../table/keys.ts";
import { Only, type OnlyOption } from "../table/only.ts";
import { decodeItem, encodeItem, toJson } from "../table/payload.ts";
import type { TableRegistry } from "../table/registry.ts";
import { Store } from "../table/store.ts";
import { type AttachedOrigin, AttachedSource, type AttachedSourceParts } from "./attached-source.ts";
import { KeyCheck, type KeyCheckParts } from "./key-check.ts";
import { OldItems } from "./old-item.ts";
import { QueryOrigin } from "./queries.ts";

export interface AttachedTableOptions {
  /** The partition key, and the sort key if there is one. */
  key: readonly string[];
  /** The secondary indexes whose queries are cached. */
  indexes?: IndexOptions;
  /** Says by its key whether an item is cached. Other items are neither cached nor invalidated. Default: all. */
  only?: OnlyOption;
  /** The life of an item or a query's page in Redis. Default: 5m. */
  ttl?: Duration;
  /** Its life in memory, which never outlasts that. Default: 3m. */
  memoryTtl?: Duration;
  /** How long an item's absence is cached. Default: 5m or `ttl`, whichever is shorter, and at most 1m in memory. */
  absentTtl?: Duration;
  /** Says that `cache.streamHandler()` receives this table's stream, which saves each write a queue message. */
  stream?: boolean;
  /** How long a watched item or page answers from memory, and so how long its writes wait. Default: the cache's. */
  lease?: Duration;
}

const TABLE_OPTIONS: OptionNames<AttachedTableOptions> = {
  key: true,
  indexes: true,
  only: true,
  ttl: true,
  memoryTtl: true,
  absentTtl: true,
  stream: true,
  lease: true,
};

/** All that a call of `attach` says of one table. */
export interface Attachment {
  /** What a read must give as `TableName`. */
  readonly address: string;
  readonly options: AttachedTableOptions;
  readonly wait: boolean;
  readonly anyCredentials: boolean;
}

export type AttachedTableParts = AttachedSourceParts &
  KeyCheckParts & { readonly dynamo: Dynamo; readonly tables: TableRegistry };

/** Items are held in DynamoDB's JSON, ready for a reply. */
function itemOrigin(dynamo: Dynamo, address: string, keys: Keys): AttachedOrigin<Attributes> {
  return {
    checkId: (id) => keys.check(id),
    load: async (ids, attempt) => (await new Store(dynamo, address, keys, attempt).readMany(ids)).map(encodeItem),
    decode: (payload) => toJson(decodeItem(payload)),
    nameIn: nameInId,
  };
}

/** One table, for all the clients that attach it alike. */
export class AttachedTable {
  readonly name: string;
  /** The hash of its source. */
  readonly source: string;
  readonly attachment: Attachment;
  readonly keys: Keys;
  /** By name. */
  readonly indexes: ReadonlyMap<string | undefined, Index>;
  readonly only: Only | undefined;
  readonly keyCheck: KeyCheck;
  readonly oldItems = new OldItems();
  readonly items: AttachedSource<Attributes>;
  readonly queries: QueryOrigin;
  readonly pages: AttachedSource<string>;
  readonly #registry: TableRegistry;

  constructor(parts: AttachedTableParts, attachment: Attachment) {
    const { address, options } = attachment;
    checkOptions(options, TABLE_OPTIONS, `the attached table ${address}`);
    const { key, only, ttl, memoryTtl, absentTtl, lease } = options;
    const lives = { ttl, memoryTtl, absentTtl, lease };
    this.name = checkName(tableNameIn(address) ?? address, "a table's name");
    const sourceName = sourceOfTable(this.name);
    this.source = sourceHash(sourceName);
    this.attachment = { ...attachment, options: { ...options } };
    this.keys = new Keys(key);
    const indexes = indexesOf(this.source, options.indexes);
    this.indexes = new Map(indexes.map((index) => [index.name, index]));
    this.only = only === undefined ? undefined : new Only(only, this.keys.names, parts.settings.emit);
    this.keyCheck = new KeyCheck(parts, this.keys.names, indexes);
    this.items = new AttachedSource(parts, sourceName, itemOrigin(parts.dynamo, address, this.keys), lives);
    this.queries = new QueryOrigin(this);
    this.pages = new AttachedSource(parts, sourceName, this.queries, lives);
    this.#registry = parts.tables;
    parts.tables.declare(this.name, { keys: this.keys, indexes, attached: { only: this.only } });
  }

  get leaseMs(): number {
    return this.items.leaseMs;
  }

  /** Looked up on each write, since `cache.table` may be called after `cache.attach`. */
  get shape(): TableShape {
    return this.#registry.shapeOf(this.name, this.keys.names, this.keys.names.slice(0, 1));
  }

  /** Whether a write of this item need not invalidate it, since no client of this cache caches it. */
  leavesAlone(item: Attributes): boolean {
    return this.only?.includes(item) === false && this.#registry.leavesAlone(this.name, item);
  }

  /** Has a value depend on a read that may miss recent writes. Soon after one of `digests`, or a clear, it is not stored. */
  async beforeLaggingRead(scope: LoadScope, digests: readonly string[], index: Index | undefined): Promise<void> {
    await scope.readyForIndex([...digests, this.source + WHOLE_SOURCE], index?.digest);
    scope.dependOn(digests, this.leaseMs);
  }
}
