import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { canonicalNumber } from "./numbers.ts";

/** Whether this is a key attribute in DynamoDB's JSON, written so that its id is certain. */
export function isKeyValue(value: AttributeValue | undefined): boolean {
  if (!value || Object.keys(value).length !== 1) return false;
  const { S, N, B } = value as { S?: unknown; N?: unknown; B?: unknown };
  if (typeof N === "string") return canonicalNumber(N) !== undefined;
  if (typeof B === "string") return Buffer.from(B, "base64").toString("base64") === B;
  return typeof S === "string" && S.isWellFormed();
}

export function hasKeyValues(item: Attributes | undefined, names: readonly string[]): item is Attributes {
  return names.every((name) => isKeyValue(item?.[name]));
}
