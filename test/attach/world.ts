import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { onTestFinished } from "vitest";
import { scriptNamed } from "../../packages/cache/src/coherence/scripts.ts";
import { createControlledWorld, services } from "../library/world.ts";

export const byPartition = {
  fields: { pk: "string", sk: "number", group: "string" },
  primaryIndex: { hashKey: "pk", rangeKey: "sk" },
  globalIndexes: { byGroup: { hashKey: "group" } },
  stream: "new-and-old-images",
} as const;

export const keyOf = (pk: string, sk: number | string) => ({ pk: { S: pk }, sk: { N: String(sk) } });

/** A table, and containers whose clients are attached to it. Their trust outlasts a test, so no pause ends it. */
export async function attachedWorld(shared = {}, definition = byPartition) {
  const world = await createControlledWorld({ trust: "1m", ...shared }, definition);
  const TableName = world.name;
  const { hashKey, rangeKey } = definition.primaryIndex;
  const tables = { [TableName]: { key: rangeKey ? [hashKey, rangeKey] : [hashKey] } };
  return {
    ...world,
    TableName,
    tables,
    attached(caller: string, { cacheOptions = {}, translate = undefined, ...options } = {}) {
      const cache = world.cache(caller, cacheOptions);
      const client = cache.attach(services.optionsFor(caller).dynamo, { tables, ...options });
      return { cache, client, documents: DynamoDBDocumentClient.from(client, translate) };
    },
    /** For a document client. */
    partition: (pk: string) => ({
      TableName,
      KeyConditionExpression: "pk = :pk",
      ExpressionAttributeValues: { ":pk": pk },
    }),
    calls: (operation?: string) => services.table.calls({ table: TableName, operation }),
  };
}

export function clientOf(Class, settings = {}, caller = "a") {
  const credentials = { accessKeyId: caller, secretAccessKey: "local" };
  const client = new Class({ endpoint: services.table.url, region: "us-east-1", credentials, ...settings });
  onTestFinished(() => client.destroy());
  return client;
}

/** Returns the function that says how many Redis calls have run one of these scripts since. */
export function countScripts(...names) {
  let count = 0;
  services.bridge.intercept(({ body: [command] }) => {
    if (names.some((name) => services.bridge.scriptOf(command)?.includes(scriptNamed(name)))) count++;
  });
  return () => count;
}

/** Stands between a client and the local table, where the cache cannot see. `handle` is given the way on. */
export function onTheWire(client, handle) {
  const handler = client.config.requestHandler;
  const send = handler.handle.bind(handler);
  handler.handle = (request, options) => handle(request, (sent = request) => send(sent, options));
  return client;
}

export const bodyOf = ({ body }) => (typeof body === "string" ? body : new TextDecoder().decode(body));

export function withBody(request, body: string) {
  return { ...request, body, headers: { ...request.headers, "content-length": String(Buffer.byteLength(body)) } };
}

export const replyOf = (statusCode: number, body: object) => ({
  response: { statusCode, headers: {}, body: Buffer.from(JSON.stringify(body)) },
});

export const accessDenied = () => replyOf(400, { __type: "x#AccessDeniedException", message: "not authorized" });

/** What a caller can tell of a call, less what differs between any two requests. */
export async function outcomeOf(sending) {
  try {
    const { $metadata, ...output } = await sending;
    return { output, status: $metadata.httpStatusCode };
  } catch (error) {
    return { error: error.constructor, name: error.name, message: error.message };
  }
}
