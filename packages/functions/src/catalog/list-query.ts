import { QueryCommand } from "@aws-sdk/client-dynamodb";
import type { Cache } from "unstale";
import { productsTable } from "../deployment.ts";
import { classify, newClient, toItem } from "./dynamo.ts";
import { LIST_INDEXES, LIST_START, LIST_TTL } from "./list-index.ts";
import { type Page, type PageQuery, readPage } from "./list-page.ts";

export type QueryPage = (query: PageQuery, abortSignal: AbortSignal) => Promise<Page>;

export function openList(cache: Cache, tableName: string): QueryPage {
  const client = cache.attach(newClient(), {
    tables: { [tableName]: { key: ["id"], indexes: LIST_INDEXES, ttl: LIST_TTL } },
  });
  return (query, abortSignal) =>
    readPage(async ({ index, value }, after, count) => {
      const command = new QueryCommand({
        TableName: tableName,
        IndexName: index,
        KeyConditionExpression: `${productsTable.globalIndexes[index].hashKey} = :partition AND listOrder > :after`,
        ExpressionAttributeValues: { ":partition": { S: value }, ":after": { S: after } },
        Limit: count,
        // A caller can invent any other start. Asking for the cost keeps those queries out of Redis, and the page still follows them.
        ReturnConsumedCapacity: after === LIST_START ? "NONE" : "TOTAL",
      });
      const { Items = [], LastEvaluatedKey } = await client
        .send(command, { abortSignal })
        .catch(classify(`the query of the index ${index}`));
      return { items: Items.map(toItem), last: LastEvaluatedKey?.listOrder?.S };
    }, query);
}
