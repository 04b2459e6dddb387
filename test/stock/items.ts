import { paginateScan } from "@aws-sdk/client-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";

/** What a counter table holds, read without the library. */
export async function itemsIn(client, TableName) {
  const found = { segment: [], key: [], addition: [], link: [], page: [], cleanup: [], migration: [] };
  for await (const { Items } of paginateScan({ client }, { TableName, ConsistentRead: true })) {
    for (const item of Items.map((one) => unmarshall(one))) {
      const [counter, kind, which] = JSON.parse(item.id);
      found[kind].push({ ...item, counter, which });
    }
  }
  return found;
}
