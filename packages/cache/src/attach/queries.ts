import type { QueryInput, QueryOutput } from "@aws-sdk/client-dynamodb";
import { fingerprintOf } from "../coherence/entry.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { LoadScope } from "../read/load-scope.ts";
import type { Loaded } from "../read/origin.ts";
import { withoutWriteIds } from "../table/attributes.ts";
import { followsKey } from "../table/changes.ts";
import type { Index } from "../table/indexes.ts";
import { type Keys, nameInId } from "../table/keys.ts";
import type { Only } from "../table/only.ts";
import type { AttachedOrigin } from "./attached-source.ts";
import { type Attempt, routeOf } from "./attempt.ts";
import { globalIndexDigestsOf, idOfKey, keyInQuery, localIndexDigestsOf, queryDigestsOf } from "./key-conditions.ts";

// A page is cached as the JSON of its reply, under the request that asked for it. DynamoDB does the filtering,
// projecting and validating, so all that must be understood of a query is which writes change it.

/** An item's id never starts like this: after its "[" comes S, N or B. */
const PREFIX = "[P";
const MAX_ID_CHARS = 32_768;

/** All that decides a page. */
export const QUERY_PARAMETERS = [
  "IndexName",
  "KeyConditionExpression",
  "FilterExpression",
  "ProjectionExpression",
  "ExpressionAttributeNames",
  "ExpressionAttributeValues",
  "ExclusiveStartKey",
  "Limit",
  "ScanIndexForward",
  "Select",
  "KeyConditions",
  "QueryFilter",
  "ConditionalOperator",
  "AttributesToGet",
] as const;

type Query = Pick<QueryInput, (typeof QUERY_PARAMETERS)[number]>;

export function idOfQuery(input: Query): string {
  return PREFIX + JSON.stringify(Object.fromEntries(QUERY_PARAMETERS.map((name) => [name, input[name]])));
}

/** A query that can be cached. */
interface Understood {
  readonly query: Query;
  /** What its equations fix. */
  readonly key: Attributes;
  readonly index: Index | undefined;
}

/** What pages need of their attached table. */
interface QueriedTable {
  readonly source: string;
  readonly attachment: { readonly address: string };
  readonly keys: Keys;
  readonly indexes: ReadonlyMap<string | undefined, Index>;
  readonly only: Only | undefined;
  beforeLaggingRead(scope: LoadScope, digests: readonly string[], index: Index): Promise<void>;
}

/** The pages of one table and of its indexes. */
export class QueryOrigin implements AttachedOrigin<string> {
  readonly #table: QueriedTable;
  /** Indexes that have the keys of a local one, and have turned out to be global, by endpoint and name. */
  readonly #foundGlobal = new Set<string>();

  constructor(table: QueriedTable) {
    this.#table = table;
  }

  /** Whether to look for the page in the cache, as far as `indexes` and `only` go. */
  admits(query: Query): boolean {
    const { indexes, only, keys } = this.#table;
    const index = indexes.get(query.IndexName);
    if (query.IndexName !== undefined && !index) return false;
    if (!only) return true;
    // Any item can be written into such an index, so its pages are judged once they are loaded.
    const takesAnyItem = index !== undefined && !followsKey({ keyNames: keys.names }, index);
    return only.includes(keyInQuery(query) ?? {}) ?? takesAnyItem;
  }

  checkId(id: string): void {
    this.#understand(id);
  }

  decode(payload: string): string {
    return payload;
  }

  nameIn(id: string): string {
    const { key, index } = this.#understand(id);
    return index?.name ?? nameInId(idOfKey(key));
  }

  dependsOn(id: string): string[] {
    const { source } = this.#table;
    const { key, index } = this.#understand(id);
    if (!index) return queryDigestsOf(source, key);
    return this.#mayBeLocal(index) ? localIndexDigestsOf(source, key) : (globalIndexDigestsOf(index, key) as string[]);
  }

  load(ids: readonly string[], attempt: Attempt, scopeFor: (id: string) => LoadScope): Promise<Loaded[]> {
    return Promise.all(
      ids.map(async (id) => {
        const [understood, scope] = [this.#understand(id), scopeFor(id)];
        const page = await this.#read(understood, attempt, scope);
        if (!this.#holdsOnlyCachedItems(understood, page)) scope.storable = false;
        const payload = JSON.stringify({ ...page, Items: page.Items?.map(withoutWriteIds) });
        return { payload, fingerprint: fingerprintOf(payload), scope };
      }),
    );
  }

  #understand(id: string): Understood {
    const query: Query = id.length <= MAX_ID_CHARS ? JSON.parse(id.slice(PREFIX.length)) : {};
    const [key, index] = [keyInQuery(query), this.#table.indexes.get(query.IndexName)];
    if (key && (!index || Object.hasOwn(key, index.partitionName))) return { query, key, index };
    throw new UnstaleError("INVALID_KEY", "this query cannot be cached");
  }

  #mayBeLocal({ keyNames }: Index): boolean {
    const { names } = this.#table.keys;
    return names.length === 2 && keyNames.length === 2 && keyNames[0] === names[0];
  }

  /** A global index can have the same keys as a local one. DynamoDB tells them apart, by refusing a consistent read. */
  async #read({ query, key, index }: Understood, attempt: Attempt, scope: LoadScope): Promise<QueryOutput> {
    const input = { ...query, TableName: this.#table.attachment.address };
    const readConsistently = () => attempt.call<QueryOutput>("Query", { ...input, ConsistentRead: true });
    if (!index) return readConsistently();
    const place = `${routeOf(attempt.request).endpoint} ${index.name}`;
    if (this.#mayBeLocal(index) && !this.#foundGlobal.has(place)) {
      // With two equations it depends on two partitions, and one may be another shard's.
      if (Object.keys(key).length > 1) await scope.ready();
      try {
        return await readConsistently();
      } catch (error) {
        if ((error as Error).name !== "ValidationException") throw error;
      }
    }
    await this.#table.beforeLaggingRead(scope, globalIndexDigestsOf(index, key) as string[], index);
    const page = await attempt.call<QueryOutput>("Query", input);
    if (this.#mayBeLocal(index)) this.#foundGlobal.add(place);
    return page;
  }

  /** An item that a filter, a count or a projection hides may be one that is left alone. */
  #holdsOnlyCachedItems({ query, key }: Understood, { Items = [], ScannedCount }: QueryOutput): boolean {
    const { only } = this.#table;
    if (!only || only.includes(key)) return true;
    const seen = query.ExclusiveStartKey ? [query.ExclusiveStartKey, ...Items] : Items;
    return Items.length === ScannedCount && seen.every((item) => only.includes(item));
  }
}
