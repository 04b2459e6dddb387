import { isDeepStrictEqual } from "node:util";
import type {
  BatchGetItemInput,
  BatchGetItemOutput,
  GetItemInput,
  KeysAndAttributes,
  QueryInput,
} from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { hasKeyValues } from "../table/key-values.ts";
import type { Attempt } from "./attempt.ts";
import type { ClientTables } from "./client-tables.ts";
import type { Places } from "./places.ts";
import { PROJECTION_PARAMETERS, projectionOf } from "./projection.ts";
import { idOfQuery, QUERY_PARAMETERS } from "./queries.ts";
import type { UncachedReads } from "./uncached-reads.ts";

const MAX_BATCH_KEYS = 100;

interface Surroundings {
  readonly tables: ClientTables;
  readonly places: Places;
  readonly uncached: UncachedReads;
}

/** The JSON of the cache's answer. Gives undefined, or throws, for a request that DynamoDB must answer. */
export type Read = (attempt: Attempt, surroundings: Surroundings) => Promise<string | undefined>;

/** A check that a request has only these parameters, and asks for neither a consistent read nor its cost. */
function cacheableWith(...parameters: string[]): (request: object) => boolean {
  const known = new Set(parameters);
  return (request) =>
    Object.entries(request).every(
      ([name, value]) =>
        known.has(name) ||
        (name === "ConsistentRead" && value === false) ||
        (name === "ReturnConsumedCapacity" && value === "NONE"),
    );
}

const isCacheableGet = cacheableWith("TableName", "Key", ...PROJECTION_PARAMETERS);
const isCacheableQuery = cacheableWith("TableName", ...QUERY_PARAMETERS);
const isCacheableBatch = cacheableWith("RequestItems");
const isCacheableShare = cacheableWith("Keys", ...PROJECTION_PARAMETERS);

/** What the cache has for one table's share of a batch. */
interface Found {
  readonly items: Attributes[];
  /** The keys that `only` leaves to DynamoDB. */
  readonly left: Attributes[];
}

/** Undefined if the cache can answer none of the share. */
async function readShare(
  attempt: Attempt,
  { tables, places }: Surroundings,
  address: string | undefined,
  share: KeysAndAttributes,
): Promise<Found | undefined> {
  const table = tables.at(address);
  const project = projectionOf(share);
  if (!table || !project || !share.Keys) return undefined;
  const { only, keys } = table;
  if (!share.Keys.every((key) => Object.keys(key).length === keys.names.length && hasKeyValues(key, keys.names)))
    return undefined;
  const left = only ? share.Keys.filter((key) => !only.includes(key)) : [];
  const ids = share.Keys.filter((key) => !left.includes(key)).map((key) => keys.idOfItem(key));
  if (ids.length === 0 || new Set(ids).size < ids.length) return undefined;
  const place = await places.of(table, attempt);
  if (place === undefined) return undefined;
  const items = await table.items.read(attempt, place, ids);
  // An id holds no names, so a key with the wrong ones can find an entry.
  if (items.some((item, i) => item && keys.idOfItem(item) !== ids[i])) {
    throw new UnstaleError("INVALID_KEY", "these are not the table's key attributes");
  }
  return { items: items.flatMap((item) => (item ? [project(item)] : [])), left };
}

const getItem: Read = async (attempt, surroundings) => {
  const input: GetItemInput = attempt.input();
  if (!input.Key || !isCacheableGet(input)) return undefined;
  const table = surroundings.tables.at(input.TableName);
  const names = Object.keys(input.Key);
  if (table && !isDeepStrictEqual(names.toSorted(), table.keys.names.toSorted())) {
    // If DynamoDB takes this key, the fault is the option's, and someone should hear why nothing is cached.
    const output = await attempt.call("GetItem", input, (other) => surroundings.uncached.send(other));
    table.keyCheck.tellWrong(table.attachment.address, `consists of ${names.join(" and ")}`);
    return JSON.stringify(output);
  }
  const found = await readShare(attempt, surroundings, input.TableName, { ...input, Keys: [input.Key] });
  return found && JSON.stringify({ Item: found.items[0] });
};

const batchGetItem: Read = async (attempt, surroundings) => {
  const input: BatchGetItemInput = attempt.input();
  const shares = Object.entries(input.RequestItems ?? {});
  const keys = shares.reduce((sum, [, { Keys = [] }]) => sum + Keys.length, 0);
  if (!isCacheableBatch(input) || keys > MAX_BATCH_KEYS) return undefined;
  const found = await Promise.all(
    shares.map(([address, share]) =>
      isCacheableShare(share) ? readShare(attempt, surroundings, address, share) : undefined,
    ),
  );
  if (found.every((one) => !one)) return undefined;
  const uncached = shares
    .map(([address, share], i) => [address, { ...share, Keys: found[i]?.left ?? share.Keys }] as const)
    .filter((_, i) => found[i]?.left.length !== 0);
  const send = (other: Attempt) => surroundings.uncached.send(other);
  const rest: BatchGetItemOutput =
    uncached.length > 0 ? await attempt.call("BatchGetItem", { RequestItems: Object.fromEntries(uncached) }, send) : {};
  const Responses = Object.fromEntries(
    shares.map(([address], i) => {
      const [cached, sent] = [found[i]?.items, rest.Responses?.[address]];
      return [address, cached ? [...cached, ...(sent ?? [])] : sent];
    }),
  );
  return JSON.stringify({ Responses, UnprocessedKeys: rest.UnprocessedKeys ?? {} });
};

const query: Read = async (attempt, { tables, places }) => {
  const input: QueryInput = attempt.input();
  const table = tables.at(input.TableName);
  if (!table || !isCacheableQuery(input) || !table.queries.admits(input)) return undefined;
  const place = await places.of(table, attempt);
  return place === undefined ? undefined : (await table.pages.read(attempt, place, [idOfQuery(input)]))[0];
};

export const reads: ReadonlyMap<string | undefined, Read> = new Map([
  ["GetItem", getItem],
  ["BatchGetItem", batchGetItem],
  ["Query", query],
]);
