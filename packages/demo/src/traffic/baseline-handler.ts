/** GET, PUT and DELETE of one product on plain cache-aside, and a stream function that deletes changed keys. */
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import { Redis } from "@upstash/redis";
import type { DynamoDBStreamEvent } from "aws-lambda";
import {
  type ApiEvent,
  authorizeWrite,
  findApiKey,
  listAttributes,
  missing,
  Problem,
  problemReply,
  type Reply,
  readApiKeys,
  sourceHeaders,
  toItem,
  toProblem,
  toProduct,
} from "../../../functions/src/index.ts";
import { cacheAside } from "./cache-aside.ts";

const TableName = process.env.PRODUCTS_TABLE;
const apiKeys = readApiKeys(process.env);
const dynamo = new DynamoDB();
/** The usual recipe has one Redis, so of several shards it takes the first. */
const firstOf = (variable: string) => process.env[variable]?.split(",")[0];
const redis = new Redis({
  url: firstOf("UPSTASH_REDIS_REST_URL"),
  token: firstOf("UPSTASH_REDIS_REST_TOKEN"),
  retry: false,
  automaticDeserialization: false,
  // The same deadline as the library's.
  signal: () => AbortSignal.timeout(250),
});
const redisKey = (id: string | undefined) => `cache-aside:${id}`;

const products = cacheAside({
  redis: {
    get: (id) => redis.get<string>(redisKey(id)),
    set: (id, text, px) => redis.set(redisKey(id), text, { px }),
    del: (id) => redis.del(redisKey(id)),
  },
  async load(id) {
    const { Item } = await dynamo.getItem({ TableName, Key: marshall({ id }), ConsistentRead: true });
    return Item && toProduct(toItem(Item));
  },
  now: Date.now,
  ttlMs: 300_000,
  // Nothing tells one container of another's write, so people keep this short.
  memoryTtlMs: 5000,
});

async function serve({ rawPath, headers, body = "", isBase64Encoded }: ApiEvent, method: string): Promise<Reply> {
  const id = /^\/products\/([^/]+)$/.exec(rawPath)?.[1];
  if (!id || !["GET", "PUT", "DELETE"].includes(method)) {
    throw new Problem(400, "The baseline serves only GET, PUT and DELETE of /products/{id}");
  }
  if (method === "GET") {
    const { value, tier } = await products.read(id);
    const source = sourceHeaders({ tier, roundTrip: tier !== "memory", stale: false });
    if (!value) throw new Problem(404, missing(id), { headers: source });
    return { statusCode: 200, headers: { ...source, "content-type": "application/json" }, body: JSON.stringify(value) };
  }
  authorizeWrite(findApiKey(apiKeys, headers), rawPath);
  await products.write(id, () => {
    if (method === "DELETE") return dynamo.deleteItem({ TableName, Key: marshall({ id }) });
    const fields = JSON.parse(Buffer.from(body, isBase64Encoded ? "base64" : "utf8").toString());
    const Item = marshall({ ...fields, id, ...listAttributes(id, new Date().toISOString()) });
    return dynamo.putItem({ TableName, Item });
  });
  return { statusCode: 204, headers: {}, body: "" };
}

export async function handler(event: ApiEvent | DynamoDBStreamEvent): Promise<unknown> {
  if ("Records" in event) {
    await redis.del(...event.Records.map(({ dynamodb }) => redisKey(dynamodb?.Keys?.id?.S)));
    return { batchItemFailures: [] };
  }
  const { method } = event.requestContext.http;
  const startedMs = performance.now();
  const reply = await serve(event, method).catch((error: unknown) => problemReply(toProblem(error), method));
  reply.headers["server-timing"] = `total;dur=${(performance.now() - startedMs).toFixed(2)}`;
  return reply;
}
