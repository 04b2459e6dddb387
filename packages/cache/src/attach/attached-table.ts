import type { Attributes } from "../aws/ports.ts";
import { check, checkName } from "../checks.ts";
import type { Core } from "../core.ts";
import type { Duration } from "../duration.ts";
import { tableNameIn } from "../handlers/lambda.ts";
import { Source } from "../reading/source.ts";
import { sourceOfTable, type TableShape } from "../table/changes.ts";
import { Keys } from "../table/keys.ts";
import { decodeItem, encodeItem } from "../table/payload.ts";
import { Store } from "../table/store.ts";
import type { RegisteredTable } from "../table/table.ts";
import { isKeyValue } from "./key-values.ts";
import { queryOrigin } from "./queries.ts";
import type { Reader } from "./reader.ts";
import type { Fields } from "./sdk.ts";

export interface AttachedTableOptions {
  /** The partition key, and the sort key if there is one. */
  key: readonly string[];
  /** The life of an item or a query's page in Redis. Default: 5m. */
  ttl?: Duration;
  /** Its life in memory, which never outlasts that. Default: 3m. */
  memoryTtl?: Duration;
  /** How long an item's absence is cached. Default: 5m or `ttl`, whichever is shorter, and at most 1m in memory. */
  absentTtl?: Duration;
  /** Says that `cache.streamHandler()` receives this table's stream, which saves each write a queue message. */
  stream?: boolean;
}

interface Surroundings {
  readonly core: Core;
  readonly reader: Reader;
  readonly registry: ReadonlyMap<string, RegisteredTable>;
}

/** One table of an attached client. Its items are the entries that `cache.table` uses. */
export class AttachedTable {
  readonly name: string;
  /** What a read must give as `TableName`. Another spelling may mean a table of that name in another account. */
  readonly address: string;
  readonly keys: Keys;
  readonly store: Store;
  readonly items: Source<Attributes>;
  readonly queries: Source<Fields>;
  readonly wait: boolean;
  readonly streamed: boolean;
  readonly #registry: Surroundings["registry"];

  constructor(
    { core, reader, registry }: Surroundings,
    address: string,
    { key, ttl, memoryTtl, absentTtl, stream = false, wait = true }: AttachedTableOptions & { wait?: boolean },
  ) {
    check(address !== "undefined", 'a table to attach is named "undefined"; is its environment variable set?');
    this.name = checkName(tableNameIn(address) ?? address, "a table's name");
    this.address = address;
    this.keys = new Keys(key);
    this.wait = wait;
    this.streamed = stream;
    this.#registry = registry;
    const lives = { ttl, memoryTtl, absentTtl };
    this.store = new Store(core.dynamo, address, this.keys, reader);
    this.items = new Source(
      core,
      {
        name: sourceOfTable(this.name),
        checkId: (id) => this.keys.check(id),
        load: async (ids) => (await this.store.readMany(ids)).map(encodeItem),
        decode: decodeItem,
      },
      lives,
    );
    this.queries = new Source(core, queryOrigin(this, reader), lives);
  }

  /** Looked up on each write, since `cache.table` may be called after `cache.attach`. */
  get shape(): TableShape {
    const { name, keys } = this;
    const tagsInvalidatedBy = this.#registry.get(name)?.shape.tagsInvalidatedBy;
    return { name, keyNames: keys.names, partitionNames: keys.names.slice(0, 1), tagsInvalidatedBy };
  }

  /** The id of an item or key in a request, unless it is missing or oddly written. */
  idOf(item: Attributes | undefined): string | undefined {
    return item && this.keys.names.every((name) => isKeyValue(item[name])) ? this.keys.idOfItem(item) : undefined;
  }
}
