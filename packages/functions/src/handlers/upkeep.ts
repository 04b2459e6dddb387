// Reads the products' stream beside the stream function, so that no invalidation ever waits for these writes.
import type { DynamoDBBatchResponse, DynamoDBStreamEvent } from "aws-lambda";
import pMap from "p-map";
import { openCatalog } from "../catalog/catalog.ts";
import { type Change, changesIn } from "../catalog/changes.ts";
import { placeInList } from "../catalog/list-upkeep.ts";
import { keepCounterInStep } from "../catalog/stock-upkeep.ts";

const PRODUCTS_AT_ONCE = 32;

const catalog = openCatalog(process.env);

export const handler = catalog.measured(async ({ Records }: DynamoDBStreamEvent): Promise<DynamoDBBatchResponse> => {
  const changes = changesIn(Records);
  const byProduct = Map.groupBy(changes, ({ id }) => id);
  const failed = new Set<string>();
  const keepUp = async ([id, ofProduct]: [string, Change[]]): Promise<void> => {
    try {
      await placeInList(catalog.tableName, ofProduct);
      await keepCounterInStep(catalog, id, ofProduct);
    } catch (error) {
      console.error("Could not keep up with a product's change", { id, error: String(error) });
      failed.add(id);
    }
  };
  await pMap(byProduct, keepUp, { concurrency: PRODUCTS_AT_ONCE });
  // Lambda delivers everything from the first reported record again.
  const first = changes.find(({ id }) => failed.has(id));
  return { batchItemFailures: first ? [{ itemIdentifier: first.sequenceNumber }] : [] };
});
