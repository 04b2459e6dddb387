import { check, checkName, checkOptions, type OptionNames } from "../checks.ts";
import type { Duration } from "../duration.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { tableNameIn } from "../handlers/lambda.ts";
import { sourceOfTable, type TableShape } from "../table/changes.ts";
import { Keys } from "../table/keys.ts";
import { decodeItem, encodeItem, toJson } from "../table/payload.ts";
import type { TableRegistry } from "../table/registry.ts";
import { Store } from "../table/store.ts";
import { type AttachedOrigin, AttachedSource, type AttachedSourceParts } from "./attached-source.ts";
import { KeyCheck, type KeyCheckParts } from "./key-check.ts";
import { queryOrigin } from "./queries.ts";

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
  /** How long a watched item or page answers from memory, and so how long its writes wait. Default: the cache's. */
  lease?: Duration;
}

const TABLE_OPTIONS: OptionNames<AttachedTableOptions> = {
  key: true,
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
    changedWith: (id) => id,
  };
}

/** One table, for all the clients that attach it alike. */
export class AttachedTable {
  readonly name: string;
  readonly attachment: Attachment;
  readonly keys: Keys;
  readonly keyCheck: KeyCheck;
  readonly items: AttachedSource<Attributes>;
  readonly queries: AttachedSource<string>;
  readonly #registry: TableRegistry;

  constructor(parts: AttachedTableParts, attachment: Attachment) {
    const { address, options } = attachment;
    check(address !== "undefined", 'a table to attach is named "undefined"; is its environment variable set?');
    checkOptions(options, TABLE_OPTIONS, `the attached table ${address}`);
    const { key, ttl, memoryTtl, absentTtl, lease } = options;
    const lives = { ttl, memoryTtl, absentTtl, lease };
    this.name = checkName(tableNameIn(address) ?? address, "a table's name");
    this.attachment = { ...attachment, options: { ...options } };
    this.keys = new Keys(key);
    this.keyCheck = new KeyCheck(parts, this.keys.names);
    this.items = new AttachedSource(
      parts,
      sourceOfTable(this.name),
      itemOrigin(parts.dynamo, address, this.keys),
      lives,
    );
    this.queries = new AttachedSource(parts, sourceOfTable(this.name), queryOrigin(address), lives);
    this.#registry = parts.tables;
    parts.tables.declare(this.name, { keys: this.keys });
  }

  /** Looked up on each write, since `cache.table` may be called after `cache.attach`. */
  get shape(): TableShape {
    return this.#registry.shapeOf(this.name, this.keys.names, this.keys.names.slice(0, 1));
  }
}
