import { GetItemCommand, QueryCommand as PlainQueryCommand } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient, GetCommand, PutCommand, QueryCommand } from "@aws-sdk/lib-dynamodb";
import { createCache } from "unstale";
import { type Services, startServices } from "unstale/local";

const ROUNDS = 15;
const ITEMS_A_PAGE = 10;

/** Microseconds a call, one after another for about `ms`. A hit's share of lease renewals is in it. */
async function meanOver(ms: number, call: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  let calls = 0;
  for (; performance.now() - startedAt < ms; calls++) await call();
  return (1000 * (performance.now() - startedAt)) / calls;
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

/** Times an attached memory hit and the same call uncached, in alternating rounds. Making the command is included. */
export async function measureAttached(services: Services) {
  const TableName = await services.createTable({
    fields: { pk: "string", sk: "number" },
    primaryIndex: { hashKey: "pk", rangeKey: "sk" },
  });
  const cache = createCache(services.optionsFor("attached"));
  const uncached = services.optionsFor("uncached").dynamo;
  const attached = cache.attach(services.optionsFor("attached").dynamo, {
    tables: { [TableName]: { key: ["pk", "sk"] } },
  });
  const clients = [uncached, attached];
  const documents = clients.map((client) => DynamoDBDocumentClient.from(client));
  for (let sk = 0; sk < ITEMS_A_PAGE; sk++) {
    const Item = { pk: "ann", sk, status: "placed", total: 1990, note: "x".repeat(100), basket: { tea: 2, mug: 1 } };
    await documents[0].send(new PutCommand({ TableName, Item }));
  }

  const query = (pk) => ({ TableName, KeyConditionExpression: "pk = :pk", ExpressionAttributeValues: { ":pk": pk } });
  const cases = [
    ["GetItem", clients, () => new GetItemCommand({ TableName, Key: { pk: { S: "ann" }, sk: { N: "1" } } })],
    ["GetItem, document client", documents, () => new GetCommand({ TableName, Key: { pk: "ann", sk: 1 } })],
    ["Query", clients, () => new PlainQueryCommand(query({ S: "ann" }))],
    ["Query, document client", documents, () => new QueryCommand(query("ann"))],
  ] as const;

  const rows = [];
  for (const [call, pair, command] of cases) {
    const means: number[][] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, client] of pair.entries()) means[i].push(await meanOver(120, () => client.send(command())));
    }
    const [uncachedUs, hitUs] = means.map(median);
    rows.push({ call, uncachedUs, hitUs, ratio: uncachedUs / hitUs });
  }
  await cache.close();
  return rows;
}

if (import.meta.main) {
  const services = await startServices();
  console.table(await measureAttached(services).finally(() => services.stop()));
}
