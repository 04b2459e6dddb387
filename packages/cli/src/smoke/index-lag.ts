import { setTimeout as sleep } from "node:timers/promises";
import { GetItemCommand, QueryCommand, type QueryInput } from "@aws-sdk/client-dynamodb";
import { type Diagnosis, ok, skipped, warning } from "../../../cache/src/admin/index.ts";
import type { Site, TrialProduct } from "./product.ts";

/** The default delay of the second invalidation, which removes what was cached from a lagging index. */
const TOLERATED_MS = 3000;
const POLL_MS = 20;

/** A query for the item's present place in a global index. Undefined if it is in none. */
async function queryFor({ dynamo, table }: Site, id: string): Promise<QueryInput | undefined> {
  const TableName = table.name;
  const { Item = {} } = await dynamo.send(
    new GetItemCommand({ TableName, Key: { id: { S: id } }, ConsistentRead: true }),
  );
  for (const { IndexName, KeySchema = [] } of table.description.GlobalSecondaryIndexes ?? []) {
    const names = KeySchema.map(({ AttributeName }) => `${AttributeName}`);
    if (!names.every((name) => name in Item)) continue;
    return {
      TableName,
      IndexName,
      KeyConditionExpression: names.map((name) => `#${name} = :${name}`).join(" AND "),
      ExpressionAttributeNames: Object.fromEntries(names.map((name) => [`#${name}`, name])),
      ExpressionAttributeValues: Object.fromEntries(
        Object.entries(Item).flatMap(([name, value]) => (names.includes(name) ? [[`:${name}`, value]] : [])),
      ),
    };
  }
  return undefined;
}

/** Each write moves a product in the list's index, so the index has caught up once it has the product in its new place. */
export async function tryIndexLag(site: Site, product: TrialProduct, waitMs: number): Promise<Diagnosis> {
  await product.write();
  const writtenAt = performance.now();
  const patienceMs = Math.min(waitMs, TOLERATED_MS);
  const query = await queryFor(site, product.id);
  if (!query) return skipped("the product is in no global index");
  do {
    const { Items = [] } = await site.dynamo.send(new QueryCommand(query));
    const tookMs = Math.ceil(performance.now() - writtenAt);
    if (tookMs <= TOLERATED_MS && Items.some(({ id }) => id?.S === product.id)) {
      return ok(`${query.IndexName} had a write within ${tookMs} ms of its return`);
    }
    await sleep(POLL_MS);
  } while (performance.now() < writtenAt + patienceMs);
  return warning(`${query.IndexName} lacked a write after ${patienceMs / 1000}s, so a list may be cached without it`);
}
