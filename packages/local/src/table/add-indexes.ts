import type { CreateTableCommandInput } from "@aws-sdk/client-dynamodb";
import { db, descriptionKey, type Item, indexPrefix, itemPrefix, type LevelWrite, type Store } from "./dynalite.ts";

/**
 * Gives a stored table the global indexes that `wanted` has and it lacks, filled from its items, as a deployment does.
 * dynalite's UpdateTable cannot. The caller keeps other writes out meanwhile.
 */
export async function addIndexes(store: Store, wanted: CreateTableCommandInput): Promise<void> {
  const name = String(wanted.TableName);
  const table = (await store.db.get(descriptionKey(name))) as CreateTableCommandInput;
  const present = table.GlobalSecondaryIndexes ?? [];
  const added = (wanted.GlobalSecondaryIndexes ?? [])
    .filter(({ IndexName }) => !present.some((index) => index.IndexName === IndexName))
    .map((index) => ({ ...index, IndexStatus: "ACTIVE" }));
  if (added.length === 0) return;

  const attributes = [...(wanted.AttributeDefinitions ?? []), ...(table.AttributeDefinitions ?? [])];
  const types = new Map(attributes.map(({ AttributeName, AttributeType }) => [String(AttributeName), AttributeType]));
  const updated = {
    ...table,
    AttributeDefinitions: [...types].map(([AttributeName, AttributeType]) => ({ AttributeName, AttributeType })),
    GlobalSecondaryIndexes: [...present, ...added],
  };
  const writes: LevelWrite[] = [{ type: "put", key: descriptionKey(name), value: updated }];
  const prefix = itemPrefix(name);
  for (const item of (await store.db.values({ gt: prefix, lt: `${prefix}~` }).all()) as Item[]) {
    // DynamoDB leaves out an item whose index key has another type.
    const hasKey = ({ AttributeName = "" }) => String(types.get(AttributeName)) in (item[AttributeName] ?? {});
    const fitting = added.filter(({ KeySchema }) => KeySchema?.every(hasKey));
    for (const entry of db.getIndexActions(fitting, undefined, item, updated).puts) {
      writes.push({ type: "put", key: indexPrefix("global", name, entry.index) + entry.key, value: entry.item });
    }
  }
  await store.db.batch(writes);
}
