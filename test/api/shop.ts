import { DeleteItemCommand, GetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import { startServices } from "unstale/local";
import { afterAll, afterEach, vi } from "vitest";
import { openCatalog } from "../../packages/functions/src/catalog/catalog.ts";
import { productsTable, stockTable } from "../../packages/functions/src/deployment.ts";
import { createApi } from "../../packages/functions/src/http/api.ts";

export const KEY = "a-key-that-may-do-all";
export const TILL_KEY = "a-key-for-the-checkout";
export const mug = { name: "Mug", price: 19.9, stock: 4 };

/** The target's path is taken as already decoded, as API Gateway gives it. Bytes arrive in base64. */
function toEvent(method, target, { body, headers, ip = "192.0.2.1", rawPath } = {}) {
  const [path, ...query] = target.split("?");
  const isBase64Encoded = Buffer.isBuffer(body);
  const authorization = /GET|HEAD|OPTIONS/.test(method) ? undefined : `Bearer ${KEY}`;
  return {
    version: "2.0",
    routeKey: "$default",
    rawPath: rawPath ?? path,
    rawQueryString: query.join("?"),
    headers: { authorization, ...headers },
    requestContext: { domainName: "api.example", requestId: "test", http: { method, sourceIp: ip } },
    body: isBase64Encoded ? body.toString("base64") : typeof body === "string" ? body : JSON.stringify(body),
    isBase64Encoded,
  };
}

/**
 * The functions in this process, on real services that last for one test file. The test delivers the stream.
 * Deadlines are long, so that a busy machine is not mistaken for an outage. So is trust, which then needs no renewal.
 */
export async function openShop({ trust = "5m" } = {}) {
  const services = await startServices();
  const table = await services.createTable(productsTable);
  const STOCK_TABLE = await services.createTable(stockTable);
  const env = { ...services.env, PRODUCTS_TABLE: table, STOCK_TABLE, API_KEYS: `${KEY}, ${TILL_KEY}:reservations` };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const patience = { redisTimeout: "10s", tableTimeout: "10s", trust };
  // For the handlers, which open their own catalogs. They must be imported after this.
  vi.doMock("../../packages/functions/src/catalog/catalog.ts", async (original) => ({
    ...(await original()),
    openCatalog: (settings) => openCatalog(settings, patience),
  }));
  // Otherwise the first page imports it within the deadline of its load.
  await import("../../packages/functions/src/catalog/list-query.ts");
  const caches = [];
  afterEach(() => services.heal());
  afterAll(async () => {
    await Promise.all(caches.map((cache) => cache.close()));
    await services.stop();
  });

  function container(settings = {}) {
    const all = { ...env, RATE_LIMIT: "off", ...settings };
    const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = services.envFor("api");
    const catalog = openCatalog(all, { ...patience, redis: { url, token } });
    caches.push(catalog.cache);
    const handler = createApi(catalog, all);
    return async (method, target, options) => {
      const { statusCode, headers, body } = await handler(toEvent(method, target, options));
      return { status: statusCode, headers, text: body, json: body ? JSON.parse(body) : undefined };
    };
  }

  let checkpoint = "";
  const newRecords = () => services.table.streams.read(table, checkpoint);
  /** Runs the stream and upkeep functions on the records so far, and moves past them unless one fails. */
  async function deliverStream() {
    const stream = await import("../../packages/functions/src/handlers/stream.ts");
    const upkeep = await import("../../packages/functions/src/handlers/upkeep.ts");
    const Records = await newRecords();
    const replies = await Promise.all([stream, upkeep].map(({ handler }) => handler({ Records })));
    const batchItemFailures = replies.flatMap((reply) => reply.batchItemFailures);
    if (batchItemFailures.length === 0) checkpoint = Records.at(-1)?.dynamodb.SequenceNumber ?? checkpoint;
    return batchItemFailures;
  }

  return {
    services,
    table,
    stockTable: STOCK_TABLE,
    container,
    newRecords,
    deliverStream,
    putOutside: (item) => services.dynamo.send(new PutItemCommand({ TableName: table, Item: marshall(item) })),
    deleteOutside: (id) => services.dynamo.send(new DeleteItemCommand({ TableName: table, Key: { id: { S: id } } })),
    stored: async (id) =>
      (await services.dynamo.send(new GetItemCommand({ TableName: table, Key: { id: { S: id } } }))).Item,
  };
}
