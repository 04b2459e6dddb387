import { QueryCommand } from "@aws-sdk/client-dynamodb";
import { productsTable } from "../deployment.ts";
import { classify, dynamo, toItem } from "./dynamo.ts";
import { type Page, type PageQuery, readPage } from "./list-page.ts";

export function queryPage(tableName: string, query: PageQuery, abortSignal: AbortSignal): Promise<Page> {
  return readPage(async ({ index, value }, after, count) => {
    const command = new QueryCommand({
      TableName: tableName,
      IndexName: index,
      KeyConditionExpression: `${productsTable.globalIndexes[index].hashKey} = :partition AND listOrder > :after`,
      ExpressionAttributeValues: { ":partition": { S: value }, ":after": { S: after } },
      Limit: count,
    });
    const { Items = [], LastEvaluatedKey } = await dynamo
      .send(command, { abortSignal })
      .catch(classify(`the query of the index ${index}`));
    return { items: Items.map(toItem), last: LastEvaluatedKey?.listOrder?.S };
  }, query);
}
