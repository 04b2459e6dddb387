import {
  BatchGetItemCommand,
  BatchWriteItemCommand,
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  ScanCommand,
  TransactGetItemsCommand,
  TransactWriteItemsCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import type { HttpRequest } from "../attach/sdk.ts";
import { type DynamoPort, ownCommands } from "./ports.ts";

const commands = {
  BatchGetItem: BatchGetItemCommand,
  BatchWriteItem: BatchWriteItemCommand,
  DeleteItem: DeleteItemCommand,
  GetItem: GetItemCommand,
  PutItem: PutItemCommand,
  Query: QueryCommand,
  Scan: ScanCommand,
  TransactGetItems: TransactGetItemsCommand,
  TransactWriteItems: TransactWriteItemsCommand,
  UpdateItem: UpdateItemCommand,
};

/** The cache does its own retries, on any client, because only it can tell whether a write is safe to send again. */
const IN_PLACE_OF_RETRIES = {
  name: "retryMiddleware",
  step: "finalizeRequest",
  priority: "high",
  override: true,
} as const;

export function dynamoPort(given: DynamoDBClient | undefined): DynamoPort {
  const client = given ?? new DynamoDBClient();
  return {
    send(operation, input, abortSignal) {
      // The compiler cannot follow one operation's input and output through the table of commands.
      const Command = commands[operation] as typeof GetItemCommand;
      const command = new Command(input as never);
      command.middlewareStack.add((next) => next, IN_PLACE_OF_RETRIES);
      ownCommands.add(command);
      return client.send(command, { abortSignal }) as never;
    },
    async preview(TableName) {
      const command = new GetItemCommand({ TableName, Key: { id: { S: "preview" } } });
      const request = await new Promise<HttpRequest>((resolve, reject) => {
        const inPlaceOfSending = () => async (call: { request: unknown }) => {
          resolve(call.request as HttpRequest);
          return { response: { statusCode: 200, headers: {}, body: Buffer.from("{}") } };
        };
        command.middlewareStack.add(inPlaceOfSending, { step: "deserialize", priority: "low" });
        // Passing options keeps `cacheMiddleware` from reusing this command's handler. Once resolved, it cannot reject.
        client.send(command, {}).then(reject, reject);
      });
      return { request, credentials: await client.config.credentials() };
    },
    close: () => (given ? undefined : client.destroy()),
  };
}
