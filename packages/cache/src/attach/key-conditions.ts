import type { AttributeValue, QueryInput } from "@aws-sdk/client-dynamodb";
import { keyDigest, partitionDigest } from "../coherence/digests.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { Index } from "../table/indexes.ts";
import { hasKeyValues } from "../table/key-values.ts";
import { idOfAttributes } from "../table/keys.ts";

// A key condition that DynamoDB accepts joins its terms with AND, and one is an equation on the partition key. So its
// equations hold for every item of the page, whatever the `key` options say.

type KeyCondition = Pick<
  QueryInput,
  "KeyConditionExpression" | "ExpressionAttributeNames" | "ExpressionAttributeValues" | "KeyConditions"
>;
type Equation = [attribute: string, value: AttributeValue | undefined];

function equationsIn(query: KeyCondition): Equation[] {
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

/** Undefined unless it has some attributes, and the id of each is certain. */
export function asKey(attributes: Attributes | undefined): Attributes | undefined {
  const names = Object.keys(attributes ?? {});
  return names.length > 0 && hasKeyValues(attributes, names) ? attributes : undefined;
}

/** The attributes that a query's equations fix. */
export function keyInQuery(query: KeyCondition): Attributes | undefined {
  return asKey(Object.fromEntries(equationsIn(query)) as Attributes);
}

export function idOfKey(key: Attributes): string {
  return idOfAttributes(key, Object.keys(key).sort());
}

export function itemDigestsOf(source: string, key: Attributes): string[] {
  return [keyDigest(source, idOfKey(key))];
}

/** For a query of the table itself. One equation names a partition or, if the table has no sort key, an item. */
export function queryDigestsOf(source: string, key: Attributes): string[] {
  const partition = Object.keys(key).length === 1 ? localIndexDigestsOf(source, key) : [];
  return [...partition, ...itemDigestsOf(source, key)];
}

/** A local index has the table's partitions. Either of two equations may be the one that names it. */
export function localIndexDigestsOf(source: string, key: Attributes): string[] {
  return Object.keys(key)
    .sort()
    .map((name) => partitionDigest(source, name, idOfAttributes(key, [name])));
}

/** Undefined if the query has no equation on what the index was declared with. */
export function globalIndexDigestsOf(index: Index, key: Attributes): string[] | undefined {
  const partition = index.partitionDigestOf(key);
  return partition === undefined ? undefined : [partition, index.digest];
}
