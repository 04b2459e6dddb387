// A product's link is an item of the stock table that names its counter. The product names it too, but another program
// may replace the product's item at any time, and the reservations must outlast that.
import { DeleteItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import type { Catalog } from "./catalog.ts";
import { dynamo, getItem, inTime, unlessOvertaken } from "./dynamo.ts";

function linkId(productId: string): string {
  return JSON.stringify([productId, "link", 0]);
}

export async function readLink({ stockTable, client }: Catalog, productId: string): Promise<string | undefined> {
  return (await getItem(stockTable(), linkId(productId), client))?.counterName as string | undefined;
}

/** Does nothing unless the link is still `from`. Undefined stands for no link. */
export async function changeLink(
  { stockTable, client = dynamo }: Catalog,
  productId: string,
  { from, to }: { from: string | undefined; to: string | undefined },
): Promise<void> {
  const TableName = stockTable();
  const Key = { id: { S: linkId(productId) } };
  const condition = from
    ? { ConditionExpression: "counterName = :from", ExpressionAttributeValues: { ":from": { S: from } } }
    : { ConditionExpression: "attribute_not_exists(id)" };
  const sending = to
    ? client.send(new PutItemCommand({ TableName, Item: { ...Key, counterName: { S: to } }, ...condition }), inTime())
    : client.send(new DeleteItemCommand({ TableName, Key, ...condition }), inTime());
  await sending.catch(unlessOvertaken("linking a product to its counter"));
}
