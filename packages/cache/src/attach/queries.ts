import type { AttributeValue, QueryInput, QueryOutput } from "@aws-sdk/client-dynamodb";
import { type Encoded, fingerprintOf } from "../coherence/entry.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { withoutWriteIds } from "../table/attributes.ts";
import { idOfAttributes } from "../table/keys.ts";
import type { AttachedOrigin } from "./attached-source.ts";
import type { Attempt } from "./attempt.ts";
import { hasKeyValues } from "./key-values.ts";

// A page is cached as the JSON of its reply, under the request that asked for it. DynamoDB does the filtering,
// projecting and validating, so all that must be understood of a query is which writes change it.

/** An item's id never starts like this: after its "[" comes S, N or B. */
const PREFIX = "[P";
const MAX_ID_CHARS = 32_768;

/** All that decides a page. */
export const QUERY_PARAMETERS = [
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

function queryOf(id: string): Query {
  return JSON.parse(id.slice(PREFIX.length));
}

type Equation = [attribute: string, value: AttributeValue | undefined];

function equationsIn(query: Query): Equation[] {
  const { KeyConditionExpression, ExpressionAttributeNames, ExpressionAttributeValues, KeyConditions } = query;
  if (KeyConditions) {
    return Object.entries(KeyConditions)
      .filter(([, { ComparisonOperator }]) => ComparisonOperator === "EQ")
      .map(([name, { AttributeValueList }]) => [name, AttributeValueList?.[0]]);
  }
  const tokens = KeyConditionExpression?.match(/[#:]?\w+|[<=>]+/g) ?? [];
  return tokens.flatMap((token, i): Equation[] => {
    if (token !== "=") return [];
    const [left = "", right = ""] = [tokens[i - 1], tokens[i + 1]];
    const [name, value] = left.startsWith(":") ? [right, left] : [left, right];
    const attribute = name.startsWith("#") ? ExpressionAttributeNames?.[name] : name;
    return [[attribute ?? name, ExpressionAttributeValues?.[value]]];
  });
}

/**
 * A key condition that DynamoDB accepts joins its terms with AND, and one is an equation on the partition key. So its
 * equations name a partition or one item, whatever the `key` option says.
 */
function changedWith(id: string): string {
  const key = Object.fromEntries(id.length <= MAX_ID_CHARS ? equationsIn(queryOf(id)) : []) as Attributes;
  const names = Object.keys(key).sort();
  if (names.length > 0 && hasKeyValues(key, names)) return idOfAttributes(key, names);
  throw new UnstaleError("INVALID_KEY", "this query cannot be cached");
}

export function queryOrigin(TableName: string): AttachedOrigin<string> {
  async function load(id: string, attempt: Attempt): Promise<Encoded> {
    const page = await attempt.call<QueryOutput>("Query", { ...queryOf(id), TableName, ConsistentRead: true });
    const payload = JSON.stringify({ ...page, Items: page.Items?.map(withoutWriteIds) });
    return { payload, fingerprint: fingerprintOf(payload) };
  }

  return {
    checkId: changedWith,
    load: (ids, attempt) => Promise.all(ids.map((id) => load(id, attempt))),
    decode: (payload) => payload,
    changedWith,
  };
}
