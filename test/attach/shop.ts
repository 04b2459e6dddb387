import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { services } from "../library/world.ts";
import { attachedWorld } from "./world.ts";

export const definition = {
  fields: { pk: "string", sk: "string", category: "string", price: "number" },
  primaryIndex: { hashKey: "pk", rangeKey: "sk" },
  globalIndexes: {
    byCategory: { hashKey: "category", rangeKey: "price" },
    inverted: { hashKey: "sk", rangeKey: "pk" },
  },
  localIndexes: { byPrice: { rangeKey: "price" } },
  stream: "new-and-old-images",
} as const;

export const key = ["pk", "sk"];
export const indexes = {
  byCategory: { key: ["category", "price"] },
  inverted: { key: ["sk", "pk"] },
  byPrice: { key: ["pk", "price"] },
};

export const keyOf = (pk: string) => ({ pk, sk: "item" });
export const product = (pk: string, category: string, price = 1) => ({ ...keyOf(pk), category, price });

export function queryOf(TableName: string, IndexName: keyof typeof indexes, value: string) {
  const KeyConditionExpression = `${indexes[IndexName].key[0]} = :value`;
  return { TableName, IndexName, KeyConditionExpression, ExpressionAttributeValues: { ":value": value } };
}

/** A table with two global indexes and a local one. `common` is how its containers attach it, unless they say otherwise. */
export async function shopWorld(common = {}) {
  const world = await attachedWorld({}, definition);
  const { TableName } = world;

  function container(caller: string, options = {}) {
    const tables = { [TableName]: { key, indexes, ...common, ...options } };
    const { cache, client } = world.attached(caller, { tables });
    const db = DynamoDBDocument.from(client);
    const page = async (value: string, index: keyof typeof indexes = "byCategory") =>
      (await db.query(queryOf(TableName, index, value))).Items.map(({ pk, price }) => `${pk}:${price}`).join();
    return { cache, client, db, page, put: (Item) => db.put({ TableName, Item }) };
  }

  /** Whether `read` went to the table. */
  async function loads(read: () => Promise<unknown>): Promise<boolean> {
    const before = world.calls();
    await read();
    return world.calls() > before;
  }

  let delivered = "";
  async function deliverStream({ cache }): Promise<void> {
    const Records = await services.table.streams.read(TableName, delivered);
    delivered = Records.at(-1)?.dynamodb.SequenceNumber ?? delivered;
    const { batchItemFailures } = await cache.streamHandler()({ Records });
    if (batchItemFailures.length > 0) throw new Error("the stream handler failed a record");
  }

  return { ...world, container, loads, deliverStream, bareCache: world.cache };
}
