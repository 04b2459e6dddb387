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
import type { AttachedTable } from "./attached-table.ts";
import type { Attempt } from "./attempt.ts";
import { hasKeyValues } from "./key-values.ts";
import type { Places } from "./places.ts";
import { PROJECTION_PARAMETERS, projectionOf } from "./projection.ts";
import { idOfQuery, QUERY_PARAMETERS } from "./queries.ts";

const MAX_BATCH_KEYS = 100;

interface Surroundings {
  /** By address. */
  readonly tables: ReadonlyMap<string | undefined, AttachedTable>;
  readonly places: Places;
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

/** The items that one table has for these keys, or undefined if the cache cannot tell. */
async function readShare(
  attempt: Attempt,
  { tables, places }: Surroundings,
  address: string | undefined,
  share: KeysAndAttributes,
): Promise<Attributes[] | undefined> {
  const table = tables.get(address);
  const project = projectionOf(share);
  if (!table || !project || !share.Keys?.length) return undefined;
  const { names } = table.keys;
  if (!share.Keys.every((key) => Object.keys(key).length === names.length && hasKeyValues(key, names)))
    return undefined;
  const ids = share.Keys.map((key) => table.keys.idOfItem(key));
  const place = await places.of(table, attempt.request);
  if (place === undefined || new Set(ids).size < ids.length) return undefined;
  const items = await table.items.read(attempt, place, ids);
  // An id holds no names, so a key with the wrong ones can find an entry.
  if (items.some((item, i) => item && table.keys.idOfItem(item) !== ids[i])) {
    throw new UnstaleError("INVALID_KEY", "these are not the table's key attributes");
  }
  return items.flatMap((item) => (item ? [project(item)] : []));
}

const getItem: Read = async (attempt, surroundings) => {
  const input: GetItemInput = attempt.input();
  if (!input.Key || !isCacheableGet(input)) return undefined;
  const table = surroundings.tables.get(input.TableName);
  const names = Object.keys(input.Key);
  if (table && !isDeepStrictEqual(names.toSorted(), table.keys.names.toSorted())) {
    // If DynamoDB takes this key, the fault is the option's, and someone should hear why nothing is cached.
    const output = await attempt.call("GetItem", input);
    table.keyCheck.tellWrong(table.attachment.address, `consists of ${names.join(" and ")}`);
    return JSON.stringify(output);
  }
  const items = await readShare(attempt, surroundings, input.TableName, { ...input, Keys: [input.Key] });
  return items && JSON.stringify({ Item: items[0] });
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
  const uncached = shares.filter((_, i) => !found[i]);
  if (uncached.length === shares.length) return undefined;
  const rest: BatchGetItemOutput =
    uncached.length > 0 ? await attempt.call("BatchGetItem", { RequestItems: Object.fromEntries(uncached) }) : {};
  const Responses = Object.fromEntries(shares.map(([address], i) => [address, found[i] ?? rest.Responses?.[address]]));
  return JSON.stringify({ Responses, UnprocessedKeys: rest.UnprocessedKeys ?? {} });
};

const query: Read = async (attempt, { tables, places }) => {
  const input: QueryInput = attempt.input();
  const table = tables.get(input.TableName);
  if (!table || !isCacheableQuery(input)) return undefined;
  const place = await places.of(table, attempt.request);
  return place === undefined ? undefined : (await table.queries.read(attempt, place, [idOfQuery(input)]))[0];
};

export const reads: ReadonlyMap<string | undefined, Read> = new Map([
  ["GetItem", getItem],
  ["BatchGetItem", batchGetItem],
  ["Query", query],
]);
