import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";

export const db = DynamoDBDocument.from(new DynamoDBClient());
const TableName = "shop";

export async function productPage(id: string) {
  const { Item: product } = await db.get({ TableName, Key: { pk: `PRODUCT#${id}` } });
  if (!product) return undefined;
  const { Item: brand } = await db.get({ TableName, Key: { pk: `BRAND#${product.brand}` } });
  return `${product.name} by ${brand?.name}`;
}

export async function save(Item: Record<string, string>) {
  await db.put({ TableName, Item });
}
