import { BatchWriteItemCommand, type DynamoDBClient, ScanCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";

export const sampleProducts = [
  { id: "kettle", name: "Gooseneck kettle", price: 49.9, stock: 40, category: "kitchen" },
  { id: "grinder", name: "Hand coffee grinder", price: 79, stock: 25, category: "kitchen" },
  { id: "skillet", name: "Cast iron skillet", price: 34.5, stock: 60, category: "kitchen" },
  { id: "desk-lamp", name: "Desk lamp", price: 59, stock: 18, category: "office" },
  { id: "notebook", name: "Dotted notebook", price: 12.9, stock: 300, category: "office" },
  { id: "fountain-pen", name: "Fountain pen", price: 28, stock: 75, category: "office" },
  { id: "daypack", name: "Daypack, 20 litres", price: 89, stock: 32, category: "outdoors" },
  { id: "flask", name: "Insulated flask", price: 24.95, stock: 120, category: "outdoors" },
] as const;

/** Puts the sample products into a table that holds nothing, and says whether it did. */
export async function seedIfEmpty(dynamo: DynamoDBClient, table: string): Promise<boolean> {
  if ((await dynamo.send(new ScanCommand({ TableName: table, Limit: 1 }))).Count) return false;
  const now = new Date().toISOString();
  const puts = sampleProducts.map((product) => ({
    PutRequest: { Item: marshall({ ...product, createTime: now, updateTime: now }) },
  }));
  await dynamo.send(new BatchWriteItemCommand({ RequestItems: { [table]: puts } }));
  return true;
}
