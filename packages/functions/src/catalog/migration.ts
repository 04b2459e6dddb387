// Brings stored products up to date, in one pass over their table: each gets its places in the list, and a link to its
// counter if it has one. What is written meanwhile gets both from the API or the upkeep function.
import { type AttributeValue, PutItemCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import pMap from "p-map";
import type { Catalog } from "./catalog.ts";
import { changeLink } from "./counter-links.ts";
import { classify, dynamo, getItem, inTime, toItem } from "./dynamo.ts";
import { placeInList } from "./list-upkeep.ts";
import { counterOf, ID_PATTERN } from "./product.ts";

/** A later release that needs another pass raises this. */
const VERSION = 1;
const PAGE_ITEMS = 1000;
const SCAN_TIMEOUT_MS = 10_000;
const PRODUCTS_AT_ONCE = 16;

/** Goes on from where the last call stopped, for about `limitMs`. Returns whether the pass is over. */
export async function migrateProducts(catalog: Catalog, limitMs: number): Promise<boolean> {
  const stopAt = performance.now() + limitMs;
  // By table, so that a switch to a restored one gets a pass of its own.
  const id = JSON.stringify([catalog.tableName, "migration", VERSION]);
  const progress = await getItem(catalog.stockTable(), id);
  if (progress?.done) return true;

  let after = progress?.after as string | undefined;
  do {
    after = await migratePage(catalog, after);
    const Item = marshall(after === undefined ? { id, done: true } : { id, after });
    const command = new PutItemCommand({ TableName: catalog.stockTable(), Item });
    await dynamo.send(command, inTime()).catch(classify("saving the migration's progress"));
  } while (after !== undefined && performance.now() < stopAt);
  return after === undefined;
}

/** Returns the last id that it read, unless the table has ended. */
async function migratePage(catalog: Catalog, after: string | undefined): Promise<string | undefined> {
  const command = new ScanCommand({
    TableName: catalog.tableName,
    ExclusiveStartKey: after === undefined ? undefined : { id: { S: after } },
    Limit: PAGE_ITEMS,
  });
  const page = await dynamo.send(command, inTime(SCAN_TIMEOUT_MS)).catch(classify("scanning the products"));

  const migrate = async (attributes: Record<string, AttributeValue>): Promise<void> => {
    const id = attributes.id?.S ?? "";
    if (!ID_PATTERN.test(id)) return;
    const item = toItem(attributes);
    const name = counterOf(item);
    if (name) await changeLink(catalog, id, { from: undefined, to: name });
    await placeInList(catalog.tableName, [{ after: item }]);
  };
  await pMap(page.Items ?? [], migrate, { concurrency: PRODUCTS_AT_ONCE });
  return page.LastEvaluatedKey?.id?.S;
}
