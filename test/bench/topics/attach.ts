import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { Redis } from "@upstash/redis";
import { createCache } from "unstale";
import type { Services } from "unstale/local";
import { measureAttached } from "../../attach/speed.ts";
import { idOf, productOf } from "../harness/catalog.ts";
import { LATENCY } from "../harness/link.ts";
import { elapsedMs, inTurn, mean, median, range } from "../harness/measure.ts";
import { against, finding, formerly, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const CATEGORIES = 10;
const ITEMS_A_CATEGORY = 20;

/** A table with a stream and a global index, and two attached clients of different containers beside a plain one. */
async function openShop(services: Services) {
  const TableName = await services.createTable({
    fields: { id: "string", category: "string" },
    primaryIndex: { hashKey: "id" },
    globalIndexes: { byCategory: { hashKey: "category" } },
    stream: "new-and-old-images",
  });
  const plain = DynamoDBDocument.from(services.optionsFor("plain").dynamo);
  await inTurn(range(CATEGORIES * ITEMS_A_CATEGORY), (i) =>
    plain.put({ TableName, Item: { ...productOf(idOf(i), 0, 200), category: `c${i % CATEGORIES}` } }),
  );
  const tables = { [TableName]: { key: ["id"], stream: true, indexes: { byCategory: { key: ["category"] } } } };
  const [writer, reader] = ["writer", "reader"].map((caller) => {
    const options = { ...services.optionsFor(caller), redisTimeout: "30s", tableTimeout: "30s" } as const;
    return DynamoDBDocument.from(createCache(options).attach(options.dynamo, { tables }));
  });
  return { TableName, plain, writer, reader };
}

type Shop = Awaited<ReturnType<typeof openShop>>;

/** Reads again and again, so that it is watched, then has another container write, and reads once more. */
async function staleReads({ TableName, writer, reader }: Shop) {
  const query = { TableName, KeyConditionExpression: "id = :id", ExpressionAttributeValues: { ":id": "mug" } };
  const reads = {
    GetItem: async () => (await reader.get({ TableName, Key: { id: "mug" } })).Item,
    Query: async () => (await reader.query(query)).Items[0],
  };
  const stale = { GetItem: 0, Query: 0 };
  for (const version of range(5)) {
    await writer.put({ TableName, Item: { id: "mug", version } });
    for (const [call, read] of Object.entries(reads)) {
      stale[call] += (await inTurn(range(20), read)).filter((item) => item?.version !== version).length;
    }
  }
  return stale;
}

/** The pages are read in turn, from an empty cache. One product is then changed, and must show at once. */
async function indexQuery({ TableName, plain, writer, reader }: Shop): Promise<Row> {
  const queryBy = (client: DynamoDBDocument, page: number) =>
    client.query({
      TableName,
      IndexName: "byCategory",
      KeyConditionExpression: "category = :category",
      ExpressionAttributeValues: { ":category": `c${page % CATEGORIES}` },
    });
  const meanMs = async (client: DynamoDBDocument, count: number) =>
    mean(await inTurn(range(count), (page) => elapsedMs(() => queryBy(client, page))));
  const [theirs, ours] = [await meanMs(plain, 200), await meanMs(reader, 2000)];
  await writer.put({ TableName, Item: { ...productOf(idOf(0), 1, 200), category: "c0" } });
  const stale = Number(!(await queryBy(reader, 0)).Items.some(({ version }) => version === 1));
  return formerly("not cached", finding("a global index's page", against(ours, theirs, "ms"), stale));
}

/** Each request reads its cart and writes it. By hand, that write is a `PutItem` and then a `DEL` over REST. */
async function cartWrite(services: Services, { TableName, plain, writer, reader }: Shop): Promise<Row> {
  const redis = new Redis({ ...services.optionsFor("by hand").redis, enableTelemetry: false });
  let stale = 0;
  const pairs = await inTurn(range(100), async (version) => {
    const [ours, theirs] = ["CART#", "PLAIN#"].map((kind) => ({ id: kind + (version % 20), version }));
    await writer.get({ TableName, Key: { id: ours.id } });
    const attachedMs = await elapsedMs(() => writer.put({ TableName, Item: ours }));
    if ((await reader.get({ TableName, Key: { id: ours.id } })).Item?.version !== version) stale++;
    return [attachedMs, await elapsedMs(() => plain.put({ TableName, Item: theirs }).then(() => redis.del(theirs.id)))];
  });
  const [ours, theirs] = [0, 1].map((side) => median(pairs.map((pair) => pair[side])));
  const row = goal("a cart's write", "1.2× cache-aside", against(ours, theirs, "ms"), ours <= 1.2 * theirs, stale);
  return formerly("14×", row);
}

export async function run({ services }: Stage): Promise<Report> {
  const shop = await openShop(services);
  const hits = (await measureAttached(services)).filter(({ call }) => call.includes("document"));
  services.bridge.latencyMs = LATENCY.redisMs;
  services.table.latencyMs = LATENCY.tableMs;
  const rows = [await indexQuery(shop), await cartWrite(services, shop)];
  const stale = await staleReads(shop);
  for (const { call, uncachedUs, hitUs } of hits) {
    const [command] = call.split(",");
    const result = against(hitUs, uncachedUs, "µs");
    rows.push(
      goal(`\`${command}\` from memory`, "0.5× the call on loopback", result, hitUs <= uncachedUs / 2, stale[command]),
    );
  }
  return { tables: [{ title: "An attached document client, against a plain one", rows }] };
}
