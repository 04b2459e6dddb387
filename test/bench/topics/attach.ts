import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { createCache } from "unstale";
import { type Services, supportTableDefinition } from "unstale/local";
import { measureAttached } from "../../attach/speed.ts";
import { inTurn, range } from "../harness/measure.ts";
import { figure, goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

/** One attached client writes, and another reads what it had cached before. */
async function staleReads(services: Services) {
  const TableName = await services.createTable(supportTableDefinition);
  const caches: ReturnType<typeof createCache>[] = [];
  const [writer, reader] = ["writer", "reader"].map((caller) => {
    const options = services.optionsFor(caller);
    caches.push(createCache(options));
    return DynamoDBDocument.from(caches.at(-1).attach(options.dynamo, { tables: { [TableName]: { key: ["id"] } } }));
  });
  const stale = { GetItem: 0, Query: 0 };
  await inTurn(range(10), async (version) => {
    await writer.put({ TableName, Item: { id: "mug", version } });
    const query = { TableName, KeyConditionExpression: "id = :id", ExpressionAttributeValues: { ":id": "mug" } };
    if ((await reader.get({ TableName, Key: { id: "mug" } })).Item?.version !== version) stale.GetItem++;
    if ((await reader.query(query)).Items[0]?.version !== version) stale.Query++;
  });
  await Promise.all(caches.map((cache) => cache.close()));
  return stale;
}

export async function run({ services }: Stage): Promise<Report> {
  const stale = await staleReads(services);
  const rows = (await measureAttached(services)).map(({ call, uncachedUs, hitUs, ratio }) => {
    const result = `${times(ratio)}: ${figure(hitUs)} µs against ${figure(uncachedUs)}`;
    return goal(call, "2× faster", result, ratio >= 2, stale[call.split(",")[0]]);
  });
  return { tables: [{ title: "An attached memory hit against the uncached call on loopback", rows }] };
}
