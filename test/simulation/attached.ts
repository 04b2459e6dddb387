import { DynamoDBClient, GetItemCommand, QueryCommand } from "@aws-sdk/client-dynamodb";
import { dynamoPort } from "../../packages/cache/src/dynamo/dynamo-client.ts";
import type { Runtime } from "../../packages/cache/src/runtime.ts";
import { stampOf } from "./history.ts";

const TRIES = 3;
const TIMEOUT_MS = 2500;

type Send = (operation: string, input: object) => Promise<object>;

/** A request that is lost in silence would hang an SDK that has no timeout, whether or not a cache is attached. */
export function withTimeout(send: Send, { after }: Pick<Runtime, "after">): Send {
  return (operation, input) =>
    new Promise((resolve, reject) => {
      const cancel = after(TIMEOUT_MS, () => reject(new Error("socket hang up")));
      send(operation, input).then(resolve, reject).finally(cancel);
    });
}

/** The real SDK, whose requests go to `send` instead of a socket. It tries again at once, since its pauses are real time. */
export function sdkClient(send: Send): DynamoDBClient {
  const reply = (statusCode: number, body: object) => ({
    response: { statusCode, headers: {}, body: Buffer.from(JSON.stringify(body)) },
  });
  return new DynamoDBClient({
    region: "us-east-1",
    endpoint: "http://127.0.0.1:9",
    credentials: { accessKeyId: "simulation", secretAccessKey: "simulation" },
    defaultsMode: "legacy",
    retryStrategy: {
      async retry(next, request) {
        for (let tries = 1; ; tries++) {
          try {
            return await next(request);
          } catch (error) {
            if (tries === TRIES || error.name === "UnstaleError") throw error;
          }
        }
      },
    },
    requestHandler: {
      handle: ({ headers, body }) =>
        send(headers["x-amz-target"].split(".")[1], JSON.parse(new TextDecoder().decode(body))).then(
          (output) => reply(200, output),
          (error) => (error.$metadata ? reply(400, { __type: error.name }) : Promise.reject(error)),
        ),
    },
  });
}

/** One page of the global index: the stamps of a category's items, by id. */
export async function indexPage(db: DynamoDBClient, category: string): Promise<Record<string, number>> {
  const { Items } = await db.send(
    new QueryCommand({
      TableName: "items",
      IndexName: "byCategory",
      KeyConditionExpression: "category = :c",
      ExpressionAttributeValues: { ":c": { S: category } },
    }),
  );
  return Object.fromEntries(Items.map((item) => [item.id.S, stampOf(item)]));
}

let preview: ReturnType<ReturnType<typeof dynamoPort>["preview"]> | undefined;

/** Where the cache's own client points. The first call also has the SDK load all that it loads lazily, in real time. */
export function ownRoute() {
  preview ??= (async () => {
    const client = sdkClient(async () => ({}));
    await client.send(new GetItemCommand({ TableName: "items", Key: {} }));
    return dynamoPort(client).preview("control");
  })();
  return preview;
}
