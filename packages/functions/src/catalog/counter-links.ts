// A product's link is an item of the stock table that names its counter. The product names it too, but another program
// may replace the product's item at any time, and the reservations must outlast that.
import { DeleteItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { dynamo, getItem, inTime, unlessOvertaken } from "./dynamo.ts";

function linkId(productId: string): string {
  return JSON.stringify([productId, "link", 0]);
}

export async function readLink(stockTable: string, productId: string): Promise<string | undefined> {
  return (await getItem(stockTable, linkId(productId)))?.counterName as string | undefined;
}

/** Does nothing unless the link is still `from`. Undefined stands for no link. */
export async function changeLink(
  TableName: string,
  productId: string,
  { from, to }: { from: string | undefined; to: string | undefined },
): Promise<void> {
  const Key = { id: { S: linkId(productId) } };
  const condition = from
    ? { ConditionExpression: "counterName = :from", ExpressionAttributeValues: { ":from": { S: from } } }
    : { ConditionExpression: "attribute_not_exists(id)" };
  const sending = to
    ? dynamo.send(new PutItemCommand({ TableName, Item: { ...Key, counterName: { S: to } }, ...condition }), inTime())
    : dynamo.send(new DeleteItemCommand({ TableName, Key, ...condition }), inTime());
  await sending.catch(unlessOvertaken("linking a product to its counter"));
}
